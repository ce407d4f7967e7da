"""Every edge that any object can take. No state changes anywhere else."""

from typing import Any

from payonce_model.lifecycles.approval import APPROVAL
from payonce_model.lifecycles.budget import BUDGET
from payonce_model.lifecycles.cancellation import CANCELLATION
from payonce_model.lifecycles.case import CASE
from payonce_model.lifecycles.catalog import CATALOG
from payonce_model.lifecycles.charge_attempt import CHARGE_ATTEMPT
from payonce_model.lifecycles.delivery import DELIVERY
from payonce_model.lifecycles.dispute import DISPUTE
from payonce_model.lifecycles.endpoint import ENDPOINT
from payonce_model.lifecycles.fulfilment import FULFILMENT
from payonce_model.lifecycles.lifecycle import Lifecycle
from payonce_model.lifecycles.order import ORDER
from payonce_model.lifecycles.order_return import RETURN
from payonce_model.lifecycles.payment import PAYMENT
from payonce_model.lifecycles.payment_link import PAYMENT_LINK
from payonce_model.lifecycles.payout import PAYOUT
from payonce_model.lifecycles.price import PRICE
from payonce_model.lifecycles.promotion import PROMOTION
from payonce_model.lifecycles.provider_call import PROVIDER_CALL
from payonce_model.lifecycles.reconciliation_run import RUN
from payonce_model.lifecycles.recovery import RECOVERY
from payonce_model.lifecycles.refund import REFUND
from payonce_model.lifecycles.renewal import RENEWAL
from payonce_model.lifecycles.reservation import RESERVATION
from payonce_model.lifecycles.saved_method import SAVED_METHOD
from payonce_model.lifecycles.subscription import SUBSCRIPTION
from payonce_model.lifecycles.wallet import WALLET

__all__ = ["DISPUTE", "LIFECYCLES", "PAYMENT", "PAYOUT", "REFUND"]

LIFECYCLES: tuple[Lifecycle[Any], ...] = (
    PAYMENT,
    PROVIDER_CALL,
    CHARGE_ATTEMPT,
    REFUND,
    DISPUTE,
    PAYMENT_LINK,
    SAVED_METHOD,
    CASE,
    RECOVERY,
    PAYOUT,
    RUN,
    ENDPOINT,
    DELIVERY,
    PRICE,
    PROMOTION,
    WALLET,
    ORDER,
    APPROVAL,
    FULFILMENT,
    CANCELLATION,
    RETURN,
    SUBSCRIPTION,
    RENEWAL,
    BUDGET,
    RESERVATION,
    CATALOG,
)
