"""The order lifecycle. An order is `open` until it is paid, however many checkouts fail."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class OrderState(StrEnum):
    OPEN = "open"
    PAID = "paid"
    PARTIALLY_RETURNED = "partially_returned"
    RETURNED = "returned"
    CANCELED = "canceled"


OPEN = OrderState.OPEN
PAID = OrderState.PAID
PARTIALLY_RETURNED = OrderState.PARTIALLY_RETURNED
RETURNED = OrderState.RETURNED
CANCELED = OrderState.CANCELED

ORDER = Lifecycle(
    "order",
    stages=[[OPEN], [PAID], [PARTIALLY_RETURNED], [RETURNED, CANCELED]],
    entries=[OPEN],
    transitions=[
        {"trigger": "pay", "source": OPEN, "dest": PAID},
        {"trigger": "return_part", "source": PAID, "dest": PARTIALLY_RETURNED},
        {"trigger": "return_all", "source": [PAID, PARTIALLY_RETURNED], "dest": RETURNED},
        {"trigger": "cancel", "source": [OPEN, PAID, PARTIALLY_RETURNED], "dest": CANCELED},
    ],
)
