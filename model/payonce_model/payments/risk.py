"""Rules that refuse a payment before the provider hears of it."""

from dataclasses import dataclass

from payonce_model.core.draft import Draft
from payonce_model.core.records import Stored
from payonce_model.core.time import Instant
from payonce_model.payments.records import PROVIDER_UNAVAILABLE, Payment, PaymentParams


@dataclass(frozen=True)
class RecentPayment:
    payment_id: str
    made_at: Instant


@dataclass(frozen=True)
class Customer(Stored):
    """Committed with each new payment, so that concurrent payments are counted one by one."""

    noun = "customer"

    id: str
    attempts: tuple[RecentPayment, ...] = ()


def broken_rule(draft: Draft, payment_id: str, params: PaymentParams) -> str | None:
    """If none is broken, the payment is counted as one of its customer's attempts."""
    rules = draft.policy.risk
    limit = rules.amount_limits.get(params.currency)
    if limit is not None and params.amount > limit:
        return "amount_limit"
    # A renewal is not the customer's attempt, so the velocity rule neither stops nor counts it.
    if rules.max_attempts is None or params.off_session:
        return None
    customer = draft.get(Customer, params.customer_id) or Customer(params.customer_id)
    recent = [each for each in customer.attempts if each.made_at > draft.now - rules.window]
    if len(recent) >= rules.max_attempts:
        # Only now is it worth asking which attempts failed through no fault of the customer's.
        draft.need(Payment, (each.payment_id for each in recent))
        recent = [each for each in recent if not _met_an_outage(draft, each)]
    if len(recent) >= rules.max_attempts:
        return "velocity"
    draft.put(Customer(customer.id, (*recent, RecentPayment(payment_id, draft.now))))
    return None


def _met_an_outage(draft: Draft, attempt: RecentPayment) -> bool:
    payment = draft.get(Payment, attempt.payment_id)
    return payment is not None and payment.failure_reason == PROVIDER_UNAVAILABLE
