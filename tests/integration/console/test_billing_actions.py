"""What staff do to subscriptions, renewals and budgets."""

import re

import pytest

from tests.support.books import DAY
from tests.support.console import is_review, signed_in, text_of
from tests.support.metering import TRUSTED, budget, sign, unsigned
from tests.support.shopping import made
from tests.support.subscribing import (
    DECLINES,
    PAYS,
    ask,
    open_cases,
    renewals,
    standing,
    subscribe,
    taken,
)


def page_of(plan):
    return f"/commerce/subscriptions/{plan['id']}"


def missed(world):
    """Its second week ended unpaid."""
    plan = subscribe(world, interval="week")
    ask(world, plan, "payment-method", payment_method=DECLINES)
    world.jump(15 * DAY)
    return plan


def test_a_subscription_is_canceled_for_later_resumed_and_canceled_now(world):
    plan, person = subscribe(world), signed_in(world)
    here = page_of(plan)

    assert "Ends the subscription on " in text_of(person.review(here, "cancel"))
    assert "unless it is resumed" in text_of(person.do(here, "cancel"))
    person.do(here, "resume")
    assert standing(world, plan, "state", "cancel_at") == ("active", None)
    review = person.review(here, "cancel", when="now")
    assert "now, for good. Nothing is refunded. It stays paid through" in text_of(review)
    world.idle(60)
    person.send(review)
    assert (standing(world, plan, "state"), taken(world)) == (("canceled",), [1500])


def test_resuming_says_that_it_charges_once_the_paid_time_is_over(world):
    plan = subscribe(world, interval="day")
    signed_in(world).do(page_of(plan), "pause")
    world.jump(DAY - 60)
    person = signed_in(world)
    review = person.open(page_of(plan), "resume")
    assert "Charges" not in text_of(review)
    world.jump(60)

    again = person.send(review)

    assert "What this would do has changed since you reviewed it." in text_of(again)
    assert ("Charges $15.00" in text_of(again), taken(world)) == (True, [1500])
    assert "Charged $15.00." in text_of(person.send(again))


def test_a_proration_may_fall_while_it_is_reviewed_but_not_for_long(world):
    plan = subscribe(world, interval="day", amount=100_000)
    person, wanted = signed_in(world), {"amount": "2.000,00", "when": "now"}
    review = person.review(page_of(plan), "change", **wanted)
    world.jump(1200 - world.loop.now() // 1000 % 600)
    review = person.send(review)
    assert (is_review(review), taken(world)) == (True, [100_000])
    shown = int(re.search(r"Charges \$([\d.]+)", text_of(review))[1].replace(".", ""))
    world.jump(59)

    assert "The plan was changed. Charged" in text_of(person.send(review))
    assert shown - min(taken(world)) == pytest.approx(100_000 * 60 / DAY, abs=2)


def test_a_plan_for_the_next_period_and_a_trial_are_shown(world):
    plan, person = subscribe(world, None, trial_days=7), signed_in(world)
    said = text_of(person.do(page_of(plan), "change", amount="150", interval="year"))

    assert "in trial" in said
    assert "there is no payment method yet" in said
    assert "From the next period the plan is $150.00 every year." in said


def test_an_unpaid_period_is_collected_from_another_saved_method(world):
    plan, person = missed(world), signed_in(world)
    assert "The charge of $15.00 failed" in text_of(person.do(page_of(plan), "collect"))
    saved = made(world.post("/payment-methods", {"customer_id": "ada", "payment_method": PAYS}))

    review = person.review(page_of(plan), "payment-method", method=saved["id"])
    assert "Charges $15.00" in text_of(review)
    person.send(review)

    assert "Charged $15.00." in text_of(person.do(page_of(plan), "collect"))
    assert (renewals(world, plan, "state"), open_cases(world)) == (["paid"] * 3, [])


def test_a_timeline_is_in_order_and_in_plain_words(world):
    plan = missed(world)
    said = signed_in(world).read(page_of(plan)).partition("Timeline")[2].partition("Details")[0]

    steps = ("period 1 began", "is active", "was replaced", "period 3 began", "insufficient funds")
    assert sorted(steps, key=said.rindex) == list(steps)
    assert not re.search(r"\b(?!key_)[a-z]+_", said)


def test_finance_waives_a_period_but_only_on_its_own_subscriptions_page(world):
    plan, other, person = missed(world), subscribe(world), signed_in(world, "finance")
    assert "Collect needs admin" in person.read(page_of(plan))
    unpaid = renewals(world, plan, "id")[1]
    assert person.get(f"{page_of(other)}/waive", renewal=unpaid).status_code == 404

    review = person.open(page_of(plan), "waive")
    assert "Forgives $15.00 for period 2." in text_of(review)
    person.send(review)

    assert (renewals(world, plan, "state")[1], open_cases(world)) == ("waived", [])


def test_a_budget_that_refused_one_call_is_not_called_exhausted_and_can_be_closed(make_world):
    world = make_world(catalog_keys=TRUSTED)
    document = unsigned()
    made(world.post("/catalogs", sign(document)))
    limited, person = budget(world), signed_in(world)
    call = {"sku": document["prices"][0]["sku"], "quantity": 10**10}
    assert world.post(f"/budgets/{limited['id']}/reservations", call).status_code == 409
    here = f"/commerce/budgets/{limited['id']}"

    assert "active refused a call" in person.read(here)
    assert "exhausted" not in person.read(here)
    person.do(here, "close")
    assert world.get(f"/budgets/{limited['id']}").json()["state"] == "closed"
