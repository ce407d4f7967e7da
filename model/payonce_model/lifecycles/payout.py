"""The payout lifecycle. We learn of a payout from the provider's lines, once it has been paid."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class PayoutState(StrEnum):
    PAID = "paid"
    RETURNED = "returned"
    WITHDRAWN = "withdrawn"


PAID = PayoutState.PAID
RETURNED = PayoutState.RETURNED
WITHDRAWN = PayoutState.WITHDRAWN

PAYOUT = Lifecycle(
    "payout",
    stages=[[PAID], [RETURNED], [WITHDRAWN]],
    entries=[PAID],
    transitions=[
        # The merchant's bank may refuse the money days after the provider called it paid.
        {"trigger": "bounce", "source": PAID, "dest": RETURNED},
        # The run that listed it was withdrawn. If it is listed again, that is a new record.
        {"trigger": "withdraw", "source": [PAID, RETURNED], "dest": WITHDRAWN},
    ],
)
