"""The return lifecycle. It is `completed` once every tender has its part back.

Should the bank then send the card's part back, it stays so, and shows that in `amount_owed`.
"""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class ReturnState(StrEnum):
    PENDING = "pending"
    COMPLETED = "completed"


PENDING = ReturnState.PENDING
COMPLETED = ReturnState.COMPLETED

RETURN = Lifecycle(
    "return",
    stages=[[PENDING], [COMPLETED]],
    entries=[PENDING],
    transitions=[
        {"trigger": "complete", "source": PENDING, "dest": COMPLETED},
    ],
)
