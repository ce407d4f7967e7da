"""The one way in which a payment changes: a record and an input in, a Change out.

After the input, `decide` takes every step that `next_step` says is due, up to and including the
first provider call. That call is part of the Change, so it is on disk before it is made.
"""

from dataclasses import replace
from typing import assert_never

from payonce_model.effects import AuditType, CaseKind, Resolution
from payonce_model.instants import Instant
from payonce_model.lifecycles.payment import CREATED
from payonce_model.money import Money
from payonce_model.payments import (
    answers,
    commands,
    debts,
    evidence,
    fencing,
    operations,
    refund_commands,
    retrying,
    watching,
)
from payonce_model.payments.calls import OperationKind
from payonce_model.payments.change import Change
from payonce_model.payments.draft import Draft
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
from payonce_model.payments.policy import Policy
from payonce_model.payments.records import PROVIDER_UNAVAILABLE, Payment, Stop, Terms
from payonce_model.payments.schedule import Action, Step, next_step
from payonce_model.risk import Customer, RiskRules, broken_rule


def open_payment(
    payment_id: str,
    terms: Terms,
    customer: Customer,
    rules: RiskRules,
    now: Instant,
    policy: Policy,
) -> Change:
    draft = Draft(Payment(payment_id, terms, CREATED, now, now, policy.account), now, policy)
    money = Money(terms.amount, terms.currency)
    draft.note(AuditType.CREATED, f"a payment of {money} was requested", to_state=CREATED)
    draft.announce("created")
    if terms.off_session:
        # It is not the customer's attempt, so the velocity rule neither stops nor counts it.
        rules = replace(rules, max_attempts=None)
    if rule := broken_rule(money, customer, rules, now):
        fencing.end(draft, Stop("fail", f"risk_declined:{rule}"), "the provider was not asked")
    else:
        if rules.max_attempts is not None:
            draft.customer = customer.attempting(payment_id, rules, now)
        draft.fire("submit", "the risk rules passed")
        two_step = policy.traits.two_step
        operations.start(draft, OperationKind.CREATE if two_step else OperationKind.CHARGE)
    return _proceed(draft)


def decide(payment: Payment, input: Input, now: Instant, policy: Policy) -> Change:
    """Raises Refusal for a command that the payment does not allow."""
    draft = Draft(payment, now, policy)
    match input:
        case Answered(call, answer):
            answers.receive(draft, call, answer)
        case Notified(seen):
            draft.outcomes[seen] = evidence.hear_webhook(draft, seen)
        case Confirm():
            commands.confirm(draft)
        case Capture(amount):
            commands.capture(draft, amount)
        case Cancel():
            commands.cancel(draft)
        case Sync():
            commands.sync(draft)
        case RequestRefund():
            refund_commands.request(draft, input)
        case Reissue():
            refund_commands.reissue(draft, input)
        case RefundedElsewhere(amount):
            debts.record_refunded_elsewhere(draft, amount)
        case Resolution():
            commands.resolve(draft, input)
        case Tick():
            pass
        case _:
            assert_never(input)
    return _proceed(draft)


def _proceed(draft: Draft) -> Change:
    # Each step clears the timer that made it due, and sets only later ones or makes a call.
    while draft.call is None and (step := next_step(draft.payment, draft.now)):
        _take(draft, step)
    debts.review(draft)
    watching.keep_watch(draft)
    return draft.finish()


def _take(draft: Draft, step: Step) -> None:
    payment = draft.payment
    operation = payment.operation_by_key(step.subject)
    match step.action:
        case Action.SEND if operation:
            if operations.may_resend(operation, draft.now):
                operations.attempt(draft, operation)
            else:
                retrying.give_up(draft, operation, PROVIDER_UNAVAILABLE)
        case Action.EXPIRE_ATTEMPT if operation:
            retrying.after_unknown(draft, operation, "nobody answered for it by its deadline")
        case Action.ESCALATE_OPERATION if operation:
            retrying.escalate(draft, operation)
        case Action.FENCE if payment.charge_status:
            fencing.reach_deadline(draft, payment.charge_status)
        case Action.LOOK_UP:
            watching.look_up(draft)
        case Action.ESCALATE_DOUBT:
            evidence.escalate(draft, step.subject)
        case Action.ESCALATE_OVERDUE:
            child = payment.child(step.subject)
            draft.keep(replace(child, overdue_at=None))
            summary = f"{child.id} is still {child.state} at the provider."
            draft.open_case(CaseKind.OVERDUE, child.id, summary)
        case _:
            raise AssertionError(f"{step} is not on the agenda of {payment.id}")
