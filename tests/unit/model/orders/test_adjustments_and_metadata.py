"""An order's tax, shipping and metadata."""

import pytest

from payonce_model.core.money import MAX_AMOUNT
from payonce_model.orders import aftersales, pricing
from payonce_model.orders.records import Adjustment, AdjustmentKind, Order
from tests.support.market import refusal
from tests.support.stall import Stall, units

TAX, SHIPPING = AdjustmentKind.TAX, AdjustmentKind.SHIPPING


def ordered(*adjustments, metadata=()):
    """Two mugs and ten songs at half price: 5.00 USD for each line."""
    stall = Stall()
    stall.promote(rate_off=500_000)
    stall.do(pricing.create, "ord", "cus", units(mug=2, song=10), "SALE", adjustments, metadata)
    return stall


@pytest.mark.parametrize(
    ("adjustment", "repaid"),
    [
        (Adjustment(TAX, 200), [300, 300, 600]),
        (Adjustment(SHIPPING, 200), [250, 250, 700]),
        (Adjustment(TAX, 200, "mug"), [350, 350, 500]),
        (Adjustment(SHIPPING, 200, "mug"), [350, 350, 500]),
        (Adjustment(TAX, 200, "song"), [250, 250, 700]),
    ],
)
def test_tax_goes_back_with_its_goods_and_the_orders_shipping_with_the_last(adjustment, repaid):
    stall = ordered(adjustment)
    stall.wallet(1200)
    stall.approve()
    stall.checkout("wal")
    returns = [
        stall.do(aftersales.take_back, "ord", f"ret_{number}", lines, restock=False)
        for number, lines in enumerate((units(mug=1), units(mug=1), units(song=10)))
    ]

    assert [(each.parent_id, each.amount) for each in returns] == [("ord", n) for n in repaid]


def test_an_adjustment_names_only_a_line_that_the_order_has():
    assert refusal(ordered, Adjustment(TAX, 1, "cake")) == "Invalid"
    assert refusal(ordered(Adjustment(TAX, 1, "mug")).edit, units(song=1)) == "Invalid"


def test_an_order_is_within_the_largest_amount_after_its_tax_and_before_its_discount():
    stall = ordered(Adjustment(TAX, MAX_AMOUNT - 1000))
    assert stall["ord"].total == MAX_AMOUNT
    assert refusal(ordered, Adjustment(TAX, MAX_AMOUNT - 999)) == "Invalid"

    stall.stock("yacht", MAX_AMOUNT)
    assert refusal(stall.order, "other", "SALE", yacht=1, song=1) == "Invalid"


def test_each_version_of_an_order_shows_the_metadata_that_it_had():
    first, second = (("gift", "yes"),), (("gift", "no"),)
    stall = ordered(metadata=first)

    def edit(draft):
        order = pricing.with_metadata(draft.read(Order, "ord"), second)
        return pricing.edit(draft, order, None, None)

    stall.do(edit)
    order = stall.do(edit)

    assert [pricing.as_of(order, n).metadata for n in (1, 2, 3)] == [first, second, second]
    assert len(order.earlier_metadata) == 1
