"""The bodies of the /sandbox routes: actions on the provider's side, and views of its books."""

from typing import ClassVar, Literal

from msgspec import Struct

from payonce.fields import Amount
from payonce.providers.sandbox.charges import TRAITS, VERDICTS, Behaviour, ChargeEditor
from payonce.providers.sandbox.holders import account_in
from payonce_model.core.calls import ChargeSeen, ChargeStatus, Observation, OperationKind
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.refund import RefundState
from payonce_spec import provider
from payonce_spec.provider import Books, Impossible, Verdict


class SandboxAction(Struct, forbid_unknown_fields=True):
    noun: ClassVar[str] = "charge"
    verb: ClassVar[str]

    @classmethod
    def path(cls, object_id: str) -> str:
        return f"/sandbox/{cls.noun}s/{object_id}/{cls.verb}"


class Authenticate(SandboxAction):
    """Pass or fail 3-D Secure."""

    verb = "authenticate"
    passed: bool = True


class LapseHold(SandboxAction):
    """Let a hold lapse now."""

    verb = "lapse"


class Script(SandboxAction):
    """Choose how the next operation of a kind goes."""

    verb = "script"
    operation: Literal["confirm", "capture", "cancel", "refund"]
    behaviour: Behaviour

    def __post_init__(self) -> None:
        if self.operation in ("capture", "cancel") and self.behaviour in VERDICTS:
            raise ValueError(f"No bank is asked about a {self.operation}, so it cannot go that way")


class RefundDirectly(SandboxAction):
    """Refund at the provider, without payonce."""

    verb = "refund"
    amount: Amount | None = None


class ReturnRefund(SandboxAction):
    """Have the customer's bank send a refund back."""

    noun, verb = "refund", "return"


class OpenDispute(SandboxAction):
    """Open a dispute, or an inquiry."""

    verb = "dispute"
    amount: Amount | None = None
    inquiry: bool = False


class DecideDispute(SandboxAction):
    """Decide a dispute, turn an inquiry into one, or overturn a loss with `won`."""

    noun, verb = "dispute", "decide"
    outcome: Literal["open", "won", "lost"]


class SandboxObject(Struct):
    id: str
    payment_id: str | None
    status: str
    amount: int
    currency: str


class SandboxChargeView(SandboxObject):
    amount_captured: int
    amount_refunded: int
    provider_account: str


class SandboxCalls(Struct):
    """How often the sandbox was called under one provider key."""

    key: str
    operation: OperationKind
    calls: int


def charge_view(charge: ChargeSeen) -> SandboxChargeView:
    captured = charge.amount_captured or 0
    status = ChargeStatus.REFUNDED if 0 < captured == charge.amount_refunded else charge.status
    return SandboxChargeView(
        charge.subject,
        charge.payment_id,
        status,
        charge.amount,
        charge.currency,
        captured,
        charge.amount_refunded,
        account_in(charge.subject),
    )


def perform(editor: ChargeEditor, target: Observation, action: SandboxAction) -> SandboxObject:
    """Returns the object that was made or changed."""
    seen = target
    if isinstance(action, Script):
        editor.charge.script[OperationKind(action.operation)] = action.behaviour
    else:
        seen = editor.update(_after(editor.charge.books, target, action))[-1]
    return SandboxObject(seen.subject, seen.payment_id, seen.status, seen.amount, seen.currency)


def _after(books: Books, target: Observation, action: SandboxAction) -> Books:
    subject = target.subject
    match action:
        case Authenticate(passed) if target.status is ChargeStatus.REQUIRES_ACTION:
            verdict = Verdict.APPROVE if passed else Verdict.DECLINE
            return provider.conclude_charge(books, subject, verdict, TRAITS)
        case LapseHold():
            return provider.lapse(books, subject)
        case RefundDirectly(amount):
            return provider.refund_directly(books, subject, amount or books.refundable(subject))
        case ReturnRefund():
            return provider.move_refund(books, subject, RefundState.RETURNED)
        case OpenDispute(amount, inquiry):
            amount = amount or books.charge(subject).amount_captured or 0
            return provider.open_dispute(books, subject, amount, inquiry=inquiry)
        case DecideDispute("won") if target.status is DisputeState.LOST:
            return provider.move_dispute(books, subject, DisputeState.OVERTURNED)
        case DecideDispute(outcome):
            return provider.move_dispute(books, subject, DisputeState(outcome))
    raise Impossible(f"The {target}.")
