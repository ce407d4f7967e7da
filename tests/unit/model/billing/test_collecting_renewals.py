"""Which declines are retried, and what a customer's own payment does."""

from dataclasses import replace

import pytest

from payonce_model.billing import renewing, subscriptions
from payonce_model.billing.records import Renewal
from payonce_model.core.calls import CaptureMode, RetryAdvice
from payonce_model.core.time import DAY, HOUR
from payonce_model.payments.records import PaymentParams
from tests.support.changes import NOW
from tests.support.club import PERIOD, Club, calendar
from tests.support.market import refusal

ILLEGAL = "illegal_transition"
GIVEN = PaymentParams(1000, "USD", "cus", payment_method="pm_typed", return_url="back")


def declined(reason, **start):
    club = Club(anchor_at=NOW + HOUR, **start)
    club.tick()
    club.refuse(reason)
    return club


def pay(club, period=1, given=GIVEN):
    return club.do(subscriptions.pay_renewal, club.sub.renewal_id(period), given, calendar)


@pytest.mark.parametrize("retry_days", [(), (3, 10)])
def test_retries_follow_the_subscriptions_own_schedule(retry_days):
    club = declined("insufficient_funds", retry_days=retry_days)
    for days in retry_days:
        assert club.sub.next_attempt_at == club.now + days * DAY
        club.tick()
        club.charge("declined")
    assert (club.sub.end_reason, club.periods) == ("declined", [("lapsed", len(retry_days) + 1)])


def test_a_retry_waits_as_long_as_the_network_says(monkeypatch):
    monkeypatch.setattr(renewing, "advice_on", lambda _: RetryAdvice(wait=6 * DAY))
    club = declined("insufficient_funds")
    assert club.sub.next_attempt_at == club.now + 6 * DAY


@pytest.mark.parametrize("reason", ["stolen_card", "authentication_required"])
def test_a_final_decline_waits_a_week_for_the_customer_and_is_not_retried(reason):
    club = declined(reason)
    assert club.events[-2:] == ["subscription.past_due", "subscription.needs_customer"]
    assert (club.sub.next_attempt_at, club.sub.due_at) == (None, club.now + 7 * DAY)
    club.tick()
    assert (club.sub.end_reason, club.periods) == ("not_retryable", [("lapsed", 1)])


def test_a_stolen_card_is_not_charged_even_on_request_but_another_is():
    club = declined("stolen_card")
    assert refusal(club.do, subscriptions.give_method, "sub", "pm") == ILLEGAL
    club.tick()
    assert refusal(club.do, subscriptions.collect, club.sub.renewal_id(1)) == ILLEGAL
    club.replace_method()
    club.do(subscriptions.collect, club.sub.renewal_id(1))
    assert club.payment.params.payment_method == "pm_new"


@pytest.mark.parametrize(
    ("reason", "attempts"), [("authentication_required", 1), ("stolen_card", 0)]
)
def test_a_customers_payment_revives_it_and_cures_only_a_method_that_can_be(reason, attempts):
    club = declined(reason)
    params = pay(club).params
    assert (params.payment_method, params.off_session, params.return_url) == (
        "pm_typed",
        False,
        "back",
    )
    club.charge()
    assert (club.sub.state, club.sub.access_until_at) == ("active", NOW + HOUR + PERIOD)
    club.tick()
    assert club.periods == [("paid", 2), ("due", attempts)]


def test_a_customers_payment_and_a_retry_exclude_each_other():
    club = declined("insufficient_funds")
    assert refusal(pay, club, given=replace(GIVEN, amount=999)) == ILLEGAL
    pay(club)
    club.tick(DAY)
    assert club.periods == [("due", 2)]
    club.charge("declined")
    assert club.sub.declines == 1
    club.tick(0)
    assert (refusal(pay, club), club.periods) == (ILLEGAL, [("due", 3)])


def test_a_customer_pays_a_period_that_is_over_and_the_present_one_is_still_due():
    club = declined("insufficient_funds")
    club.now += PERIOD
    pay(club)
    club.charge()
    assert (club.sub.unpaid_periods, club.sub.state) == (0, "past_due")
    assert (club.periods[1], refusal(pay, club)) == (("due", 0), ILLEGAL)


def test_a_method_that_is_given_charges_nothing_itself_and_makes_the_subscription_due():
    club = declined("stolen_card")
    club.do(subscriptions.give_method, "sub", "pm_new")
    assert (club.periods, club.sub.is_due(club.now)) == ([("due", 1)], True)


def test_a_customer_has_only_as_long_as_the_remaining_retries_would_have_taken():
    club = declined("insufficient_funds")
    club.tick()
    club.refuse("stolen_card")

    assert club.sub.give_up_at == club.now + 6 * DAY


def test_it_does_not_lapse_while_its_customers_payment_is_open():
    club = declined("stolen_card")
    pay(club)
    club.tick(8 * DAY)
    club.charge()

    assert club.sub.state == "active"


def test_it_does_not_lapse_while_an_earlier_payment_is_disputed():
    club = Club("captured")
    first = club.change
    club.tick()
    club.refuse("stolen_card")
    club.change = first
    club.dispute("open", 1000)
    club.tick(8 * DAY)

    assert club.sub.state == "past_due"


def test_a_decline_of_the_customers_own_card_says_nothing_of_the_subscriptions():
    club = declined("insufficient_funds")
    pay(club)
    club.refuse("stolen_card")

    assert (club.sub.barred_methods, club.sub.due_at) == ((), club.now + DAY)


def test_an_expired_card_is_tried_again_once_it_is_given_again():
    club = declined("expired_card")
    club.do(subscriptions.replace_method, "sub", "pm", None, calendar)

    assert club.periods == [("due", 2)]


def test_a_customers_payment_is_captured_at_once_and_can_pay_an_unpaid_period():
    club = declined("stolen_card")
    club.tick()
    params = pay(club, given=replace(GIVEN, capture=CaptureMode.MANUAL)).params
    club.charge()

    assert (params.capture, params.off_session) == ("automatic", False)
    assert (club.all(Renewal)[0].state, club.sub.state) == ("paid", "lapsed")


def test_an_expired_card_that_is_given_again_is_tried_though_the_worker_is_late():
    club = declined("expired_card")
    club.do(subscriptions.give_method, "sub", "pm")
    club.tick(7 * DAY)

    assert club.periods == [("due", 2)]


def test_a_short_wait_after_an_extra_attempt_does_not_bring_the_retry_forward(monkeypatch):
    club = declined("insufficient_funds")
    monkeypatch.setattr(renewing, "advice_on", lambda _: RetryAdvice(wait=HOUR))
    club.replace_method()
    club.charge("declined")

    assert club.sub.next_attempt_at == club.now + DAY


def test_an_unpaid_period_is_not_collected_without_a_method():
    club = declined("insufficient_funds", retry_days=())
    club.rewrite(payment_method=None)

    assert refusal(club.do, subscriptions.collect, club.sub.renewal_id(1)) == ILLEGAL
