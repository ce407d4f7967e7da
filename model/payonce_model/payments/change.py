"""The result of a decision. The store writes all of it or none."""

from dataclasses import dataclass

from payonce_model.core.calls import Call, Outcome, Report
from payonce_model.core.cases import Case, Resolution
from payonce_model.core.ledger import Posting
from payonce_model.core.records import AuditEntry
from payonce_model.payments.records import Dispute, Payment, Refund
from payonce_model.payments.risk import Customer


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
