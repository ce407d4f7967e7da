"""How each request must be answered, worked out from the manual and apart from the model."""

from dataclasses import dataclass, field

from payonce_model.core.pools import Balance
from payonce_spec.invariants.answers import Prediction, predict_resolution
from payonce_spec.subjects import redeems

ILLEGAL, MISMATCH = "illegal_transition", "approval_mismatch"
# The provider's smallest charge in each currency, and what its amounts are multiples of.
LIMITS = {"USD": (1, 1), "KWD": (50, 10)}


@dataclass(frozen=True)
class Shelves:
    """All commerce records, balances, payments and cases, between two commits."""

    records: dict = field(default_factory=dict)
    balances: dict = field(default_factory=dict)
    payments: dict = field(default_factory=dict)
    cases: dict = field(default_factory=dict)

    @property
    def open_cases(self):
        return {case_id: row for case_id, row in self.cases.items() if row["state"] == "open"}

    def all(self, noun, *states, **fields):
        return [
            record
            for record in self.records.values()
            if record.noun == noun and (not states or record.state in states)
            if all(getattr(record, name) == value for name, value in fields.items())
        ]

    def available(self, pool_id):
        return self.balances.get(pool_id, Balance()).available

    def redeemers(self, promotion):
        orders = self.all("order", promotion_code=promotion.code)
        return [order.customer_id for order in orders if redeems(order)]


def predict(shelves, now, path, body):
    """A request with no judge has no reason to be refused."""
    *_, object_id, command = path.split("/")
    if command == "resolve":
        return _resolution(shelves, shelves.cases[object_id], body)
    judge = _JUDGES.get(command)
    return Prediction.of(judge(shelves, now, shelves.records[object_id], body) if judge else ())


def _resolution(shelves, case, body):
    refunds = shelves.payments[case["payment_id"]].refunds if case["payment_id"] else ()
    return predict_resolution(
        case["kind"],
        is_open=case["state"] == "open",
        paid_elsewhere=body.get("paid_elsewhere", False),
        has_pending_refund=any(each.state == "pending" for each in refunds),
    )


def can_charge(amount, currency):
    minimum, step = LIMITS[currency]
    return amount >= minimum and amount % step == 0


def _has_expired(record, now):
    return record.state != "active" or (record.expires_at is not None and record.expires_at <= now)


def _price(shelves, now, sku):
    (product,) = shelves.all("product", sku=sku)
    begun = [
        p for p in shelves.all("price", "staged", parent_id=product.id) if p.effective_at <= now
    ]
    return sorted(begun, key=lambda p: p.effective_at)[-1].amount if begun else product.price


def _total(shelves, now, order):
    """Every promotion here takes a tenth off the goods."""
    subtotal = sum(line.quantity * _price(shelves, now, line.sku) for line in order.lines)
    added = sum(each.amount for each in order.adjustments)
    return subtotal - (subtotal + 5) // 10 * bool(order.promotion_code) + added


def _spendable(shelves, now, wallet):
    return 0 if _has_expired(wallet, now) else shelves.available(wallet.id)


def _is_canceling(shelves, order):
    return shelves.all("cancellation", "requested", parent_id=order.id)


def _edit(shelves, now, order, body):
    yield ILLEGAL, order.state != "open" or order.is_holding
    for promotion in shelves.all("promotion", code=order.promotion_code):
        yield "promotion_inactive", _has_expired(promotion, now)


def _approve(shelves, now, order, body):
    yield from _edit(shelves, now, order, body)
    yield MISMATCH, (body["revision"], body["total"]) != (order.revision, order.total)
    yield MISMATCH, body["total"] != _total(shelves, now, order)


def _check_out(shelves, now, order, body):
    approval = shelves.records[body["approval_id"]]
    approved = {"revision": approval.revision, "total": approval.total}
    yield from _approve(shelves, now, order, approved)
    yield MISMATCH, approval.state == "used"
    yield ILLEGAL, _is_canceling(shelves, order)
    for promotion in shelves.all("promotion", code=order.promotion_code):
        taken = shelves.redeemers(promotion)
        yield "promotion_exhausted", len(taken) >= promotion.max_redemptions
        yield "promotion_exhausted", taken.count(order.customer_id) >= promotion.max_per_customer
    for line in order.lines:
        if line.stock_pool_id:
            yield "out_of_stock", shelves.available(line.stock_pool_id) < line.quantity
    rest = order.total
    for wallet_id in body.get("wallet_ids", ()):
        spendable = _spendable(shelves, now, shelves.records[wallet_id])
        yield "insufficient_balance", rest > 0 and not spendable
        rest -= spendable
    can_pay = any(can_charge(amount, order.currency) for amount in range(rest, order.total + 1))
    yield "invalid_request", rest > 0 and not can_pay


def _ask_to_cancel(shelves, now, order, body):
    yield ILLEGAL, order.state in ("returned", "canceled") or _is_canceling(shelves, order)
    yield ILLEGAL, shelves.all("fulfilment", "shipped", "delivered", parent_id=order.id)


def _decide(shelves, now, cancellation, body):
    yield ILLEGAL, cancellation.state != "requested"


def _return(shelves, now, order, body):
    yield (
        ILLEGAL,
        order.state not in ("paid", "partially_returned") or _is_canceling(shelves, order),
    )
    kept = {line.sku: line.quantity - line.returned for line in order.lines}
    yield "return_exceeds_order", any(n["quantity"] > kept[n["sku"]] for n in body["lines"])


def _ship(shelves, now, order, body):
    yield ILLEGAL, not shelves.all("fulfilment", "unfulfilled", parent_id=order.id)
    yield ILLEGAL, _is_canceling(shelves, order)
    if payment := order.card and shelves.payments[order.card.payment_id]:
        is_explained = order.due_to_card == payment.amount_captured
        yield ILLEGAL, payment.amount_disputed or not (payment.amount_refundable or is_explained)


def _deliver(shelves, now, order, body):
    yield ILLEGAL, not shelves.all("fulfilment", "shipped", parent_id=order.id)


def _retry_refund(shelves, now, order, body):
    yield ILLEGAL, not order.case_id


def _spend(shelves, now, wallet, body):
    yield "insufficient_balance", _spendable(shelves, now, wallet) < body["amount"]


def _end(shelves, now, promotion, body):
    yield ILLEGAL, _has_expired(promotion, now)


def _withdraw(shelves, now, price, body):
    yield ILLEGAL, price.state != "staged" or price.effective_at <= now


# By the last word of the path.
_JUDGES = {
    "edit": _edit,
    "approvals": _approve,
    "checkout": _check_out,
    "cancellations": _ask_to_cancel,
    "accept": _decide,
    "reject": _decide,
    "returns": _return,
    "ship": _ship,
    "deliver": _deliver,
    "retry-refund": _retry_refund,
    "entries": _spend,
    "end": _end,
    "withdraw": _withdraw,
}
