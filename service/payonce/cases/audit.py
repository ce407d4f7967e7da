"""What is owed for returned refunds and missed periods, against the cases that are open."""

from collections.abc import AsyncIterator
from contextlib import suppress

from payonce.db.schema import cases, payments, records, refunds
from payonce.kernel.audit import UNREADABLE, Finding, Scope, violations
from payonce.kernel.stores import decode_record
from payonce_model.billing.records import Renewal
from payonce_model.payments.records import Payment
from payonce_spec.describing import describe_returned_refunds, describe_unpaid_period


async def check(scope: Scope) -> AsyncIterator[Finding]:
    """What cannot be read is passed over: the checks of records and payments report it."""
    returned = scope.select(refunds, refunds.c.payment_id).where(refunds.c.state == "returned")
    async for row in scope.rows(payments, payments.c.id.in_(returned)):
        with suppress(*UNREADABLE):
            payment = decode_record(row["record"], Payment)
            case_ids = await scope.open_case_ids(cases.c.payment_id == payment.id)
            is_due = row["due_at"] is not None and row["due_at"] <= scope.now
            for subject in describe_returned_refunds(payment, case_ids, is_due=is_due):
                for finding in violations(payment.id, subject):
                    yield finding
    async for row in scope.rows(
        records, records.c.kind == Renewal.noun, records.c.state == "unpaid"
    ):
        with suppress(*UNREADABLE):
            renewal = decode_record(row["record"], Renewal)
            case_ids = await scope.open_case_ids(cases.c.id == renewal.case_id)
            for finding in violations(renewal.id, describe_unpaid_period(renewal, case_ids)):
                yield finding
