"""Pricing and approving an order, and what a checkout holds, spends and releases."""

import pytest

from payonce_model.core.money import MAX_AMOUNT
from payonce_model.orders import checkout, pricing, promotions
from payonce_model.orders.allocation import allocate, at_rate, value_of_units
from payonce_model.orders.records import Tender
from payonce_model.payments.records import Fallback
from tests.support.changes import NOW, POLICY
from tests.support.market import refusal
from tests.support.stall import MUG, SALE, Stall, units
from tests.support.two_accounts import together


@pytest.fixture
def stall():
    return Stall()


def test_amounts_are_divided_without_loss():
    assert [allocate(100, [1, 1, 1]), allocate(0, [0, 0])] == [[33, 33, 34], [0, 0]]
    assert [value_of_units(100, 3, before, 1) for before in range(3)] == [33, 33, 34]
    assert [at_rate(1, rate) for rate in (499_999, 500_000)] == [0, 1]


@pytest.mark.parametrize(
    ("terms", "discounts"),
    [
        ({"amount_off": 110, "currency": "USD"}, [100, 10]),
        ({"amount_off": 5000, "currency": "USD"}, [1000, 100]),
        ({"rate_off": 500_000, "starts_at": NOW}, [500, 50]),
    ],
)
def test_a_discount_is_shared_by_the_lines(stall, terms, discounts):
    stall.promote(**terms)
    order = stall.order(code="sale", mug=2, song=1)

    assert [line.discount for line in order.lines] == discounts
    assert (order.subtotal, order.total) == (1100, 1100 - sum(discounts))


@pytest.mark.parametrize(
    ("terms", "code"),
    [
        ({"currency": "EUR"}, "Invalid"),
        ({"starts_at": NOW + 2}, "promotion_inactive"),
        ({"expires_at": NOW + 1}, "promotion_inactive"),
    ],
)
def test_a_promotion_applies_only_in_its_time_and_currency(stall, terms, code):
    stall.promote(amount_off=100, **terms)
    stall.now += 1

    assert refusal(stall.order, code="SALE") == code


def test_a_promotion_is_made_once_and_ends_once(stall):
    assert refusal(stall.promote, expires_at=NOW) == "Invalid"
    assert refusal(stall.promote, starts_at=NOW + 5, expires_at=NOW + 5) == "Invalid"
    assert stall.promote(amount_off=1, expires_at=NOW + 5).pool_id == SALE
    assert refusal(stall.promote) == "already_exists"

    ended = stall.do(promotions.end, SALE)
    assert (ended.state, ended.ended_at, ended.due_at) == ("ended", NOW, None)


def test_a_promotion_ends_as_of_its_expiry(stall):
    stall.promote(amount_off=1, expires_at=NOW + 5)
    stall.now += 9
    ended = stall.do(
        lambda draft: promotions.current(draft, draft.read(promotions.Promotion, SALE))
    )

    assert (ended.ended_at, ended.due_at) == (NOW + 5, None)


@pytest.mark.parametrize(
    ("cap", "last"), [({"max_redemptions": 2}, "other"), ({"max_per_customer": 2}, "cus")]
)
def test_a_promotion_stops_at_its_cap(stall, cap, last):
    stall.promote(rate_off=1_000_000, **cap)
    for name in ("first", "second"):
        stall.order(name, "SALE")
        assert stall.checkout(order_id=name).state == "paid"
    stall.order(code="SALE", customer=last)

    assert refusal(stall.checkout) == "promotion_exhausted"


def test_what_cannot_be_priced_is_invalid(stall):
    stall.stock("tea", 1, "EUR")
    stall.stock("yacht", MAX_AMOUNT)
    for wrong in ({"cake": 1}, {"mug": 1, "tea": 1}, {"yacht": 1, "song": 1}, {"code": "NONE"}):
        assert refusal(stall.order, **wrong) == "Invalid"

    assert stall.order(yacht=1).total == MAX_AMOUNT
    assert refusal(stall.edit, units(tea=1)) == "Invalid"


@pytest.mark.parametrize("approved", [("other", 1, 1000), ("cus", 2, 1000), ("cus", 1, 999)])
def test_an_approval_names_the_customer_revision_and_total(stall, approved):
    stall.order()

    assert refusal(stall.do, pricing.approve, "ord", "apr", *approved) == "approval_mismatch"


@pytest.mark.parametrize(
    "change", [Stall.edit, lambda stall: stall.reprice("price", 501), lambda s: s.order("other")]
)
def test_an_approval_is_for_one_order_as_it_was(stall, change):
    stall.order()
    change(stall)

    assert refusal(stall.checkout) == "approval_mismatch"


def test_an_edit_prices_the_order_again(stall):
    stall.order()
    stall.promote(amount_off=1)
    order = stall.edit(units(song=3), "SALE")

    assert (order.revision, order.total, order.promotion_code) == (2, 299, "SALE")


def test_a_checkout_takes_the_last_item_and_no_more(stall):
    stall.order("greedy", mug=11)
    assert refusal(stall.checkout, order_id="greedy") == "out_of_stock"

    stall.order(mug=10)
    stall.reprice("price", 500, cost=300)
    order = stall.checkout()
    assert (stall.balance(MUG), order.lines[0].unit_cost) == ((0, 10, 0), 300)


@pytest.mark.parametrize("status", ["captured", "declined"])
def test_holds_last_until_the_card_has_an_outcome(stall, status):
    stall.wallet(300)
    stall.promote(amount_off=100, max_redemptions=5)
    stall.order(code="SALE", mug=2, song=1)
    order = stall.checkout("wal")
    assert order.tenders == (Tender("wal", 300), Tender(None, 700))
    assert (order.approval_id, stall[order.approval_id].used_at) == (stall.approval_id, NOW)
    terms = stall.payment.params
    assert (terms.amount, terms.payment_method, terms.return_url) == (700, "pm", "url")
    assert terms.metadata == (("order_id", "ord"),)
    assert [stall.balance(pool) for pool in (MUG, "wal", SALE)] == [
        (8, 2, 0),
        (0, 300, 0),
        (4, 1, 0),
    ]
    assert refusal(stall.edit) == refusal(stall.approve) == "illegal_transition"

    stall.charge(status)
    order, balances = stall["ord"], [stall.balance(pool) for pool in (MUG, "wal", SALE)]
    assert (order.is_holding, stall[order.approval_id].state) == (False, "used")
    assert refusal(stall.checkout) == "approval_mismatch"
    if status == "captured":
        assert balances == [(8, 0, 2), (0, 0, 300), (4, 0, 1)]
        assert (order.state, stall[order.fulfilment_id].customer_id) == ("paid", "cus")
        assert stall[order.fulfilment_id].parent_id == "ord"
        assert refusal(stall.edit) == "illegal_transition"
    else:
        assert balances == [(10, 0, 0), (300, 0, 0), (5, 0, 0)]
        assert (order.state, order.uses, order.tenders) == ("open", (), ())


def test_a_second_approval_does_not_start_a_second_checkout(stall):
    stall.order()
    spare = stall.approval_id
    stall.approve()
    stall.checkout()
    stall.approval_id = spare

    assert refusal(stall.checkout) == "illegal_transition"


def test_an_order_does_not_follow_the_payment_of_an_earlier_checkout(stall):
    stall.order()
    stall.checkout()
    stall.charge("declined")
    earlier = stall.change
    stall.approve()
    order = stall.checkout()
    stall.change = earlier
    stall.look_up()

    assert stall["ord"] == order


def test_wallets_pay_in_order_and_one_that_is_not_needed_is_untouched(stall):
    for name, amount in (("a", 600), ("b", 600), ("empty", 0)):
        stall.wallet(amount, name, customer_id="cus")
    stall.order()
    order = stall.checkout("a", "b", "empty")

    assert (order.state, order.card) == ("paid", None)
    assert order.tenders == (Tender("a", 600), Tender("b", 400))


@pytest.mark.parametrize(
    ("wallet", "code"),
    [
        ({"amount": 0}, "insufficient_balance"),
        ({"amount": 5, "expires_at": NOW + 1}, "insufficient_balance"),
        ({"amount": 5, "currency": "EUR"}, "Invalid"),
        ({"amount": 5, "customer_id": "other"}, "Invalid"),
        ({"amount": 5, "id": "another"}, "NotFound"),
    ],
)
def test_the_card_never_pays_in_place_of_a_wallet_that_cannot(stall, wallet, code):
    stall.wallet(**wallet)
    stall.order()
    stall.now += 1

    assert refusal(stall.checkout, "wal") == code


def test_a_long_order_is_not_decided_again_for_each_line():
    def rounds(lines):
        stall, skus = Stall(), [f"sku_{number}" for number in range(lines)]
        for sku in skus:
            stall.stock(sku, 100, stock=1)
        stall.rounds = 0
        stall.order(**dict.fromkeys(skus, 1))
        stall.checkout()
        return stall.rounds

    assert rounds(5) == rounds(1)


def test_news_of_a_failed_checkout_does_not_touch_an_order_that_a_wallet_then_paid(stall):
    stall.wallet(1000)
    stall.order()
    stall.checkout()
    stall.charge("declined")
    stall.approve()
    paid = stall.checkout("wal")
    stall.look_up()

    assert (paid.state, stall["ord"]) == ("paid", paid)


@pytest.mark.parametrize("terms", [{"rate_off": 0}, {"amount_off": 0}])
def test_nothing_off_is_nothing_however_large_the_order(stall, terms):
    stall.promote(**terms)

    assert stall.order(code="SALE", song=10**6).discount == 0


def test_a_checkout_pays_the_way_that_it_was_asked_to(stall):
    stall.policy = together(POLICY, POLICY)
    stall.order()
    way = {"off_session": True, "provider_account": "second", "payment_method": "pm"}
    fallbacks = (Fallback("default", "pm_default"),)
    command = checkout.Checkout("ord", stall.approval_id, "pay", fallbacks=fallbacks, **way)
    stall.do(checkout.check_out, command)

    params = stall.payment.params
    assert (stall.payment.account.name, params.off_session) == ("second", True)
    assert params.fallbacks == fallbacks


def test_a_checkout_is_refused_if_a_fallback_is_no_saved_method_of_its_customer(stall):
    stall.policy = together(POLICY, POLICY)
    stall.order()
    fallbacks = (Fallback("second", "mth_missing"),)
    command = checkout.Checkout("ord", stall.approval_id, "pay", fallbacks=fallbacks)

    assert refusal(stall.do, checkout.check_out, command) == "NotFound"
