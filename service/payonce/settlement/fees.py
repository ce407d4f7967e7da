"""The provider's line is the authority on its fee. What its payment booked otherwise is posted.

Either can come second: a run posts the difference when it reads the line, and a payment posts it in
the commit that books a late fee. Both take the charge's next turn, so of two that race, the loser
gets a Conflict and reads again.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from sqlalchemy import BigInteger, Text, and_, bindparam, exists, func, insert, or_, select

from payonce.db.bulk import Columns, Given
from payonce.db.port import Database, Row, Statement, Write, inserting
from payonce.db.schema import fee_differences as differences
from payonce.db.schema import fee_turns as turns
from payonce.db.schema import payments, postings
from payonce.db.schema import settlement_lines as lines
from payonce.settlement.payout_queries import posting
from payonce.settlement.queries import of_payment
from payonce_model.core.ledger import ROUTES, Movement, Posting
from payonce_model.core.time import Instant
from payonce_model.payments.change import Change
from payonce_model.settlement.payouts import charges

# The lines whose fee a payment books itself.
KINDS = ("capture", "chargeback", "chargeback_reversal")
_SIGNS = {Movement.FEE: 1, Movement.FEE_RETURNED: -1}
_REVERSALS = (Movement.DISPUTE_WON, Movement.DISPUTE_OVERTURNED)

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
    """It may name too many, since `Charge` decides. It spares that work for most captures."""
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
    """A line that was matched since the reading may have posted nothing, and so taken no turn."""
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


@dataclass(slots=True)
class Charge:
    """The provider's lines about one charge, and what its payment has booked."""

    merchant_id: str
    id: str
    turn: int = 0
    lines: list[Row] = field(default_factory=list)
    booked: list[Posting] = field(default_factory=list)

    def difference(self, line: Row) -> int:
        return int(line["fee"]) - self._booked_for(line) if line["counts"] else 0

    def taking_turn(self) -> Write:
        matched = sum(line["counts"] for line in self.lines)
        about = {"merchant_id": self.merchant_id, "charge_id": self.id}
        return _TAKE_TURN, about | {"number": self.turn + 1, "matched": matched}

    def corrections(self, now: Instant) -> Iterator[Write]:
        """They must be written with `taking_turn`."""
        for line in self.lines:
            amount, posted, code = self.difference(line), line["posted"], line["currency"]
            if not (amount or posted):
                continue
            if line["posted_in"] != code:
                moves = [(-posted, line["posted_in"]), (amount, code)]
            elif (amount, line["fee"]) != (posted, line["line_fee"]):
                moves = [(amount - posted, code)]
            else:
                continue
            about = {"merchant_id": self.merchant_id, "id": line["id"], "line_fee": line["fee"]}
            yield _NOTE, about | {"currency": code, "amount": amount, "posted": posted}
            for moved, currency in moves:
                yield from posting(self.merchant_id, charges(moved, 0, currency, line["id"]), now)

    def _booked_for(self, line: Row) -> int:
        """A dispute books one figure for all its lines. Once reversed, the first is its own."""
        captures = (each.cause_id for each in self.booked if each.movement is Movement.CAPTURE)
        cause_id = line["part_id"] or next(captures, None)
        own = [each for each in self.booked if each.cause_id == cause_id]
        fees = [
            _SIGNS[each.movement] * each.amount
            for each in own
            if each.movement in _SIGNS and each.currency == line["currency"]
        ]
        if line["kind"] == "chargeback_reversal":
            return sum(fees[1:])
        is_reversed = any(each.movement in _REVERSALS for each in own)
        return sum(fees[:1] if is_reversed else fees)


async def in_doubt(database: Database, merchant_id: str, given: Columns) -> Sequence[Row]:
    """Given ids, kinds, matched payments, currencies and fees: the lines that may differ."""
    return await database.query(_IN_DOUBT, Given.values(given) | {"merchant_id": merchant_id})


async def read_charges(database: Database, merchant_id: str, ids: Collection[str]) -> list[Charge]:
    found = {charge_id: Charge(merchant_id, charge_id) for charge_id in ids}
    values = Given.values([list(found)]) | {"merchant_id": merchant_id}
    # The turns come first, so that whatever changes under the other readings is a Conflict.
    for row in await database.query(_TURNS, values):
        found[row[0]].turn = row[1]
    listed = await database.query(_LINES, values)
    for row in listed:
        found[row["charge_id"]].lines.append(row)
    for row in await database.query(_BOOKED, values) if listed else ():
        movement, rest = Movement(row["movement"]), (row["amount"], row["currency"])
        found[row[0]].booked.append(Posting(movement, *ROUTES[movement], *rest, row["cause_id"]))
    return list(found.values())


async def following(
    database: Database, merchant_id: str, change: Change, now: Instant
) -> Sequence[Write]:
    """What goes in a payment's commit. No line has matched a capture that is only now posted."""
    captured = [each.cause_id for each in change.postings if each.movement is Movement.CAPTURE]
    later = [each.movement for each in change.postings if each.cause_id not in captured]
    charge_id = change.payment.provider_charge_id
    if not (charge_id and any(each in _SIGNS or each in _REVERSALS for each in later)):
        return ()
    (charge,) = await read_charges(database, merchant_id, [charge_id])
    charge.booked += change.postings
    return [charge.taking_turn(), *charge.corrections(now)]
