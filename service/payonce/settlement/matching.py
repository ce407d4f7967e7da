"""Matching each line to our side of it, by ids alone, and the verdict on it."""

from collections.abc import AsyncIterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

from payonce.db.bulk import Columns, columns_of
from payonce.db.port import Database
from payonce.settlement import queries
from payonce.settlement.lines import listed_before, posted_otherwise
from payonce.settlement.queries import payments_by
from payonce.settlement.results import (
    FOUND_AT_ONCE,
    Discrepancy,
    Kind,
    OnProgress,
    Progress,
    Run,
    Side,
)
from payonce.settlement.worksheet import (
    ALONE,
    AMOUNT,
    BATCH_LINES,
    CHARGE,
    CURRENCY,
    HAS_POSTINGS,
    IS_CAPTURE,
    IS_OF_PAYMENT,
    IS_PART,
    IS_REPEAT,
    IS_UNTIED,
    NAMES_OUR_CHARGE,
    OURS,
    Worksheet,
    in_batches,
)
from payonce_model.core.time import Instant

# Finding our side of each line. Only ids do that; amounts are only ever compared.


class _Search(NamedTuple):
    given: str
    key: queries.Key
    # Whether it ties only a payment that has the line's charge.
    needs_charge: bool = False


# In order of trust: a later one is tried only for lines that are still untied.
_SEARCHES = (
    # It ties nothing that the next would not. But our ids rise with time, as a file's lines do,
    # so this reads an index in order, and the next at random.
    _Search("l.payment_id", "id", needs_charge=True),
    _Search("l.charge_id", "provider_charge_id"),
    _Search("coalesce(l.settlement_charge_id, l.charge_id)", "settlement_id"),
    _Search("l.settlement_charge_id", "provider_charge_id"),
    _Search("l.payment_id", "id"),
)

_TIE_PARTS = f"""
CREATE INDEX parts_by_id ON parts (provider_id);
INSERT OR IGNORE INTO ties (line, {OURS}, part_id)
SELECT line, p.payment_id, p.charge_id, settlement_id, state, p.currency, p.amount, part_id
FROM itemized l CROSS JOIN parts p ON provider_id = source_id
WHERE {IS_PART} AND is_refund = (l.kind IN ('refund', 'refund_return'))
"""


async def tie(
    sheet: Worksheet, database: Database, merchant_id: str, total: int, tell: OnProgress
) -> None:
    done = 0
    for search in _SEARCHES:
        untied = f"""SELECT line, {search.given}, charge_id FROM lines l
            WHERE {IS_UNTIED} AND {search.given} NOT NULL AND {IS_CAPTURE}"""
        async for given in sheet.batches(untied):
            found = await _find(database, merchant_id, search, given)
            done += await sheet.add(f"ties (line, {OURS}, refunded_at)", found)
            await tell(Progress("matching", done, total))
        if done == total:
            return
    if await sheet.query(f"SELECT 1 FROM itemized l WHERE {IS_PART} LIMIT 1"):
        async for parts in in_batches(queries.parts(database, merchant_id), BATCH_LINES):
            await sheet.add("parts", columns_of(parts))
        await sheet.script(_TIE_PARTS)


async def _find(database: Database, merchant_id: str, search: _Search, given: Columns) -> Columns:
    lines, ids, charges = given
    places, *ours = await payments_by(database, merchant_id, search.key, ids)
    found = [[lines[place] for place in places], *ours]
    if not search.needs_charge:
        return found
    agree = [own and own == charges[place] for place, own in zip(places, ours[1], strict=True)]
    return found if all(agree) else [list(compress(cells, agree)) for cells in found]


_HAS_TWO_CHARGES = f"""l.payment_id IN (SELECT payment_id FROM lines l WHERE {IS_CAPTURE}
    GROUP BY payment_id HAVING min({CHARGE}) <> max({CHARGE}))"""

_STATUS_AGREES = """CASE l.kind
    -- The file cannot show a refund made after it was cut, and only `to` says when that was.
    WHEN 'capture' THEN is_itemized OR NOT coalesce(t.refunded_at < ?, false)
    WHEN 'refunded_capture' THEN t.state = 'refunded'
    WHEN 'refund' THEN t.state IN ('succeeded', 'returned') OR t.state = 'failed'
        AND l.source_id IN (SELECT source_id FROM lines WHERE kind = 'refund_return')
    WHEN 'refund_return' THEN t.state IN ('returned', 'failed')
    WHEN 'chargeback' THEN t.state <> 'inquiry'
    WHEN 'chargeback_reversal' THEN t.state IN ('won', 'overturned')
END"""

_VERDICT = f"""CASE
    WHEN l.payment_id <> t.payment_id THEN 'id_mismatch'
    WHEN {IS_REPEAT} THEN 'duplicate'
    WHEN NOT {IS_OF_PAYMENT} THEN CASE {ALONE} END
    WHEN t.line IS NULL THEN 'unknown_to_us'
    WHEN NOT {NAMES_OUR_CHARGE} THEN CASE
        WHEN {IS_CAPTURE} AND {_HAS_TWO_CHARGES} THEN 'duplicate'
        WHEN t.charge_id IS NULL THEN 'status_mismatch'
        ELSE 'id_mismatch' END
    WHEN {CURRENCY} <> t.currency THEN 'currency_mismatch'
    WHEN t.amount = 0 THEN 'status_mismatch'
    WHEN {AMOUNT} <> t.amount THEN 'amount_mismatch'
    WHEN NOT coalesce({_STATUS_AGREES}, false) THEN 'status_mismatch'
    {ALONE}
END"""

_SOUND_AND_ITEMIZED = """FROM itemized l CROSS JOIN ties t USING (line)
    WHERE l.line NOT IN (SELECT line FROM exceptions)"""


async def judge(
    sheet: Worksheet, database: Database, merchant_id: str, cut: Instant | None
) -> None:
    await record_verdicts(sheet, _VERDICT, cut)
    sound = f"SELECT line, id, l.kind, t.charge_id, part_id {_SOUND_AND_ITEMIZED}"
    async for given in sheet.batches(sound):
        found = await listed_before(database, merchant_id, given)
        await mark(sheet, found, Kind.DUPLICATE)
    await _mark_second_lines(sheet)


async def judge_posted(sheet: Worksheet, database: Database, merchant_id: str) -> None:
    """A line that says other than what was posted for it."""
    own = f"SELECT line, id, net, fee, currency FROM itemized l WHERE {HAS_POSTINGS}"
    async for given in sheet.batches(own):
        found = await posted_otherwise(database, merchant_id, given)
        await mark(sheet, found, Kind.AMOUNT_MISMATCH)


async def mark(sheet: Worksheet, lines: Sequence[int], kind: Kind) -> None:
    await sheet.add("exceptions (line, kind)", [lines, [kind] * len(lines)])


async def record_verdicts(sheet: Worksheet, verdict: str, *values: object) -> None:
    await sheet.query(
        f"""INSERT INTO exceptions (line, kind) SELECT * FROM (
            SELECT l.line, {verdict} AS verdict
            FROM lines l CROSS JOIN files USING (file) LEFT JOIN ties t ON t.line = l.line
        ) WHERE verdict NOT NULL""",
        *values,
    )


async def _mark_second_lines(sheet: Worksheet) -> None:
    """Two lines with different ids can still tell of one movement."""
    await sheet.query(
        f"""INSERT INTO exceptions (line, kind) SELECT line, 'duplicate' FROM (
            SELECT line,
                row_number() OVER (PARTITION BY t.payment_id, part_id, l.kind ORDER BY line) AS copy
            {_SOUND_AND_ITEMIZED}
        ) WHERE copy > 1"""
    )


async def count_sound_lines(sheet: Worksheet, run: Run) -> None:
    others = f"""SELECT kind, count(*) FROM itemized l
        WHERE NOT {IS_OF_PAYMENT} AND line NOT IN (SELECT line FROM exceptions) GROUP BY kind"""
    run.other_lines = dict(await sheet.query(others))
    sound = await sheet.count("lines") - await sheet.count("exceptions")
    run.summary[Kind.MATCHED] = sound - sum(run.other_lines.values())


async def exceptions(sheet: Worksheet, run: Run) -> AsyncIterator[list[Discrepancy]]:
    """Those that it has not yielded before, in the order of the files."""
    async for columns in sheet.batches(
        f"""SELECT e.kind, file, number, id,
            l.payment_id, coalesce({CHARGE}, source_id),
            iif({IS_OF_PAYMENT}, {AMOUNT}, net), iif({IS_OF_PAYMENT}, {CURRENCY}, l.currency), type,
            t.payment_id, t.charge_id, t.amount, t.currency, t.state,
            l.kind, iif({IS_PART}, source_id, NULL)
        FROM exceptions e CROSS JOIN lines l USING (line) LEFT JOIN ties t ON t.line = e.line
        WHERE NOT is_reported ORDER BY e.line""",
        FOUND_AT_ONCE,
    ):
        yield [_discrepancy(row, run) for row in zip(*columns, strict=True)]
    await sheet.query("UPDATE exceptions SET is_reported = true")


def _discrepancy(row: Sequence[Any], run: Run) -> Discrepancy:
    kind, file, number, line_id = row[:4]
    theirs, ours = Side(*row[4:9]), Side(*row[9:14]) if row[13] else None
    payment_id = theirs.payment_id or (ours.payment_id if ours else None)
    name = run.files[file].name
    return Discrepancy(
        Kind(kind),
        payment_id,
        theirs.charge_id,
        ours,
        theirs,
        name,
        number,
        line_id,
        None,
        *row[14:],
    )
