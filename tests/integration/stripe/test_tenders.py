"""Wallets give way, so that the card's part of a checkout or a return is one that Stripe takes."""

import pytest

from tests.support.shopping import (
    checkout_request,
    invalid,
    made,
    now,
    order,
    product,
    returning,
    wallet,
)
from tests.support.stripe_world import PAYS


def buy(shop, currency, price, balances, quantity=1):
    item = product(shop, price, currency=currency, stock=9)
    wallets = [wallet(shop, balance, currency=currency) for balance in balances]
    _, path, body = checkout_request(shop, order(shop, item, quantity=quantity), *wallets)
    return item, wallets, shop.post(path, body | {"payment_method": PAYS})


@pytest.mark.parametrize(
    ("currency", "total", "balances", "drawn", "by_card"),
    [
        ("USD", 5000, [4970], [4900], 100),
        ("USD", 5000, [4900], [4900], 100),
        ("USD", 5000, [4960, 5, 10], [4900, 0, 0], 100),
        ("USD", 5000, [4850, 70], [4850, 50], 100),
        ("GBP", 5000, [4990], [4900], 100),
        ("CNY", 5000, [4990], [3000], 2000),
        ("TWD", 5000, [4990], [0], 5000),
        ("JPY", 5000, [4990], [4500], 500),
        ("IDR", 9_000_000, [8_999_000], [4_000_000], 5_000_000),
        ("USD", 50, [49], [0], 50),
        ("USD", 30, [20, 20], [20, 10], 0),
        ("KWD", 5000, [1234], [1230], 3770),
        ("KWD", 5005, [1234], [1225], 3780),
        ("MGA", 5_000_000, [12_345], [12_300], 4_987_700),
        ("ISK", 5000, [1234], [1234], 3766),
    ],
)
def test_wallets_pay_the_most_that_leaves_the_card_an_amount_it_can_pay(
    shop, currency, total, balances, drawn, by_card
):
    _, wallets, response = buy(shop, currency, total, balances)

    paid = made(response, 200)
    assert paid["state"] == "paid"
    assert [tender["amount"] for tender in paid["tenders"]] == [n for n in (*drawn, by_card) if n]
    left = [now(shop, each, "balance") for each in wallets]
    assert left == [balance - part for balance, part in zip(balances, drawn, strict=True)]


@pytest.mark.parametrize(
    ("currency", "total", "balance", "limit"),
    [("USD", 30, 20, "at least 0.50 USD"), ("KWD", 5005, 3, "multiples of 0.010 KWD")],
)
def test_an_order_that_no_split_can_pay_is_refused_and_holds_nothing(
    shop, currency, total, balance, limit
):
    item, (credit,), response = buy(shop, currency, total, [balance])

    assert limit in invalid(response)
    assert (now(shop, item, "available"), now(shop, credit, "available")) == (9, balance)


@pytest.mark.parametrize(
    ("currency", "price", "balances", "repaid"),
    [
        ("KWD", 1000, [1000], [[340, 660], [330, 670], [330, 670]]),
        ("MGA", 10**6, [10**6], [[333_400, 666_600], [333_300, 666_700], [333_300, 666_700]]),
        # With no wallet to take the difference, the card gets it early.
        ("KWD", 1005, [], [[1010], [1000], [1010], [1000]]),
        ("KWD", 1001, [3], [[1, 1000], [1, 1000], [1, 1000]]),
    ],
)
def test_each_returns_share_for_the_card_can_be_refunded(shop, currency, price, balances, repaid):
    item, wallets, response = buy(shop, currency, price, balances, quantity=len(repaid))
    paid = made(response, 200)

    returns = [made(returning(shop, paid, item)) for _ in repaid]

    assert [[each["amount"] for each in r["repayments"]] for r in returns] == repaid
    assert ({each["state"] for each in returns}, shop.cases()) == ({"completed"}, [])
    assert [now(shop, each, "balance") for each in wallets] == balances
    assert now(shop, paid, "payment_state", "amount_repaid") == ("refunded", paid["total"])
