"""The lifecycle of one try to charge a customer, at one provider account."""

from enum import StrEnum
from typing import Any

from payonce_model.lifecycles.lifecycle import Lifecycle


class AttemptState(StrEnum):
    OPEN = "open"
    CAPTURED = "captured"
    ENDED = "ended"


OPEN = AttemptState.OPEN
CAPTURED = AttemptState.CAPTURED
ENDED = AttemptState.ENDED


def no_money_can_move(payment: Any) -> bool:
    return not payment.may_move_money


CHARGE_ATTEMPT = Lifecycle(
    "charge_attempt",
    stages=[[OPEN], [CAPTURED, ENDED]],
    entries=[OPEN],
    transitions=[
        {"trigger": "capture", "source": OPEN, "dest": CAPTURED},
        {"trigger": "end", "source": OPEN, "dest": ENDED, "conditions": no_money_can_move},
    ],
)
