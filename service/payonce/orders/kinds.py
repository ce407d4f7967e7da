"""This feature's records, as the kernel needs to know them."""

from payonce.kernel.kinds import PERSONAL, Feature, Kind, owned_by
from payonce.orders import schemas
from payonce_model.orders import following, pricing, products, promotions, repaying, wallets
from payonce_model.orders.records import Approval, Cancellation, Fulfilment, Order, Return

ORDERS = Feature(
    kinds=[
        Kind(products.Product, schemas.product_view, tick=products.current, ticks_when_read=True),
        Kind(products.Price, schemas.price_view, events=()),
        Kind(
            promotions.Promotion,
            schemas.promotion_view,
            (),
            promotions.current,
            ticks_when_read=True,
        ),
        Kind(wallets.Wallet, schemas.wallet_view, tick=wallets.current, ticks_when_read=True),
        Kind(
            wallets.WalletEntry,
            schemas.wallet_entry_view,
            events=(),
            personal=PERSONAL | {"reference"},
        ),
        Kind(
            Order,
            schemas.order_view,
            events=("checkout_started", "checkout_failed", "refund_failed", "updated"),
            tick=repaying.pursue,
            tick_is_deadline=False,
            as_of=pricing.as_of,
        ),
        Kind(Approval, schemas.approval_view, events=()),
        Kind(Fulfilment, schemas.fulfilment_view, events=(), personal=PERSONAL | {"tracking"}),
        Kind(Cancellation, schemas.cancellation_view, personal=PERSONAL | {"reason"}),
        Kind(Return, schemas.return_view),
    ],
    followers=[owned_by(Order, following.follow)],
)
