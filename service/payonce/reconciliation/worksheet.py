"""One run's lines, in a private SQLite file that vanishes when it is closed.

Lines are compared here, with each other and with our side, without being held in memory. Every
file is read to its end before anything is imported. All work on it runs in a thread.
"""

import asyncio
import sqlite3
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from payonce.database.port import Unavailable
from payonce.reconciliation.readers.books import BookRow
from payonce.reconciliation.settlement import BankEntry, SettlementLine

T = TypeVar("T")

OURS = "payment_id, charge_id, settlement_id, state, currency, amount"
_SCHEMA = f"""
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -32000;
CREATE TABLE lines (line INTEGER PRIMARY KEY, file, {", ".join(SettlementLine._fields)});
CREATE TABLE entries (line INTEGER PRIMARY KEY, file, {", ".join(BankEntry._fields)});
CREATE TABLE books (line INTEGER PRIMARY KEY, file, {", ".join(BookRow._fields)});
CREATE TABLE files (file INTEGER PRIMARY KEY, is_itemized);
CREATE TABLE parts (provider_id, is_refund, {OURS}, part_id);
-- Our side of a line. `part_id` is a refund or a dispute, and `book` a row of `books`.
CREATE TABLE ties (line INTEGER PRIMARY KEY, {OURS}, refunded_at, part_id, book);
CREATE TABLE exceptions (line INTEGER PRIMARY KEY, kind, is_reported DEFAULT false);
BEGIN;
"""


class Worksheet:
    def __init__(self, batch_size: int) -> None:
        self.batch_size = batch_size
        self._connection = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._connection.executescript(_SCHEMA)
        # A cancelled run leaves its thread working, and closing must wait for it.
        self._in_use = threading.Lock()

    async def script(self, statements: str) -> None:
        for statement in statements.split(";"):
            await self.query(statement)

    async def query(self, sql: str, *values: object) -> list[Any]:
        return await self._run(lambda: self._connection.execute(sql, values).fetchall())

    async def insert(self, sql: str, rows: Iterable[Any]) -> int:
        return await self._run(lambda: self._connection.executemany(sql, rows).rowcount)

    async def batches(self, sql: str) -> AsyncIterator[Sequence[Any]]:
        cursor = await self._run(lambda: self._connection.execute(sql))
        while rows := await self._run(lambda: cursor.fetchmany(self.batch_size)):
            yield rows

    async def packed(self, columns: str, rest: str) -> AsyncIterator[tuple[int, str]]:
        """Batches as the store takes them, each after its number of rows."""
        async for rows in self.batches(f"SELECT json_array({columns}) {rest}"):
            yield len(rows), f"[{','.join([row[0] for row in rows])}]"

    def close(self) -> None:
        self._connection.interrupt()
        with self._in_use:
            self._connection.close()

    async def _run(self, work: Callable[[], T]) -> T:
        def alone() -> T:
            with self._in_use:
                return work()

        return await asyncio.to_thread(alone)


@contextmanager
def open_worksheet(batch_size: int) -> Iterator[Worksheet]:
    worksheet = Worksheet(batch_size)
    try:
        yield worksheet
    except sqlite3.OperationalError as error:
        raise Unavailable(f"in the temporary directory: {error}") from error
    finally:
        worksheet.close()
