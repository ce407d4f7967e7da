"""Every decision about a payment.

How it works. An input is a command, something that the provider says, or the passing of time.
`decide` applies it, and then takes each action that `schedule.py` finds due, up to and including
the first provider call. That call is part of the Change, so it is on disk before it is made, and
its answer comes back here as the next input. A fact therefore has the same effects whether a
request, a webhook or the scheduler learns it.

`operations.py` keeps calls safe to repeat, `answers.py` reads what came of one, and `evidence.py`
weighs what the provider reports before `charges.py`, `refunds.py` or `disputes.py` applies it.
`failover.py` takes a payment from one provider account to the next.
"""

from dataclasses import dataclass
from typing import assert_never

from payonce_model.core.calls import Done, Notice
from payonce_model.core.cases import CaseKind, Resolution
from payonce_model.core.draft import Draft
from payonce_model.core.money import Money
from payonce_model.core.records import AuditType, evolve
from payonce_model.core.refusals import ReferenceInUse, Refusal
from payonce_model.lifecycles.payment import CREATED
from payonce_model.payments import (
    answers,
    commands,
    debts,
    evidence,
    failover,
    fencing,
    methods,
    operations,
    polling,
    releases,
    retrying,
)
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.inputs import (
    Answered,
    Cancel,
    Capture,
    Confirm,
    Input,
    Listed,
    Notified,
    RefundedElsewhere,
    Reissue,
    RequestRefund,
    Restored,
    Sync,
    Tick,
)
from payonce_model.payments.records import (
    DIGEST_OF,
    PROVIDER_UNAVAILABLE,
    ChargeAttempt,
    Payment,
    PaymentParams,
    Stop,
)
from payonce_model.payments.risk import broken_rule
from payonce_model.payments.schedule import Action, DueAction, next_step


@dataclass(frozen=True)
class ReferenceHolder:
    """The payment with a given reference that has neither failed nor been canceled."""

    payment_id: str


@dataclass(frozen=True)
class ChargeOwner:
    """The payment that has a given charge at the provider."""

    payment_id: str


def create_payment(draft: Draft, id: str, params: PaymentParams) -> Payment:
    """On a merchant's request. Of two that race for a reference, the database lets one commit."""
    if params.reference and (holder := holder_of(draft, params.reference)):
        detail = f"{holder.payment_id} has this reference, and has not failed or been canceled."
        raise ReferenceInUse(detail, payment_id=holder.payment_id)
    methods.require_usable_ways(draft, params)
    return open_payment(draft, id, params)


def holder_of(draft: Draft, reference: str) -> ReferenceHolder | None:
    """A payment that was erased, or rebuilt after a restore, has only the digest.

    That is read second, so that an erasure between the two reads hides nothing.
    """
    holder = draft.get(ReferenceHolder, reference)
    return holder or draft.get(ReferenceHolder, digest_of(draft, reference))


def digest_of(draft: Draft, reference: str) -> str:
    return DIGEST_OF + draft.policy.install.digest("reference", reference)


def open_payment(
    draft: Draft, id: str, params: PaymentParams, terms: tuple[str, ...] = ()
) -> Payment:
    """`terms` go into the charge's provenance.

    It may have failed already: on a risk rule, or because its saved method has been removed.
    """
    params, trouble = failover.first_way(draft, params)
    rule, now = broken_rule(draft, id, params), draft.now
    attempt = ChargeAttempt(draft.policy.at(methods.account_of(draft, params)).account)
    params = evolve(params, provider_account=None)  # its attempt says
    editor = PaymentEditor(draft, Payment(id, params, CREATED, now, now, (attempt,)))
    money = Money(params.amount, params.currency)
    editor.note(AuditType.CREATED, f"a payment of {money} was requested", to_state=CREATED)
    editor.announce("created")
    if refusal := f"risk_declined:{rule}" if rule else trouble:
        failover.forget_fallbacks(editor)
        fencing.end(editor, Stop("fail", refusal), "the provider was not asked")
    else:
        editor.fire("submit", "the risk rules passed")
        failover.begin_attempt(editor, terms, draft.cause)
    return proceed(editor)


def decide(draft: Draft, id: str, input: Input) -> Payment:
    """Raises Refusal for a command that the payment does not allow, with nothing changed."""
    editor = PaymentEditor(draft, draft.read(Payment, id))
    try:
        _apply(editor, input)
    except Refusal:
        draft.payment_id = None
        raise
    return proceed(editor)


def payment_of(draft: Draft, seen: Notice) -> Payment | None:
    """None if it is about no payment of this merchant's."""
    named = seen.payment_id
    if named is None and seen.charge_id and (owner := draft.get(ChargeOwner, seen.charge_id)):
        named = owner.payment_id
    return draft.get(Payment, named) if named else None


def apply_webhook(draft: Draft, seen: Notice) -> Payment | None:
    payment = payment_of(draft, seen)
    return payment and decide(draft, payment.id, Notified(seen))


def report_account_fault(draft: Draft, reason: str) -> None:
    provider = str(draft.policy.account)
    summary = (
        f"Calls to {provider} fail because of this merchant's account, and no customer is at "
        f"fault: {reason}. Put that right, then resolve this case."
    )
    draft.open_standing_case(CaseKind.PROVIDER_ACCOUNT, provider, summary)


def _apply(editor: PaymentEditor, input: Input) -> None:
    # A webhook or a listing is decided on under the policy of the account that it came from.
    source = editor.draft.policy.account.name
    match input:
        case Answered(call, answer):
            answers.receive(editor, call, answer)
        case Notified(seen):
            editor.draft.outcomes[seen] = evidence.hear_webhook(editor, seen, source)
        case Listed(seen):
            evidence.hear_listed(editor, seen, source)
        case Restored():
            failover.after_restore(editor)
        case Confirm(action_result):
            commands.confirm(editor, action_result)
        case Capture(amount):
            commands.capture(editor, amount)
        case Cancel(reason):
            commands.cancel(editor, reason)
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


def proceed(editor: PaymentEditor) -> Payment:
    # Each step clears the timer that made it due, and sets only later ones or makes a call.
    while editor.draft.call is None and (
        step := next_step(editor.payment, editor.now, editor.draft.paused)
    ):
        _take(editor, step)
    if methods.is_browser_data(editor.payment.params.payment_method):
        # Only the charge's request needs it, and that leaves the record once it is answered.
        editor.update(params=evolve(editor.payment.params, payment_method=methods.ERASED))
    debts.review(editor)
    polling.keep_polling(editor)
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
        case Action.FENCE:
            fencing.reach_deadline(editor)
        case Action.MOVE_ON:
            failover.move_on(editor)
        case Action.RELEASE:
            releases.send(editor, step.subject)
        case Action.LOOK_UP if editor.policy.traits.can_look_up:
            editor.draft.call = polling.look_up(editor)
        case Action.LOOK_UP:
            # All that such a provider has to say, it has said by webhook.
            answers.receive(editor, polling.look_up(editor), Done(()))
        case Action.ESCALATE_UNVERIFIED:
            evidence.escalate(editor, step.subject)
        case Action.ESCALATE_OVERDUE:
            child = payment.child(step.subject)
            editor.keep(evolve(child, overdue_at=None))
            summary = f"{child.id} is still {child.state} at the provider."
            editor.open_case(CaseKind.OVERDUE, child.id, summary)
        case _:
            raise AssertionError(f"{step} is not on the agenda of {payment.id}")
