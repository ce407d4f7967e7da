"""A signed event that would undo what the provider still holds is checked by a look-up."""

import pytest

from tests.support.books import decide, on_charge, refund


@pytest.mark.parametrize("event_type", ["charge.failed", "charge.canceled"])
def test_a_stale_event_does_not_release_a_hold(quiet_world, event_type):
    world = quiet_world
    payment = world.pay(capture="manual")

    assert world.webhook(event_type, payment) == "ignored_out_of_order"
    assert world.post(f"/payments/{payment['id']}/capture").json()["state"] == "succeeded"
    assert world.items("/cases") == []


def test_a_hold_that_has_lapsed_is_released_by_its_event(quiet_world):
    world = quiet_world
    payment = world.pay(capture="manual")
    world.post(f"/sandbox/charges/{payment['provider_charge_id']}/lapse").raise_for_status()

    assert world.webhook("charge.canceled", payment) == "applied"
    assert world.reload(payment)["state"] == "canceled"


def test_a_stale_win_does_not_overturn_a_chargeback(world):
    payment = world.pay()
    dispute = on_charge(world, payment, "dispute")
    decide(world, dispute, "lost")
    world.webhook("dispute.won", payment, provider_dispute_id=dispute["id"], fee=1500)

    assert world.reload(payment)["amount_charged_back"] == 1000


def test_a_stale_failure_does_not_make_a_paid_refund_owed_again(quiet_world):
    world = quiet_world
    payment = world.pay()
    paid = refund(world, payment, 1000).json()
    world.webhook("refund.failed", payment, provider_refund_id=paid["provider_refund_id"])

    assert (world.reload(payment)["amount_owed"], world.items("/cases")) == (0, [])
