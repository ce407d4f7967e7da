"""One run's lines, in a private SQLite file that vanishes when it is closed.

Lines are compared here, with each other and with our side, without being held in memory. Every
file is read to its end before anything is imported. All work on it runs in a thread.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count, islice
from typing import Any, TypeVar

import apsw

from payonce.db.bulk import Columns, fold, gathered, in_slices
from payonce.db.port import Unavailable
from payonce.providers.port import SettlementLine
from payonce.settlement.queries import CAPTURES
from payonce.settlement.readers.books import BookRow
from payonce.settlement.readers.files import OF_PAYMENTS, BankEntry, Block

T = TypeVar("T")

# Enough that going to a thread and back costs little beside the work done there.
BATCH_LINES, BLOCKS_AT_ONCE = 4000, 4
# A statement takes 32,766 values. Such a statement is large, so few are kept.
ROWS_PER_INSERT, CACHED_STATEMENTS = 1000, 16

_TABLES = {SettlementLine: "lines", BankEntry: "entries", BookRow: "books"}
OURS = "payment_id, charge_id, settlement_id, state, currency, amount"
_SCHEMA = f"""
PRAGMA page_size = 32768;
PRAGMA journal_mode = OFF;
PRAGMA secure_delete = OFF;
PRAGMA cache_size = -8000;
CREATE TABLE lines (line INTEGER PRIMARY KEY, file, {", ".join(SettlementLine._fields)});
CREATE TABLE entries (line INTEGER PRIMARY KEY, file, {", ".join(BankEntry._fields)});
CREATE TABLE books (line INTEGER PRIMARY KEY, file, {", ".join(BookRow._fields)});
CREATE TABLE files (file INTEGER PRIMARY KEY, is_itemized, first, last);
CREATE TABLE parts (provider_id, is_refund, {OURS}, part_id);
-- Our side of a line. `part_id` is a refund or a dispute, and `book` a row of `books`.
CREATE TABLE ties (line INTEGER PRIMARY KEY, {OURS}, refunded_at, part_id, book);
CREATE TABLE exceptions (line INTEGER PRIMARY KEY, kind, is_reported DEFAULT false);
-- The movements of a balance. The plain format has only captures, with no fee, payout or time.
CREATE VIEW itemized AS
SELECT lines.* FROM files CROSS JOIN lines ON line BETWEEN first AND last WHERE is_itemized;
BEGIN;
"""


class Worksheet:
    def __init__(self) -> None:
        self._connection = apsw.Connection("", statementcachesize=CACHED_STATEMENTS)
        # A script stops at each row that a statement gives, until that row is fetched.
        self._connection.execute(_SCHEMA).fetchall()
        self._numbers = count()
        # A cancelled run leaves its thread working, and closing must wait for it.
        self._in_use = threading.Lock()

    async def script(self, statements: str) -> None:
        for statement in statements.split(";"):
            await self.query(statement)

    async def query(self, sql: str, *values: Any) -> list[Any]:
        return await self._run(lambda: self._connection.execute(sql, values).fetchall())

    async def count(self, table: str) -> int:
        ((rows,),) = await self.query(f"SELECT count(*) FROM {table}")
        return int(rows)

    async def add(self, into: str, columns: Columns) -> int:
        """`into` is a table with its columns. A row whose key is taken is left out."""
        return await self._run(lambda: self._insert(into, columns))

    async def add_some(self, file: int, blocks: Iterator[Block]) -> int:
        """The next few, which are read in the thread. Gives their number of rows."""

        def add(block: Block) -> int:
            into = f"{_TABLES[block.kind]} ({', '.join(block.columns)}, file)"
            return self._insert(into, [*block.columns.values(), [file] * block.size])

        return await self._run(lambda: sum(map(add, islice(blocks, BLOCKS_AT_ONCE))))

    async def batches(self, sql: str, most: int | None = None) -> AsyncIterator[Columns]:
        """The result is set aside, and then each column of a batch is fetched as one value."""
        table, size = f"result_{next(self._numbers)}", most or BATCH_LINES
        await self.query(f"CREATE TABLE {table} AS {sql}")
        names = [f"c{row[0]}" for row in await self.query(f"PRAGMA table_info({table})")]
        gathering = f"""WITH batch ({", ".join(names)}) AS
            (SELECT * FROM {table} WHERE rowid > ?1 AND rowid <= ?1 + {size})
            SELECT {", ".join(f"json_group_array({name})" for name in names)} FROM batch"""
        for done in range(0, await self.count(table), size):
            (row,) = await self.query(gathering, done)
            yield gathered(row)
        await self.query(f"DROP TABLE {table}")

    def close(self) -> None:
        self._connection.interrupt()
        with self._in_use:
            self._connection.close()

    def _insert(self, into: str, columns: Columns) -> int:
        before = self._connection.total_changes()
        for each in in_slices(columns, ROWS_PER_INSERT):
            self._connection.execute(*_statement(into, each))
        return self._connection.total_changes() - before

    async def _run(self, work: Callable[[], T]) -> T:
        def alone() -> T:
            with self._in_use:
                return work()

        return await asyncio.to_thread(alone)


async def in_batches(items: AsyncIterator[T], size: int) -> AsyncIterator[list[T]]:
    batch = []
    async for item in items:
        batch.append(item)
        if len(batch) == size:
            yield batch
            batch = []
    if batch:
        yield batch


def _statement(into: str, columns: Columns) -> tuple[str, Sequence[Any]]:
    varying, places = fold(columns)
    chosen = ", ".join("?" if place is None else f"column{place + 1}" for place in places)
    same = [cells[0] for cells, place in zip(columns, places, strict=True) if place is None]
    rows = ", ".join([f"({', '.join('?' * len(varying))})"] * len(columns[0]))
    sql = f"INSERT OR IGNORE INTO {into} SELECT {chosen} FROM (VALUES {rows})"
    return sql, [*same, *chain.from_iterable(zip(*varying, strict=True))]


@contextmanager
def open_worksheet() -> Iterator[Worksheet]:
    worksheet = Worksheet()
    try:
        yield worksheet
    except (apsw.FullError, apsw.IOError, apsw.CantOpenError) as error:
        raise Unavailable(f"in the temporary directory: {error}") from error
    finally:
        worksheet.close()


# Phrases of SQL about the worksheet, in which `l` is a line and `t` is what it is tied to.


IS_CAPTURE = f"l.kind IN {CAPTURES}"
IS_PART = f"l.kind IN {tuple(kind.value for kind in OF_PAYMENTS if kind not in CAPTURES)}"
IS_OF_PAYMENT = f"({IS_CAPTURE} OR {IS_PART})"
IS_REPEAT = "l.line IN (SELECT line FROM repeats WHERE copy > 1)"
# Of the lines that share an id, one is stored and counted in sums.
IS_KEPT = "l.line NOT IN (SELECT line FROM repeats WHERE NOT is_kept)"
IS_UNTIED = "l.line NOT IN (SELECT line FROM ties)"
# A payment posts the fees on its own capture and disputes. Nothing else posts these.
HAS_POSTINGS = """(l.kind IN ('fee', 'reserve', 'payout', 'payout_return')
    OR l.kind IN ('refund', 'refund_return') AND l.fee <> 0)"""
# By its gross: the net of a small capture is a debit when the fees exceed it.
_GOES_BACKWARDS = "iif(l.kind IN ('refund', 'chargeback'), l.gross > 0, l.gross < 0)"
# Negative where the money went the other way than the line's kind says.
AMOUNT = f"(coalesce(l.amount, abs(l.gross)) * iif({_GOES_BACKWARDS}, -1, 1))"
CURRENCY = "coalesce(l.amount_currency, l.currency)"
CHARGE = "coalesce(l.charge_id, l.settlement_charge_id)"
# True too where the line gives no provider's id for its payment.
NAMES_OUR_CHARGE = f"""({CHARGE} IS NULL OR coalesce(
    l.charge_id = t.charge_id OR {CHARGE} = t.settlement_id
    OR l.settlement_charge_id IN (t.charge_id, t.settlement_id), false))"""
ALONE = """WHEN l.kind = 'unknown' THEN 'unknown_type'
    WHEN NOT l.adds_up THEN 'does_not_add_up'"""
