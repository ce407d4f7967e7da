"""What an adapter gives the service. Only `Provider` is needed to take payments."""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple, Protocol, runtime_checkable

from payonce.errors import Problem
from payonce_model.core.amount_limits import AmountLimits
from payonce_model.core.calls import Answer, ListedCharge, Notice, OperationKind, Report, Request
from payonce_model.core.money import Money
from payonce_model.core.policy import Traits
from payonce_model.core.time import Instant


class LineKind(StrEnum):
    CAPTURE = "capture"
    # Plain format only: one row stands for a capture and for its refund in full.
    REFUNDED_CAPTURE = "refunded_capture"
    CAPTURE_FAILURE = "capture_failure"  # a bank debit that was listed while pending has failed
    REFUND = "refund"
    REFUND_RETURN = "refund_return"
    CHARGEBACK = "chargeback"
    CHARGEBACK_REVERSAL = "chargeback_reversal"
    FEE = "fee"
    RESERVE = "reserve"
    PAYOUT = "payout"
    PAYOUT_RETURN = "payout_return"
    TRANSFER = "transfer"  # a balance carried from one batch to the next
    ADJUSTMENT = "adjustment"  # a known type that belongs to no payment
    UNKNOWN = "unknown"
    # Its currency has no exact amounts here. They are zero, and `type` says what was listed.
    UNREADABLE = "unreadable"


class SettlementLine(NamedTuple):
    """One movement of the merchant's balance, from a provider's API or from a file.

    Amounts are in minor units, and money towards the merchant is positive.
    """

    number: int  # the line in its file
    # A movement has the same id in every download and format, and each time a file repeats it.
    id: str
    kind: LineKind
    type: str  # the provider's own word for it
    currency: str
    gross: int
    fee: int  # cost positive
    net: int
    # What the customer paid or got back, unsigned and in their currency, where the file says.
    amount: int | None
    amount_currency: str | None
    # The provider's ids: the payment (an intent, a PSP reference), its charge where that is
    # another object, and the refund, dispute or payout that this line is about.
    charge_id: str | None = None
    settlement_charge_id: str | None = None
    source_id: str | None = None
    payment_id: str | None = None  # ours
    reference: str | None = None  # the merchant's; it need not be unique
    # The payout that carries this line. For a provider that names batches, the batch.
    payout_id: str | None = None
    # On a payout's own line: what the bank will show.
    bank_text: str | None = None
    # The earliest and latest instants that the file allows: they differ when it states no zone.
    earliest_at: Instant | None = None
    latest_at: Instant | None = None
    adds_up: bool = True
    # The provider's name for the merchant's account.
    account: str | None = None
    # From the tags on the provider's object: the install and the merchant that made it.
    install_id: str | None = None
    merchant_id: str | None = None


@dataclass(frozen=True, slots=True)
class WebhookEvent:
    id: str
    seen: Notice | None  # None for a type that we do not handle, and for a foreign event
    is_foreign: bool = False  # of another mode, account or merchant
    created_at: Instant | None = None  # by the provider's clock
    report_name: str | None = None  # of a settlement report that `Reporting` can fetch


class EventUnread(Problem):
    """A webhook's signature is valid, but the object that it names could not be fetched.

    `to_keep` is the event without its object's contents, which may hold personal data.
    """

    def __init__(self, event_id: str, detail: str, to_keep: bytes) -> None:
        super().__init__(503, "unavailable", detail)
        self.event_id, self.to_keep = event_id, to_keep


class Provider(Protocol):
    """An adapter makes one try at each call. An exception from it counts as Unknown."""

    @property
    def traits(self) -> Traits: ...

    async def send(self, request: Request) -> Answer: ...

    async def look_up(self, payment_id: str, charge_ids: tuple[str, ...]) -> Answer: ...

    async def read_webhook(
        self, body: bytes, headers: Mapping[str, str], now: Instant
    ) -> WebhookEvent | Sequence[WebhookEvent]:
        """Verifies the signature before it believes anything. A bad one raises a Problem."""


@runtime_checkable
class Rereading(Protocol):
    """A provider whose `read_webhook` may raise EventUnread."""

    async def read_event(self, body: bytes) -> WebhookEvent:
        """Reads a body that was verified earlier. It checks no signature, since those expire."""


@runtime_checkable
class Limited(Protocol):
    """A provider that cannot take every request. Each method raises a 400 that names the limit."""

    def check_amount(self, kind: OperationKind, money: Money) -> None: ...

    def amount_limits(self, currency: str) -> AmountLimits:
        """Never raises, since a checkout asks even when wallets pay the whole order."""

    def check_payment_method(self, payment_method: str | None) -> None: ...

    def check_customer(self, provider_customer_id: str | None) -> None: ...


@runtime_checkable
class Redirecting(Protocol):
    """A provider with methods that cannot pay without sending the customer away and back."""

    def needs_return_url(self, payment_method: str | None) -> bool: ...


@runtime_checkable
class Identified(Protocol):
    """A provider whose credentials belong to one of many accounts."""

    async def account_id(self) -> str | None:
        """None if the provider does not say, because it is away or the key may not ask."""

    async def has_charge(self, charge_id: str) -> bool | None:
        """Whether this account holds the charge. None if the provider does not say."""


@runtime_checkable
class Paced(Protocol):
    """A provider that limits an account's requests."""

    async def wait_for_turn(self) -> None:
        """Waits until background work can make a few calls without crowding out customers'."""


@runtime_checkable
class Forgetting(Protocol):
    """A provider that can remove what it was told of a customer."""

    async def forget(self, payment_ids: Sequence[str]) -> None:
        """Keeps their money. Raises a Problem if it must be asked again."""


@runtime_checkable
class Connected(Protocol):
    """A provider that keeps connections of its own."""

    async def close(self) -> None: ...


class UnfitAmount(ValueError):
    """It cannot be written exactly on the other side. The message names the limit."""


class IncompleteListing(Exception):
    """The provider did not give all of a list. The message holds no secret."""


class NotListedYet(Problem):
    """A `Trailing` provider was asked for a period that it has not listed to its end."""

    def __init__(self, listed_until: datetime) -> None:
        detail = f"The provider has listed only until {listed_until:%Y-%m-%d %H:%M} UTC."
        super().__init__(503, "unavailable", f"{detail} Ask again later.")


class ListingForbidden(Exception):
    """The credentials may not read this list, so asking again is useless."""


class Listing(StrEnum):
    CHARGES = "charges"
    REFUNDS = "refunds"
    DISPUTES = "disputes"
    CHANGES = "changes"  # refunds and disputes of any age that have changed


@dataclass(frozen=True, slots=True)
class ListQuery:
    since: Instant
    until: Instant | None = None
    starting_after: str | None = None
    # Fees make a page larger, and only a charge that is new to us needs its own.
    with_fees: bool = False


@dataclass(frozen=True, slots=True)
class ListedPage:
    """Newest first, without other merchants' objects."""

    items: Sequence[ListedCharge | Report]
    next: str | None
    provider_time: Instant | None = None


@runtime_checkable
class Lists(Protocol):
    """A provider that lists an account's objects, and gives back each request's provenance.

    Both methods may raise IncompleteListing or ListingForbidden.
    """

    async def list_page(self, listing: Listing, query: ListQuery) -> ListedPage: ...

    async def list_charge(self, charge_id: str) -> ListedPage: ...


@runtime_checkable
class Settling(Protocol):
    """A provider whose API lists what its settlement files do, under the same line ids."""

    def settlement_lines(
        self, start: Instant | None, end: Instant
    ) -> AsyncIterator[SettlementLine]:
        """Each line of the period and of its payouts, once.

        It may raise IncompleteListing after some lines, so use none until it has ended.
        """


@runtime_checkable
class Reporting(Protocol):
    """A provider whose webhooks announce its settlement files."""

    async def fetch_report(self, name: str) -> bytes:
        """May raise IncompleteListing."""


@runtime_checkable
class Trailing(Protocol):
    """A provider that lists a settlement line only hours after its money moved."""

    async def listed_until(self) -> Instant:
        """It has listed all that happened before this. May raise IncompleteListing."""


@runtime_checkable
class StatingBalance(Protocol):
    """A provider whose API says how much it holds for the merchant."""

    async def balances(self) -> list[Money]:
        """For each currency, what all its lines so far come to. May raise IncompleteListing."""


class Result(StrEnum):
    PASSED = "passed"
    UNSUPPORTED = "unsupported"  # nothing could observe it
    ERROR = "error"  # what was observed is inconsistent


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    result: Result
    detail: str


@runtime_checkable
class Inspectable(Protocol):
    """What `payonce provider check` needs. Neither method changes anything at the provider."""

    @property
    def test_payment_method(self) -> str | None:
        """A payment method that a test account charges at once."""

    async def inspect(self) -> list[Check]: ...

    async def count_charges(self, payment_id: str, since: Instant) -> int:
        """How many of the payment's charges took money. May raise IncompleteListing."""
