"""The order of states and the legal moves, written out apart from the model's machines."""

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
    "refund": {"pending": 0, "succeeded": 1, "failed": 1, "returned": 2},
    "dispute": {"inquiry": 0, "open": 1, "won": 2, "lost": 2, "overturned": 3},
    "payout": {"paid": 0, "returned": 1},
}

BEGINNINGS: dict[str, set[str]] = {
    "payment": {"created"},
    "refund": {"pending"},
    "dispute": {"inquiry", "open"},
    "payout": {"paid"},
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
    "refund": {"pending": {"succeeded", "failed"}, "succeeded": {"returned"}},
    "dispute": {"inquiry": {"open", "won"}, "open": {"won", "lost"}, "lost": {"overturned"}},
    "payout": {"paid": {"returned"}},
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
