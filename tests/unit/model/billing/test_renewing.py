"""When a subscription is charged, retried, set aside and ended."""

from dataclasses import replace

import pytest

from payonce_model.billing import renewing, subscriptions
from payonce_model.billing.records import Renewal
from payonce_model.core.policy import RiskRules
from payonce_model.core.time import DAY, HOUR
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.payments.records import Payment
from tests.support.changes import NOW
from tests.support.club import PERIOD, PLAN, Club, calendar
from tests.support.market import refusal
from tests.support.stall import Stall

ILLEGAL = "illegal_transition"


def test_each_period_is_charged_once_when_it_begins():
    club = Club(anchor_at=NOW + DAY)
    assert club.events == ["subscription.created"]
    club.tick(DAY - 1)
    assert (club.change, club.events) == (None, [])
    for period in (1, 2):
        club.tick()
        assert club.now == NOW + DAY + (period - 1) * PERIOD == club["sub"].period_starts_at
        club.tick(1)
        club.charge()
        assert (club["sub"].state, club["sub"].retry_at) == ("active", None)
        assert club["sub"].paid_through_at == NOW + DAY + period * PERIOD

    terms, renewal = club.payment.params, club.all(Renewal)[-1]
    assert (club.periods, club["sub"].unpaid_periods) == ([("paid", 1)] * 2, 0)
    assert (renewal.payment_id, renewal.customer_id) == (club.payment.id, "cus")
    assert (terms.reference, terms.description) == ("payonce:sub:2", "Coffee")
    assert (terms.payment_method, terms.provider_customer_id) == ("pm", "cus_there")
    assert (terms.off_session, dict(terms.metadata)["prompt"]) == (True, "schedule")


@pytest.mark.parametrize("offset", [-PERIOD, 3660 * DAY + 1])
def test_an_anchor_is_neither_a_period_ago_nor_far_ahead(offset):
    assert refusal(Club, anchor_at=NOW + offset) == "Invalid"
    assert Club(anchor_at=NOW + offset - offset // abs(offset))["sub"].state == "pending"


def test_a_paid_order_covers_the_first_period_of_one_subscription():
    club = Club(anchor_at=NOW + DAY)
    club.order()
    club.checkout()
    assert refusal(club.subscribe, order_id="ord") == ILLEGAL
    club.charge()
    club.now += HOUR
    assert refusal(club.subscribe, "other", order_id="ord") == "Invalid"

    made = club.subscribe(order_id="ord")
    assert (made.state, made.parent_id, made.period) == ("active", "ord", 1)
    assert (made.period_starts_at, made.due_at) == (NOW, NOW + PERIOD)
    assert made.paid_through_at == NOW + PERIOD
    assert refusal(club.subscribe, order_id="ord") == "already_exists"


def test_four_declines_in_a_week_end_it():
    club, days = Club.after_a_trial("declined"), []
    assert club.all(Renewal)[0].failure_reason == "declined"
    for _ in range(3):
        assert club["sub"].state == "past_due"
        club.tick()
        assert club.all(Renewal)[0].failure_reason is None
        days.append((club.now - NOW - HOUR) / DAY)
        club.charge("declined")

    assert (days, club.periods) == ([1, 3, 7], [("lapsed", 4)])
    assert club.cases == ["renewal_missed"]
    ended = club["sub"]
    assert (ended.state, ended.ended_at, ended.due_at) == ("lapsed", club.now, None)
    assert (ended.retry_at, refusal(club.cancel)) == (None, ILLEGAL)


def test_one_that_was_to_end_with_its_period_still_lapses():
    club = Club.after_a_trial("declined")
    club.cancel(at_period_end=True)
    for _ in range(3):
        club.tick()
        club.charge("declined")

    assert club.periods == [("lapsed", 4)]
    assert "lapsed with 10.00 USD unpaid" in club.draft.cases[0].summary


@pytest.mark.parametrize(
    ("reason", "cases"),
    [
        ("provider_unavailable", []),
        ("amount_not_supported", ["renewal_missed"]),
        ("amount_too_small", ["renewal_missed"]),
        ("amount_too_large", ["renewal_missed"]),
    ],
)
def test_an_outage_is_tried_again_in_an_hour_and_is_no_decline(reason, cases):
    club = Club.after_a_trial()
    club.refuse(reason)

    assert (club["sub"].state, club["sub"].declines) == ("pending", 0)
    assert (club["sub"].due_at, club.cases) == (club.now + HOUR, cases)


@pytest.mark.parametrize(("status", "declines", "due"), [("captured", 0, 30), ("declined", 1, 1)])
@pytest.mark.parametrize("customer", [None, "cus_new"])
def test_a_new_method_is_tried_at_once_outside_the_schedule(customer, status, declines, due):
    club = Club("declined")
    club.replace_method(customer)
    terms = club.payment.params
    assert (terms.payment_method, terms.provider_customer_id) == ("pm_new", customer or "cus_there")

    club.charge(status)
    assert (club["sub"].declines, club["sub"].due_at) == (declines, NOW + due * DAY)


def test_a_decline_on_a_method_since_replaced_does_not_count():
    club = Club.after_a_trial()
    club.replace_method()
    club.charge("declined")

    assert (club["sub"].declines, club["sub"].due_at) == (0, club.now)


def test_a_backlog_is_begun_in_parts_and_only_the_present_period_is_charged(monkeypatch):
    monkeypatch.setattr(renewing, "PERIODS_AT_ONCE", 2)
    club = Club("captured")
    club.tick(3 * PERIOD)
    assert club.periods == [("paid", 1), ("missed", 0), ("due", 0)]

    club.tick(0)
    assert club.periods == [("paid", 1), ("missed", 0), ("missed", 0), ("due", 1)]
    assert (club.cases, club["sub"].unpaid_periods) == (["renewal_missed"] * 2, 2)


@pytest.mark.parametrize(("status", "unpaid"), [("captured", 0), ("declined", 1)])
@pytest.mark.parametrize(("present", "state"), [("captured", "active"), ("declined", "past_due")])
def test_collecting_an_old_period_leaves_the_present_one_as_it_is(present, state, status, unpaid):
    club = Club("captured")
    club.tick(2 * PERIOD)
    paid, missed, _ = (renewal.id for renewal in club.all(Renewal))
    assert refusal(club.do, subscriptions.collect, missed) == ILLEGAL
    club.charge(present)
    before = club["sub"]
    assert refusal(club.do, subscriptions.collect, paid) == ILLEGAL

    club.do(subscriptions.collect, missed)
    assert refusal(club.do, subscriptions.waive, missed) == ILLEGAL
    club.charge(status)
    after = club["sub"]
    assert (after.state, after.due_at, after.unpaid_periods) == (state, before.due_at, unpaid)
    assert len(club.cases) == bool(club[missed].case_id) == unpaid
    assert after.paid_through_at >= before.paid_through_at


def test_a_period_is_waived_while_another_is_being_charged():
    club = Club("captured")
    club.tick(2 * PERIOD)
    waived = club.do(subscriptions.waive, club.all(Renewal)[1].id)

    assert (waived.state, waived.case_id, club.cases) == ("waived", None, [])
    assert club["sub"].unpaid_periods == 0


@pytest.mark.parametrize(
    ("status", "cases"), [("canceled", []), ("captured", ["charged_after_cancel"])]
)
def test_a_cancel_fences_the_charge_and_one_that_wins_is_a_case(status, cases):
    club = Club("pending")
    club.cancel()
    assert (club["sub"].state, club.payment.pending_action) == ("canceled", "cancel")

    club.charge(status)
    assert (club.cases, club["sub"].attempt, club["sub"].declines) == (cases, None, 0)


def test_a_period_that_a_cancel_cuts_short_is_waived():
    club = Club("declined")
    club.cancel()
    (renewal,) = club.all(Renewal)

    assert (renewal.state, refusal(club.do, subscriptions.collect, renewal.id)) == (
        "waived",
        ILLEGAL,
    )
    assert (club.cases, club["sub"].unpaid_periods) == ([], 0)


@pytest.mark.parametrize(("late_by", "periods"), [(PERIOD - 1, 1), (PERIOD, 2)])
def test_a_cancel_at_the_periods_end_goes_by_the_clock(late_by, periods):
    club = Club("captured")
    club.now += late_by
    assert club.cancel(at_period_end=True).cancel_at == NOW + periods * PERIOD

    club.tick(2 * PERIOD)
    assert (club["sub"].state, club.periods) == ("canceled", [("paid", 1), ("missed", 0)][:periods])


def test_a_cancel_at_the_periods_end_lets_the_charge_go_on_and_can_be_brought_forward():
    club = Club("pending")
    club.cancel(at_period_end=True)
    assert (club["sub"].state, club.payment.pending_action) == ("pending", None)

    assert club.cancel().ended_at == NOW


def test_the_retry_schedule_runs_on_into_the_next_period():
    club = Club.after_a_trial("pending")
    club.now += PERIOD - HOUR
    club.charge("declined")
    club.tick(HOUR)

    assert club.periods == [("missed", 1), ("due", 0)]
    assert club["sub"].due_at == NOW + PERIOD + DAY


def test_a_subscription_that_has_ended_or_is_paid_up_has_nothing_to_attempt():
    canceled, paid = Club("declined"), Club("captured")
    canceled.cancel()

    assert [club.replace_method().next_attempt_at for club in (canceled, paid)] == [None, None]


def test_a_cancel_lets_the_collection_of_an_old_period_go_on():
    club = Club("captured")
    club.tick(2 * PERIOD)
    club.charge()
    club.do(subscriptions.collect, club.all(Renewal)[1].id)
    club.cancel()

    assert club.payment.pending_action is None


def test_a_plan_may_cost_what_one_payment_may_and_no_more():
    limit = RiskRules().amount_limits["USD"]

    def subscribe(amount):
        command = subscriptions.Subscribe("sub", "cus", replace(PLAN, amount=amount), "pm")
        return Stall().do(subscriptions.create, command, calendar)

    assert (subscribe(limit).state, refusal(subscribe, limit + 1)) == ("pending", "Invalid")


@pytest.mark.parametrize("is_retrying", [True, False])
def test_news_of_an_earlier_attempt_changes_nothing(is_retrying):
    club = Club("declined")
    earlier = club.change
    if is_retrying:
        club.tick()
    before, club.change = club["sub"], earlier
    club.look_up()

    assert club["sub"] == before


def test_a_period_is_waived_while_nothing_is_being_charged():
    club = Club("captured")
    club.tick(2 * PERIOD)
    club.charge()

    assert club.do(subscriptions.waive, club.all(Renewal)[1].id).state == "waived"


def test_a_cancel_waives_the_present_period_though_an_old_one_is_being_collected():
    club = Club("captured")
    club.tick(2 * PERIOD)
    club.charge("declined")
    club.do(subscriptions.collect, club.all(Renewal)[1].id)
    ended = club.cancel()

    assert (club.all(Renewal)[2].state, ended.due_renewal_id) == ("waived", None)


def test_a_second_cancel_does_not_put_off_the_first():
    club = Club("captured")
    club.cancel(at_period_end=True)
    club.now += PERIOD + 1
    ended = club.cancel(at_period_end=True)

    assert (ended.state, club.periods) == ("canceled", [("paid", 1)])


@pytest.mark.parametrize(("status", "first"), [("captured", "paid"), ("declined", "waived")])
def test_a_signups_charge_that_outlasts_its_period_leaves_no_case(status, first):
    club = Club("pending")
    club.tick(PERIOD)
    club.charge(status)
    club.tick(0)

    assert [each.state for each in club.all(Renewal)] == [first, "due"]
    assert (club.cases, club.all(Renewal)[1].attempts) == ([], status == "captured")


def test_a_canceled_subscription_holds_its_reference_until_its_charge_has_an_outcome():
    club = Club("pending", reference="pro")
    again = subscriptions.Subscribe("other", "cus", PLAN, "pm", reference="pro")
    club.cancel()
    with pytest.raises(subscriptions.ReferenceInUse):
        club.do(subscriptions.create, again, calendar)

    club.charge("canceled")
    assert club.do(subscriptions.create, again, calendar).reference == "pro"


def test_a_plan_in_a_currency_without_a_limit_is_accepted():
    command = subscriptions.Subscribe("sub", "cus", replace(PLAN, currency="JPY"), "pm")

    assert Stall().do(subscriptions.create, command, calendar).state == "pending"


def test_a_new_method_before_the_retry_is_an_extra_attempt_whose_decline_does_not_count():
    club = Club.after_a_trial("declined")
    club.replace_method()
    assert club.sub.attempt.prompt == "new_method"

    club.charge("declined")
    assert club.sub.declines == 1


def test_a_method_that_was_replaced_during_the_trial_is_first_tried_by_the_schedule():
    club = Club(anchor_at=NOW + HOUR)
    club.replace_method()
    club.tick()

    assert club.sub.attempt.prompt == "schedule"


def test_a_period_that_began_during_a_charge_is_due_as_soon_as_that_is_paid():
    club = Club.after_a_trial("pending")
    club.now += PERIOD - HOUR
    club.charge("declined")
    club.replace_method()
    club.tick(HOUR)
    assert club.payment.pending_action is None

    club.charge()
    assert club.sub.due_at == club.now


def test_a_refused_amount_has_one_case_until_its_period_is_not_charged_any_more():
    club = Club.after_a_trial()
    club.refuse("amount_too_small")
    club.tick()
    club.refuse("amount_too_small")
    assert list(club.open_cases) == [club.all(Renewal)[0].case_id]

    assert (club.cancel().end_reason, club.cases) == ("requested", [])
    assert [each.is_automatic for each in club.draft.resolutions] == [True]


def test_a_cancel_that_comes_too_late_for_the_payment_changes_only_the_subscription():
    club = Club("pending")
    club.stored[Payment, club.payment.id] = replace(club.payment, state=PaymentState.FAILED)
    ended = club.cancel()

    assert (ended.state, ended.due_at, club.draft.payment_id) == ("canceled", None, None)
