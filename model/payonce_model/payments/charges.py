"""What the provider's word about a charge does to its payment."""

from payonce_model.core.calls import (
    CaptureMode,
    ChargeSeen,
    ChargeStatus,
    MethodDetails,
    Observation,
    OperationKind,
    Outcome,
)
from payonce_model.core.cases import CaseKind
from payonce_model.core.ledger import Movement
from payonce_model.core.money import Money
from payonce_model.core.policy import Traits
from payonce_model.core.records import AuditType, evolve
from payonce_model.core.time import Duration
from payonce_model.lifecycles import PAYMENT
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.payments import failover, fencing, operations, polling, releases
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.records import Mismatch, Payment, Stop, other_amount

# A charge in one of these has taken nothing, and nobody is asking it to.
IDLE = (ChargeStatus.CREATED, ChargeStatus.DECLINED, ChargeStatus.CANCELED)

WAITING_STATES = {
    ChargeStatus.PENDING: ("resume", PaymentState.PROCESSING),
    ChargeStatus.REQUIRES_ACTION: ("challenge", PaymentState.REQUIRES_ACTION),
    ChargeStatus.AUTHORIZED: ("authorize", PaymentState.AUTHORIZED),
}


def is_ours(payment: Payment, seen: ChargeSeen) -> bool:
    if payment.provider_charge_id is None:
        return payment.is_open
    return seen.charge_id == payment.provider_charge_id


def is_dead(seen: ChargeSeen, traits: Traits) -> bool:
    declined_for_good = seen.status is ChargeStatus.DECLINED and traits.decline_is_final
    return declined_for_good or seen.status is ChargeStatus.CANCELED


def _amount_captured(payment: Payment, seen: ChargeSeen) -> int:
    if seen.amount_captured is not None:
        return seen.amount_captured
    return _expected_capture(payment)


def _expected_capture(payment: Payment) -> int:
    capture = payment.operation(OperationKind.CAPTURE)
    return payment.amount_captured or (capture.request.amount if capture else payment.amount)


def _agrees_in_amount(payment: Payment, seen: ChargeSeen) -> bool:
    if (seen.amount, seen.currency) != (payment.amount, payment.currency):
        return False
    captured = _amount_captured(payment, seen)
    if not seen.is_captured:
        return True
    if payment.is_paid or payment.params.capture is CaptureMode.AUTOMATIC:
        return captured == _expected_capture(payment)
    return 0 < captured <= payment.amount


def mismatch(editor: PaymentEditor, seen: ChargeSeen) -> Mismatch | None:
    payment = editor.payment
    taken, given_back = seen.taken, seen.given_back
    if not is_ours(payment, seen):
        if seen.status in IDLE:
            return None
        reason = f"the payment is {payment.state} with charge {payment.provider_charge_id}"
        return Mismatch(CaseKind.STRAY_CHARGE, reason, taken, given_back)
    if payment.is_ended and seen.is_captured:
        reason = f"the payment is {payment.state}"
        return Mismatch(CaseKind.STRAY_CHARGE, reason, taken, given_back)
    if not _agrees_in_amount(payment, seen):
        asked = Money(payment.amount_captured or payment.amount, payment.currency)
        return other_amount(asked) if payment.is_paid else other_amount(asked, taken, given_back)
    if payment.is_paid and is_dead(seen, editor.policy.traits) and not _is_the_rest(editor, seen):
        return Mismatch(CaseKind.CONTRADICTION, f"the payment is {payment.state}")
    return None


def _is_the_rest(editor: PaymentEditor, seen: ChargeSeen) -> bool:
    """An event that says only "canceled" is, after a capture in part, about what was left."""
    is_in_part = editor.payment.amount_captured < editor.payment.amount
    is_bare = not editor.policy.traits.can_look_up
    return is_in_part and is_bare and seen.status is ChargeStatus.CANCELED


def is_checkable(payment: Payment, seen: ChargeSeen) -> bool:
    """Whether all that a webhook says can be checked against what we already hold."""
    if payment.provider_charge_id is None:
        return not payment.is_open
    if seen.status is ChargeStatus.REFUNDED and payment.state is not PaymentState.REFUNDED:
        return False
    if denies_hold(payment, seen):
        return False
    return not seen.is_captured or _amount_captured(payment, seen) == _expected_capture(payment)


def denies_hold(payment: Payment, seen: Observation) -> bool:
    """If this were stale and believed, the provider would keep a hold that we call released."""
    if not payment.is_open or payment.charge_status is not ChargeStatus.AUTHORIZED:
        return False
    is_unasked_cancel = seen.status is ChargeStatus.CANCELED and payment.stop is None
    return seen.status is ChargeStatus.DECLINED or is_unasked_cancel


def apply(editor: PaymentEditor, seen: ChargeSeen, because: str) -> Outcome:
    payment = editor.payment
    if not is_ours(payment, seen):
        return Outcome.NO_OP if payment.is_ended else _ignore(editor, seen, because)
    if payment.provider_charge_id is None:
        editor.update_attempt(charge_id=seen.charge_id)
    _keep_details(editor, seen)
    if seen.status is ChargeStatus.CAPTURED and _is_before_refunds(payment, seen):
        return _ignore(editor, seen, because)
    if seen.is_captured:
        return _captured(editor, seen, because)
    if payment.is_ended and seen.status in (ChargeStatus.DECLINED, ChargeStatus.CANCELED):
        return Outcome.NO_OP
    if not payment.is_open:
        return _ignore(editor, seen, because)
    if not editor.policy.traits.has_fence and _predates_hold(payment, seen):
        return _ignore(editor, seen, because)
    if is_dead(seen, editor.policy.traits):
        return _die(editor, seen, because)
    if seen.status is ChargeStatus.CREATED:
        return _created(editor)
    if seen.status is ChargeStatus.DECLINED:
        return _declined_for_now(editor, seen, because)
    if seen.status is ChargeStatus.REQUIRES_ACTION and payment.params.off_session:
        # Nobody is there to answer the challenge.
        unanswered = evolve(seen, failure_reason="authentication_required")
        return _declined_for_now(editor, unanswered, because)
    if seen.status is ChargeStatus.AUTHORIZED and not editor.policy.traits.has_fence:
        return _held(editor, seen, because)
    outcome = _waiting(editor, seen, because)
    if seen.is_approved and editor.payment.state is PaymentState.REQUIRES_ACTION:
        if not editor.payment.stop:
            editor.fire("resume", because, next_action=None)
            operations.start(editor, OperationKind.CONFIRM)
        return Outcome.APPLIED
    return outcome


def _predates_hold(payment: Payment, seen: ChargeSeen) -> bool:
    """A hold can only be captured or canceled, and a capture of it may be on its way."""
    ends_hold = seen.status in (ChargeStatus.AUTHORIZED, ChargeStatus.CANCELED)
    return payment.charge_status is ChargeStatus.AUTHORIZED and not ends_hold


def _held(editor: PaymentEditor, seen: ChargeSeen, because: str) -> Outcome:
    """At a provider without a fence, where even an automatic payment begins as a hold."""
    payment = editor.payment
    is_new, capture = payment.charge_status is not seen.status, OperationKind.CAPTURE
    if seen.failure_reason and (refused := payment.operation(capture)):
        operations.settle(editor, refused.key)
        fencing.stop(editor, Stop("fail", seen.failure_reason))
        return Outcome.APPLIED
    if not is_new:
        return Outcome.NO_OP
    failover.rule_out(editor)
    stop = payment.stop
    if editor.payment.params.fallbacks:
        # This hold may have come late, and the fallback may have paid in time that a restore lost.
        stop = Stop("fail", failover.LOST_IN_RESTORE)
    if payment.params.capture is CaptureMode.MANUAL and not stop:
        _waiting(editor, seen, because)
    else:
        editor.update_attempt(status=seen.status)
        editor.update(operations=(), fence_at=None)
        if payment.state is PaymentState.REQUIRES_ACTION:
            editor.fire("resume", because, next_action=None)
        if stop:
            fencing.stop(editor, stop)
        else:
            operations.start(editor, capture)
    return Outcome.APPLIED


def _keep_details(editor: PaymentEditor, seen: ChargeSeen) -> None:
    """The method that paid stands in place of one that was declined before it."""
    payment = editor.payment
    is_final = seen.is_captured and not payment.is_paid
    if (
        seen.method
        and payment.method
        and _without_token(seen.method) == _without_token(payment.method)
    ):
        # A provider may give the token with the hold alone, or only after the capture.
        is_final = bool(seen.method.token) and (is_final or not payment.method.token)
    if seen.method and (payment.method is None or is_final) and not payment.is_erased:
        # Its token and expiry serve only to save it.
        shown = evolve(seen.method, exp_month=None, exp_year=None, token=None)
        editor.update(method=seen.method if payment.params.save_method else shown)
    if seen.advice and payment.is_open:
        editor.update(advice=seen.advice)


def _without_token(method: MethodDetails) -> MethodDetails:
    return evolve(method, token=None)


def _is_before_refunds(payment: Payment, seen: ChargeSeen) -> bool:
    """A charge that is seen without the refunds that it has had, and brings no fee that we lack."""
    brings_fee = seen.fee is not None and payment.fee is None
    return seen.amount_refunded == 0 < payment.amount_paid_back and not brings_fee


def _ignore(editor: PaymentEditor, seen: ChargeSeen, because: str) -> Outcome:
    editor.note(AuditType.TRANSITION_IGNORED, because, from_state=editor.payment.state)
    return Outcome.IGNORED_OUT_OF_ORDER


def _captured(editor: PaymentEditor, seen: ChargeSeen, because: str) -> Outcome:
    payment = editor.payment
    new_fee = seen.fee if payment.fee is None else None
    if new_fee:
        editor.update(fee=new_fee, fee_wanted_until_at=None)
    if seen.settlement_id and payment.settlement_id is None:
        editor.update_attempt(settlement_id=seen.settlement_id)
    if not payment.is_paid:
        amount = _amount_captured(payment, seen)
        editor.update_attempt(status=ChargeStatus.CAPTURED)
        failover.forget_fallbacks(editor)
        editor.fire(
            "capture",
            because,
            amount_captured=amount,
            failure_reason=None,
            next_action=None,
            operations=(),
            stop=None,
            fence_at=None,
        )
        editor.post(Movement.CAPTURE, Money(amount, payment.currency), payment.id)
        editor.close_case(CaseKind.STUCK_OPERATION, payment.id, "The charge succeeded.")
        if seen.fee is None:
            polling.await_fee(editor)
    if new_fee:
        editor.post(Movement.FEE, new_fee, payment.id)
    return Outcome.APPLIED if new_fee or not payment.is_paid else Outcome.NO_OP


def _die(editor: PaymentEditor, seen: ChargeSeen, because: str) -> Outcome:
    editor.update_attempt(status=ChargeStatus.CANCELED)
    if seen.status is ChargeStatus.DECLINED:
        failover.heed_decline(editor, seen)
        fencing.end(editor, Stop("fail", seen.failure_reason or "declined"), because)
    else:
        fencing.end(editor, Stop("cancel", seen.failure_reason or "canceled_at_provider"), because)
    return Outcome.APPLIED


def _created(editor: PaymentEditor) -> Outcome:
    create = editor.payment.operation(OperationKind.CREATE)
    if create is None:
        return Outcome.NO_OP
    operations.settle(editor, create.key)
    editor.update_attempt(status=ChargeStatus.CREATED)
    # Both steps share one window, so that the customer is never charged later than it allows.
    operations.start(editor, OperationKind.CHARGE, resend_until_at=create.resend_until_at)
    return Outcome.APPLIED


def _declined_for_now(editor: PaymentEditor, seen: ChargeSeen, because: str) -> Outcome:
    """Whoever holds the charge's secret could try it again, so cancel it first: `fencing.py`."""
    if editor.payment.state is PaymentState.AUTHORIZED:
        return _ignore(editor, seen, because)
    was_stopped = editor.payment.stop is not None
    failover.heed_decline(editor, seen)
    _settle_first_steps(editor)
    fencing.stop(editor, Stop("fail", seen.failure_reason or "declined"))
    return Outcome.NO_OP if was_stopped else Outcome.APPLIED


def _waiting(editor: PaymentEditor, seen: ChargeSeen, because: str) -> Outcome:
    payment = editor.payment
    trigger, state = WAITING_STATES[seen.status]
    confirm = payment.operation(OperationKind.CONFIRM)
    # Until a confirm is answered, `requires_action` is what we knew before we sent it.
    predates_confirm = confirm is not None and state is PaymentState.REQUIRES_ACTION
    if PAYMENT.stage(state) < PAYMENT.stage(payment.state) or predates_confirm:
        return _ignore(editor, seen, because)
    _settle_first_steps(editor)
    if state is not PaymentState.PROCESSING:
        failover.rule_out(editor)
        if editor.policy.traits.has_fence:
            # A failover would have canceled this charge first.
            failover.forget_fallbacks(editor)
    if confirm:
        operations.settle(editor, confirm.key)
    if seen.status is not payment.charge_status:
        fence_at = None if payment.stop else editor.now + _patience(editor, seen.status)
        editor.update_attempt(status=seen.status)
        editor.update(fence_at=fence_at)
        has_left_bank = payment.charge_status is ChargeStatus.PENDING
        if payment.stop and (has_left_bank or not editor.policy.traits.has_fence):
            # A cancel that was refused is worth sending again. With no fence, the wait goes on.
            fencing.stop(editor, payment.stop)
        polling.look_soon(editor)
    if state is payment.state:
        if seen.next_action and state is PaymentState.REQUIRES_ACTION:
            editor.update(next_action=seen.next_action)
        return Outcome.NO_OP if seen.status is payment.charge_status else Outcome.APPLIED
    challenged = state is PaymentState.REQUIRES_ACTION
    editor.fire(
        trigger,
        because,
        next_action=seen.next_action if challenged else None,
        awaits_return=challenged or payment.awaits_return,
    )
    return Outcome.APPLIED


def _settle_first_steps(editor: PaymentEditor) -> None:
    kinds = (OperationKind.CREATE, OperationKind.CHARGE)
    operations.settle(editor, *(op.key for op in editor.payment.operations if op.kind in kinds))


def _patience(editor: PaymentEditor, status: ChargeStatus) -> Duration:
    if status is ChargeStatus.REQUIRES_ACTION:
        return editor.policy.action_timeout
    if status is ChargeStatus.AUTHORIZED:
        return editor.policy.hold_timeout
    return editor.policy.pending_timeout


def disown(editor: PaymentEditor, seen: ChargeSeen, because: str) -> None:
    """The payment's own charge is confirmed to be for another amount, so it can never succeed."""
    if editor.payment.provider_charge_id is None:
        editor.update_attempt(charge_id=seen.charge_id)
    failover.rule_out(editor)
    wrong = Stop("fail", "provider_amount_mismatch")
    given_back = seen.is_captured and seen.given_back == seen.taken
    if given_back or is_dead(seen, editor.policy.traits):
        editor.update_attempt(status=ChargeStatus.CANCELED)
        fencing.end(editor, wrong, because)
    elif seen.is_captured:
        # Too late for a fence. It stays open, holding its reference, until the money goes back.
        editor.update_attempt(holds_first=False)
        # With no look-up to show that, a person is asked.
        can_see = editor.policy.traits.can_look_up
        ask_at = None if can_see else editor.now + editor.policy.webhook_timeout
        editor.update(operations=(), fence_at=ask_at, stop=editor.payment.stop or wrong)
    else:
        if seen.status is ChargeStatus.AUTHORIZED and not editor.policy.traits.has_fence:
            releases.start(editor, editor.payment.account.name, seen.subject, is_seen=True)
        _settle_first_steps(editor)
        fencing.stop(editor, wrong)
