"""Thin events name an object and say nothing of it, so the object is read from Stripe."""

import pytest

from tests.support.books import DAY, refund, shown
from tests.support.stripe_double import faults
from tests.support.stripe_world import PENDS


def thin_events(stripe):
    return [stripe.thin(event) for event in stripe.new_events()]


@pytest.fixture
def payment(shop, stripe):
    """Settled, so that only a webhook brings news of it."""
    payment = shop.pay(10000)
    stripe.new_events()
    stripe.calls.clear()
    return payment


@pytest.fixture
def dispute_event(stripe, payment):
    stripe.disputes.open(payment["provider_charge_id"], status="lost")
    return thin_events(stripe)[0]


def test_a_lost_dispute_is_booked_once(shop, payment, dispute_event):
    assert shop.deliver([dispute_event, dispute_event]) == ["applied", "duplicate"]
    assert shown(shop, payment, "net") == (0,)


@pytest.mark.parametrize("name", ["won", "closed", "funds_reinstated"])
def test_any_event_about_a_dispute_brings_its_present_state(shop, stripe, payment, name):
    dispute = stripe.disputes.open(payment["provider_charge_id"])
    opened = thin_events(stripe)
    shop.deliver(opened)
    stripe.disputes.move(dispute["id"], "won")
    event = thin_events(stripe)[0] | {"type": f"v1.charge.dispute.{name}"}

    assert shop.deliver([event]) == ["applied"]
    assert [each["state"] for each in shop.items("/disputes")] == ["won"]


def test_a_refund_made_in_the_dashboard_is_booked(shop, stripe, payment):
    stripe.refunds.in_dashboard(payment["provider_charge_id"], 300)
    shop.deliver(thin_events(stripe))

    assert shown(shop, payment, "amount_refunded") == (300,)


@pytest.mark.parametrize("name", ["refund.failed", "refund.canceled", "charge.refund.updated"])
def test_a_refund_that_comes_back_is_booked(shop, stripe, payment, name):
    refund(shop, payment, 300)
    shop.jump(DAY)
    stripe.refunds.fail(stripe.books.all("refund")[0]["id"])

    assert shop.deliver([thin_events(stripe)[-1] | {"type": f"v1.{name}"}]) == ["applied"]
    assert [each["state"] for each in shop.items("/refunds")] == ["returned"]


@pytest.mark.parametrize(("outcome", "state"), [("pays", "succeeded"), ("do_not_honor", "failed")])
def test_a_bank_debit_ends_on_its_event(shop, stripe, outcome, state):
    payment = shop.pay(payment_method=PENDS)
    stripe.intents.settle(payment["provider_charge_id"], outcome)

    assert shop.deliver(thin_events(stripe)[-1:]) == ["applied"]
    assert shown(shop, payment, "state") == (state,)


@pytest.mark.parametrize("name", ["updated", "balance_transaction_created"])
def test_a_late_fee_is_read_through_its_charge(shop, stripe, name):
    stripe.intents.fees_are_late = True
    payment = shop.pay(10000)
    stripe.intents.post_fee(payment["provider_charge_id"])

    assert shop.deliver([thin_events(stripe)[-1] | {"type": f"v1.charge.{name}"}]) == ["applied"]
    assert shown(shop, payment, "fee") == ({"amount": 320, "currency": "USD"},)


def test_both_formats_at_once_book_everything_once(shop, stripe, payment):
    stripe.refunds.in_dashboard(payment["provider_charge_id"], 300)
    stripe.disputes.open(payment["provider_charge_id"], 700, "lost")
    events = stripe.new_events()
    shop.deliver([*map(stripe.thin, events), *events])

    assert shown(shop, payment, "amount_refunded", "net") == (300, 9000)


@pytest.mark.parametrize("context", ["acct_double", "acct_platform/acct_double"])
def test_a_context_that_names_this_account_is_ours(shop, dispute_event, context):
    assert shop.deliver([dispute_event | {"context": context}]) == ["applied"]


def test_a_key_that_may_not_ask_for_its_account_still_hears_events(shop, stripe, dispute_event):
    stripe.fail("account.retrieve", faults.refused(None, 403))

    assert shop.deliver([dispute_event | {"context": "acct_double"}]) == ["applied"]


@pytest.mark.parametrize(
    "fields", [{"livemode": True}, {"context": "acct_other"}, {"context": "acct_double/acct_other"}]
)
def test_an_event_of_another_mode_or_account_is_not_read(shop, stripe, dispute_event, fields):
    assert shop.deliver([dispute_event | fields]) == ["unknown_payment"]
    assert (shop.items("/disputes"), stripe.received("dispute.retrieve")) == ([], [])


def test_an_object_that_stripe_does_not_have_is_not_ours(shop, dispute_event):
    dispute_event["related_object"]["id"] = "du_elsewhere"

    assert shop.deliver([dispute_event]) == ["unknown_payment"]


def test_another_merchants_object_is_not_ours(shop, stripe):
    payment = shop.pay(payment_method=PENDS)
    shop.intent(payment)["metadata"]["payonce_merchant_id"] = "other"
    stripe.intents.settle(payment["provider_charge_id"])

    assert shop.deliver(thin_events(stripe)[-1:]) == ["unknown_payment"]
    assert shown(shop, payment, "state") == ("processing",)


def test_the_address_in_an_event_is_not_used(shop, stripe, dispute_event):
    dispute_event["related_object"]["url"] = "/v1/balance"

    assert shop.deliver([dispute_event]) == ["applied"]
    assert stripe.received("balance.retrieve") == []


def test_pings_and_types_that_we_do_not_use_are_acknowledged_in_any_shape(shop, stripe, payment):
    events = [
        stripe.ping(),
        stripe.ping() | {"type": "v1.billing.meter.no_meter_found", "related_object": None},
        stripe.ping() | {"type": "v2.core.account[identity].updated", "data": [], "created": 0.5},
        {"id": "evt_snapshot", "object": "event", "type": "balance.available", "data": None},
    ]

    assert (shop.deliver(events), stripe.calls) == (["unhandled_type"] * 4, [])


def test_an_object_that_cannot_be_read_now_is_asked_for_again(shop, stripe, dispute_event):
    stripe.fail("dispute.retrieve", faults.bad_gateway)

    assert shop.run(shop.begin_webhook(dispute_event)).status_code == 503
    assert shop.deliver([dispute_event]) == ["applied"]
