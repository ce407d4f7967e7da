"""The cancellation lifecycle. It is `completed` only once the void or refund has succeeded."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class CancellationState(StrEnum):
    REQUESTED = "requested"
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    COMPLETED = "completed"


REQUESTED = CancellationState.REQUESTED
ACCEPTED = CancellationState.ACCEPTED
REJECTED = CancellationState.REJECTED
COMPLETED = CancellationState.COMPLETED

CANCELLATION = Lifecycle(
    "cancellation",
    stages=[[REQUESTED], [ACCEPTED, REJECTED], [COMPLETED]],
    entries=[REQUESTED],
    transitions=[
        {"trigger": "accept", "source": REQUESTED, "dest": ACCEPTED},
        {"trigger": "reject", "source": REQUESTED, "dest": REJECTED},
        {"trigger": "complete", "source": ACCEPTED, "dest": COMPLETED},
    ],
)
