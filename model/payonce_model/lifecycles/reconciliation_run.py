"""The lifecycle of a reconciliation run. Running the same files again is a new run."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class RunState(StrEnum):
    RUNNING = "running"
    NEEDS_CONFIRMATION = "needs_confirmation"
    CONFIRMED = "confirmed"
    FINISHED = "finished"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    WITHDRAWING = "withdrawing"
    WITHDRAWN = "withdrawn"


RUNNING = RunState.RUNNING
NEEDS_CONFIRMATION = RunState.NEEDS_CONFIRMATION
CONFIRMED = RunState.CONFIRMED
FINISHED = RunState.FINISHED
FAILED = RunState.FAILED
INTERRUPTED = RunState.INTERRUPTED
WITHDRAWING = RunState.WITHDRAWING
WITHDRAWN = RunState.WITHDRAWN

WORKING = [RUNNING, CONFIRMED]
ENDED = [FINISHED, FAILED, INTERRUPTED]

RUN = Lifecycle(
    "reconciliation",
    stages=[[RUNNING], [NEEDS_CONFIRMATION], [CONFIRMED], ENDED, [WITHDRAWING], [WITHDRAWN]],
    entries=[RUNNING],
    transitions=[
        # One of its files may be somebody else's, so it has stored and posted nothing.
        {"trigger": "hold", "source": RUNNING, "dest": NEEDS_CONFIRMATION},
        {"trigger": "confirm", "source": NEEDS_CONFIRMATION, "dest": CONFIRMED},
        {"trigger": "finish", "source": WORKING, "dest": FINISHED},
        {"trigger": "fail", "source": WORKING, "dest": FAILED},
        # A killed process cannot say so. Whoever reads a run that has gone silent takes this step.
        {"trigger": "interrupt", "source": WORKING, "dest": INTERRUPTED},
        # A run that stopped half way may have posted some of its lines.
        {"trigger": "withdraw", "source": [NEEDS_CONFIRMATION, *ENDED], "dest": WITHDRAWING},
        {"trigger": "finish", "source": WITHDRAWING, "dest": WITHDRAWN},
    ],
)
