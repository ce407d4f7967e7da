"""A backup from before a merchant's first pass holds no position in the provider's listings."""

import pytest

from tests.support.restoring import copy_of, restore

DAY = 86400


@pytest.mark.parametrize("way", ["plain", "marked", "hold"])
def test_a_new_merchants_payment_is_rebuilt_however_the_restore_is_noticed(sandbox_shop, way):
    shop = sandbox_shop
    api_key, body = shop.new_key("tokyo"), shop.payment_body()
    copy = copy_of(shop, marked=way == "marked")
    first = shop.post("/payments", body, key="order-1", api_key=api_key).json()

    restore(shop, copy, after_seconds=2 * DAY, holds=["tokyo"] if way == "hold" else [])
    again = shop.post("/payments", body, key="order-1", api_key=api_key)

    assert (again.json()["id"], again.headers["Idempotent-Replayed"]) == (first["id"], "true")
    assert len(shop.items("/sandbox/charges", api_key=api_key)) == 1
