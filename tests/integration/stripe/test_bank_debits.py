"""Stripe cannot cancel a debit that is with the bank."""

import pytest

from tests.support.books import DAY
from tests.support.stripe_world import PENDS
from tests.support.subscribing import open_cases, renewals, subscribe


@pytest.mark.parametrize(
    ("outcome", "state", "cancels"),
    [("pays", "succeeded", 1), ("insufficient_funds", "canceled", 2)],
)
def test_a_canceled_debit_waits_for_the_banks_answer(shop, stripe, outcome, state, cancels):
    payment = shop.pay(payment_method=PENDS)
    asked = shop.act(payment, "cancel")
    assert (asked["state"], asked["pending_action"]) == ("processing", "cancel")
    for _ in range(48):
        shop.jump(DAY / 24)
    assert len(stripe.received("intent.cancel")) == 1

    stripe.intents.settle(payment["provider_charge_id"], outcome)
    shop.jump(DAY / 2)

    assert (shop.reload(payment)["state"], shop.cases()) == (state, [])
    assert len(stripe.received("intent.cancel")) == cancels


@pytest.mark.parametrize(
    ("outcome", "states", "cases"),
    [("pays", ["paid", "unpaid", "unpaid"], 2), ("insufficient_funds", ["waived"] * 3, 0)],
)
def test_periods_that_end_during_a_signups_debit_are_owed_unless_it_fails(
    shop, stripe, outcome, states, cases
):
    plan = subscribe(shop, PENDS, interval="day", provider_customer_id="cus_Ada")
    for _ in range(3):
        shop.jump(DAY + 60)

    stripe.intents.settle(stripe.books.all("payment_intent")[0]["id"], outcome)
    shop.deliver()
    shop.advance(5)

    assert renewals(shop, plan, "state")[:3] == states
    assert open_cases(shop) == ["renewal_missed"] * cases
