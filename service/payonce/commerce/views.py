"""Products, promotions and wallets as merchants see them, in responses and in events."""

from datetime import datetime

from payonce.commerce import percentages
from payonce.commerce.kind import RecordView, shaped
from payonce.commerce.percentages import ShownPercent
from payonce_model.commerce.pools import Balance
from payonce_model.commerce.products import Price, Product
from payonce_model.commerce.promotions import Promotion
from payonce_model.commerce.wallets import EntryType, Wallet, WalletEntry, WalletKind
from payonce_model.lifecycles.price import PriceState
from payonce_model.lifecycles.promotion import PromotionState
from payonce_model.lifecycles.wallet import ACTIVE, WalletState


class ProductView(RecordView):
    sku: str
    price: int
    currency: str
    price_id: str
    cost: int | None
    margin: int | None
    stock: int | None
    available: int | None
    sold: int | None


class PriceView(RecordView):
    product_id: str
    state: PriceState
    list_price: int
    percent_off: ShownPercent
    amount: int | None
    cost: int | None
    margin: int | None
    effective_at: datetime
    queued_at: datetime | None
    staged_at: datetime | None
    live_at: datetime | None
    ended_at: datetime | None


class PromotionView(RecordView):
    code: str
    state: PromotionState
    amount_off: int | None
    currency: str | None
    percent_off: ShownPercent
    max_redemptions: int | None
    max_per_customer: int | None
    redemptions: int
    held: int
    starts_at: datetime | None
    expires_at: datetime | None
    ended_at: datetime | None


class WalletView(RecordView):
    kind: WalletKind
    state: WalletState
    customer_id: str | None
    currency: str
    balance: int
    available: int
    replaces: str | None
    expires_at: datetime | None
    expired_at: datetime | None


class WalletEntryView(RecordView):
    wallet_id: str
    type: EntryType
    amount: int
    currency: str
    reference: str | None


def product_view(product: Product, balance: Balance) -> ProductView:
    is_counted = product.pool_id is not None
    return shaped(
        ProductView,
        product,
        margin=_margin(product.price, product.cost),
        stock=balance.available + balance.held if is_counted else None,
        available=balance.available if is_counted else None,
        sold=balance.spent if is_counted else None,
    )


def price_view(price: Price, balance: Balance) -> PriceView:
    return shaped(
        PriceView,
        price,
        product_id=price.parent_id,
        percent_off=percentages.shown(price.rate_off),
        margin=_margin(price.amount, price.cost),
    )


def _margin(amount: int | None, cost: int | None) -> int | None:
    return None if amount is None or cost is None else amount - cost


def promotion_view(promotion: Promotion, balance: Balance) -> PromotionView:
    return shaped(
        PromotionView,
        promotion,
        percent_off=percentages.shown(promotion.rate_off),
        redemptions=balance.spent,
        held=balance.held,
    )


def wallet_view(wallet: Wallet, balance: Balance) -> WalletView:
    is_active = wallet.state is ACTIVE
    return shaped(
        WalletView,
        wallet,
        balance=balance.available + balance.held,
        available=balance.available,
        replaces=wallet.parent_id,
        expired_at=None if is_active else wallet.expires_at,
    )


def wallet_entry_view(entry: WalletEntry, balance: Balance) -> WalletEntryView:
    return shaped(WalletEntryView, entry, wallet_id=entry.parent_id)
