"""A checkout meets the same provider limits as any payment."""

from tests.support.shopping import checkout_request, invalid, made, order, product, wallet


def test_wallets_alone_need_no_payment_method(shop):
    _, path, body = checkout_request(shop, order(shop, product(shop)), wallet(shop, 1000))

    assert "payment_method" in invalid(shop.post(path, body | {"wallet_ids": []}))
    assert made(shop.post(path, body), 200)["state"] == "paid"
