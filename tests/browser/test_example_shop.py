"""A customer buys from the example shop, in Chromium."""

import runpy
from pathlib import Path

import pytest
from playwright.sync_api import expect

from payonce.demo.server import TIMEOUT_SECONDS

SHOP = Path(__file__).parents[2] / "docs" / "shop"

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(SHOP)
    shop = runpy.run_path(str(SHOP / "conftest.py"))["shop"]


def test_a_customer_pays_and_the_webhook_ships_their_order(payonce_server, shop, browser):
    with browser.new_context(locale="en-US") as context:
        context.set_default_timeout(TIMEOUT_SECONDS * 1000)
        page = context.new_page()
        page.goto(shop.url)
        page.get_by_role("button", name="Buy a bag").click()
        page.get_by_label("Asks for 3-D Secure").check()
        page.get_by_role("button", name="Pay $25.00").click()
        page.get_by_role("button", name="Pass the check").click()
        expect(page.get_by_role("button", name="Pass the check")).to_have_count(0)
        page.locator(f"a[href^='{shop.url}/orders/']").click()

        expect(page.get_by_role("main")).to_have_text("Your coffee is on its way.")

    (payment,) = payonce_server.client.payments.list()
    assert (payment.state, [payment.reference]) == ("succeeded", shop.shipped)
