"""Fee differences: finding the lines whose fee may differ from what was booked, and storing them.

The rule is in the model's `settlement/fees.py`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, fields
from functools import partial
from typing import Any

from sqlalchemy import BigInteger, Text, and_, bindparam, exists, func, insert, or_, select

from payonce.db.bulk import Columns, Given
from payonce.db.port import Database, Row, Statement, Write, inserting
from payonce.db.schema import fee_differences as differences
from payonce.db.schema import fee_turns as turns
from payonce.db.schema import payments, postings
from payonce.db.schema import settlement_lines as lines
from payonce.kernel.execute import CommandContext, Kernel
from payonce.kernel.stores import Versioned
from payonce.settlement.posting import RECONCILIATION
from payonce.settlement.queries import of_payment
from payonce.settlement.results import Count
from payonce.settlement.worksheet import IS_STORED, Worksheet
from payonce_model.core.draft import Change, Draft
from payonce_model.core.ledger import Movement, Posting
from payonce_model.core.money import Money
from payonce_model.settlement.fees import ChargeFees, FeeLine, correct

# The lines whose fee a payment books itself.
KINDS = ("capture", "chargeback", "chargeback_reversal")
_MERCHANT = bindparam("merchant_id", type_=Text)
_GIVEN = select(Given().text(0))
_COUNTS = and_(
    lines.c.verdict == "matched",
    lines.c.is_itemized == 1,
    or_(*(lines.c.kind == kind for kind in KINDS)),
)
IS_ITS_DIFFERENCE = (differences.c.merchant_id == lines.c.merchant_id) & (
    differences.c.id == lines.c.id
)
_TURNS = Statement(
    select(turns.c.charge_id, func.max(turns.c.number))
    .where(turns.c.merchant_id == _MERCHANT, turns.c.charge_id.in_(_GIVEN))
    .group_by(turns.c.charge_id)
)
_LINES = Statement(
    select(*lines.c["id", "charge_id", "kind", "part_id", "currency", "fee"])
    .add_columns(_COUNTS.label("counts"), func.coalesce(differences.c.amount, 0).label("posted"))
    .add_columns(differences.c.currency.label("posted_in"), differences.c.line_fee)
    .outerjoin_from(lines, differences, IS_ITS_DIFFERENCE)
    .where(lines.c.merchant_id == _MERCHANT, lines.c.charge_id.in_(_GIVEN))
)
_BOOKED = Statement(
    select(payments.c.provider_charge_id, postings)
    .join_from(payments, postings, of_payment())
    .where(payments.c.merchant_id == _MERCHANT, payments.c.provider_charge_id.in_(_GIVEN))
    .order_by(postings.c.position + 0)  # or SQLite would walk the whole ledger for its order
)


def _in_doubt() -> Statement:
    """It may name too many, since the model decides. It spares that work for most captures."""
    given = Given()
    line_id, kind, payment_id, currency = map(given.text, range(4))
    booked = select(func.coalesce(func.sum(postings.c.amount), 0)).where(
        of_payment(_MERCHANT, payment_id),
        postings.c.cause_id == payment_id,
        postings.c.movement == Movement.FEE.value,
        postings.c.currency == currency,
    )
    has_difference = exists().where(
        differences.c.merchant_id == _MERCHANT, differences.c.id == line_id
    )
    may_differ = (kind != "capture") | (given.number(4) != booked.scalar_subquery())
    ids = select(line_id).where(has_difference | payment_id.is_not(None) & may_differ)
    query = select(lines.c.id, lines.c.charge_id).where(lines.c.charge_id.is_not(None))
    return Statement(query.where(lines.c.merchant_id == _MERCHANT, lines.c.id.in_(ids)))


def _taking_turn() -> Statement:
    """Whoever changes a charge's fees inserts its next number, a *turn*, which only one writer can.

    A line that was matched since we read may have posted nothing and taken no turn, so lines are
    counted too.
    """
    charge = bindparam("charge_id", type_=Text)
    matched = select(func.count()).where(
        lines.c.merchant_id == _MERCHANT, lines.c.charge_id == charge, _COUNTS
    )
    turn = select(_MERCHANT, charge, bindparam("number", type_=BigInteger))
    turn = turn.where(matched.scalar_subquery() == bindparam("matched", type_=BigInteger))
    return Statement(insert(turns).from_select(list(turns.c), turn).inline(), must_change_row=True)


def _noting_difference() -> Statement:
    new = inserting(differences)
    changed = {name: new.excluded[name] for name in ("currency", "amount", "line_fee")}
    # A line that is told again with another charge is no longer guarded by this one's turn.
    is_as_read = differences.c.amount == bindparam("posted")
    noting = new.on_conflict_do_update(
        None, differences.primary_key, set_=changed, where=is_as_read
    )
    return Statement(noting, must_change_row=True)


_IN_DOUBT, _TAKE_TURN, _NOTE = _in_doubt(), _taking_turn(), _noting_difference()


class ChargeFeesStore:
    """A charge's revision is its last number in `fee_turns`, to which only one writer can add."""

    async def load(
        self, database: Database, merchant_id: str, ids: Sequence[str]
    ) -> Mapping[str, Versioned]:
        values = Given.values([ids]) | {"merchant_id": merchant_id}
        # The turns come first, so that whatever changes under the other readings is a Conflict.
        revisions = {row[0]: row[1] for row in await database.query(_TURNS, values)}
        listed: defaultdict[str, list[FeeLine]] = defaultdict(list)
        booked: defaultdict[str, list[Posting]] = defaultdict(list)
        for row in await database.query(_LINES, values):
            fee = Money(row["fee"], row["currency"])
            posted = Money(row["posted"], row["posted_in"] or fee.currency), row["line_fee"]
            about = row["id"], row["kind"], row["part_id"]
            listed[row["charge_id"]].append(FeeLine(*about, fee, bool(row["counts"]), *posted))
        for row in await database.query(_BOOKED, values) if listed else ():
            booked[row[0]].append(Posting(*(row[each.name] for each in fields(Posting))))
        return {
            each: Versioned(
                ChargeFees(each, tuple(listed[each]), tuple(booked[each])), revisions.get(each, 0)
            )
            for each in ids
        }

    def writes(
        self, merchant_id: str, value: ChargeFees, loaded: Versioned | None, change: Change[Any]
    ) -> Iterator[Write]:
        assert loaded
        yield from self.guards(merchant_id, loaded)
        for before, line in zip(loaded.value.lines, value.lines, strict=True):
            if line != before:
                about = {"merchant_id": merchant_id, "id": line.id, "line_fee": line.fee.amount}
                yield _NOTE, about | asdict(line.posted) | {"posted": before.posted.amount}

    def guards(self, merchant_id: str, loaded: Versioned) -> Iterator[Write]:
        charge: ChargeFees = loaded.value
        turn = {"merchant_id": merchant_id, "charge_id": charge.id, "number": loaded.revision + 1}
        yield _TAKE_TURN, turn | {"matched": sum(line.counts for line in charge.lines)}


async def _may_differ(database: Database, merchant_id: str, given: Columns) -> Sequence[Row]:
    """Given ids, kinds, matched payments, currencies and fees: the lines that may differ."""
    return await database.query(_IN_DOUBT, Given.values(given) | {"merchant_id": merchant_id})


CHARGES_PER_WRITE = 100

_LISTED = f"""SELECT id, l.kind, iif(e.line IS NULL, m.payment_id, NULL), l.currency, fee
    FROM itemized l LEFT JOIN matches m USING (line) LEFT JOIN exceptions e USING (line)
    WHERE l.kind IN {KINDS} AND {IS_STORED}"""


async def post_differences(sheet: Worksheet, kernel: Kernel, merchant_id: str) -> dict[str, Count]:
    """Gives those of the run's own lines, by currency, whoever posted them."""
    found: dict[str, Count] = {}
    context = CommandContext(merchant_id, RECONCILIATION)
    async for listed in sheet.batches(_LISTED):
        doubtful = await _may_differ(kernel.database, merchant_id, listed)
        for first in range(0, len(doubtful), CHARGES_PER_WRITE):
            charge_of = {row[0]: row[1] for row in doubtful[first : first + CHARGES_PER_WRITE]}
            correcting = partial(_correct, charge_ids={*charge_of.values()})
            for charge in await kernel.execute(context, correcting):
                for line in charge.lines:
                    if line.id in charge_of and (amount := charge.difference(line)):
                        found.setdefault(line.fee.currency, Count()).add(amount)
    return found


def _correct(draft: Draft, charge_ids: Collection[str]) -> list[ChargeFees]:
    draft.need(ChargeFees, charge_ids)
    charges = (draft.get(ChargeFees, each) for each in sorted(charge_ids))
    return [correct(draft, charge) for charge in charges if charge]
