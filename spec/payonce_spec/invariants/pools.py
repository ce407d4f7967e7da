"""Stock, promotion uses and stored value against their postings, and any commerce record against
its own history."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from payonce_spec.invariants.books import Posting
from payonce_spec.invariants.checking import invariant
from payonce_spec.invariants.stages import BEGINNINGS, MOVES, are_all_versions, is_move


@dataclass(frozen=True, slots=True)
class Pool:
    """Its accounts are named `id:bucket`. Postings with one route may be given as their sum."""

    id: str
    available: int
    held: int
    spent: int
    overrun: int
    postings: tuple[Posting, ...]


@dataclass(frozen=True, slots=True)
class Redemptions:
    """Of one promotion, counted from the orders that name it and are paid or being paid."""

    cap: int | None
    cap_per_customer: int | None
    customer_ids: tuple[str, ...]
    # As the promotion shows them: redeemed, and held.
    shown: int


@dataclass(frozen=True, slots=True)
class StoredValue:
    """A wallet as it was shown at `shown_at`."""

    state: str
    available: int
    expires_at: int | None
    shown_at: int


@dataclass(frozen=True, slots=True)
class PricePeriod:
    amount: int
    live_at: int
    ended_at: int | None


@dataclass(frozen=True, slots=True)
class PriceHistory:
    price: int
    periods: tuple[PricePeriod, ...]


@dataclass(frozen=True, slots=True)
class History:
    kind: str
    state: str | None
    version: int
    # The version and state in each event, and the two states in each step of its trail.
    events: tuple[tuple[int, str | None], ...]
    steps: tuple[tuple[str | None, str | None], ...]


def balances_of(postings: tuple[Posting, ...]) -> Counter[str]:
    balances: Counter[str] = Counter()
    for posting in postings:
        balances[posting.source] -= posting.amount
        balances[posting.destination] += posting.amount
    return balances


@invariant(Pool, when=lambda pool: True)
def no_pool_is_overdrawn(pool: Pool) -> bool:
    """What a pool has available, held and spent is never negative."""
    return min(pool.available, pool.held, pool.spent, pool.overrun) >= 0


@invariant(Pool, when=lambda pool: True)
def postings_explain_the_balance(pool: Pool) -> bool:
    """A pool's balance is the sum of its postings, which are in one unit and stay within it."""
    posted = balances_of(pool.postings)
    posted.pop(f"{pool.id}:outside", None)
    shown = {"available": pool.available, "held": pool.held, "spent": pool.spent}
    stored = Counter({f"{pool.id}:{name}": amount for name, amount in shown.items()})
    stored[f"{pool.id}:overrun"] = -pool.overrun
    return posted == stored and len({posting.currency for posting in pool.postings}) <= 1


@invariant(Redemptions, when=lambda uses: uses.customer_ids or uses.shown)
def a_promotion_stays_within_its_caps(uses: Redemptions) -> bool:
    """A promotion counts one use for each order that has it, and they exceed neither cap."""
    count, most = len(uses.customer_ids), max(Counter(uses.customer_ids).values(), default=0)
    return uses.shown == count <= (uses.cap or count) and most <= (uses.cap_per_customer or most)


@invariant(StoredValue, when=lambda wallet: wallet.expires_at is not None)
def expired_money_cannot_be_spent(wallet: StoredValue) -> bool:
    """A wallet is active until its expiry and no longer, and has nothing available afterwards."""
    if wallet.expires_at is not None and wallet.expires_at <= wallet.shown_at:
        return wallet.state == "expired" and wallet.available == 0
    return wallet.state == "active"


@invariant(PriceHistory, when=lambda history: True)
def a_product_has_one_price_at_a_time(history: PriceHistory) -> bool:
    """Each price ends at the instant at which the next begins, and the last is the product's."""
    periods = sorted(
        history.periods, key=lambda p: (p.live_at, p.ended_at is None, p.ended_at or 0)
    )
    return (
        bool(periods)
        and (periods[-1].amount, periods[-1].ended_at) == (history.price, None)
        and all(earlier.ended_at == later.live_at for earlier, later in pairwise(periods))
    )


@invariant(History, when=lambda history: True)
def each_version_is_announced(history: History) -> bool:
    """Each version of a commerce record has one event, in order, and the last shows its state."""
    versions = [version for version, _ in history.events]
    return are_all_versions(versions, history.version) and history.events[-1][1] == history.state


@invariant(History, when=lambda history: history.kind in MOVES)
def a_record_only_goes_forward(history: History) -> bool:
    """A commerce record's trail is a path of legal moves from a beginning to its state."""
    states = [dest for _, dest in history.steps]
    return (
        [source for source, _ in history.steps] == [None, *states[:-1]]
        and states[0] in BEGINNINGS[history.kind]
        and states[-1] == history.state
        and all(is_move(history.kind, str(a), str(b)) for a, b in pairwise(states))
    )
