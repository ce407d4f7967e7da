"""Refunds, disputes, webhooks and secrets, with the Stripe double as the provider."""

import json
import logging
from copy import deepcopy

import pytest
from structlog.testing import capture_logs

from payonce_model.core.calls import Done
from tests.support.books import DAY, listed, movements, refund, refusal, shown
from tests.support.stripe_double import faults
from tests.support.stripe_double.double import ALWAYS
from tests.support.stripe_world import CHALLENGES, DECLINES, PENDS

FIGURES = ("amount_disputed", "amount_charged_back", "net")


@pytest.fixture
def payment(shop):
    paid = shop.pay(10000)
    shop.deliver()
    return paid


@pytest.fixture(params=["webhooks", "webhooks in reverse", "a look-up"])
def learn(request, shop, stripe, payment):
    """A fact has the same effects however it is learned."""
    return {
        "webhooks": shop.deliver,
        "webhooks in reverse": lambda: shop.deliver(reversed(stripe.new_events())),
        "a look-up": lambda: shop.act(payment, "sync"),
    }[request.param]


def refunded(stripe):
    return [each["amount"] for each in stripe.books.all("refund")]


def assert_same_balance(shop, stripe):
    assert shop.balances().get("provider", 0) == stripe.books.balance()["available"][0]["amount"]


@pytest.mark.parametrize("fault", [faults.stored_500_with_effect, faults.dropped, faults.silent])
def test_a_lost_refund_is_found_by_listing_among_others_of_its_amount(shop, stripe, payment, fault):
    stripe.books.largest_page = 1
    stripe.fail("refund.create", fault, *[faults.rate_limited] * 10)
    assert refund(shop, payment, 3000).json()["state"] == "pending"
    theirs = stripe.refunds.in_dashboard(payment["provider_charge_id"], 3000)
    shop.advance(30)

    expected = [(each["id"], "succeeded") for each in stripe.books.all("refund")]
    assert listed(shop, "/refunds", payment, "provider_refund_id", "state") == expected
    assert (expected[1][0], refunded(stripe)) == (theirs["id"], [3000, 3000])
    assert_same_balance(shop, stripe)


def test_an_unknown_refund_stays_reserved_and_is_not_resent_once_its_key_is_gone(
    shop, stripe, payment
):
    stripe.fail("refund.create", faults.stored_500_with_effect)
    stripe.fail("refund.list", faults.bad_gateway, times=ALWAYS)
    stripe.fail("intent.retrieve", faults.bad_gateway, times=ALWAYS)
    refund(shop, payment, 6000)
    shop.jump(2 * DAY)
    shop.advance(30)

    assert refusal(refund(shop, payment, 6000)) == "refund_exceeds_payment"
    assert (len(stripe.received("refund.create")), shop.cases()) == (1, ["stuck_operation"])


def test_a_refund_that_stripe_rejects_can_be_asked_for_again(shop, stripe, payment):
    dispute = stripe.disputes.open(payment["provider_charge_id"])
    assert refund(shop, payment, 8000).json()["state"] == "failed"

    stripe.disputes.move(dispute["id"], "won")
    shop.deliver()

    again = refund(shop, payment, 8000)
    assert again.status_code == 201, again.text
    assert (again.json()["state"], refunded(stripe)) == ("succeeded", [8000])


def test_a_pending_refund_that_fails_is_refundable_again(shop, stripe, payment, learn):
    stripe.refunds.first_status = "pending"
    made = refund(shop, payment, 3000).json()
    assert made["state"] == "pending"

    stripe.refunds.fail(made["provider_refund_id"])
    learn()

    assert listed(shop, "/refunds", payment, "state") == [("failed",)]
    assert shown(shop, payment, "amount_refundable", "amount_owed") == (10000, 0)
    assert_same_balance(shop, stripe)


@pytest.mark.parametrize("amount", [3000, 10000])
def test_a_refund_that_fails_after_succeeding_is_owed(shop, stripe, payment, learn, amount):
    made = refund(shop, payment, amount).json()
    shop.jump(20 * DAY)
    stripe.refunds.fail(made["provider_refund_id"])
    learn()

    assert listed(shop, "/refunds", payment, "state") == [("returned",)]
    assert shown(shop, payment, "amount_refunded", "amount_owed") == (amount, amount)
    assert shop.cases() == ["refund_returned"]
    shop.post(f"/refunds/{made['id']}/reissue").raise_for_status()
    assert shown(shop, payment, "amount_refunded", "amount_owed") == (amount, 0)
    assert_same_balance(shop, stripe)


def test_refunds_in_the_dashboard_are_booked_once_each(shop, stripe, payment, learn):
    for amount in (4000, 6000):
        stripe.refunds.in_dashboard(payment["provider_charge_id"], amount)
    learn()
    shop.act(payment, "sync")

    assert shown(shop, payment, "state", "net") == ("refunded", 0)
    assert sorted(movements(shop, payment)[1:]) == [("refund", 4000), ("refund", 6000)]
    assert shop.cases() == []
    assert_same_balance(shop, stripe)


@pytest.mark.parametrize(
    ("statuses", "figures"),
    [
        (["needs_response", "under_review"], (3000, 0, 10000)),
        (["needs_response", "won"], (0, 0, 10000)),
        (["needs_response", "lost", "won"], (0, 0, 10000)),
        (["lost"], (0, 3000, 7000)),
        (["warning_needs_response", "warning_closed"], (0, 0, 10000)),
        (["warning_under_review", "needs_response", "lost"], (0, 3000, 7000)),
    ],
)
def test_a_dispute_leaves_our_books_equal_to_stripes(
    shop, stripe, payment, learn, statuses, figures
):
    dispute = stripe.disputes.open(payment["provider_charge_id"], 3000, statuses[0])
    learn()
    for status in statuses[1:]:
        stripe.disputes.move(dispute["id"], status)
        learn()

    assert (shown(shop, payment, *FIGURES), shop.cases()) == (figures, [])
    assert_same_balance(shop, stripe)


def test_a_whole_history_learned_at_once_leaves_the_same_books(shop, stripe, payment, learn):
    intent_id = payment["provider_charge_id"]
    stripe.disputes.fee_returned_on_a_win = 1500
    stripe.refunds.in_dashboard(intent_id, 1000)
    overturned = stripe.disputes.open(intent_id, 2000)
    for status in ("lost", "won"):
        stripe.disputes.move(overturned["id"], status)
    stripe.disputes.move(stripe.disputes.open(intent_id, 12000)["id"], "lost")
    learn()

    assert shown(shop, payment, *FIGURES) == (0, 12000, -3000)
    assert_same_balance(shop, stripe)


def test_a_dispute_fee_that_is_given_back_is_booked_back(shop, stripe, payment, learn):
    stripe.disputes.fee_returned_on_a_win = 1500
    dispute = stripe.disputes.open(payment["provider_charge_id"])
    learn()
    stripe.disputes.move(dispute["id"], "won")
    learn()

    assert_same_balance(shop, stripe)


def test_a_refund_or_dispute_in_a_new_status_opens_a_case_and_is_not_booked(shop, stripe, payment):
    stripe.refunds.first_status = "in_orbit"
    assert refund(shop, payment, 3000).json()["state"] == "pending"
    stripe.disputes.open(payment["provider_charge_id"], 2000, "in_arbitration")
    shop.deliver()

    summaries = " ".join(case["summary"] for case in shop.items("/cases"))
    assert ("in_orbit" in summaries, "in_arbitration" in summaries) == (True, True)
    assert movements(shop, payment) == [("capture", 10000)]


def test_an_event_in_another_api_version_is_not_taken_at_its_word(shop, stripe):
    payment = shop.pay(payment_method=PENDS)
    stripe.intents.settle(payment["provider_charge_id"])
    event = stripe.new_events()[-1] | {"api_version": "2017-08-15"}
    event["data"]["object"]["amount_received"] = 1

    assert shop.deliver([event]) == ["applied"]
    assert shown(shop, payment, "amount_captured") == (1000,)


@pytest.mark.parametrize("name", ["refund.list", "dispute.list"])
@pytest.mark.parametrize(
    "planned",
    [
        (faults.healthy, faults.bad_gateway),
        (faults.healthy, faults.dropped),
        (faults.altered(data=[], has_more=True),),
    ],
)
def test_a_listing_that_breaks_off_is_no_answer(shop, stripe, payment, name, planned):
    intent_id, provider = payment["provider_charge_id"], shop.provider()
    for act in [stripe.refunds.in_dashboard] * 2 + [stripe.disputes.open] * 2:
        act(intent_id, 100)
    stripe.books.largest_page = 1
    assert len(shop.run(provider.look_up(payment["id"], (intent_id,))).observations) == 5

    stripe.fail(name, *planned)

    assert not isinstance(shop.run(provider.look_up(payment["id"], (intent_id,))), Done)


def as_live(event):
    event["livemode"] = event["data"]["object"]["livemode"] = True


def from_another_account(event):
    event["account"] = "acct_connected"


def about_a_stranger(event):
    event["data"]["object"].update(id="pi_stranger", metadata={})


@pytest.mark.parametrize("alter", [as_live, from_another_account, about_a_stranger])
def test_an_event_that_is_not_for_us_changes_nothing(shop, stripe, alter):
    payment = shop.pay(payment_method=PENDS)
    stripe.intents.settle(payment["provider_charge_id"])
    genuine = stripe.new_events()[-1]
    foreign = deepcopy(genuine) | {"id": "evt_foreign"}
    alter(foreign)

    assert shop.deliver([foreign])[0] in ("unknown_payment", "unhandled_type")
    assert (shop.reload(payment), shop.cases()) == (payment, [])
    assert shop.deliver([genuine, genuine]) == ["applied", "duplicate"]


def test_all_that_another_integration_does_on_the_account_is_set_aside(shop, stripe):
    terms = {"amount": 9000, "currency": "usd", "payment_method": "pm_card_visa"}
    intent = stripe.intents.create({**terms, "confirm": True, "off_session": True})
    stripe.refunds.in_dashboard(intent["id"], 100)
    stripe.disputes.open(intent["id"], 100)

    assert set(shop.deliver()) <= {"unknown_payment", "unhandled_type"}
    assert (shop.balances(), shop.cases()) == ({}, [])


def test_no_secret_reaches_a_log_an_audit_entry_an_event_or_an_error(shop, stripe, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    with capture_logs() as logs:
        stripe.fail("intent.create", faults.unauthorized)
        payments = [shop.pay(), shop.pay(payment_method=DECLINES)]
        stripe.fail("intent.confirm", faults.altered(status="requires_telepathy"))
        stripe.fail("intent.confirm", faults.altered(amount="many"))
        payments += [shop.pay(), shop.pay(), shop.pay(payment_method=CHALLENGES)]
        payments += [shop.pay(payment_method=CHALLENGES, return_url="https://shop.invalid/")]
        shop.deliver()
        stripe.fail("intent.retrieve", faults.unauthorized, times=ALWAYS)
        responses = [shop.post(f"/payments/{payments[-1]['id']}/{v}") for v in ("sync", "capture")]
        shop.jump(DAY)

    places = {
        "errors": [response.text for response in responses if response.is_error],
        "audit": [shop.items(f"/payments/{payment['id']}/events") for payment in payments],
        "events": shop.items("/events"),
        "cases": shop.items("/cases"),
        "logs": [logs, caplog.text, *capfd.readouterr()],
    }
    secrets = [stripe.api_key, stripe.webhook_secret]
    secrets += [intent["client_secret"] for intent in stripe.books.all("payment_intent")]
    texts = {name: json.dumps(found, default=repr) for name, found in places.items()}
    assert [name for name, text in texts.items() if any(each in text for each in secrets)] == []
    assert all(places[name] for name in ("errors", "audit", "events"))
