"""Each subscription against its renewals, their payments and their cases."""

from collections.abc import AsyncIterator
from contextlib import suppress

from payonce.audit.findings import Finding, differences, violations
from payonce.audit.records import UNREADABLE_RECORD
from payonce.audit.scope import Scope
from payonce.codec import decode
from payonce.store.tables import cases, payments, records
from payonce_model.commerce.subscription_records import Renewal, Subscription
from payonce_model.payments.records import Payment
from payonce_spec.describing_subscriptions import describe_subscription


async def check(scope: Scope) -> AsyncIterator[Finding]:
    """What cannot be read is passed over: the checks of records and payments report it."""
    async for row in scope.rows(records, records.c.kind == Subscription.noun):
        with suppress(*UNREADABLE_RECORD):
            async for finding in _subscription(scope, decode(row["record"], Subscription)):
                yield finding


async def _subscription(scope: Scope, subscription: Subscription) -> AsyncIterator[Finding]:
    renewals, case_ids = [], set()
    async for row in scope.rows(records, records.c.parent_id == subscription.id):
        renewal = decode(row["record"], Renewal)
        rows = scope.rows(payments, payments.c.reference == renewal.reference)
        made = [decode(each["record"], Payment) async for each in rows]
        renewals.append((renewal, made))
        counted = {"attempts": renewal.attempts}, {"attempts": len(made)}
        for finding in differences("attempts_are_payments", renewal.id, *counted):
            yield finding
        if renewal.case_id:
            case_ids |= {c["id"] async for c in scope.rows(cases, cases.c.id == renewal.case_id)}
    for finding in violations(
        subscription.id, describe_subscription(subscription, renewals, case_ids)
    ):
        yield finding
