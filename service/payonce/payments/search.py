"""The terms by which a payment is found. `db/search.py` keeps them.

ada           a word of its reference, description or metadata
#417          the number in a reference such as INV00417
*4242         its card's last digits
=1250, +400   its amount, and what was captured if that is less
!ch_1         the charge of an earlier attempt
>eu>us        a failover, from one provider account to another
@ada\\nAda     its customer's id without its case, and then as it is, if the two differ
"""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from payonce.db.search import MAX_WORD, fold, words_of
from payonce_model.core.money import EXPONENTS
from payonce_model.payments.records import DIGEST_OF, OWN_REFERENCES, Payment

NUMBER, CARD, AMOUNT, CAPTURED, PROVIDER_ID, CUSTOMER, FAILOVER = "#*=+!@>"
ALL_EXPONENTS = sorted(set(EXPONENTS.values()))

_NUMBERED = re.compile(r"(?:[^\W\d]+|0)0*([1-9][0-9]*)")


class Searchable(NamedTuple):
    """What a record's terms are made from. Most writes change none of it, which is quick to see."""

    customer_id: str | None = None
    reference: str | None = None
    description: str | None = None
    metadata: tuple[tuple[str, str], ...] = ()
    # Those that are terms already.
    labels: tuple[str, ...] = ()

    def terms(self, prefix: str = "") -> set[str]:
        """A customer's term takes no prefix: it leads to the customer, and not to the record."""
        found = {prefix + term for term in (*self._words(), *self.labels)}
        if self.customer_id and fold(self.customer_id) != self.customer_id:
            found.add(f"{customer_beginning(self.customer_id)}\n{self.customer_id}")
        return found

    def _words(self) -> Iterator[str]:
        if self.reference and not self.reference.startswith(DIGEST_OF):
            yield from (words := words_of(self.reference))
            if not self.reference.startswith(OWN_REFERENCES):
                yield from (NUMBER + each[1] for each in map(_NUMBERED.fullmatch, words) if each)
        yield from words_of(" ".join([self.description or "", *map(" ".join, self.metadata)]))


def customer_beginning(text: str) -> str:
    return CUSTOMER + fold(text)[:MAX_WORD]


def amount_term(sign: str, amount: int, exponent: int) -> str:
    """The exponent tells ¥1,250 from $12.50, whatever the currency."""
    return f"{sign}{amount}" if exponent == 2 else f"{sign}{amount}e{exponent}"


def amount_terms(amount: int) -> Iterable[str]:
    """Of so many minor units of any currency."""
    return (amount_term(AMOUNT, amount, exponent) for exponent in ALL_EXPONENTS)


def searchable_payment(payment: Payment) -> Searchable:
    params, exponent = payment.params, EXPONENTS.get(payment.currency, 2)
    labels = [amount_term(AMOUNT, params.amount, exponent)]
    if 0 < payment.amount_captured < params.amount:
        labels.append(amount_term(CAPTURED, payment.amount_captured, exponent))
    if payment.method and payment.method.last4:
        labels.append(CARD + payment.method.last4)
    labels += [PROVIDER_ID + each.charge_id for each in payment.attempts[:-1] if each.charge_id]
    accounts = (FAILOVER + each.account.name for each in payment.attempts)
    labels += map("".join, pairwise(accounts))
    texts = params.customer_id, params.reference, params.description, params.metadata
    return Searchable(*texts, tuple(labels))
