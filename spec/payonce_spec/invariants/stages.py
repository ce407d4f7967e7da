"""The order of states and the legal moves, written out apart from the model's machines."""

from collections.abc import Sequence
from itertools import pairwise

STAGES: dict[str, dict[str, int]] = {
    "payment": {
        "created": 0,
        "processing": 1,
        "requires_action": 1,
        "authorized": 2,
        "failed": 3,
        "canceled": 3,
        "succeeded": 3,
        "partially_refunded": 4,
        "refunded": 5,
    },
    "payment_link": {"open": 0, "expired": 1, "completed": 2},
    "payment_method": {"pending": 0, "active": 1, "failed": 1, "removing": 2, "removed": 3},
    "provider_call": {"waiting": 0, "sent": 0, "parked": 0},
    "charge_attempt": {"open": 0, "captured": 1, "ended": 1},
    "case": {"open": 0, "resolved": 0},
    "recovery": {"normal": 0, "catching_up": 0, "held": 0},
    "refund": {"pending": 0, "succeeded": 1, "failed": 1, "returned": 2},
    "dispute": {"inquiry": 0, "open": 1, "won": 2, "lost": 2, "overturned": 3},
    "payout": {"paid": 0, "returned": 1, "withdrawn": 2},
    "reconciliation": {
        "running": 0,
        "needs_confirmation": 1,
        "confirmed": 2,
        "finished": 3,
        "failed": 3,
        "interrupted": 3,
        "withdrawing": 4,
        "withdrawn": 5,
    },
    "endpoint": {"enabled": 0, "disabled": 0, "gone": 0, "deleted": 1},
    "delivery": {"pending": 0, "succeeded": 1, "failed": 1},
    "price": {"listed": 0, "to_recompute": 1, "staged": 2, "live": 3, "withdrawn": 3, "history": 4},
    "promotion": {"active": 0, "ended": 1},
    "wallet": {"active": 0, "expired": 1},
    "order": {"open": 0, "paid": 1, "partially_returned": 2, "returned": 3, "canceled": 3},
    "approval": {"given": 0, "used": 1},
    "fulfilment": {"unfulfilled": 0, "shipped": 1, "canceled": 1, "delivered": 2},
    "cancellation": {"requested": 0, "accepted": 1, "rejected": 1, "completed": 2},
    "return": {"pending": 0, "completed": 1},
    "subscription": {
        "pending": 0,
        "active": 1,
        "past_due": 1,
        "paused": 1,
        "canceled": 2,
        "lapsed": 2,
    },
    "renewal": {"due": 0, "unpaid": 1, "paid": 2, "waived": 2, "reversed": 3},
    "budget": {"active": 0, "closed": 1},
    "reservation": {"held": 0, "expired": 1, "settled": 2},
    "catalog": {"current": 0, "superseded": 1},
}

BEGINNINGS: dict[str, set[str]] = {
    "payment": {"created"},
    "payment_link": {"open"},
    "payment_method": {"pending", "active"},
    "provider_call": {"waiting"},
    "charge_attempt": {"open"},
    "case": {"open"},
    "recovery": {"normal"},
    "refund": {"pending"},
    "dispute": {"inquiry", "open"},
    "payout": {"paid"},
    "reconciliation": {"running"},
    "endpoint": {"enabled"},
    "delivery": {"pending"},
    "price": {"listed"},
    "promotion": {"active"},
    "wallet": {"active"},
    "order": {"open"},
    "approval": {"given"},
    "fulfilment": {"unfulfilled"},
    "cancellation": {"requested"},
    "return": {"pending"},
    "subscription": {"pending"},
    "renewal": {"due"},
    "budget": {"active"},
    "reservation": {"held"},
    "catalog": {"current"},
}

MOVES: dict[str, dict[str, set[str]]] = {
    "payment": {
        "created": {"processing", "failed"},
        "processing": {"requires_action", "authorized", "succeeded", "failed", "canceled"},
        "requires_action": {"processing", "authorized", "succeeded", "failed", "canceled"},
        "authorized": {"succeeded", "canceled"},
        "succeeded": {"partially_refunded", "refunded"},
        "partially_refunded": {"refunded"},
    },
    "payment_link": {"open": {"completed", "expired"}, "expired": {"completed"}},
    "payment_method": {
        "pending": {"active", "failed"},
        "active": {"removing"},
        "removing": {"removed"},
    },
    "provider_call": {
        "waiting": {"sent", "parked"},
        "sent": {"waiting", "parked"},
        "parked": {"waiting"},
    },
    "charge_attempt": {"open": {"captured", "ended"}},
    "case": {"open": {"resolved"}, "resolved": {"open"}},
    "recovery": {
        "normal": {"catching_up", "held"},
        "catching_up": {"held"},
        "held": {"catching_up", "normal"},
    },
    "refund": {"pending": {"succeeded", "failed"}, "succeeded": {"returned"}},
    "dispute": {"inquiry": {"open", "won"}, "open": {"won", "lost"}, "lost": {"overturned"}},
    "payout": {"paid": {"returned", "withdrawn"}, "returned": {"withdrawn"}},
    "reconciliation": {
        "running": {"needs_confirmation", "finished", "failed", "interrupted"},
        "needs_confirmation": {"confirmed", "withdrawing"},
        "confirmed": {"finished", "failed", "interrupted"},
        "finished": {"withdrawing"},
        "failed": {"withdrawing"},
        "interrupted": {"withdrawing"},
        "withdrawing": {"withdrawn"},
    },
    "endpoint": {
        "enabled": {"disabled", "gone", "deleted"},
        "disabled": {"enabled", "deleted"},
        "gone": {"enabled", "disabled", "deleted"},
    },
    "delivery": {"pending": {"succeeded", "failed"}},
    "price": {
        "listed": {"to_recompute"},
        "to_recompute": {"staged"},
        "staged": {"live", "withdrawn"},
        "live": {"history"},
    },
    "promotion": {"active": {"ended"}},
    "wallet": {"active": {"expired"}},
    "order": {
        "open": {"paid", "canceled"},
        "paid": {"partially_returned", "returned", "canceled"},
        "partially_returned": {"returned", "canceled"},
    },
    "approval": {"given": {"used"}},
    "fulfilment": {"unfulfilled": {"shipped", "canceled"}, "shipped": {"delivered"}},
    "cancellation": {"requested": {"accepted", "rejected"}, "accepted": {"completed"}},
    "return": {"pending": {"completed"}},
    "subscription": {
        "pending": {"active", "past_due", "canceled"},
        "active": {"past_due", "paused", "canceled"},
        "paused": {"active", "canceled"},
        "past_due": {"active", "canceled", "lapsed"},
    },
    "renewal": {"due": {"paid", "unpaid"}, "unpaid": {"paid", "waived"}, "paid": {"reversed"}},
    "budget": {"active": {"closed"}},
    "reservation": {"held": {"expired", "settled"}, "expired": {"settled"}},
    "catalog": {"current": {"superseded"}},
}

# The moves of what a payment's record holds.
PAYMENT_MOVES = {name: MOVES[name] for name in ("payment", "refund", "dispute")}


def is_move(lifecycle: str, source: str, dest: str) -> bool:
    return dest in MOVES[lifecycle].get(source, ())


def leads_to(lifecycle: str, source: str, dest: str) -> bool:
    """Whether none, one or several legal moves get from one state to the other."""
    reached, frontier = {source}, [source]
    while frontier:
        fresh = MOVES[lifecycle].get(frontier.pop(), set()) - reached
        reached |= fresh
        frontier += fresh
    return dest in reached


# After a restore, versions jump to at least this, past any that were lost.
RESTORED_VERSION = 1_000_000


def are_all_versions(versions: Sequence[int], latest: int) -> bool:
    """Whether they count from 1 up to `latest`, with no gap but the jump after a restore."""
    steps = pairwise((0, *versions))
    rises = all(
        after == before + 1 or after > max(before, RESTORED_VERSION - 1) for before, after in steps
    )
    return rises and (0, *versions)[-1] == latest
