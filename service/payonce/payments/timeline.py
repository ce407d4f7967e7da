"""What happened to a payment, in plain words: its timeline, and the outcome of a form."""

from collections.abc import Iterator, Sequence

from payonce.clock import to_instant
from payonce.kernel.journal import AuditEntryView
from payonce.kernel.receipts import KeyRecord
from payonce.payments.queries import UsedKey
from payonce.web.console.formats import money, times, words
from payonce.web.console.forms import Notice
from payonce.web.console.records import CASE_HEADLINES, TimelineEntry, plain_reason, state_headline
from payonce_model.core.calls import OperationKind
from payonce_model.core.records import AuditType
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.lifecycles.refund import RefundState
from payonce_model.payments.records import Payment

_KEEPS_ASKING = "payonce keeps asking, so do not send it again."
_WILL_REPORT = "Do not send it again. Reload in a while to see how it ended."
_RECEIVED = "has received it"
_HEADLINES = {
    AuditType.TRANSITION_IGNORED: ("Old news from the provider was ignored", "quiet"),
    AuditType.ATTEMPT_NOT_PROCESSED: ("The provider did not process it; no money moved", "warn"),
    AuditType.ATTEMPT_UNKNOWN: ("The provider did not answer; it may have gone through", "warn"),
    AuditType.OPERATION_ABANDONED: ("payonce stopped trying", "bad"),
    AuditType.LOOK_UP_FAILED: ("The provider did not answer a look-up", "warn"),
    AuditType.FENCE_STARTED: ("payonce began to cancel it at the provider", "plain"),
    AuditType.RELEASE_STARTED: ("payonce began to release a hold that it will not capture", "warn"),
    AuditType.RELEASE_ENDED: ("That hold is gone", "good"),
    AuditType.DOUBT_RAISED: ("The provider's word needed checking", "warn"),
    AuditType.DOUBT_CLEARED: ("It was checked against the provider's own list", "plain"),
    AuditType.UPDATED: ("The payment was updated", "quiet"),
    **CASE_HEADLINES,
}
_CALLING = AuditType.ATTEMPT_STARTED, AuditType.ATTEMPT_NOT_PROCESSED, AuditType.ATTEMPT_UNKNOWN
_STATE_HEADLINES = {
    ("payment", "created"): ("The payment was requested", "plain"),
    ("payment", "processing"): ("The payment is being processed", "plain"),
    ("payment", "requires_action"): ("The customer was asked to pass 3-D Secure", "warn"),
    ("payment", "authorized"): ("The money was put on hold", "good"),
    ("payment", "succeeded"): ("The customer was charged", "good"),
    ("payment", "partially_refunded"): ("The payment is partly refunded", "plain"),
    ("payment", "refunded"): ("The payment is fully refunded", "plain"),
    ("payment", "failed"): ("The payment failed", "bad"),
    ("payment", "canceled"): ("The payment was canceled", "plain"),
    ("refund", "created"): ("A refund was started", "plain"),
    ("refund", "succeeded"): ("The customer was refunded", "good"),
    ("refund", "failed"): ("The refund failed", "bad"),
    ("refund", "returned"): ("The customer's bank sent the refund back", "bad"),
    ("dispute", "created"): ("The customer's bank questioned the payment", "warn"),
    ("dispute", "open"): ("The provider is holding the disputed money", "warn"),
    ("dispute", "won"): ("The dispute was won", "good"),
    ("dispute", "lost"): ("The dispute was lost", "bad"),
    ("dispute", "overturned"): ("The lost dispute was overturned", "good"),
}


def timeline_entries(
    payment: Payment, trail: Sequence[AuditEntryView], keys: Sequence[UsedKey]
) -> list[TimelineEntry]:
    nouns = {part.id: type(part).__name__.lower() for part in payment.refunds + payment.disputes}
    # Counted from the end, since the oldest entries may be left out.
    failovers = sum(each.type == AuditType.FAILED_OVER for each in trail)
    accounts = iter([attempt.account for attempt in payment.attempts][-1 - failovers :])
    entries, account = [], next(accounts)
    for each in trail:
        headline, tone = _headline(each, trail, nouns)
        if each.type == AuditType.FAILED_OVER:
            earlier, account = account, next(accounts, account)
            headline, tone = f"It failed over from {earlier.name} to {account.name}", "warn"
        # A cancel may be releasing a hold at an earlier account.
        elif len(payment.attempts) > 1 and not each.reason.startswith(OperationKind.CANCEL):
            headline = headline.replace("The provider ", f"The account {account.name} ")
        if each.type == AuditType.TRANSITION and (amount := _moved(each, payment)):
            headline += f" {money(amount, payment.currency)}"
        entries.append(TimelineEntry(each.created_at, headline, tone, _detail(each), each.actor))
    for replay in _replays(keys):
        # The trail keeps its own order, which the clocks of two instances may not.
        entries.insert(sum(entry.at <= replay.at for entry in entries), replay)
    return entries


def _moved(entry: AuditEntryView, payment: Payment) -> int:
    """What the customer was charged or refunded, if this entry says that they were."""
    if entry.to_state != "succeeded":
        return 0
    refund = payment.refund(entry.object_id)
    return refund.amount if refund else payment.amount_captured


def _detail(entry: AuditEntryView) -> str:
    if entry.type == AuditType.ATTEMPT_STARTED:
        return f"Its key at the provider is {entry.reason.rpartition(' ')[2]}"
    if entry.type == AuditType.FAILED_OVER:
        return "No money could move at the first any more, so only one of them can charge."
    if entry.type == AuditType.REQUESTED and " " not in entry.reason:
        return ""  # the headline has it all
    return plain_reason(entry)


def _headline(
    entry: AuditEntryView, trail: Sequence[AuditEntryView], nouns: dict[str, str]
) -> tuple[str, str]:
    noun, state = nouns.get(entry.object_id, "payment"), entry.to_state or ""
    match entry.type:
        case AuditType.CREATED:
            return state_headline(_STATE_HEADLINES, noun, "created")
        case AuditType.TRANSITION:
            return state_headline(_STATE_HEADLINES, noun, state)
        case AuditType.REQUESTED:
            return f"A {entry.reason.split()[0].rstrip(',')} was requested", "plain"
        case AuditType.ATTEMPT_STARTED:
            operation, attempt, *_ = entry.reason.split(", ")
            again = "" if attempt == "attempt 1" else " again, under the same key"
            return f"The provider was asked to {operation}{again}", "plain"
        case AuditType.ATTEMPT_UNKNOWN if _RECEIVED in entry.reason:
            return "The provider has the request, and will send its outcome", "plain"
        case AuditType.WEBHOOK_RECEIVED:
            return _webhook({other.type for other in trail if other.actor == entry.actor})
    return _HEADLINES.get(entry.type, (words(entry.type).capitalize(), "plain"))


def _webhook(effects: set[AuditType]) -> tuple[str, str]:
    if AuditType.CASE_OPENED in effects:
        return "A webhook arrived that needs a person", "warn"
    if effects & {AuditType.TRANSITION, AuditType.CREATED}:
        return "A webhook arrived, and was applied", "plain"
    if AuditType.TRANSITION_IGNORED in effects:
        return "A webhook arrived out of order", "quiet"
    return "A webhook arrived, and changed no state", "quiet"


def _replays(keys: Sequence[UsedKey]) -> Iterator[TimelineEntry]:
    for use in keys:
        if use.last_replayed_at:
            headline = f"The request was repeated {times(use.replays)}, and not acted on again"
            detail = f"{use.scope}, idempotency key {use.key}"
            yield TimelineEntry(use.last_replayed_at, headline, "good", detail, "Replay")


def refund_outcome(payment: Payment, refund_id: str | None) -> Notice:
    refund = payment.refund(refund_id)
    assert refund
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


def _since(key: KeyRecord, trail: Sequence[AuditEntryView]) -> list[AuditEntryView]:
    return [entry for entry in trail if to_instant(entry.created_at) >= key.created_at]


def is_unanswered(key: KeyRecord, trail: Sequence[AuditEntryView]) -> bool:
    """Whether a form's last call had no answer. A receipt is one. The trail is newest first."""
    for entry in _since(key, trail):
        if entry.type in _CALLING:
            return _RECEIVED not in entry.reason
    return False


def sync_outcome(
    payment: Payment, key: KeyRecord, trail: Sequence[AuditEntryView], *, can_look_up: bool
) -> Notice:
    happened, state = {entry.type for entry in _since(key, trail)}, words(payment.state)
    if AuditType.CASE_OPENED in happened:
        return Notice("bad", "The provider said something that needs a person: see the case below.")
    if happened & {AuditType.TRANSITION, AuditType.CREATED}:
        return Notice("good", f"The provider had news, shown in the timeline. State: {state}.")
    if not can_look_up:
        cause = "This provider reports only by webhook, and all that it has sent is shown."
        return Notice("good", f"{cause} State: {state}.")
    if payment.updated_at >= key.created_at > payment.created_at:
        return Notice("good", f"The provider had news, shown in the details. State: {state}.")
    if AuditType.LOOK_UP_FAILED in happened or key.body is None:
        return Notice("warn", "The provider did not answer. This is the payment as we know it.")
    return Notice("good", f"The provider answered, and nothing has changed. State: {state}.")


def charge_outcome(payment: Payment) -> Notice:
    amount = money(payment.amount, payment.currency)
    if payment.is_paid:
        return Notice("good", f"Charged {amount}.")
    if payment.state is PaymentState.CANCELED:
        return Notice("good", f"The charge of {amount} was canceled. No money was taken.")
    if payment.is_ended:
        reason = words(payment.failure_reason or "no reason was given")
        return Notice("bad", f"The charge of {amount} failed: {reason}. No money was taken.")
    return Notice("warn", f"The charge of {amount} has no outcome yet. {_WILL_REPORT}")


def capture_outcome(payment: Payment, *, is_unanswered: bool) -> Notice:
    if payment.is_paid:
        return Notice("good", f"Captured {money(payment.amount_captured, payment.currency)}.")
    if payment.operation(OperationKind.CAPTURE) and not is_unanswered:
        cause = "The provider has the request to capture, and will report its outcome."
        return Notice("warn", f"{cause} {_WILL_REPORT}")
    if payment.operation(OperationKind.CAPTURE):
        cause = "The provider did not answer, so the money may or may not have been captured."
        return Notice("warn", f"{cause} {_KEEPS_ASKING}")
    reason = words(payment.failure_reason or payment.state).removeprefix("capture failed:")
    return Notice("bad", f"The capture failed: {reason}. No money was taken.")


def cancel_outcome(payment: Payment, *, is_unanswered: bool) -> Notice:
    if payment.is_paid:
        return Notice("bad", "It was too late to cancel: the customer has been charged.")
    if payment.state is PaymentState.CANCELED:
        return Notice("good", "Canceled. No money was taken.")
    if payment.is_ended:
        return Notice("good", "The payment had already failed. No money was taken.")
    if not (is_unanswered and payment.operation(OperationKind.CANCEL)):
        cause = "It is not canceled until the provider reports that it took no money."
        return Notice("warn", f"{cause} {_WILL_REPORT}")
    return Notice(
        "warn", f"The provider did not answer, so it is not canceled yet. {_KEEPS_ASKING}"
    )
