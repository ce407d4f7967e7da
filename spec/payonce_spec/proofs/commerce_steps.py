"""One step of each commerce machine, from any state and on any trigger."""

from payonce_model.lifecycles.approval import APPROVAL, ApprovalState
from payonce_model.lifecycles.cancellation import CANCELLATION, CancellationState
from payonce_model.lifecycles.fulfilment import FULFILMENT, FulfilmentState
from payonce_model.lifecycles.order import ORDER, OrderState
from payonce_model.lifecycles.order_return import RETURN, ReturnState
from payonce_model.lifecycles.price import PRICE, PriceState
from payonce_model.lifecycles.promotion import PROMOTION, PromotionState
from payonce_model.lifecycles.wallet import WALLET, WalletState
from payonce_spec.proofs.steps import _after, _goes_forward  # noqa: F401 (the `pre:` lines)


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
