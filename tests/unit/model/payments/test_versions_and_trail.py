"""What every decision records: versions, the audit trail and the risk count."""

from dataclasses import replace

import pytest

from payonce_model.core.calls import MethodDetails
from payonce_model.core.draft import Draft
from payonce_model.core.ledger import Account, Movement, Posting
from payonce_model.core.policy import RiskRules
from payonce_model.core.records import evolve
from payonce_model.core.refusals import illegal
from payonce_model.core.time import MINUTE
from payonce_model.payments.decide import open_payment
from payonce_model.payments.inputs import Cancel, Capture, RequestRefund, Sync
from payonce_model.payments.records import Payment, PaymentParams
from payonce_model.payments.risk import Customer, RecentPayment
from tests.support.changes import NOW, POLICY
from tests.support.story import PAID, Story, charge, dispute, refund


def moves(entries):
    return [(e.type, e.object_id, e.from_state, e.to_state) for e in entries]


def test_each_event_is_the_next_version():
    story = Story()
    story.now += 1
    story.answer(PAID)
    story.take(RequestRefund("ref_1", 300))
    story.now += 1
    story.answer(refund("succeeded"))

    assert [(e.type, e.object.version, e.object.updated_at - NOW) for e in story.all("events")] == [
        ("payment.created", 1, 0),
        ("payment.processing", 2, 0),
        ("payment.succeeded", 3, 1),
        ("refund.created", 1, 1),
        ("payment.updated", 4, 1),
        ("refund.succeeded", 2, 2),
        ("payment.partially_refunded", 5, 2),
    ]
    assert moves(entry for entry in story.all("audit") if entry.to_state) == [
        ("created", "pay_1", None, "created"),
        ("transition", "pay_1", "created", "processing"),
        ("transition", "pay_1", "processing", "succeeded"),
        ("created", "ref_1", None, "pending"),
        ("transition", "ref_1", "pending", "succeeded"),
        ("transition", "pay_1", "succeeded", "partially_refunded"),
    ]


@pytest.mark.parametrize(
    ("refunds", "events"), [(1, ["refund.failed", "payment.updated"]), (2, ["refund.failed"])]
)
def test_a_payment_shows_the_state_of_its_latest_refund_and_of_no_other(refunds, events):
    story = Story(PAID)
    pending = [refund("pending", 300, number) for number in range(1, refunds + 1)]
    # With nothing left to refund, no amount changes when a refund fails.
    story.look_up(PAID, *pending, dispute("lost", 1000))
    story.notify(refund("failed"))

    assert story.events == events


def test_a_listing_that_changes_nothing_writes_nothing():
    story = Story(charge("pending"))
    story.look_up(charge("pending"))

    assert not story.change.records


@pytest.mark.parametrize(
    ("seen", "listing"), [(charge("pending"), []), (charge("canceled"), [PAID])]
)
def test_ignored_news_is_noted_with_the_state_that_stood(seen, listing):
    story = Story(PAID)
    story.notify(seen, *listing)

    assert ("transition_ignored", "pay_1", "succeeded", None) in moves(story.change.audit)


def test_a_sync_and_a_resolution_are_in_the_trail():
    story = Story(PAID)
    story.take(Sync())
    assert (story.trail, story.change.call.deadline_at) == (
        ["requested"],
        NOW + POLICY.attempt_span,
    )

    story.notify(refund("succeeded"), PAID)
    story.resolve()
    assert story.trail == ["case_resolved"]


def test_a_refusal_names_what_is_under_way():
    story = Story(charge("authorized"))
    story.take(Cancel())

    with pytest.raises(Exception, match="is authorized, with a cancel under way, cannot be"):
        story.take(Capture())


@pytest.mark.parametrize(
    ("amount", "ages", "off_session", "reason", "counted"),
    [
        (1000, [0], False, None, 2),
        (1001, [], False, "risk_declined:amount_limit", None),
        (1001, [], True, "risk_declined:amount_limit", None),
        (1000, [0, 10 * MINUTE - 1], False, "risk_declined:velocity", None),
        (1000, [0, 10 * MINUTE], False, None, 2),
        (1000, [0, 0], True, None, None),
    ],
)
def test_risk_rules_count_only_a_customers_own_recent_attempts(
    amount, ages, off_session, reason, counted
):
    customer = Customer("cus", tuple(RecentPayment("pay_0", NOW - age) for age in ages))
    params = PaymentParams(amount, "USD", "cus", off_session=off_session)
    change = opening(params, customer, Story(PAID).payment)

    assert (change.result.failure_reason, change.call is None) == (reason, bool(reason))
    after = change.records.get((Customer, "cus"))
    assert (after and len(after.attempts)) == counted
    if counted:
        assert after.attempts[-1] == RecentPayment("pay_1", NOW)


def opening(params, customer, earlier):
    loaded = {(Customer, "cus"): customer, (Payment, "pay_0"): earlier}
    draft = Draft(loaded, NOW, replace(POLICY, risk=RiskRules({"USD": 1000}, 2)))
    return draft.finish(open_payment(draft, "pay_1", params))


def test_attempts_that_met_an_outage_are_not_held_against_the_customer():
    customer = Customer("cus", (RecentPayment("pay_0", NOW),) * 2)
    failed = evolve(Story().payment, failure_reason="provider_unavailable")

    assert opening(PaymentParams(1, "USD", "cus"), customer, failed).call


def test_a_currency_without_a_limit_passes():
    assert opening(PaymentParams(10**9, "JPY", "cus"), None, None).call


@pytest.mark.parametrize("wrong", [{"amount": 0}, {"destination": Account.PROVIDER}])
def test_a_posting_that_moves_nothing_cannot_be_made(wrong):
    posting = Posting(Movement.FEE, Account.PROVIDER, Account.FEES, 1, "USD", "pay_1", NOW)

    with pytest.raises(ValueError, match="positive amount between two accounts"):
        replace(posting, **wrong)


def test_a_refusal_reads_as_its_detail():
    assert str(illegal("It has ended.")) == "It has ended."


def test_a_misspelt_field_is_an_error():
    with pytest.raises(TypeError, match="lacks"):
        evolve(Story().payment, amount_captrued=1)


def test_each_version_shows_the_method_that_it_had():
    first, last = (MethodDetails("card", last4=digits) for digits in ("0002", "4242"))
    story = Story(charge("requires_action", method=first))
    story.notify(charge("pending"))

    story.notify(replace(PAID, method=last))

    assert story.payment.earlier_methods == ((4, first),)
    shown = [story.payment.as_of(version).method for version in (3, 4, 5)]
    assert shown == [first, first, last]


def test_a_posting_has_the_providers_date_only_for_the_money_that_it_dated():
    story, stray = Story(charge("pending")), charge("captured", charge_id="pi_2")

    story.notify(stray, replace(PAID, occurred_at=10), stray)

    dates = [(each.movement, each.occurred_at) for each in story.all("postings")]
    assert dates == [("capture", 10), ("fee", 10), ("suspense_in", None)]
