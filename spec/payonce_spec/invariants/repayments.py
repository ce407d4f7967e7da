"""Money on its way back to a customer, and debts that wait for a person."""

from dataclasses import dataclass

from payonce_spec.invariants.checking import invariant
from payonce_spec.invariants.orders import Sale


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
class DebtStep:
    """What a payment's open cases said was owed, just before and just after a commit."""

    before: int
    after: int
    # In that commit: by chargebacks, and by direct refunds that were asked for during the debt.
    received: int
    # In that commit: by refunds that came back, and by chargebacks that were overturned.
    taken_back: int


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


@invariant(DebtStep, when=lambda step: step.before and step.received)
def what_the_customer_receives_lowers_the_debt(step: DebtStep) -> bool:
    """A chargeback, or a direct refund of an order's payment, comes off what open cases say is
    owed for returned refunds."""
    return step.after <= max(0, step.before - step.received) + step.taken_back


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


@invariant(SaleStep, when=lambda s: s.after.given_to_wallets > s.before.given_to_wallets)
def nobody_gets_back_more_than_they_paid(step: SaleStep) -> bool:
    """Wallets are repaid only as far as card and wallets together then have at most the total."""
    return step.after.given_to_wallets + step.after.card_may_have_back <= step.after.total


@invariant(CardRequest, when=lambda request: request.minimum > 1 or request.step > 1)
def the_provider_can_take_it(request: CardRequest) -> bool:
    """The card's part of a checkout or a return is an amount that its provider takes."""
    return request.amount >= request.minimum and request.amount % request.step == 0
