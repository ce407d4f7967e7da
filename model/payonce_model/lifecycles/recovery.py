"""The lifecycle of a merchant's recovery, after its database has gone back in time."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class RecoveryState(StrEnum):
    NORMAL = "normal"
    CATCHING_UP = "catching_up"  # no money moves until the provider's listings have been read
    HELD = "held"  # renewals and wallet spending wait for a person


NORMAL = RecoveryState.NORMAL
CATCHING_UP = RecoveryState.CATCHING_UP
HELD = RecoveryState.HELD

RECOVERY = Lifecycle(
    "recovery",
    stages=[[NORMAL, CATCHING_UP, HELD]],
    entries=[NORMAL],
    transitions=[
        {"trigger": "notice", "source": [NORMAL, HELD], "dest": CATCHING_UP},
        {"trigger": "catch_up", "source": CATCHING_UP, "dest": HELD},
        {"trigger": "hold", "source": NORMAL, "dest": HELD},
        {"trigger": "resume", "source": HELD, "dest": NORMAL},
    ],
)
