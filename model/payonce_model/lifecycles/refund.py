"""The refund lifecycle. A refund whose outcome is unknown is `pending`, and stays reserved."""

from enum import StrEnum
from typing import Protocol

from payonce_model.lifecycles.lifecycle import Lifecycle


class RefundState(StrEnum):
    PENDING = "pending"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    RETURNED = "returned"


class Facts(Protocol):
    @property
    def may_move_money(self) -> bool: ...


def no_money_can_move(refund: Facts) -> bool:
    return not refund.may_move_money


PENDING = RefundState.PENDING
SUCCEEDED = RefundState.SUCCEEDED
FAILED = RefundState.FAILED
RETURNED = RefundState.RETURNED

REFUND = Lifecycle(
    "refund",
    stages=[[PENDING], [SUCCEEDED, FAILED], [RETURNED]],
    entries=[PENDING],
    transitions=[
        {"trigger": "succeed", "source": PENDING, "dest": SUCCEEDED},
        {"trigger": "fail", "source": PENDING, "dest": FAILED, "conditions": no_money_can_move},
        # The customer's bank may send the money back weeks later.
        {"trigger": "bounce", "source": SUCCEEDED, "dest": RETURNED},
    ],
)
