"""Everything that can happen to a payment: a command, word from the provider, or time passing."""

from dataclasses import dataclass, field
from typing import TypeAlias

from payonce_model.core.calls import Answer, Call, Notice, RefundReason, Report
from payonce_model.core.cases import Resolution


@dataclass(frozen=True)
class Confirm:
    action_result: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Capture:
    amount: int | None = None


@dataclass(frozen=True)
class Cancel:
    reason: str = "canceled_by_merchant"


@dataclass(frozen=True)
class Sync:
    pass


@dataclass(frozen=True)
class RequestRefund:
    refund_id: str
    amount: int | None = None  # None refunds all that is left
    # The payment's order asks, for a return or cancellation of its own.
    is_by_owner: bool = False
    reason: RefundReason | None = None


@dataclass(frozen=True)
class Reissue:
    refund_id: str
    returned_refund_id: str


@dataclass(frozen=True)
class RefundedElsewhere:
    """From the payment's owner: the merchant has paid this much back some other way."""

    amount: int


@dataclass(frozen=True)
class Answered:
    call: Call
    answer: Answer


@dataclass(frozen=True)
class Notified:
    """A webhook whose signature has been verified."""

    seen: Notice


@dataclass(frozen=True)
class Listed:
    """Found in a listing of all the account's objects, which may be a moment old."""

    seen: Report


@dataclass(frozen=True)
class Restored:
    """The database has gone back, and what this payment did since may be lost."""


@dataclass(frozen=True)
class Tick:
    pass


Command: TypeAlias = (
    Confirm | Capture | Cancel | Sync | RequestRefund | Reissue | RefundedElsewhere | Resolution
)
Input: TypeAlias = Command | Answered | Notified | Listed | Restored | Tick
