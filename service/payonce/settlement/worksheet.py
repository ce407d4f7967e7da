"""One run's lines, in a private SQLite file that vanishes when it is closed.

Lines are compared here, with each other and with our records, without being held in memory. All
work on the file runs in a thread. The end of this module names the phrases that its queries share.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count, islice
from typing import Any, TypeVar

import apsw

from payonce.db.bulk import Columns, columns_of, fold, gathered, in_slices
from payonce.db.port import Unavailable
from payonce.providers.port import SettlementLine
from payonce.settlement.readers.books import BookRow
from payonce.settlement.readers.files import BankEntry, Block
from payonce_model.core.policy import DEFAULT_ACCOUNT
from payonce_model.settlement.matching import CAPTURES, OF_PAYMENTS, at_account

T = TypeVar("T")

# Enough that going to a thread and back costs little beside the work done there.
BATCH_LINES, BLOCKS_AT_ONCE = 4000, 4
# A statement takes 32,766 values. Such a statement is large, so few are kept.
ROWS_PER_INSERT, CACHED_STATEMENTS = 1000, 16

_TABLES = {SettlementLine: "lines", BankEntry: "entries", BookRow: "books"}
_SCHEMA = f"""
PRAGMA page_size = 32768;
PRAGMA journal_mode = OFF;
PRAGMA secure_delete = OFF;
PRAGMA cache_size = -8000;
CREATE TABLE lines (line INTEGER PRIMARY KEY, file, {", ".join(SettlementLine._fields)});
CREATE TABLE entries (line INTEGER PRIMARY KEY, file, {", ".join(BankEntry._fields)});
CREATE TABLE books (line INTEGER PRIMARY KEY, file, {", ".join(BookRow._fields)});
CREATE TABLE files (file INTEGER PRIMARY KEY, is_itemized, first, last);
-- Lines that share an id. `copy` counts them within a file, and `rank` orders the files' versions.
CREATE TABLE repeats (line INTEGER PRIMARY KEY, copy, rank, batch, is_stored);
-- Our record of a line. `part_id` is a refund's or a dispute's id, and `book` is a row of `books`.
CREATE TABLE matches (line INTEGER PRIMARY KEY,
    payment_id, charge_id, settlement_id, state, currency, amount, refunded_at, part_id, book,
    asked, is_undone);
CREATE TABLE partial_captures (line INTEGER PRIMARY KEY, is_first);
-- For a payment's line that matches nothing: whether it is known to be ours, or somebody else's.
CREATE TABLE ownership (line INTEGER PRIMARY KEY, is_ours);
-- Lines that are on record with other figures, and the customer's amount of some that are not.
CREATE TABLE restated (line INTEGER PRIMARY KEY);
CREATE TABLE known (line INTEGER PRIMARY KEY, amount, currency);
-- Lines that may have postings of their own.
CREATE TABLE due (line INTEGER PRIMARY KEY);
-- Each verdict but `matched`, including those in NO_EXCEPTIONS.
CREATE TABLE exceptions (line INTEGER PRIMARY KEY, kind, is_reported DEFAULT false);
-- Lines that say more than their payments have heard.
CREATE TABLE disagreeing (line INTEGER PRIMARY KEY, payment_id);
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
        # The provider account that all its lines are of.
        self.account = DEFAULT_ACCOUNT
        # A cancelled run leaves its thread working, and closing must wait for it.
        self._in_use = threading.Lock()

    @property
    def id_prefix(self) -> str:
        """What each line's id begins with, here as in the database."""
        return at_account(self.account, "")

    async def query(self, sql: str, *values: Any) -> list[Any]:
        """Runs one statement, or several with semicolons between them."""
        return await self._run(lambda: self._connection.execute(sql, values).fetchall())

    async def count(self, table: str) -> int:
        ((rows,),) = await self.query(f"SELECT count(*) FROM {table}")
        return int(rows)

    async def add(self, into: str, columns: Columns) -> int:
        """`into` is a table with its columns. A row whose key is taken is left out."""
        return await self._run(lambda: self._insert(into, columns))

    async def add_rows(self, into: str, rows: Sequence[Any]) -> int:
        return await self.add(into, columns_of([*map(tuple, rows)])) if rows else 0

    async def add_blocks(self, file: int, blocks: Iterator[Block]) -> int:
        """Reads and adds the next few blocks. Gives their number of rows, which is 0 at the end."""

        def add(block: Block) -> int:
            into = f"{_TABLES[block.kind]} ({', '.join(block.columns)}, file)"
            return self._insert(into, [*block.columns.values(), [file] * block.size])

        return await self._run(lambda: sum(map(add, islice(blocks, BLOCKS_AT_ONCE))))

    async def batches(self, sql: str, most: int | None = None) -> AsyncIterator[Columns]:
        """The query's rows, a batch at a time. The caller may change the worksheet meanwhile."""
        table, size = f"result_{next(self._numbers)}", most or BATCH_LINES
        await self.query(f"CREATE TABLE {table} AS {sql}")
        names = [f"c{row[0]}" for row in await self.query(f"PRAGMA table_info({table})")]
        # Fetching each column as one JSON value is much quicker than fetching its cells.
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
        for some in in_slices(columns, ROWS_PER_INSERT):
            # Binding values is the main cost, so a constant or repeated column is bound once.
            varying, places = fold(some)
            chosen = ", ".join("?" if place is None else f"column{place + 1}" for place in places)
            same = [cells[0] for cells, place in zip(some, places, strict=True) if place is None]
            rows = ", ".join([f"({', '.join('?' * len(varying))})"] * len(some[0]))
            sql = f"INSERT OR IGNORE INTO {into} SELECT {chosen} FROM (VALUES {rows})"
            self._connection.execute(sql, [*same, *chain.from_iterable(zip(*varying, strict=True))])
        return self._connection.total_changes() - before

    async def _run(self, work: Callable[[], T]) -> T:
        def alone() -> T:
            with self._in_use:
                return work()

        return await asyncio.to_thread(alone)


@contextmanager
def open_worksheet() -> Iterator[Worksheet]:
    worksheet = Worksheet()
    try:
        yield worksheet
    except (apsw.FullError, apsw.IOError, apsw.CantOpenError) as error:
        raise Unavailable(f"in the temporary directory: {error}") from error
    finally:
        worksheet.close()


# In these phrases `l` is a row of `lines`, and `m` is its row of `matches`.
IS_CAPTURE = f"l.kind IN {CAPTURES}"
IS_OF_PAYMENT = f"l.kind IN {OF_PAYMENTS}"
# Of the lines that share an id, only one is stored and counted in sums.
IS_STORED = """l.line NOT IN (SELECT line FROM repeats WHERE NOT is_stored)
    AND l.kind <> 'unreadable'"""
# In place of a verdict, for a line whose figures a later file has corrected.
OUTDATED = "outdated"
NO_EXCEPTIONS = ("external", "pending", OUTDATED)
CHARGE = "coalesce(l.charge_id, l.settlement_charge_id)"
# Adyen's files have no tags. Our reference there begins with the payment's id.
NAMED_PAYMENT = "coalesce(l.payment_id, substr(l.reference, 1, instr(l.reference || '.', '.') - 1))"
# True also of a line that names no charge.
NAMES_OUR_CHARGE = f"""({CHARGE} IS NULL OR coalesce(
    l.charge_id = m.charge_id OR {CHARGE} = m.settlement_id
    OR l.settlement_charge_id IN (m.charge_id, m.settlement_id), false))"""
