"""What makes the states finite and cheap: a clock that always reads zero, and numbers for values.

The model compares instants only with each other and with now, and its versions decide nothing.
So a record keeps how long each deadline has left to run, and nothing else of its past.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import fields, replace
from functools import cache, cached_property, partial
from itertools import count
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, cast

from payonce_model.core.policy import Policy, RiskRules, Traits
from payonce_model.core.records import evolve
from payonce_model.core.time import Duration
from payonce_model.payments.records import Payment

T = TypeVar("T")
P = ParamSpec("P")

NOW = 0
TICK: Duration = 1
KEY_LIFETIME = 6 * TICK

TRAITS = {
    "one_step": Traits(KEY_LIFETIME, decline_is_final=True, two_step=False),
    "two_step": Traits(KEY_LIFETIME, decline_is_final=False, two_step=True),
}
# Every method can hold, but for this one.
TRANSFER = "transfer"
_NO_FENCE = replace(
    TRAITS["one_step"], has_fence=False, can_hold=lambda way: way != TRANSFER, is_listed=False
)
# PayPal's and Adyen's.
UNFENCED = {"no_fence": _NO_FENCE, "no_look_up": replace(_NO_FENCE, can_look_up=False)}

# A cancel that is never understood takes a new key for ever. From here, two numbers take turns.
_LAST_KEY = 6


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
        webhook_timeout=2 * TICK,
        risk=RiskRules({}, max_attempts=None),
    )


def rebased(payment: Payment, elapsed: Duration = 0) -> Payment:
    """The record `elapsed` later, with the clock put back to zero. All that is past is now."""
    keys = payment.keys_issued
    payment = evolve(
        payment,
        version=1,
        cases_opened=0,
        keys_issued=keys if keys < _LAST_KEY else keys - 2,
        refunds=_at_first_version(payment.refunds),
        disputes=_at_first_version(payment.disputes),
    )
    if not elapsed:
        return payment
    parts = {
        name: tuple(_aged(part, elapsed) for part in getattr(payment, name))
        for name in ("refunds", "disputes", "operations", "unverified", "releases")
    }
    return evolve(payment, **parts, **_timers(payment, elapsed))


def _at_first_version(parts: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(part if part.version == 1 else replace(part, version=1) for part in parts)


def _aged(part: Any, elapsed: Duration) -> Any:
    timers = _timers(part, elapsed)
    return replace(part, **timers) if timers else part


def _timers(record: Any, elapsed: Duration) -> dict[str, int]:
    running = ((name, getattr(record, name)) for name in _timer_names(record.__class__))
    return {name: max(NOW, at - elapsed) for name, at in running if at}


@cache
def _timer_names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind) if field.name.endswith("_at"))


class Numbered(int, Generic[T]):
    """A value that hashes, compares and sorts as cheaply as the number that stands for it."""

    value: T


class Numbering:
    def __init__(self) -> None:
        # By type, since named tuples of two types can be equal.
        self._known: defaultdict[type, dict[object, Numbered[Any]]] = defaultdict(dict)
        self._numbers = count(1)

    def __call__(self, value: T) -> Numbered[T]:
        fresh: Numbered[T] = Numbered(next(self._numbers))
        fresh.value = value
        return self._known[type(value)].setdefault(value, fresh)


def memoized(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], T]:
    """`cache`, for each instance apart: a number means something only within its own search."""
    return cast(Any, cached_property(lambda self: cache(partial(method, self))))  # type: ignore[no-any-return]
