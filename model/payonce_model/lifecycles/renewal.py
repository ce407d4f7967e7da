"""The renewal lifecycle: what became of one period. Only one that is `due` is charged unasked."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class RenewalState(StrEnum):
    DUE = "due"
    UNPAID = "unpaid"
    PAID = "paid"
    WAIVED = "waived"
    REVERSED = "reversed"


DUE = RenewalState.DUE
UNPAID = RenewalState.UNPAID
PAID = RenewalState.PAID
WAIVED = RenewalState.WAIVED
REVERSED = RenewalState.REVERSED

RENEWAL = Lifecycle(
    "renewal",
    stages=[[DUE], [UNPAID], [PAID, WAIVED], [REVERSED]],
    entries=[DUE],
    transitions=[
        {"trigger": "set_aside", "source": DUE, "dest": UNPAID},
        {"trigger": "pay", "source": [DUE, UNPAID], "dest": PAID},
        {"trigger": "waive", "source": UNPAID, "dest": WAIVED},
        # All of its money went back, by refunds or a chargeback.
        {"trigger": "reverse", "source": PAID, "dest": REVERSED},
    ],
)
