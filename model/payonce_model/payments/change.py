"""The result of a decision. The store writes all of it or none."""

from dataclasses import dataclass
from enum import StrEnum

from payonce_model.effects import AuditEntry, Case, Resolution
from payonce_model.ledger import Posting
from payonce_model.payments.calls import Call
from payonce_model.payments.observations import Report
from payonce_model.payments.records import Dispute, Payment, Refund
from payonce_model.risk import Customer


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


@dataclass(frozen=True, slots=True)
class Event:
    """Tells the merchant of one version of one object."""

    type: str
    object: Payment | Refund | Dispute


@dataclass(frozen=True, slots=True)
class Change:
    payment: Payment
    # False where the payment is as it was loaded, and only its trail grows.
    rewrites_payment: bool
    customer: Customer | None = None
    audit: tuple[AuditEntry, ...] = ()
    postings: tuple[Posting, ...] = ()
    events: tuple[Event, ...] = ()
    cases: tuple[Case, ...] = ()
    resolutions: tuple[Resolution, ...] = ()
    # Whoever commits this Change, and nobody else, then makes this call.
    call: Call | None = None
    # For a webhook, and for each doubt that a look-up has settled.
    outcomes: tuple[tuple[Report, Outcome], ...] = ()
