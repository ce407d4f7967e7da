"""The budget lifecycle. Being exhausted is no state, since an expiry or a reset ends it."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class BudgetState(StrEnum):
    ACTIVE = "active"
    CLOSED = "closed"


ACTIVE = BudgetState.ACTIVE
CLOSED = BudgetState.CLOSED

BUDGET = Lifecycle(
    "budget",
    stages=[[ACTIVE], [CLOSED]],
    entries=[ACTIVE],
    transitions=[
        {"trigger": "close", "source": ACTIVE, "dest": CLOSED},
    ],
)
