"""The lifecycle of one event's delivery to one endpoint. A resend is a new delivery."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class DeliveryState(StrEnum):
    PENDING = "pending"
    SUCCEEDED = "succeeded"
    FAILED = "failed"


PENDING = DeliveryState.PENDING
SUCCEEDED = DeliveryState.SUCCEEDED
FAILED = DeliveryState.FAILED

DELIVERY = Lifecycle(
    "delivery",
    stages=[[PENDING], [SUCCEEDED, FAILED]],
    entries=[PENDING],
    transitions=[
        {"trigger": "succeed", "source": PENDING, "dest": SUCCEEDED},
        # Its retries are used up, or its endpoint is deleted.
        {"trigger": "fail", "source": PENDING, "dest": FAILED},
    ],
)
