"""The ledger and the event feed, against the objects that they describe."""

from collections import Counter
from dataclasses import dataclass

from payonce_spec.invariants.checking import invariant
from payonce_spec.invariants.records import Ours
from payonce_spec.invariants.stages import are_all_versions


@dataclass(frozen=True, slots=True)
class Posting:
    source: str
    destination: str
    amount: int
    currency: str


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
        "provider": ours.net + ours.amount_owed - ours.amount_disputed,
    }
    balances = Counter({(account, ours.currency): amount for account, amount in shown.items()})
    for currency, amount in ledger.fees:
        balances.update({("fees", currency): amount, ("provider", currency): -amount})
    for currency, amount in ledger.suspense:
        balances.update({("suspense", currency): amount, ("unexplained", currency): -amount})
    return {account: balance for account, balance in balances.items() if balance}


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
