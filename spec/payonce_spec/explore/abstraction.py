"""What makes the states finite: a clock that always reads zero, and a policy of a few ticks.

The model compares instants only with each other and with now, and its versions decide nothing.
So a record keeps how long each deadline has left to run, and nothing else of its past.
"""

from dataclasses import fields, replace
from typing import Any, Generic, TypeVar

from payonce_model.core.policy import Policy, Traits
from payonce_model.core.time import Duration
from payonce_model.payments.records import Payment

T = TypeVar("T")

NOW = 0
TICK: Duration = 1
KEY_LIFETIME = 6 * TICK

TRAITS = {
    "one_step": Traits(KEY_LIFETIME, decline_is_final=True, two_step=False),
    "two_step": Traits(KEY_LIFETIME, decline_is_final=False, two_step=True),
}

_COUNTERS = ("version", "cases_opened")
_PARTS = ("refunds", "disputes", "operations", "unverified")


def small_policy(traits: Traits) -> Policy:
    """The resend window of three ticks has room for an attempt to expire and be sent again."""
    return Policy(
        traits,
        attempt_span=TICK,
        first_look_up=TICK,
        slowest_look_up=TICK,
        max_attempts=2,
        backoff_base=0,
        action_timeout=2 * TICK,
        hold_timeout=2 * TICK,
        pending_timeout=2 * TICK,
        dispute_timeout=2 * TICK,
        fee_timeout=2 * TICK,
    )


def rebased(payment: Payment, elapsed: Duration = 0) -> Payment:
    """The record `elapsed` later, with the clock put back to zero. All that is past is now."""
    result: Payment = _rebased(payment, elapsed)
    return result


def _rebased(record: Any, elapsed: Duration) -> Any:
    changes: dict[str, Any] = {}
    for name in (field.name for field in fields(record)):
        if not (value := getattr(record, name)):
            continue
        if name in _COUNTERS:
            changes[name] = 0
        elif name in _PARTS:
            changes[name] = tuple(_rebased(part, elapsed) for part in value)
        elif elapsed and name.endswith("_at"):
            changes[name] = max(NOW, value - elapsed)
    return replace(record, **changes) if changes else record


class Numbered(int, Generic[T]):
    """A value that hashes, compares and sorts as cheaply as the number that stands for it."""

    value: T


class Numbering:
    def __init__(self) -> None:
        self._known: dict[object, Numbered[Any]] = {}

    def __call__(self, value: T) -> Numbered[T]:
        fresh: Numbered[T] = Numbered(len(self._known) + 1)
        fresh.value = value
        return self._known.setdefault(value, fresh)
