"""A customer's jobs at a payment link, in Chromium. Nothing leaves this machine."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from payonce.demo.server import TIMEOUT_SECONDS, ServerProcess
from payonce.providers.stripe.vault import SCRIPT_URL
from tests.support.stripe_double.double import StripeDouble
from tests.support.stripe_world import CHALLENGES, DECLINES

PHONE = {"width": 320, "height": 640}


@pytest.fixture
def browsing(browser):
    """A page that breaks its content security policy, or asks another host, fails the test."""
    contexts, complaints = [], []

    def refuse(route):
        complaints.append(route.request.url)
        route.abort()

    def new_context(**options):
        context = browser.new_context(viewport=PHONE, **options)
        context.set_default_timeout(TIMEOUT_SECONDS * 1000)
        context.route(lambda url: not url.startswith("http://127.0.0.1:"), refuse)
        context.on("console", lambda said: said.type == "error" and complaints.append(said.text))
        context.on("weberror", lambda error: complaints.append(error.error))
        contexts.append(context)
        return context

    yield new_context
    for context in contexts:
        context.close()
    assert complaints == []


def opened(context, url):
    page = context.new_page()
    page.goto(url)
    return page


def says(page, text):
    expect(page.get_by_role("main")).to_contain_text(text)


def test_a_customer_without_javascript_pays_the_demos_link_once(browsing, demo):
    context = browsing(java_script_enabled=False, locale="en-US")
    page, other = opened(context, demo.link), opened(context, demo.link)
    assert page.locator("main").bounding_box()["width"] < PHONE["width"]

    page.get_by_label("Is declined").check()
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was charged")
    page.get_by_label("Asks for 3-D Secure").check()
    page.get_by_role("button", name="Pay $32.00").click()
    says(page, "A real bank would ask")
    other.get_by_role("button", name="Pay $32.00").click()
    other.get_by_role("button", name="Pass the check").click()
    says(other, "You paid $32.00")
    page.get_by_role("button", name="Fail the check").click()
    for step in (page.reload, page.go_back):
        says(page, "You paid $32.00")
        step()

    expect(other.get_by_role("link", name="Return to Demo Coffee")).to_be_visible()
    payments = demo.api.get("/payments", params={"customer_id": "cus_you"}).json()["data"]
    assert [each["state"] for each in payments] == ["succeeded", "failed"]


def test_a_customer_pays_through_stripes_form_once(browsing, tmp_path):
    with (
        StripeDouble() as stripe,
        ServerProcess(tmp_path, **stripe.settings, stripe_publishable_key="pk_test_1") as server,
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
