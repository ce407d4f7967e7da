"""The dispute lifecycle. An inquiry holds no money; an open dispute does; a lost one took it."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class DisputeState(StrEnum):
    INQUIRY = "inquiry"
    OPEN = "open"
    WON = "won"
    LOST = "lost"
    OVERTURNED = "overturned"


INQUIRY = DisputeState.INQUIRY
OPEN = DisputeState.OPEN
WON = DisputeState.WON
LOST = DisputeState.LOST
OVERTURNED = DisputeState.OVERTURNED

DISPUTE = Lifecycle(
    "dispute",
    stages=[[INQUIRY], [OPEN], [WON, LOST], [OVERTURNED]],
    # Most disputes begin without an inquiry.
    entries=[INQUIRY, OPEN],
    transitions=[
        {"trigger": "escalate", "source": INQUIRY, "dest": OPEN},
        {"trigger": "drop", "source": INQUIRY, "dest": WON},
        {"trigger": "win", "source": OPEN, "dest": WON},
        {"trigger": "lose", "source": OPEN, "dest": LOST},
        # An issuer can change its mind after the dispute has closed.
        {"trigger": "overturn", "source": LOST, "dest": OVERTURNED},
    ],
)
