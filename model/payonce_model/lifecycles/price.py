"""The price lifecycle, from the merchant's list price to what customers were once charged."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class PriceState(StrEnum):
    LISTED = "listed"
    TO_RECOMPUTE = "to_recompute"
    STAGED = "staged"
    LIVE = "live"
    WITHDRAWN = "withdrawn"
    HISTORY = "history"


LISTED = PriceState.LISTED
TO_RECOMPUTE = PriceState.TO_RECOMPUTE
STAGED = PriceState.STAGED
LIVE = PriceState.LIVE
WITHDRAWN = PriceState.WITHDRAWN
HISTORY = PriceState.HISTORY

PRICE = Lifecycle(
    "price",
    stages=[[LISTED], [TO_RECOMPUTE], [STAGED], [LIVE, WITHDRAWN], [HISTORY]],
    entries=[LISTED],
    transitions=[
        {"trigger": "queue", "source": LISTED, "dest": TO_RECOMPUTE},
        {"trigger": "stage", "source": TO_RECOMPUTE, "dest": STAGED},
        {"trigger": "publish", "source": STAGED, "dest": LIVE},
        {"trigger": "withdraw", "source": STAGED, "dest": WITHDRAWN},
        {"trigger": "replace", "source": LIVE, "dest": HISTORY},
    ],
)
