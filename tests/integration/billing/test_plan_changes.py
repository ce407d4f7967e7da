"""Changing a subscription's plan, pausing it and resuming it."""

from tests.support.books import DAY, refund, refusal
from tests.support.shopping import check_out, in_seconds, invalid, order, product, race
from tests.support.subscribing import (
    DECLINES,
    PAYS,
    ask,
    paying,
    renewals,
    standing,
    subscribe,
    taken,
)

# The world begins on 15 January 2027, so its first month has 31 days.
MONTH = 31 * DAY


def asking(shop, plan, verb, **body):
    return shop.post(f"/subscriptions/{plan['id']}/{verb}", body)


def days(shop, plan, name):
    return [each[:10] for each in renewals(shop, plan, name)]


def test_an_upgrade_charges_the_difference_once_and_keeps_the_billing_day(shop):
    plan = subscribe(shop, amount=3100)
    shop.jump(10 * DAY)
    request = "POST", f"/subscriptions/{plan['id']}/change", {"amount": 6200, "when": "now"}

    assert [each.status_code for each in race(shop, request, request)] == [200, 200]

    assert standing(shop, plan, "amount", "access_until_at") == (6200, plan["period_ends_at"])
    shop.jump(21 * DAY)
    assert taken(shop)[::-1] == [3100, 2100, 6200]
    assert renewals(shop, plan, "kind") == ["regular", "proration", "regular"]


def test_a_yearly_plan_made_monthly_is_paid_by_its_credit_until_that_runs_out(shop):
    plan = subscribe(shop, amount=3650, interval="year")
    shop.jump(10 * DAY)

    changed = ask(shop, plan, "change", amount=1550, interval="month", when="now")

    assert (changed["credit"], changed["access_until_at"][:10]) == (3550 - 1050, "2027-02-15")
    for _ in range(2):
        shop.jump(MONTH)
    assert renewals(shop, plan, "amount") == [3650, 0, 0, 600]
    assert (taken(shop), standing(shop, plan, "credit")) == ([600, 3650], (0,))


def test_a_refund_takes_back_the_credit_and_the_access_that_its_money_gave(shop):
    plan = subscribe(shop, amount=3100)
    shop.jump(10 * DAY)
    assert ask(shop, plan, "change", amount=1550, when="now")["credit"] == 1050

    refund(shop, paying(shop, plan, 1), 3100)

    assert standing(shop, plan, "credit", "access_until_at") == (0, None)


def test_a_declined_proration_is_owed_and_leaves_the_time_that_was_paid_for(shop):
    bought = check_out(shop, order(shop, product(shop), customer_id="ada"))
    plan = subscribe(shop, DECLINES, amount=3100, order_id=bought["id"])
    shop.jump(10 * DAY)

    changed = ask(shop, plan, "change", amount=36500, interval="year", when="now")

    assert (changed["state"], changed["access_until_at"]) == ("past_due", plan["period_ends_at"])
    assert refusal(asking(shop, plan, "change", amount=100, when="now")) == "illegal_transition"
    paid = ask(shop, plan, "payment-method", payment_method=PAYS)
    assert (paid["access_until_at"][:10], taken(shop)[0]) == ("2028-01-15", 35500 - 2100)


def test_a_subscription_that_is_paid_already_keeps_the_31st_through_a_change(shop):
    dates = {"anchor_at": "2024-10-31T09:00:00Z", "paid_through_at": "2027-02-28T09:00:00Z"}
    plan = subscribe(shop, **dates)
    assert (plan["state"], plan["access_until_at"]) == ("active", dates["paid_through_at"])
    assert (plan["trial_ends_at"], plan["anchor_at"], taken(shop)) == (None, dates["anchor_at"], [])
    shop.jump(45 * DAY)

    later = ask(shop, plan, "change", amount=2800, interval_count=2, when="period_end")

    assert (later["amount"], later["next_plan"]["amount"]) == (1500, 2800)
    shop.jump(MONTH)
    assert days(shop, plan, "ends_at") == ["2027-03-31", "2027-05-31"]
    assert taken(shop) == [2800, 1500]


def test_a_pause_bills_nothing_and_resuming_begins_one_whole_period(shop):
    plan = subscribe(shop)
    paused = ask(shop, plan, "pause")
    assert (paused["state"], paused["access_until_at"]) == ("paused", plan["period_ends_at"])
    shop.jump(100 * DAY)
    assert taken(shop) == [1500]

    assert ask(shop, plan, "resume")["state"] == "active"

    assert refusal(asking(shop, plan, "resume")) == "illegal_transition"
    assert days(shop, plan, "ends_at") == ["2027-02-15", "2027-05-25"]
    assert taken(shop) == [1500, 1500]


def test_resuming_undoes_a_cancellation_only_until_it_takes_effect(shop):
    plan = subscribe(shop)
    ask(shop, plan, "cancel", when="period_end")
    assert ask(shop, plan, "resume")["cancel_at"] is None
    shop.jump(MONTH)
    ask(shop, plan, "cancel", when="period_end")
    shop.loop.seconds += MONTH

    assert refusal(asking(shop, plan, "resume")) == "illegal_transition"
    assert taken(shop) == [1500, 1500]


def test_a_trial_without_a_card_warns_of_its_end_and_lapses_owing_nothing(shop):
    plan, kept = (subscribe(shop, None, trial_days=14, metadata={"seat": "7"}) for _ in range(2))
    assert (plan["access_until_at"][:10], plan["metadata"]) == ("2027-01-29", {"seat": "7"})
    for wait in (11, 3):
        shop.jump(wait * DAY)
    assert standing(shop, plan, "state", "needs_customer") == ("past_due", True)
    assert ask(shop, kept, "payment-method", payment_method=PAYS)["state"] == "active"
    shop.jump(7 * DAY)

    told = [each["type"] for each in shop.items("/events") if each["object_id"] == plan["id"]]
    assert [told.count(f"subscription.{x}") for x in ("trial_ending", "needs_customer")] == [1, 1]
    assert standing(shop, plan, "state", "end_reason") == ("lapsed", "no_payment_method")
    assert (renewals(shop, plan, "state"), shop.items("/cases")) == (["waived"], [])
    assert taken(shop) == [1500]


def test_what_cannot_begin_is_refused(shop):
    body = {"customer_id": "ada", "amount": 1500, "currency": "USD", "interval": "month"}
    assert shop.post("/subscriptions", body).status_code == 400
    body |= {"payment_method": PAYS}
    for fields in (
        {"trial_days": 3, "anchor_at": in_seconds(shop, DAY)},
        {"anchor_at": "2026-10-31T09:00:00Z", "paid_through_at": "2027-02-20T09:00:00Z"},
        {"paid_through_at": "2026-11-30T09:00:00Z"},
        {"retry_days": [1] * 9},
    ):
        assert invalid(shop.post("/subscriptions", body | fields))
    assert shop.items("/subscriptions") == []
