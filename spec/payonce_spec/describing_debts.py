"""What payments and renewals say is owed, as the plain records that invariants read."""

from collections.abc import Container, Iterator

from payonce_model.commerce.subscription_records import Renewal
from payonce_model.payments.records import Payment
from payonce_spec.invariants.repayments import Debt, ReturnedRefund


def describe_returned_refunds(
    payment: Payment, open_case_ids: Container[str], *, is_due: bool = False
) -> Iterator[Debt | ReturnedRefund]:
    received = payment.amount_paid_back + payment.amount_paid_elsewhere
    promised = payment.amount_refunded + payment.refunded_elsewhere - payment.amount_recovered
    most = payment.amount_captured - payment.amount_charged_back
    stated = sum(
        concern.amount or payment.child(concern.subject).amount
        for concern in payment.concerns
        if concern.kind == "refund_returned" and concern.case_id in open_case_ids
    )
    yield Debt(max(0, min(promised, most) - received), stated, is_due)
    for refund in payment.refunds:
        reissues = (r for r in payment.refunds if r.reissue_of == refund.id and r.state != "failed")
        yield ReturnedRefund(refund.amount, sum(r.amount for r in reissues), refund.paid_elsewhere)


def describe_unpaid_period(renewal: Renewal, open_case_ids: Container[str | None]) -> Debt:
    is_owed = renewal.state == "unpaid" and renewal.unpaid_reason in ("missed", "lapsed")
    amount = renewal.amount if is_owed else 0
    return Debt(amount, amount if renewal.case_id in open_case_ids else 0, bool(renewal.due_at))
