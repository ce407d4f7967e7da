"""Money on its way back to a customer, and debts that wait for a person."""

from collections.abc import Container
from dataclasses import dataclass

from payonce_spec.invariants.checking import invariant
from payonce_spec.invariants.orders import Sale
from payonce_spec.invariants.records import Part


@dataclass(frozen=True, slots=True)
class Debt:
    """What a payment owes for refunds that came back, or what an unpaid period is owed."""

    amount: int
    in_open_cases: int
    # The worker is about to look at it.
    is_due: bool
    # In `refunds_owed`. The ledger does not hold a missed period.
    in_the_books: int | None = None


@dataclass(frozen=True, slots=True)
class Owing:
    """What one payment is said to owe for refunds that came back, with its refunds and disputes."""

    stated: int = 0
    parts: tuple[Part, ...] = ()
    # Direct refunds that were asked for during the debt, with nothing else on its way.
    repaying_ids: frozenset[str] = frozenset()

    def then(self, stated: int, parts: tuple[Part, ...], direct_ids: Container[str]) -> "DebtStep":
        """`direct_ids` are the refunds of an order's or renewal's payment that a person began."""
        repaying_ids = self.repaying_ids
        new_ids = {each.id for each in parts} - {each.id for each in self.parts}
        if self.stated and len(new_ids) == 1 and all(p.state != "pending" for p in self.parts):
            repaying_ids |= {each for each in new_ids if each in direct_ids}
        return DebtStep(self, Owing(stated, parts, repaying_ids))


@dataclass(frozen=True, slots=True)
class DebtStep:
    before: Owing
    after: Owing

    def _reaching(self, *states: str) -> list[Part]:
        earlier = {each.id: each.state for each in self.before.parts}
        return [p for p in self.after.parts if p.state in states and p.state != earlier.get(p.id)]

    @property
    def received(self) -> int:
        direct = (p for p in self._reaching("succeeded") if p.id in self.after.repaying_ids)
        return sum(each.amount for each in (*direct, *self._reaching("lost")))

    @property
    def taken_back(self) -> int:
        return sum(each.amount for each in self._reaching("returned", "overturned"))


@dataclass(frozen=True, slots=True)
class Purchase:
    """What a customer paid for an order, a period or a lone payment, and each way it went back."""

    paid: int
    # Refunds and reissues that we sent, and that are pending or have succeeded.
    refunded: int = 0
    to_wallets: int = 0
    paid_elsewhere: int = 0
    # We do not decide these, but must count them before we send more.
    refunded_at_provider: int = 0
    charged_back: int = 0
    disputed: int = 0

    @property
    def sent(self) -> int:
        return self.refunded + self.to_wallets + self.paid_elsewhere


@dataclass(frozen=True, slots=True)
class PurchaseStep:
    before: Purchase
    after: Purchase

    @property
    def reaches_wallets(self) -> bool:
        return self.after.to_wallets > self.before.to_wallets

    @property
    def sends_more(self) -> bool:
        before, after = self.before, self.after
        is_refunding = after.refunded > before.refunded
        return is_refunding or self.reaches_wallets or after.paid_elsewhere > before.paid_elsewhere


@dataclass(frozen=True, slots=True)
class Owed:
    """What an order owes its card, or a customer owes for a period, and who is seeing to it."""

    object_id: str
    amount: int
    pending: int
    in_open_cases: int
    # The worker has a time at which to take it up.
    is_due: bool
    # It waits for the outcome of a dispute, or of another period's charge.
    is_held: bool


@dataclass(frozen=True, slots=True)
class Settled:
    """An order, once the faults have stopped and each failed refund has been tried again."""

    sale: Sale
    # By the provider's books, over all of the order's payments.
    captured: int
    given_back: int


@dataclass(frozen=True, slots=True)
class ReturnedRefund:
    amount: int
    # By reissues that have not failed.
    reissued: int
    paid_elsewhere: int


@dataclass(frozen=True, slots=True)
class SaleStep:
    """One order just before and just after a commit."""

    before: Sale
    after: Sale


@dataclass(frozen=True, slots=True)
class CardRequest:
    """A charge or refund that an order asks for, and what its provider takes."""

    amount: int
    minimum: int
    step: int


@invariant(Debt, when=lambda debt: debt.amount or debt.in_open_cases)
def a_debt_has_an_open_case(debt: Debt) -> bool:
    """Open cases state exactly what is owed for returned refunds, and for each missed period."""
    return debt.in_open_cases == debt.amount or debt.is_due


@invariant(Debt, when=lambda debt: debt.in_the_books)
def the_books_owe_only_what_is_owed(debt: Debt) -> bool:
    """`refunds_owed` holds no part of a returned refund that was charged back or paid elsewhere."""
    return debt.in_the_books == debt.amount or debt.is_due


@invariant(DebtStep, when=lambda step: step.before.stated and step.received)
def what_the_customer_receives_lowers_the_debt(step: DebtStep) -> bool:
    """A chargeback, or a direct refund of an order's or a renewal's payment, comes off what is
    said to be owed for returned refunds."""
    return step.after.stated <= max(0, step.before.stated - step.received) + step.taken_back


@invariant(ReturnedRefund, when=lambda refund: refund.reissued or refund.paid_elsewhere)
def a_returned_refund_is_paid_once(refund: ReturnedRefund) -> bool:
    """A returned refund's reissues, and what was paid elsewhere for it, are within its amount."""
    return refund.reissued + refund.paid_elsewhere <= refund.amount


@invariant(SaleStep, when=lambda s: s.before.fulfilment != s.after.fulfilment == "shipped")
def nothing_ships_once_its_payment_is_gone(step: SaleStep) -> bool:
    """No order ships while its payment is disputed, or once all that its card paid is back or on
    its way back, unless returns explain that."""
    sale = step.after
    if (payment := sale.payment) is None:
        return True
    kept = payment.amount_captured - sale.card_has_back("pending", "succeeded")
    return not payment.amount_disputed and (kept > 0 or sale.owed_to_card == sale.card_amount)


@invariant(PurchaseStep, when=lambda step: step.sends_more)
def nobody_gets_back_more_than_they_paid(step: PurchaseStep) -> bool:
    """A refund, reissue, wallet credit or payment elsewhere never takes all that a customer has
    back above what they paid. Only a later chargeback, or a refund made at the provider, can."""
    after = step.after
    # A wallet's credit cannot be taken back, so it must also leave room for an open dispute.
    at_risk = after.disputed if step.reaches_wallets else 0
    return after.sent + after.refunded_at_provider + after.charged_back + at_risk <= after.paid


@invariant(Purchase, when=lambda purchase: purchase.sent)
def we_send_back_at_most_what_was_paid(purchase: Purchase) -> bool:
    """Our refunds, reissues, wallet credits and payments elsewhere are within what was paid."""
    return purchase.sent <= purchase.paid


@invariant(Owed, when=lambda owed: owed.amount)
def what_is_owed_is_pursued(owed: Owed) -> bool:
    """What an order owes its card, or a period is owed, is pending, due to start, held by a dispute
    or another charge, or stated by an open case."""
    return owed.pending + owed.in_open_cases >= owed.amount or owed.is_due or owed.is_held


@invariant(Settled, when=lambda settled: settled.sale.payment)
def the_card_paid_its_tender(settled: Settled) -> bool:
    """In the end the provider has taken the card's tender, and given back what the card is owed."""
    sale = settled.sale
    given_back = settled.given_back + sale.refunded_elsewhere
    return settled.captured == sale.card_amount and given_back >= sale.owed_to_card


@invariant(Settled, when=lambda settled: settled.sale.repaid)
def every_repayment_completes(settled: Settled) -> bool:
    """In the end each return and accepted cancellation is complete, unless its refund bounced."""
    sale = settled.sale
    has_bounced = sale.payment is not None and sale.payment.amount_owed > 0
    return has_bounced or all(each.is_completed for each in sale.repaid)


@invariant(CardRequest, when=lambda request: request.minimum > 1 or request.step > 1)
def the_provider_can_take_it(request: CardRequest) -> bool:
    """The card's part of a checkout or a return is an amount that its provider takes."""
    return request.amount >= request.minimum and request.amount % request.step == 0
