"""Going through a table of any size in bounded memory, and saying how far that has come."""

import time
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import structlog
from sqlalchemy import Connection, Row, text

BATCH_ROWS = 2000
REPORT_SECONDS = 5.0

Values: TypeAlias = dict[str, Any]

log = structlog.get_logger()


class DamagedRow(Exception):
    """It names a row that cannot be converted."""


class Batches:
    """A statement names a batch's rows as `merchant_id = :merchant` and, for the column that the
    table is cut by, `BETWEEN :first AND :last`. That column must come second in an index.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._reported_at = time.monotonic()

    def run(self, step: str, table: str, column: str, statement: str) -> None:
        for batch in self._cut(step, table, column):
            self.connection.execute(text(statement), batch)

    def convert(
        self,
        step: str,
        table: str,
        column: str,
        read: str,
        convert: Callable[[Row[Any]], Values | None],
        write: str,
    ) -> None:
        """`read` gives rows that begin with `column`. `write` also gets `:merchant`."""
        for batch in self._cut(step, table, column):
            converted, merchant = [], batch["merchant"]
            for row in self.connection.execute(text(read), batch).all():
                try:
                    if values := convert(row):
                        converted.append(values | {"merchant": merchant})
                except (ValueError, LookupError, TypeError, AttributeError) as error:
                    raise DamagedRow(f"{row[0]} in {table}, of merchant {merchant}") from error
            if converted:
                self.connection.execute(text(write), converted)

    def _cut(self, step: str, table: str, column: str) -> Iterator[Values]:
        """No batch spans two merchants: PostgreSQL would not stop at the end of such a range."""
        execute = self.connection.execute
        keys = f"SELECT merchant_id, {column} FROM {table}"
        ours = "merchant_id = :merchant"
        find_last = text(
            f"SELECT max({column}) FROM"
            f" ({keys} WHERE {ours} AND {column} >= :first ORDER BY 2 LIMIT {BATCH_ROWS}) AS batch"
        )
        count = text(
            f"SELECT count(*) FROM {table} WHERE {ours} AND {column} BETWEEN :first AND :last"
        )
        find_next = text(
            f"{keys} WHERE (merchant_id, {column}) > (:merchant, :last) ORDER BY 1, 2 LIMIT 1"
        )
        done, total = 0, execute(text(f"SELECT count(*) FROM {table}")).scalar_one()
        start = execute(text(f"{keys} ORDER BY 1, 2 LIMIT 1")).first()
        while start:
            batch = {"merchant": start[0], "first": start[1]}
            batch["last"] = execute(find_last, batch).scalar_one()
            yield batch
            done += execute(count, batch).scalar_one()
            if time.monotonic() - self._reported_at >= REPORT_SECONDS:
                log.info("migration_progress", step=step, rows_done=done, rows_total=total)
                self._reported_at = time.monotonic()
            start = execute(find_next, batch).first()
