"""What may be refunded, and what each word about a refund posts."""

import pytest

from payonce_model.core.calls import LookUp, NotProcessed
from payonce_model.core.time import DAY, HOUR, MINUTE
from payonce_model.payments import commands
from payonce_model.payments.inputs import Reissue, RequestRefund
from payonce_model.payments.schedule import due_at
from tests.support.story import PAID, Story, charge, dispute, moved, refund, refunding


@pytest.mark.parametrize(("asked", "sent"), [(1, 1), (700, 700), (None, 700)])
@pytest.mark.parametrize("first", ["pending", "succeeded", "returned"])
def test_what_is_left_can_be_refunded_and_no_more(first, asked, sent):
    story = refunding(first)
    assert story.refusal(RequestRefund("ref_2", 701)) == "refund_exceeds_payment"
    assert story.refusal(RequestRefund("ref_2", 0)) == "refund_exceeds_payment"

    story.take(RequestRefund("ref_2", asked))
    assert (story.sent[-1].key, story.sent[-1].amount) == ("ref_2", sent)
    assert story.events == ["refund.created", "payment.updated"]
    assert story.trail == ["created", "attempt_started"]
    assert story.payment.amount_refundable == 700 - sent


def test_each_refusal_of_a_refund_has_its_own_code(monkeypatch):
    refunded, disputed = refunding("succeeded", amount=1000), Story(PAID)
    disputed.look_up(PAID, dispute("open"))
    assert Story().refusal(RequestRefund("ref_2", 1)) == "illegal_transition"
    assert refunded.refusal(RequestRefund("ref_2")) == "illegal_transition"
    assert refunded.refusal(RequestRefund("ref_2", 1)) == "refund_exceeds_payment"
    assert disputed.refusal(RequestRefund("ref_2", 1)) == "payment_disputed"

    monkeypatch.setattr(commands, "MAX_REFUNDS", 1)
    assert refunding("succeeded").refusal(RequestRefund("ref_2", 1)) == "too_many_refunds"
    assert refunding("returned").refusal(Reissue("ref_2", "ref_1")) == "too_many_refunds"


OUT, BACK = ("refund", 300), ("refund_returned", 300)


@pytest.mark.parametrize(
    ("first", "then", "outcome", "state", "postings"),
    [
        ("pending", "pending", "no_op", "pending", []),
        ("pending", "succeeded", "applied", "succeeded", [OUT]),
        ("pending", "failed", "applied", "failed", []),
        ("pending", "returned", "applied", "returned", [OUT, BACK]),
        ("succeeded", "pending", "ignored_out_of_order", "succeeded", [OUT]),
        ("succeeded", "succeeded", "no_op", "succeeded", [OUT]),
        ("succeeded", "returned", "applied", "returned", [OUT, BACK]),
        ("returned", "succeeded", "ignored_out_of_order", "returned", [OUT, BACK]),
        ("returned", "failed", "no_op", "returned", [OUT, BACK]),
        ("failed", "failed", "no_op", "failed", []),
    ],
)
def test_news_of_a_refund(first, then, outcome, state, postings):
    story = refunding(first)

    assert story.notify(refund(then)) == outcome
    assert (story.payment.refunds[0].state, moved(story)) == (state, postings)
    assert ("transition_ignored" in story.trail) == (outcome == "ignored_out_of_order")
    assert story.open_cases == ["refund_returned"] * (state == "returned")
    assert (due_at(story.payment) is None) == (state != "pending")


@pytest.mark.parametrize(
    ("status", "events"),
    [
        ("pending", ["refund.updated"]),
        ("succeeded", ["refund.succeeded", "payment.partially_refunded"]),
        ("failed", ["refund.failed", "payment.updated"]),
    ],
)
def test_the_merchant_hears_once_of_the_reply(status, events):
    assert refunding(status).events == events


@pytest.mark.parametrize(("given", "reason"), [(None, "rejected"), ("closed", "closed")])
def test_a_failed_refund_frees_its_amount_and_prompts_a_look_up(given, reason):
    story = Story(PAID)
    story.take(RequestRefund("ref_1", 300))
    story.answer(refund("failed", failure_reason=given))

    assert story.payment.refunds[0].failure_reason == reason
    assert story.payment.amount_refundable == 1000
    assert isinstance(story.change.call, LookUp)


def test_a_rejected_refund_fails_and_prompts_a_look_up():
    story = Story(PAID)
    story.take(RequestRefund("ref_1", 300))
    story.meet(NotProcessed("400", "too_large"))

    assert (story.payment.refunds[0].failure_reason, story.payment.operations) == ("too_large", ())
    assert story.trail == ["attempt_not_processed", "operation_abandoned", "transition"]
    assert isinstance(story.change.call, LookUp)


@pytest.mark.parametrize(
    ("first", "seen", "kind", "received", "returned"),
    [
        ("pending", refund("succeeded", 301), "amount_mismatch", 0, 301),
        ("pending", refund("returned", 301), "amount_mismatch", 301, 301),
        ("pending", refund("succeeded", currency="EUR"), "amount_mismatch", 0, 300),
        ("succeeded", refund("succeeded", 301), "amount_mismatch", 0, 0),
        ("succeeded", refund("succeeded", 0, 2), "amount_mismatch", 0, 0),
        ("succeeded", refund("succeeded", 701, 2), "contradiction", 0, 701),
        ("failed", refund("succeeded"), "contradiction", 0, 300),
    ],
)
def test_a_refund_that_cannot_be_true_goes_to_suspense(first, seen, kind, received, returned):
    story = refunding(first)
    before = story.payment.refunds
    story.run(0, PAID)

    assert story.notify(seen, PAID, seen) == "conflict"
    assert (story.cases, story.payment.refunds) == ([kind], before)
    held = [(held.received, held.returned) for held in story.payment.suspense]
    assert held == [(received, returned)] * bool(returned)
    assert story.balance("suspense") == received - returned


@pytest.mark.parametrize(("amount", "state"), [(1, "partially_refunded"), (700, "refunded")])
def test_a_refund_made_at_the_provider_is_booked_after_a_look_up(amount, state):
    story, seen = refunding("succeeded"), refund("succeeded", amount, 2, refund_id=None)

    assert story.notify(seen, PAID, seen) == "applied"
    assert (story.payment.state, story.payment.amount_refunded) == (state, 300 + amount)
    assert (story.payment.refunds[1].origin, story.cases) == ("provider", [])
    assert story.events[:2] == ["refund.created", "refund.succeeded"]


def test_a_refund_that_the_provider_made_twice_is_booked_twice_and_is_a_case():
    story = refunding("succeeded")
    story.look_up(PAID, refund("succeeded", provider_refund_id="re_2"))

    assert (moved(story), story.cases) == ([OUT, OUT], ["contradiction"])


def turned_away():
    story = Story(PAID)
    story.take(RequestRefund("ref_1", 300))
    story.meet(NotProcessed("400", "invalid"))
    story.answer(PAID)
    return story


def test_a_refund_that_we_took_not_to_have_arrived_is_a_case_while_it_can_still_be_stopped():
    story = turned_away()

    assert story.notify(refund("pending"), PAID, refund("pending")) == "conflict"
    assert (story.cases, moved(story)) == (["contradiction"], [])
    story.look_up(PAID, refund("succeeded"))
    assert (story.cases, story.balance("suspense")) == (["contradiction"], -300)


def test_a_refund_that_failed_here_and_there_learns_its_providers_id():
    story = turned_away()
    story.look_up(PAID, refund("failed"))

    assert (story.events, story.payment.refunds[0].provider_refund_id) == (
        ["refund.updated"],
        "re_1",
    )
    assert (story.notify(refund("pending")), story.cases) == ("ignored_out_of_order", [])


@pytest.mark.parametrize(
    ("first", "rest"),
    [("succeeded", [("refund", 700)]), ("failed", [("refund", 1000)]), ("pending", [])],
)
def test_refunded_in_full_books_the_rest_unless_a_refund_is_unfinished(first, rest):
    story = refunding(first)
    before = moved(story)
    story.notify(charge("refunded"), PAID)

    assert moved(story) == before + rest


@pytest.mark.parametrize("end", ["succeeded", "failed"])
def test_a_refund_that_stays_pending_is_a_case_each_fortnight_until_it_ends(end):
    story = refunding("pending")
    for earlier in range(2):
        story.now += 14 * DAY - 1
        story.look_up(PAID)
        assert len(story.cases) == earlier
        story.run(2, PAID)
        assert story.open_cases == ["overdue"]
        if not earlier:
            story.resolve()
            story.answer(PAID)

    story.notify(refund(end))
    assert story.open_cases == []


def test_an_unknown_refund_stays_reserved_and_is_a_case_until_the_provider_shows_it():
    story = Story(PAID)
    story.take(RequestRefund("ref_1", 300))
    story.run(14 * MINUTE, PAID)
    assert story.cases == []
    story.run(HOUR, PAID)
    assert {request.key for request in story.sent[1:]} == {"ref_1"}
    assert (story.open_cases, story.payment.amount_refundable) == (["stuck_operation"], 700)

    story.look_up(PAID, refund("succeeded"))
    assert (story.open_cases, moved(story), story.payment.operations) == ([], [OUT], ())


@pytest.mark.parametrize(
    ("is_resolved", "early_by", "listed", "state"),
    [
        (True, 0, [], "failed"),
        (True, 0, [refund("succeeded", 5, 2)], "failed"),
        (True, 1, [], "pending"),
        (False, 0, [], "pending"),
        (True, 0, [refund("succeeded", 301)], "pending"),
    ],
)
def test_a_write_off_needs_a_person_an_expired_key_and_no_trace(
    is_resolved, early_by, listed, state
):
    story = Story(PAID)
    policy = story.policy
    expiry = story.now + policy.resend_window + policy.attempt_span + policy.traits.key_lifetime
    story.take(RequestRefund("ref_1", 300))
    story.run(HOUR, PAID)
    if is_resolved:
        story.resolve()
    story.now = expiry - early_by
    story.look_up(PAID, *listed)

    assert story.payment.refunds[0].state == state


@pytest.mark.parametrize(("listed", "state"), [("succeeded", "succeeded"), ("failed", "returned")])
def test_a_look_up_decides_whether_a_failure_after_a_success_is_old_news(listed, state):
    story = refunding("succeeded")
    story.notify(refund("failed"), PAID, refund(listed))

    assert story.payment.refunds[0].state == state
