"""Links and saved methods as merchants see them."""

from datetime import datetime

from payonce.kernel.kinds import RecordView, shaped
from payonce.payments.schemas import without_secret
from payonce_model.collecting.records import ExpiryReason, PaymentLink, Purpose
from payonce_model.core.calls import CaptureMode, NextAction
from payonce_model.core.pools import Balance
from payonce_model.lifecycles.payment_link import LinkState
from payonce_model.lifecycles.saved_method import MethodState
from payonce_model.payments.methods import ProviderCustomer, SavedMethod


class PaymentLinkView(RecordView):
    state: LinkState
    # Null in events. The routes fill it in, so that it is never stored.
    url: str | None
    purpose: Purpose
    customer_id: str
    amount: int | None
    currency: str | None
    order_id: str | None
    renewal_id: str | None
    subscription_id: str | None
    reference: str | None
    description: str | None
    metadata: dict[str, str]
    capture: CaptureMode
    save_method: bool
    return_url: str | None
    locale: str | None
    attempts: int
    payment_id: str | None
    saved_method_id: str | None
    failure_reason: str | None
    expires_at: datetime
    expiry_reason: ExpiryReason | None


class PaymentMethodView(RecordView):
    state: MethodState
    customer_id: str
    type: str | None
    brand: str | None
    last4: str | None
    exp_month: int | None
    exp_year: int | None
    provider: str
    provider_account: str
    provider_customer_id: str
    payment_id: str | None
    payment_link_id: str | None
    next_action: NextAction | None
    failure_reason: str | None


class ProviderCustomerView(RecordView):
    customer_id: str
    provider_account: str
    provider_customer_id: str


def link_view(link: PaymentLink, balance: Balance | None = None) -> PaymentLinkView:
    return shaped(
        PaymentLinkView,
        link,
        url=None,
        order_id=link.parent_id if link.purpose is Purpose.ORDER else None,
        renewal_id=link.parent_id if link.purpose is Purpose.RENEWAL else None,
        metadata=dict(link.metadata),
    )


def method_view(method: SavedMethod, balance: Balance | None = None) -> PaymentMethodView:
    shown = ("type", "brand", "last4", "exp_month", "exp_year")
    return shaped(
        PaymentMethodView,
        method,
        payment_link_id=method.parent_id,
        next_action=without_secret(method.next_action),
        **{name: method.details and getattr(method.details, name) for name in shown},
    )


def provider_customer_view(
    customer: ProviderCustomer, balance: Balance | None = None
) -> ProviderCustomerView:
    return shaped(ProviderCustomerView, customer)
