"""Tax and shipping: inside the approved total, outside promotions, and repaid with the goods."""

from tests.support.books import refusal
from tests.support.shopping import (
    approving,
    cancel,
    check_out,
    invalid,
    lines,
    made,
    payment_of,
    product,
    promotion,
    returning,
    wallet,
)

ADDED = [{"kind": "tax", "amount": 200}, {"kind": "shipping", "amount": 499}]


def ordering(shop, *products, **fields):
    body = {"customer_id": "ada", "lines": lines(*products, quantity=3), "adjustments": ADDED}
    return shop.post("/orders", body | fields)


def test_tax_goes_back_with_each_unit_and_shipping_with_the_last(shop):
    mug, code = product(shop), promotion(shop, percent_off=10)["code"]
    order = made(ordering(shop, mug, promotion_code=code, metadata={"cart": "7"}))
    assert [order[name] for name in ("subtotal", "discount", "total")] == [3000, 300, 3399]
    assert (order["adjustments"], order["metadata"]) == (ADDED, {"cart": "7"})
    check_out(shop, order)

    repaid = [made(returning(shop, order, mug))["amount"] for _ in range(3)]

    assert repaid == [900 + 66, 900 + 67, 900 + 67 + 499]
    assert payment_of(shop, order)["amount_refunded"] == 3399


def test_a_lines_own_tax_goes_back_only_with_that_line_and_a_cancellation_repays_the_rest(shop):
    book, mug = product(shop), product(shop)
    added = [{"kind": "tax", "amount": 600, "sku": mug["sku"]}, ADDED[1]]
    order = made(ordering(shop, book, mug, adjustments=added))
    check_out(shop, order, wallet(shop, 1000))

    assert [made(returning(shop, order, each))["amount"] for each in (book, mug)] == [1000, 1200]
    assert cancel(shop, order)["amount"] == 7099 - 2200


def test_an_edit_of_the_adjustments_needs_a_new_approval(shop):
    order = made(ordering(shop, product(shop)))
    path = f"/orders/{order['id']}/edit"
    assert made(shop.post(path, {"metadata": {"gift": "yes"}}), 200)["total"] == 3699

    edited = made(shop.post(path, {"adjustments": []}), 200)

    assert (edited["total"], edited["metadata"]) == (3000, {"gift": "yes"})
    assert refusal(approving(shop, edited, total=3699)) == "approval_mismatch"
    for wrong in ({"amount": -1}, {"kind": "tip"}, {"sku": "none"}):
        assert invalid(shop.post(path, {"adjustments": [ADDED[0] | wrong]}))
