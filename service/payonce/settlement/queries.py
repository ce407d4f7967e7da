"""The stored settlement lines, and the phrases that queries about them share."""

from collections import Counter
from collections.abc import AsyncIterator, Iterable
from typing import Any

from sqlalchemy import ColumnElement, FromClause, and_, case, func, or_, select

from payonce.db.bulk import Columns, Given, inserting_given
from payonce.db.port import TEXT, Database, Statement, Write, inserting
from payonce.db.schema import cases, fee_turns, payments, postings
from payonce.db.schema import settlement_lines as lines
from payonce_model.core.ledger import Movement
from payonce_model.core.time import Instant
from payonce_model.settlement import accounting
from payonce_model.settlement.matching import at_account

# The progress of a line that may have postings of its own.
DUE, DONE, UNEXPLAINED = "due", "done", "unexplained"
# The kind of line that the provider must show for a posting of each movement.
LINE_FOR = {str(movement): kind for movement, kind in accounting.LINE_FOR.items()}
REVERSAL_LINE_FOR = {movement: kind for movement, kind in LINE_FOR.items() if kind != "capture"}
# As in the model's OurRecord.
ASKED = case(
    (
        (payments.c.state == "failed")
        | (payments.c.state == "canceled")
        | (payments.c.state == "processing") & payments.c.unknown_since_at.is_(None),
        payments.c.amount,
    )
)
IS_ITS_PAYMENT = and_(
    payments.c.merchant_id == lines.c.merchant_id,
    payments.c.provider_charge_id == lines.c.charge_id,
    payments.c.provider_account == lines.c.provider_account,
)


def is_payment_of(table: FromClause) -> ColumnElement[bool]:
    return and_(payments.c.merchant_id == table.c.merchant_id, payments.c.id == table.c.payment_id)


def of_payment(
    merchant_id: Any = payments.c.merchant_id, id: Any = payments.c.id
) -> ColumnElement[bool]:
    """Selects a payment's postings. By default the payment is that of the enclosing query."""
    # Asked in one step, SQLite passes over the index and reads all of the merchant's postings.
    own = postings.alias()
    positions = select(own.c.position).where(
        own.c.merchant_id == merchant_id, own.c.payment_id == id
    )
    positions = positions.correlate_except(own)
    return and_(postings.c.merchant_id == merchant_id, postings.c.position.in_(positions))


def last_posted_at(movement: Movement) -> ColumnElement[Any]:
    query = select(func.max(postings.c.created_at))
    return query.where(of_payment(), postings.c.movement == movement.value).scalar_subquery()


def within(when: Any, start: Instant | None, end: Instant | None) -> list[ColumnElement[bool]]:
    return [*([] if start is None else [when >= start]), *([] if end is None else [when < end])]


# The runs that list a line or a bank entry, each by its `history.mark_of`.


def runs_to_text(marks: Iterable[str]) -> str:
    return "".join(f"{each}," for each in marks)


def runs_from(text: str | None) -> tuple[str, ...]:
    return tuple((text or "").split(",")[:-1])


def with_run(runs: Any, run: Any) -> ColumnElement[str]:
    """Adds a run to the column, unless it is there."""
    return func.replace(func.coalesce(runs, ""), run, "", type_=TEXT) + run  # type: ignore[no-any-return]


# Storing lines.

_TAKE_TURN = Statement(inserting(fee_turns))


def taking_turn(merchant_id: str, provider_id: str, last: int) -> Write:
    """It is a Conflict if somebody has taken a turn since `last` was read."""
    return _TAKE_TURN, {"merchant_id": merchant_id, "charge_id": provider_id, "number": last + 1}


class Turns:
    """A run judges its lines against those on record, so it must notice when another adds some."""

    def __init__(self, merchant_id: str) -> None:
        self.merchant_id = merchant_id
        # By provider account.
        self.last: Counter[str] = Counter()

    async def read(self, database: Database, accounts: Iterable[str]) -> None:
        query = select(func.max(fee_turns.c.number))
        query = query.where(fee_turns.c.merchant_id == self.merchant_id)
        for each in accounts:
            own = query.where(fee_turns.c.charge_id == at_account(each, ""))
            self.last[each] = (await database.query(own))[0][0] or 0


def _upsert() -> Statement:
    shared = "merchant_id", "provider_account", "created_at", "runs", "versions", "posted"
    insert = inserting_given(lines, *shared)
    new, old = insert.excluded, lines.c
    # A format that leaves an id out does not erase it.
    changes: dict[str, Any] = {
        name: func.coalesce(new[name], old[name])
        for name in ("charge_id", "source_id", "part_id", "batch", "bank_text", "is_ours")
    }
    changes["occurred_at"] = func.coalesce(old.occurred_at, new.occurred_at)
    # Other figures for a movement are the model's to weigh. A plain row posts nothing.
    figures = ("kind", "currency", "fee", "net")
    is_taken = (old.is_itemized == 0) | and_(
        *(new[name] == old[name] for name in figures),
        new.amount.is_(None) | (new.amount == old.amount),
    )
    taken: dict[str, Any] = {name: new[name] for name in (*figures, "type", "verdict")}
    taken["amount_currency"] = func.coalesce(new.amount_currency, old.amount_currency)
    changes |= {name: case((is_taken, value), else_=old[name]) for name, value in taken.items()}
    is_news = or_(*(old[name].is_distinct_from(value) for name, value in changes.items()))
    changes["posting"] = case(
        (old.posting.is_(None), new.posting), (is_news, DUE), else_=old.posting
    )
    changes["runs"] = case((is_taken, with_run(old.runs, new.runs)), else_=old.runs)
    changes["revision"] = old.revision + 1
    return Statement(insert.on_conflict_do_update(index_elements=lines.primary_key, set_=changes))


_UPSERT = _upsert()


async def store_lines(
    database: Database, turns: Turns, account: str, given: Columns, run_mark: str, now: Instant
) -> None:
    shared: dict[str, object]
    shared = {"merchant_id": turns.merchant_id, "created_at": now, "runs": runs_to_text([run_mark])}
    shared |= {"provider_account": account, "versions": None, "posted": None}
    for values in Given.in_writes(given):
        storing = _UPSERT, values | shared
        turn = taking_turn(turns.merchant_id, at_account(account, ""), turns.last[account])
        await database.write([turn, storing])
        turns.last[account] += 1


async def line_ids(
    database: Database, merchant_id: str, condition: ColumnElement[bool], most: int
) -> AsyncIterator[list[str]]:
    """In order, a batch at a time. Each is read when it is asked for."""
    query = select(lines.c.id).where(lines.c.merchant_id == merchant_id, condition)
    query, last = query.order_by(lines.c.id).limit(most), ""
    while ids := [row[0] for row in await database.query(query.where(lines.c.id > last))]:
        yield ids
        last = ids[-1]


def named_by_case(column: Any, id: Any) -> Any:
    """A column of the row with this id, which is a column of `cases`."""
    is_it = column.table.c.merchant_id == cases.c.merchant_id, column.table.c.id == id
    return select(column).where(*is_it).correlate(cases).scalar_subquery()
