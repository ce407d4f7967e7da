"""From readings to a worksheet in which each movement stands once."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from payonce.database.port import Database
from payonce.reconciliation import reissues
from payonce.reconciliation.batches import adyen_files
from payonce.reconciliation.readers import open_reading, plain
from payonce.reconciliation.readers.quota import Quota
from payonce.reconciliation.results import FileRead, OnProgress, Progress
from payonce.reconciliation.settlement import Reading
from payonce.reconciliation.sources import Malformed, Source
from payonce.reconciliation.worksheet import Worksheet
from payonce_model.money import Money


class Listing(NamedTuple):
    """A file, or lines pulled from a provider. Its rows are read in a thread, and may block."""

    name: str | None
    reading: Reading
    is_complete: bool = False


# An id twice in one file is a repeat. The same id in two files is an overlap and counts once, in
# its fullest and latest telling, unless the two disagree on the money: then both are judged.
_COUNT_ONCE = """
CREATE INDEX lines_by_id ON lines (id);
CREATE TABLE repeats (line INTEGER PRIMARY KEY, copy, telling, batch, is_kept);
INSERT INTO repeats
WITH copies AS (
    SELECT *, row_number() OVER (PARTITION BY file, id ORDER BY line) AS copy
    FROM lines JOIN files USING (file)
    WHERE id IN (SELECT id FROM lines GROUP BY id HAVING count(*) > 1)
), tellings AS (
    SELECT *, max(payout_id) OVER (PARTITION BY id) AS batch, row_number() OVER (
        PARTITION BY id, copy, currency,
            iif(is_itemized, net, amount), iif(is_itemized, NULL, payment_id)
        ORDER BY kind = 'refunded_capture' DESC, charge_id IS NULL, amount IS NULL, file
    ) AS telling
    FROM copies
)
SELECT line, copy, telling, batch,
    row_number() OVER (PARTITION BY id ORDER BY telling, copy, file DESC) = 1
FROM tellings;
DELETE FROM lines WHERE line IN (SELECT line FROM repeats WHERE telling > 1);
UPDATE lines SET payout_id = (SELECT batch FROM repeats WHERE repeats.line = lines.line)
WHERE line IN (SELECT line FROM repeats) AND payout_id IS NULL
"""

_NORMALIZE = """
-- A payout carries its own line, and never its own return. Money drawn from the bank is no payout.
UPDATE lines SET
    source_id = iif(kind = 'payout', coalesce(source_id, id), source_id),
    payout_id = iif(kind = 'payout', coalesce(payout_id, source_id), nullif(payout_id, source_id)),
    kind = iif(iif(kind = 'payout', net + fee < 0, net + fee > 0 AND source_id NOT NULL),
        kind, 'unknown')
WHERE line IN (SELECT line FROM itemized WHERE kind IN ('payout', 'payout_return'));
-- Stripe lists a partial capture as the whole hold, and then takes back what was not captured.
CREATE TABLE released (charge PRIMARY KEY, amount);
INSERT INTO released SELECT coalesce(settlement_charge_id, charge_id), sum(coalesce(amount, -gross))
FROM itemized WHERE type = 'partial_capture_reversal' GROUP BY 1;
UPDATE lines SET amount = coalesce(lines.amount, gross) - held.amount FROM (
    SELECT line, released.amount
    FROM itemized CROSS JOIN released ON coalesce(settlement_charge_id, charge_id) = charge
    WHERE kind = 'capture'
) held WHERE lines.line = held.line
"""


async def open_files(sources: Sequence[Source]) -> list[Listing]:
    listings, quota = [], Quota()
    for source in sources:
        with naming(source.name):
            reading = await asyncio.to_thread(open_reading, source.content, None, quota)
        listings.append(Listing(source.name, reading))
    return listings


async def load(
    sheet: Worksheet,
    listings: Sequence[Listing],
    tell: OnProgress,
    on_record: tuple[Database, str] | None = None,
) -> list[FileRead]:
    files: list[FileRead] = []
    for file, (name, reading, is_complete) in enumerate(listings):
        files.append(FileRead(name, reading.format, 0, is_complete))
        first = await sheet.count("lines") + 1
        with naming(name):
            if not reading.can_be_matched:
                raise Malformed((reading.advice or "no column names a payment").rstrip("."), 1)
            while count := await sheet.add_some(file, reading.blocks):
                files[-1].rows += count
                await tell(Progress("reading", sum(each.rows for each in files), None))
            _refuse_if_open(reading)
        about = file, reading.format != plain.LAYOUT.format, first, await sheet.count("lines")
        await sheet.query("INSERT INTO files VALUES (?, ?, ?, ?)", *about)
    await reissues.recognise(sheet, adyen_files(files), on_record)
    await sheet.script(f"{_COUNT_ONCE};{_NORMALIZE}")
    return files


def _refuse_if_open(reading: Reading) -> None:
    """A statement that disagrees with itself is no evidence of a credit."""
    for balance in reading.balances:
        if balance.difference:
            gap = Money(balance.difference, balance.currency)
            raise Malformed(f"the entries miss the closing balance by {gap}", balance.number)


@contextmanager
def naming(file: str | None) -> Iterator[None]:
    try:
        yield
    except Malformed as error:
        raise Malformed(error.cause, error.line, error.column, file) from None
