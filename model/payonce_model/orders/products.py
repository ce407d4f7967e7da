"""Products, their stock, and their prices, whose history is written at the moment of change."""

from dataclasses import dataclass

from payonce_model.core.draft import Draft
from payonce_model.core.pools import Flow, Portion
from payonce_model.core.records import Record, derived_id
from payonce_model.core.refusals import Invalid, Refusal, RefusalCode
from payonce_model.core.time import DAY, Duration, Instant
from payonce_model.lifecycles.price import LISTED, PRICE, PriceState
from payonce_model.orders.allocation import at_rate

ITEM = "item"
LONGEST_WINDOW = 365 * DAY
# A product is loaded and written whole, so its size needs a bound.
MAX_STAGED = 100


@dataclass(frozen=True, kw_only=True)
class Price(Record):
    noun = "price"
    lifecycle = PRICE

    state: PriceState = LISTED
    parent_id: str
    list_price: int
    rate_off: int = 0
    cost: int | None = None
    amount: int | None = None
    effective_at: Instant
    queued_at: Instant | None = None
    staged_at: Instant | None = None
    live_at: Instant | None = None
    ended_at: Instant | None = None


@dataclass(frozen=True)
class PastPrice:
    amount: int
    ended_at: Instant


@dataclass(frozen=True, kw_only=True)
class Product(Record):
    """It has a pool only if its stock is counted."""

    noun = "product"

    sku: str
    currency: str
    price_id: str
    price: int
    cost: int | None
    priced_at: Instant
    # When each takes effect, and its id; soonest first.
    staged: tuple[tuple[Instant, str], ...] = ()
    # Only those that no later one undercut or matched: no other can be the lowest of a window.
    past: tuple[PastPrice, ...] = ()

    def lowest_price(self, window: Duration, now: Instant) -> int:
        return min([self.price, *self._ended_after(now - window)])

    def prior_price(self, window: Duration) -> int | None:
        """The lowest before the current price began, which is what a reduction is shown against."""
        return min(self._ended_after(self.priced_at - window), default=None)

    def _ended_after(self, instant: Instant) -> list[int]:
        return [past.amount for past in self.past if past.ended_at > instant]


def product_id_of(sku: str) -> str:
    return derived_id("prod", sku)


def create(
    draft: Draft, *, sku: str, price: int, currency: str, stock: int | None, cost: int | None
) -> Product:
    product_id = product_id_of(sku)
    if draft.find(Product, product_id):
        raise Refusal(RefusalCode.ALREADY_EXISTS, f"{product_id} has this SKU.")
    first = Price(
        id=derived_id("price", product_id),
        parent_id=product_id,
        list_price=price,
        cost=cost,
        effective_at=draft.now,
    )
    draft.fire(_stage(draft, first), "publish", "it is the first", live_at=draft.now)
    draft.move(Flow.GRANT, Portion(product_id, ITEM, stock or 0), product_id)
    product = Product(
        id=product_id,
        pool_id=None if stock is None else product_id,
        sku=sku,
        currency=currency,
        price_id=first.id,
        price=price,
        cost=cost,
        priced_at=draft.now,
    )
    return draft.add(product, "it was created")


def adjust_stock(draft: Draft, product_id: str, change: int) -> Product:
    product = current(draft, draft.read(Product, product_id))
    if product.pool_id is None:
        raise Invalid("This product was created without `stock`, so its stock is not counted.")
    items = Portion(product.pool_id, ITEM, abs(change))
    if change > 0:
        draft.move(Flow.GRANT, items, product.id)
    else:
        draft.take(Flow.REVOKE, items, product.id, out_of_stock(draft, product))
    return draft.revise(product, f"its stock changed by {change}")


def out_of_stock(draft: Draft, product: Product) -> Refusal:
    left = draft.balance_of(product).free
    return Refusal(RefusalCode.OUT_OF_STOCK, f"{product.sku} has {left} available.")


def set_price(
    draft: Draft,
    product_id: str,
    price_id: str,
    *,
    list_price: int,
    rate_off: int,
    cost: int | None,
    effective_at: Instant | None,
) -> Price:
    product = current(draft, draft.read(Product, product_id))
    if effective_at is not None and effective_at < draft.now:
        raise Invalid("`effective_at` has passed, and history is not rewritten. Leave it out.")
    if effective_at is not None and len(product.staged) >= MAX_STAGED:
        raise Invalid(f"A product has {MAX_STAGED} staged prices at most. Withdraw one.")
    price = Price(
        id=price_id,
        parent_id=product.id,
        list_price=list_price,
        rate_off=rate_off,
        cost=cost,
        effective_at=draft.now if effective_at is None else effective_at,
    )
    _stage(draft, price)
    staged = sorted((*product.staged, (price.effective_at, price.id)), key=lambda each: each[0])
    current(draft, _restage(draft, product, tuple(staged), f"{price.id} was staged"))
    return draft.read(Price, price.id)


def withdraw_price(draft: Draft, price_id: str) -> Price:
    product = current(draft, draft.read(Product, draft.read(Price, price_id).parent_id))
    price = draft.fire(draft.read(Price, price_id), "withdraw", "on request", ended_at=draft.now)
    staged = tuple(each for each in product.staged if each[1] != price.id)
    _restage(draft, product, staged, f"{price.id} was withdrawn")
    return price


def _stage(draft: Draft, price: Price) -> Price:
    price = draft.add(price, "the merchant listed it")
    price = draft.fire(price, "queue", "its amount is not computed yet", queued_at=draft.now)
    amount = price.list_price - at_rate(price.list_price, price.rate_off)
    return draft.fire(price, "stage", "its amount was computed", amount=amount, staged_at=draft.now)


def _restage(
    draft: Draft,
    product: Product,
    staged: tuple[tuple[Instant, str], ...],
    reason: str,
    **fields: object,
) -> Product:
    due_at = staged[0][0] if staged else None
    return draft.revise(product, reason, "updated", staged=staged, due_at=due_at, **fields)


def current(draft: Draft, product: Product) -> Product:
    """With every price whose time has come, each as of its own instant."""
    while product.is_due(draft.now):
        effective_at, price_id = product.staged[0]
        at = max(effective_at, product.priced_at)  # another instance's clock may be ahead
        old, new = draft.read(Price, product.price_id), draft.read(Price, price_id)
        draft.fire(old, "replace", f"{new.id} took effect", ended_at=at)
        cost = product.cost if new.cost is None else new.cost
        draft.fire(new, "publish", "its time came", live_at=at, cost=cost)
        product = _restage(
            draft,
            product,
            product.staged[1:],
            f"{new.id} took effect",
            price_id=new.id,
            price=new.amount,
            cost=cost,
            priced_at=at,
            past=_past_after(product, at),
        )
    return product


def _past_after(product: Product, at: Instant) -> tuple[PastPrice, ...]:
    lower = (p for p in product.past if p.amount < product.price)
    return (*(p for p in lower if p.ended_at > at - LONGEST_WINDOW), PastPrice(product.price, at))
