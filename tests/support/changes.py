"""Changes from the model, for tests that write to a database directly."""

from payonce.clock import random_ids
from payonce.kernel.commit import writes_of
from payonce_model.core.policy import Policy, RiskRules, Traits
from payonce_model.core.time import DAY, SECOND
from payonce_model.payments.decide import open_payment
from payonce_model.payments.records import PaymentParams
from payonce_model.payments.risk import Customer

NOW = 1_800_000_000_000
POLICY = Policy.for_timeout(Traits(DAY, decline_is_final=True, two_step=False), 2 * SECOND)


def creating(payment_id, **terms):
    customer = Customer(f"cus_{payment_id}")
    terms = PaymentParams(1000, "USD", customer.id, **terms)
    return open_payment(payment_id, terms, customer, RiskRules(), NOW, POLICY)


def rows_of(change):
    return list(writes_of("m", change, "test", NOW, random_ids(lambda: NOW)))
