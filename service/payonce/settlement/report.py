"""The closing report. What it could not observe, it lists as unproven."""

from collections.abc import AsyncIterator, Iterator, Sequence
from datetime import datetime

from msgspec import Struct, field
from msgspec.structs import astuple

from payonce.clock import to_datetime, to_instant
from payonce.codec import decode
from payonce.db import schema
from payonce.db.port import Database, Snapshot
from payonce.payments import ledger
from payonce.payments.ledger import Equation
from payonce.settlement import report_queries
from payonce.settlement.missing import refuse_backwards
from payonce.settlement.payout_queries import payouts_where
from payonce.settlement.payouts import prove
from payonce.settlement.proofs import PayoutDetail
from payonce.settlement.queries import within
from payonce.settlement.report_queries import (
    Bound,
    batched_payouts,
    fee_differences,
    finished_runs,
    lines_without_payout,
    open_cases,
    owned_captures,
    shown_by_payments,
    unaccounted_lines,
    with_operations,
)
from payonce.settlement.results import Count, Run
from payonce_model.core.ledger import Account
from payonce_model.core.money import Money
from payonce_model.payments.records import Payment
from payonce_model.settlement.payouts import Payout

# Each sale, tied to the payment that paid for it and to the payout that brought the money.
#
# A sale is whatever owns a payment, such as an order. Only its id is known here.


class Sale(Struct):
    owner_id: str
    payment_id: str
    captured: int
    # None until a matched line has put the capture in a payout that is on record.
    payout_id: str | None
    provider_payout_id: str | None


class _Terms(Struct):
    owner_id: str | None = None


class _Owned(Struct):
    terms: _Terms


async def sales_in(
    snapshot: Snapshot, merchant_id: str, start: Bound, end: Bound
) -> AsyncIterator[tuple[str, Sale]]:
    """Those captured in the period, each with its currency. Its payout may be of any time."""
    stream = snapshot.stream(batched_payouts(merchant_id))
    payouts = [decode(row[0], Payout) async for row in stream]
    by_batch = {(payout.batch, payout.money.currency): payout for payout in payouts}
    async for row in snapshot.stream(owned_captures(merchant_id, start, end)):
        if owner_id := decode(row["record"], _Owned).terms.owner_id:
            payout = by_batch.get((row["batch"], row["settled_in"]))
            ids = (payout.id, payout.provider_payout_id) if payout else (None, None)
            yield row["currency"], Sale(owner_id, row["id"], row["amount"], *ids)


# The closing report. What it could not observe, it lists as unproven.


# A report is made in memory, and its period may be all time.
MAX_SALES = 100_000

_COMPARED = ("captured", "refunded", "charged_back", "disputed", "owed")


class Join(Struct):
    """Our movements of one kind, by whether a provider's line has matched each."""

    verified: Count = field(default_factory=Count)
    unverified: Count = field(default_factory=Count)


class CurrencyReport(Struct):
    currency: str
    equation: Equation
    # The payments' own amounts come to what the ledger holds, over all time.
    closes: bool = True
    reserved: int = 0
    paid_out: int = 0
    # Among the fees: what the provider's lines cost beyond what their payments booked.
    fee_differences: Count = field(default_factory=Count)
    joins: dict[str, Join] = field(default_factory=dict)
    payouts: list[PayoutDetail] = field(default_factory=list)
    sales: list[Sale] = field(default_factory=list)
    # Those past MAX_SALES. The next figure still counts them.
    sales_omitted: int = 0
    sales_without_payout: Count = field(default_factory=Count)
    lines_without_payout: Count = field(default_factory=Count)
    lines_not_posted: Count = field(default_factory=Count)
    unknown_outcomes: int = 0
    unproven: list[str] = field(default_factory=list)


class ListingRead(Struct):
    run_id: str | None
    name: str | None
    format: str
    rows: int
    is_complete: bool
    read_at: datetime


class OpenCases(Struct):
    kind: str
    count: int
    oldest_at: datetime


class ClosingReport(Struct):
    start: datetime | None = field(name="from")
    end: datetime | None = field(name="to")
    currencies: list[CurrencyReport]
    listings: list[ListingRead]
    open_cases: list[OpenCases]
    # What holds for every currency.
    unproven: list[str]

    @property
    def has_faults(self) -> bool:
        return bool(self.open_cases) or not all(each.closes for each in self.currencies)


class _Currencies(dict[str, CurrencyReport]):
    def __init__(self, moved: ledger.Totals) -> None:
        self._moved = moved

    def __missing__(self, code: str) -> CurrencyReport:
        report = self[code] = CurrencyReport(code, ledger.equation(code, self._moved))
        report.reserved = self._moved[code, Account.RESERVE]
        report.paid_out = self._moved[code, Account.BANK]
        return report


async def closing_report(
    database: Database, merchant_id: str, start: datetime | None, end: datetime | None
) -> ClosingReport:
    refuse_backwards(start, end)
    first, last = (to_instant(time) if time else None for time in (start, end))
    async with database.snapshot() as snapshot:
        reports = await _equations(snapshot, merchant_id, first, last)
        await _add_joins(snapshot, merchant_id, first, last, reports)
        await _add_unknown_outcomes(snapshot, merchant_id, reports)
        await _add_sales(snapshot, merchant_id, first, last, reports)
        stream = snapshot.stream(finished_runs(merchant_id, first, last))
        runs = [decode(row[0], Run) async for row in stream]
        stream = snapshot.stream(open_cases(merchant_id))
        cases = [OpenCases(row[0], row[1], to_datetime(row[2])) async for row in stream]
    booked = within(schema.payouts.c.created_at, first, last)
    for payout in await payouts_where(database, merchant_id, *booked):
        reports[payout.money.currency].payouts.append(await prove(database, merchant_id, payout))
    for report in reports.values():
        report.unproven = list(_unproven_in(report))
    listings = _listings(runs)
    currencies = [reports[code] for code in sorted(reports)]
    return ClosingReport(start, end, currencies, listings, cases, _gaps(runs, first, last))


def _listings(runs: Sequence[Run]) -> list[ListingRead]:
    """Newest first. A file that was read again on one day, for one period, stands once."""
    latest = {
        (run.created_at.date(), run.start, run.end, *astuple(file)): ListingRead(
            run.id, file.name, file.format, file.rows, file.is_complete, run.created_at
        )
        for run in runs
        for file in run.files
    }
    return sorted(latest.values(), key=lambda listing: listing.read_at, reverse=True)


async def _equations(snapshot: Snapshot, merchant_id: str, start: Bound, end: Bound) -> _Currencies:
    sums = ledger.sums_by_route(merchant_id)
    moved = posted = ledger.totals_of([row async for row in snapshot.stream(sums)])
    if period := within(schema.postings.c.created_at, start, end):
        moved = ledger.totals_of([row async for row in snapshot.stream(sums.where(*period))])
    stream = snapshot.stream(shown_by_payments(merchant_id))
    shown = {row["currency"]: [int(row[name]) for name in _COMPARED] async for row in stream}
    reports = _Currencies(moved)
    for code in {*shown, *(code for code, _ in posted)}:
        booked = [getattr(ledger.equation(code, posted), name) for name in _COMPARED]
        reports[code].closes = booked == shown.get(code, [0] * len(_COMPARED))
    return reports


async def _add_joins(
    snapshot: Snapshot, merchant_id: str, start: Bound, end: Bound, reports: _Currencies
) -> None:
    async for row in snapshot.stream(report_queries.movements(merchant_id, start, end)):
        join = reports[row[0]].joins.setdefault(row[1], Join())
        count = join.verified if row[2] else join.unverified
        count.count, count.amount = row[3], int(row[4])
    async for row in snapshot.stream(lines_without_payout(merchant_id, start, end)):
        reports[row[0]].lines_without_payout = Count(row[1], int(row[2]))
    async for row in snapshot.stream(fee_differences(merchant_id, start, end)):
        reports[row[0]].fee_differences = Count(row[1], int(row[2]))
    async for row in snapshot.stream(unaccounted_lines(merchant_id, start, end)):
        reports[row[0]].lines_not_posted = Count(row[1], int(row[2]))


async def _add_sales(
    snapshot: Snapshot, merchant_id: str, start: Bound, end: Bound, reports: _Currencies
) -> None:
    room = MAX_SALES
    async for currency, sale in sales_in(snapshot, merchant_id, start, end):
        report = reports[currency]
        if not sale.payout_id:
            report.sales_without_payout.add(sale.captured)
        if room:
            report.sales.append(sale)
            room -= 1
        else:
            report.sales_omitted += 1


async def _add_unknown_outcomes(snapshot: Snapshot, merchant_id: str, reports: _Currencies) -> None:
    async for row in snapshot.stream(with_operations(merchant_id)):
        payment = decode(row[0], Payment)
        unknown = sum(operation.may_take_effect for operation in payment.operations)
        reports[payment.currency].unknown_outcomes += unknown


def _unproven_in(report: CurrencyReport) -> Iterator[str]:
    def counted(what: str, count: Count) -> Iterator[str]:
        if count.count:
            yield f"{what}: {count.count}, for {Money(count.amount, report.currency)}."

    for kind, join in report.joins.items():
        yield from counted(f"Each {kind} that no provider's line has matched", join.unverified)
    yield from counted("Lines in no payout on record", report.lines_without_payout)
    yield from counted("Sales in no payout on record", report.sales_without_payout)
    yield from counted("Adjustments and unknown lines, not posted", report.lines_not_posted)
    for payout in report.payouts:
        if not payout.is_reconciled:
            yield f"Payout {payout.provider_payout_id} is not reconciled."
    if report.unknown_outcomes:
        yield f"Provider calls with an unknown outcome: {report.unknown_outcomes}."
    if suspense := report.equation.suspense:
        yield f"Money in suspense: {Money(suspense, report.currency)}."


def _gaps(runs: Sequence[Run], start: Bound, end: Bound) -> list[str]:
    """Only complete listings, end to end, can show that the provider holds nothing else."""
    spans = sorted(
        (to_instant(run.start) if run.start else 0, to_instant(run.end or run.created_at))
        for run in runs
        if any(file.is_complete for file in run.files)
    )
    reached = start or 0
    for first, last in spans:
        if first <= reached:
            reached = max(reached, last)
    if end is not None and reached >= end:
        return []
    since = f"from {to_datetime(reached):%Y-%m-%dT%H:%M:%SZ}" if reached else "from the beginning"
    return [f"No complete listing covers the time {since}: the provider may hold other lines."]
