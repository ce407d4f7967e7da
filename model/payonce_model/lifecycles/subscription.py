"""The subscription lifecycle. One is `pending` until its first charge has an outcome."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class SubscriptionState(StrEnum):
    PENDING = "pending"
    ACTIVE = "active"
    PAST_DUE = "past_due"
    PAUSED = "paused"
    CANCELED = "canceled"
    LAPSED = "lapsed"


PENDING = SubscriptionState.PENDING
ACTIVE = SubscriptionState.ACTIVE
PAST_DUE = SubscriptionState.PAST_DUE
PAUSED = SubscriptionState.PAUSED
CANCELED = SubscriptionState.CANCELED
LAPSED = SubscriptionState.LAPSED

SUBSCRIPTION = Lifecycle(
    "subscription",
    stages=[[PENDING], [ACTIVE, PAST_DUE, PAUSED], [CANCELED, LAPSED]],
    entries=[PENDING],
    transitions=[
        {"trigger": "pay", "source": [PENDING, PAST_DUE], "dest": ACTIVE},
        {"trigger": "decline", "source": [PENDING, ACTIVE], "dest": PAST_DUE},
        {"trigger": "pause", "source": ACTIVE, "dest": PAUSED},
        {"trigger": "resume", "source": PAUSED, "dest": ACTIVE},
        {"trigger": "lapse", "source": PAST_DUE, "dest": LAPSED},
        {"trigger": "cancel", "source": [PENDING, ACTIVE, PAST_DUE, PAUSED], "dest": CANCELED},
    ],
)
