"""The approval lifecycle. A checkout uses its approval up, whether or not it then succeeds."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class ApprovalState(StrEnum):
    GIVEN = "given"
    USED = "used"


GIVEN = ApprovalState.GIVEN
USED = ApprovalState.USED

APPROVAL = Lifecycle(
    "approval",
    stages=[[GIVEN], [USED]],
    entries=[GIVEN],
    transitions=[
        {"trigger": "use", "source": GIVEN, "dest": USED},
    ],
)
