"""The payment link lifecycle. A link is `open` through any number of declines."""

from enum import StrEnum
from typing import Protocol

from payonce_model.lifecycles.lifecycle import Lifecycle


class LinkState(StrEnum):
    OPEN = "open"
    EXPIRED = "expired"
    COMPLETED = "completed"


class Facts(Protocol):
    @property
    def open_attempt_id(self) -> str | None: ...


def no_attempt_is_open(link: Facts) -> bool:
    return link.open_attempt_id is None


OPEN = LinkState.OPEN
EXPIRED = LinkState.EXPIRED
COMPLETED = LinkState.COMPLETED

PAYMENT_LINK = Lifecycle(
    "payment_link",
    stages=[[OPEN], [EXPIRED], [COMPLETED]],
    entries=[OPEN],
    transitions=[
        {"trigger": "complete", "source": OPEN, "dest": COMPLETED},
        {"trigger": "expire", "source": OPEN, "dest": EXPIRED, "conditions": no_attempt_is_open},
        # Only after a restore, which lost the payment that had completed it.
        {"trigger": "find_paid", "source": EXPIRED, "dest": COMPLETED},
    ],
)
