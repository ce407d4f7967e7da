"""Changes from the model, for tests that write to a database directly."""

from payonce.features import KINDS
from payonce.kernel.commit import writes_of
from payonce.kernel.stores import Rows
from payonce_model.core.policy import Policy, Traits
from payonce_model.core.time import DAY, SECOND
from payonce_model.payments.records import PaymentParams
from payonce_spec.deciding import open_payment

NOW = 1_800_000_000_000
POLICY = Policy.for_timeout(Traits(DAY, decline_is_final=True, two_step=False), 2 * SECOND)


def creating(payment_id, **params):
    params = PaymentParams(1000, "USD", f"cus_{payment_id}", **params)
    return open_payment(payment_id, params, NOW, POLICY)


def rows_of(change):
    return writes_of(change, "test", Rows(None, "m", KINDS.stores), KINDS)
