"""Many rows in one statement, as JSON: a driver takes far longer over each value by itself."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Integer,
    Select,
    Table,
    TableValuedAlias,
    Text,
    bindparam,
    case,
    cast,
    select,
    true,
)
from sqlalchemy.dialects import postgresql
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from payonce.codec import decode, to_text
from payonce.db.port import Row

# Payments share the event loop and the writer with a run, and get their turn between writes.
ROWS_PER_WRITE = 2000

# Rows on their side: each column has a cell for every row.
Columns: TypeAlias = Sequence[Sequence[Any]]


def columns_of(rows: Sequence[Sequence[Any]]) -> Columns:
    return list(zip(*rows, strict=True))


def in_slices(columns: Columns, size: int) -> Iterator[Columns]:
    for first in range(0, len(columns[0]), size):
        yield [cells[first : first + size] for cells in columns]


class Folded(NamedTuple):
    """Most columns of a batch hold one value throughout, or repeat another column."""

    varying: list[Sequence[Any]]
    # For each column, its place in `varying`, or None if its first cell says it all.
    places: list[int | None]


def fold(columns: Columns) -> Folded:
    """The first column is always kept, to give the number of rows."""
    folded = Folded([columns[0]], [0])
    for cells in columns[1:]:
        if cells[0] == cells[-1] and cells.count(cells[0]) == len(cells):
            folded.places.append(None)
            continue
        if cells not in folded.varying:
            folded.varying.append(cells)
        folded.places.append(folded.varying.index(cells))
    return folded


class Given:
    """Rows that a statement reads as a table.

    It takes them as `rows`, a JSON array of arrays, or folded by `values`, which is quicker.
    """

    def __init__(self) -> None:
        self.table = _Elements(bindparam("rows", type_=Text)).table_valued("value", name="given")

    def text(self, index: int) -> ColumnElement[str]:
        place = bindparam(f"place_{index}", index, Integer)
        cell = self.table.c.value.op("->>", return_type=Text)(place)
        return case((place.is_(None), bindparam(f"same_{index}", "", Text)), else_=cell)

    def number(self, index: int) -> ColumnElement[int]:
        return cast(self.text(index), BigInteger)

    def by_key(self) -> ColumnElement[bool]:
        """Always true, but PostgreSQL expects one row to pass, and so joins by looking each up.

        In a table that it has yet to analyze, it would otherwise read all of a merchant's rows.
        """
        return self.text(99).is_(None)

    @staticmethod
    def values(columns: Columns) -> dict[str, object]:
        varying, places = fold(columns)
        values: dict[str, object] = {"rows": to_text(columns_of(varying))}
        for index, (place, cells) in enumerate(zip(places, columns, strict=True)):
            values[f"place_{index}"] = place
            values[f"same_{index}"] = None if cells[0] is None else str(cells[0])
        return values

    @classmethod
    def in_writes(cls, columns: Columns) -> Iterator[dict[str, object]]:
        return map(cls.values, in_slices(columns, ROWS_PER_WRITE))


def numbered(name: str, texts: Sequence[str] | None = None) -> TableValuedAlias:
    """A JSON list of texts as a table, in which `key` is the place of each `value`, from 0."""
    given = bindparam(name, type_=Text) if texts is None else bindparam(name, to_text(texts), Text)
    return _Numbered(given).table_valued("key", "value", name="given")


def inserting_given(table: Table, *shared: str) -> postgresql.Insert:
    """Each row gives the table's columns in order, but for those that are `shared` or defaulted."""
    given = Given()
    own = [c for c in table.c if c.name not in shared and c.server_default is None]
    cells = (
        given.number(index) if isinstance(column.type, BigInteger) else given.text(index)
        for index, column in enumerate(own)
    )
    rows = select(*cells, *(bindparam(name, type_=table.c[name].type) for name in shared))
    # Without a WHERE, SQLite reads ON CONFLICT as part of a join.
    return postgresql.insert(table).from_select([*own, *shared], rows.where(true())).inline()


def gathering(*columns: ColumnElement[Any]) -> "Select[*tuple[Any, ...]]":
    """A query with one row, which `gathered` reads."""
    return select(*map(_Gathered, columns))


def gathered(row: Row) -> Columns:
    return [decode(cells or "[]", list) for cells in row]


class _Elements(FunctionElement[Any]):
    name = "elements"
    inherit_cache = True


class _Numbered(FunctionElement[Any]):
    name = "numbered"
    inherit_cache = True


class _Gathered(FunctionElement[str]):
    name = "gathered"
    inherit_cache = True


def _spell(function: type[FunctionElement[Any]], dialect: str, sql: str) -> None:
    def spelt(element: FunctionElement[Any], compiler: SQLCompiler, **options: Any) -> str:
        return sql.format(compiler.process(element.clauses, **options))

    compiles(function, dialect)(spelt)


_spell(_Elements, "sqlite", "jsonb_each({})")
_spell(_Elements, "postgresql", "jsonb_array_elements(CAST({} AS jsonb))")
_spell(_Numbered, "sqlite", "json_each({})")
_spell(
    _Numbered,
    "postgresql",
    "(SELECT ordinality - 1 AS key, value"
    " FROM jsonb_array_elements_text(CAST({} AS jsonb)) WITH ORDINALITY)",
)
_spell(_Gathered, "sqlite", "json_group_array({})")
_spell(_Gathered, "postgresql", "CAST(json_agg({}) AS text)")
