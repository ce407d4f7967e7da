"""The payout lifecycle. We learn of a payout from the provider's lines, once it has been paid."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class PayoutState(StrEnum):
    PAID = "paid"
    RETURNED = "returned"


PAID = PayoutState.PAID
RETURNED = PayoutState.RETURNED

PAYOUT = Lifecycle(
    "payout",
    stages=[[PAID], [RETURNED]],
    entries=[PAID],
    # The merchant's bank may refuse the money days after the provider called it paid.
    transitions=[{"trigger": "bounce", "source": PAID, "dest": RETURNED}],
)
