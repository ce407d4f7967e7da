"""The one way in which a payment changes: a record and an input in, a Change out.

After the input, `decide` takes every step that `next_step` says is due, up to and including the
first provider call. That call is part of the Change, so it is on disk before it is made.
"""

from dataclasses import replace
from typing import assert_never

from payonce_model.core.calls import OperationKind
from payonce_model.core.cases import CaseKind, Resolution
from payonce_model.core.money import Money
from payonce_model.core.policy import Policy, RiskRules
from payonce_model.core.records import AuditType
from payonce_model.core.time import Instant
from payonce_model.lifecycles.payment import CREATED
from payonce_model.payments import (
    answers,
    commands,
    debts,
    evidence,
    fencing,
    operations,
    polling,
    retrying,
)
from payonce_model.payments.change import Change
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.inputs import (
    Answered,
    Cancel,
    Capture,
    Confirm,
    Input,
    Notified,
    RefundedElsewhere,
    Reissue,
    RequestRefund,
    Sync,
    Tick,
)
from payonce_model.payments.records import PROVIDER_UNAVAILABLE, Payment, PaymentParams, Stop
from payonce_model.payments.risk import Customer, broken_rule
from payonce_model.payments.schedule import Action, DueAction, next_step


def open_payment(
    payment_id: str,
    terms: PaymentParams,
    customer: Customer,
    rules: RiskRules,
    now: Instant,
    policy: Policy,
) -> Change:
    editor = PaymentEditor(
        Payment(payment_id, terms, CREATED, now, now, policy.account), now, policy
    )
    money = Money(terms.amount, terms.currency)
    editor.note(AuditType.CREATED, f"a payment of {money} was requested", to_state=CREATED)
    editor.announce("created")
    if terms.off_session:
        # It is not the customer's attempt, so the velocity rule neither stops nor counts it.
        rules = replace(rules, max_attempts=None)
    if rule := broken_rule(money, customer, rules, now):
        fencing.end(editor, Stop("fail", f"risk_declined:{rule}"), "the provider was not asked")
    else:
        if rules.max_attempts is not None:
            editor.customer = customer.attempting(payment_id, rules, now)
        editor.fire("submit", "the risk rules passed")
        two_step = policy.traits.two_step
        operations.start(editor, OperationKind.CREATE if two_step else OperationKind.CHARGE)
    return _proceed(editor)


def decide(payment: Payment, input: Input, now: Instant, policy: Policy) -> Change:
    """Raises Refusal for a command that the payment does not allow."""
    editor = PaymentEditor(payment, now, policy)
    match input:
        case Answered(call, answer):
            answers.receive(editor, call, answer)
        case Notified(seen):
            editor.outcomes[seen] = evidence.hear_webhook(editor, seen)
        case Confirm():
            commands.confirm(editor)
        case Capture(amount):
            commands.capture(editor, amount)
        case Cancel():
            commands.cancel(editor)
        case Sync():
            commands.sync(editor)
        case RequestRefund():
            commands.request_refund(editor, input)
        case Reissue():
            commands.reissue(editor, input)
        case RefundedElsewhere(amount):
            debts.record_refunded_elsewhere(editor, amount)
        case Resolution():
            commands.resolve(editor, input)
        case Tick():
            pass
        case _:
            assert_never(input)
    return _proceed(editor)


def _proceed(editor: PaymentEditor) -> Change:
    # Each step clears the timer that made it due, and sets only later ones or makes a call.
    while editor.call is None and (step := next_step(editor.payment, editor.now)):
        _take(editor, step)
    debts.review(editor)
    polling.keep_watch(editor)
    return editor.finish()


def _take(editor: PaymentEditor, step: DueAction) -> None:
    payment = editor.payment
    operation = payment.operation_by_key(step.subject)
    match step.action:
        case Action.SEND if operation:
            if operations.may_resend(operation, editor.now):
                operations.attempt(editor, operation)
            else:
                retrying.give_up(editor, operation, PROVIDER_UNAVAILABLE)
        case Action.EXPIRE_ATTEMPT if operation:
            retrying.after_unknown(editor, operation, "nobody answered for it by its deadline")
        case Action.ESCALATE_OPERATION if operation:
            retrying.escalate(editor, operation)
        case Action.FENCE if payment.charge_status:
            fencing.reach_deadline(editor, payment.charge_status)
        case Action.LOOK_UP:
            polling.look_up(editor)
        case Action.ESCALATE_DOUBT:
            evidence.escalate(editor, step.subject)
        case Action.ESCALATE_OVERDUE:
            child = payment.child(step.subject)
            editor.keep(replace(child, overdue_at=None))
            summary = f"{child.id} is still {child.state} at the provider."
            editor.open_case(CaseKind.OVERDUE, child.id, summary)
        case _:
            raise AssertionError(f"{step} is not on the agenda of {payment.id}")
