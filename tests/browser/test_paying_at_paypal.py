"""A customer pays with PayPal, in Chromium. Nothing leaves this machine."""

from tests.browser.test_paying import opened, says
from tests.support.paypal_double import orders
from tests.support.paypal_double.double import PayPalDouble
from tests.support.processes import ForkedServer


def test_a_customer_without_javascript_is_declined_and_then_pays_once(browsing, tmp_path):
    with PayPalDouble() as paypal, ForkedServer(tmp_path, **paypal.settings) as server:
        server.start()
        body = {"amount": 2500, "currency": "EUR", "customer_id": "ada", "save_method": True}
        link = server.client.post("/payment-links", json=body).raise_for_status().json()
        fundings = iter((orders.REFUSED, orders.PAYS))

        def approve(route):
            back = paypal.orders.approve(route.request.url.rpartition("=")[2], next(fundings))
            route.fulfill(status=302, headers={"Location": back})

        context = browsing(java_script_enabled=False, locale="en-IE")
        context.route("https://www.paypal.invalid/**", approve)
        page, other = opened(context, link["url"]), opened(context, link["url"])

        for outcome in ("declined", "You paid €25.00"):
            page.get_by_role("button", name="Pay €25.00 with PayPal").click()
            page.get_by_role("link", name="Continue to PayPal").click()
            says(page, outcome)
        other.get_by_role("button", name="Pay €25.00 with PayPal").click()

        says(other, "You paid €25.00")
        assert (page.url, len(paypal.orders.captures)) == (link["url"], 1)
        assert len(server.client.get("/payment-methods").json()["data"]) == 1
        context.close()  # before the server stops under a request of the page
