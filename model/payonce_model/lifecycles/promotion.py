"""The promotion lifecycle. Being used up is no state, since a failed checkout frees a use."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class PromotionState(StrEnum):
    ACTIVE = "active"
    ENDED = "ended"


ACTIVE = PromotionState.ACTIVE
ENDED = PromotionState.ENDED

PROMOTION = Lifecycle(
    "promotion",
    stages=[[ACTIVE], [ENDED]],
    entries=[ACTIVE],
    transitions=[
        {"trigger": "end", "source": ACTIVE, "dest": ENDED},
    ],
)
