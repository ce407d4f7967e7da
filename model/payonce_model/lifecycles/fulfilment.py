"""The fulfilment lifecycle. It begins when an order is paid: paid is not shipped."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class FulfilmentState(StrEnum):
    UNFULFILLED = "unfulfilled"
    SHIPPED = "shipped"
    CANCELED = "canceled"
    DELIVERED = "delivered"


UNFULFILLED = FulfilmentState.UNFULFILLED
SHIPPED = FulfilmentState.SHIPPED
CANCELED = FulfilmentState.CANCELED
DELIVERED = FulfilmentState.DELIVERED

FULFILMENT = Lifecycle(
    "fulfilment",
    stages=[[UNFULFILLED], [SHIPPED, CANCELED], [DELIVERED]],
    entries=[UNFULFILLED],
    transitions=[
        {"trigger": "ship", "source": UNFULFILLED, "dest": SHIPPED},
        {"trigger": "deliver", "source": SHIPPED, "dest": DELIVERED},
        {"trigger": "cancel", "source": UNFULFILLED, "dest": CANCELED},
    ],
)
