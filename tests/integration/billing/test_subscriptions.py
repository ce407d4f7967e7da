from datetime import datetime

import pytest

from payonce.clock import to_instant
from payonce.kernel.execute import CommandContext
from payonce.kernel.records import tick
from tests.support.books import DAY, audit, refusal
from tests.support.shopping import check_out, in_seconds, invalid, made, order, product
from tests.support.subscribing import (
    DECLINES,
    PAYS,
    PLAN,
    after_a_trial,
    ask,
    open_cases,
    renewals,
    standing,
    subscribe,
    subscribing,
    taken,
)


def jump_to(world, time):
    world.jump((to_instant(datetime.fromisoformat(time)) - world.loop.now()) / 1000)


def test_a_monthly_plan_from_31_january_keeps_to_the_ends_of_months(shop):
    plan = subscribe(shop, anchor_at="2028-01-31T00:00:00+09:00", time_zone="Asia/Tokyo")
    assert (plan["state"], plan["period"], plan["paid_through_at"]) == ("pending", 0, None)

    for earlier, day in enumerate(["01-31", "02-29", "03-31", "04-30"]):
        jump_to(shop, f"2028-{day}T00:00:00+09:01")
        assert len(taken(shop)) == earlier
        jump_to(shop, f"2028-{day}T00:00:00+09:00")
        assert len(taken(shop)) == earlier + 1

    assert standing(shop, plan, "state", "paid_through_at") == ("active", "2028-05-30T15:00:00Z")


@pytest.mark.each_database
def test_the_renewal_job_run_many_times_at_once_charges_once(shop):
    plan, kernel = subscribe(shop, interval="day"), shop.service.kernel
    context = CommandContext(shop.run(shop.service.merchants.get("default")), "recovery")
    shop.loop.seconds += DAY

    for _ in range(2):
        shop.finish(*[shop.loop.create_task(tick(kernel, context, plan["id"])) for _ in range(5)])
    shop.advance(1)

    assert taken(shop) == [1500, 1500]
    assert renewals(shop, plan, "attempts") == [1, 1]


def test_a_repeated_request_starts_one_subscription(shop):
    body = PLAN | {"payment_method": PAYS}
    first, second = (made(shop.post("/subscriptions", body, key="once")) for _ in range(2))

    assert first == second
    assert (first["state"], first["paid_through_at"]) == ("active", first["period_ends_at"])
    assert taken(shop) == [1500]


def test_a_paid_order_covers_the_first_period_of_one_subscription(shop):
    bought = order(shop, product(shop, 900), customer_id="ada")
    assert refusal(subscribing(shop, order_id=bought["id"])) == "illegal_transition"
    check_out(shop, bought)
    assert shop.items("/subscriptions") == []
    assert "another" in invalid(subscribing(shop, order_id=bought["id"], customer_id="eve"))

    plan = subscribe(shop, order_id=bought["id"])

    assert (plan["state"], plan["period"], taken(shop)) == ("active", 1, [900])
    assert refusal(subscribing(shop, order_id=bought["id"])) == "already_exists"
    jump_to(shop, plan["paid_through_at"])
    assert (sorted(taken(shop)), renewals(shop, plan, "period")) == ([900, 1500], [2])


def test_a_decline_is_retried_on_schedule_and_then_ends_it(shop):
    plan = after_a_trial(shop, DECLINES)
    assert renewals(shop, plan, "failure_reason") == ["insufficient_funds"]

    for attempts, days in enumerate([1, 2, 4], start=1):
        shop.jump(days * DAY - 60)
        assert standing(shop, plan, "state", "declines") == ("past_due", attempts)
        shop.jump(60)
    shop.jump(90 * DAY)

    assert standing(shop, plan, "state", "paid_through_at") == ("lapsed", None)
    assert (renewals(shop, plan, "attempts"), taken(shop)) == ([4], [])
    assert open_cases(shop) == ["renewal_missed"]

    ask(shop, plan, "payment-method", payment_method=PAYS)
    made(shop.post(f"/renewals/{renewals(shop, plan, 'id')[0]}/collect"), 200)
    assert (taken(shop), open_cases(shop)) == ([1500], [])


def test_a_new_method_recovers_it_and_a_bad_one_costs_no_retry(shop):
    plan = subscribe(shop, interval="week")
    ask(shop, plan, "payment-method", payment_method=DECLINES)
    jump_to(shop, plan["period_ends_at"])
    before = standing(shop, plan, "state", "period", "paid_through_at", "next_attempt_at")
    assert before[:3] == ("past_due", 2, plan["period_ends_at"])

    for _ in range(6):
        ask(shop, plan, "payment-method", payment_method=DECLINES)
    assert standing(shop, plan, "declines", "next_attempt_at") == (1, before[3])
    after = ask(shop, plan, "payment-method", payment_method=PAYS)

    assert (after["state"], after["paid_through_at"]) == ("active", after["period_ends_at"])
    assert taken(shop) == [1500, 1500]


def test_renewals_stand_outside_the_velocity_rule(make_world):
    world = make_world(risk_max_attempts=1)
    subscribe(world)

    assert world.pay(customer_id="ada")["state"] == "succeeded"
    assert subscribe(world)["state"] == "active"
    assert world.pay(customer_id="ada")["failure_reason"] == "risk_declined:velocity"


def test_an_outage_uses_up_no_retry(shop):
    plan = after_a_trial(shop, "pm_sandbox_down")
    shop.advance(1)
    for _ in range(5):
        shop.jump(3600)
        shop.advance(1)

    assert renewals(shop, plan, "attempts") == [6]
    assert standing(shop, plan, "state", "declines") == ("pending", 0)


def test_an_unknown_renewal_blocks_another_attempt(shop):
    plan = subscribe(shop, "pm_sandbox_silent")

    after = ask(shop, plan, "payment-method", payment_method=PAYS)
    assert after["open_payment_id"] == plan["open_payment_id"] is not None
    shop.advance(5)

    assert (standing(shop, plan, "state"), taken(shop)) == (("active",), [1500])


def test_a_charge_that_beats_the_cancellation_is_booked_and_is_a_case(shop):
    plan = subscribe(shop, "pm_sandbox_dropped")
    assert plan["open_payment_id"]

    ask(shop, plan, "cancel", when="now")
    shop.advance(5)

    assert standing(shop, plan, "state", "paid_through_at") == ("canceled", plan["period_ends_at"])
    assert (taken(shop), open_cases(shop)) == ([1500], ["charged_after_cancel"])
    (case,) = shop.items("/cases")
    assert case["payment_id"] == plan["open_payment_id"]
    resolved = shop.post(f"/cases/{case['id']}/resolve", {"name": "finance", "note": "Honoured."})
    assert made(resolved, 200)["state"] == "resolved"


def test_cancelling_now_stops_a_charge_that_has_not_arrived(shop):
    plan = subscribe(shop, "pm_sandbox_late")

    ask(shop, plan, "cancel", when="now")
    shop.advance(5)

    assert (taken(shop), open_cases(shop)) == ([], [])
    assert renewals(shop, plan, "unpaid_reason") == ["canceled"]
    (stopped,) = renewals(shop, plan)
    assert (stopped["state"], standing(shop, plan, "unpaid_periods")) == ("waived", (0,))
    assert refusal(shop.post(f"/renewals/{stopped['id']}/collect")) == "illegal_transition"


def test_cancelling_now_waives_the_present_period_and_no_earlier_one(shop):
    plan = after_a_trial(shop, DECLINES, interval="day")
    shop.jump(2 * DAY)

    assert ask(shop, plan, "cancel", when="now")["unpaid_periods"] == 2
    assert renewals(shop, plan, "state") == ["unpaid", "unpaid", "waived"]
    assert open_cases(shop) == ["renewal_missed"] * 2
    assert audit(shop)[1][0].checked["cases"] == 2


def test_an_amount_that_no_renewal_could_charge_is_refused(shop):
    assert "limit of 10000.00 USD" in invalid(subscribing(shop, amount=10_000_01)).replace(",", "")
    assert shop.items("/subscriptions") == []
    assert subscribe(shop, amount=10_000_00)["state"] == "active"


def test_cancelling_at_the_end_keeps_the_period_and_charges_no_other(shop):
    plan = subscribe(shop)

    after = ask(shop, plan, "cancel", when="period_end")
    assert (after["state"], after["cancel_at"]) == ("active", plan["period_ends_at"])
    shop.jump(100 * DAY)

    assert standing(shop, plan, "state", "period") == ("canceled", 1)
    assert (taken(shop), open_cases(shop)) == ([1500], [])
    again = shop.post(f"/subscriptions/{plan['id']}/cancel", {"when": "now"})
    assert refusal(again) == "illegal_transition"


@pytest.mark.each_database
def test_after_downtime_one_period_is_charged_and_a_person_decides_the_rest(shop):
    plan = subscribe(shop, interval="day")
    shop.jump(45 * DAY)

    assert renewals(shop, plan, "period") == list(range(1, 47))
    assert renewals(shop, plan, "state") == ["paid", *["unpaid"] * 44, "paid"]
    assert (taken(shop), open_cases(shop)) == ([1500] * 2, ["renewal_missed"] * 44)

    one, other = (f"/renewals/{each}" for each in renewals(shop, plan, "id")[1:3])
    assert made(shop.post(f"{one}/collect"), 200)["state"] == "paid"
    assert made(shop.post(f"{other}/waive"), 200)["state"] == "waived"
    for path in (f"{one}/collect", f"{one}/waive", f"{other}/collect"):
        assert refusal(shop.post(path)) == "illegal_transition"
    assert (len(taken(shop)), len(open_cases(shop))) == (3, 42)
    assert standing(shop, plan, "unpaid_periods") == (42,)


def test_bad_input_is_refused_by_name(shop):
    for fields, named in [
        ({"time_zone": "Mars/Olympus"}, "time_zone"),
        ({"time_zone": "localtime"}, "time_zone"),
        ({"interval_count": 0}, "interval_count"),
        ({"anchor_at": in_seconds(shop, -40 * DAY)}, "first period"),
        ({"anchor_at": "9999-12-31T00:00:00Z"}, "days of now"),
        ({"anchor_at": in_seconds(shop, 1), "order_id": "ord_1"}, "anchor_at"),
        ({"payment_method": "4242424242424242"}, "card number"),
    ]:
        assert named in invalid(subscribing(shop, **fields))
    assert shop.items("/subscriptions") == []


def test_no_other_payment_can_take_a_periods_reference(shop):
    (reference,) = renewals(shop, subscribe(shop, DECLINES), "reference")

    assert "reference" in invalid(shop.post("/payments", shop.payment_body(reference=reference)))
