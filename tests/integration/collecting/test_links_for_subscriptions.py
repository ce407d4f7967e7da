"""The link that a renewal gives when it needs its customer, and the one for a trial."""

import pytest

from tests.support.paying import (
    CHALLENGES,
    DECLINES,
    Tab,
    link_for,
    link_now,
    methods_of,
    remove,
)
from tests.support.shopping import assert_audited, made
from tests.support.subscribing import (
    PLAN,
    after_a_trial,
    ask,
    renewals,
    standing,
    subscribe,
    taken,
)

DAY = 86400


@pytest.fixture
def world(world):
    yield world
    assert_audited(world)


def test_a_renewal_that_needs_its_customer_gives_a_link_which_revives_it(world):
    plan = after_a_trial(world, CHALLENGES)
    (renewal,) = renewals(world, plan)
    (link,) = world.items("/payment-links", renewal_id=renewal["id"])
    (event,) = world.items("/events", type="payment_link.created")
    assert (event["data"]["renewal_id"], event["data"]["url"]) == (renewal["id"], None)
    assert standing(world, plan, "state") == ("past_due",)

    assert Tab(world, link).pay(DECLINES).pay().says("You paid $15.00")

    assert standing(world, plan, "state", "payment_method") == (
        "active",
        methods_of(world)[0]["id"],
    )
    world.jump(32 * DAY)
    assert (renewals(world, plan, "state"), taken(world)) == (["paid", "paid"], [1500, 1500])


def test_a_renewals_link_ends_once_the_renewal_is_paid_some_other_way(world):
    plan = after_a_trial(world, CHALLENGES)
    tab = Tab(world, world.items("/payment-links")[0])

    ask(world, plan, "payment-method", payment_method="pm_sandbox_normal")

    assert len(world.items("/events", type="payment_link.expired")) == 1
    assert tab.pay().says("paid some other way")
    assert taken(world) == [1500]


def test_a_renewal_is_not_retried_while_its_customer_is_at_the_bank(make_world):
    world = make_world(action_timeout=3 * DAY)
    plan = after_a_trial(world, DECLINES)
    assert world.items("/payment-links") == []
    link = link_for(world, renewal_id=renewals(world, plan)[0]["id"])
    tab = Tab(world, link).pay(CHALLENGES)

    world.jump(2 * DAY)

    assert len(world.items("/payments")) == 2
    assert tab.press("pass").says("You paid")
    assert (standing(world, plan, "state"), taken(world)) == (("active",), [1500])


def test_a_renewal_whose_method_was_removed_gives_a_link(world):
    method_id = world.pay(customer_id="ada", save_method=True)["saved_method_id"]
    plan = subscribe(world, method_id)
    remove(world, method_id)

    world.jump(32 * DAY)

    assert renewals(world, plan, "failure_reason") == [None, "payment_method_removed"]
    assert [each["subscription_id"] for each in world.items("/payment-links")] == [plan["id"]]


def test_a_trial_without_a_card_gets_one_at_a_link(world):
    plan = made(world.post("/subscriptions", PLAN | {"trial_days": 7}))
    link = link_for(world, subscription_id=plan["id"])

    assert Tab(world, link).pay().says("Payment method saved")

    assert standing(world, plan, "payment_method") == (link_now(world, link, "saved_method_id"),)
    assert taken(world) == []
    world.jump(7 * DAY)
    assert (standing(world, plan, "state"), taken(world)) == (("active",), [1500])
