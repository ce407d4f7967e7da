"""Lists, a page at a time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from msgspec import Struct
from sqlalchemy import (
    BinaryExpression,
    ColumnElement,
    FromClause,
    Select,
    Subquery,
    Table,
    bindparam,
    exists,
    select,
)

from payonce.clock import to_datetime
from payonce.db.blocks import ANY, last_block
from payonce.db.port import Database, Row, Statement
from payonce.db.schema import block_summaries
from payonce.errors import Problem, invalid_request
from payonce_model.core.time import Instant

Item = TypeVar("Item")

# Few rows share a value of one of these, and each has an index.
_NARROW = {"customer_id", "payment_id", "subject_id", "event_id", "reference"}


class Page(Struct, Generic[Item]):
    data: list[Item]
    has_more: bool


View = TypeVar("View", bound=Struct)


@dataclass(frozen=True, slots=True)
class Window:
    limit: int = 100
    starting_after: str | None = None
    created_from: Instant | None = None
    created_before: Instant | None = None
    oldest_first: bool = False
    # Every wanted row has these, so blocks without them are passed over. The rarest goes first.
    labels: tuple[str, ...] = ()


def view_row(row: Row, view: type[View], id_prefix: str | None = None, **given: Any) -> View:
    """A view whose fields are the row's columns. A row without an id is named by its position."""
    if id_prefix:
        given["id"] = f"{id_prefix}_{row['position']}"
    for name in set(view.__struct_fields__) - set(given):
        is_time = name.endswith("_at") and row[name] is not None
        given[name] = to_datetime(row[name]) if is_time else row[name]
    return view(**given)


def matching(table: FromClause, **wanted: object) -> list[ColumnElement[bool]]:
    return [table.c[name] == value for name, value in wanted.items() if value is not None]


async def read_page(
    database: Database,
    table: Table,
    merchant_id: str,
    conditions: Iterable[ColumnElement[bool]],
    window: Window,
    present: Callable[[Row], Item],
    /,
    **wanted: object,
) -> Page[Item]:
    """`wanted` holds columns' values, where None is any."""
    after = None
    if window.starting_after is not None:
        after = await position_of(database, table, merchant_id, window.starting_after)
    rows = await read_rows(database, table, merchant_id, conditions, window, after, **wanted)
    return Page([present(row) for row in rows[: window.limit]], len(rows) > window.limit)


async def read_rows(
    database: Database,
    table: Table,
    merchant_id: str,
    conditions: Iterable[ColumnElement[bool]],
    window: Window,
    after: int | None,
    /,
    **wanted: object,
) -> Sequence[Row]:
    """One more than the limit, if there are more. None can appear later between two of them."""
    given = {**wanted, "from": window.created_from, "to": window.created_before}
    shared = {name: value for name, value in given.items() if value is not None}
    conditions, rows = list(conditions), list[Row]()
    asked = {*shared, *(each.left.key for each in conditions if isinstance(each, BinaryExpression))}
    summarized = 0
    if (window.labels or asked & {"from", "to"}) and not asked & _NARROW:
        summarized = await last_block(database, table, merchant_id)
    for part in _parts(window, after, summarized, await database.horizon(merchant_id)):
        values = shared | part | {"merchant": merchant_id, "limit": window.limit + 1 - len(rows)}
        if conditions:
            query = _page_query(table, values, oldest_first=window.oldest_first)
            rows += await database.query(query.where(*conditions))
        else:
            statement = _compiled(table, tuple(values), oldest_first=window.oldest_first)
            rows += await database.query(statement, values)
        if len(rows) > window.limit:
            break
    return rows


def _parts(
    window: Window, after: int | None, summarized: int, horizon: int
) -> list[dict[str, object]]:
    """The positions to read, in order: up to `summarized` by their blocks, and then plainly."""
    first, last = 0, horizon
    if after is not None:
        first, last = (after + 1, last) if window.oldest_first else (0, min(after - 1, last))
    parts: list[dict[str, object]] = []
    if first <= summarized and summarized:
        labels = {f"label_{n}": label for n, label in enumerate(window.labels or [ANY])}
        parts.append({"first": first, "last": min(last, summarized), **labels})
    if last > summarized:
        parts.append({"first": max(first, summarized + 1), "last": last})
    return parts if window.oldest_first else parts[::-1]


@cache
def _compiled(table: Table, names: tuple[str, ...], *, oldest_first: bool) -> Statement:
    """Compiling a query takes longer than reading its page."""
    parameters = {name: bindparam(name) for name in names}
    return Statement(_page_query(table, parameters, oldest_first=oldest_first))


def _page_query(table: Table, values: Mapping[str, Any], *, oldest_first: bool) -> Select[Any]:
    wanted = {name: value for name, value in values.items() if name in table.c}
    query = select(table).where(*matching(table, merchant_id=values["merchant"], **wanted))
    position: ColumnElement[int] = table.c.position
    order = [position]
    if labels := [value for name, value in values.items() if name.startswith("label_")]:
        blocks = _blocks_with(table, labels, values).c
        query = query.where(position.between(blocks.first_position, blocks.last_position))
        # With `+ 0`, an index is searched by the block's bounds and not by the page's.
        order, position = [blocks.block, position], position + 0
    # The same keeps it from an index by time, after which the whole period would need sorting.
    time = table.c.created_at + 0
    query = query.where(
        position.between(values["first"], values["last"]), *_overlapping(time, time, values)
    )
    in_order = query.order_by(*(each if oldest_first else each.desc() for each in order))
    return in_order.limit(values["limit"])


def _blocks_with(table: Table, labels: Sequence[Any], values: Mapping[str, Any]) -> Subquery:
    """The summaries of the first label, in the blocks that may have rows for this page."""
    ours = {"merchant_id": values["merchant"], "table_name": table.name}
    summary, other = block_summaries.c, block_summaries.alias("other")
    query = select(*summary["block", "first_position", "last_position"]).where(
        *matching(block_summaries, **ours, label=labels[0]),
        summary.block >= values["first"],
        summary.first_position <= values["last"],
        *_overlapping(summary.first_created_at, summary.last_created_at, values),
        *(
            exists().where(*matching(other, **ours, label=label, block=summary.block))
            for label in labels[1:]
        ),
    )
    return query.subquery("blocks")


def _overlapping(earliest: Any, latest: Any, values: Mapping[str, Any]) -> list[Any]:
    return [
        *([latest >= values["from"]] if "from" in values else []),
        *([earliest < values["to"]] if "to" in values else []),
    ]


def within(table: Table, window: Window, *, by_index: bool = True) -> list[ColumnElement[bool]]:
    time, conditions = table.c.created_at if by_index else table.c.created_at + 0, []
    if window.created_from is not None:
        conditions.append(time >= window.created_from)
    if window.created_before is not None:
        conditions.append(time < window.created_before)
    return conditions


async def read_row(database: Database, table: Table, merchant_id: str, id: str) -> Row | None:
    return await database.get(_by_id(table), {"merchant": merchant_id, "id": id})


@cache
def _by_id(table: Table) -> Statement:
    is_it = (table.c.merchant_id == bindparam("merchant"), table.c.id == bindparam("id"))
    return Statement(select(table).where(*is_it))


async def position_of(database: Database, table: Table, merchant_id: str, cursor: str) -> Any:
    if "id" in table.c:
        if row := await read_row(database, table, merchant_id, cursor):
            return row["position"]
    elif (digits := cursor.partition("_")[2]).isdecimal() and len(digits) <= 18:
        return int(digits)
    raise no_such_cursor()


def no_such_cursor() -> Problem:
    return invalid_request("`starting_after` is not the id of anything in this list.")
