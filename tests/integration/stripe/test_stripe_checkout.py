"""A checkout meets the same provider limits as any payment."""

from tests.support.shopping import checkout_request, invalid, made, now, order, product, wallet
from tests.support.stripe_world import PAYS


def test_a_card_part_below_the_minimum_is_refused_and_holds_nothing(shop):
    item, card = product(shop, stock=1), wallet(shop, 980)
    _, path, body = checkout_request(shop, order(shop, item), card)
    body["payment_method"] = PAYS

    assert "The card would pay 0.20 USD" in invalid(shop.post(path, body, key="buy"))
    assert (now(shop, item, "available"), now(shop, card, "available")) == (1, 980)

    assert made(shop.post(path, body | {"wallet_ids": []}, key="buy"), 200)["state"] == "paid"
    assert shop.taken() == [1000]


def test_wallets_alone_need_no_payment_method(shop):
    _, path, body = checkout_request(shop, order(shop, product(shop)), wallet(shop, 1000))

    assert "payment_method" in invalid(shop.post(path, body | {"wallet_ids": []}))
    assert made(shop.post(path, body), 200)["state"] == "paid"
