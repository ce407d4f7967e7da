"""One run's lines, in a private SQLite file that vanishes when it is closed.

It lets lines be compared with each other without holding them in memory, and lets every file be
read to its end before the real database is touched. Its methods block: call them in a thread.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from payonce.database.port import Unavailable
from payonce.reconciliation.lines import Line

_CREATE = "CREATE TABLE lines (file, number, charge_id, payment_id, amount, currency, status)"
_INSERT = "INSERT INTO lines VALUES (?, ?, ?, ?, ?, ?, ?)"

# A charge twice in one file is a repeat. The same charge in two files is an overlap, and counts
# once, as `refunded` if either says so: that is the later word.
_ENTRIES = """
WITH copies AS (
    SELECT *,
        row_number() OVER (PARTITION BY file, charge_id ORDER BY number) AS copy,
        min(charge_id) OVER payment <> max(charge_id) OVER payment AS has_sibling
    FROM lines WINDOW payment AS (PARTITION BY coalesce(payment_id, charge_id))
), overlaps AS (
    SELECT *, row_number() OVER (
        PARTITION BY charge_id, payment_id, amount, currency, copy
        ORDER BY status = 'refunded' DESC, file
    ) AS telling
    FROM copies
)
SELECT file, copy > 1, has_sibling, number, charge_id, payment_id, amount, currency, status
FROM overlaps WHERE telling = 1 ORDER BY file, number
"""


class Entry(NamedTuple):
    """A line, with what the run's other lines say about it."""

    file: int
    is_repeat: bool  # an earlier line of its file has this charge
    has_sibling: bool  # some line gives its payment another charge
    line: Line


class Worksheet:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._entries: sqlite3.Cursor | None = None

    def add(self, file: int, lines: Iterable[Line]) -> None:
        self._connection.executemany(_INSERT, ((file, *line) for line in lines))

    def take(self, limit: int) -> list[Entry]:
        """The next entries, in the order of the files. Call it once every file is added."""
        self._entries = self._entries or self._connection.execute(_ENTRIES)
        rows = self._entries.fetchmany(limit)
        return [Entry(row[0], bool(row[1]), bool(row[2]), Line(*row[3:])) for row in rows]


@contextmanager
def open_worksheet() -> Iterator[Worksheet]:
    try:
        with closing(sqlite3.connect("", check_same_thread=False)) as connection:
            connection.execute(_CREATE)
            yield Worksheet(connection)
    except sqlite3.OperationalError as error:
        raise Unavailable(f"in the temporary directory: {error}") from error
