"""Subscriptions, as support sees them."""

from tests.support.books import DAY, decide, on_charge
from tests.support.console import signed_in
from tests.support.subscribing import DECLINES, ask, paying, renewals, subscribe


def test_a_subscription_shows_its_periods_and_is_linked_to(world):
    plan = subscribe(world, interval="week", description="<i>Pro</i>")
    ask(world, plan, "payment-method", payment_method=DECLINES)
    world.jump(15 * DAY)
    paid, missed, _ = renewals(world, plan)
    person, here = signed_in(world, "support"), f"/commerce/subscriptions/{plan['id']}"

    said = person.read(here)
    for text in ("$15.00 USD every week past due", "The next attempt is at", "<i>Pro</i>"):
        assert text in said
    periods = ("due Attempt 1: insufficient funds", "unpaid see the case", "paid Attempt 1")
    assert sorted(periods, key=said.index) == list(periods)
    assert person.get("/search", q=missed["id"]).url.path == f"/console{here}"
    assert f"/search?q={missed['id']}" in person.get(f"/cases/{missed['case_id']}").text
    for path in (f"/payments/{paid['payment_id']}", "/customer?id=ada", "/commerce/subscriptions"):
        assert f'href="/console{here}"' in person.get(path).text
    assert plan["id"] not in person.read("/commerce/subscriptions", state="active")
    assert signed_in(world, merchant="other").get(here).status_code == 404


def test_a_failed_signup_says_that_it_is_not_retried_and_then_that_nothing_is_owed(world):
    plan = subscribe(world, DECLINES, reference="pro-ada")
    here = f"/commerce/subscriptions/{plan['id']}"

    said = signed_in(world, "support").read(here)
    assert "Reference pro-ada" in said
    assert "is not tried again" in said
    world.jump(DAY)
    assert "Nothing is owed" in signed_in(world, "support").read(here)


def test_a_subscription_shows_a_dispute_and_then_the_chargeback_that_stopped_it(world):
    plan = subscribe(world)
    dispute = on_charge(world, paying(world, plan, 1), "dispute")
    person, here = signed_in(world, "support"), f"/commerce/subscriptions/{plan['id']}"
    assert "No renewal is charged until the dispute" in person.read(here)

    decide(world, dispute, "lost")
    said = person.read(here)
    for text in ("Billing stopped", "reversed charged back see the case", "Nothing is paid"):
        assert text in said
