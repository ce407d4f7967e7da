"""What came of an action, read back from the database, so that no link can make a page lie."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec

from payonce.clock import to_instant
from payonce.kernel.journal import AuditEntryView
from payonce.kernel.receipts import KeyRecord
from payonce.web.console.formats import money, words
from payonce_model.core.calls import OperationKind
from payonce_model.core.records import AuditType
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.lifecycles.refund import RefundState
from payonce_model.payments.records import Payment, Refund

_KEEPS_ASKING = "payonce keeps asking, so do not send it again."


class Notice(NamedTuple):
    tone: Literal["good", "warn", "bad"]
    text: str


def outcome(verb: str, key: KeyRecord, payment: Payment, trail: Sequence[AuditEntryView]) -> Notice:
    if key.status >= 400 and key.body:
        return Notice("bad", f"Nothing was done. {msgspec.json.decode(key.body)['detail']}")
    if refund := payment.refund(key.object_id):
        return _of_refund(refund)
    if verb == "sync":
        since = [entry for entry in trail if to_instant(entry.created_at) >= key.created_at]
        return _of_sync(payment, since, is_answered=key.body is not None)
    return _of_capture(payment) if verb == "capture" else _of_cancel(payment)


def _of_refund(refund: Refund) -> Notice:
    amount = money(refund.amount, refund.currency)
    match refund.state:
        case RefundState.SUCCEEDED:
            return Notice("good", f"Refunded {amount}.")
        case RefundState.FAILED:
            reason = words(refund.failure_reason or "no reason was given")
            return Notice("bad", f"The refund of {amount} failed: {reason}. Nothing was paid.")
        case RefundState.RETURNED:
            return Notice("bad", f"The refund of {amount} came back from the customer's bank.")
    if refund.provider_refund_id:
        return Notice("warn", f"The provider accepted the refund of {amount}, and has yet to pay.")
    cause = f"The provider did not answer, so the refund of {amount} may or may not have been paid."
    return Notice("warn", f"{cause} {_KEEPS_ASKING}")


def _of_sync(payment: Payment, since: Sequence[AuditEntryView], *, is_answered: bool) -> Notice:
    happened, state = {entry.type for entry in since}, words(payment.state)
    if AuditType.CASE_OPENED in happened:
        return Notice("bad", "The provider said something that needs a person: see the case below.")
    if happened & {AuditType.TRANSITION, AuditType.CREATED}:
        return Notice("good", f"The provider had news, shown in the timeline. State: {state}.")
    if AuditType.LOOK_UP_FAILED in happened or not is_answered:
        return Notice("warn", "The provider did not answer. This is the payment as we know it.")
    return Notice("good", f"The provider answered, and nothing has changed. State: {state}.")


def _of_capture(payment: Payment) -> Notice:
    if payment.is_paid:
        return Notice("good", f"Captured {money(payment.amount_captured, payment.currency)}.")
    if payment.operation(OperationKind.CAPTURE):
        cause = "The provider did not answer, so the money may or may not have been captured."
        return Notice("warn", f"{cause} {_KEEPS_ASKING}")
    reason = words(payment.failure_reason or payment.state).removeprefix("capture failed:")
    return Notice("bad", f"The capture failed: {reason}. No money was taken.")


def _of_cancel(payment: Payment) -> Notice:
    if payment.is_paid:
        return Notice("bad", "It was too late to cancel: the customer has been charged.")
    if payment.state is PaymentState.CANCELED:
        return Notice("good", "Canceled. No money was taken.")
    if payment.is_ended:
        return Notice("good", "The payment had already failed. No money was taken.")
    return Notice(
        "warn", f"The provider did not answer, so it is not canceled yet. {_KEEPS_ASKING}"
    )
