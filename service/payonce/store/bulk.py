"""Many rows in one statement: they travel as one JSON array of arrays, and SQL takes it apart."""

from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Text, bindparam, cast, literal_column
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class _Elements(FunctionElement[Any]):
    name = "elements"
    inherit_cache = True


@compiles(_Elements, "sqlite")
def _on_sqlite(element: _Elements, compiler: SQLCompiler, **options: Any) -> str:
    return f"json_each({compiler.process(element.clauses, **options)})"


@compiles(_Elements, "postgresql")
def _on_postgresql(element: _Elements, compiler: SQLCompiler, **options: Any) -> str:
    return f"jsonb_array_elements(CAST({compiler.process(element.clauses, **options)} AS jsonb))"


class Given:
    """Without `rows`, a prepared statement takes them as its value `rows`."""

    def __init__(self, rows: str | None = None) -> None:
        self.table = _Elements(bindparam("rows", rows, Text)).table_valued("value", name="given")

    def text(self, index: int) -> ColumnElement[str]:
        return self.table.c.value.op("->>", return_type=Text)(literal_column(str(index)))

    def number(self, index: int) -> ColumnElement[int]:
        return cast(self.text(index), BigInteger)

    def by_key(self) -> ColumnElement[bool]:
        """Always true, but PostgreSQL expects one row to pass, and so joins by looking each up.

        In a table that it has yet to analyze, it would otherwise read all of a merchant's rows.
        """
        return self.text(99).is_(None)
