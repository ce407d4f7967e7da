"""What each kind of record becomes.

Events and stored replies read these fields from the record, so every version of it changes at
once. A record therefore gets no new version for this, unless its state changes too.
"""

from typing import TypeVar

from payonce_model.billing.records import Subscription, SubscriptionReference, reference_id_of
from payonce_model.collecting import links
from payonce_model.collecting.records import PaymentLink
from payonce_model.core.calls import MethodDetails
from payonce_model.core.draft import Draft
from payonce_model.core.records import Record, evolve
from payonce_model.lifecycles import payment_link, saved_method
from payonce_model.orders.records import Cancellation, Fulfilment, Order
from payonce_model.orders.wallets import WalletEntry
from payonce_model.payments import methods
from payonce_model.payments.decide import ReferenceHolder, digest_of
from payonce_model.payments.methods import ProviderCustomer, SavedMethod
from payonce_model.payments.records import OWN_REFERENCES, Payment, PaymentParams

Text = TypeVar("Text", str, str | None)

# For a field that is never null.
ERASED = "erased"


def hidden(draft: Draft, reference: Text) -> Text:
    """One that payonce made says nothing of the customer, and may be a digest already."""
    if reference is None or reference.startswith(OWN_REFERENCES):
        return reference
    return digest_of(draft, reference)


def erased_payment(draft: Draft, payment: Payment, tombstone: str) -> Payment:
    params = payment.params
    reference = hidden(draft, params.reference)
    if reference and reference != params.reference and draft.get(ReferenceHolder, reference):
        # A payment that was rebuilt after a restore has the digest, and only one can hold it.
        reference = f"{reference}:{payment.id}"
    kept = PaymentParams(
        params.amount,
        params.currency,
        tombstone,
        reference,
        # That of an order's or a renewal's payment is payonce's own.
        metadata=params.metadata if params.owner_id else (),
        capture=params.capture,
        owner_id=params.owner_id,
        off_session=params.off_session,
        saved_method_id=payment.saved_method_id,
        link_id=params.link_id,
    )
    return evolve(
        payment,
        params=kept,
        method=_only_its_type(payment.method),
        earlier_methods=tuple((last, MethodDetails(m.type)) for last, m in payment.earlier_methods),
        next_action=None,
    )


def erased_record(draft: Draft, record: Record, tombstone: str) -> Record:
    """It first ends an open link, and begins to remove a saved method."""
    match record:
        case Order():
            record = evolve(record, metadata=(), earlier_metadata=())
        case Fulfilment():
            record = evolve(record, tracking=None)
        case Cancellation():
            record = evolve(record, reason=None)
        case WalletEntry():
            record = evolve(record, reference=hidden(draft, record.reference))
        case Subscription():
            record = _subscription(draft, record)
        case PaymentLink():
            record = _link(draft, record)
        case SavedMethod():
            record = _method(draft, record)
        case ProviderCustomer():
            record = evolve(record, provider_customer_id=ERASED)
    return evolve(record, customer_id=tombstone) if record.customer_id else record


def _subscription(draft: Draft, subscription: Subscription) -> Subscription:
    reference = subscription.reference
    held = draft.find(SubscriptionReference, reference_id_of(reference)) if reference else None
    if held and held.subscription_id == subscription.id:
        draft.put(evolve(held, reference=hidden(draft, held.reference)))
    return evolve(
        subscription,
        reference=hidden(draft, reference),
        plan=evolve(subscription.plan, description=None),
        next_plan=subscription.next_plan and evolve(subscription.next_plan, description=None),
        metadata=(),
        payment_method=None,
        provider_customer_id=None,
        earlier_methods=(),
        barred_methods=(),
    )


def _link(draft: Draft, link: PaymentLink) -> PaymentLink:
    if link.state is payment_link.OPEN:
        link = links.expire(draft, link.id)
    reference = hidden(draft, link.reference)
    return evolve(link, reference=reference, description=None, metadata=(), return_url=None)


def _method(draft: Draft, method: SavedMethod) -> SavedMethod:
    if method.state in (saved_method.PENDING, saved_method.ACTIVE):
        method = methods.remove(draft, method.id)
    method = evolve(method, details=_only_its_type(method.details), setup_id=None)
    if method.state is saved_method.REMOVING:
        return method  # detaching it takes the provider's ids
    return evolve(method, token=ERASED, provider_customer_id=ERASED)


def _only_its_type(details: MethodDetails | None) -> MethodDetails | None:
    return details and MethodDetails(details.type)
