"""Products, prices, promotions and wallets by themselves."""

from unittest.mock import AsyncMock

import pytest
from sqlalchemy import update

from payonce.db.schema import balances
from payonce.events.feed import EVENT_TYPES
from tests.support.books import DAY, refusal
from tests.support.shopping import (
    cancel,
    check_out,
    in_seconds,
    invalid,
    lines,
    made,
    now,
    order,
    product,
    promotion,
    race,
    wallet,
)


def reprice(world, item, list_price, **fields):
    return world.post(f"/products/{item['id']}/prices", {"list_price": list_price, **fields})


def entry(card, type, amount, **fields):
    return "POST", f"/wallets/{card['id']}/entries", {"type": type, "amount": amount, **fields}


def test_a_staged_price_goes_live_at_its_own_instant(shop):
    item = product(shop, cost=600)
    staged = made(reprice(shop, item, 1000, percent_off=12.5, effective_at=in_seconds(shop, 60)))
    dropped = made(reprice(shop, item, 1, effective_at=in_seconds(shop, 90)))
    made(shop.post(f"/prices/{dropped['id']}/withdraw"), 200)
    assert (staged["state"], staged["amount"], order(shop, item)["total"]) == ("staged", 875, 1000)

    shop.jump(DAY)

    assert now(shop, item, "price", "margin") == (875, 275)
    withdrawn, live, old = shop.items(f"/products/{item['id']}/prices")
    assert (withdrawn["state"], live["state"], old["state"]) == ("withdrawn", "live", "history")
    assert old["ended_at"] == live["live_at"] == staged["effective_at"]
    assert refusal(shop.post(f"/prices/{live['id']}/withdraw")) == "illegal_transition"
    assert "has passed" in invalid(reprice(shop, item, 1, effective_at=in_seconds(shop, -5)))


def test_the_lowest_price_looks_back_over_its_window(shop):
    item = product(shop, 500)
    for days, price in [(1, 900), (20, 1200), (15, 800)]:
        shop.jump(days * DAY)
        made(reprice(shop, item, price))

    def lowest(**query):
        found = made(shop.get(f"/products/{item['id']}/lowest-price", **query), 200)
        return found["lowest_price"], found["prior_price"]

    assert (lowest(), lowest(days=10), lowest(days=40)) == ((800, 900), (800, 1200), (500, 500))
    invalid(shop.get(f"/products/{item['id']}/lowest-price", days=366))


@pytest.mark.parametrize(
    ("percent", "price", "discount"),
    [(12.5, 1000, 125), (0.35, 1000, 4), (14.5, 100, 15), (100, 7, 7)],
)
def test_percentages_are_exact(shop, percent, price, discount):
    offer = promotion(shop, percent_off=percent)

    assert offer["percent_off"] == percent
    assert order(shop, product(shop, price), promotion=offer)["discount"] == discount


def test_bad_requests_and_derived_figures_are_refused(shop):
    item, euros = product(shop), product(shop, currency="EUR")
    basket = {"customer_id": "ann", "lines": lines(item)}
    percents = [0, 100.1, 12.34567, "NaN", "sNaN", "1e999999999", "1e-999999999", True]
    requests = [
        *(("/promotions", {"code": "A", "percent_off": each}) for each in percents),
        ("/promotions", {"code": "A"}),
        ("/promotions", {"code": "A", "amount_off": 5}),
        ("/promotions", {"code": "A", "amount_off": 5, "currency": "USD", "percent_off": 5}),
        ("/promotions", {"code": "A", "percent_off": 5, "expires_at": in_seconds(shop, -1)}),
        ("/products", {"sku": "a", "price": 5, "currency": "USD", "margin": 1}),
        (f"/products/{item['id']}/prices", {"list_price": 5, "amount": 4}),
        (f"/products/{item['id']}/stock", {"change": 1}),
        *(("/orders", basket | {name: 1}) for name in ("total", "discount", "subtotal")),
        ("/orders", basket | {"lines": [lines(item)[0] | {"unit_price": 1}]}),
        ("/orders", basket | {"lines": lines(item, item)}),
        ("/orders", basket | {"lines": lines(item, euros)}),
        ("/orders", basket | {"lines": lines(item, quantity=10**9)}),
        ("/orders", basket | {"lines": lines({"sku": "unknown"})}),
        ("/orders", basket | {"promotion_code": "unknown"}),
        ("/orders/ord_1/checkout", {"approval_id": "a", "payment_method": "4242424242424242"}),
    ]

    for path, body in requests:
        assert invalid(shop.post(path, body)), body
    assert shop.items("/orders") == shop.items("/promotions") == []


@pytest.mark.each_database
def test_a_sku_is_taken_once(shop):
    request = "POST", "/products", {"sku": "mug", "price": 5, "currency": "USD", "stock": 2}

    assert sorted(r.status_code for r in race(shop, request, request)) == [201, 409]
    (mug,) = shop.items("/products", sku="mug")
    assert refusal(shop.post(f"/products/{mug['id']}/stock", {"change": -3})) == "out_of_stock"
    assert mug["stock"] == 2


@pytest.mark.each_database
def test_an_earn_counts_once_and_a_wallet_never_goes_negative(shop):
    points = wallet(shop, 0, kind="points")
    earn = entry(points, "earn", 50, reference="order-1")

    assert len({made(each)["id"] for each in race(shop, earn, earn, earn)}) == 1
    assert refusal(*race(shop, entry(points, "earn", 51, reference="order-1"))) == "already_exists"
    invalid(*race(shop, entry(points, "earn", 1)))
    made(*race(shop, entry(points, "top_up", 20)))
    spends = race(shop, *[entry(points, "spend", 30)] * 4)

    assert sorted(r.json().get("code", "") for r in spends) == [
        "",
        "",
        *["insufficient_balance"] * 2,
    ]
    assert now(shop, points, "balance") == 10


@pytest.mark.each_database
def test_the_database_itself_refuses_a_balance_below_its_floor(shop):
    wallet(shop, 5)

    with pytest.raises(Exception, match="balances_have_floors"):
        shop.run(shop.service.database.change(update(balances).values(available=-1)))


@pytest.mark.parametrize("is_read_first", [True, False])
def test_expiry_is_a_posting_at_its_instant(shop, monkeypatch, is_read_first):
    card = wallet(shop, 700, expires_at=in_seconds(shop, 3600))

    if is_read_first:
        monkeypatch.setattr(
            "payonce.kernel.scheduler.merchants_with_due", AsyncMock(return_value=[])
        )
    shop.jump(7200)
    if is_read_first:
        assert shop.items("/events", type="wallet.expired") == []
        assert [each["state"] for each in shop.items("/wallets")] == ["expired"]

    assert len(shop.items("/events", type="wallet.expired")) == 1
    expiry, _ = shop.items(f"/wallets/{card['id']}/postings")
    assert (expiry["movement"], expiry["amount"]) == ("expire", 700)
    assert expiry["created_at"] == now(shop, card, "expired_at") == card["expires_at"]
    assert refusal(*race(shop, entry(card, "top_up", 1))) == "illegal_transition"


def test_records_have_events_and_a_trail_and_are_their_merchants_alone(shop):
    item, card, other = product(shop), wallet(shop, 100), shop.new_key("other")
    paid = check_out(shop, order(shop, item), card)
    events = shop.items("/events", object_id=paid["id"])

    assert [e["type"] for e in events] == ["order.paid", "order.checkout_started", "order.created"]
    assert events[0]["data"] == paid
    assert shop.items(f"/orders/{paid['id']}/events")[-1]["to_state"] == "paid"
    cancel(shop, paid)
    assert {event["type"] for event in shop.items("/events")} <= set(EVENT_TYPES)
    for path in ("/products", "/wallets", "/orders", "/cancellations", "/fulfilments"):
        (found,) = shop.items(path, limit=1)
        assert shop.get(f"{path}/{found['id']}", api_key=other).status_code == 404
        assert shop.items(path, api_key=other) == []
    assert shop.get(f"/orders/{card['id']}").status_code == 404
