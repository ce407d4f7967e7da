"""Which of the provider's charges were for the same order.

payonce lets no two payments hold one reference, so an application that charges twice has failed to
say that they are one order. What it left unnamed is therefore compared by what it looks like.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from payonce.client.types import Payment, Renewal, Subscription
from payonce_model.core.money import Money


@dataclass(frozen=True, slots=True)
class Charge:
    """One that took money or holds it."""

    id: str
    payment: Payment
    renewal: Renewal | None = None
    subscription: Subscription | None = None

    @property
    def order(self) -> str | None:
        return self.payment.metadata.get("order_id") or self.payment.reference

    def __str__(self) -> str:
        payment = self.payment
        amount = Money(payment.amount, payment.currency)
        return f"{payment.id}: {amount} from {payment.customer_id!r}, as {self.id}"


def double_charges(
    charges: Sequence[Charge], order_of: Callable[[Payment], Hashable] | None
) -> Iterator[str]:
    """A few lines on each."""
    for same in _groups(charges, lambda charge: charge.payment.id):
        yield _described("One payment was charged twice", same)
    paid = {charge.payment.id: charge for charge in charges}.values()

    def name(charge: Charge) -> Hashable:
        return order_of(charge.payment) if order_of else charge.order

    for same in _groups(paid, name):
        yield _described(f"The order {name(same[0])!r} was charged {len(same)} times", same)
    for alike in () if order_of else _groups(paid, _look):
        pairs = [pair for pair in combinations(alike, 2) if _are_for_one_thing(*pair)]
        if twins := list({charge.id: charge for pair in pairs for charge in pair}.values()):
            advice = "If they are different orders, give each a `reference`, or pass `order_of`"
            yield _described(f"Nothing tells these {len(twins)} charges apart. {advice}", twins)


def _look(charge: Charge) -> Hashable:
    return charge.payment.customer_id, charge.payment.amount, charge.payment.currency


def _are_for_one_thing(one: Charge, other: Charge) -> bool:
    if _differ(one.payment.description, other.payment.description):
        return False
    if one.renewal and other.renewal and one.subscription and other.subscription:
        # The customer was signed up twice, and pays twice for the same time.
        return (
            one.subscription.id != other.subscription.id
            and not _differ(one.subscription.reference, other.subscription.reference)
            and _was_running(one, other.renewal)
            and _was_running(other, one.renewal)
        )
    return not (one.renewal or other.renewal or (one.order and other.order))


def _was_running(charge: Charge, during: Renewal) -> bool:
    """A customer who cancels and signs up again has bought twice."""
    assert charge.renewal
    assert charge.subscription
    return during.starts_at < min(
        filter(None, (charge.renewal.ends_at, charge.subscription.ended_at))
    )


def _differ(one: str | None, other: str | None) -> bool:
    return bool(one and other and one != other)


def _groups(charges: Iterable[Charge], key: Callable[[Charge], Hashable]) -> list[list[Charge]]:
    """Those of two or more. A key of None is in no group."""
    groups = defaultdict(list)
    for charge in charges:
        groups[key(charge)].append(charge)
    return [group for each, group in groups.items() if each is not None and len(group) > 1]


def _described(finding: str, charges: Iterable[Charge]) -> str:
    return "\n  ".join([f"{finding}:", *map(str, charges)])
