"""The lifecycle of a reconciliation run. Running the same files again is a new run."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class RunState(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    FAILED = "failed"
    INTERRUPTED = "interrupted"


RUNNING = RunState.RUNNING
FINISHED = RunState.FINISHED
FAILED = RunState.FAILED
INTERRUPTED = RunState.INTERRUPTED

RUN = Lifecycle(
    "reconciliation",
    stages=[[RUNNING], [FINISHED, FAILED, INTERRUPTED]],
    entries=[RUNNING],
    transitions=[
        {"trigger": "finish", "source": RUNNING, "dest": FINISHED},
        {"trigger": "fail", "source": RUNNING, "dest": FAILED},
        # A killed process cannot say so. Whoever reads a run that has gone silent takes this step.
        {"trigger": "interrupt", "source": RUNNING, "dest": INTERRUPTED},
    ],
)
