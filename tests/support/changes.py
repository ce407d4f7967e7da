"""Changes from the model, for tests that write to a database directly."""

from datetime import UTC

from payonce.features import KINDS, new_kernel
from payonce.kernel.commit import writes_of
from payonce.kernel.stores import Rows, Versioned
from payonce.settings import load_settings
from payonce_model.core.policy import Policy, Traits
from payonce_model.core.time import DAY, SECOND
from payonce_model.payments.inputs import Cancel
from payonce_model.payments.records import Payment, PaymentParams
from payonce_spec.deciding import decide, open_payment

NOW = 1_800_000_000_000
POLICY = Policy.for_timeout(Traits(DAY, decline_is_final=True, two_step=False), 2 * SECOND)


def creating(payment_id, **params):
    params = PaymentParams(1000, "USD", f"cus_{payment_id}", **params)
    return open_payment(payment_id, params, NOW, POLICY)


def cancelling(created):
    return decide(created.result, Cancel(), NOW, POLICY)


def rows_of(change):
    """A change that creates no payment is taken to follow the one that did."""
    rows = Rows(None, "m", KINDS.stores)
    if not any(event.type == "payment.created" for event in change.events):
        rows.versioned = {key: Versioned(value, 1) for key, value in change.records.items()}
    return writes_of(change, "test", rows, KINDS, UTC)


async def load_payment(database, merchant_id, payment_id):
    return await new_kernel(database, load_settings({})).find(merchant_id, Payment, payment_id)
