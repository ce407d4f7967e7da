"""The routes of what an order is made of and paid with: products, promotions and wallets."""

from typing import Annotated, Any

from litestar import Response, get, post
from litestar.params import FromPath, JSONBody
from msgspec import Meta, Struct
from msgspec.structs import asdict

from payonce.fields import Amount, CurrencyText, Name, Time, Total
from payonce.kernel import records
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
from payonce.web.controller import ApiController, CallerDep, Decide, KernelDep, Query
from payonce.web.guards import admin, support
from payonce.web.problems import ILLEGAL
from payonce.web.records import children, listing, postings, showing, trail
from payonce.web.schemas import ListQuery, Strict, check_customer_id, currency, instant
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


class NewWallet(Strict):
    kind: WalletKind
    currency: CurrencyText
    amount: Total
    customer_id: Name | None = None
    expires_at: Time | None = None

    def __post_init__(self) -> None:
        self.currency = currency(self.currency)
        check_customer_id(self.customer_id)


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


class ShopController(ApiController):
    tags = ("Products, promotions and wallets",)

    @post("/products", guards=[admin], refusals=["already_exists"])
    async def create_product(
        self, data: JSONBody[NewProduct], decide: Decide
    ) -> Response[ProductView]:
        """Add a product. Without `stock`, its stock is not counted."""
        return await decide(products.create, **asdict(data))

    list_products = listing("/products", Product, ProductView, ProductQuery)
    get_product = showing("/products/{product_id:str}", Product, ProductView)
    list_stock_postings = postings("/products/{product_id:str}/postings", Product)

    @post(
        "/products/{product_id:str}/stock",
        guards=[admin],
        status_code=200,
        needs_key=True,
        refusals=["out_of_stock"],
    )
    async def adjust_stock(
        self, product_id: FromPath[str], data: JSONBody[StockChange], decide: Decide
    ) -> Response[ProductView]:
        """Add stock, or take away some that no checkout holds."""
        return await decide(products.adjust_stock, product_id, data.change)

    @post("/products/{product_id:str}/prices", guards=[admin])
    async def create_price(
        self, product_id: FromPath[str], data: JSONBody[NewPrice], kernel: KernelDep, decide: Decide
    ) -> Response[PriceView]:
        """Change a product's price, now or at `effective_at`."""
        return await decide(
            products.set_price,
            product_id,
            kernel.new_id("price"),
            list_price=data.list_price,
            rate_off=rate_of(data.percent_off),
            cost=data.cost,
            effective_at=instant(data.effective_at),
        )

    list_prices = children(
        "/products/{product_id:str}/prices", Product, Price, PriceView, PriceQuery
    )
    get_price = showing("/prices/{price_id:str}", Price, PriceView)

    @post("/prices/{price_id:str}/withdraw", guards=[admin], status_code=200, refusals=[ILLEGAL])
    async def withdraw_price(self, price_id: FromPath[str], decide: Decide) -> Response[PriceView]:
        """Withdraw a price that has not taken effect."""
        return await decide(products.withdraw_price, price_id)

    @get("/products/{product_id:str}/lowest-price", guards=[support])
    async def get_lowest_price(
        self,
        product_id: FromPath[str],
        params: Query[LowestPriceQuery],
        kernel: KernelDep,
        caller: CallerDep,
    ) -> LowestPrice:
        """The lowest price in the `days` up to now, and in those before the current price began."""
        product = await records.load(kernel, caller.merchant, Product, product_id)
        days = int(params.days)
        lowest = product.lowest_price(days * DAY, kernel.clock())
        prior = product.prior_price(days * DAY)
        return LowestPrice(days, product.currency, product.price, lowest, prior)

    @post("/promotions", guards=[admin], refusals=["already_exists"])
    async def create_promotion(
        self, data: JSONBody[NewPromotion], decide: Decide
    ) -> Response[PromotionView]:
        """Add a promotion. Its code is matched in any case."""
        promotion = Promotion(
            id=promotion_id_of(data.code),
            code=data.code,
            amount_off=data.amount_off,
            currency=data.currency,
            rate_off=rate_of(data.percent_off) or None,
            max_redemptions=data.max_redemptions,
            max_per_customer=data.max_per_customer,
            starts_at=instant(data.starts_at),
            expires_at=instant(data.expires_at),
        )
        return await decide(promotions.create, promotion)

    list_promotions = listing("/promotions", Promotion, PromotionView, PromotionQuery)
    get_promotion = showing("/promotions/{promotion_id:str}", Promotion, PromotionView)
    list_use_postings = postings("/promotions/{promotion_id:str}/postings", Promotion)

    @post("/promotions/{promotion_id:str}/end", guards=[admin], status_code=200, refusals=[ILLEGAL])
    async def end_promotion(
        self, promotion_id: FromPath[str], decide: Decide
    ) -> Response[PromotionView]:
        """End a promotion now. A checkout that holds a use keeps it."""
        return await decide(promotions.end, promotion_id)

    @post("/wallets", guards=[admin], needs_key=True)
    async def create_wallet(
        self, data: JSONBody[NewWallet], kernel: KernelDep, decide: Decide
    ) -> Response[WalletView]:
        """Issue a gift card, credit or points."""
        wallet = Wallet(
            id=kernel.new_id("wal"),
            kind=data.kind,
            currency=data.currency,
            customer_id=data.customer_id,
            expires_at=instant(data.expires_at),
        )
        return await decide(wallets.create, wallet, data.amount)

    list_wallets = listing("/wallets", Wallet, WalletView, WalletQuery)
    get_wallet = showing("/wallets/{wallet_id:str}", Wallet, WalletView)
    list_wallet_postings = postings("/wallets/{wallet_id:str}/postings", Wallet)
    list_wallet_trail = trail("/wallets/{wallet_id:str}/events", Wallet)

    @post(
        "/wallets/{wallet_id:str}/entries",
        guards=[admin],
        needs_key=True,
        refusals=["insufficient_balance", ILLEGAL, "already_exists", "recovery_hold"],
    )
    async def create_wallet_entry(
        self,
        wallet_id: FromPath[str],
        data: JSONBody[NewWalletEntry],
        kernel: KernelDep,
        decide: Decide,
    ) -> Response[WalletEntryView]:
        """Earn, top up or spend. A `reference` counts once, under any key."""
        return await decide(wallets.enter, wallet_id, kernel.new_id("went"), **asdict(data))

    list_entries = children(
        "/wallets/{wallet_id:str}/entries", Wallet, WalletEntry, WalletEntryView
    )
