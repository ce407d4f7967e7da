"""Each subscription against its renewals, their payments, their cases, its order and reference."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import TypeVar

from sqlalchemy import Table

from payonce.audit.findings import Finding, differences, violations
from payonce.audit.records import UNREADABLE_RECORD
from payonce.audit.scope import Scope
from payonce.codec import decode
from payonce.store.tables import cases, payments, records
from payonce_model.commerce.order_records import Order
from payonce_model.commerce.subscription_records import (
    Renewal,
    Subscription,
    SubscriptionReference,
    reference_id_of,
)
from payonce_model.payments.records import Payment
from payonce_spec.describing_subscriptions import describe_subscription

T = TypeVar("T")


async def check(scope: Scope) -> AsyncIterator[Finding]:
    """What cannot be read is passed over: the checks of records and payments report it."""
    async for row in scope.rows(records, records.c.kind == Subscription.noun):
        with suppress(*UNREADABLE_RECORD):
            async for finding in _subscription(scope, decode(row["record"], Subscription)):
                yield finding


async def _subscription(scope: Scope, subscription: Subscription) -> AsyncIterator[Finding]:
    renewals = []
    async for row in scope.rows(records, records.c.parent_id == subscription.id):
        renewal = decode(row["record"], Renewal)
        rows = scope.rows(payments, payments.c.reference == renewal.reference)
        made = [decode(each["record"], Payment) async for each in rows]
        renewals.append((renewal, made))
        counted = {"attempts": renewal.attempts}, {"attempts": len(made)}
        for finding in differences("attempts_are_payments", renewal.id, *counted):
            yield finding
    case_ids = set()
    for case_id in filter(None, (subscription.case_id, *(each.case_id for each, _ in renewals))):
        case_ids |= {row["id"] async for row in scope.rows(cases, cases.c.id == case_id)}
    order = await _find(scope, records, Order, subscription.parent_id)
    payment_id = order.card.payment_id if order and order.card else None
    payment = await _find(scope, payments, Payment, payment_id)
    reference_id = subscription.reference and reference_id_of(subscription.reference)
    reference = await _find(scope, records, SubscriptionReference, reference_id)
    billed = describe_subscription(subscription, renewals, case_ids, order, payment, reference)
    for finding in violations(subscription.id, billed):
        yield finding


async def _find(scope: Scope, table: Table, kind: type[T], id: str | None) -> T | None:
    rows = [row async for row in scope.rows(table, table.c.id == id)] if id else []
    return decode(rows[0]["record"], kind) if rows else None
