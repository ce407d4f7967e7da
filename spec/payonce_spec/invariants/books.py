"""The ledger and the event feed, against the objects that they describe."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from payonce_spec.invariants.checking import invariant
from payonce_spec.invariants.records import Ours
from payonce_spec.invariants.stages import are_all_versions

# The account that each movement leaves, and the one that it enters.
ROUTES = {
    "capture": ("sales", "provider"),
    "refund": ("provider", "refunds"),
    "refund_returned": ("refunds_owed", "provider"),
    "refund_repaid": ("provider", "refunds_owed"),
    "refund_cleared": ("refunds_cleared", "refunds_owed"),
    "refund_owed_again": ("refunds_owed", "refunds_cleared"),
    "dispute_opened": ("provider", "disputed"),
    "dispute_won": ("disputed", "provider"),
    "dispute_lost": ("disputed", "chargebacks"),
    "dispute_overturned": ("chargebacks", "provider"),
    "fee": ("provider", "fees"),
    "fee_returned": ("fees", "provider"),
    "suspense_in": ("unexplained", "suspense"),
    "suspense_out": ("suspense", "unexplained"),
}


@dataclass(frozen=True, slots=True)
class Posting:
    source: str
    destination: str
    amount: int
    currency: str


@dataclass(frozen=True, slots=True)
class Entry:
    """A posting of a payment's, with what it is for."""

    movement: str
    cause_id: str
    posting: Posting


@dataclass(frozen=True, slots=True)
class Cause:
    """One figure of a capture, refund or dispute, beside the postings that name it."""

    object_id: str
    about: str
    amount: int
    posted: int


@dataclass(frozen=True, slots=True)
class Ledger:
    ours: Ours
    postings: tuple[Posting, ...]
    # As stored on the payment and its disputes, and as held in suspense, by currency.
    fees: tuple[tuple[str, int], ...] = ()
    suspense: tuple[tuple[str, int], ...] = ()


@dataclass(frozen=True, slots=True)
class Announcement:
    object_id: str
    version: int
    state: str


@dataclass(frozen=True, slots=True)
class Feed:
    ours: Ours
    events: tuple[Announcement, ...]


def balances_posted(ledger: Ledger) -> dict[tuple[str, str], int]:
    balances: Counter[tuple[str, str]] = Counter()
    for posting in ledger.postings:
        balances[posting.source, posting.currency] -= posting.amount
        balances[posting.destination, posting.currency] += posting.amount
    return {account: balance for account, balance in balances.items() if balance}


def balances_implied(ledger: Ledger) -> dict[tuple[str, str], int]:
    """What each account must hold, given the amounts that the payment shows."""
    ours = ledger.ours
    shown = {
        "sales": -ours.amount_captured,
        "refunds": ours.amount_refunded,
        "refunds_owed": ours.amount_cleared - ours.amount_owed,
        "refunds_cleared": -ours.amount_cleared,
        "disputed": ours.amount_disputed,
        "chargebacks": ours.amount_charged_back,
        "provider": ours.net - ours.amount_cleared + ours.amount_owed - ours.amount_disputed,
    }
    balances = Counter({(account, ours.currency): amount for account, amount in shown.items()})
    for currency, amount in ledger.fees:
        balances.update({("fees", currency): amount, ("provider", currency): -amount})
    for currency, amount in ledger.suspense:
        balances.update({("suspense", currency): amount, ("unexplained", currency): -amount})
    return {account: balance for account, balance in balances.items() if balance}


def causes(ours: Ours, entries: Iterable[Entry]) -> Iterator[Cause]:
    moved: Counter[tuple[str, str]] = Counter()
    held: Counter[tuple[str, str]] = Counter()
    for entry in entries:
        moved[entry.cause_id, entry.movement] += entry.posting.amount
        held[entry.cause_id, entry.posting.source] -= entry.posting.amount
        held[entry.cause_id, entry.posting.destination] += entry.posting.amount
    yield Cause(ours.id, "captured", ours.amount_captured, -held[ours.id, "sales"])
    for refund in ours.refunds:
        paid_out = refund.amount if refund.state in ("succeeded", "returned") else 0
        came_back = refund.amount if refund.state == "returned" else 0
        posted = moved[refund.id, "refund"] + moved[refund.id, "refund_repaid"]
        yield Cause(refund.id, "paid out", paid_out, posted)
        yield Cause(refund.id, "came back", came_back, moved[refund.id, "refund_returned"])
    for dispute in ours.disputes:
        for state, account in (("open", "disputed"), ("lost", "chargebacks")):
            amount = dispute.amount if dispute.state == state else 0
            yield Cause(dispute.id, account, amount, held[dispute.id, account])


@invariant(Entry, when=lambda entry: True)
def posting_is_sound(entry: Entry) -> bool:
    """A payment's posting is positive, and takes its movement's route."""
    posting = entry.posting
    return posting.amount > 0 and (posting.source, posting.destination) == ROUTES.get(
        entry.movement
    )


@invariant(Cause, when=lambda cause: cause.amount or cause.posted)
def postings_name_their_cause(cause: Cause) -> bool:
    """Each capture, refund and dispute has postings for its own amount."""
    return cause.amount == cause.posted


@invariant(Ledger, when=lambda ledger: ledger.postings or ledger.ours.is_paid)
def postings_explain_the_amounts(ledger: Ledger) -> bool:
    """Every amount on a payment can be derived again from its postings, account by account."""
    return balances_posted(ledger) == balances_implied(ledger)


@invariant(Feed, when=lambda feed: True)
def one_event_per_version(feed: Feed) -> bool:
    """Each version of each object has exactly one event, in order, and the last shows its state."""
    objects = [part for _, part in feed.ours.objects]
    for part in objects:
        own = [event for event in feed.events if event.object_id == part.id]
        if not are_all_versions([event.version for event in own], part.version):
            return False
        if not own or own[-1].state != part.state:
            return False
    return {event.object_id for event in feed.events} == {part.id for part in objects}
