"""What needs more than a database to judge: what clients were told, and the provider's books."""

from dataclasses import dataclass

from payonce_spec.invariants.checking import invariant
from payonce_spec.invariants.orders import Sale


@dataclass(frozen=True)
class Answered:
    request: str
    refusal: str | None
    # The reasons to refuse it, at each instant while it ran.
    reasons_meanwhile: tuple[set, ...]


@dataclass(frozen=True)
class Committed:
    """A checkout, with the reasons to refuse it that held just before its commit."""

    order_id: str
    reasons: set


@dataclass(frozen=True)
class Settled:
    sale: Sale
    # By the provider's books, over all of the order's payments.
    captured: int
    given_back: int


@dataclass(frozen=True)
class Audited:
    findings: tuple


@invariant(Answered, when=lambda answered: answered.refusal)
def a_refusal_has_a_reason(answered):
    """A request is refused only for a reason that was true at some instant while it ran."""
    return any(answered.refusal in reasons for reasons in answered.reasons_meanwhile)


@invariant(Answered, when=lambda answered: not answered.refusal)
def an_acceptance_has_no_obstacle(answered):
    """A request is accepted only if nothing stood in its way at some instant while it ran."""
    return not all(answered.reasons_meanwhile)


@invariant(Committed, when=lambda committed: True)
def a_checkout_is_right_when_it_commits(committed):
    """Whatever a checkout checked is still true at its commit."""
    return not committed.reasons


@invariant(Settled, when=lambda settled: settled.sale.payment)
def the_card_paid_its_tender(settled):
    """In the end the provider has taken the card's tender, and given back what the card is owed."""
    sale = settled.sale
    given_back = settled.given_back + sale.refunded_elsewhere
    return settled.captured == sale.card_amount and given_back >= sale.owed_to_card


@invariant(Settled, when=lambda settled: settled.sale.repaid)
def every_repayment_completes(settled):
    """In the end each return and accepted cancellation is complete, unless its refund bounced."""
    sale = settled.sale
    has_bounced = sale.payment is not None and sale.payment.amount_owed > 0
    return has_bounced or all(each.is_completed for each in sale.repaid)


@invariant(Audited, when=lambda audited: True)
def the_audit_is_clean(audited):
    """`payonce audit` finds nothing."""
    return not audited.findings
