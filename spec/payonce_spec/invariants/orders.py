"""An order, against its approval, its payments, its postings and what followed it."""

from collections import Counter
from dataclasses import dataclass
from fractions import Fraction

from payonce_spec.invariants.books import Posting
from payonce_spec.invariants.checking import invariant
from payonce_spec.invariants.pools import balances_of
from payonce_spec.invariants.records import Ours


@dataclass(frozen=True, slots=True)
class SoldLine:
    quantity: int
    unit_price: int
    discount: int
    returned: int

    @property
    def total(self) -> int:
        return self.quantity * self.unit_price - self.discount


@dataclass(frozen=True, slots=True)
class Added:
    """Tax or shipping, for one line or for the whole order."""

    kind: str
    amount: int
    line: SoldLine | None


@dataclass(frozen=True, slots=True)
class Claim:
    """What its checkout takes from one pool, and how much of that it has given back."""

    pool_id: str
    unit: str
    amount: int
    given_back: int


@dataclass(frozen=True, slots=True)
class Approved:
    customer_id: str
    revision: int
    total: int
    state: str


@dataclass(frozen=True, slots=True)
class Repaid:
    """A return, or a cancellation that was accepted."""

    is_completed: bool
    to_wallets: int
    to_card: int


@dataclass(frozen=True, slots=True)
class Sale:
    id: str
    state: str
    customer_id: str
    revision: int
    currency: str
    total: int
    was_paid: bool
    lines: tuple[SoldLine, ...]
    # Of its latest checkout, unless that failed. Wallet claims are those in its currency.
    claims: tuple[Claim, ...]
    card_amount: int
    approval: Approved | None
    payment: Ours | None
    own_refund_ids: tuple[str, ...]
    repaid: tuple[Repaid, ...]
    fulfilment: str | None
    # Those that name it as their cause.
    postings: tuple[Posting, ...]
    # What its case says is owed, if that case is open.
    in_open_case: int
    is_due: bool
    # What the merchant paid some other way, in place of a refund that failed.
    refunded_elsewhere: int
    adjustments: tuple[Added, ...] = ()
    # What returns have allotted to its tenders, whether or not they have had it yet.
    allotted: int = 0

    @property
    def is_paying(self) -> bool:
        ended = self.payment is None or self.payment.state in ("failed", "canceled")
        return not ended and not self.is_charged

    @property
    def is_charged(self) -> bool:
        return self.payment is not None and self.payment.is_paid

    @property
    def wallet_amount(self) -> int:
        return sum(claim.amount for claim in self.claims if claim.unit == self.currency)

    @property
    def owed_to_card(self) -> int:
        return sum(each.to_card for each in self.repaid)

    def card_has_back(self, *refund_states: str) -> int:
        if self.payment is None:
            return 0
        refunds = sum(r.amount for r in self.payment.refunds if r.state in refund_states)
        return refunds + self.payment.amount_charged_back + self.payment.amount_paid_elsewhere

    @property
    def card_may_have_back(self) -> int:
        disputed = self.payment.amount_disputed if self.payment else 0
        return self.card_has_back("pending", "succeeded") + disputed

    @property
    def given_to_wallets(self) -> int:
        return sum(each.to_wallets for each in self.repaid)


@dataclass(frozen=True, slots=True)
class Owned:
    """A payment that an order made, and the payment that this order now names."""

    payment: Ours
    named_id: str | None


@invariant(Sale, when=lambda sale: True)
def the_lines_add_up(sale: Sale) -> bool:
    """An order's lines, less their discounts, come to its total with its tax and shipping, and
    none is over-returned."""
    totals = [each.total for each in sale.lines] + [each.amount for each in sale.adjustments]
    within = all(line.discount >= 0 <= line.returned <= line.quantity for line in sale.lines)
    return within and min(totals) >= 0 and sum(totals) == sale.total


@invariant(Sale, when=lambda sale: sale.was_paid or sale.is_paying)
def only_what_was_approved_is_paid(sale: Sale) -> bool:
    """An order is paid under a used approval of its own customer, revision and total."""
    return sale.approval == Approved(sale.customer_id, sale.revision, sale.total, "used")


@invariant(Sale, when=lambda sale: sale.was_paid or sale.is_paying)
def the_tenders_add_up(sale: Sale) -> bool:
    """Wallets and card come to the total, none twice, and the payment is for the card's part."""
    asked = (sale.payment.amount, sale.payment.currency) if sale.payment else (0, sale.currency)
    return (
        sale.wallet_amount + sale.card_amount == sale.total
        and asked == (sale.card_amount, sale.currency)
        and len({claim.pool_id for claim in sale.claims}) == len(sale.claims)
    )


@invariant(Sale, when=lambda sale: sale.payment)
def an_order_follows_its_payment(sale: Sale) -> bool:
    """An order is paid exactly when its payment is, unless it was canceled first."""
    if sale.state == "canceled":
        return sale.is_charged or not sale.was_paid
    return sale.was_paid == sale.is_charged == (sale.state != "open")


@invariant(Owned, when=lambda owned: owned.payment.id != owned.named_id)
def an_order_has_one_live_payment(owned: Owned) -> bool:
    """Every payment of an order but its latest has failed or been canceled."""
    return owned.payment.state in ("failed", "canceled")


@invariant(Sale, when=lambda sale: sale.postings or sale.claims)
def holds_last_as_long_as_the_payment_is_open(sale: Sale) -> bool:
    """An order holds all of its claims while its payment is open, and nothing at any other time."""
    held = {name: n for name, n in balances_of(sale.postings).items() if name.endswith(":held")}
    claimed = {f"{claim.pool_id}:held": claim.amount for claim in sale.claims if sale.is_paying}
    return Counter(held) == Counter(claimed)


@invariant(Sale, when=lambda sale: sale.postings or sale.claims)
def only_a_paid_order_spends(sale: Sale) -> bool:
    """In each unit, an order has spent its claims less what it gave back, or, unpaid, nothing."""
    spent: Counter[str] = Counter()
    for posting in sale.postings:
        gives_back = posting.source.endswith((":spent", ":outside"))
        spends = posting.destination.endswith(":spent")
        spent[posting.currency] += posting.amount * (spends - gives_back)
    for claim in sale.claims if sale.was_paid else ():
        spent[claim.unit] -= claim.amount - claim.given_back
    return not any(spent.values())


@invariant(Sale, when=lambda sale: sale.repaid)
def repayments_add_up(sale: Sale) -> bool:
    """No tender is repaid more than it paid, and once all is returned or canceled, each in full.
    Wallets go short only by what the card has back beyond what it paid."""
    # By the payment, since an order that has lost its tender would seem to owe nothing.
    by_card = sale.payment.amount_captured if sale.payment else 0
    paid = (sale.wallet_amount if sale.was_paid else 0, by_card)
    repaid = (sale.given_to_wallets, sale.owed_to_card)
    in_wallets = sum(claim.given_back for claim in sale.claims if claim.unit == sale.currency)
    excess = max(0, sale.card_may_have_back - by_card)
    is_short = repaid[0] + excess < paid[0] or repaid[1] < paid[1]
    if sale.state in ("returned", "canceled") and is_short:
        return False
    return in_wallets == repaid[0] <= paid[0] and repaid[1] <= paid[1]


@invariant(Sale, when=lambda sale: sale.adjustments and sale.state == "partially_returned")
def tax_goes_back_with_its_goods(sale: Sale) -> bool:
    """Returned goods are repaid with their share of the tax, but for rounding down."""
    goods = sum(line.total * line.returned // line.quantity for line in sale.lines)
    part = Fraction(goods, sum(line.total for line in sale.lines) or 1)
    shares = (
        each.amount * (Fraction(each.line.returned, each.line.quantity) if each.line else part)
        for each in sale.adjustments
        if each.kind == "tax"
    )
    return sale.allotted >= goods + sum(map(int, shares))


@invariant(Sale, when=lambda sale: sale.own_refund_ids)
def an_order_refunds_once(sale: Sale) -> bool:
    """The refunds that an order started, but for failed ones, and what was paid elsewhere in their
    place, come to at most what it owes."""
    own = [r for r in (sale.payment.refunds if sale.payment else ()) if r.id in sale.own_refund_ids]
    sent = sum(refund.amount for refund in own if refund.state != "failed")
    return (
        len(own) == len(sale.own_refund_ids) and sent + sale.refunded_elsewhere <= sale.owed_to_card
    )


@invariant(Sale, when=lambda sale: sale.repaid)
def accepted_is_not_refunded(sale: Sale) -> bool:
    """A return or cancellation is completed only once no charge can arrive, and the card has had
    its part back."""
    completed = [each for each in sale.repaid if each.is_completed]
    # A chargeback that was overturned, or a refund that came back, did once repay it.
    overturned = sale.payment.disputes if sale.payment else ()
    once_back = sale.card_has_back("succeeded", "returned") + sum(
        dispute.amount for dispute in overturned if dispute.state == "overturned"
    )
    return not (completed and sale.is_paying) and sum(e.to_card for e in completed) <= once_back


@invariant(Sale, when=lambda sale: sale.was_paid or sale.fulfilment)
def only_a_paid_order_ships(sale: Sale) -> bool:
    """An order has a fulfilment exactly if it was paid, and a canceled order has not shipped."""
    is_stopped = sale.state != "canceled" or sale.fulfilment == "canceled"
    return sale.was_paid and sale.fulfilment is not None and is_stopped
