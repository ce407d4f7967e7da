"""The phases of a provider call, from when it is decided on until its outcome is known.

Only `send` lets a request leave, and only a call that is waiting can be sent. It is `sent` from the
commit before the request until an answer or its deadline, so no two workers send it at once.
"""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class Phase(StrEnum):
    WAITING = "waiting"  # to be sent at `due_at`
    SENT = "sent"  # a request is out, until `due_at`
    PARKED = "parked"  # not to be sent; a case opens at `due_at`


WAITING = Phase.WAITING
SENT = Phase.SENT
PARKED = Phase.PARKED

PROVIDER_CALL = Lifecycle(
    "provider_call",
    stages=[[WAITING, SENT, PARKED]],
    entries=[WAITING],
    transitions=[
        {"trigger": "send", "source": WAITING, "dest": SENT},
        {"trigger": "wait", "source": [SENT, PARKED], "dest": WAITING},
        {"trigger": "park", "source": [WAITING, SENT], "dest": PARKED},
    ],
)
