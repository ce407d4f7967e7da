"""The answer to "was I charged twice?", from what a customer's cards and wallets paid."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchant
from payonce.payments import queries
from payonce.payments.queries import (
    MAX_HISTORY,
    PaymentLine,
    listed_charges,
    payments_with_cases,
    pending_refunds,
)
from payonce.web.console.formats import money, plural, times
from payonce.web.console.handlers import link
from payonce_model.core.money import Money
from payonce_model.payments.records import DIGEST_OF, OWN_REFERENCES, Payment, Suspense

LOOK_ALIKE_WITHIN = timedelta(hours=24)

# What is said of the payments that have not taken money, in the order that it matters.
_UNPAID = {
    "processing": "no known outcome yet, and may have been charged",
    "authorized": "a hold on the card, which can look like a charge on a statement",
    "requires_action": "yet to pass 3-D Secure, and took no money so far",
}
_AFTERWARDS = {
    "amount_refunded": "was refunded",
    "amount_owed": "of that came back from their bank, and is still owed to them",
    "amount_charged_back": "was charged back",
    "amount_disputed": "is in dispute",
}


class Purchase(NamedTuple):
    """Something that took a customer's money, or may have: a payment, an order or a spend."""

    id: str
    address: str
    amount: int
    currency: str
    created_at: datetime
    state: str
    reference: str | None = None
    # All of it is back with them, or on its way.
    is_given_back: bool = False
    # Of an order, what its card paid.
    payment_id: str | None = None


class WalletPayment(NamedTuple):
    purchase: Purchase
    amount: int
    given_back: int

    @property
    def currency(self) -> str:
        return self.purchase.currency


class ChargeSummary(NamedTuple):
    sentence: str
    details: list[str]
    # Pairs of the same amount, close in time, neither of which was given back. Newest first.
    look_alikes: list[tuple[Purchase, Purchase]]
    # By payment: money that the provider took and that the payment does not explain.
    extras: list[tuple[str, Suspense]]
    is_certain: bool
    # How many were compared, and whether any was then left out.
    purchases: int
    has_given_back: bool

    @property
    def reassurance(self) -> str:
        """Or "charged twice" would read as a double charge, where there were two purchases."""
        if self.look_alikes or self.extras or self.purchases < 2:
            return ""
        no = "Of what they have not had back, no" if self.has_given_back else "No"
        return f"{no} two of their charges look alike."

    @property
    def flagged(self) -> set[str]:
        """The ids of payments."""
        return {each.payment_id or each.id for pair in self.look_alikes for each in pair}


def customer_ids(merchant: Merchant, customer_id: str) -> tuple[str, str]:
    """Their own, and the one that a payment of theirs has if it was rebuilt after a restore."""
    return customer_id, DIGEST_OF + merchant.policy.install.digest("customer", customer_id)


async def summarize_charges(
    kernel: Kernel, merchant: Merchant, customer_id: str, by_wallet: Sequence[WalletPayment] = ()
) -> ChargeSummary:
    history, reported, refunding = [], [], []
    for each in customer_ids(merchant, customer_id):
        theirs = kernel.database, merchant.id, each
        if not (lines := await queries.history(*theirs)):
            continue
        history += lines
        refunding += await pending_refunds(*theirs)
        reported += await listed_charges(*theirs)
        reported += [
            (payment_id, held)
            for payment_id in await payments_with_cases(*theirs)
            for held in (await kernel.load(merchant.id, Payment, payment_id)).suspense
            if held.received
        ]
    # A file and a webhook can tell of one charge. The payment's record knows if it was refunded.
    extras = list({held.subject: (payment_id, held) for payment_id, held in reported}.values())
    is_cut, history = len(history) > MAX_HISTORY, history[:MAX_HISTORY]
    from_wallets = [each for each in by_wallet if each.amount]
    sentence, is_certain = _sentence(history, from_wallets, len(extras), is_cut=is_cut)
    by_card = list(_purchases(history, refunding))
    compared = [*by_card, *(each.purchase for each in from_wallets)]
    return ChargeSummary(
        sentence,
        list(_details(history, [amount for _, amount in refunding], from_wallets)),
        _look_alikes(by_card, by_wallet),
        extras,
        is_certain,
        len(compared),
        any(each.is_given_back for each in compared),
    )


def _sentence(
    history: Sequence[PaymentLine], wallets: Sequence[WalletPayment], extras: int, *, is_cut: bool
) -> tuple[str, bool]:
    """With whether nothing is in doubt."""
    paid = [payment for payment in history if payment.amount_captured]
    unknown = sum(payment.standing == "processing" for payment in history)
    subject = f"In their latest {MAX_HISTORY:,} payments, this" if is_cut else "This"
    facts = []
    if paid:
        facts.append(f"was charged {_how_much(paid, 'amount_captured')}")
    if wallets:
        facts.append(f"paid from wallets {_how_much(wallets, 'amount')}")
    if not paid and (unknown or extras):
        facts.append("has no confirmed charge")
    elif not paid:
        facts.append("was not charged on a card" if wallets else "was not charged")
    doubts = [f"the outcome of {plural(unknown, 'payment')} is not known yet"] if unknown else []
    doubts += [f"the provider reports {plural(extras, 'other charge')}"] if extras else []
    but = f", but {' and '.join(doubts)}" if doubts else ""
    return f"{subject} customer {', and '.join(facts)}{but}.", not doubts


def _how_much(paid: Sequence[object], field: str) -> str:
    return f"{times(len(paid))}, for {total_of(paid, field)}{' in all' if len(paid) > 1 else ''}"


def _details(
    history: Sequence[PaymentLine], refunding: list[Money], wallets: Sequence[WalletPayment]
) -> Iterator[str]:
    for column, what in _AFTERWARDS.items():
        if total := total_of(history, column):
            yield f"{total} {what}."
    if refunding:
        yield f"{total_of(refunding)} is being refunded, which is not confirmed yet."
    if total := total_of(wallets, "given_back"):
        yield f"{total} was given back to wallets."
    for state, what in _UNPAID.items():
        if found := [payment for payment in history if payment.standing == state]:
            verb = "has" if len(found) == 1 else "have"
            yield f"{plural(len(found), 'payment')} ({total_of(found)}) {verb} {what}."
    if ended := sum(payment.state in ("failed", "canceled") for payment in history):
        yield f"{plural(ended, 'payment')} ended unpaid."


def total_of(lines: Iterable[Any], field: str = "amount") -> str:
    """In each of their currencies. Empty if it is nothing."""
    sums: Counter[str] = Counter()
    for line in lines:
        sums[line.currency] += getattr(line, field)
    return " and ".join(money(sums[code], code) for code in sorted(sums) if sums[code])


def _purchases(
    history: Sequence[PaymentLine], refunding: Iterable[tuple[str, Money]]
) -> Iterator[Purchase]:
    on_its_way: Counter[str] = Counter()
    for payment_id, refund in refunding:
        on_its_way[payment_id] += refund.amount
    for each in history:
        if each.amount_captured or each.standing in ("processing", "authorized"):
            amount = each.amount_captured or each.amount
            back = each.amount_refunded + each.amount_charged_back + on_its_way[each.id]
            about = amount, each.currency, each.created_at, each.state, each.reference
            yield Purchase(each.id, link(f"/payments/{each.id}"), *about, back >= amount)


def _look_alikes(
    by_card: Sequence[Purchase], by_wallet: Sequence[WalletPayment]
) -> list[tuple[Purchase, Purchase]]:
    """An order is compared whole, since its wallets may have paid more of it than of its twin."""
    pairs = list(_pairs(by_card))
    known = {(first.id, second.id) for first, second in pairs}
    with_wallet = {each.purchase.id for each in by_wallet if each.amount}
    pairs += [
        (first, second)
        for first, second in _pairs(each.purchase for each in by_wallet)
        if with_wallet & {first.id, second.id}
        and (first.payment_id, second.payment_id) not in known
    ]
    return sorted(pairs, key=lambda pair: pair[1].created_at, reverse=True)


def _pairs(purchases: Iterable[Purchase]) -> Iterator[tuple[Purchase, Purchase]]:
    """They come newest first, which decides between two of the same instant."""
    kept = [each for each in purchases if not each.is_given_back][::-1]
    kept.sort(key=lambda each: (each.currency, each.amount, each.created_at))
    for first, second in pairwise(kept):
        if (
            (first.currency, first.amount) == (second.currency, second.amount)
            and second.created_at - first.created_at <= LOOK_ALIKE_WITHIN
            and not _are_periods_of_one_plan(first.reference or "", second.reference or "")
        ):
            yield first, second


def _are_periods_of_one_plan(first: str, second: str) -> bool:
    """By their references. A daily subscription charges the same amount each day."""
    is_renewal = first.startswith(OWN_REFERENCES) and not first.startswith(DIGEST_OF)
    return is_renewal and first != second and first.rpartition(":")[0] == second.rpartition(":")[0]
