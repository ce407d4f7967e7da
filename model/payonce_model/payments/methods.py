"""Payment methods that are saved for a customer, and charging one."""

from dataclasses import dataclass, field, replace

from payonce_model.core.calls import MethodDetails, NextAction
from payonce_model.core.draft import Draft
from payonce_model.core.records import Record
from payonce_model.core.refusals import NotFound
from payonce_model.lifecycles.saved_method import ACTIVE, PENDING, SAVED_METHOD, MethodState
from payonce_model.payments.records import PaymentParams

# No provider's own tokens begin like this.
METHOD_PREFIX = "mth"


@dataclass(frozen=True, slots=True, kw_only=True)
class SavedMethod(Record):
    """Its parent, if it has one, is the link at which it was given."""

    noun = "payment_method"
    lifecycle = SAVED_METHOD

    state: MethodState = PENDING
    customer_id: str
    # A provider's tokens mean nothing at another account.
    provider: str
    provider_account: str
    provider_customer_id: str
    # What the browser gave, until it is active; then what a charge sends.
    token: str
    details: MethodDetails | None = None
    # The payment that saved it. Without one, these say how the provider's setup is going.
    payment_id: str | None = None
    setup_id: str | None = None
    return_url: str | None = field(default=None, repr=False)
    next_action: NextAction | None = None
    failure_reason: str | None = None


def is_saved_id(payment_method: str | None) -> bool:
    return (payment_method or "").startswith(f"{METHOD_PREFIX}_")


def read_own(draft: Draft, method_id: str, customer_id: str) -> SavedMethod:
    """Another customer's method is missing, just as one that does not exist."""
    method = draft.read(SavedMethod, method_id)
    if method.customer_id != customer_id or method.provider_account != draft.policy.account.name:
        raise NotFound("payment method")
    return method


def require_usable(draft: Draft, payment_method: str | None, customer_id: str) -> None:
    """For a request that names a method. A provider's own token passes."""
    is_saved = payment_method and is_saved_id(payment_method)
    if is_saved and read_own(draft, payment_method or "", customer_id).state is not ACTIVE:
        raise NotFound("payment method")


def for_charging(draft: Draft, params: PaymentParams) -> PaymentParams | None:
    """Puts the provider's ids in place of a saved method's. None if that is not active."""
    if not params.payment_method or not is_saved_id(params.payment_method):
        return params
    method = read_own(draft, params.payment_method, params.customer_id)
    if method.state is not ACTIVE:
        return None
    return replace(
        params, payment_method=method.token, provider_customer_id=method.provider_customer_id
    )
