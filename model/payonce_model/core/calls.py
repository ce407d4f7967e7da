"""The provider's side: what it reports, what we ask of it, and the ways it can answer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypeAlias

from payonce_model.core.money import Money
from payonce_model.core.policy import DEFAULT_ACCOUNT
from payonce_model.core.provenance import Provenance
from payonce_model.core.time import Duration, Instant
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.refund import RefundState


class Outcome(StrEnum):
    """What came of a webhook."""

    APPLIED = "applied"
    NO_OP = "no_op"
    DUPLICATE = "duplicate"
    IGNORED_OUT_OF_ORDER = "ignored_out_of_order"
    UNKNOWN_PAYMENT = "unknown_payment"
    AMOUNT_MISMATCH = "amount_mismatch"
    CONFLICT = "conflict"
    UNHANDLED_TYPE = "unhandled_type"


class ChargeStatus(StrEnum):
    CREATED = "created"  # the first of two steps: it exists, and nobody has asked it to pay
    PENDING = "pending"
    REQUIRES_ACTION = "requires_action"
    AUTHORIZED = "authorized"
    CAPTURED = "captured"
    REFUNDED = "refunded"  # captured, then refunded in full by refunds that are not named
    DECLINED = "declined"
    CANCELED = "canceled"


# The API shows it as it is. Without slots, msgspec would leave out a field that was not stored.
@dataclass(frozen=True, slots=True)
class NextAction:
    """What the customer's browser needs to finish 3-D Secure."""

    type: str
    # Where there is a secret, the URL may hold it too.
    url: str | None = field(default=None, repr=False)
    client_secret: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class MethodDetails:
    """What a customer would know a payment method by."""

    type: str
    brand: str | None = None
    last4: str | None = None
    exp_month: int | None = None
    exp_year: int | None = None
    # The provider's id for it, with which it can be charged again if it was saved.
    token: str | None = None


@dataclass(frozen=True)
class RetryAdvice:
    """What a decline says about charging the same method again."""

    # It must not be tried again unattended.
    needs_customer: bool = False
    # Otherwise: not before this long after the decline.
    wait: Duration = 0


class Observation(ABC):
    payment_id: str | None
    charge_id: str | None
    status: StrEnum
    amount: int
    currency: str
    # When its money last moved, where the provider says. Two reports of one fact may differ in it.
    occurred_at: Instant | None

    @property
    @abstractmethod
    def subject(self) -> str:
        """The provider's id for the object."""

    def __str__(self) -> str:
        noun = type(self).__name__.removesuffix("Seen").lower()
        return f"{noun} {self.subject} of {Money(self.amount, self.currency)} is {self.status}"


@dataclass(frozen=True)
class ChargeSeen(Observation):
    payment_id: str | None
    # None only when a one-step provider confirms a fence on a charge that it never received.
    charge_id: str | None
    status: ChargeStatus
    amount: int
    currency: str
    amount_captured: int | None = None
    amount_refunded: int = 0
    # Why it was declined or canceled. Of a hold: why its capture was refused for good.
    failure_reason: str | None = None
    next_action: NextAction | None = None
    fee: Money | None = None
    # What settlement lines call the captured charge, where that is not `charge_id`.
    settlement_id: str | None = None
    occurred_at: Instant | None = field(default=None, compare=False)
    # Not every report of one fact has these.
    method: MethodDetails | None = field(default=None, compare=False)
    advice: RetryAdvice | None = field(default=None, compare=False)
    # The customer has done their part, and it goes no further until it is confirmed.
    is_approved: bool = False

    @property
    def subject(self) -> str:
        return self.charge_id or "no charge"

    @property
    def is_captured(self) -> bool:
        return self.status in (ChargeStatus.CAPTURED, ChargeStatus.REFUNDED)

    @property
    def taken(self) -> int:
        """What it says came in. Not every report has every amount."""
        return (self.amount_captured or self.amount) if self.is_captured else 0

    @property
    def given_back(self) -> int:
        return self.taken if self.status is ChargeStatus.REFUNDED else self.amount_refunded


@dataclass(frozen=True)
class RefundSeen(Observation):
    payment_id: str | None
    charge_id: str
    provider_refund_id: str
    # Ours, echoed by the provider. None for a refund that was made there without us.
    refund_id: str | None
    status: RefundState
    amount: int
    currency: str
    failure_reason: str | None = None
    # Orders a listing's refunds by when each was made or, if it has, came back. A refund made at
    # the provider pays off a return only if it came after it.
    sequence: int = 0
    occurred_at: Instant | None = field(default=None, compare=False)
    provenance: Provenance | None = field(default=None, compare=False)

    @property
    def subject(self) -> str:
        return self.provider_refund_id


@dataclass(frozen=True)
class DisputeSeen(Observation):
    payment_id: str | None
    charge_id: str
    provider_dispute_id: str
    status: DisputeState
    amount: int
    currency: str
    reason: str | None = None
    fee: Money | None = None  # all that the dispute has cost so far
    occurred_at: Instant | None = field(default=None, compare=False)
    evidence_due_at: Instant | None = field(default=None, compare=False)
    # A loss that takes nothing by itself. After a win, the provider takes it by another dispute.
    is_ruling: bool = False
    # The provider's id of a refund that is this same money, where it shows a loss both ways.
    reversal_id: str | None = None

    @property
    def subject(self) -> str:
        return self.provider_dispute_id


@dataclass(frozen=True)
class Unrecognized:
    """A charge, refund or dispute in a status that the adapter does not know.

    It is no Observation, so no rule about money can be applied to it by mistake.
    """

    payment_id: str | None
    charge_id: str
    subject: str
    saying: str

    def __str__(self) -> str:
        return self.saying


Report: TypeAlias = Observation | Unrecognized


@dataclass(frozen=True)
class FailedForNow:
    """A capture or a refund has failed, and the provider may yet put that right by itself."""

    payment_id: str | None
    charge_id: str
    provider_refund_id: str | None  # None for the capture
    reason: str
    occurred_at: Instant | None = None

    @property
    def subject(self) -> str:
        return self.provider_refund_id or self.charge_id

    def __str__(self) -> str:
        what = "refund" if self.provider_refund_id else "the capture of"
        return f"{what} {self.subject} has failed ({self.reason})"


Notice: TypeAlias = Report | FailedForNow


class SetupStatus(StrEnum):
    PENDING = "pending"
    REQUIRES_ACTION = "requires_action"
    SUCCEEDED = "succeeded"
    DECLINED = "declined"


@dataclass(frozen=True)
class SetupSeen:
    """What came of saving a method without a payment."""

    id: str | None  # None if the provider refused to begin
    status: SetupStatus
    method: MethodDetails | None = None
    next_action: NextAction | None = None
    failure_reason: str | None = None


class RefundReason(StrEnum):
    REQUESTED_BY_CUSTOMER = "requested_by_customer"
    DUPLICATE = "duplicate"
    FRAUDULENT = "fraudulent"
    DEFECTIVE = "defective"
    NOT_DELIVERED = "not_delivered"
    GOODWILL = "goodwill"
    OTHER = "other"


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


@dataclass(frozen=True)
class ListedCharge:
    """A charge in a listing, with all that the provider keeps of the requests that made it."""

    seen: ChargeSeen
    created_at: Instant
    capture: CaptureMode = CaptureMode.AUTOMATIC
    provenance: Provenance | None = None
    captured_by: Provenance | None = None
    reference: str | None = None
    description: str | None = None
    payment_method: str | None = None
    provider_customer_id: str | None = None
    # It has had a refund or a dispute.
    has_history: bool = False
    saves_method: bool = False


@dataclass(frozen=True)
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
    # On that request, and on a capture or a refund.
    provenance: Provenance | None = None
    save_method: bool = False
    refund_reason: RefundReason | None = None
    # On a refund: the capture, for a provider that refunds that and not the charge.
    settlement_id: str | None = None
    # On a confirm: what the customer's browser brought back, if the provider needs it.
    action_result: str | None = field(default=None, repr=False)
    # The merchant asked for a hold. Without a fence, `capture` is manual even if they did not.
    is_manual: bool = False


@dataclass(frozen=True)
class Send:
    request: Request
    attempt: int
    deadline_at: Instant
    account: str = DEFAULT_ACCOUNT

    @property
    def payment_id(self) -> str:
        return self.request.payment_id


@dataclass(frozen=True)
class LookUp:
    """Asks for every charge made for the payment or named here, with its refunds and disputes.

    The answer is complete or it is not `Done`. It can settle only the unverified and write off only
    the operations listed here, because only they are certain to be older than the answer.
    """

    payment_id: str
    charge_ids: tuple[str, ...]
    deadline_at: Instant
    unverified: tuple[Observation, ...] = ()
    write_offs: tuple[str, ...] = ()
    # If these have moved on by the time of the answer, it is too old to contradict them.
    states: tuple[str, ...] = ()
    account: str = DEFAULT_ACCOUNT


Call: TypeAlias = Send | LookUp


@dataclass(frozen=True)
class Done:
    observations: tuple[Report, ...]


@dataclass(frozen=True)
class Received:
    """The provider has accepted a capture or a cancel, and will say later what came of it."""

    reason: str = "the provider has received it"


@dataclass(frozen=True)
class NotProcessed:
    """This attempt had no effect, by the provider's contract. It says nothing of earlier ones."""

    reason: str
    # Set where trying again is useless; it becomes the failure reason.
    rejection: str | None = None
    # The provider is limiting requests, and another attempt would meet the same limit until then.
    retry_after: Duration = 0
    # The merchant's account or key is at fault, so other customers' payments will fail as well.
    is_account_fault: bool = False


@dataclass(frozen=True)
class Unknown:
    reason: str


Answer: TypeAlias = Done | Received | NotProcessed | Unknown
