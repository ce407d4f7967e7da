"""The reservation lifecycle, from a call's estimate to its reported usage."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class ReservationState(StrEnum):
    HELD = "held"
    EXPIRED = "expired"
    SETTLED = "settled"


HELD = ReservationState.HELD
EXPIRED = ReservationState.EXPIRED
SETTLED = ReservationState.SETTLED

RESERVATION = Lifecycle(
    "reservation",
    stages=[[HELD], [EXPIRED], [SETTLED]],
    entries=[HELD],
    transitions=[
        {"trigger": "expire", "source": HELD, "dest": EXPIRED},
        # A call that outlived its reservation has still been made.
        {"trigger": "settle", "source": [HELD, EXPIRED], "dest": SETTLED},
    ],
)
