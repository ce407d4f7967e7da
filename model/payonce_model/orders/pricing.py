"""Pricing, editing and approving an order. None of these holds anything."""

from collections.abc import Sequence

from payonce_model.core.draft import Draft
from payonce_model.core.money import MAX_AMOUNT, Money
from payonce_model.core.records import Record, evolve
from payonce_model.core.refusals import Invalid, Refusal, RefusalCode, illegal
from payonce_model.lifecycles.cancellation import REQUESTED
from payonce_model.lifecycles.order import OPEN
from payonce_model.orders import products, promotions
from payonce_model.orders.allocation import allocate
from payonce_model.orders.products import Product, product_id_of
from payonce_model.orders.records import Adjustment, Approval, Cancellation, Line, Order, Units


def mismatch(detail: str) -> Refusal:
    return Refusal(RefusalCode.APPROVAL_MISMATCH, detail)


def create(
    draft: Draft,
    id: str,
    customer_id: str,
    wanted: Sequence[Units],
    code: str | None,
    adjustments: tuple[Adjustment, ...] = (),
    metadata: tuple[tuple[str, str], ...] = (),
) -> Order:
    lines, currency = _priced(draft, wanted, code)
    order = Order(
        id=id,
        customer_id=customer_id,
        currency=currency,
        lines=lines,
        promotion_code=code,
        adjustments=adjustments,
        metadata=metadata,
    )
    _check_adjustments(order)
    return draft.add(order, f"an order of {Money(order.total, currency)} was created")


def edit(draft: Draft, order: Order, wanted: Sequence[Units] | None, code: str | None) -> Order:
    """It is priced again, even if nothing else changes."""
    require_open(order, "edited")
    lines, currency = _priced(draft, wanted or _units_of(order), code)
    if currency != order.currency:
        raise Invalid(f"This order is in {order.currency}, and these products are in {currency}.")
    _check_adjustments(evolve(order, lines=lines))
    revision = order.revision + 1
    reason = f"it was edited, to revision {revision}"
    return draft.revise(order, reason, revision=revision, lines=lines, promotion_code=code)


def with_metadata(order: Order, metadata: tuple[tuple[str, str], ...]) -> Order:
    """For `edit`."""
    if metadata == order.metadata:
        return order
    earlier = (*order.earlier_metadata, (order.version, order.metadata))
    return evolve(order, metadata=metadata, earlier_metadata=earlier)


def as_of(order: Order, version: int) -> Order:
    """The order with the metadata that it had at that version."""
    had = (metadata for last, metadata in order.earlier_metadata if version <= last)
    return evolve(order, metadata=next(had, order.metadata))


def _check_adjustments(order: Order) -> None:
    skus = {None, *(line.sku for line in order.lines)}
    if stray := next((each.sku for each in order.adjustments if each.sku not in skus), None):
        raise Invalid(f"An adjustment is for {stray}, and this order has no such line.")
    if order.total > MAX_AMOUNT:
        raise Invalid(f"An order comes to {MAX_AMOUNT} minor units at most.")


def approve(
    draft: Draft, order_id: str, id: str, customer_id: str, revision: int, total: int
) -> Approval:
    order = draft.read(Order, order_id)
    require_open(order, "approved")
    approval = Approval(
        id=id, parent_id=order.id, customer_id=customer_id, revision=revision, total=total
    )
    approved_lines(draft, order, approval)
    return draft.add(approval, f"{Money(total, order.currency)} at revision {revision}")


def approved_lines(draft: Draft, order: Order, approval: Approval) -> tuple[Line, ...]:
    """The order at the prices of this instant, if that is what the customer approved."""
    if approval.customer_id != order.customer_id:
        raise mismatch("The order is another customer's.")
    if (approval.revision, approval.total) != (order.revision, order.total):
        total = Money(order.total, order.currency)
        raise mismatch(
            f"The order is at revision {order.revision}, with a total of {total}. "
            "If a price has changed, edit the order to price it again."
        )
    lines, currency = _priced(draft, _units_of(order), order.promotion_code)
    if (now := evolve(order, lines=lines).total) != approval.total:
        raise mismatch(
            f"A price has changed, and the total would be {Money(now, currency)}. "
            "Edit the order to price it again, and have that approved."
        )
    return lines


def require_open(order: Order, participle: str) -> None:
    if order.state is not OPEN:
        raise illegal(f"An order that is {order.state} cannot be {participle}.")
    if order.card and order.card.is_open:
        status = f"{order.card.payment_id} is {order.card.state}"
        raise illegal(f"This order cannot be {participle} while {status}.")


def require_no_cancellation(draft: Draft, order: Order) -> None:
    latest_id = order.cancellation_id
    if latest_id and draft.read(Cancellation, latest_id).state is REQUESTED:
        raise illegal(f"{latest_id} asks to cancel this order. Accept or reject it first.")


def _units_of(order: Order) -> list[Units]:
    return [Units(line.sku, line.quantity) for line in order.lines]


def _priced(
    draft: Draft, wanted: Sequence[Units], code: str | None
) -> tuple[tuple[Line, ...], str]:
    draft.need(Record, (product_id_of(units.sku) for units in wanted))
    pairs = [(_product(draft, units.sku), units.quantity) for units in wanted]
    currency, *others = sorted({product.currency for product, _ in pairs})
    if others:
        raise Invalid(f"An order is in one currency, and this has {currency} and {others[0]}.")
    amounts = [product.price * quantity for product, quantity in pairs]
    if sum(amounts) > MAX_AMOUNT:
        raise Invalid(f"An order comes to {MAX_AMOUNT} minor units at most.")
    discount = promotions.discount_of(draft, code, sum(amounts), currency) if code else 0
    lines = tuple(
        Line(product.sku, quantity, product.price, product.cost, part, product.pool_id)
        for (product, quantity), part in zip(pairs, allocate(discount, amounts), strict=True)
    )
    return lines, currency


def _product(draft: Draft, sku: str) -> Product:
    if (product := draft.find(Product, product_id_of(sku))) is None:
        raise Invalid(f"No product has the SKU {sku}.")
    return products.current(draft, product)
