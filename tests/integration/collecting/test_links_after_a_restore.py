"""A restore must not reopen a link that was paid."""

import pytest

from tests.support.paying import (
    CHALLENGES,
    DECLINES,
    Tab,
    link_for,
    link_now,
    methods_of,
    new_link,
)
from tests.support.restoring import lost
from tests.support.shopping import assert_audited, in_seconds, made, now, order, product, read
from tests.support.subscribing import after_a_trial, renewals, standing, taken

pytestmark = pytest.mark.sqlite


@pytest.fixture
def world(world):
    yield world
    assert_audited(world)


def test_a_rebuilt_payment_completes_its_link_and_saves_its_method(world):
    link = new_link(world, description="Beans", save_method=True)
    stale = Tab(world, link)
    with lost(world):
        Tab(world, link).pay(DECLINES).pay()
        paid = link_now(world, link, "payment_id", "saved_method_id")

    payment = read(world, paid[0])
    assert stale.pay().says("You paid")
    assert link_now(world, link, "payment_id", "saved_method_id") == paid
    assert (payment["customer_id"], payment["description"]) == ("ada", "Beans")
    assert (taken(world), len(methods_of(world))) == ([2500], 1)


def test_a_lost_decline_is_not_replayed_to_the_next_card(world):
    link = new_link(world)
    with lost(world):
        Tab(world, link).pay(DECLINES)

    assert Tab(world, link).pay().says("You paid")


def test_a_lost_challenge_still_blocks_its_link(world):
    link = new_link(world)
    stale = Tab(world, link)
    with lost(world):
        Tab(world, link).pay(CHALLENGES)

    assert stale.pay().press("pass").says("You paid")
    assert taken(world) == [2500]


def test_a_backup_from_during_a_challenge_learns_of_the_next_payment(world):
    link = new_link(world)
    tab = Tab(world, link).pay(CHALLENGES)
    with lost(world):
        tab.press("fail").pay()

    assert (link_now(world, link, "state"), taken(world)) == ("completed", [2500])


def test_a_link_whose_time_passed_before_the_restore_is_found_paid(world):
    link = new_link(world, expires_at=in_seconds(world, 60))
    with lost(world, after_seconds=120):
        Tab(world, link).pay()

    assert link_now(world, link, "state") == "completed"


def test_a_lost_link_that_is_made_again_is_paid_already(world):
    body = {"amount": 2500, "currency": "USD", "customer_id": "ada", "description": "Beans"}
    with lost(world):
        link = made(world.post("/payment-links", body, key="k"))
        Tab(world, link).pay()

    again = made(world.post("/payment-links", body, key="k"))

    assert (again["url"], again["state"]) == (link["url"], "completed")
    assert read(world, again["payment_id"])["customer_id"] == "ada"


def test_a_rebuilt_payment_pays_its_order_and_its_link(world):
    bought = order(world, product(world))
    link = link_for(world, order_id=bought["id"])
    with lost(world):
        Tab(world, link).pay()

    assert (now(world, bought, "state"), link_now(world, link, "state")) == ("paid", "completed")


def test_a_rebuilt_payment_pays_its_renewal_and_its_link(world):
    plan = after_a_trial(world, CHALLENGES)
    (link,) = world.items("/payment-links")
    with lost(world):
        Tab(world, link).pay()

    assert (renewals(world, plan, "state"), link_now(world, link, "state")) == (
        ["paid"],
        "completed",
    )
    assert standing(world, plan, "state", "payment_method") == (
        "active",
        methods_of(world)[0]["id"],
    )
    assert taken(world) == [1500]
