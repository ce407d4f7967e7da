"""Stripe cannot cancel a debit that is with the bank."""

import pytest

from tests.support.books import DAY
from tests.support.stripe_world import PENDS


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
