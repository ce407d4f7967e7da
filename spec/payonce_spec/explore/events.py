"""What clients ask and what the provider does unasked: the words that scenarios are written in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from payonce_model.core.calls import ChargeSeen, ChargeStatus, DisputeSeen, Observation, RefundSeen
from payonce_model.core.policy import Traits
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.refund import RefundState
from payonce_model.payments.inputs import Command, Notified, Tick
from payonce_model.payments.records import Fallback, PaymentParams
from payonce_spec import provider
from payonce_spec.provider import Books, Failure, Verdict

PAYMENT_ID = "pay_1"
AMOUNT = 100
UNLISTED_CHARGE = "ch_unlisted"
# What the browser brings back from a challenge.
RESULT = "result"
# The second account, where there is one.
BACKUP = "backup"
FALLBACKS = (Fallback(BACKUP, "card"),)


@dataclass(frozen=True, slots=True)
class Pay:
    id: str
    params: PaymentParams


@dataclass(frozen=True, slots=True)
class For:
    """An input for a named payment. In a scenario, a bare command is for the first."""

    payment_id: str
    input: Command | Tick


@dataclass(frozen=True, slots=True)
class Webhook(Notified):
    account: str
    # An observation leaves its date out of comparisons, and a repair differs in nothing else.
    dated: int | None = None


@dataclass(frozen=True, slots=True)
class Happening:
    """Something that the provider does, unasked, to any one object of a kind."""

    text: str
    kind: type[Observation]
    change: Callable[[Books, str, Traits], Books]


@dataclass(frozen=True, slots=True)
class Quirks:
    """How the provider, as its adapter reports it, falls short of the reference provider."""

    withholds_fee: bool = False
    unknown_statuses: tuple[str, ...] = ()
    # It has one word for two statuses: the first of each pair is reported as the second.
    merged_statuses: tuple[tuple[str, str], ...] = ()
    # It makes each charge for this amount, whatever was asked.
    charges_instead: int | None = None
    # It gives this reason for every decline.
    declines_with: str | None = None


@dataclass(frozen=True, slots=True)
class QuirksEnd:
    text: str


@dataclass(frozen=True, slots=True)
class FalseWebhook:
    """A well-signed event about any one object of a kind, with these fields wrong."""

    kind: type[Observation]
    wrong: tuple[tuple[str, Any], ...]


@dataclass(frozen=True, slots=True)
class BackUp:
    """A plain copy is taken. Until then the backup is the empty database."""


@dataclass(frozen=True, slots=True)
class Restore:
    """The workers die, and the database returns to the backup."""


Event: TypeAlias = Command | For | Pay | Happening | QuirksEnd | FalseWebhook | BackUp | Restore


def pay(id: str = PAYMENT_ID, amount: int = AMOUNT, **params: Any) -> Pay:
    params.setdefault("payment_method", "card")
    return Pay(id, PaymentParams(amount, "USD", "cus_1", **params))


def false_webhook(kind: type[Observation], **wrong: Any) -> FalseWebhook:
    return FalseWebhook(kind, tuple(wrong.items()))


def webhook_of_unlisted_charge() -> FalseWebhook:
    captured = {"status": ChargeStatus.CAPTURED, "amount_captured": AMOUNT}
    return false_webhook(ChargeSeen, charge_id=UNLISTED_CHARGE, **captured)


def _to_any(
    kind: type[Observation], text: str, change: Callable[..., Books], *args: Any, **options: Any
) -> Happening:
    return Happening(text, kind, lambda books, which, _: change(books, which, *args, **options))


def bank_says(verdict: Verdict) -> Happening:
    return Happening(
        f"the bank decides to {verdict}",
        ChargeSeen,
        lambda books, charge, traits: provider.conclude_charge(books, charge, verdict, traits),
    )


def customer_approves() -> Happening:
    return Happening("the customer approves", ChargeSeen, provider.approve)


def capture_is(verdict: Verdict) -> Happening:
    text = f"the provider decides to {verdict} the capture"
    return _to_any(ChargeSeen, text, provider.conclude_capture, verdict)


def failure_of(kind: type[Observation], failure: Failure) -> Happening:
    what = "capture" if kind is ChargeSeen else "refund"
    how = {
        Failure.FOR_NOW: f"a {what} fails for now",
        Failure.REPAIRED: f"the provider repairs a {what}",
        Failure.FINAL: f"the provider gives up on a {what}",
    }
    return _to_any(kind, how[failure], provider.move_failure, failure)


def hold_lapses() -> Happening:
    return _to_any(ChargeSeen, "the hold lapses", provider.lapse)


def dashboard_refund(amount: int) -> Happening:
    text = "somebody refunds in the provider's dashboard"
    return _to_any(ChargeSeen, text, provider.refund_directly, amount)


def refund_becomes(status: RefundState) -> Happening:
    return _to_any(RefundSeen, "the bank reports on a refund", provider.move_refund, status)


def inquiry_opens(amount: int) -> Happening:
    text = "the customer questions the charge"
    return _to_any(ChargeSeen, text, provider.open_dispute, amount, inquiry=True)


def dispute_opens(amount: int) -> Happening:
    return _to_any(ChargeSeen, "the customer disputes the charge", provider.open_dispute, amount)


def dispute_becomes(status: DisputeState) -> Happening:
    return _to_any(DisputeSeen, "the issuer moves a dispute on", provider.move_dispute, status)


def dispute_fee_rises() -> Happening:
    return _to_any(DisputeSeen, "a dispute's fee rises", provider.raise_dispute_fee)


def dispute_is_won_with_its_fee() -> Happening:
    text = "a dispute is won, and its fee is given back"
    return _to_any(DisputeSeen, text, provider.win_dispute_and_fee)


def charged_twice() -> Happening:
    return _to_any(ChargeSeen, "the provider repeats a charge", provider.repeat_charge)


def refunded_twice() -> Happening:
    return _to_any(RefundSeen, "the provider repeats a refund", provider.repeat_refund)


def failed_refund_is_paid() -> Happening:
    text = "the provider pays a refund that it had failed"
    return _to_any(RefundSeen, text, provider.pay_failed_refund)
