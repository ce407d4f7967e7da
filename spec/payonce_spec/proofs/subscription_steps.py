"""One step of a subscription or a renewal, from any state and on any trigger."""

from payonce_model.lifecycles.renewal import RENEWAL, RenewalState
from payonce_model.lifecycles.subscription import SUBSCRIPTION, SubscriptionState
from payonce_spec.proofs.steps import _after, _goes_forward  # noqa: F401 (the `pre:` lines)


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
