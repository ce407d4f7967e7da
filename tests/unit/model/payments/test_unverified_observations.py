"""News that contradicts the record: the look-up, the case and the money in suspense."""

from dataclasses import replace

import pytest

from payonce_model.core.calls import Done, Unknown
from payonce_model.core.cases import Resolution
from payonce_model.core.time import MINUTE
from payonce_model.payments.inputs import Answered, Sync
from payonce_model.payments.schedule import due_at
from tests.support.story import PAID, Story, charge, refund

STRAY = charge("captured", charge_id="pi_2")
DECLINED = charge("declined")


@pytest.mark.parametrize(
    ("first", "seen", "kind", "suspense"),
    [
        (PAID, STRAY, "stray_charge", 1000),
        (PAID, replace(STRAY, amount_captured=600, amount_refunded=100), "stray_charge", 500),
        (PAID, charge("refunded", charge_id="pi_2"), "stray_charge", 0),
        (PAID, charge("pending", charge_id="pi_2"), "stray_charge", 0),
        (PAID, charge("captured", amount=999), "amount_mismatch", 0),
        (PAID, charge("captured", amount_captured=999), "amount_mismatch", 0),
        (PAID, charge("canceled"), "contradiction", 0),
        (DECLINED, PAID, "stray_charge", 1000),
        (charge("pending"), charge("captured", amount=999), "amount_mismatch", 999),
        (charge("pending"), charge("captured", amount_captured=999), "amount_mismatch", 999),
        (charge("pending"), charge("captured", currency="EUR"), "amount_mismatch", 1000),
    ],
)
def test_a_contradiction_that_a_look_up_bears_out_is_one_case(first, seen, kind, suspense):
    story = Story(first)
    state = story.payment.state

    assert story.notify(seen, seen) == "conflict"
    assert story.trail == ["case_opened"]
    story.look_up(seen)
    assert (story.payment.state, story.payment.unverified) == (state, ())
    assert (story.cases, story.balance("suspense")) == ([kind], suspense)
    assert (due_at(story.payment) is not None) == bool(suspense)


@pytest.mark.parametrize(
    ("seen", "outcome", "noted"),
    [
        (charge("canceled"), "ignored_out_of_order", ["transition_ignored"]),
        (charge("captured", amount=999), "amount_mismatch", []),
    ],
)
def test_a_contradiction_that_a_look_up_refutes_leaves_only_a_trail(seen, outcome, noted):
    story = Story(PAID)

    assert story.notify(seen, PAID) == outcome
    assert story.trail == [*noted, "doubt_cleared"]
    assert (story.cases, due_at(story.payment)) == ([], None)


@pytest.mark.parametrize(
    ("seen", "listed", "outcome", "state"),
    [
        (PAID, PAID, "applied", "succeeded"),
        (charge("captured", amount=999), PAID, "amount_mismatch", "succeeded"),
        (charge("refunded"), PAID, "applied", "refunded"),
        (charge("refunded"), charge("pending"), "applied", "refunded"),
        (charge("refunded"), DECLINED, "applied", "failed"),
        (charge("refunded"), replace(PAID, payment_id="pay_2"), "no_op", "processing"),
    ],
)
def test_a_webhook_about_a_charge_that_we_do_not_know_is_looked_up(seen, listed, outcome, state):
    story = Story()

    assert story.notify(seen, listed) == outcome
    assert story.payment.state == state


@pytest.mark.parametrize(
    ("first", "outcome"), [(PAID, "ignored_out_of_order"), (DECLINED, "no_op")]
)
def test_another_charge_that_took_nothing_is_no_case(first, outcome):
    story = Story(first)

    assert story.notify(charge("declined", charge_id="pi_2")) == outcome
    assert (story.change.call, story.change.records) == (None, {})


def test_a_refund_of_another_charge_is_not_booked():
    story = Story(PAID)
    story.look_up(PAID, refund("succeeded", charge_id="pi_2"))

    assert story.payment.refunds == ()


def test_a_refund_that_the_provider_does_not_list_is_a_case_without_money():
    story = Story(PAID)

    assert story.notify(refund("succeeded"), PAID) == "conflict"
    assert (story.cases, story.postings[2:]) == (["contradiction"], [])


def test_suspense_follows_a_stray_charge_back_and_old_news_does_not_undo_that():
    story = Story(PAID)
    story.notify(STRAY, PAID, STRAY)
    story.wait()
    assert story.change.call.charge_ids == ("pi_1", "pi_2")

    story.answer(PAID, replace(STRAY, amount_refunded=400))
    for old in (STRAY, replace(STRAY, amount=5), replace(STRAY, amount=5000, currency="EUR")):
        story.look_up(PAID, old)
        assert story.balance("suspense") == 600
    story.notify(replace(STRAY, amount=5000), PAID)
    assert story.balance("suspense") == 600

    story.look_up(PAID, replace(STRAY, amount_refunded=1000))
    assert (story.balance("suspense"), due_at(story.payment)) == (0, None)


def test_money_on_a_webhooks_word_alone_is_replaced_by_what_is_later_listed():
    story = Story(PAID)
    story.notify(STRAY, PAID)
    assert (story.cases, story.balance("suspense")) == (["stray_charge"], 1000)

    story.look_up(PAID, replace(STRAY, amount=700))
    assert story.balance("suspense") == 700


@pytest.mark.parametrize(("listed", "left"), [([], 0), ([STRAY], 1000)])
def test_resolving_a_case_releases_only_money_that_was_never_listed(listed, left):
    story = Story(PAID)
    story.notify(STRAY, PAID, *listed)
    story.look_up(PAID)
    assert story.balance("suspense") == 1000

    story.resolve()
    story.answer(PAID)
    assert (story.balance("suspense"), bool(story.payment.suspense)) == (left, bool(left))
    for case_id in (story.all("cases")[0].id, "case_other"):
        assert story.refusal(Resolution(case_id, "finance", "again")) == "illegal_transition"


def test_money_leaves_suspense_when_the_provider_corrects_itself():
    story, wrong = Story(charge("pending")), charge("captured", amount=999)
    story.notify(wrong, wrong)
    story.look_up(PAID)

    assert (story.payment.state, story.balance("suspense")) == ("succeeded", 0)


@pytest.mark.parametrize(
    ("seen", "state", "sent"),
    [
        (charge("captured", amount=999, amount_captured=999), "processing", "charge"),
        (charge("pending", amount=999), "processing", "cancel"),
        (charge("canceled", amount=999), "failed", "charge"),
        (charge("refunded", amount=9, amount_captured=9, amount_refunded=9), "failed", "charge"),
    ],
)
def test_our_charge_for_another_amount_fails_only_once_it_holds_no_money(seen, state, sent):
    story = Story(seen)
    story.answer(seen)
    payment = story.payment

    assert (payment.state, story.sent[-1].kind, payment.provider_charge_id) == (state, sent, "pi_1")
    assert (payment.failure_reason or payment.stop.reason) == "provider_amount_mismatch"
    assert [operation.kind for operation in payment.operations] == ["cancel"] * (sent == "cancel")


@pytest.mark.parametrize(("listed", "cases"), [("pending", ["stray_charge"]), ("declined", [])])
def test_only_a_dead_charge_explains_away_word_that_an_ended_payment_was_paid(listed, cases):
    story = Story(DECLINED)
    story.notify(PAID, charge(listed))

    assert story.cases == cases


def test_a_doubt_that_no_look_up_answers_is_a_case_until_one_does():
    story = Story(PAID)
    story.notify(charge("canceled"))
    story.meet(Unknown("timeout"))
    assert story.trail == ["look_up_failed"]
    story.notify(charge("canceled"))
    assert (story.trail, len(story.payment.unverified)) == (["webhook_received", "doubt_raised"], 1)

    began = story.now
    while not story.cases:
        story.wait()
    assert (story.now - began, story.open_cases) == (15 * MINUTE, ["unverified_event"])
    story.look_up(PAID)
    assert (story.open_cases, due_at(story.payment)) == ([], None)


def test_a_listing_older_than_the_payments_last_move_settles_no_doubt():
    story = Story(charge("pending"))
    story.notify(STRAY)
    asked = story.change.call
    story.notify(PAID)
    story.take(Answered(asked, Done((charge("pending"),))))

    assert (story.cases, story.change.call.unverified) == ([], (STRAY,))


def test_word_that_an_ended_payment_was_paid_is_a_case_though_the_listing_names_no_payment():
    story = Story(DECLINED)
    story.notify(PAID, charge("pending", payment_id=None))

    assert story.cases == ["stray_charge"]


@pytest.mark.parametrize(
    ("listed", "refunded"),
    [
        (replace(PAID, payment_id=None), 1000),
        (replace(PAID, payment_id="pay_2"), 0),
        (charge("created"), 0),
    ],
)
def test_refunded_in_full_is_believed_only_of_a_charge_that_is_listed_as_ours(listed, refunded):
    story = Story(PAID)
    story.notify(charge("refunded"), listed)

    assert story.payment.amount_refunded == refunded


def test_an_answer_that_is_older_than_a_doubt_neither_settles_it_nor_asks_again():
    story = Story(PAID)
    story.take(Sync())
    older = story.change.call
    story.notify(STRAY)
    story.take(Answered(older, Done((PAID,))))

    assert (len(story.payment.unverified), story.change.call) == (1, None)
