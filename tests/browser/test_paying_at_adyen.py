"""A customer pays through Drop-in, in Chromium. Nothing leaves this machine."""

from pathlib import Path
from urllib.parse import urlencode

from tests.browser.test_paying import opened, says
from tests.support.adyen_double.double import AdyenDouble
from tests.support.processes import ForkedServer

STAND_IN = Path(__file__).with_name("adyen_stand_in.js")


def test_a_customer_pays_through_drop_in_and_3d_secure_once(browsing, tmp_path):
    with AdyenDouble() as adyen, ForkedServer(tmp_path, **adyen.settings) as server:
        server.start()
        body = {"amount": 2500, "currency": "EUR", "customer_id": "ada"}
        link = server.client.post("/payment-links", json=body).raise_for_status().json()

        def bank(route):
            back = adyen.received("payments")[-1].params["returnUrl"]
            result = urlencode({"redirectResult": adyen.books.authenticate(route.request.url)})
            route.fulfill(status=302, headers={"Location": f"{back}&{result}"})

        context, cards = (
            browsing(locale="en-IE"),
            {"poor": {"refusal": 12}, "3ds": {"challenges": True}},
        )
        context.route("https://*.adyen.com/**/adyen.js", lambda route: route.fulfill(path=STAND_IN))
        context.route("https://*.adyen.com/**/adyen.css", lambda route: route.fulfill(body=""))
        context.route("https://*.adyen.com/threeDS/**", bank)
        context.expose_function("encrypt", lambda card: adyen.drop_in(**cards[card]))
        page = opened(context, link["url"])
        pay = page.get_by_role("button", name="Pay €25.00")

        page.get_by_label("Test card").fill("poor")
        pay.click()
        says(page, "There is not enough money")
        page.get_by_label("Test card").fill("3ds")
        pay.click()
        says(page, "Waiting for your bank")
        webhook = server.client.post("/webhooks/provider", content=adyen.signed(*adyen.new_items()))
        webhook.raise_for_status()
        page.reload()

        says(page, "You paid €25.00")
        assert (page.url, adyen.books.taken()) == (link["url"], [2500])
        context.close()  # before the server stops under a request of the page
