"""Lists, a page at a time."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from msgspec import Struct
from sqlalchemy import ColumnElement, Table, bindparam, select

from payonce.clock import to_datetime
from payonce.db.port import Database, Row, Statement
from payonce.errors import Problem, invalid_request
from payonce_model.core.time import Instant

Item = TypeVar("Item")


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
) -> Page[Item]:
    after = None
    if window.starting_after is not None:
        after = await position_of(database, table, merchant_id, window.starting_after)
    rows = await read_rows(database, table, merchant_id, conditions, window, after)
    return Page([present(row) for row in rows[: window.limit]], len(rows) > window.limit)


async def read_rows(
    database: Database,
    table: Table,
    merchant_id: str,
    conditions: Iterable[ColumnElement[bool]],
    window: Window,
    after: int | None,
) -> Sequence[Row]:
    """One more than the limit, if there are more. None can appear later between two of them."""
    position = table.c.position
    where = [*conditions, position <= await database.horizon(merchant_id)]
    if after is not None:
        where.append(position > after if window.oldest_first else position < after)
    where += within(table, window)
    return await database.query(
        select(table)
        .where(table.c.merchant_id == merchant_id, *where)
        .order_by(position if window.oldest_first else position.desc())
        .limit(window.limit + 1)
    )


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
