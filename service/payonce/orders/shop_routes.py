"""The routes of what an order is made of and paid with: products, promotions and wallets."""

from functools import partial
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import asdict

from payonce.fields import Amount, CurrencyText, Name, Time, Total
from payonce.kernel import records
from payonce.kernel.api_keys import Role
from payonce.kernel.execute import Decision
from payonce.orders import schemas
from payonce.orders.schemas import (
    GivenPercent,
    PriceView,
    ProductView,
    PromotionView,
    WalletEntryView,
    WalletView,
    rate_of,
)
from payonce.web.exchange import Exchange
from payonce.web.operations import KeyUse, route
from payonce.web.records import deciding, listing, showing, trail, transfers
from payonce.web.schemas import ListQuery, Strict, currency, instant
from payonce_model.core.money import MAX_AMOUNT
from payonce_model.core.time import DAY
from payonce_model.lifecycles.price import PriceState
from payonce_model.lifecycles.promotion import PromotionState
from payonce_model.lifecycles.wallet import WalletState
from payonce_model.orders import products, promotions, wallets
from payonce_model.orders.products import Price, Product, product_id_of
from payonce_model.orders.promotions import UNCAPPED, Promotion, promotion_id_of
from payonce_model.orders.wallets import EntryType, Wallet, WalletEntry, WalletKind

# From 1 to 365, which is as far back as a product remembers.
Days = Annotated[str, Meta(pattern="^([1-9][0-9]?|[12][0-9]{2}|3[0-5][0-9]|36[0-5])$")]


class NewProduct(Strict):
    sku: Name
    price: Total
    currency: CurrencyText
    stock: Total | None = None
    cost: Total | None = None

    def __post_init__(self) -> None:
        self.currency = currency(self.currency)


class StockChange(Strict):
    change: Annotated[int, Meta(ge=-MAX_AMOUNT, le=MAX_AMOUNT)]


class NewPrice(Strict):
    list_price: Total
    percent_off: GivenPercent | None = None
    cost: Total | None = None
    effective_at: Time | None = None

    def __post_init__(self) -> None:
        self.percent_off = schemas.checked(self.percent_off)


class ProductQuery(ListQuery):
    sku: Name | None = None

    def filters(self) -> dict[str, Any]:
        return {"id": self.sku and product_id_of(self.sku)}


class PriceQuery(ListQuery):
    state: PriceState | None = None


class LowestPriceQuery(Strict):
    days: Days = "30"


class LowestPrice(Struct):
    days: int
    currency: str
    price: int
    lowest_price: int
    prior_price: int | None


@deciding("/products", ProductView, "already_exists", body=NewProduct, status=201)
def create_product(exchange: Exchange) -> Decision[Product]:
    """Add a product. Without `stock`, its stock is not counted."""
    return partial(products.create, **asdict(exchange.body(NewProduct)))


list_products = listing("/products", Product, ProductView, ProductQuery)
get_product = showing("/products/{product_id}", Product, ProductView)
list_stock_postings = transfers("/products/{product_id}/postings", Product)


@deciding(
    "/products/{product_id}/stock",
    ProductView,
    "out_of_stock",
    body=StockChange,
    key=KeyUse.REQUIRED,
)
def adjust_stock(exchange: Exchange) -> Decision[Product]:
    """Add stock, or take away some that no checkout holds."""
    product_id, change = exchange.path("product_id"), exchange.body(StockChange).change
    return lambda draft: products.adjust_stock(draft, product_id, change)


@deciding("/products/{product_id}/prices", PriceView, body=NewPrice, status=201)
def create_price(exchange: Exchange) -> Decision[Price]:
    """Change a product's price, now or at `effective_at`."""
    body = exchange.body(NewPrice)
    return partial(
        products.set_price,
        product_id=exchange.path("product_id"),
        price_id=exchange.kernel.new_id("price"),
        list_price=body.list_price,
        rate_off=rate_of(body.percent_off),
        cost=body.cost,
        effective_at=instant(body.effective_at),
    )


list_prices = listing("/products/{product_id}/prices", Price, PriceView, PriceQuery, parent=Product)
get_price = showing("/prices/{price_id}", Price, PriceView)


@deciding("/prices/{price_id}/withdraw", PriceView, "illegal_transition")
def withdraw_price(exchange: Exchange) -> Decision[Price]:
    """Withdraw a price that has not taken effect."""
    return partial(products.withdraw_price, price_id=exchange.path("price_id"))


@route(
    "GET",
    "/products/{product_id}/lowest-price",
    role=Role.SUPPORT,
    query=LowestPriceQuery,
    returns=LowestPrice,
)
async def get_lowest_price(exchange: Exchange) -> LowestPrice:
    """The lowest price in the `days` up to now, and in those before the current price began."""
    kernel, days = exchange.kernel, int(exchange.query(LowestPriceQuery).days)
    product_id = exchange.path("product_id")
    product = await records.load(kernel, exchange.caller.merchant, Product, product_id)
    lowest = product.lowest_price(days * DAY, kernel.clock())
    return LowestPrice(
        days, product.currency, product.price, lowest, product.prior_price(days * DAY)
    )


Cap = Annotated[int, Meta(ge=1, le=UNCAPPED)]


class NewPromotion(Strict):
    code: Name
    amount_off: Amount | None = None
    currency: CurrencyText | None = None
    percent_off: GivenPercent | None = None
    max_redemptions: Cap | None = None
    max_per_customer: Cap | None = None
    starts_at: Time | None = None
    expires_at: Time | None = None

    def __post_init__(self) -> None:
        self.currency = self.currency and currency(self.currency)
        self.percent_off = schemas.checked(self.percent_off)
        if (self.amount_off is None) == (self.percent_off is None):
            raise ValueError("Expected either `amount_off` or `percent_off`")
        if self.amount_off and not self.currency:
            raise ValueError("`amount_off` needs a `currency`")


class PromotionQuery(ListQuery):
    code: Name | None = None
    state: PromotionState | None = None

    def filters(self) -> dict[str, Any]:
        return {"id": self.code and promotion_id_of(self.code), "state": self.state}


@deciding("/promotions", PromotionView, "already_exists", body=NewPromotion, status=201)
def create_promotion(exchange: Exchange) -> Decision[Promotion]:
    """Add a promotion. Its code is matched in any case."""
    body = exchange.body(NewPromotion)
    promotion = Promotion(
        id=promotion_id_of(body.code),
        code=body.code,
        amount_off=body.amount_off,
        currency=body.currency,
        rate_off=rate_of(body.percent_off) or None,
        max_redemptions=body.max_redemptions,
        max_per_customer=body.max_per_customer,
        starts_at=instant(body.starts_at),
        expires_at=instant(body.expires_at),
    )
    return partial(promotions.create, promotion=promotion)


list_promotions = listing("/promotions", Promotion, PromotionView, PromotionQuery)
get_promotion = showing("/promotions/{promotion_id}", Promotion, PromotionView)
list_use_postings = transfers("/promotions/{promotion_id}/postings", Promotion)


@deciding("/promotions/{promotion_id}/end", PromotionView, "illegal_transition")
def end_promotion(exchange: Exchange) -> Decision[Promotion]:
    """End a promotion now. A checkout that holds a use keeps it."""
    return partial(promotions.end, promotion_id=exchange.path("promotion_id"))


class NewWallet(Strict):
    kind: WalletKind
    currency: CurrencyText
    amount: Total
    customer_id: Name | None = None
    expires_at: Time | None = None

    def __post_init__(self) -> None:
        self.currency = currency(self.currency)


class NewWalletEntry(Strict):
    type: EntryType
    amount: Amount
    reference: Name | None = None

    def __post_init__(self) -> None:
        if self.type is EntryType.EARN and self.reference is None:
            raise ValueError(
                "An earn needs a `reference` to what earned it, so that it counts once"
            )


class WalletQuery(ListQuery):
    customer_id: Name | None = None
    state: WalletState | None = None


@deciding("/wallets", WalletView, body=NewWallet, status=201, key=KeyUse.REQUIRED)
def create_wallet(exchange: Exchange) -> Decision[Wallet]:
    """Issue a gift card, credit or points."""
    body = exchange.body(NewWallet)
    wallet = Wallet(
        id=exchange.kernel.new_id("wal"),
        kind=body.kind,
        currency=body.currency,
        customer_id=body.customer_id,
        expires_at=instant(body.expires_at),
    )
    return partial(wallets.create, wallet=wallet, amount=body.amount)


list_wallets = listing("/wallets", Wallet, WalletView, WalletQuery)
get_wallet = showing("/wallets/{wallet_id}", Wallet, WalletView)
list_wallet_postings = transfers("/wallets/{wallet_id}/postings", Wallet)
list_wallet_trail = trail("/wallets/{wallet_id}/events", Wallet)


@deciding(
    "/wallets/{wallet_id}/entries",
    WalletEntryView,
    "insufficient_balance",
    "illegal_transition",
    "already_exists",
    body=NewWalletEntry,
    status=201,
    key=KeyUse.REQUIRED,
)
def create_wallet_entry(exchange: Exchange) -> Decision[WalletEntry]:
    """Earn, top up or spend. A `reference` counts once, under any key."""
    body, wallet_id = exchange.body(NewWalletEntry), exchange.path("wallet_id")
    new_id = exchange.kernel.new_id("went")
    return lambda draft: wallets.enter(
        draft, wallet_id, new_id, body.type, body.amount, body.reference
    )


list_entries = listing("/wallets/{wallet_id}/entries", WalletEntry, WalletEntryView, parent=Wallet)
