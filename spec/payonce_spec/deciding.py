"""The production decisions about one payment, run on a Draft that holds nothing else."""

from payonce_model.core.draft import Change, Draft
from payonce_model.core.policy import Policy
from payonce_model.core.time import Instant
from payonce_model.payments import decide as model
from payonce_model.payments.inputs import Input
from payonce_model.payments.records import Payment, PaymentParams
from payonce_model.payments.risk import Customer


def open_payment(id: str, params: PaymentParams, now: Instant, policy: Policy) -> Change[Payment]:
    """As its customer's first."""
    draft = Draft({(Customer, params.customer_id): None}, now, policy)
    return draft.finish(model.open_payment(draft, id, params))


def decide(payment: Payment, input: Input, now: Instant, policy: Policy) -> Change[Payment]:
    draft = Draft({(Payment, payment.id): payment}, now, policy)
    return draft.finish(model.decide(draft, payment.id, input))
