"""A customer's jobs at a payment link, in Chromium. Nothing leaves this machine."""

from pathlib import Path

from playwright.sync_api import expect

from payonce.providers.stripe.vault import SCRIPT_URL
from tests.support.processes import ForkedServer
from tests.support.stripe_double.double import StripeDouble
from tests.support.stripe_world import CHALLENGES, DECLINES


def opened(context, url):
    page = context.new_page()
    page.goto(url)
    return page


def says(page, text):
    expect(page.get_by_role("main")).to_contain_text(text)


def test_a_customer_pays_through_stripes_form_once(browsing, tmp_path):
    with (
        StripeDouble() as stripe,
        ForkedServer(tmp_path, **stripe.settings, stripe_publishable_key="pk_test_1") as server,
    ):
        server.start()
        body = {"amount": 2500, "currency": "EUR", "customer_id": "ada", "save_method": True}
        link = server.client.post("/payment-links", json=body).raise_for_status().json()

        def new_token(card, options, return_url):
            assert (options["amount"], options["currency"]) == (2500, "eur")
            usage = options.get("setupFutureUsage")
            return stripe.methods.new_token(card, setup_future_usage=usage, return_url=return_url)

        context, stand_in = browsing(locale="de-DE"), Path(__file__).with_name("stripe_stand_in.js")
        context.route(SCRIPT_URL, lambda route: route.fulfill(path=stand_in))
        context.expose_function("newToken", new_token)
        context.expose_function(
            "passChallenge",
            lambda secret: stripe.intents.authenticate(secret.partition("_secret")[0]),
        )
        page = opened(context, link["url"])
        pay = page.get_by_role("button", name="Pay 25,00 €")

        pay.click()
        says(page, "Your card number is incomplete.")
        page.get_by_label("Test card").fill(DECLINES)
        pay.click()
        says(page, "There is not enough money")
        page.get_by_label("Test card").fill(CHALLENGES)
        pay.dblclick()

        says(page, "You paid 25,00 €")
        assert page.url == link["url"]
        assert len(stripe.books.all("charge", captured=True)) == 1
        assert len(server.client.get("/payment-methods").json()["data"]) == 1
        context.close()  # before the server stops under a request of the page
