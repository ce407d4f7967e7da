"""A payment link, against the payments made at it and the provider's own books."""

from dataclasses import dataclass

from payonce_spec.invariants.checking import invariant

MOST_ATTEMPTS = 10
ENDED = ("failed", "canceled")


@dataclass(frozen=True, slots=True)
class LinkPayment:
    id: str
    state: str
    amount: int
    # How many charges the provider has captured for it.
    charges: int


@dataclass(frozen=True, slots=True)
class Link:
    id: str
    state: str
    amount: int | None
    payment_id: str | None
    payments: tuple[LinkPayment, ...]
    # Of the methods that were given at it, how many were saved or still may be.
    methods: int

    @property
    def live_payments(self) -> list[LinkPayment]:
        return [payment for payment in self.payments if payment.state not in ENDED]


@dataclass(frozen=True, slots=True)
class Form:
    """A form that a customer sent, and the link's count of attempts on either side of it."""

    link_id: str
    shown_attempts: int
    attempts_before: int
    attempts_after: int


@dataclass(frozen=True, slots=True)
class Payable:
    """An order or a renewal that a link was made for."""

    id: str
    is_paid: bool
    # For it, by its links, checkouts and retries together.
    charges: int
    succeeded_payments: int


@invariant(Link, when=lambda link: len(link.payments) > 1)
def a_link_charges_once(link: Link) -> bool:
    """At most one of a link's payments can pay, and the provider has taken at most one charge."""
    return len(link.live_payments) <= 1 and sum(each.charges for each in link.payments) <= 1


@invariant(Link, when=lambda link: link.payments)
def a_link_charges_what_it_shows(link: Link) -> bool:
    """Each payment made at a link is for the link's amount."""
    return all(payment.amount == link.amount for payment in link.payments)


@invariant(Link, when=lambda link: link.amount and link.payments)
def a_link_is_completed_by_its_payment(link: Link) -> bool:
    """A link is completed, and names its payment, exactly when that payment has succeeded."""
    paid = [payment.id for payment in link.payments if payment.state == "succeeded"]
    return paid == ([link.payment_id] if link.state == "completed" else [])


@invariant(Link, when=lambda link: link.state == "expired" and link.payments)
def an_expired_link_takes_nothing(link: Link) -> bool:
    """Once a link has expired, none of its payments has taken money or still can."""
    return not link.live_payments and not any(each.charges for each in link.payments)


@invariant(Link, when=lambda link: len(link.payments) >= MOST_ATTEMPTS)
def a_link_allows_ten_attempts(link: Link) -> bool:
    """A link makes ten payments at most."""
    return len(link.payments) <= MOST_ATTEMPTS


@invariant(Link, when=lambda link: link.methods)
def a_link_saves_one_method(link: Link) -> bool:
    """At most one method is saved at a link."""
    return link.methods == 1


@invariant(Form, when=lambda form: form.shown_attempts < form.attempts_before)
def an_old_form_does_nothing(form: Form) -> bool:
    """A form from before the link's latest attempt starts no other."""
    return form.attempts_after == form.attempts_before


@invariant(Payable, when=lambda payable: payable.charges)
def what_a_link_is_for_is_paid_once(payable: Payable) -> bool:
    """An order or a renewal is charged at most once, by whatever means, and is then paid."""
    is_known = payable.succeeded_payments > 0
    return payable.charges == 1 and payable.is_paid == is_known
