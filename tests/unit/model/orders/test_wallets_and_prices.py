"""Stored value, stock and price history at their edges."""

import pytest

from payonce_model.core.money import MAX_AMOUNT
from payonce_model.core.time import DAY
from payonce_model.orders import products, wallets
from payonce_model.orders.wallets import EntryType
from tests.support.changes import NOW
from tests.support.market import refusal
from tests.support.stall import MUG, Stall


def enter(stall, type, amount, reference=None):
    new_id = f"went_{len(stall.stored)}"
    return stall.do(wallets.enter, "wal", new_id, EntryType(type), amount, reference)


def test_a_wallet_holds_from_nothing_to_the_largest_amount():
    stall = Stall()
    stall.wallet(1)
    assert refusal(enter, stall, "earn", MAX_AMOUNT) == "Invalid"
    enter(stall, "top_up", MAX_AMOUNT - 1)
    enter(stall, "spend", MAX_AMOUNT)

    assert stall.events == ["wallet.updated", "wallet_entry.created"]
    assert stall.draft.events[0].balance.spent == MAX_AMOUNT
    assert refusal(enter, stall, "spend", 1) == "insufficient_balance"


def test_a_reference_counts_once_for_each_type():
    stall = Stall()
    stall.wallet(0)

    assert enter(stall, "earn", 5, "visit") == enter(stall, "earn", 5, "visit")
    assert refusal(enter, stall, "earn", 6, "visit") == "already_exists"
    enter(stall, "spend", 2, "visit")
    assert stall.balance("wal") == (3, 0, 2)


def test_a_wallet_expires_as_of_its_expiry_and_takes_no_more():
    stall = Stall()
    assert refusal(stall.wallet, 5, expires_at=NOW) == "Invalid"
    stall.wallet(5, expires_at=NOW + 1)
    assert stall.draft.postings[0].cause_id == "wal"
    stall.now += DAY

    assert stall.do(wallets.read, "wal").due_at is None
    assert [(t.movement, t.created_at) for t in stall.draft.postings] == [("expire", NOW + 1)]
    assert refusal(enter, stall, "top_up", 1) == "illegal_transition"


def test_stock_is_adjusted_down_to_nothing_if_it_is_counted():
    stall, song = Stall(), products.product_id_of("song")
    assert refusal(stall.stock, "mug", 1) == "already_exists"
    assert refusal(stall.do, products.adjust_stock, song, 1) == "Invalid"
    assert stall.balance(song) == (0, 0, 0)

    stall.do(products.adjust_stock, MUG, 1)
    assert refusal(stall.do, products.adjust_stock, MUG, -12) == "out_of_stock"
    stall.do(products.adjust_stock, MUG, -11)
    assert stall.balance(MUG) == (0, 0, 0)


def test_staged_prices_take_effect_in_order_each_as_of_its_own_instant():
    stall = Stall()
    first = stall[stall[MUG].price_id]
    assert (first.live_at, first.queued_at, first.staged_at, first.cost) == (NOW, NOW, NOW, 200)
    assert first.parent_id == MUG
    stall.reprice("late", 1000, NOW + 30, rate_off=250_000)
    stall.reprice("never", 1, NOW + 20)
    stall.reprice("soon", 400, NOW + 10, cost=150)
    assert stall.do(products.withdraw_price, "never").ended_at == NOW
    assert (stall[MUG].price, stall[MUG].due_at) == (500, NOW + 10)

    stall.now += 40
    assert stall.order(mug=1).total == 750
    history = [
        (stall[name].live_at, stall[name].ended_at, stall[name].cost) for name in ("soon", "late")
    ]
    assert history == [(NOW + 10, NOW + 30, 150), (NOW + 30, None, 150)]
    assert (stall[MUG].price_id, stall[MUG].cost, stall[MUG].due_at) == ("late", 150, None)


def test_a_price_is_not_set_in_the_past_nor_staged_beyond_the_limit(monkeypatch):
    monkeypatch.setattr(products, "MAX_STAGED", 1)
    stall = Stall()
    assert refusal(stall.reprice, "past", 1, NOW - 1) == "Invalid"
    assert stall.reprice("present", 1, NOW).state == "live"
    stall.reprice("future", 2, NOW + 1)

    assert refusal(stall.reprice, "further", 3, NOW + 2) == "Invalid"
    assert stall.reprice("at_once", 4).state == "live"


@pytest.mark.parametrize(
    ("days", "lowest", "prior"), [(5, 600, 700), (10, 600, 700), (11, 600, 500), (16, 500, 500)]
)
def test_the_lowest_price_of_a_window(days, lowest, prior):
    stall = Stall()
    for price in (700, 600):
        stall.now += 10 * DAY
        stall.reprice(f"price_{price}", price)

    assert stall[MUG].lowest_price(days * DAY, stall.now + 5 * DAY) == lowest
    assert stall[MUG].prior_price(days * DAY) == prior


def test_a_product_forgets_prices_that_can_no_longer_be_the_lowest():
    stall = Stall()
    assert stall[MUG].prior_price(DAY) is None
    for number, price in enumerate((500, 600)):
        stall.reprice(f"price_{number}", price)
    assert [past.amount for past in stall[MUG].past] == [500]

    stall.now += 365 * DAY
    stall.reprice("next_year", 700)
    assert [past.amount for past in stall[MUG].past] == [600]


def test_of_two_prices_for_one_instant_the_later_set_wins():
    stall = Stall()
    stall.reprice("z_first", 1, NOW + 1)
    stall.reprice("a_second", 2, NOW + 1)
    stall.now += 1

    assert stall.order(mug=1).total == 2
