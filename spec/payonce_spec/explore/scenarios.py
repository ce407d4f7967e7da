"""What is searched. Each event of a scenario happens at most once, at any moment, or never."""

from collections.abc import Callable
from dataclasses import dataclass

from payonce_model.core.calls import CaptureMode, ChargeSeen, DisputeSeen, Observation, RefundSeen
from payonce_model.core.policy import Traits
from payonce_model.lifecycles.dispute import LOST, OPEN, OVERTURNED, WON, DisputeState
from payonce_model.lifecycles.refund import FAILED, RETURNED, SUCCEEDED, RefundState
from payonce_model.payments.inputs import (
    Cancel,
    Capture,
    Command,
    Confirm,
    Reissue,
    RequestRefund,
    Sync,
)
from payonce_spec import provider
from payonce_spec.provider import Books, Verdict

PAYMENT_ID = "pay_1"
AMOUNT = 100


@dataclass(frozen=True, slots=True)
class Happening:
    """Something that the provider does, unasked, to any one object of a kind."""

    text: str
    kind: type[Observation]
    change: Callable[[Books, str, Traits], Books]


@dataclass(frozen=True, slots=True)
class Scenario:
    name: str
    summary: str
    events: tuple[Command | Happening, ...]
    # What the bank may say to each request that asks it.
    verdicts: tuple[Verdict, ...] = (Verdict.APPROVE,)
    capture: CaptureMode = CaptureMode.AUTOMATIC
    # If set, the search begins once the charge and then these have gone through without a fault.
    after: tuple[Command, ...] | None = None
    # How many faults and webhook deliveries one run may have, together.
    faults: int = 2


def bank_says(verdict: Verdict) -> Happening:
    return Happening(
        f"the bank decides to {verdict}",
        ChargeSeen,
        lambda books, charge, traits: provider.conclude_charge(books, charge, verdict, traits),
    )


def hold_lapses() -> Happening:
    return Happening(
        "the hold lapses", ChargeSeen, lambda books, charge, _: provider.lapse(books, charge)
    )


def dashboard_refund(amount: int) -> Happening:
    return Happening(
        "somebody refunds in the provider's dashboard",
        ChargeSeen,
        lambda books, charge, _: provider.refund_directly(books, charge, amount),
    )


def refund_becomes(status: RefundState) -> Happening:
    return Happening(
        "the bank reports on a refund",
        RefundSeen,
        lambda books, refund, _: provider.move_refund(books, refund, status),
    )


def inquiry_opens(amount: int) -> Happening:
    return Happening(
        "the customer questions the charge",
        ChargeSeen,
        lambda books, charge, _: provider.open_dispute(books, charge, amount, inquiry=True),
    )


def dispute_becomes(status: DisputeState) -> Happening:
    return Happening(
        "the issuer moves a dispute on",
        DisputeSeen,
        lambda books, dispute, _: provider.move_dispute(books, dispute, status),
    )


SCENARIOS = (
    Scenario(
        "charge",
        "A charge that is approved or declined races a cancel",
        (Cancel(), bank_says(Verdict.APPROVE)),
        verdicts=(Verdict.APPROVE, Verdict.DECLINE),
    ),
    Scenario(
        "slow_charge",
        "A charge that may need 3-D Secure or stay pending races a confirm and a cancel",
        (Confirm(), Cancel(), bank_says(Verdict.APPROVE), bank_says(Verdict.DECLINE)),
        verdicts=tuple(Verdict),
        faults=1,
    ),
    Scenario(
        "authorize",
        "A hold that may need 3-D Secure is placed, and then captured, canceled or lapses",
        (Capture(), Cancel(), bank_says(Verdict.APPROVE), hold_lapses()),
        verdicts=(Verdict.APPROVE, Verdict.CHALLENGE),
        capture=CaptureMode.MANUAL,
        faults=1,
    ),
    Scenario(
        "capture",
        "A partial capture races a cancel and a lapsing hold",
        (Capture(60), Cancel(), hold_lapses()),
        capture=CaptureMode.MANUAL,
        after=(),
    ),
    Scenario(
        "refunds",
        "A refund of a part competes with a refund of all that is left",
        (RequestRefund("ref_1", 60), RequestRefund("ref_2")),
        verdicts=(Verdict.APPROVE, Verdict.DECLINE),
        after=(),
    ),
    Scenario(
        "slow_refund",
        "A refund stays pending at the provider, and then succeeds, fails or comes back",
        (RequestRefund("ref_1"), *map(refund_becomes, (SUCCEEDED, FAILED, RETURNED))),
        verdicts=(Verdict.DEFER,),
        after=(),
    ),
    Scenario(
        "returned_refund",
        "A refund comes back, and its reissue races a refund made at the provider",
        (refund_becomes(RETURNED), Reissue("ref_2", "ref_1"), dashboard_refund(60), Sync()),
        after=(RequestRefund("ref_1", 60),),
    ),
    Scenario(
        "dispute",
        "An inquiry becomes a dispute that is won, lost or overturned, and races a refund",
        (
            RequestRefund("ref_1"),
            inquiry_opens(AMOUNT),
            *map(dispute_becomes, (OPEN, WON, LOST, OVERTURNED)),
        ),
        after=(),
        faults=1,
    ),
)
