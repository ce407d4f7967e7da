"""The answer to "was I charged twice?", from a customer's payments."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import pairwise
from typing import NamedTuple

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
from payonce_model.core.money import Money
from payonce_model.payments.records import Payment, Suspense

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


class ChargeSummary(NamedTuple):
    sentence: str
    details: list[str]
    # Pairs of the same amount, close in time, that each took money or may have. Newest first.
    look_alikes: list[tuple[PaymentLine, PaymentLine]]
    # By payment: money that the provider took and that the payment does not explain.
    extras: list[tuple[str, Suspense]]
    is_certain: bool

    @property
    def flagged(self) -> set[str]:
        return {payment.id for pair in self.look_alikes for payment in pair}


async def summarize_charges(kernel: Kernel, merchant: Merchant, customer_id: str) -> ChargeSummary:
    database = kernel.database
    history = await queries.history(database, merchant.id, customer_id)
    reported = await listed_charges(database, merchant.id, customer_id)
    reported += [
        (payment_id, held)
        for payment_id in await payments_with_cases(database, merchant.id, customer_id)
        for held in (await kernel.load(merchant.id, Payment, payment_id)).suspense
        if held.received
    ]
    # A file and a webhook can tell of one charge. The payment's record knows if it was refunded.
    extras = list({held.subject: (payment_id, held) for payment_id, held in reported}.values())
    return _summarize(history, extras, await pending_refunds(database, merchant.id, customer_id))


def _summarize(
    history: Sequence[PaymentLine], extras: list[tuple[str, Suspense]], refunding: list[Money]
) -> ChargeSummary:
    is_cut, history = len(history) > MAX_HISTORY, history[:MAX_HISTORY]
    paid = [payment for payment in history if payment.amount_captured]
    unknown = sum(payment.standing == "processing" for payment in history)
    subject = f"In their latest {MAX_HISTORY:,} payments, this" if is_cut else "This"
    if paid:
        charged = f"was charged {times(len(paid))}, for {_total(paid, 'amount_captured')}"
        charged += " in all" if len(paid) > 1 else ""
    else:
        charged = "has no confirmed charge" if unknown or extras else "was not charged"
    doubts = [f"the outcome of {plural(unknown, 'payment')} is not known yet"] if unknown else []
    doubts += [f"the provider reports {plural(len(extras), 'other charge')}"] if extras else []
    sentence = f"{subject} customer {charged}{', but ' if doubts else ''}{' and '.join(doubts)}."
    return ChargeSummary(
        sentence, list(_details(history, refunding)), _look_alikes(history), extras, not doubts
    )


def _details(history: Sequence[PaymentLine], refunding: list[Money]) -> Iterator[str]:
    for column, what in _AFTERWARDS.items():
        if total := _total(history, column):
            yield f"{total} {what}."
    if refunding:
        yield f"{_total(refunding, 'amount')} is being refunded, which is not confirmed yet."
    for state, what in _UNPAID.items():
        if found := [payment for payment in history if payment.standing == state]:
            verb = "has" if len(found) == 1 else "have"
            yield f"{plural(len(found), 'payment')} ({_total(found, 'amount')}) {verb} {what}."
    if ended := sum(payment.state in ("failed", "canceled") for payment in history):
        yield f"{plural(ended, 'payment')} ended unpaid."


def _total(payments: Iterable[PaymentLine | Money], column: str) -> str:
    sums: Counter[str] = Counter()
    for payment in payments:
        sums[payment.currency] += getattr(payment, column)
    return " and ".join(money(sums[code], code) for code in sorted(sums) if sums[code])


def _look_alikes(history: Sequence[PaymentLine]) -> list[tuple[PaymentLine, PaymentLine]]:
    live = [p for p in history if p.amount_captured or p.standing in ("processing", "authorized")]
    live.sort(key=lambda payment: (payment.currency, payment.amount, payment.created_at))
    pairs = [
        (first, second)
        for first, second in pairwise(live)
        if (first.currency, first.amount) == (second.currency, second.amount)
        and second.created_at - first.created_at <= LOOK_ALIKE_WITHIN
    ]
    return sorted(pairs, key=lambda pair: pair[1].created_at, reverse=True)
