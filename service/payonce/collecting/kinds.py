"""This feature's records, as the kernel needs to know them."""

from payonce.collecting import schemas
from payonce.kernel.kinds import PERSONAL, Feature, Kind
from payonce_model.billing.records import Renewal
from payonce_model.collecting import links
from payonce_model.collecting.records import PaymentLink
from payonce_model.payments import methods
from payonce_model.payments.methods import ProviderCustomer, SavedMethod
from payonce_model.payments.records import Payment

COLLECTING = Feature(
    kinds=[
        Kind(
            PaymentLink,
            schemas.link_view,
            events=("attempt_started", "attempt_failed", "updated"),
            tick=links.review,
            ticks_when_read=True,
            personal=PERSONAL | {"return_url"},
        ),
        Kind(
            SavedMethod,
            schemas.method_view,
            personal=PERSONAL | {"brand", "last4"},
        ),
        Kind(ProviderCustomer, schemas.provider_customer_view, events=()),
    ],
    # They come after an order's and a renewal's, which have then followed the same payment.
    followers=[
        (Payment, methods.save_from),
        (Payment, links.follow_payment),
        (Payment, links.offer_for_renewal),
        (SavedMethod, links.follow_method),
        (Renewal, links.follow_renewal),
    ],
)
