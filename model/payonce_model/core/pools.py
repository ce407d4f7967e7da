"""Pools: stock, promotion uses, wallet money and anything else that must not be overspent.

A pool is a few ledger accounts in one unit. What it is granted becomes available; a hold sets
some aside, and is later posted or released. Its balance changes by increments that have no
version, so rivals for a busy pool conflict only when too little is left for both.
"""

from dataclasses import dataclass
from enum import StrEnum


class Bucket(StrEnum):
    OUTSIDE = "outside"
    AVAILABLE = "available"
    HELD = "held"
    SPENT = "spent"
    OVERRUN = "overrun"


class Flow(StrEnum):
    GRANT = "grant"
    REVOKE = "revoke"
    EXPIRE = "expire"
    HOLD = "hold"
    RELEASE = "release"
    POST = "post"
    SPEND = "spend"
    RESTORE = "restore"
    # For what has been used already, and so cannot be refused.
    OVERRUN = "overrun"


FLOWS: dict[Flow, tuple[Bucket, Bucket]] = {
    Flow.GRANT: (Bucket.OUTSIDE, Bucket.AVAILABLE),
    Flow.REVOKE: (Bucket.AVAILABLE, Bucket.OUTSIDE),
    Flow.EXPIRE: (Bucket.AVAILABLE, Bucket.OUTSIDE),
    Flow.HOLD: (Bucket.AVAILABLE, Bucket.HELD),
    Flow.RELEASE: (Bucket.HELD, Bucket.AVAILABLE),
    Flow.POST: (Bucket.HELD, Bucket.SPENT),
    Flow.SPEND: (Bucket.AVAILABLE, Bucket.SPENT),
    Flow.RESTORE: (Bucket.SPENT, Bucket.AVAILABLE),
    Flow.OVERRUN: (Bucket.OVERRUN, Bucket.SPENT),
}


@dataclass(frozen=True)
class Portion:
    """Some of one pool. The unit is a currency, or a word such as `item`."""

    pool_id: str
    unit: str
    amount: int


@dataclass(frozen=True)
class Balance:
    available: int = 0
    held: int = 0
    spent: int = 0
    overrun: int = 0

    @property
    def free(self) -> int:
        """What can still be taken: an overrun uses up whatever becomes available after it."""
        return max(0, self.available - self.overrun)

    def __add__(self, more: "Balance") -> "Balance":
        return Balance(
            self.available + more.available,
            self.held + more.held,
            self.spent + more.spent,
            self.overrun + more.overrun,
        )

    def after(self, flow: Flow, amount: int) -> "Balance":
        source, destination = FLOWS[flow]
        moved = {source: -amount, destination: amount}
        return Balance(
            self.available + moved.get(Bucket.AVAILABLE, 0),
            self.held + moved.get(Bucket.HELD, 0),
            self.spent + moved.get(Bucket.SPENT, 0),
            self.overrun - moved.get(Bucket.OVERRUN, 0),
        )


def account(pool_id: str, bucket: Bucket) -> str:
    return f"{pool_id}:{bucket}"
