"""One payment and all that belongs to it: loaded, decided on and committed as a whole."""

from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar

from payonce_model.core.calls import (
    CaptureMode,
    ChargeStatus,
    MethodDetails,
    NextAction,
    Observation,
    OperationKind,
    RefundReason,
    Request,
    RetryAdvice,
)
from payonce_model.core.cases import CaseKind
from payonce_model.core.money import Money
from payonce_model.core.policy import DEFAULT_ACCOUNT, ProviderAccount
from payonce_model.core.provenance import Cause
from payonce_model.core.records import Stored, derived_id, evolve
from payonce_model.core.time import Duration, Instant
from payonce_model.lifecycles import DISPUTE, PAYMENT, REFUND
from payonce_model.lifecycles.charge_attempt import AttemptState
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.lifecycles.provider_call import Phase
from payonce_model.lifecycles.refund import RefundState

PROVIDER_UNAVAILABLE = "provider_unavailable"
# Begins the references that we make, which no merchant may take.
OWN_REFERENCES = "payonce:"
# Begins what stands for a customer's id or a reference, where we have only its digest.
DIGEST_OF = f"{OWN_REFERENCES}digest:"
# Begins what stands for the id of a customer who was erased.
TOMBSTONE = f"{OWN_REFERENCES}erased:"
# Begins a saved method's id, and no provider's own token.
METHOD_PREFIX = "mth"


@dataclass(frozen=True)
class Operation:
    """A provider call that is not settled yet. It leaves the record when it is."""

    request: Request
    phase: Phase
    due_at: Instant | None
    resend_until_at: Instant
    key_expires_at: Instant
    attempts: int = 0
    # Sticky: some attempt may have taken effect, or still may.
    unknown: bool = False

    @property
    def kind(self) -> OperationKind:
        return self.request.kind

    @property
    def key(self) -> str:
        return self.request.key

    @property
    def subject(self) -> str:
        """The object that this operation is about."""
        return self.request.refund_id or self.request.payment_id

    @property
    def may_take_effect(self) -> bool:
        return self.unknown or self.phase is Phase.SENT


class PaymentOrigin(StrEnum):
    API = "api"
    IMPORTED = "imported"


class RefundOrigin(StrEnum):
    API = "api"
    REISSUE = "reissue"
    PROVIDER = "provider"


@dataclass(frozen=True)
class Refund:
    noun: ClassVar[str] = "refund"
    lifecycle: ClassVar[object] = REFUND

    id: str
    payment_id: str
    state: RefundState
    amount: int
    currency: str
    origin: RefundOrigin
    created_at: Instant
    updated_at: Instant
    version: int = 0
    reissue_of: str | None = None
    provider_refund_id: str | None = None
    failure_reason: str | None = None
    overdue_at: Instant | None = None
    # Of one that came back: how much of it the merchant then paid some other way.
    paid_elsewhere: int = 0
    # It was asked for in place of one that came back, though it names none.
    pays_debt: bool = False
    reason: RefundReason | None = None

    @property
    def repays_first(self) -> bool:
        """It pays off what is owed, and only the rest of it counts against the capture."""
        return self.origin is not RefundOrigin.API or self.pays_debt


@dataclass(frozen=True)
class Dispute:
    noun: ClassVar[str] = "dispute"
    lifecycle: ClassVar[object] = DISPUTE

    id: str
    payment_id: str
    state: DisputeState
    amount: int
    currency: str
    provider_dispute_id: str
    created_at: Instant
    updated_at: Instant
    version: int = 0
    reason: str | None = None
    fee: Money | None = None
    overdue_at: Instant | None = None
    # Of one that was lost: how many refunds the payment had by then, and how much it has paid in
    # place of those that came back.
    earlier_refunds: int = 0
    debt_paid: int = 0
    evidence_due_at: Instant | None = None


@dataclass(frozen=True)
class Stop:
    """We have stopped trying to charge; the payment ends this way once no money can move."""

    trigger: str
    reason: str


@dataclass(frozen=True)
class UnverifiedObservation:
    """An observation that waits for a look-up before it is believed."""

    seen: Observation
    overdue_at: Instant | None


@dataclass(frozen=True)
class Suspense:
    """Money that the provider moved and that the payment does not explain."""

    subject: str
    currency: str
    received: int = 0
    returned: int = 0
    # False while it rests on a signed event alone, which no look-up has borne out.
    listed: bool = True
    # Set if it is not at the payment's own account.
    account: str | None = None


@dataclass(frozen=True)
class CaseRef:
    """A case, as its payment remembers it, so that it is not raised twice."""

    case_id: str
    kind: CaseKind
    subject: str
    resolved: bool = False
    # What its summary says is owed, where that is less than the whole of a returned refund.
    amount: int | None = None
    # Of a failure that may yet be put right: when the provider says that it happened.
    failed_at: Instant | None = None


@dataclass(frozen=True)
class Release:
    """A hold that will never be captured, and is being canceled for the customer's sake."""

    account: str
    charge_id: str
    # None once it is over. It is kept, so that old news of the hold starts nothing.
    due_at: Instant | None
    give_up_at: Instant | None
    attempts: int = 0
    # False while the hold is only feared, because a request for it went unanswered.
    is_seen: bool = False


@dataclass(frozen=True)
class Fallback:
    """Another way to pay, for when the one before it meets an outage."""

    provider_account: str
    payment_method: str | None = None
    provider_customer_id: str | None = None
    # It may have been used in time that a restore lost, so it is not used now.
    is_lost: bool = False


@dataclass(frozen=True)
class PaymentParams:
    """What the merchant asked for. Only the way to pay changes, and only by a failover."""

    amount: int
    currency: str
    customer_id: str
    reference: str | None = None
    description: str | None = None
    metadata: tuple[tuple[str, str], ...] = ()
    payment_method: str | None = None
    return_url: str | None = None
    capture: CaptureMode = CaptureMode.AUTOMATIC
    # Whatever follows this payment in the same commits, such as an order. Opaque here.
    owner_id: str | None = None
    # The customer is not there, and the method is one that the provider has saved for them.
    off_session: bool = False
    provider_customer_id: str | None = None
    save_method: bool = False
    # The saved method for which `payment_method` is the provider's token.
    saved_method_id: str | None = None
    # The link at which the customer made it. Opaque here.
    link_id: str | None = None
    # None leaves it to the saved method, or else to the account that takes new payments.
    provider_account: str | None = None
    # Those that have not been tried, and may still be.
    fallbacks: tuple[Fallback, ...] = ()

    def by(self, way: Fallback) -> "PaymentParams":
        return evolve(
            self,
            provider_account=way.provider_account,
            payment_method=way.payment_method,
            provider_customer_id=way.provider_customer_id,
            saved_method_id=None,
        )


@dataclass(frozen=True)
class ChargeAttempt:
    """One try to charge the customer, and what its provider has said of the charge."""

    account: ProviderAccount
    state: AttemptState = AttemptState.OPEN
    charge_id: str | None = None
    settlement_id: str | None = None
    status: ChargeStatus | None = None
    # Its charge can only hold money, which stays the customer's until we capture it.
    holds_first: bool = False
    # Set if it ended while the payment went on.
    failure_reason: str | None = None


@dataclass(frozen=True)
class Payment(Stored):
    noun = "payment"
    lifecycle = PAYMENT

    id: str
    params: PaymentParams
    state: PaymentState
    created_at: Instant
    updated_at: Instant
    # Only the last can be open.
    attempts: tuple[ChargeAttempt, ...]
    # It counts the changes that a merchant can see, each of which has one event.
    version: int = 0
    failure_reason: str | None = None
    next_action: NextAction | None = None
    # The customer went to 3-D Secure, and `confirm` has not been called since.
    awaits_return: bool = False
    amount_captured: int = 0
    amount_refunded: int = 0
    # Paid back some other way, in place of a refund that failed. The books do not show it.
    refunded_elsewhere: int = 0
    # Of `amount_owed`: what a chargeback or a payment elsewhere has taken off the books.
    amount_cleared: int = 0
    fee: Money | None = None
    # Set while the capture has no fee yet: look-ups go on until then.
    fee_wanted_until_at: Instant | None = None
    refunds: tuple[Refund, ...] = ()
    disputes: tuple[Dispute, ...] = ()
    operations: tuple[Operation, ...] = ()
    keys_issued: int = 0
    stop: Stop | None = None
    fence_at: Instant | None = None
    look_up_at: Instant | None = None
    look_up_interval: Duration = 0
    unverified: tuple[UnverifiedObservation, ...] = ()
    suspense: tuple[Suspense, ...] = ()
    cases: tuple[CaseRef, ...] = ()
    cases_opened: int = 0
    origin: PaymentOrigin | None = None  # None is `api`, and takes no room in the record
    method: MethodDetails | None = None
    advice: RetryAdvice | None = None
    releases: tuple[Release, ...] = ()
    # Where a failure may not be final: when the capture and each refund last succeeded, by the
    # provider's id and clock.
    successes: tuple[tuple[str, Instant], ...] = ()
    # For the provenance of each charge, and kept only while another may be made.
    terms: tuple[str, ...] = ()
    cause: Cause | None = None
    # Each `method` that was replaced, with the last version that had it. Older events show it.
    earlier_methods: tuple[tuple[int, MethodDetails], ...] = ()

    def as_of(self, version: int) -> "Payment":
        """With the method that it had at that version."""
        had = next((method for last, method in self.earlier_methods if version <= last), None)
        return evolve(self, method=had) if had else self

    @property
    def is_erased(self) -> bool:
        return self.params.customer_id.startswith(TOMBSTONE)

    @property
    def amount(self) -> int:
        return self.params.amount

    @property
    def currency(self) -> str:
        return self.params.currency

    @property
    def account(self) -> ProviderAccount:
        return self.attempts[-1].account

    @property
    def provider_charge_id(self) -> str | None:
        return self.attempts[-1].charge_id

    @property
    def settlement_id(self) -> str | None:
        return self.attempts[-1].settlement_id

    @property
    def charge_status(self) -> ChargeStatus | None:
        return self.attempts[-1].status

    @property
    def is_between_attempts(self) -> bool:
        """Its last attempt has ended, and it has yet to fail over or to end."""
        return self.attempts[-1].state is AttemptState.ENDED and self.is_open

    def key_at(self, account: str) -> str:
        """What its provider keys begin with. Two accounts at one provider may share their keys."""
        return self.id if account == DEFAULT_ACCOUNT else f"{self.id}:{account}"

    def release(self, account: str, charge_id: str | None) -> Release | None:
        wanted = account, charge_id
        return next((r for r in self.releases if (r.account, r.charge_id) == wanted), None)

    @property
    def states(self) -> tuple[str, ...]:
        return (self.state, *(child.state for child in self.refunds + self.disputes))

    @property
    def is_ended(self) -> bool:
        return self.state in (PaymentState.FAILED, PaymentState.CANCELED)

    @property
    def is_paid(self) -> bool:
        return self.amount_captured > 0

    @property
    def is_open(self) -> bool:
        return not self.is_paid and not self.is_ended

    @property
    def is_approved(self) -> bool:
        """The bank has taken the money, or is holding it."""
        return self.is_paid or self.state is PaymentState.AUTHORIZED

    @property
    def saved_method_id(self) -> str | None:
        """The saved method that it charged, or that it has saved."""
        if self.params.save_method and self.is_approved and self.method and self.method.token:
            return derived_id(METHOD_PREFIX, self.id)
        return self.params.saved_method_id

    @property
    def may_move_money(self) -> bool:
        """Whether the provider holds a charge that could still pay, or may yet receive one."""
        attempt = self.attempts[-1]
        if attempt.status is ChargeStatus.CANCELED:
            return False
        if attempt.holds_first:
            capture = self.operation(OperationKind.CAPTURE)
            return self.is_paid or bool(capture and capture.may_take_effect)
        charge = self.operation(OperationKind.CHARGE)
        return bool(attempt.charge_id or attempt.status or (charge and charge.may_take_effect))

    @property
    def pending_action(self) -> OperationKind | None:
        if self.stop:
            return OperationKind.CANCEL
        return OperationKind.CAPTURE if self.operation(OperationKind.CAPTURE) else None

    @property
    def amount_paid_back(self) -> int:
        if not self.refunds:
            return 0
        return sum(r.amount for r in self.refunds if r.state is RefundState.SUCCEEDED)

    @property
    def amount_owed(self) -> int:
        """Refunded on paper, and then sent back by the customer's bank."""
        return self.amount_refunded - self.amount_paid_back

    @property
    def amount_not_resent(self) -> int:
        """`amount_owed`, less what was paid some other way."""
        return max(0, self.amount_owed - sum(r.paid_elsewhere for r in self.refunds))

    @property
    def amount_recovered(self) -> int:
        """What chargebacks paid in place of refunds that came back."""
        if not self.disputes:
            return 0
        paid = sum(d.debt_paid for d in self.disputes if d.state is DisputeState.LOST)
        return min(paid, self.amount_not_resent)

    @property
    def amount_outstanding(self) -> int:
        return self.amount_not_resent - self.amount_recovered

    @property
    def amount_paid_elsewhere(self) -> int:
        if not self.refunds:
            return self.refunded_elsewhere
        return self.refunded_elsewhere + sum(r.paid_elsewhere for r in self.refunds)

    @property
    def amount_disputed(self) -> int:
        if not self.disputes:
            return 0
        return sum(d.amount for d in self.disputes if d.state is DisputeState.OPEN)

    @property
    def amount_charged_back(self) -> int:
        if not self.disputes:
            return 0
        return sum(d.amount for d in self.disputes if d.state is DisputeState.LOST)

    @property
    def net(self) -> int:
        """A returned refund stays in `amount_refunded`, so it is added back once it is cleared."""
        return self._left_on_paper + self.amount_cleared

    @property
    def _left_on_paper(self) -> int:
        return self.amount_captured - self.amount_refunded - self.amount_charged_back

    @property
    def amount_kept(self) -> int:
        """What the customer has not had back, by a refund, a chargeback or some other way."""
        return self._left_on_paper + self.amount_owed - self.amount_paid_elsewhere

    @property
    def debt(self) -> int:
        """What the customer must still be sent for refunds that came back."""
        if not self.amount_refunded:
            return 0
        return max(0, min(self.amount_outstanding, self.amount_kept))

    @property
    def amount_earned(self) -> int:
        """What the customer has not had back and is not owed. It can be negative."""
        return self._left_on_paper + self.amount_recovered - self.refunded_elsewhere

    @property
    def amount_refundable(self) -> int:
        left = self.amount_earned
        if not self.refunds:
            return max(0, left)
        reserved = self.amount_reserved(RefundOrigin.API, RefundOrigin.PROVIDER)
        # A reissue counts against the capture once another refund has paid off what was owed.
        beyond_owed = max(0, self.amount_reserved(RefundOrigin.REISSUE) - self.amount_outstanding)
        return max(0, left - reserved - beyond_owed)

    def amount_reserved(self, *origins: RefundOrigin) -> int:
        pending = (r for r in self.refunds if r.state is RefundState.PENDING)
        return sum(r.amount for r in pending if r.origin in origins)

    def operation(self, kind: OperationKind) -> Operation | None:
        for operation in self.operations:
            if operation.request.kind is kind:
                return operation
        return None

    def operation_by_key(self, key: str) -> Operation | None:
        return next((op for op in self.operations if op.key == key), None)

    def refund(self, refund_id: str | None) -> Refund | None:
        return next((refund for refund in self.refunds if refund.id == refund_id), None)

    def child(self, child_id: str) -> Refund | Dispute:
        return next(child for child in self.refunds + self.disputes if child.id == child_id)

    def case(self, kind: CaseKind, subject: str) -> CaseRef | None:
        return next((c for c in self.cases if c.kind is kind and c.subject == subject), None)


@dataclass(frozen=True)
class Mismatch:
    """Why an observation cannot be true of the payment as we hold it."""

    kind: CaseKind
    reason: str
    # What the observation says came in and went out, where the books hold none of it yet.
    received: int = 0
    returned: int = 0


def other_amount(expected: Money, received: int = 0, returned: int = 0) -> Mismatch:
    return Mismatch(CaseKind.AMOUNT_MISMATCH, f"we hold {expected}", received, returned)
