"""The closing report: for each currency, whether the books close, and what is still unproven."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from msgspec import Struct, field
from msgspec.structs import astuple
from sqlalchemy import Column, ColumnElement, Table, case, exists, func, select

from payonce.clock import to_datetime, to_instant
from payonce.codec import decode
from payonce.db.paging import matching
from payonce.db.port import Database, Snapshot
from payonce.db.schema import cases, fee_differences, payments, payouts, postings
from payonce.db.schema import reconciliation_runs as runs
from payonce.db.schema import settlement_lines as lines
from payonce.kernel.stores import decode_record
from payonce.payments import ledger
from payonce.payments.ledger import Equation
from payonce.settlement.fees import IS_ITS_DIFFERENCE
from payonce.settlement.payout_queries import payouts_where
from payonce.settlement.payouts import prove
from payonce.settlement.proofs import PayoutDetail
from payonce.settlement.queries import (
    IS_ITS_PAYMENT,
    LINE_FOR,
    is_payment_of,
    refuse_backwards,
    within,
)
from payonce.settlement.results import Count, Run
from payonce_model.core.ledger import Account, Movement
from payonce_model.core.money import Money
from payonce_model.core.time import Instant
from payonce_model.lifecycles.reconciliation_run import FINISHED
from payonce_model.payments.records import Payment
from payonce_model.settlement.matching import CAPTURES
from payonce_model.settlement.payouts import Payout

# A report is made in memory, and its period may be all time.
MAX_SALES = 100_000

_COMPARED = ("captured", "refunded", "charged_back", "disputed", "owed")
_MATCHES_ITS_PAYMENT = IS_ITS_PAYMENT, lines.c.verdict == "matched"


# A captured payment that has an owner, such as an order, and the payout that brought its money.
class Sale(Struct):
    owner_id: str
    payment_id: str
    captured: int
    # None until a matched line has put the capture in a payout that is on record.
    payout_id: str | None
    provider_payout_id: str | None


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


class _Params(Struct):
    owner_id: str | None = None


class _Owned(Struct):
    params: _Params


class _Currencies(dict[str, CurrencyReport]):
    """Makes a currency's report when it is first asked for."""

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
        period = _Period(snapshot, merchant_id, first, last)
        reports = await period.equations()
        await period.add_joins(reports)
        await period.add_line_totals(reports)
        await period.add_unknown_outcomes(reports)
        await period.add_sales(reports)
        finished, open_cases = await period.finished_runs(), await period.open_cases()
    for payout in await payouts_where(database, merchant_id, *period.has(payouts)):
        reports[payout.money.currency].payouts.append(await prove(database, merchant_id, payout))
    for report in reports.values():
        report.unproven = list(_unproven_in(report))
    currencies, gaps = [reports[code] for code in sorted(reports)], _gaps(finished, first, last)
    return ClosingReport(start, end, currencies, _listings(finished), open_cases, gaps)


@dataclass(frozen=True, slots=True)
class _Period:
    """The report's queries, over one merchant's rows as of one instant."""

    snapshot: Snapshot
    merchant_id: str
    start: Instant | None
    end: Instant | None

    def has(self, table: Table) -> list[ColumnElement[bool]]:
        is_ours = table.c.merchant_id == self.merchant_id
        return [is_ours, *within(table.c.created_at, self.start, self.end)]

    async def equations(self) -> _Currencies:
        stream, sums = self.snapshot.stream, ledger.sums_by_route(self.merchant_id)
        moved = posted = ledger.totals_of([row async for row in stream(sums)])
        if period := within(postings.c.created_at, self.start, self.end):
            moved = ledger.totals_of([row async for row in stream(sums.where(*period))])
        amounts = (func.sum(payments.c[f"amount_{name}"]).label(name) for name in _COMPARED)
        query = select(payments.c.currency, *amounts).group_by(payments.c.currency)
        rows = stream(query.where(payments.c.merchant_id == self.merchant_id))
        shown = {row["currency"]: [int(row[name]) for name in _COMPARED] async for row in rows}
        reports = _Currencies(moved)
        for code in {*shown, *(code for code, _ in posted)}:
            booked = [getattr(ledger.equation(code, posted), name) for name in _COMPARED]
            reports[code].closes = booked == shown.get(code, [0] * len(_COMPARED))
        return reports

    async def add_joins(self, reports: _Currencies) -> None:
        is_capture = postings.c.movement == Movement.CAPTURE.value
        is_refund = postings.c.movement == Movement.REFUND.value
        kind = case(LINE_FOR, value=postings.c.movement, else_="capture")
        is_matched = exists().where(
            *_MATCHES_ITS_PAYMENT,
            (is_capture & lines.c.kind.in_(CAPTURES))
            | ((lines.c.kind == kind) & (lines.c.part_id == postings.c.cause_id))
            | ((lines.c.kind == "refunded_capture") & is_refund),
        )
        each = (
            select(
                *postings.c["currency", "amount"], kind.label("kind"), is_matched.label("matched")
            )
            .join_from(postings, payments, is_payment_of(postings))
            .where(
                *self.has(postings), postings.c.movement.in_([Movement.CAPTURE.value, *LINE_FOR])
            )
            .subquery()
        )
        groups = each.c["currency", "kind", "matched"]
        query = select(*groups, func.count(), func.sum(each.c.amount)).group_by(*groups)
        async for row in self.snapshot.stream(query):
            join = reports[row[0]].joins.setdefault(row[1], Join())
            count = join.verified if row[2] else join.unverified
            count.count, count.amount = row[3], int(row[4])

    async def add_line_totals(self, reports: _Currencies) -> None:
        async def totals(
            amount: Column[int], *conditions: ColumnElement[bool]
        ) -> AsyncIterator[tuple[CurrencyReport, Count]]:
            currency = amount.table.c.currency
            query = select(currency, func.count(), func.sum(amount)).group_by(currency)
            async for row in self.snapshot.stream(query.where(*self.has(lines), *conditions)):
                yield reports[row[0]], Count(row[1], int(row[2]))

        is_paid_out = exists().where(
            payouts.c.merchant_id == self.merchant_id,
            payouts.c.batch == lines.c.batch,
            payouts.c.currency == lines.c.currency,
        )
        # A plain row stands in for our capture only until an itemized line lists it too.
        other = lines.alias()
        is_itemized_too = exists().where(
            other.c.merchant_id == self.merchant_id,
            other.c.charge_id == lines.c.charge_id,
            other.c.is_itemized == 1,
        )
        counts = (lines.c.is_itemized == 1) | ((lines.c.verdict == "matched") & ~is_itemized_too)
        async for report, total in totals(lines.c.net, ~is_paid_out, counts):
            report.lines_without_payout = total
        difference = fee_differences.c.amount
        is_ours = fee_differences.c.merchant_id == self.merchant_id
        async for report, total in totals(difference, is_ours, IS_ITS_DIFFERENCE, difference != 0):
            report.fee_differences = total
        is_never_posted = lines.c.kind.in_(("adjustment", "unknown"))
        moves_money = lines.c.type != "partial_capture_reversal"
        async for report, total in totals(lines.c.net, is_never_posted, moves_money):
            report.lines_not_posted = total

    async def add_unknown_outcomes(self, reports: _Currencies) -> None:
        has_calls = payments.c.record.contains('"operations":[{', autoescape=True)
        query = select(payments.c.record).where(payments.c.merchant_id == self.merchant_id)
        async for row in self.snapshot.stream(query.where(has_calls)):
            payment = decode_record(row[0], Payment)
            unknown = sum(operation.may_take_effect for operation in payment.operations)
            reports[payment.currency].unknown_outcomes += unknown

    async def add_sales(self, reports: _Currencies) -> None:
        """Those captured in the period. A sale's payout may be of any time."""
        query = select(payouts.c.record).order_by(payouts.c.position)
        query = query.where(payouts.c.merchant_id == self.merchant_id, payouts.c.batch.is_not(None))
        batched = [decode_record(row[0], Payout) async for row in self.snapshot.stream(query)]
        by_batch = {(payout.batch, payout.money.currency): payout for payout in batched}
        captures = (
            select(*payments.c["id", "record"], *postings.c["amount", "currency"])
            .add_columns(_of_capture_line("batch"), _of_capture_line("currency"))
            .join_from(postings, payments, is_payment_of(postings))
            .where(*self.has(postings), postings.c.movement == Movement.CAPTURE.value)
            .where(payments.c.record.contains('"owner_id":"', autoescape=True))
            .order_by(postings.c.position)
        )
        room = MAX_SALES
        async for row in self.snapshot.stream(captures):
            if not (owner_id := decode_record(row["record"], _Owned).params.owner_id):
                continue
            report = reports[row["currency"]]
            payout = by_batch.get((row["line_batch"], row["line_currency"]))
            if not payout:
                report.sales_without_payout.add(row["amount"])
            if room:
                ids = (payout.id, payout.provider_payout_id) if payout else (None, None)
                report.sales.append(Sale(owner_id, row["id"], row["amount"], *ids))
                room -= 1
            else:
                report.sales_omitted += 1

    async def finished_runs(self) -> list[Run]:
        """Those whose period meets this one. A run without an end covers nothing after itself."""
        query = (
            select(runs.c.record)
            .where(*matching(runs, merchant_id=self.merchant_id, state=FINISHED.value))
            .where(*within(func.coalesce(runs.c.end_at - 1, runs.c.created_at), self.start, None))
            .where(*within(func.coalesce(runs.c.start_at, 0), None, self.end))
            .order_by(runs.c.position)
        )
        return [decode(row[0], Run) async for row in self.snapshot.stream(query)]

    async def open_cases(self) -> list[OpenCases]:
        query = select(cases.c.kind, func.count(), func.min(cases.c.created_at))
        query = query.where(*matching(cases, merchant_id=self.merchant_id, state="open"))
        rows = self.snapshot.stream(query.group_by("kind").order_by("kind"))
        return [OpenCases(row[0], row[1], to_datetime(row[2])) async for row in rows]


def _of_capture_line(name: str) -> ColumnElement[Any]:
    """A column of the line that matched the payment's capture and names a batch, if one does."""
    is_batched_capture = lines.c.kind.in_(CAPTURES), lines.c.batch.is_not(None)
    query = select(lines.c[name]).where(*_MATCHES_ITS_PAYMENT, *is_batched_capture)
    return query.limit(1).scalar_subquery().label(f"line_{name}")


def _listings(finished: Sequence[Run]) -> list[ListingRead]:
    """Newest first. A file that was read again on one day, for one period, stands once."""
    latest = {
        (run.created_at.date(), run.start, run.end, *astuple(file)): ListingRead(
            run.id, file.name, file.format, file.rows, file.is_complete, run.created_at
        )
        for run in finished
        for file in run.files
    }
    return sorted(latest.values(), key=lambda listing: listing.read_at, reverse=True)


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


def _gaps(finished: Sequence[Run], start: Instant | None, end: Instant | None) -> list[str]:
    """Only complete listings, end to end, can show that the provider holds nothing else."""
    spans = sorted(
        (to_instant(run.start) if run.start else 0, to_instant(run.end or run.created_at))
        for run in finished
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
