"""This feature's records, as the kernel needs to know them."""

from collections.abc import Mapping, Sequence

from sqlalchemy import text

from payonce.collecting import schemas
from payonce.db.port import Database
from payonce.db.schema import records
from payonce.kernel.kinds import PERSONAL, Feature, Kind
from payonce.kernel.stores import TableReader, Versioned
from payonce_model.billing.records import Renewal
from payonce_model.collecting import links
from payonce_model.collecting.records import PaymentLink
from payonce_model.lifecycles.saved_method import ACTIVE
from payonce_model.payments import methods
from payonce_model.payments.methods import ActiveMethods, ProviderCustomer, SavedMethod
from payonce_model.payments.records import Payment


class _ActiveMethodsReader(TableReader[ActiveMethods]):
    def __init__(self) -> None:
        is_active = text(f"kind = '{SavedMethod.noun}' AND state = '{ACTIVE}'")
        super().__init__(records, lambda row: ActiveMethods((row["id"],)), "customer_id", is_active)

    async def load(
        self, database: Database, merchant_id: str, ids: Sequence[str]
    ) -> Mapping[str, Versioned]:
        (customer_id,) = ids
        rows = await database.query(self._one, {"merchant": merchant_id, "id": customer_id})
        newest_first = sorted(rows, key=lambda row: -row["position"])
        return {customer_id: Versioned(ActiveMethods(tuple(row["id"] for row in newest_first)))}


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
            personal=PERSONAL | {"brand", "last4", "exp_month", "exp_year", "provider_customer_id"},
        ),
        Kind(
            ProviderCustomer,
            schemas.provider_customer_view,
            events=(),
            personal=PERSONAL | {"provider_customer_id"},
        ),
    ],
    stores={ActiveMethods: _ActiveMethodsReader()},
    # They come after an order's and a renewal's, which have then followed the same payment.
    followers=[
        (Payment, methods.save_from),
        (Payment, links.follow_payment),
        (Payment, links.offer_for_renewal),
        (SavedMethod, links.follow_method),
        (Renewal, links.follow_renewal),
    ],
)
