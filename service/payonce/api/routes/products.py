from functools import partial
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import asdict

from payonce.api.commerce import deciding, listing, showing, transfers
from payonce.api.exchange import Exchange
from payonce.api.operations import KeyUse, route
from payonce.api.shapes import ListQuery, Strict, currency, instant
from payonce.commerce import percentages, requests
from payonce.commerce.loop import Decision
from payonce.commerce.percentages import GivenPercent
from payonce.commerce.views import PriceView, ProductView
from payonce.fields import CurrencyText, Name, Time, Total
from payonce.store.accounts import Role
from payonce_model.commerce import products
from payonce_model.commerce.products import Price, Product, product_id_of
from payonce_model.instants import DAY
from payonce_model.lifecycles.price import PriceState
from payonce_model.money import MAX_AMOUNT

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
        self.percent_off = percentages.checked(self.percent_off)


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
        price_id=exchange.engine.new_id("price"),
        list_price=body.list_price,
        rate_off=percentages.rate_of(body.percent_off),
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
    engine, days = exchange.engine, int(exchange.query(LowestPriceQuery).days)
    product_id = exchange.path("product_id")
    product = await requests.load(engine, exchange.caller.merchant, Product, product_id)
    lowest = product.lowest_price(days * DAY, engine.clock())
    return LowestPrice(
        days, product.currency, product.price, lowest, product.prior_price(days * DAY)
    )
