"""The closing report: a period's figures, whether it is closed, and what is left to do.

Every query starts from the period's own postings, so a day's report takes no longer as the books
grow. A line, a sale or a payout belongs to the period of its posting.
"""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Literal

from msgspec import Struct, field
from sqlalchemy import (
    ColumnElement,
    Select,
    Subquery,
    and_,
    case,
    exists,
    func,
    or_,
    select,
    union,
    union_all,
)

from payonce.books.locks import LockView, lock_view, read_locks
from payonce.clock import to_datetime, to_instant
from payonce.codec import decode, to_text
from payonce.db.paging import matching
from payonce.db.port import Snapshot
from payonce.db.schema import (
    balance_checks,
    cases,
    daily_pulls,
    fee_differences,
    merchants,
    payments,
    payouts,
)
from payonce.db.schema import reconciliation_runs as runs
from payonce.db.schema import settlement_lines as lines
from payonce.kernel.execute import Kernel
from payonce.kernel.stores import decode_record
from payonce.payments import ledger
from payonce.payments.daily_sums import postings_in, spans_of
from payonce.payments.ledger import Equation
from payonce.periods import Period, day_of, local_time, start_of
from payonce.settlement.balances import BalanceCheck, Books, Span, latest_comparison, reach
from payonce.settlement.payouts import prove
from payonce.settlement.proofs import PayoutDetail
from payonce.settlement.queries import DUE, IS_ITS_PAYMENT, LINE_FOR, is_payment_of, within
from payonce.settlement.results import Count, Run
from payonce_model.books.locks import PeriodLock
from payonce_model.core.cases import OF_RECONCILIATION, SELF, CaseKind
from payonce_model.core.ledger import Account, Movement
from payonce_model.core.money import Money
from payonce_model.core.time import Instant
from payonce_model.lifecycles.payout import PAID, WITHDRAWN
from payonce_model.lifecycles.reconciliation_run import FINISHED, NEEDS_CONFIRMATION
from payonce_model.payments.records import Payment
from payonce_model.settlement.matching import CAPTURES, CHARGEBACKS
from payonce_model.settlement.payouts import Payout

# For each currency. The rest go to whoever asks for them, one at a time.
SALES_KEPT = 50

_COMPARED = ("captured", "refunded", "charged_back", "disputed", "owed")
_MATCHES_ITS_PAYMENT = IS_ITS_PAYMENT, lines.c.verdict == "matched"
_LINE_FOR = {str(movement): kind for movement, kind in LINE_FOR.items()}
_LINE_FOR[Movement.CAPTURE.value] = "capture"


class Settled(Struct):
    """What the provider made of a capture, in the currency of its balance."""

    currency: str
    gross: int
    fee: int
    net: int


# A captured payment that has an owner, such as an order, and the payout that brought its money.
class Sale(Struct):
    owner_id: str
    payment_id: str
    captured: int
    # None until a matched line has put the capture in a payout that is on record.
    payout_id: str | None
    provider_payout_id: str | None
    settled: Settled | None


class Join(Struct):
    """Our movements of one kind, by whether a provider's line has matched each."""

    verified: Count = field(default_factory=Count)
    unverified: Count = field(default_factory=Count)


class Late(Struct):
    """Postings of this period whose money moved on a day that was locked when they came."""

    belongs_to: date
    movement: Movement
    count: int
    amount: int


class CurrencyReport(Struct):
    currency: str
    equation: Equation
    # The own amounts of the period's payments come to what their postings do.
    closes: bool = True
    reserved: int = 0
    paid_out: int = 0
    # Among the fees: what the provider's lines cost beyond what their payments booked.
    fee_differences: Count = field(default_factory=Count)
    joins: dict[str, Join] = field(default_factory=dict)
    payouts: list[PayoutDetail] = field(default_factory=list)
    sales: list[Sale] = field(default_factory=list)
    sales_omitted: int = 0
    sales_without_payout: Count = field(default_factory=Count)
    lines_without_payout: Count = field(default_factory=Count)
    lines_not_posted: Count = field(default_factory=Count)
    unknown_outcomes: int = 0
    unproven: list[str] = field(default_factory=list)
    # What each account gained or lost in the period.
    accounts: dict[str, int] = field(default_factory=dict)
    late: list[Late] = field(default_factory=list)
    # By provider account: what `provider` holds for these payments beyond what their lines list.
    beyond_lines: dict[str, int] = field(default_factory=dict)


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
    period: str
    # Closed if nothing is left to do, or if a person has locked it.
    status: Literal["closed", "open"]
    to_do: list[str]
    lock: LockView | None
    provider_balances: list[BalanceCheck]

    @property
    def has_faults(self) -> bool:
        return (
            bool(self.open_cases)
            or any(not each.closes or each.beyond_lines for each in self.currencies)
            or any(each.is_faulty for each in self.provider_balances)
        )


OnSale = Callable[[str, Sale], None]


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
        moved = sorted(self._moved.items())
        report.accounts = {
            name: amount for (each, name), amount in moved if each == code and amount
        }
        return report


async def closing_report(
    kernel: Kernel, merchant_id: str, period: Period, on_sale: OnSale | None = None
) -> ClosingReport:
    database, now = kernel.database, kernel.clock()
    locks = await read_locks(database, merchant_id)
    # A lock holds once the commits that began before it have ended.
    await database.horizon(merchant_id)
    async with database.snapshot() as snapshot:
        spans = [row async for row in snapshot.stream(spans_of(merchant_id, period))]
        queries = _Queries(snapshot, merchant_id, period, postings_in(merchant_id, period, spans))
        reports = await queries.equations()
        unlisted = await queries.add_joins(reports)
        await queries.add_line_totals(reports)
        unknown = await queries.add_unknown_outcomes(reports)
        await queries.add_sales(reports, on_sale)
        await queries.add_late(reports, locks)
        is_posting = await queries.add_law(reports)
        listed, balances = await queries.payouts(locks), await queries.provider_balances()
        finished, open_cases = await queries.runs(FINISHED), await queries.open_cases()
        first_day = date.fromisoformat(spans[0][0]) if spans else None
        to_do = [
            *await queries.listings_to_get(finished, first_day, now),
            *_unlisted_to_do(unlisted),
            *_counted("Provider calls whose outcome is unknown", unknown, "Wait, or see the cases"),
            *_counted("Open cases", await queries.count_own_cases(), "Resolve them"),
            *(
                f"Confirm or withdraw {run.id}: its files may be somebody else's."
                for run in await queries.runs(NEEDS_CONFIRMATION)
            ),
            *(["Reconcile again: a run has not posted all its lines."] if is_posting else []),
        ]
    for payout in listed:
        reports[payout.money.currency].payouts.append(await prove(database, merchant_id, payout))
    currencies = [reports[code] for code in sorted(reports)]
    for report in currencies:
        report.unproven = list(_unproven_in(report))
        to_do += _to_do_in(report)
    to_do += map(_describe_difference, (each for each in balances if each.is_faulty))
    if any(each.is_out_of_date for each in balances):
        to_do.append(
            "Pull the provider's lines again: a run has changed the books since they were "
            "compared with its balance."
        )
    lock = next((each for each in locks if each.id >= str(period.last_day or date.max)), None)
    start, end = (None if at is None else to_datetime(at) for at in (period.start, period.end))
    return ClosingReport(
        start,
        end,
        currencies,
        _listings(finished),
        open_cases,
        _gaps(finished, period),
        str(period),
        "open" if to_do and not lock else "closed",
        to_do,
        lock_view(lock) if lock else None,
        balances,
    )


@dataclass(frozen=True, slots=True)
class _Queries:
    """Over one merchant's rows as of one instant. `moved` is the period's postings."""

    snapshot: Snapshot
    merchant_id: str
    period: Period
    moved: Subquery

    def _within(self, when: Any) -> list[ColumnElement[bool]]:
        return within(when, self.period.start, self.period.end)

    async def _one(self, query: Select[Any]) -> Any:
        return next(iter([row[0] async for row in self.snapshot.stream(query)]), None)

    def _payment_ids(self) -> Select[Any]:
        """Of those that moved money in the period, or were made in it."""
        made = select(payments.c.id).where(payments.c.merchant_id == self.merchant_id)
        made = made.where(*self._within(payments.c.created_at)).correlate(None)
        return select(union(made, select(self.moved.c.payment_id).correlate(None)).subquery().c[0])

    def _causes(self) -> Select[Any]:
        """The ids of the lines and payouts that have postings in the period."""
        return select(self.moved.c.cause_id).where(self.moved.c.payment_id.is_(None))

    def _lists_it(self) -> list[ColumnElement[bool]]:
        """Of a line, and a posting that is joined to its payment."""
        movement, kind = self.moved.c.movement, case(_LINE_FOR, value=self.moved.c.movement)
        return [
            *_MATCHES_ITS_PAYMENT,
            ((movement == Movement.CAPTURE.value) & lines.c.kind.in_(CAPTURES))
            | ((lines.c.kind == kind) & (lines.c.part_id == self.moved.c.cause_id))
            | ((lines.c.kind == "refunded_capture") & (movement == Movement.REFUND.value)),
        ]

    def _of_payments(self, *columns: Any) -> Select[Any]:
        return select(*columns).join_from(self.moved, payments, is_payment_of(self.moved))

    async def equations(self) -> _Currencies:
        stream, ids = self.snapshot.stream, self._payment_ids()
        moved, posted = [
            ledger.totals_of([row async for row in stream(ledger.by_route(postings))])
            for postings in (self.moved, ledger.postings_of(self.merchant_id, ids).subquery())
        ]
        amounts = (func.sum(payments.c[f"amount_{name}"]).label(name) for name in _COMPARED)
        query = select(payments.c.currency, *amounts).group_by(payments.c.currency)
        rows = stream(
            query.where(payments.c.merchant_id == self.merchant_id, payments.c.id.in_(ids))
        )
        shown = {row["currency"]: [int(row[name]) for name in _COMPARED] async for row in rows}
        reports = _Currencies(moved)
        for code in {*shown, *(code for code, _ in (*moved, *posted))}:
            booked = [getattr(ledger.equation(code, posted), name) for name in _COMPARED]
            reports[code].closes = booked == shown.get(code, [0] * len(_COMPARED))
        return reports

    async def add_law(self, reports: _Currencies) -> bool:
        """Returns whether it must wait for a run."""
        books = Books(self.snapshot, self.merchant_id)
        if await books.has_lines_to_post():
            return True
        for (account, code), amount in (await books.unexplained_in(self._payment_ids())).items():
            if amount:
                reports[code].beyond_lines[account] = amount
        return False

    async def provider_balances(self) -> list[BalanceCheck]:
        """A difference that arose after the period's books were found to agree is not its own."""
        ours, end = (self.snapshot, self.merchant_id), self.period.end
        found = None
        if end is not None:
            has_agreed = balance_checks.c.agrees == 1, balance_checks.c.created_at >= end
            found = await latest_comparison(*ours, *has_agreed)
        if found is None or found.is_out_of_date(end):
            found = await latest_comparison(*ours)
        return found.checks_until(end) if found else []

    async def add_joins(self, reports: _Currencies) -> dict[tuple[str, str], Count]:
        """Returns the unmatched that no person has accepted, by currency and kind."""
        moved = self.moved.c
        is_accepted = exists().where(
            cases.c.merchant_id == payments.c.merchant_id,
            cases.c.payment_id == payments.c.id,
            cases.c.kind.concat("").in_([kind.value for kind in OF_RECONCILIATION]),
            cases.c.resolved_by != SELF,
        )
        outcome = case(
            (exists().where(*self._lists_it()), "verified"), (is_accepted, "accepted"), else_="open"
        )
        kind = case(_LINE_FOR, value=moved.movement)
        each = (
            self._of_payments(moved.currency, kind.label("kind"), outcome.label("outcome"))
            .add_columns(moved.amount)
            .where(moved.movement.in_(_LINE_FOR))
            .subquery()
        )
        groups = each.c["currency", "kind", "outcome"]
        query = select(*groups, func.count(), func.sum(each.c.amount)).group_by(*groups)
        unlisted = {}
        async for row in self.snapshot.stream(query.order_by(*groups)):
            join = reports[row[0]].joins.setdefault(row[1], Join())
            count = join.verified if row[2] == "verified" else join.unverified
            count.count, count.amount = count.count + row[3], count.amount + int(row[4])
            if row[2] == "open":
                unlisted[row[0], row[1]] = Count(row[3], int(row[4]))
        return unlisted

    async def add_line_totals(self, reports: _Currencies) -> None:
        own = [lines.c.merchant_id == self.merchant_id]
        if self.period.start is not None or self.period.end is not None:
            listing = select(lines.c.id).where(*self._lists_it()).correlate(self.moved, payments)
            # An itemized line, if there is one.
            listing = listing.order_by(lines.c.is_itemized.desc()).limit(1)
            ids = union(self._of_payments(listing.scalar_subquery()), self._causes())
            own.append(lines.c.id.in_(ids))

        async def totals(
            currency: Any, amount: Any, *conditions: ColumnElement[bool]
        ) -> AsyncIterator[tuple[CurrencyReport, Count]]:
            query = select(currency, func.count(), func.sum(amount)).group_by(currency)
            async for row in self.snapshot.stream(query.where(*conditions)):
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
        nets = lines.c.currency, lines.c.net
        async for report, total in totals(*nets, *own, ~is_paid_out, counts):
            report.lines_without_payout = total
        is_unposted = lines.c.posting == DUE, lines.c.kind.in_(("adjustment", "unknown"))
        async for report, total in totals(*nets, own[0], *is_unposted):
            report.lines_not_posted = total
        differences = self._fee_differences().c
        async for report, total in totals(*differences, differences.amount != 0):
            report.fee_differences = total

    def _fee_differences(self) -> Subquery:
        """For each line whose payment books its fee, what the line has added to that."""
        moved, fees = self.moved.c, Account.FEES.value
        is_of_a_payment: ColumnElement[bool] = exists().where(
            lines.c.merchant_id == self.merchant_id,
            lines.c.id == moved.cause_id,
            lines.c.kind.in_((*CAPTURES, *CHARGEBACKS)),
        )
        # This row outlasts a line that is withdrawn, so a locked period keeps its figure.
        is_of_a_payment |= exists().where(
            fee_differences.c.merchant_id == self.merchant_id,
            fee_differences.c.id == moved.cause_id,
        )
        signed = case((moved.destination == fees, moved.amount), else_=-moved.amount)
        query = select(moved.currency, func.sum(signed).label("amount"))
        query = query.where(moved.payment_id.is_(None), is_of_a_payment)
        query = query.where((moved.source == fees) | (moved.destination == fees))
        return query.group_by(moved.currency, moved.cause_id).subquery()

    async def add_unknown_outcomes(self, reports: _Currencies) -> int:
        """As of now. Returns how many are of payments that were made in the period."""
        # With both bounds, each database takes the index.
        unfinished = (
            select(payments.c.id).where(
                payments.c.merchant_id == self.merchant_id, at.between(0, 2**62)
            )
            for at in payments.c["due_at", "unknown_since_at"]
        )
        query = select(payments.c.record).where(
            payments.c.merchant_id == self.merchant_id,
            payments.c.id.in_(union_all(*unfinished)),
            payments.c.record.contains('"operations":[{', autoescape=True),
        )
        start, end, own = self.period.start or 0, self.period.end, 0
        async for row in self.snapshot.stream(query):
            payment = decode_record(row[0], Payment)
            unknown = sum(operation.may_take_effect for operation in payment.operations)
            reports[payment.currency].unknown_outcomes += unknown
            if start <= payment.created_at and (end is None or payment.created_at < end):
                own += unknown
        return own

    async def add_sales(self, reports: _Currencies, on_sale: OnSale | None) -> None:
        """Those captured in the period. A sale's payout may be of any time."""
        moved, line = self.moved.c, lines.alias()
        best = select(lines.c.id).where(*_MATCHES_ITS_PAYMENT, lines.c.kind.in_(CAPTURES))
        best = best.where(lines.c.is_itemized == 1).correlate(payments).limit(1)
        is_its_line = (line.c.merchant_id == self.merchant_id) & (
            line.c.id == best.scalar_subquery()
        )
        captures = (
            self._of_payments(*payments.c["id", "record"], moved.amount, moved.currency)
            .outerjoin(line, is_its_line)
            .add_columns(*line.c["batch", "fee", "net"], line.c.currency.label("settled_in"))
            .where(moved.movement == Movement.CAPTURE.value)
            .where(payments.c.record.contains('"owner_id":"', autoescape=True))
            .order_by(moved.position)
        )
        paid_in: dict[tuple[str | None, str], tuple[str | None, str | None]] = {}
        async for row in self.snapshot.stream(captures):
            if not (owner_id := decode_record(row["record"], _Owned).params.owner_id):
                continue
            report, code = reports[row["currency"]], row["settled_in"]
            if (batch := (row["batch"], code)) not in paid_in:
                paid_in[batch] = await self._payout_of(*batch)
            settled = code and Settled(code, row["net"] + row["fee"], row["fee"], row["net"])
            sale = Sale(owner_id, row["id"], row["amount"], *paid_in[batch], settled)
            if sale.payout_id is None:
                report.sales_without_payout.add(sale.captured)
            if len(report.sales) < SALES_KEPT:
                report.sales.append(sale)
            else:
                report.sales_omitted += 1
            if on_sale:
                on_sale(report.currency, sale)

    async def _payout_of(self, batch: str | None, currency: str) -> tuple[str | None, str | None]:
        wanted = matching(payouts, merchant_id=self.merchant_id, batch=batch, currency=currency)
        found = await self._payouts_where(*wanted) if batch else []
        return (found[-1].id, found[-1].provider_payout_id) if found else (None, None)

    async def payouts(self, locks: Sequence[PeriodLock]) -> list[Payout]:
        """One that is withdrawn stays if the period has money of it, or was locked before that."""
        moved, bank = self.moved.c, Account.BANK.value
        signed = case((moved.destination == bank, moved.amount), else_=-moved.amount)
        query = select(moved.cause_id, func.sum(signed), func.min(moved.accounting_date))
        query = query.where((moved.source == bank) | (moved.destination == bank))
        rows = self.snapshot.stream(query.group_by(moved.cause_id))
        posted = {row[0]: (row[1], row[2]) async for row in rows}

        def stays(payout: Payout) -> bool:
            amount, day = posted[payout.id]
            return amount != 0 or any(
                day <= lock.id and lock.created_at <= payout.updated_at for lock in locks
            )

        found = await self._payouts_where(
            payouts.c.merchant_id == self.merchant_id, payouts.c.id.in_(self._causes())
        )
        return [each for each in found if each.state is not WITHDRAWN or stays(each)]

    async def _payouts_where(self, *conditions: ColumnElement[bool]) -> list[Payout]:
        query = select(payouts.c.record).where(*conditions).order_by(payouts.c.position + 0)
        return [decode_record(row[0], Payout) async for row in self.snapshot.stream(query)]

    async def add_late(self, reports: _Currencies, locks: Sequence[PeriodLock]) -> None:
        moved, first, last = self.moved.c, self.period.first_day, self.period.last_day
        late_before = {
            lock.open_from: lock.ends_at
            for lock in locks
            if str(first or date.min) <= lock.open_from <= str(last or date.max)
        }
        if not late_before:
            return
        query = select(*moved["currency", "occurred_at", "movement", "amount"])
        query = query.where(moved.occurred_at < case(late_before, value=moved.accounting_date))
        counts: dict[tuple[str, date, str], Count] = {}
        async for row in self.snapshot.stream(query):
            key = row[0], day_of(row[1], self.period.zone), row[2]
            counts.setdefault(key, Count()).add(row[3])
        for (code, day, movement), count in sorted(counts.items()):
            reports[code].late.append(Late(day, Movement(movement), count.count, count.amount))

    async def runs(self, state: str) -> list[Run]:
        """Those whose period meets this one. A run without an end covers nothing after itself."""
        start, end = self.period.start, self.period.end
        query = (
            select(runs.c.record)
            .where(*matching(runs, merchant_id=self.merchant_id, state=str(state)))
            .where(*within(func.coalesce(runs.c.end_at - 1, runs.c.created_at), start, None))
            .where(*within(func.coalesce(runs.c.start_at, 0), None, end))
            .order_by(runs.c.position)
        )
        return [decode(row[0], Run) async for row in self.snapshot.stream(query)]

    async def listings_to_get(
        self, finished: Sequence[Run], first_day: date | None, now: Instant
    ) -> list[str]:
        """A period with no end is answered for as far as its last posting."""
        start, end, zone = self.period.start or 0, self.period.end, self.period.zone
        if end is not None and now < end:
            return [f"Wait for the period to end, at {local_time(end, zone)}."]
        if end is None:
            end = await self._one(select(func.max(self.moved.c.occurred_at))) or start
        # Nothing need be listed from before the merchant's first day.
        ours = merchants.c.merchant_id == self.merchant_id
        joined_on = day_of(await self._one(select(merchants.c.created_at).where(ours)), zone)
        if start < (began_at := start_of(min(joined_on, first_day or joined_on), zone)) < end:
            start = began_at
        spans = (_span(run) for run in finished if any(f.covers_period for f in run.files))
        if (reached := reach(spans, start)) >= end:
            return []
        why = select(daily_pulls.c.error).where(daily_pulls.c.merchant_id == self.merchant_id)
        error = await self._one(why)
        since = local_time(reached, zone) if reached else "the beginning"
        return [
            f"Reconcile the provider's lines: no run covers the time from {since}."
            + (f" The daily pull failed: {error}" if error else "")
        ]

    async def open_cases(self) -> list[OpenCases]:
        query = select(cases.c.kind, func.count(), func.min(cases.c.created_at))
        query = query.where(*matching(cases, merchant_id=self.merchant_id, state="open"))
        rows = self.snapshot.stream(query.group_by("kind").order_by("kind"))
        return [OpenCases(row[0], row[1], to_datetime(row[2])) async for row in rows]

    async def count_own_cases(self) -> int:
        """A case is of the time of its line, or of its payout, or else of its opening.

        One about something missing stands as a movement that no line has matched.
        """

        def time_of(column: Any, id: Any) -> Any:
            is_it = column.table.c.merchant_id == self.merchant_id, column.table.c.id == id
            return select(column).where(*is_it).scalar_subquery()

        of_line = func.coalesce(
            time_of(lines.c.occurred_at, cases.c.subject),
            time_of(payments.c.created_at, cases.c.payment_id),
            cases.c.created_at,
        )
        is_about_a_line = cases.c.kind == CaseKind.SETTLEMENT_MISMATCH.value
        at = case((is_about_a_line, of_line), else_=cases.c.created_at)
        is_about_a_payout = time_of(payouts.c.id, cases.c.subject).is_not(None)
        query = select(func.count()).where(
            *matching(cases, merchant_id=self.merchant_id, state="open"),
            cases.c.kind != CaseKind.MISSING_AT_PROVIDER.value,
            or_(cases.c.subject.in_(self._causes()), and_(~is_about_a_payout, *self._within(at))),
        )
        return int(await self._one(query))


def _span(run: Run) -> Span:
    """No run lists what came after it."""
    end = min(run.end or run.created_at, run.created_at)
    return to_instant(run.start) if run.start else 0, to_instant(end)


def _listings(finished: Sequence[Run]) -> list[ListingRead]:
    """Newest first. A file that was read again on one day, for one period, stands once."""
    latest = {
        (run.created_at.date(), run.start, run.end, to_text(file)): ListingRead(
            run.id, file.name, file.format, file.rows, file.is_complete, run.created_at
        )
        for run in finished
        for file in run.files
    }
    return sorted(latest.values(), key=lambda listing: listing.read_at, reverse=True)


# What is left to do, and what could not be observed.


def _counted(what: str, count: int, advice: str) -> list[str]:
    return [f"{what}: {count:,}. {advice}."] if count else []


def _unlisted_to_do(unlisted: dict[tuple[str, str], Count]) -> Iterator[str]:
    for (code, kind), each in unlisted.items():
        yield (
            f"Get the provider's line for each {kind.replace('_', ' ')} that has none, or resolve "
            f"its case: {each.count:,}, for {Money(each.amount, code)}."
        )


def _to_do_in(report: CurrencyReport) -> Iterator[str]:
    for payout in report.payouts:
        named = f"payout {payout.provider_payout_id}, {Money(payout.amount, payout.currency)}"
        # A proof that has failed has a case.
        if payout.state is PAID and payout.proofs.bank.status == "unproven":
            yield f"Reconcile the bank statement that has {named}."
        elif payout.state is PAID and payout.proofs.bank.status == "suggested":
            yield f"Confirm the bank's entry for {named}."
    if not report.closes:
        yield f"Run payonce audit: the payments and the ledger disagree in {report.currency}."
    for account, amount in report.beyond_lines.items():
        yield (
            f"Run payonce audit: the ledger is {Money(amount, report.currency)} away from the "
            f"lines of provider account {account}."
        )


def _describe_difference(check: BalanceCheck) -> str:
    stated, ours = (Money(check.stated - less, check.currency) for less in (0, check.difference))
    return (
        f"Explain the balance of provider account {check.provider_account}: on "
        f"{check.compared_at:%Y-%m-%d} the provider stated {stated}, and the books come to {ours}. "
        "Pull the period again, then run payonce audit."
    )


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
        if payout.state is WITHDRAWN:
            yield f"The run that listed payout {payout.provider_payout_id} was withdrawn."
        elif not payout.is_reconciled:
            yield f"Payout {payout.provider_payout_id} is not reconciled."
    if report.unknown_outcomes:
        yield f"Provider calls with an unknown outcome: {report.unknown_outcomes}."
    if suspense := report.equation.suspense:
        yield f"Money in suspense: {Money(suspense, report.currency)}."


def _gaps(finished: Sequence[Run], period: Period) -> list[str]:
    """Only complete listings, end to end, can show that the provider holds nothing else."""
    complete = (run for run in finished if any(file.is_complete for file in run.files))
    reached = reach(map(_span, complete), period.start or 0)
    if period.end is not None and reached >= period.end:
        return []
    since = f"from {to_datetime(reached):%Y-%m-%dT%H:%M:%SZ}" if reached else "from the beginning"
    return [f"No complete listing covers the time {since}: the provider may hold other lines."]
