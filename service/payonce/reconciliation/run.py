"""A run: read every file, judge its lines a batch at a time, then look for what none listed."""

import asyncio
from collections.abc import Sequence
from datetime import datetime

from payonce.clock import to_instant
from payonce.database.port import Database
from payonce.errors import invalid_request
from payonce.reconciliation.lines import Line, Malformed, Source
from payonce.reconciliation.matching import judge
from payonce.reconciliation.readers.plain import read_plain
from payonce.reconciliation.report import Discrepancy, Kind, Run, Side
from payonce.reconciliation.worksheet import Entry, Worksheet, open_worksheet
from payonce.store import settlements
from payonce.store.settlements import Booked
from payonce_model.instants import Instant

# Payments share the event loop and the writer with a run, and get their turn between batches.
BATCH_LINES = 500


async def reconcile_files(
    database: Database,
    merchant_id: str,
    sources: Sequence[Source],
    *,
    start: datetime | None,
    end: datetime | None,
    now: Instant,
) -> Run:
    """Safe to repeat after a crash: all that it writes is which charges a file has listed."""
    if start and end and start >= end:
        raise invalid_request("`from` must be earlier than `to`.")
    run = Run(start, end)
    start_at, end_at = (to_instant(time) if time else None for time in (start, end))
    with open_worksheet() as worksheet:
        await asyncio.to_thread(_read, sources, worksheet)
        while entries := await asyncio.to_thread(worksheet.take, BATCH_LINES):
            for entry, ours in await _pair(database, merchant_id, entries):
                if (kind := judge(entry, ours, end_at)) is Kind.MATCHED:
                    run.summary[kind] += 1
                else:
                    run.add(_disagreement(kind, ours, entry.line, sources[entry.file].name))
            charge_ids = [entry.line.charge_id for entry in entries]
            await settlements.mark_settled(database, merchant_id, charge_ids, now)
    async for ours in settlements.unsettled(database, merchant_id, start_at, end_at):
        run.add(_missing(ours))
    return run


def _read(sources: Sequence[Source], worksheet: Worksheet) -> None:
    for file, source in enumerate(sources):
        try:
            worksheet.add(file, read_plain(source.content))
        except Malformed as error:
            raise Malformed(error.cause, error.line, error.column, source.name) from None


async def _pair(
    database: Database, merchant_id: str, entries: Sequence[Entry]
) -> list[tuple[Entry, Booked | None]]:
    lines = [entry.line for entry in entries]
    charge_ids = [line.charge_id for line in lines]
    by_charge = await settlements.booked_by(database, merchant_id, "provider_charge_id", charge_ids)
    named = [x.payment_id for x in lines if x.payment_id and x.charge_id not in by_charge]
    by_id = await settlements.booked_by(database, merchant_id, "id", named)
    return [
        (entry, by_charge.get(entry.line.charge_id) or by_id.get(entry.line.payment_id or ""))
        for entry in entries
    ]


def _disagreement(kind: Kind, ours: Booked | None, line: Line, file: str | None) -> Discrepancy:
    theirs = Side(line.payment_id, line.charge_id, line.amount, line.currency, line.status)
    payment_id = line.payment_id or (ours.payment_id if ours else None)
    our_side = _side(ours) if ours else None
    return Discrepancy(kind, payment_id, line.charge_id, our_side, theirs, file, line.number)


def _missing(ours: Booked) -> Discrepancy:
    kind = Kind.MISSING_AT_PROVIDER
    return Discrepancy(kind, ours.payment_id, ours.charge_id, _side(ours), None, None, None)


def _side(ours: Booked) -> Side:
    return Side(ours.payment_id, ours.charge_id, ours.amount_captured, ours.currency, ours.state)
