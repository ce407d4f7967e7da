"""From readings to a worksheet in which each movement stands once."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from payonce.codec import to_text
from payonce.db.port import Database
from payonce.settlement.batches import adyen_files
from payonce.settlement.lines import ids_with
from payonce.settlement.readers import open_reading, plain
from payonce.settlement.readers.adyen import BEFORE_AMOUNT
from payonce.settlement.readers.files import Malformed, Reading, Source
from payonce.settlement.readers.quota import Quota
from payonce.settlement.results import FileRead, OnProgress, Progress
from payonce.settlement.worksheet import Worksheet
from payonce_model.core.money import Money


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
    await recognise(sheet, adyen_files(files), on_record)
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


# Adyen's fee, reserve and payout rows have no id, so their amount is a part of ours.
#
# A corrected row in a re-issued file would then be a new line, and be posted beside the first. So a
# row that is new takes the id of one like it, from an earlier file, that its own file lacks. It is
# then judged as any line is that says other than it did before.


_LOOSE = f"file = ? AND id GLOB '*{BEFORE_AMOUNT}*'"
_ADD_EARLIER = "INSERT OR IGNORE INTO earlier SELECT value FROM json_each(?)"
_RENAME = f"""
WITH own AS (SELECT id FROM lines WHERE {_LOOSE}), changed AS (
    SELECT id, true AS is_new FROM own WHERE id NOT IN earlier
    UNION SELECT id, false FROM earlier WHERE id NOT IN own
), ranked AS (
    SELECT *, row_number() OVER (PARTITION BY likeness, is_new ORDER BY id) AS rank
    FROM (SELECT *, rtrim(id, '-0123456789/') AS likeness FROM changed)
)
UPDATE lines SET id = old.id FROM ranked new JOIN ranked old USING (likeness, rank)
WHERE new.is_new AND NOT old.is_new AND lines.id = new.id AND file = ?"""


async def recognise(
    sheet: Worksheet, files: Sequence[int], on_record: tuple[Database, str] | None
) -> None:
    await sheet.query("CREATE TABLE earlier (id PRIMARY KEY)")
    for file in files:
        if on_record:
            named = await sheet.query(f"SELECT DISTINCT payout_id FROM lines WHERE {_LOOSE}", file)
            for (batch,) in named:
                ids = await ids_with(*on_record, batch, BEFORE_AMOUNT)
                await sheet.query(_ADD_EARLIER, to_text(ids))
        await sheet.query(_RENAME, file, file)
        await sheet.query(
            f"INSERT OR IGNORE INTO earlier SELECT id FROM lines WHERE {_LOOSE}", file
        )
