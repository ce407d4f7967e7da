"""Changes from the model, for tests that write to a database directly."""

from payonce.identifiers import random_ids
from payonce.store.changes import writes_of
from payonce_model.instants import DAY, SECOND
from payonce_model.payments.decide import open_payment
from payonce_model.payments.policy import Policy, Traits
from payonce_model.payments.records import Terms
from payonce_model.risk import Customer, RiskRules

NOW = 1_800_000_000_000
POLICY = Policy.for_timeout(Traits(DAY, decline_is_final=True, two_step=False), 2 * SECOND)


def creating(payment_id, **terms):
    customer = Customer(f"cus_{payment_id}")
    terms = Terms(1000, "USD", customer.id, **terms)
    return open_payment(payment_id, terms, customer, RiskRules(), NOW, POLICY)


def rows_of(change):
    return list(writes_of("m", change, "test", NOW, random_ids(lambda: NOW)))
