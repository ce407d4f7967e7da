"""One step of each real machine, from any state, on any trigger, with any facts.

That the machine takes the step is a precondition, so a machine that refuses everything fails.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from payonce_model.lifecycles import DISPUTE, PAYMENT, PAYOUT, REFUND
from payonce_model.lifecycles.approval import APPROVAL, ApprovalState
from payonce_model.lifecycles.cancellation import CANCELLATION, CancellationState
from payonce_model.lifecycles.delivery import DELIVERY, DeliveryState
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.fulfilment import FULFILMENT, FulfilmentState
from payonce_model.lifecycles.lifecycle import IllegalTransition, Lifecycle
from payonce_model.lifecycles.order import ORDER, OrderState
from payonce_model.lifecycles.order_return import RETURN, ReturnState
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.lifecycles.payout import PayoutState
from payonce_model.lifecycles.price import PRICE, PriceState
from payonce_model.lifecycles.promotion import PROMOTION, PromotionState
from payonce_model.lifecycles.reconciliation_run import RUN, RunState
from payonce_model.lifecycles.refund import RefundState
from payonce_model.lifecycles.renewal import RENEWAL, RenewalState
from payonce_model.lifecycles.subscription import SUBSCRIPTION, SubscriptionState
from payonce_model.lifecycles.wallet import WALLET, WalletState
from payonce_spec.invariants.stages import STAGES, is_move


@dataclass
class PaymentFacts:
    """The payment as it would be after the step, which is what guards are asked about."""

    amount: int
    amount_captured: int
    amount_refunded: int
    may_move_money: bool


@dataclass
class RefundFacts:
    may_move_money: bool


def _after(lifecycle: Lifecycle[Any], state: StrEnum, trigger: int, facts: object) -> Any:
    """Where the trigger with that number leads, or None if the machine does not move."""
    # A free string would never be exhausted; a number chooses among the machine's own triggers.
    for number, name in enumerate(_triggers(lifecycle)):
        if trigger == number:
            try:
                return lifecycle.fire(name, state, facts)
            except IllegalTransition:
                return None
    return None


def _triggers(lifecycle: Lifecycle[Any]) -> list[str]:
    return [*{transition["trigger"]: None for transition in lifecycle.transitions}]


def _goes_forward(lifecycle: Lifecycle[Any], state: StrEnum, trigger: int, facts: object) -> bool:
    source, dest = state.value, _after(lifecycle, state, trigger, facts).value
    stages = STAGES[lifecycle.name]
    return stages[dest] >= stages[source] and is_move(lifecycle.name, source, dest)


def payment_steps_go_forward(state: PaymentState, trigger: int, facts: PaymentFacts) -> bool:
    """Any step of a payment is a legal move, and keeps or raises its stage.

    pre: _after(PAYMENT, state, trigger, facts)
    post: _
    """
    return _goes_forward(PAYMENT, state, trigger, facts)


def refund_steps_go_forward(state: RefundState, trigger: int, facts: RefundFacts) -> bool:
    """Any step of a refund is a legal move, and keeps or raises its stage.

    pre: _after(REFUND, state, trigger, facts)
    post: _
    """
    return _goes_forward(REFUND, state, trigger, facts)


def dispute_steps_go_forward(state: DisputeState, trigger: int) -> bool:
    """Any step of a dispute is a legal move, and keeps or raises its stage.

    pre: _after(DISPUTE, state, trigger, None)
    post: _
    """
    return _goes_forward(DISPUTE, state, trigger, None)


def payout_steps_go_forward(state: PayoutState, trigger: int) -> bool:
    """Any step of a payout is a legal move, and keeps or raises its stage.

    pre: _after(PAYOUT, state, trigger, None)
    post: _
    """
    return _goes_forward(PAYOUT, state, trigger, None)


def reconciliation_steps_go_forward(state: RunState, trigger: int) -> bool:
    """Any step of a reconciliation run is a legal move, and keeps or raises its stage.

    pre: _after(RUN, state, trigger, None)
    post: _
    """
    return _goes_forward(RUN, state, trigger, None)


def delivery_steps_go_forward(state: DeliveryState, trigger: int) -> bool:
    """Any step of a delivery is a legal move, and keeps or raises its stage.

    pre: _after(DELIVERY, state, trigger, None)
    post: _
    """
    return _goes_forward(DELIVERY, state, trigger, None)


def payment_steps_fit_the_amounts(state: PaymentState, trigger: int, facts: PaymentFacts) -> bool:
    """After any step, a paid payment has 0 <= refunded <= captured <= amount and the state that
    those amounts imply, and any other has captured and refunded nothing.

    pre: _after(PAYMENT, state, trigger, facts)
    post: _
    """
    after = _after(PAYMENT, state, trigger, facts).value
    captured, refunded = facts.amount_captured, facts.amount_refunded
    if after == "succeeded":
        return 0 == refunded < captured <= facts.amount
    if after == "partially_refunded":
        return 0 < refunded < captured <= facts.amount
    if after == "refunded":
        return 0 < refunded == captured <= facts.amount
    return captured == refunded == 0


def payments_end_only_without_money(state: PaymentState, trigger: int, facts: PaymentFacts) -> bool:
    """A payment fails or is canceled only if it captured nothing and says that no money can move.

    pre: _after(PAYMENT, state, trigger, facts) in ("failed", "canceled")
    post: _
    """
    return facts.amount_captured == 0 and not facts.may_move_money


def refunds_fail_only_without_money(state: RefundState, trigger: int, facts: RefundFacts) -> bool:
    """A refund fails only if it says that no money can move.

    pre: _after(REFUND, state, trigger, facts) == "failed"
    post: _
    """
    return not facts.may_move_money


# One step of each commerce machine, from any state and on any trigger.


def price_steps_go_forward(state: PriceState, trigger: int) -> bool:
    """Any step of a price is a legal move, and keeps or raises its stage.

    pre: _after(PRICE, state, trigger, None)
    post: _
    """
    return _goes_forward(PRICE, state, trigger, None)


def promotion_steps_go_forward(state: PromotionState, trigger: int) -> bool:
    """Any step of a promotion is a legal move, and keeps or raises its stage.

    pre: _after(PROMOTION, state, trigger, None)
    post: _
    """
    return _goes_forward(PROMOTION, state, trigger, None)


def wallet_steps_go_forward(state: WalletState, trigger: int) -> bool:
    """Any step of a wallet is a legal move, and keeps or raises its stage.

    pre: _after(WALLET, state, trigger, None)
    post: _
    """
    return _goes_forward(WALLET, state, trigger, None)


def order_steps_go_forward(state: OrderState, trigger: int) -> bool:
    """Any step of an order is a legal move, and keeps or raises its stage.

    pre: _after(ORDER, state, trigger, None)
    post: _
    """
    return _goes_forward(ORDER, state, trigger, None)


def approval_steps_go_forward(state: ApprovalState, trigger: int) -> bool:
    """Any step of an approval is a legal move, and keeps or raises its stage.

    pre: _after(APPROVAL, state, trigger, None)
    post: _
    """
    return _goes_forward(APPROVAL, state, trigger, None)


def fulfilment_steps_go_forward(state: FulfilmentState, trigger: int) -> bool:
    """Any step of a fulfilment is a legal move, and keeps or raises its stage.

    pre: _after(FULFILMENT, state, trigger, None)
    post: _
    """
    return _goes_forward(FULFILMENT, state, trigger, None)


def cancellation_steps_go_forward(state: CancellationState, trigger: int) -> bool:
    """Any step of a cancellation is a legal move, and keeps or raises its stage.

    pre: _after(CANCELLATION, state, trigger, None)
    post: _
    """
    return _goes_forward(CANCELLATION, state, trigger, None)


def return_steps_go_forward(state: ReturnState, trigger: int) -> bool:
    """Any step of a return is a legal move, and keeps or raises its stage.

    pre: _after(RETURN, state, trigger, None)
    post: _
    """
    return _goes_forward(RETURN, state, trigger, None)


# One step of a subscription or a renewal, from any state and on any trigger.


def subscription_steps_go_forward(state: SubscriptionState, trigger: int) -> bool:
    """Any step of a subscription is a legal move, and keeps or raises its stage.

    pre: _after(SUBSCRIPTION, state, trigger, None)
    post: _
    """
    return _goes_forward(SUBSCRIPTION, state, trigger, None)


def renewal_steps_go_forward(state: RenewalState, trigger: int) -> bool:
    """Any step of a renewal is a legal move, and keeps or raises its stage.

    pre: _after(RENEWAL, state, trigger, None)
    post: _
    """
    return _goes_forward(RENEWAL, state, trigger, None)
