"""The payment lifecycle.

No edge lowers the stage, and the only cycle is between `processing` and `requires_action`.
`failed` and `canceled` promise that no money moved and none can, so their guard asks for more
than an error: the provider's own outcome, a confirmed fence, or a request that never arrived.
"""

from enum import StrEnum
from typing import Protocol

from payonce_model.lifecycles.lifecycle import Lifecycle


class PaymentState(StrEnum):
    CREATED = "created"
    PROCESSING = "processing"
    REQUIRES_ACTION = "requires_action"
    AUTHORIZED = "authorized"
    SUCCEEDED = "succeeded"
    PARTIALLY_REFUNDED = "partially_refunded"
    REFUNDED = "refunded"
    FAILED = "failed"
    CANCELED = "canceled"


class Facts(Protocol):
    @property
    def amount(self) -> int: ...
    @property
    def amount_captured(self) -> int: ...
    @property
    def amount_refunded(self) -> int: ...
    @property
    def may_move_money(self) -> bool: ...


def nothing_captured(payment: Facts) -> bool:
    return payment.amount_captured == 0 and payment.amount_refunded == 0


def no_money_can_move(payment: Facts) -> bool:
    return nothing_captured(payment) and not payment.may_move_money


def captured_within_amount(payment: Facts) -> bool:
    return 0 == payment.amount_refunded < payment.amount_captured <= payment.amount


def part_refunded(payment: Facts) -> bool:
    return 0 < payment.amount_refunded < payment.amount_captured <= payment.amount


def all_refunded(payment: Facts) -> bool:
    return 0 < payment.amount_refunded == payment.amount_captured <= payment.amount


CREATED = PaymentState.CREATED
PROCESSING = PaymentState.PROCESSING
REQUIRES_ACTION = PaymentState.REQUIRES_ACTION
AUTHORIZED = PaymentState.AUTHORIZED
SUCCEEDED = PaymentState.SUCCEEDED
PARTIALLY_REFUNDED = PaymentState.PARTIALLY_REFUNDED
REFUNDED = PaymentState.REFUNDED
FAILED = PaymentState.FAILED
CANCELED = PaymentState.CANCELED

# fmt: off
PAYMENT = Lifecycle(
    "payment",
    stages=[
        [CREATED], [PROCESSING, REQUIRES_ACTION], [AUTHORIZED],
        [SUCCEEDED, FAILED, CANCELED], [PARTIALLY_REFUNDED], [REFUNDED],
    ],
    entries=[CREATED],
    transitions=[
        {"trigger": "submit", "source": CREATED,
         "dest": PROCESSING, "conditions": nothing_captured},
        {"trigger": "challenge", "source": PROCESSING,
         "dest": REQUIRES_ACTION, "conditions": nothing_captured},
        {"trigger": "resume", "source": REQUIRES_ACTION,
         "dest": PROCESSING, "conditions": nothing_captured},
        {"trigger": "authorize", "source": [PROCESSING, REQUIRES_ACTION],
         "dest": AUTHORIZED, "conditions": nothing_captured},
        {"trigger": "capture", "source": [PROCESSING, REQUIRES_ACTION, AUTHORIZED],
         "dest": SUCCEEDED, "conditions": captured_within_amount},
        {"trigger": "refund_part", "source": SUCCEEDED,
         "dest": PARTIALLY_REFUNDED, "conditions": part_refunded},
        {"trigger": "refund_all", "source": [SUCCEEDED, PARTIALLY_REFUNDED],
         "dest": REFUNDED, "conditions": all_refunded},
        {"trigger": "fail", "source": [CREATED, PROCESSING, REQUIRES_ACTION],
         "dest": FAILED, "conditions": no_money_can_move},
        {"trigger": "cancel", "source": [PROCESSING, REQUIRES_ACTION, AUTHORIZED],
         "dest": CANCELED, "conditions": no_money_can_move},
    ],
)
# fmt: on
