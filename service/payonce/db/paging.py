"""Lists, a page at a time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from msgspec import Struct
from sqlalchemy import (
    BinaryExpression,
    ColumnElement,
    Select,
    Table,
    bindparam,
    select,
)

from payonce.clock import to_datetime
from payonce.db.blocks import Sought, ranges_of
from payonce.db.port import Database, Row, Statement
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
    # The only ones that are read, if any are named.
    columns: tuple[str, ...] = ()


def view_row(row: Row, view: type[View], id_prefix: str | None = None, **given: Any) -> View:
    """A view whose fields are the row's columns. A row without an id is named by its position."""
    if id_prefix:
        given["id"] = f"{id_prefix}_{row['position']}"
    for name in set(view.__struct_fields__) - set(given):
        is_time = name.endswith("_at") and row[name] is not None
        given[name] = to_datetime(row[name]) if is_time else row[name]
    return view(**given)


def matching(table: Table, **wanted: object) -> list[ColumnElement[bool]]:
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
    start, end = window.created_from, window.created_before
    period = {"from": start, "to": end}
    given = {name: value for name, value in (wanted | period).items() if value is not None}
    conditions, rows = list(conditions), list[Row]()
    asked = {*given, *(each.left.key for each in conditions if isinstance(each, BinaryExpression))}
    first, last = 0, await database.horizon(merchant_id)
    if after is not None:
        first, last = (after + 1, last) if window.oldest_first else (0, min(after - 1, last))

    async def read(first: int, last: int) -> bool:
        values = given | {"merchant": merchant_id, "first": first, "last": last}
        values["limit"] = window.limit + 1 - len(rows)
        if conditions:
            query = _page_query(table, values, window.columns, window.oldest_first)
            rows.extend(await database.query(query.where(*conditions)))
        else:
            statement = _compiled(table, tuple(values), window.columns, window.oldest_first)
            rows.extend(await database.query(statement, values))
        return len(rows) > window.limit

    if asked & _NARROW or not (window.labels or asked & period.keys()):
        await read(first, last)
        return rows
    sought = Sought(table, merchant_id, window.labels, start, end, window.oldest_first)
    async for each in ranges_of(database, sought, first, last):
        if await read(*each):
            break
    return rows


@cache
def _compiled(
    table: Table, names: tuple[str, ...], columns: tuple[str, ...], oldest_first: bool
) -> Statement:
    """Compiling a query takes longer than reading its page."""
    parameters: dict[str, Any] = {name: bindparam(name) for name in names}
    return Statement(_page_query(table, parameters, columns, oldest_first))


def _page_query(
    table: Table, values: Mapping[str, Any], columns: tuple[str, ...], oldest_first: bool
) -> Select[Any]:
    wanted = {name: value for name, value in values.items() if name in table.c}
    # With `+ 0` it is not read by an index of times, after which a whole period would need sorting.
    position, time = table.c.position, table.c.created_at + 0
    query = select(*(table.c[columns] if columns else table.c)).where(
        *matching(table, merchant_id=values["merchant"], **wanted),
        position.between(values["first"], values["last"]),
        *([time >= values["from"]] if "from" in values else []),
        *([time < values["to"]] if "to" in values else []),
    )
    return query.order_by(position if oldest_first else position.desc()).limit(values["limit"])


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
