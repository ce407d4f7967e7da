"""The saved method lifecycle. Only an `active` method is charged."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class MethodState(StrEnum):
    PENDING = "pending"
    ACTIVE = "active"
    FAILED = "failed"
    REMOVING = "removing"
    REMOVED = "removed"


PENDING = MethodState.PENDING
ACTIVE = MethodState.ACTIVE
FAILED = MethodState.FAILED
REMOVING = MethodState.REMOVING
REMOVED = MethodState.REMOVED

SAVED_METHOD = Lifecycle(
    "payment_method",
    stages=[[PENDING], [ACTIVE, FAILED], [REMOVING], [REMOVED]],
    # One that is saved by a payment has been accepted by its bank already.
    entries=[PENDING, ACTIVE],
    transitions=[
        {"trigger": "activate", "source": PENDING, "dest": ACTIVE},
        {"trigger": "fail", "source": PENDING, "dest": FAILED},
        {"trigger": "remove", "source": ACTIVE, "dest": REMOVING},
        # The provider has forgotten it too.
        {"trigger": "detach", "source": REMOVING, "dest": REMOVED},
    ],
)
