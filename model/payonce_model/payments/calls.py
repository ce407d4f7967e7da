"""What we ask of a provider, and the three ways in which it can answer."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias

from payonce_model.instants import Duration, Instant
from payonce_model.payments.observations import Observation, Report


class OperationKind(StrEnum):
    CREATE = "create"  # two-step providers only; moves no money
    CHARGE = "charge"
    CONFIRM = "confirm"  # the customer is back from 3-D Secure
    CAPTURE = "capture"
    CANCEL = "cancel"  # the fence
    REFUND = "refund"


class CaptureMode(StrEnum):
    AUTOMATIC = "automatic"
    MANUAL = "manual"


@dataclass(frozen=True, slots=True)
class Request:
    """Frozen when its operation starts: every attempt sends exactly this."""

    kind: OperationKind
    key: str
    payment_id: str
    amount: int
    currency: str
    charge_id: str | None = None
    refund_id: str | None = None
    capture: CaptureMode = CaptureMode.AUTOMATIC
    payment_method: str | None = None
    return_url: str | None = None
    off_session: bool = False
    provider_customer_id: str | None = None
    # For the provider's dashboard, and only on the request that makes the charge there.
    reference: str | None = None
    description: str | None = None
    metadata: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True, slots=True)
class Send:
    request: Request
    attempt: int
    deadline_at: Instant


@dataclass(frozen=True, slots=True)
class LookUp:
    """Asks for every charge made for the payment or named here, with its refunds and disputes.

    The answer is complete or it is not `Done`. It can settle only the doubts and write off only
    the operations listed here, because only they are certain to be older than the answer.
    """

    payment_id: str
    charge_ids: tuple[str, ...]
    deadline_at: Instant
    doubts: tuple[Observation, ...] = ()
    write_offs: tuple[str, ...] = ()
    # If these have moved on by the time of the answer, it is too old to contradict them.
    states: tuple[str, ...] = ()


Call: TypeAlias = Send | LookUp


@dataclass(frozen=True, slots=True)
class Done:
    observations: tuple[Report, ...]


@dataclass(frozen=True, slots=True)
class NotProcessed:
    """This attempt had no effect, by the provider's contract. It says nothing of earlier ones."""

    reason: str
    # Set where trying again is useless; it becomes the failure reason.
    rejection: str | None = None
    # The provider is limiting requests, and another attempt would meet the same limit until then.
    retry_after: Duration = 0
    # The merchant's account or key is at fault, so other customers' payments will fail as well.
    is_account_fault: bool = False


@dataclass(frozen=True, slots=True)
class Unknown:
    reason: str


Answer: TypeAlias = Done | NotProcessed | Unknown
