"""The wallet lifecycle."""

from enum import StrEnum

from payonce_model.lifecycles.lifecycle import Lifecycle


class WalletState(StrEnum):
    ACTIVE = "active"
    EXPIRED = "expired"


ACTIVE = WalletState.ACTIVE
EXPIRED = WalletState.EXPIRED

WALLET = Lifecycle(
    "wallet",
    stages=[[ACTIVE], [EXPIRED]],
    entries=[ACTIVE],
    transitions=[
        {"trigger": "expire", "source": ACTIVE, "dest": EXPIRED},
    ],
)
