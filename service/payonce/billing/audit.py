"""Subscriptions and budgets, each against the records that it involves."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeVar

from sqlalchemy import Table

from payonce.billing.catalogs import is_authentic
from payonce.db.schema import balances, cases, journal, payments, records
from payonce.kernel.audit import UNREADABLE, Finding, Scope, violations
from payonce.kernel.journal import events_in
from payonce.kernel.stores import BALANCES, decode_record
from payonce_model.billing.budgets import Budget, BudgetPeriod
from payonce_model.billing.catalogs import PRICING_ID, Catalog
from payonce_model.billing.nanos import UNIT
from payonce_model.billing.records import (
    Renewal,
    Subscription,
    SubscriptionReference,
    reference_id_of,
)
from payonce_model.billing.reservations import Reservation
from payonce_model.core.pools import Balance
from payonce_model.core.records import Record
from payonce_model.lifecycles.catalog import CURRENT
from payonce_model.lifecycles.reservation import EXPIRED, HELD
from payonce_model.orders.records import Order
from payonce_model.payments.records import Payment
from payonce_spec.describing import describe_subscription
from payonce_spec.invariants.budgets import Catalogs, Expiry, Priced, Step, Tally
from payonce_spec.subjects import of_renewal

T = TypeVar("T")


async def check_subscriptions(scope: Scope) -> AsyncIterator[Finding]:
    """What cannot be read is passed over: the checks of records and payments report it."""
    async for row in scope.rows(records, records.c.kind == Subscription.noun):
        with suppress(*UNREADABLE):
            async for finding in _subscription(scope, decode_record(row["record"], Subscription)):
                yield finding


async def _subscription(scope: Scope, subscription: Subscription) -> AsyncIterator[Finding]:
    renewals = []
    async for row in scope.rows(records, records.c.parent_id == subscription.id):
        renewal = decode_record(row["record"], Renewal)
        rows = scope.rows(payments, payments.c.reference == renewal.reference)
        made = [decode_record(each["record"], Payment) async for each in rows]
        renewals.append((renewal, made))
    states: dict[str | None, str] = {}
    for case_id in filter(None, (subscription.case_id, *(each.case_id for each, _ in renewals))):
        states |= {r["id"]: r["state"] async for r in scope.rows(cases, cases.c.id == case_id)}
    open_ids = {case_id for case_id, state in states.items() if state == "open"}
    for renewal, made in renewals:
        for subject in of_renewal(renewal, subscription, made, open_ids):
            for finding in violations(renewal.id, subject):
                yield finding
    order = await _find(scope, records, Order, subscription.parent_id)
    payment_id = order.card.payment_id if order and order.card else None
    payment = await _find(scope, payments, Payment, payment_id)
    reference_id = subscription.reference and reference_id_of(subscription.reference)
    reference = await _find(scope, records, SubscriptionReference, reference_id)
    billed = describe_subscription(subscription, renewals, states, order, payment, reference)
    for finding in violations(subscription.id, billed):
        yield finding


async def _find(scope: Scope, table: Table, kind: type[T], id: str | None) -> T | None:
    rows = [row async for row in scope.rows(table, table.c.id == id)] if id else []
    return decode_record(rows[0]["record"], kind) if rows else None


# Each budget against its reservations, its pools and its events, and each reservation against
# its catalog.


@dataclass(frozen=True, slots=True)
class _Verified:
    prices: dict[tuple[str, str], Fraction]
    digest: str | None
    is_authentic: bool


async def check_budgets(scope: Scope) -> AsyncIterator[Finding]:
    async for object_id, subject in subjects(scope):
        for finding in violations(object_id, subject):
            yield finding


async def subjects(scope: Scope) -> AsyncIterator[tuple[str, object]]:
    """What cannot be read is passed over: the check of records reports it."""
    stored = [c async for c in _records(scope, kind=Catalog.noun) if isinstance(c, Catalog)]
    current = tuple(each.document.effective_at for each in stored if each.state is CURRENT)
    superseded = tuple(each.document.effective_at for each in stored if each.state is not CURRENT)
    yield PRICING_ID, Catalogs(current, superseded)
    catalogs = {each.id: _verified(each) for each in stored}
    async for budget in _records(scope, kind=Budget.noun):
        assert isinstance(budget, Budget)
        async for subject in _totals(scope, budget, catalogs):
            yield subject
        async for step in _steps(scope, budget):
            yield budget.id, step


async def _totals(
    scope: Scope, budget: Budget, catalogs: dict[str, _Verified]
) -> AsyncIterator[tuple[str, object]]:
    # A closed budget shows its last period twice: as its own, and as one that has ended.
    shown, held = {budget.id: (budget.period_id, budget.spent, budget.reserved)}, 0
    charges: defaultdict[str, int] = defaultdict(int)
    async for child in _records(scope, parent_id=budget.id):
        if isinstance(child, BudgetPeriod):
            is_last = child.id == budget.period_id
            shown[child.id] = child.id, child.spent, budget.reserved if is_last else 0
        elif isinstance(child, Reservation):
            yield child.id, _priced(child, catalogs)
            if child.state is EXPIRED:
                yield child.id, Expiry(child.expires_at, child.updated_at)
            held += child.estimate if child.state is HELD else 0
            if child.period_id:
                charges[child.period_id] += child.charge
    shown |= {each: (each, 0, 0) for each in charges.keys() - {budget.period_id, *shown}}
    for object_id, (period_id, *figures) in sorted(shown.items()):
        is_current = period_id == budget.period_id
        rows = scope.rows(balances, balances.c.id == period_id)
        posted = next(iter([BALANCES.read(row) async for row in rows]), Balance())
        spent, reserved, settled, estimates = _exact(
            *figures, charges[period_id], held if is_current else 0
        )
        tally = Tally(spent, reserved, settled, estimates, posted.spent, posted.held)
        yield object_id, tally


async def _steps(scope: Scope, budget: Budget) -> AsyncIterator[Step]:
    ours = scope.select(journal).where(journal.c.subject_id == budget.id)
    spent = reserved = Fraction(0)
    async for row in scope.snapshot.stream(ours.order_by(journal.c.position)):
        with suppress(*UNREADABLE):
            for event in events_in(row, scope.kinds):
                now_spent = Fraction(event.get("spent_exact"))
                now_reserved = Fraction(event.get("reserved_exact"))
                yield Step(event.type, event.get("limit"), spent, now_spent, reserved, now_reserved)
                spent, reserved = now_spent, now_reserved


async def _records(scope: Scope, **wanted: str) -> AsyncIterator[Record]:
    async for row in scope.rows(records, *(records.c[name] == v for name, v in wanted.items())):
        with suppress(*UNREADABLE):
            yield scope.record_in(row)


def _verified(catalog: Catalog) -> _Verified:
    document = catalog.document
    prices = {(r.sku, r.currency): Fraction(r.unit_price, UNIT) for r in document.rates}
    return _Verified(prices, document.digest, is_authentic(document))


def _priced(reservation: Reservation, catalogs: dict[str, _Verified]) -> Priced:
    catalog = catalogs.get(reservation.catalog_id, _Verified({}, None, False))
    return Priced(
        Fraction(reservation.unit_price, UNIT),
        reservation.catalog_digest,
        catalog.prices.get((reservation.sku, reservation.currency)),
        catalog.digest,
        catalog.is_authentic,
    )


def _exact(*amounts: int) -> Iterator[Fraction]:
    return (Fraction(amount, UNIT) for amount in amounts)
