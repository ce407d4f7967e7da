"""A renewal that fails for the merchant's own reason is no decline."""

from tests.support.books import DAY
from tests.support.shopping import made
from tests.support.subscribing import (
    DECLINES,
    ask,
    open_cases,
    renewals,
    standing,
    subscribe,
    taken,
)


def restart_with_limit(world, limit):
    world.stop()
    world.environ["PAYONCE_RISK_AMOUNT_LIMITS"] = limit
    world.start()


def test_a_lowered_limit_is_a_case_and_lapses_nothing(shop):
    plan = subscribe(shop, interval="year")
    restart_with_limit(shop, "USD=10.00")
    shop.jump(366 * DAY)
    for _ in range(5):
        shop.jump(4 * DAY)

    assert standing(shop, plan, "state", "declines") == ("active", 0)
    (case,) = shop.items("/cases")
    assert case["id"] == renewals(shop, plan, "case_id")[1]
    assert "15.00 USD is refused as risk_declined:amount_limit" in case["summary"]

    restart_with_limit(shop, "USD=15.00")
    shop.jump(3600)
    assert (taken(shop), open_cases(shop)) == ([1500, 1500], [])


def test_a_refused_period_has_one_open_case_until_it_is_not_owed(shop):
    plan = subscribe(shop, interval="day")
    restart_with_limit(shop, "USD=10.00")
    shop.jump(DAY)
    shop.jump(DAY)
    assert renewals(shop, plan, "state") == ["paid", "unpaid", "due"]
    assert open_cases(shop) == ["renewal_missed"] * 2

    ask(shop, plan, "cancel", when="now")
    assert open_cases(shop) == ["renewal_missed"]


def test_a_limit_that_refuses_a_signups_new_method_raises_no_case(shop):
    plan = subscribe(shop, DECLINES)
    restart_with_limit(shop, "USD=10.00")
    ask(shop, plan, "payment-method", payment_method=DECLINES)
    shop.jump(DAY)

    assert (standing(shop, plan, "state"), shop.items("/cases")) == (("lapsed",), [])


def test_a_renewal_that_the_merchant_cancels_is_no_decline_and_waits_a_day(shop):
    plan = subscribe(shop, interval="week")
    ask(shop, plan, "payment-method", payment_method="pm_sandbox_late")
    shop.jump(7 * DAY)
    made(shop.post(f"/payments/{standing(shop, plan, 'open_payment_id')[0]}/cancel"), 200)
    shop.idle(30)
    shop.jump(DAY - 120)

    assert standing(shop, plan, "state", "declines") == ("active", 0)
    assert renewals(shop, plan, "attempts") == [1, 1]
    shop.jump(120)
    assert renewals(shop, plan, "attempts") == [1, 2]
