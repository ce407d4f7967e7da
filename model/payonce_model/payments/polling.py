"""Look-ups: the reason that nothing waits for ever, even when no webhook comes."""

from payonce_model.core.calls import LookUp
from payonce_model.core.cases import CaseKind
from payonce_model.core.time import Instant
from payonce_model.lifecycles.provider_call import Phase
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.records import Payment
from payonce_model.payments.schedule import needs_polling


def look_soon(editor: PaymentEditor) -> None:
    """Something has just happened, so more is likely to: start the doubling again."""
    first = editor.policy.first_look_up
    planned = editor.payment.look_up_at
    soon = editor.now + first
    editor.update(
        look_up_at=soon if planned is None else min(planned, soon), look_up_interval=first
    )


def look_now(editor: PaymentEditor) -> None:
    editor.update(look_up_at=editor.now)


def await_fee(editor: PaymentEditor) -> None:
    if editor.policy.traits.can_look_up:
        editor.update(fee_wanted_until_at=editor.now + editor.policy.fee_timeout)
        look_soon(editor)


def keep_polling(editor: PaymentEditor) -> None:
    payment = editor.payment
    # Where nothing can be looked up, the timer serves only to revive or write off a call.
    if needs_polling(payment) and (editor.policy.traits.can_look_up or payment.operations):
        if payment.look_up_at is None:
            look_soon(editor)
    elif payment.look_up_at is not None:
        editor.update(look_up_at=None, look_up_interval=0)


def look_up(editor: PaymentEditor) -> LookUp:
    payment, policy = editor.payment, editor.policy
    interval = min(max(2 * payment.look_up_interval, policy.first_look_up), policy.slowest_look_up)
    editor.update(look_up_at=editor.now + interval, look_up_interval=interval)
    if payment.fee_wanted_until_at is not None and payment.fee_wanted_until_at <= editor.now:
        editor.update(fee_wanted_until_at=None)
    unverified = tuple(each.seen for each in payment.unverified if policy.traits.can_look_up)
    elsewhere = {held.subject for held in payment.suspense if held.account}
    strays = (
        case.subject
        for case in payment.cases
        if case.kind is CaseKind.STRAY_CHARGE and case.subject not in elsewhere
    )
    named = (payment.provider_charge_id, *(seen.charge_id for seen in unverified), *strays)
    return LookUp(
        payment.id,
        tuple(dict.fromkeys(charge_id for charge_id in named if charge_id)),
        editor.now + policy.attempt_span,
        unverified,
        _write_offs(payment, editor.now),
        payment.states if unverified else (),
        payment.account.name,
    )


def _write_offs(payment: Payment, now: Instant) -> tuple[str, ...]:
    """What a person has given up on, and no request still on its way could bring about."""
    resolved = [case for case in payment.cases if case.resolved]
    stuck = {case.subject for case in resolved if case.kind is CaseKind.STUCK_OPERATION}
    operations = (
        operation.key
        for operation in payment.operations
        if operation.subject in stuck
        and operation.phase is Phase.PARKED
        and operation.key_expires_at <= now
    )
    dismissed = {case.subject for case in resolved}
    rumours = (s.subject for s in payment.suspense if not s.listed and s.subject in dismissed)
    return (*operations, *rumours)
