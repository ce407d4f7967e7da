"""The money that paid a period is disputed, or goes back."""

import pytest

from tests.support.books import DAY, decide, on_charge, refund, refusal
from tests.support.shopping import (
    cancel,
    check_out,
    made,
    order,
    payment_of,
    product,
    race,
    returning,
    wallet,
)
from tests.support.subscribing import (
    DECLINES,
    PAYS,
    PLAN,
    ask,
    charge_back,
    open_cases,
    paying,
    renewals,
    standing,
    subscribe,
    subscribing,
    taken,
)

WEEK = 7 * DAY
STOPPED = ("canceled", "reversed")


def paid_for(shop, periods):
    plan = subscribe(shop, interval="week")
    for _ in range(periods - 1):
        shop.jump(WEEK)
    return plan


def ordered(shop, *wallets):
    """Two of a product, for 20.00 USD."""
    item = product(shop)
    bought = order(shop, item, quantity=2, customer_id="ada")
    check_out(shop, bought, *wallets)
    return bought, item


UNDOINGS = {
    "order_canceled": lambda shop, bought, item: cancel(shop, bought),
    "order_returned": lambda shop, bought, item: made(returning(shop, bought, item, quantity=2)),
    "refunded": lambda shop, bought, item: made(refund(shop, payment_of(shop, bought), 2000)),
    "charged_back": lambda shop, bought, item: charge_back(shop, payment_of(shop, bought)),
}


@pytest.mark.each_database
@pytest.mark.parametrize(("period", "paid_through"), [(1, 3), (2, 3), (3, 2)])
def test_a_chargeback_takes_its_period_back_and_stops_billing(shop, period, paid_through):
    plan = paid_for(shop, 3)
    payment = paying(shop, plan, period)

    charge_back(shop, payment)

    periods = renewals(shop, plan)
    lost = periods[period - 1]
    assert (lost["state"], lost["reversal_reason"]) == ("reversed", "charged_back")
    assert standing(shop, plan, "state", "end_reason") == STOPPED
    assert standing(shop, plan, "paid_through_at") == (periods[paid_through - 1]["ends_at"],)
    (case,) = shop.items("/cases", state="open")
    assert (case["kind"], case["payment_id"]) == ("renewal_reversed", payment["id"])
    assert (case["id"], case["subject"]) == (lost["case_id"], lost["id"])
    (event,) = shop.items("/events", type="renewal.reversed")
    assert event["data"] == lost
    shop.jump(5 * WEEK)
    assert len(taken(shop)) == 3


def test_chargebacks_of_every_period_leave_nothing_paid_and_one_case(shop):
    plan = paid_for(shop, 2)
    charge_back(shop, paying(shop, plan, 1))
    charge_back(shop, paying(shop, plan, 2))

    assert standing(shop, plan, "paid_through_at", "reversed_periods") == (None, 2)
    assert open_cases(shop) == ["renewal_reversed"]


def test_nothing_is_charged_while_a_dispute_is_open_and_billing_resumes_if_it_is_won(shop):
    plan = paid_for(shop, 1)
    payment = paying(shop, plan, 1)
    dispute = on_charge(shop, payment, "dispute")
    shop.jump(WEEK)
    held = ask(shop, plan, "payment-method", payment_method=PAYS)

    assert (held["state"], held["disputed_payment_ids"]) == ("active", [payment["id"]])
    assert (held["paid_through_at"], taken(shop)) == (plan["paid_through_at"], [1500])

    decide(shop, dispute, "won")
    shop.advance(1)
    assert (renewals(shop, plan, "state"), open_cases(shop)) == (["paid", "paid"], [])


def test_a_period_held_back_by_a_dispute_is_waived_if_that_is_lost(shop):
    plan = paid_for(shop, 1)
    dispute = on_charge(shop, paying(shop, plan, 1), "dispute")
    shop.jump(WEEK)
    decide(shop, dispute, "lost")

    assert (renewals(shop, plan, "state"), taken(shop)) == (["reversed", "waived"], [1500])


def test_an_inquiry_holds_nothing_back(shop):
    plan = paid_for(shop, 1)
    on_charge(shop, paying(shop, plan, 1), "dispute", inquiry=True)
    shop.jump(WEEK)

    assert taken(shop) == [1500, 1500]


def test_an_overturned_chargeback_pays_its_period_again_and_restarts_nothing(shop):
    plan = paid_for(shop, 1)
    decide(shop, charge_back(shop, paying(shop, plan, 1)), "won")
    shop.jump(2 * WEEK)

    assert standing(shop, plan, "state", "paid_through_at") == ("canceled", plan["period_ends_at"])
    assert (renewals(shop, plan, "reinstated_at") != [None], taken(shop)) == (True, [1500])

    made(refund(shop, paying(shop, plan, 1), 1500))
    (period,) = renewals(shop, plan)
    assert (period["reversal_reason"], period["reinstated_at"]) == ("refunded", None)
    assert standing(shop, plan, "paid_through_at") == (None,)


def test_a_partial_chargeback_is_one_case_and_billing_goes_on_until_the_rest_goes_back(shop):
    plan = paid_for(shop, 1)
    charge_back(shop, paying(shop, plan, 1), amount=500)
    made(refund(shop, paying(shop, plan, 1), 100))
    shop.jump(WEEK)

    assert renewals(shop, plan, "state") == ["paid", "paid"]
    assert open_cases(shop) == ["renewal_reversed"]

    made(refund(shop, paying(shop, plan, 1), 900))
    assert standing(shop, plan, "state", "end_reason") == STOPPED


def test_a_refund_in_full_takes_its_period_back_and_billing_goes_on(shop):
    plan = paid_for(shop, 1)
    made(refund(shop, paying(shop, plan, 1), 1000))
    assert standing(shop, plan, "paid_through_at") == (plan["paid_through_at"],)

    on_charge(shop, paying(shop, plan, 1), "refund")
    assert standing(shop, plan, "state", "paid_through_at", "unpaid_periods") == ("active", None, 0)
    assert renewals(shop, plan, "reversal_reason") == ["refunded"]

    ask(shop, plan, "payment-method", payment_method=DECLINES)
    shop.jump(WEEK)
    shop.jump(DAY)
    assert (renewals(shop, plan, "attempts"), shop.items("/cases")) == ([1, 2], [])


def test_a_chargeback_after_the_end_takes_its_period_back_without_a_case(shop):
    plan = paid_for(shop, 1)
    ask(shop, plan, "cancel", when="now")
    charge_back(shop, paying(shop, plan, 1))

    assert standing(shop, plan, "end_reason", "paid_through_at") == ("requested", None)
    assert (renewals(shop, plan, "state"), open_cases(shop)) == (["reversed"], [])


@pytest.mark.parametrize(
    ("method", "state", "cases"),
    [("pm_sandbox_late", "waived", set()), ("pm_sandbox_silent", "paid", {"charged_after_cancel"})],
)
def test_a_charge_under_way_is_stopped_or_is_a_case(make_world, method, state, cases):
    shop = make_world(provider_timeout=30)
    plan = paid_for(shop, 1)
    ask(shop, plan, "payment-method", payment_method=method)
    shop.jump(WEEK)
    assert standing(shop, plan, "open_payment_id") != (None,)

    charge_back(shop, paying(shop, plan, 1))
    shop.idle(120)

    assert renewals(shop, plan, "state") == ["reversed", state]
    assert set(open_cases(shop)) == {"renewal_reversed", *cases}
    assert len(taken(shop)) == 1 + (state == "paid")


@pytest.mark.each_database
@pytest.mark.parametrize("how", UNDOINGS)
def test_undoing_the_first_order_stops_billing(shop, how):
    bought, item = ordered(shop)
    plan = subscribe(shop, order_id=bought["id"])

    UNDOINGS[how](shop, bought, item)

    assert standing(shop, plan, "state", "end_reason") == STOPPED
    assert standing(shop, plan, "paid_through_at", "order_reversal_reason") == (None, how)
    shop.jump(40 * DAY)
    assert (taken(shop), open_cases(shop)) == ([2000], ["renewal_reversed"])


@pytest.mark.parametrize("how", UNDOINGS)
def test_an_undone_order_starts_no_subscription(shop, how):
    bought, item = ordered(shop)
    UNDOINGS[how](shop, bought, item)

    assert refusal(subscribing(shop, order_id=bought["id"])) == "illegal_transition"


def test_undoing_the_order_later_leaves_the_renewals_paid(shop):
    bought, _ = ordered(shop, wallet(shop, 2000))
    plan = subscribe(shop, order_id=bought["id"], interval="week")
    shop.jump(WEEK)
    cancel(shop, bought)

    (second,) = renewals(shop, plan)
    assert standing(shop, plan, "state", "paid_through_at") == ("canceled", second["ends_at"])


def test_a_refunded_renewal_leaves_the_orders_period_paid(shop):
    plan = subscribe(shop, order_id=ordered(shop)[0]["id"], interval="week")
    shop.jump(WEEK)
    made(refund(shop, paying(shop, plan, 2), 1500))

    assert standing(shop, plan, "paid_through_at") == (plan["paid_through_at"],)


def test_an_order_that_is_partly_kept_still_pays_its_period(shop):
    bought, item = ordered(shop, wallet(shop, 1000))
    plan = subscribe(shop, order_id=bought["id"])
    made(returning(shop, bought, item))
    made(refund(shop, payment_of(shop, bought), 500))

    assert standing(shop, plan, "state", "paid_through_at") == ("active", plan["paid_through_at"])


def test_a_chargeback_of_all_that_the_card_paid_stops_billing_whatever_a_wallet_paid(shop):
    bought, _ = ordered(shop, wallet(shop, 1000))
    plan = subscribe(shop, order_id=bought["id"])
    charge_back(shop, payment_of(shop, bought))

    assert standing(shop, plan, "state", "end_reason") == STOPPED


def test_a_dispute_of_the_order_holds_back_a_subscription_that_starts_after_it(shop):
    bought, _ = ordered(shop)
    on_charge(shop, payment_of(shop, bought), "dispute")
    subscribe(shop, order_id=bought["id"], interval="week")
    shop.jump(WEEK)

    assert taken(shop) == [2000]


@pytest.mark.each_database
def test_a_signup_that_races_the_orders_cancellation_is_never_left_billing(shop):
    bought, _ = ordered(shop, wallet(shop, 2000))
    asked = made(shop.post(f"/orders/{bought['id']}/cancellations"))
    body = PLAN | {"payment_method": PAYS, "order_id": bought["id"]}

    race(shop, ("POST", "/subscriptions", body), ("POST", f"/cancellations/{asked['id']}/accept"))

    assert shop.items("/subscriptions", state="active") == []
