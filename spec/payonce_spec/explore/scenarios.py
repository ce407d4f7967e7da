"""What is searched. Each event of a scenario happens at most once, at any moment, or never."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from payonce_model.core.calls import (
    CaptureMode,
    ChargeSeen,
    ChargeStatus,
    DisputeSeen,
    RefundSeen,
)
from payonce_model.core.policy import RiskRules
from payonce_model.lifecycles.dispute import LOST, OPEN, OVERTURNED, WON
from payonce_model.lifecycles.refund import FAILED, RETURNED, SUCCEEDED
from payonce_model.payments.inputs import (
    Cancel,
    Capture,
    Confirm,
    RefundedElsewhere,
    Reissue,
    RequestRefund,
    Sync,
)
from payonce_spec.explore.abstraction import TICK, TRAITS, TRANSFER, UNFENCED
from payonce_spec.explore.events import (
    AMOUNT,
    FALLBACKS,
    RESULT,
    BackUp,
    Event,
    FalseWebhook,
    Pay,
    Quirks,
    QuirksEnd,
    Restore,
    bank_says,
    capture_is,
    charged_twice,
    customer_approves,
    dashboard_refund,
    dispute_becomes,
    dispute_fee_rises,
    dispute_is_won_with_its_fee,
    dispute_opens,
    failed_refund_is_paid,
    failure_of,
    false_webhook,
    hold_lapses,
    inquiry_opens,
    pay,
    refund_becomes,
    refunded_twice,
    webhook_of_unlisted_charge,
)
from payonce_spec.provider import Failure, Verdict

APPROVE, DECLINE, CHALLENGE, DEFER = Verdict


@dataclass(frozen=True, slots=True)
class Scenario:
    name: str
    summary: str
    events: tuple[Event, ...]
    # What the bank may say to each request that asks it.
    verdicts: tuple[Verdict, ...] = (APPROVE,)
    first: Pay = field(default_factory=pay)
    # If set, the search begins once the charge and then these have gone through without a fault.
    after: tuple[Event, ...] | None = None
    # How many faults and webhook deliveries one run may have, together.
    faults: int = 2
    quirks: Quirks = field(default_factory=Quirks)
    # Where its policy differs from `small_policy`.
    policy: Mapping[str, Any] = field(default_factory=dict)
    # The invariants that the provider's own mistakes break here, whatever we do.
    excused: tuple[str, ...] = ()
    # Set where every chargeback comes after the refunds, or before them: the debt is then exact.
    chargebacks_pay_debts: bool | None = None
    # The traits to run under, if not those with a fence. A plus sign joins two accounts' traits.
    under: tuple[str, ...] = ()
    # A person may resolve a case without checking, even where nothing else can check.
    is_careless: bool = False

    @property
    def traits(self) -> tuple[str, ...]:
        """Traits matter only until the capture. After it, both would count the same states."""
        is_paid = self.after is not None and self.first.params.capture is CaptureMode.AUTOMATIC
        return self.under or (("two_step",) if is_paid else tuple(TRAITS))

    @property
    def has_falsehoods(self) -> bool:
        return bool(self.excused) or any(isinstance(each, FalseWebhook) for each in self.events)


HOLD = pay(capture=CaptureMode.MANUAL)
UPGRADE = QuirksEnd("payonce is upgraded, and knows every status")
WITHOUT_FENCE = tuple(UNFENCED)
WITH_FALLBACK = pay(fallbacks=FALLBACKS)
# With one attempt at a call, one fault is an outage.
ONE_TRY = {"max_attempts": 1}
# What matters most is the account that is left. Each kind is left once, and turned to once.
PAIRS = ("one_step+two_step", "two_step+no_fence", "no_fence+no_look_up", "no_look_up+one_step")
# A webhook that came in the time lost does not come again, and no listing repeats it.
LOST_WEBHOOKS = (
    "no_hold_is_left_standing",
    "a_hold_that_has_gone_is_left_alone",
    "money_is_explained_or_in_suspense",
    "nothing_is_dropped",
)

SCENARIOS = (
    Scenario(
        "charge",
        "A charge that is approved or declined races a cancel",
        (Cancel(), bank_says(APPROVE)),
        verdicts=(APPROVE, DECLINE),
    ),
    Scenario(
        "outage", "A charge, and the cancel that fences it, fail again and again", (), faults=3
    ),
    Scenario(
        "slow_charge",
        "A charge that may need 3-D Secure or stay pending races a confirm and a cancel",
        (Confirm(), Cancel(), bank_says(APPROVE), bank_says(DECLINE)),
        verdicts=tuple(Verdict),
        faults=1,
    ),
    Scenario(
        "authorize",
        "A hold that may be declined or need 3-D Secure is placed, captured, canceled or lapses",
        (Capture(), Cancel(), bank_says(APPROVE), hold_lapses()),
        verdicts=(APPROVE, DECLINE, CHALLENGE),
        first=HOLD,
        faults=1,
    ),
    Scenario(
        "capture",
        "A partial capture races a cancel and a lapsing hold",
        (Capture(60), Cancel(), hold_lapses()),
        first=HOLD,
        after=(),
    ),
    Scenario(
        "deadlines",
        "A hold, its capture, a refund and an inquiry wait, each with a timeout of its own",
        (bank_says(APPROVE), Capture(), RequestRefund("ref_1"), inquiry_opens(AMOUNT)),
        verdicts=(CHALLENGE, DEFER),
        first=HOLD,
        policy={"action_timeout": TICK, "hold_timeout": 3 * TICK, "dispute_timeout": 4 * TICK},
        faults=0,
    ),
    Scenario(
        "off_session",
        "A charge without its customer is challenged, declined or left pending",
        (bank_says(APPROVE),),
        verdicts=tuple(Verdict),
        first=pay(off_session=True),
        faults=1,
    ),
    Scenario(
        "reference",
        "A second payment with the same reference races the first one's charge and its cancel",
        (pay("pay_2", reference="order_1"), Cancel(), bank_says(APPROVE)),
        verdicts=(APPROVE, DECLINE),
        first=pay(reference="order_1"),
    ),
    Scenario(
        "risk",
        "A customer with one attempt in the window tries again, and tries too large an amount",
        (pay("pay_2"), pay("pay_3", AMOUNT + 1)),
        verdicts=(DECLINE,),
        # With one attempt at a call, one fault is an outage, which the rule must not count.
        policy={"max_attempts": 1, "risk": RiskRules({"USD": AMOUNT}, 1, window=2 * TICK)},
        faults=1,
    ),
    Scenario(
        "refunds",
        "A refund of a part competes with a refund of all that is left",
        (RequestRefund("ref_1", 60), RequestRefund("ref_2")),
        verdicts=(APPROVE, DECLINE),
        after=(),
    ),
    Scenario(
        "slow_refund",
        "A refund stays pending at the provider, and then succeeds, fails or comes back",
        (RequestRefund("ref_1"), *map(refund_becomes, (SUCCEEDED, FAILED, RETURNED))),
        verdicts=(DEFER,),
        after=(),
    ),
    Scenario(
        "returned_refund",
        "A refund comes back, and its reissue races a refund made at the provider",
        (refund_becomes(RETURNED), Reissue("ref_2", "ref_1"), dashboard_refund(60), Sync()),
        after=(RequestRefund("ref_1", 60),),
    ),
    Scenario(
        "returned_disputed",
        "A refund comes back, and its reissue or payment elsewhere races a smaller chargeback",
        (
            refund_becomes(RETURNED),
            Reissue("ref_2", "ref_1"),
            dispute_opens(40),
            *map(dispute_becomes, (LOST, OVERTURNED)),
            Sync(),
        ),
        after=(RequestRefund("ref_1", 60),),
        chargebacks_pay_debts=True,
        faults=1,
    ),
    Scenario(
        "disputed_returned",
        "A refund that was made after a chargeback comes back, and is reissued or paid elsewhere",
        (refund_becomes(RETURNED), Reissue("ref_2", "ref_1"), dispute_becomes(OVERTURNED), Sync()),
        after=(dispute_opens(40), dispute_becomes(LOST), Sync(), RequestRefund("ref_1", 30)),
        chargebacks_pay_debts=False,
        faults=1,
    ),
    Scenario(
        "returned_charged_back",
        "All of a payment is charged back while a returned refund and the rest are being paid",
        (
            Reissue("ref_2", "ref_1"),
            RequestRefund("ref_3"),
            dispute_opens(AMOUNT),
            dispute_becomes(LOST),
            Sync(),
        ),
        after=(RequestRefund("ref_1", 60), refund_becomes(RETURNED), Sync()),
        faults=0,
    ),
    Scenario(
        "two_returned",
        "Two refunds come back after a chargeback that pays one and a part of the other",
        (*[refund_becomes(RETURNED)] * 2, Reissue("ref_3", "ref_2"), Sync()),
        after=(
            RequestRefund("ref_1", 20),
            RequestRefund("ref_2", 30),
            dispute_opens(35),
            dispute_becomes(LOST),
            Sync(),
        ),
        chargebacks_pay_debts=True,
        faults=0,
    ),
    Scenario(
        "two_disputes",
        "The chargeback that paid a returned refund is overturned, and a second one is not",
        (dispute_becomes(LOST), dispute_becomes(OVERTURNED), Reissue("ref_2", "ref_1"), Sync()),
        after=(
            RequestRefund("ref_1", 60),
            refund_becomes(RETURNED),
            dispute_opens(60),
            dispute_becomes(LOST),
            dispute_opens(70),
            Sync(),
        ),
        faults=0,
    ),
    Scenario(
        "merged_statuses",
        "The provider calls a returned refund failed, and an overturned dispute won",
        (refund_becomes(RETURNED), dispute_becomes(OVERTURNED), Sync()),
        after=(RequestRefund("ref_1", 60), dispute_opens(40), dispute_becomes(LOST), Sync()),
        quirks=Quirks(merged_statuses=((RETURNED, FAILED), (OVERTURNED, WON))),
        chargebacks_pay_debts=True,
    ),
    Scenario(
        "order_refunds",
        "An order's refund has come back: a direct refund, a return and a payment elsewhere race",
        (
            RequestRefund("ref_2", 20),
            RequestRefund("ref_3", 20, is_by_owner=True),
            RefundedElsewhere(20),
        ),
        first=pay(owner_id="order_1"),
        after=(RequestRefund("ref_1", 30, is_by_owner=True), refund_becomes(RETURNED), Sync()),
        faults=0,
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
    Scenario(
        "late_fee",
        "A capture's fee appears late or never, and races a refund",
        (QuirksEnd("the fee appears"), RequestRefund("ref_1"), Sync()),
        after=(),
        quirks=Quirks(withholds_fee=True),
    ),
    Scenario(
        "dispute_fee",
        "A dispute's fee rises, and is given back if the dispute is won",
        (dispute_fee_rises(), dispute_is_won_with_its_fee(), dispute_becomes(LOST), Sync()),
        after=(dispute_opens(AMOUNT),),
    ),
    Scenario(
        "lost_payment",
        "A restore loses a charge, or some of its steps, and the client sends its key again",
        (BackUp(), Restore(), pay()),
        verdicts=(APPROVE, DECLINE),
        faults=1,
    ),
    Scenario(
        "lost_refund",
        "A restore loses a refund, or its payment too, and the client sends its key again",
        (BackUp(), Restore(), RequestRefund("ref_1", 40), RequestRefund("ref_1", 40)),
        after=(),
        faults=1,
    ),
    Scenario(
        "held_charge",
        "With no fence, a charge and its capture are approved or refused, and race a cancel",
        (Cancel(),),
        verdicts=(APPROVE, DECLINE),
        under=WITHOUT_FENCE,
        faults=1,
    ),
    Scenario(
        "held_challenge",
        "With no fence, a charge needs 3-D Secure or approval, and races a confirm and a cancel",
        (Confirm(RESULT), Cancel(), customer_approves(), bank_says(APPROVE)),
        verdicts=(APPROVE, CHALLENGE),
        under=WITHOUT_FENCE,
        faults=0,
    ),
    Scenario(
        "slow_capture",
        "A partial capture is only received, and races a cancel and a lapsing hold",
        (Capture(60), Cancel(), hold_lapses(), capture_is(APPROVE), capture_is(DECLINE)),
        verdicts=(DEFER,),
        first=HOLD,
        after=(),
        under=WITHOUT_FENCE,
        faults=0,
    ),
    Scenario(
        "cannot_hold",
        "With no fence, a method that cannot hold pays at once or later, and races a cancel",
        (Cancel(), bank_says(APPROVE), bank_says(DECLINE)),
        verdicts=tuple(Verdict),
        first=pay(payment_method=TRANSFER),
        under=WITHOUT_FENCE,
        faults=1,
    ),
    Scenario(
        "early_refund",
        "Webhooks of a refund and a dispute come in any order, even before that of the capture",
        (dashboard_refund(40), RequestRefund("ref_1", 60), dispute_opens(40)),
        under=("no_look_up",),
        faults=0,
    ),
    Scenario(
        "capture_fails_for_now",
        "A capture fails after it was reported, is repaired or given up, and races a refund",
        (*(failure_of(ChargeSeen, each) for each in Failure), RequestRefund("ref_1")),
        under=("no_look_up",),
        faults=0,
    ),
    Scenario(
        "refund_fails_for_now",
        "A refund fails after it was reported, is repaired or given up, and races its reissue",
        (
            RequestRefund("ref_1", 60),
            *(failure_of(RefundSeen, each) for each in Failure),
            Reissue("ref_2", "ref_1"),
        ),
        after=(),
        under=("no_look_up",),
        faults=0,
    ),
    Scenario(
        "failover",
        "A payment with a fallback meets an outage or a decline, and races a cancel",
        (Cancel(),),
        verdicts=(APPROVE, DECLINE),
        first=WITH_FALLBACK,
        policy=ONE_TRY,
        under=PAIRS,
        faults=1,
    ),
    Scenario(
        "slow_failover",
        "A payment with a fallback meets an outage, and then its charge or its capture waits",
        (bank_says(APPROVE),),
        verdicts=(CHALLENGE, DEFER),
        first=WITH_FALLBACK,
        policy=ONE_TRY,
        under=PAIRS,
        faults=1,
    ),
    Scenario(
        "technical_refusal",
        "A payment is refused for a technical reason, paid at its fallback, and refunded",
        (RequestRefund("ref_1"),),
        verdicts=(APPROVE, DECLINE),
        first=WITH_FALLBACK,
        quirks=Quirks(declines_with="processing_error"),
        under=PAIRS,
        faults=0,
    ),
    Scenario(
        "careless_write_off",
        "A person writes off a charge that cannot hold without checking, and it has a fallback",
        (bank_says(APPROVE),),
        verdicts=(APPROVE, DEFER),
        first=pay(payment_method=TRANSFER, fallbacks=FALLBACKS),
        policy=ONE_TRY,
        under=("no_fence+one_step", "no_look_up+one_step"),
        is_careless=True,
        excused=(
            "ended_means_no_money_moved",
            "ended_means_ended_at_every_account",
            "nothing_is_dropped",
        ),
        faults=1,
    ),
    Scenario(
        "lost_failover",
        "A restore loses a failover, or its whole payment, which is then canceled or sent again",
        (BackUp(), Restore(), WITH_FALLBACK, Cancel()),
        first=WITH_FALLBACK,
        policy=ONE_TRY,
        under=("one_step+two_step", "two_step+one_step"),
        faults=1,
    ),
    Scenario(
        "lost_and_unlisted",
        "A restore loses a failover to or from an account that has no listings",
        (BackUp(), Restore()),
        first=WITH_FALLBACK,
        policy=ONE_TRY,
        under=("two_step+no_look_up", "no_look_up+one_step"),
        excused=LOST_WEBHOOKS,
        faults=1,
    ),
    Scenario(
        "lost_at_both",
        "A restore loses a charge, its capture or a failover, and neither account has listings",
        (BackUp(), Restore()),
        first=WITH_FALLBACK,
        policy=ONE_TRY,
        under=("no_fence+no_look_up",),
        excused=LOST_WEBHOOKS,
        faults=0,
    ),
    Scenario(
        "unknown_charge",
        "A charge is pending under a status that we do not know, until its deadline and beyond",
        (bank_says(APPROVE), UPGRADE),
        verdicts=(DEFER,),
        quirks=Quirks(unknown_statuses=("pending",)),
        faults=0,
    ),
    Scenario(
        "unknown_refund",
        "A refund is pending under a status that we do not know",
        (RequestRefund("ref_1"), *map(refund_becomes, (SUCCEEDED, FAILED)), UPGRADE),
        verdicts=(DEFER,),
        after=(),
        quirks=Quirks(unknown_statuses=("pending",)),
        faults=1,
    ),
    Scenario(
        "false_charge",
        "Webhooks tell of another amount, and of a charge that the provider does not list",
        (
            false_webhook(
                ChargeSeen, status=ChargeStatus.CAPTURED, amount=80, amount_captured=None
            ),
            webhook_of_unlisted_charge(),
        ),
        verdicts=(APPROVE, DECLINE),
        faults=1,
    ),
    Scenario(
        "false_outcomes",
        "Webhooks contradict a paid charge, a refund and a dispute that was won",
        (
            false_webhook(ChargeSeen, status=ChargeStatus.CANCELED),
            false_webhook(RefundSeen, status=RETURNED, amount=80),
            false_webhook(DisputeSeen, status=LOST),
            false_webhook(DisputeSeen, amount=80),
        ),
        after=(RequestRefund("ref_1", 60), dispute_opens(40), dispute_becomes(WON), Sync()),
        faults=0,
    ),
    Scenario(
        "early_webhook",
        "A webhook tells of a second charge before the provider lists it",
        (*[false_webhook(ChargeSeen, charge_id="ch_1_2")] * 2, charged_twice(), Sync()),
        after=(),
        excused=("one_charge_per_payment", "nothing_is_dropped"),
        faults=0,
    ),
    Scenario(
        "unnamed_refund",
        "A webhook says that a charge is refunded in full, and no listing names that refund",
        (false_webhook(ChargeSeen, status=ChargeStatus.REFUNDED), RequestRefund("ref_1", 60)),
        after=(),
        excused=(
            "refund_outcomes_are_true",
            "nothing_is_dropped",
            "money_is_explained_or_in_suspense",
        ),
        faults=1,
    ),
    Scenario(
        "wrong_amount",
        "The provider charges another amount, and somebody refunds it there",
        (dashboard_refund(80), Cancel(), bank_says(APPROVE)),
        verdicts=(APPROVE, CHALLENGE),
        quirks=Quirks(charges_instead=80),
        excused=("ended_means_no_money_moved", "nothing_is_dropped"),
        faults=0,
    ),
    Scenario(
        "second_charge",
        "The provider repeats a charge, and somebody refunds one of the two there",
        (charged_twice(), dashboard_refund(AMOUNT), Sync()),
        after=(),
        excused=("one_charge_per_payment", "nothing_is_dropped"),
    ),
    Scenario(
        "second_refund",
        "The provider repeats a refund, and one of the two may come back",
        (RequestRefund("ref_1", 40), refunded_twice(), refund_becomes(RETURNED), Sync()),
        after=(),
        excused=("one_refund_per_request",),
        faults=1,
    ),
    Scenario(
        "failed_refund_paid",
        "The provider pays a refund that it had failed, while another is asked for",
        (failed_refund_is_paid(), RequestRefund("ref_2", 60), Sync()),
        after=(dispute_opens(40), RequestRefund("ref_1", 60), dispute_becomes(WON), Sync()),
        excused=("refund_outcomes_are_true", "nothing_is_dropped"),
        faults=1,
    ),
)
