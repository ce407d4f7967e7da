"""The first charge of a subscription, made while its customer is there, and its reference."""

import asyncio

import pytest

from payonce.kernel import receipts
from tests.support.books import DAY, refusal
from tests.support.shopping import check_out, in_seconds, invalid, made, order, product, race
from tests.support.subscribing import (
    DECLINES,
    PAYS,
    PLAN,
    ask,
    renewals,
    standing,
    subscribe,
    subscribing,
    taken,
)

FAILING = [DECLINES, "pm_sandbox_challenge", "pm_sandbox_down"]


def assert_ended_owing_nothing(shop, plan):
    ending = standing(shop, plan, "state", "end_reason", "unpaid_periods")
    assert ending == ("lapsed", "signup_failed", 0)
    assert set(renewals(shop, plan, "state")) == {"waived"}
    assert shop.items("/cases") == []


@pytest.mark.parametrize("interval", ["day", "month"])
@pytest.mark.parametrize("method", FAILING)
def test_a_customer_who_signs_up_again_after_a_failure_is_charged_once(shop, method, interval):
    failed = subscribe(shop, method, interval=interval)
    assert (failed["state"], failed["next_attempt_at"]) == ("past_due", None)
    assert failed["declines"] == (method != "pm_sandbox_down")
    subscribe(shop)

    shop.jump(DAY - 60)
    assert standing(shop, failed, "state", "lapse_at") == ("past_due", failed["lapse_at"])
    for seconds in (60, DAY, 7 * DAY):
        shop.jump(seconds)
        assert_ended_owing_nothing(shop, failed)

    assert (sum(renewals(shop, failed, "attempts")), taken(shop)) == (1, [1500])


def test_a_signup_whose_payment_is_canceled_is_not_retried(shop):
    plan = subscribe(shop, "pm_sandbox_late")
    made(shop.post(f"/payments/{plan['open_payment_id']}/cancel"), 200)
    shop.advance(5)
    shop.jump(2 * DAY)

    assert_ended_owing_nothing(shop, plan)
    assert (renewals(shop, plan, "attempts"), taken(shop)) == ([1], [])


@pytest.mark.parametrize("ahead", [0, 20, -3600, -6.5 * DAY])
def test_an_anchor_that_is_now_or_past_is_a_signup(shop, ahead):
    plan = subscribe(shop, DECLINES, interval="week", anchor_at=in_seconds(shop, ahead))
    for seconds in (30, DAY - 120):
        shop.jump(seconds)
        assert standing(shop, plan, "state") == ("past_due",)
    shop.jump(120)

    assert_ended_owing_nothing(shop, plan)
    assert sum(renewals(shop, plan, "attempts")) == 1


def test_a_new_method_within_the_day_pays_and_later_periods_are_retried(shop):
    plan = subscribe(shop, DECLINES, interval="week")
    shop.jump(DAY - 60)
    assert ask(shop, plan, "payment-method", payment_method=DECLINES)["state"] == "past_due"
    shop.jump(DAY - 60)

    paid = ask(shop, plan, "payment-method", payment_method=PAYS)
    assert (paid["state"], paid["lapse_at"], taken(shop)) == ("active", None, [1500])

    ask(shop, plan, "payment-method", payment_method=DECLINES)
    shop.jump(6 * DAY)
    shop.jump(DAY)
    assert renewals(shop, plan, "attempts") == [3, 2]


def test_a_new_method_pays_only_for_the_period_in_which_it_comes(shop):
    plan = subscribe(shop, DECLINES, interval="week", anchor_at=in_seconds(shop, 60 - 7 * DAY))
    shop.jump(3600)
    ask(shop, plan, "payment-method", payment_method=PAYS)

    assert (renewals(shop, plan, "state"), taken(shop)) == (["waived", "paid"], [1500])


def test_a_new_method_after_the_end_charges_nothing(shop):
    plan = subscribe(shop, DECLINES)
    shop.jump(DAY)
    ask(shop, plan, "payment-method", payment_method=PAYS)

    collecting = shop.post(f"/renewals/{renewals(shop, plan, 'id')[0]}/collect")
    assert (refusal(collecting), taken(shop)) == ("illegal_transition", [])


def test_a_failed_signup_that_is_canceled_at_its_periods_end_owes_nothing(shop):
    plan = subscribe(shop, DECLINES, interval="day", anchor_at=in_seconds(shop, -3600))
    ask(shop, plan, "cancel", when="period_end")
    shop.jump(DAY)

    assert standing(shop, plan, "state", "unpaid_periods") == ("canceled", 0)
    assert shop.items("/cases") == []


def test_a_reference_is_held_until_its_subscription_ends_and_the_key_stays_free(shop):
    first, body = subscribe(shop, reference="pro"), PLAN | {"payment_method": PAYS}
    ask(shop, first, "cancel", when="period_end")

    problem = made(shop.post("/subscriptions", body | {"reference": "pro"}, key="again"), 409)
    assert (problem["code"], problem["subscription_id"]) == ("reference_in_use", first["id"])
    ask(shop, first, "cancel", when="now")
    second = made(shop.post("/subscriptions", body | {"reference": "pro"}, key="again"))

    assert (first["reference"], second["reference"], second["state"]) == ("pro", "pro", "active")
    assert made(subscribing(shop, reference="pro"), 409)["subscription_id"] == second["id"]


@pytest.mark.each_database
@pytest.mark.parametrize("after_a_decline", [False, True])
def test_of_tabs_that_race_one_signs_up(shop, after_a_decline):
    if after_a_decline:
        subscribe(shop, DECLINES, reference="pro")
    request = "POST", "/subscriptions", PLAN | {"payment_method": PAYS, "reference": "pro"}

    won, *lost = sorted(race(shop, *[request] * 5), key=lambda each: each.status_code)

    assert {made(each, 409)["subscription_id"] for each in lost} == {made(won)["id"]}
    assert taken(shop) == [1500]


def test_a_request_that_its_own_retry_overtakes_gets_the_same_answer(shop, monkeypatch):
    body, find_key = PLAN | {"payment_method": PAYS, "reference": "pro"}, receipts.find_key

    async def find_key_and_stall(*arguments):
        monkeypatch.setattr(receipts, "find_key", find_key)
        found = await find_key(*arguments)
        await asyncio.sleep(1)
        return found

    monkeypatch.setattr(receipts, "find_key", find_key_and_stall)
    one, other = shop.finish(*[shop.begin("POST", "/subscriptions", body, key="k") for _ in "12"])

    assert (made(one), taken(shop)) == (made(other), [1500])


@pytest.mark.parametrize("method", FAILING)
def test_a_second_signup_ends_a_failed_one_with_its_reference(shop, method):
    failed = subscribe(shop, method, reference="pro")

    assert subscribe(shop, reference="pro")["state"] == "active"
    assert_ended_owing_nothing(shop, failed)
    ask(shop, failed, "payment-method", payment_method=PAYS)
    assert taken(shop) == [1500]


def test_a_charge_without_an_outcome_holds_the_reference(shop):
    plan = subscribe(shop, "pm_sandbox_late", reference="pro")
    assert refusal(subscribing(shop, reference="pro")) == "reference_in_use"

    ask(shop, plan, "cancel", when="now")
    shop.advance(5)

    assert subscribe(shop, reference="pro")["state"] == "active"
    assert taken(shop) == [1500]


def test_a_declined_trial_keeps_its_reference_since_it_is_retried(shop):
    subscribe(shop, DECLINES, reference="pro", anchor_at=in_seconds(shop, 3600))
    shop.jump(3600)

    assert refusal(subscribing(shop, reference="pro")) == "reference_in_use"


def test_a_reference_is_one_merchants_and_apart_from_those_of_payments(shop):
    bought = order(shop, product(shop), customer_id="ada")
    check_out(shop, bought)
    subscribe(shop, order_id=bought["id"], reference="pro")
    body = PLAN | {"payment_method": PAYS, "reference": "pro"}

    assert refusal(shop.post("/subscriptions", body)) == "reference_in_use"
    made(shop.post("/subscriptions", body, api_key=shop.new_key("other")))
    assert shop.pay(reference="pro")["state"] == "succeeded"
    assert "reference" in invalid(subscribing(shop, reference="payonce:pro"))
