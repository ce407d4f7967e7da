"""An apsw connection as the DB-API connection that SQLAlchemy, and so Alembic, expects."""

from collections.abc import Iterable, Sequence
from itertools import islice
from types import SimpleNamespace
from typing import Any

import apsw
from sqlalchemy import Connection, NullPool, create_engine

from payonce.db.sqlite import roll_back

# What SQLAlchemy reads of a driver's module. Given none, it would import sqlite3.
_MODULE = SimpleNamespace(
    paramstyle="qmark",
    sqlite_version_info=tuple(map(int, apsw.sqlite_lib_version().split("."))),
    Error=apsw.Error,
    ProgrammingError=apsw.MisuseError,
)


def for_sqlalchemy(connection: apsw.Connection) -> Connection:
    """The caller begins any transaction, after this, and closes the apsw connection."""
    return create_engine(
        "sqlite://", module=_MODULE, creator=lambda: _Connection(connection), poolclass=NullPool
    ).connect()


class _Connection:
    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def cursor(self) -> "_Cursor":
        return _Cursor(self._connection)

    def create_function(self, name: str, arguments: int, function: Any, **options: bool) -> None:
        self._connection.create_scalar_function(name, function, arguments, **options)

    def commit(self) -> None:
        if self._connection.in_transaction:
            self._connection.execute("COMMIT")

    def rollback(self) -> None:
        roll_back(self._connection)

    close = rollback


class _Cursor:
    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection
        self._cursor = connection.cursor()
        # A query that finds no row can be described only before it runs.
        self._cursor.exec_trace = self._describe
        self.description: Any = None
        self.rowcount = self.lastrowid = -1

    def execute(self, sql: str, values: Sequence[Any] = ()) -> None:
        self._cursor.execute(sql, values)
        self.rowcount = self._connection.changes()
        self.lastrowid = self._connection.last_insert_rowid()

    def executemany(self, sql: str, values: Iterable[Sequence[Any]]) -> None:
        self._cursor.executemany(sql, values)

    def fetchone(self) -> Any:
        return self._cursor.fetchone()

    def fetchmany(self, size: int = 1) -> list[Any]:
        return list(islice(self._cursor, size))

    def fetchall(self) -> list[Any]:
        return self._cursor.fetchall()

    def close(self) -> None:
        self._cursor.exec_trace = None
        self._cursor.close()

    def _describe(self, cursor: apsw.Cursor, sql: str, values: object) -> bool:
        self.description = cursor.description or None
        return True
