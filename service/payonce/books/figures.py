"""A period's figures for the closing report.

Every query starts from the period's own postings, so a day's report takes no longer as the books
grow. A line, a sale or a payout belongs to the period of its posting.
"""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from msgspec import Struct
from sqlalchemy import (
    ColumnElement,
    Select,
    Subquery,
    Table,
    case,
    exists,
    func,
    select,
    union,
    union_all,
)

from payonce.books.schemas import CurrencyReport, Join, Late, OpenCases, Sale, Settled
from payonce.clock import to_datetime
from payonce.db.paging import matching
from payonce.db.port import Snapshot
from payonce.db.schema import balance_checks, cases, fee_differences, payments, payouts
from payonce.db.schema import settlement_lines as lines
from payonce.kernel.stores import decode_record
from payonce.payments import ledger
from payonce.periods import Period, day_of
from payonce.settlement.accounts import concerns
from payonce.settlement.balances import BalanceCheck, Books, latest_comparison
from payonce.settlement.queries import DUE, IS_ITS_PAYMENT, LINE_FOR, is_payment_of, within
from payonce.settlement.results import Count
from payonce_model.books.locks import PeriodLock
from payonce_model.core.cases import OF_RECONCILIATION, SELF
from payonce_model.core.ledger import Account, Movement
from payonce_model.lifecycles.payout import WITHDRAWN
from payonce_model.payments.records import Payment
from payonce_model.settlement.matching import CAPTURES, CHARGEBACKS
from payonce_model.settlement.payouts import Payout

# For each currency. The rest go to whoever asks for them, one at a time.
SALES_KEPT = 50

_COMPARED = ("captured", "refunded", "charged_back", "disputed", "owed")
_MATCHES_ITS_PAYMENT = IS_ITS_PAYMENT, lines.c.verdict == "matched"


OnSale = Callable[[str, Sale], None]


class _Params(Struct):
    owner_id: str | None = None


class _Owned(Struct):
    params: _Params


def causes_in(moved: Subquery) -> Select[Any]:
    """The ids of the lines and payouts that have some of these postings."""
    return select(moved.c.cause_id).where(moved.c.payment_id.is_(None))


class Currencies(dict[str, CurrencyReport]):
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


@dataclass(frozen=True, slots=True)
class Figures:
    """Over one merchant's rows as of one instant. `moved` is the period's postings.

    With `account`, they are those of that provider account alone. `accounts` names them all.
    """

    snapshot: Snapshot
    merchant_id: str
    period: Period
    moved: Subquery
    accounts: Sequence[str]
    account: str | None

    @property
    def covered(self) -> Sequence[str]:
        return [self.account] if self.account else self.accounts

    def _ours(self, table: Table) -> list[ColumnElement[bool]]:
        return matching(table, merchant_id=self.merchant_id, provider_account=self.account)

    def _payment_ids(self) -> Select[Any]:
        """Of those that moved money in the period, or were made in it."""
        made = select(payments.c.id).where(*self._ours(payments))
        made = made.where(
            *within(payments.c.created_at, self.period.start, self.period.end)
        ).correlate(None)
        return select(union(made, select(self.moved.c.payment_id).correlate(None)).subquery().c[0])

    def _lists_it(self) -> list[ColumnElement[bool]]:
        """Of a line, and a posting that is joined to its payment."""
        movement, kind = self.moved.c.movement, case(LINE_FOR, value=self.moved.c.movement)
        return [
            *_MATCHES_ITS_PAYMENT,
            ((movement == Movement.CAPTURE.value) & lines.c.kind.in_(CAPTURES))
            | ((lines.c.kind == kind) & (lines.c.part_id == self.moved.c.cause_id))
            | ((lines.c.kind == "refunded_capture") & (movement == Movement.REFUND.value)),
        ]

    def _of_payments(self, *columns: Any) -> Select[Any]:
        return select(*columns).join_from(self.moved, payments, is_payment_of(self.moved))

    async def equations(self) -> Currencies:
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
        reports = Currencies(moved)
        for code in {*shown, *(code for code, _ in (*moved, *posted))}:
            booked = [getattr(ledger.equation(code, posted), name) for name in _COMPARED]
            reports[code].closes = booked == shown.get(code, [0] * len(_COMPARED))
        return reports

    async def add_beyond_lines(self, reports: Currencies) -> bool:
        """Returns whether a run has lines still to post, in which case it adds nothing."""
        books = Books(self.snapshot, self.merchant_id, self.account)
        if await books.has_lines_to_post():
            return True
        for (account, code), amount in (await books.unexplained_in(self._payment_ids())).items():
            if amount:
                reports[code].beyond_lines[account] = amount
        return False

    async def provider_balances(self) -> list[BalanceCheck]:
        return [check for each in self.covered for check in await self._balances_at(each)]

    async def _balances_at(self, account: str) -> list[BalanceCheck]:
        """A difference that arose after the period's books were found to agree is not its own."""
        ours, end = (self.snapshot, self.merchant_id, account), self.period.end
        found = None
        if end is not None:
            has_agreed = balance_checks.c.agrees == 1, balance_checks.c.created_at >= end
            found = await latest_comparison(*ours, *has_agreed)
        if found is None or found.is_out_of_date(end):
            found = await latest_comparison(*ours)
        return found.checks_until(end) if found else []

    async def add_joins(self, reports: Currencies) -> dict[tuple[str, str], Count]:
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
        kind = case(LINE_FOR, value=moved.movement)
        each = (
            self._of_payments(moved.currency, kind.label("kind"), outcome.label("outcome"))
            .add_columns(moved.amount)
            .where(moved.movement.in_(LINE_FOR))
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

    async def add_line_totals(self, reports: Currencies) -> None:
        own = self._ours(lines)
        if self.period.start is not None or self.period.end is not None:
            listing = select(lines.c.id).where(*self._lists_it()).correlate(self.moved, payments)
            # An itemized line, if there is one.
            listing = listing.order_by(lines.c.is_itemized.desc()).limit(1)
            ids = union(self._of_payments(listing.scalar_subquery()), causes_in(self.moved))
            own.append(lines.c.id.in_(ids))

        async def totals(
            currency: Any, amount: Any, *conditions: ColumnElement[bool]
        ) -> AsyncIterator[tuple[CurrencyReport, Count]]:
            query = select(currency, func.count(), func.sum(amount)).group_by(currency)
            async for row in self.snapshot.stream(query.where(*conditions)):
                yield reports[row[0]], Count(row[1], int(row[2]))

        is_paid_out = exists().where(
            payouts.c.merchant_id == self.merchant_id,
            payouts.c.provider_account == lines.c.provider_account,
            payouts.c.batch == lines.c.batch,
            payouts.c.currency == lines.c.currency,
        )
        # A plain row stands in for our capture only until an itemized line lists it too.
        other = lines.alias()
        is_itemized_too = exists().where(
            other.c.merchant_id == self.merchant_id,
            other.c.provider_account == lines.c.provider_account,
            other.c.charge_id == lines.c.charge_id,
            other.c.is_itemized == 1,
        )
        counts = (lines.c.is_itemized == 1) | ((lines.c.verdict == "matched") & ~is_itemized_too)
        nets = lines.c.currency, lines.c.net
        async for report, total in totals(*nets, *own, ~is_paid_out, counts):
            report.lines_without_payout = total
        is_unposted = lines.c.posting == DUE, lines.c.kind.in_(("adjustment", "unknown"))
        async for report, total in totals(*nets, *self._ours(lines), *is_unposted):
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

    async def add_unknown_outcomes(self, reports: Currencies) -> int:
        """As of now. Returns how many are of payments that were made in the period."""
        # With both bounds, each database takes the index.
        unfinished = (
            select(payments.c.id).where(
                payments.c.merchant_id == self.merchant_id, at.between(0, 2**62)
            )
            for at in payments.c["due_at", "unknown_since_at"]
        )
        query = select(payments.c.record).where(
            *self._ours(payments),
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

    async def add_sales(self, reports: Currencies, on_sale: OnSale | None) -> None:
        """Those captured in the period. A sale's payout may be of any time."""
        moved, line = self.moved.c, lines.alias()
        best = select(lines.c.id).where(*_MATCHES_ITS_PAYMENT, lines.c.kind.in_(CAPTURES))
        best = best.where(lines.c.is_itemized == 1).correlate(payments).limit(1)
        is_its_line = (line.c.merchant_id == self.merchant_id) & (
            line.c.id == best.scalar_subquery()
        )
        captures = (
            self._of_payments(
                *payments.c["id", "record", "provider_account"], moved.amount, moved.currency
            )
            .outerjoin(line, is_its_line)
            .add_columns(*line.c["batch", "fee", "net"], line.c.currency.label("settled_in"))
            .where(moved.movement == Movement.CAPTURE.value)
            .where(payments.c.record.contains('"owner_id":"', autoescape=True))
            .order_by(moved.position)
        )
        paid_in: dict[tuple[str, str | None, str], tuple[str | None, str | None]] = {}
        async for row in self.snapshot.stream(captures):
            if not (owner_id := decode_record(row["record"], _Owned).params.owner_id):
                continue
            report, code = reports[row["currency"]], row["settled_in"]
            if (batch := (row["provider_account"], row["batch"], code)) not in paid_in:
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

    async def _payout_of(
        self, account: str, batch: str | None, currency: str
    ) -> tuple[str | None, str | None]:
        wanted = matching(payouts, merchant_id=self.merchant_id, batch=batch, currency=currency)
        wanted.append(payouts.c.provider_account == account)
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
            payouts.c.merchant_id == self.merchant_id, payouts.c.id.in_(causes_in(self.moved))
        )
        return [each for each in found if each.state is not WITHDRAWN or stays(each)]

    async def _payouts_where(self, *conditions: ColumnElement[bool]) -> list[Payout]:
        query = select(payouts.c.record).where(*conditions).order_by(payouts.c.position + 0)
        return [decode_record(row[0], Payout) async for row in self.snapshot.stream(query)]

    async def add_late(self, reports: Currencies, locks: Sequence[PeriodLock]) -> None:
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

    async def open_cases(self) -> list[OpenCases]:
        query = select(cases.c.kind, func.count(), func.min(cases.c.created_at))
        query = query.where(*matching(cases, merchant_id=self.merchant_id, state="open"))
        query = query.where(*concerns(self.account, self.accounts))
        rows = self.snapshot.stream(query.group_by("kind").order_by("kind"))
        return [OpenCases(row[0], row[1], to_datetime(row[2])) async for row in rows]
