"""Every edge that any object can take. No state changes anywhere else."""

from typing import Any

from payonce_model.lifecycles.dispute import DISPUTE
from payonce_model.lifecycles.lifecycle import Lifecycle
from payonce_model.lifecycles.payment import PAYMENT
from payonce_model.lifecycles.payout import PAYOUT
from payonce_model.lifecycles.refund import REFUND

__all__ = ["DISPUTE", "LIFECYCLES", "PAYMENT", "PAYOUT", "REFUND"]

LIFECYCLES: tuple[Lifecycle[Any], ...] = (PAYMENT, REFUND, DISPUTE, PAYOUT)
