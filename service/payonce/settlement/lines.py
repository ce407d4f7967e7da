"""The provider's lines. Each is kept once, under its own id."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import bindparam, case, func, or_, select, update

from payonce.db.bulk import Columns, Given, inserting_given
from payonce.db.port import Database, Row, Statement, Write
from payonce.db.schema import settlement_lines as lines
from payonce_model.core.time import Instant

DUE, DONE, REFUSED = "due", "done", "refused"


def _keeping_lines() -> Statement:
    insert = inserting_given(lines, "merchant_id", "created_at")
    new, old = insert.excluded, lines.c
    # A later word corrects a line, unless the ledger has been told of it.
    changes: dict[str, Any] = {
        name: case((old.posting.is_(None), new[name]), else_=old[name])
        for name in ("kind", "type", "currency", "fee", "net", "posting")
    }
    # A format that leaves an id out does not take it back.
    for name in ("charge_id", "source_id", "part_id", "batch", "bank_text"):
        changes[name] = func.coalesce(new[name], old[name])
    changes["verdict"] = new.verdict
    is_news = or_(*(old[name].is_distinct_from(value) for name, value in changes.items()))
    return Statement(
        insert.on_conflict_do_update(index_elements=lines.primary_key, set_=changes, where=is_news)
    )


_KEEP_LINES = _keeping_lines()
_CLAIM = Statement(
    update(lines)
    .where(
        lines.c.merchant_id == bindparam("merchant"),
        lines.c.id == bindparam("this_id"),
        lines.c.posting == DUE,
    )
    .values(posting=bindparam("outcome")),
    must_change_row=True,
)
_GIVEN = Given()
_LISTED_BEFORE = Statement(
    select(_GIVEN.number(0))
    .join_from(_GIVEN.table, lines, lines.c.charge_id == _GIVEN.text(3))
    .where(
        lines.c.merchant_id == bindparam("merchant"),
        lines.c.id != _GIVEN.text(1),
        lines.c.kind == _GIVEN.text(2),
        lines.c.part_id.is_not_distinct_from(_GIVEN.text(4)),
        lines.c.is_itemized == 1,
        lines.c.verdict == "matched",
    )
)
_POSTED_OTHERWISE = Statement(
    select(_GIVEN.number(0))
    .join_from(_GIVEN.table, lines, lines.c.id == _GIVEN.text(1))
    .where(lines.c.merchant_id == bindparam("merchant"), lines.c.posting.is_not(None))
    .where(
        (lines.c.net != _GIVEN.number(2))
        | (lines.c.fee != _GIVEN.number(3))
        | (lines.c.currency != _GIVEN.text(4))
        | (lines.c.posting == REFUSED)
    )
)


async def keep_lines(database: Database, merchant_id: str, given: Columns, now: Instant) -> None:
    for values in Given.in_writes(given):
        await database.write(
            [(_KEEP_LINES, values | {"merchant_id": merchant_id, "created_at": now})]
        )


async def due_lines(database: Database, merchant_id: str, limit: int) -> Sequence[Row]:
    query = select(lines).where(lines.c.merchant_id == merchant_id, lines.c.posting == DUE)
    return await database.query(query.order_by(lines.c.id).limit(limit))


def claiming(merchant_id: str, line_id: str, outcome: str = DONE) -> Write:
    """Goes with the line's postings, so that only one writer ever makes them."""
    return _CLAIM, {"merchant": merchant_id, "this_id": line_id, "outcome": outcome}


async def nets_by_kind(database: Database, merchant_id: str, batch: str) -> dict[str, int]:
    query = select(lines.c.kind, func.sum(lines.c.net)).group_by(lines.c.kind)
    query = query.where(lines.c.merchant_id == merchant_id, lines.c.batch == batch)
    return {row[0]: int(row[1]) for row in await database.query(query)}


async def ids_with(database: Database, merchant_id: str, batch: str, text: str) -> list[str]:
    query = select(lines.c.id).where(lines.c.merchant_id == merchant_id, lines.c.batch == batch)
    return [row[0] for row in await database.query(query.where(lines.c.id.contains(text)))]


async def listed_before(database: Database, merchant_id: str, given: Columns) -> list[int]:
    """Given numbers, ids, kinds, charges and parts: those that another line has matched."""
    return await _numbers(database, _LISTED_BEFORE, merchant_id, given)


async def posted_otherwise(database: Database, merchant_id: str, given: Columns) -> list[int]:
    """Given numbers, ids, nets, fees and currencies: those that the ledger has differently."""
    return await _numbers(database, _POSTED_OTHERWISE, merchant_id, given)


async def _numbers(
    database: Database, query: Statement, merchant_id: str, given: Columns
) -> list[int]:
    rows = await database.query(query, Given.values(given) | {"merchant": merchant_id})
    return list({row[0] for row in rows})
