"""Reading a run's files into its worksheet, where each movement then stands once."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import tzinfo
from typing import NamedTuple

from payonce.db.port import Database
from payonce.settlement import accounts, identifying
from payonce.settlement.batches import identify_corrections
from payonce.settlement.entries import count_once
from payonce.settlement.readers import Described, open_reading
from payonce.settlement.readers.books import read_books
from payonce.settlement.readers.files import Malformed, Quota, Reading, Source, in_blocks
from payonce.settlement.results import FileRead, OnProgress, Progress
from payonce.settlement.worksheet import Worksheet
from payonce_model.core.money import Money
from payonce_model.settlement.accounting import RELEASE


class Listing(NamedTuple):
    """A file, or lines pulled from a provider. Its rows are read in a thread, and may block."""

    name: str | None
    reading: Reading
    is_complete: bool = False


# An id twice in one file is a repeat. The same id in two files is an overlap, and only its fullest
# version stays. But if the two disagree on the money, both stay and are judged.
_MERGE_OVERLAPS = """
CREATE INDEX lines_by_id ON lines (id);
INSERT INTO repeats
WITH copies AS (
    SELECT *, row_number() OVER (PARTITION BY file, id ORDER BY line) AS copy
    FROM lines JOIN files USING (file)
    WHERE id IN (SELECT id FROM lines GROUP BY id HAVING count(*) > 1)
), versions AS (
    SELECT *, max(payout_id) OVER (PARTITION BY id) AS batch, row_number() OVER (
        PARTITION BY id, copy, currency,
            iif(is_itemized, net, amount), iif(is_itemized, NULL, payment_id)
        ORDER BY kind = 'refunded_capture' DESC, charge_id IS NULL, amount IS NULL, file
    ) AS rank
    FROM copies
)
SELECT line, copy, rank, batch,
    row_number() OVER (PARTITION BY id ORDER BY rank, copy, file DESC) = 1 AS is_stored
FROM versions;
DELETE FROM lines WHERE line IN (SELECT line FROM repeats WHERE rank > 1);
UPDATE lines SET payout_id = (SELECT batch FROM repeats WHERE repeats.line = lines.line)
WHERE line IN (SELECT line FROM repeats) AND payout_id IS NULL
"""

# Its parameter is the length of the lines' `id_prefix`.
_NORMALIZE = f"""
-- A payout carries its own line, and never its own return.
UPDATE lines SET
    source_id = iif(kind = 'payout', coalesce(source_id, substr(id, ? + 1)), source_id),
    payout_id = iif(kind = 'payout', coalesce(payout_id, source_id), nullif(payout_id, source_id)),
    kind = iif(net + fee <> 0 AND (kind = 'payout' OR source_id NOT NULL), kind, 'unknown')
WHERE line IN (SELECT line FROM itemized WHERE kind IN ('payout', 'payout_return'));
-- Stripe lists a partial capture as the whole hold, and then takes back what was not captured.
CREATE TABLE released (charge PRIMARY KEY, amount);
INSERT INTO released SELECT coalesce(settlement_charge_id, charge_id), sum(coalesce(amount, -gross))
FROM itemized WHERE type = '{RELEASE}' GROUP BY 1;
UPDATE lines SET amount = coalesce(lines.amount, gross) - held.amount FROM (
    SELECT line, released.amount
    FROM itemized CROSS JOIN released ON coalesce(settlement_charge_id, charge_id) = charge
    WHERE kind = 'capture'
) held WHERE lines.line = held.line
"""
_ACCOUNTS = """SELECT DISTINCT account FROM lines
    WHERE line BETWEEN ? AND ? AND account NOT NULL LIMIT 100"""


async def open_files(
    sources: Sequence[Source], zone: tzinfo | None = None, layouts: Sequence[Described] = ()
) -> list[Listing]:
    """`zone` is the merchant's, in which a time that states none is read."""
    listings, quota = [], Quota()
    for source in sources:
        with _naming(source.name):
            reading = await asyncio.to_thread(open_reading, source.content, zone, quota, layouts)
        listings.append(Listing(source.name, reading))
    return listings


async def load(
    sheet: Worksheet,
    listings: Sequence[Listing],
    on_progress: OnProgress,
    stored_in: tuple[Database, str] | None = None,
    account: str | None = None,
) -> list[FileRead]:
    """`stored_in` is the database and the merchant that have the lines of earlier runs.

    The worksheet's account becomes the one given, or else the one that the files are of.
    """
    files: list[FileRead] = []
    for file, (name, reading, is_complete) in enumerate(listings):
        files.append(FileRead(name, reading.format, 0, is_complete))
        first = await sheet.count("lines") + 1
        with _naming(name):
            if not reading.can_be_matched:
                raise Malformed((reading.advice or "no column names a payment").rstrip("."), 1)
            while count := await sheet.add_blocks(file, reading.blocks):
                files[-1].rows += count
                await on_progress(Progress("reading", sum(each.rows for each in files), None))
            _refuse_unless_balanced(reading)
        files[-1].advice = tuple(reading.remarks)
        span = first, await sheet.count("lines")
        await sheet.query("INSERT INTO files VALUES (?, ?, ?, ?)", file, reading.is_itemized, *span)
        if reading.is_itemized:
            files[-1].accounts = (*[row[0] for row in await sheet.query(_ACCOUNTS, *span)],)
    if stored_in:
        providers = [each.reading.provider for each in listings]
        sheet.account = await accounts.choose(sheet, *stored_in, files, providers, account)
        await _make_ids_unique(sheet, files)
    await identify_corrections(sheet, files, stored_in)
    await identifying.identify_payouts(sheet, files, stored_in)
    await sheet.query(f"{_MERGE_OVERLAPS};{_NORMALIZE}", len(sheet.id_prefix))
    await count_once(sheet, stored_in)
    return files


async def _make_ids_unique(sheet: Worksheet, files: Sequence[FileRead]) -> None:
    for index in (index for index, file in enumerate(files) if file.is_of_other_provider):
        # Under their own ids, they would hide the same lines from an account that is added later.
        await sheet.query("UPDATE lines SET id = 'other/' || id WHERE file = ?", index)
        await sheet.query("UPDATE files SET is_itemized = false WHERE file = ?", index)
    if sheet.id_prefix:
        await sheet.query("UPDATE lines SET id = ? || id", sheet.id_prefix)


async def load_books(sheet: Worksheet, books: Source) -> None:
    with _naming(books.name):
        blocks = in_blocks(read_books(books.content))
        while await sheet.add_blocks(0, blocks):
            pass


def _refuse_unless_balanced(reading: Reading) -> None:
    """A statement that disagrees with itself is no evidence of a credit."""
    for balance in reading.balances:
        if balance.difference:
            gap = Money(balance.difference, balance.currency)
            raise Malformed(f"the entries miss the closing balance by {gap}", balance.number)


@contextmanager
def _naming(file: str | None) -> Iterator[None]:
    try:
        yield
    except Malformed as error:
        raise error.in_file(file) from None
