"""A payment link, and the secret address that leads to it."""

from dataclasses import dataclass, field
from enum import StrEnum

from payonce_model.core.calls import CaptureMode
from payonce_model.core.provenance import Install
from payonce_model.core.records import Record, derived_id
from payonce_model.core.time import DAY, MINUTE, Instant
from payonce_model.lifecycles.payment_link import OPEN, PAYMENT_LINK, LinkState

DEFAULT_LIFETIME = DAY
LONGEST_LIFETIME = 90 * DAY
# Against card testing: a few tries at once, then slow ones, then none.
PROMPT_ATTEMPTS = 5
MAX_ATTEMPTS = 10
PAUSE = MINUTE
# How often the page may ask the provider about one attempt. Look-ups go on without it.
MAX_CHECKS = 10


class Purpose(StrEnum):
    PAYMENT = "payment"
    ORDER = "order"
    RENEWAL = "renewal"
    SAVE_METHOD = "save_method"


class ExpiryReason(StrEnum):
    TIMED_OUT = "timed_out"
    REQUESTED = "requested"
    TOO_MANY_ATTEMPTS = "too_many_attempts"
    # Its order, renewal or subscription has been paid some other way, changed or ended.
    NOT_PAYABLE = "not_payable"


@dataclass(frozen=True, kw_only=True)
class PaymentLink(Record):
    """Its parent, if it has one, is the order, renewal or subscription that it is for."""

    noun = "payment_link"
    lifecycle = PAYMENT_LINK

    state: LinkState = OPEN
    # With the install's secret it gives the address, which is stored nowhere in the link.
    seed: str = field(repr=False)
    purpose: Purpose
    customer_id: str
    amount: int | None = None
    currency: str | None = None
    reference: str | None = None
    description: str | None = None
    metadata: tuple[tuple[str, str], ...] = ()
    capture: CaptureMode = CaptureMode.AUTOMATIC
    save_method: bool = False
    # The shop's page, to which the customer goes back.
    return_url: str | None = None
    # The renewal that was due when this link gave its subscription a method.
    due_renewal_id: str | None = None
    locale: str | None = None
    order_revision: int | None = None
    # It gets the method that is saved here.
    subscription_id: str | None = None
    expires_at: Instant
    expiry_reason: ExpiryReason | None = None
    attempts: int = 0
    # The one payment, or method being saved, that has no outcome yet. It blocks every other.
    open_attempt_id: str | None = None
    # Those that have met an outage or a technical refusal here, the latest last.
    failed_accounts: tuple[str, ...] = ()
    # No attempt has begun since the latest of them failed.
    has_just_failed: bool = False
    # Each attempt that then went to another account: the one left, and the one tried.
    failovers: tuple[tuple[str, str], ...] = ()
    # The rest are of the latest attempt.
    attempted_at: Instant | None = None
    checks: int = 0
    payment_id: str | None = None
    saved_method_id: str | None = None
    failure_reason: str | None = None

    @property
    def next_attempt_at(self) -> Instant:
        if self.attempted_at and self.attempts >= PROMPT_ATTEMPTS:
            return self.attempted_at + PAUSE
        return 0

    def attempt_id(self, prefix: str, number: int) -> str:
        """It is the provider's key too, so an attempt that a restore lost is not made twice."""
        return derived_id(prefix, self.id, number)


def address_of(install: Install, seed: str) -> str:
    """128 bits."""
    return "".join(install.digest("payment link", half, seed)[:16] for half in "12")


def link_id_at(address: str) -> str:
    """A digest, so the id tells nothing of the address."""
    return derived_id("plink", address)
