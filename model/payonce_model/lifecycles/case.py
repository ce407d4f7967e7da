"""The case lifecycle."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class CaseState(StrEnum):
    OPEN = "open"
    RESOLVED = "resolved"


OPEN = CaseState.OPEN
RESOLVED = CaseState.RESOLVED

CASE = Lifecycle(
    "case",
    stages=[[OPEN, RESOLVED]],
    entries=[OPEN],
    transitions=[
        {"trigger": "resolve", "source": OPEN, "dest": RESOLVED},
        # What one settlement file explained, a later one can put in doubt again.
        {"trigger": "reopen", "source": RESOLVED, "dest": OPEN},
    ],
)
