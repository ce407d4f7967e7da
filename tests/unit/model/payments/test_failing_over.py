"""When a payment goes on to its next account, and what a restore does to that."""

from dataclasses import replace
from functools import partial

import pytest

from payonce_model.core.calls import (
    CaptureMode,
    ChargeStatus,
    Done,
    ListedCharge,
    MethodDetails,
    NextAction,
    RetryAdvice,
    Unknown,
    Unrecognized,
)
from payonce_model.core.draft import Draft, Work
from payonce_model.core.policy import RiskRules
from payonce_model.core.provenance import Cause
from payonce_model.core.refusals import Invalid
from payonce_model.core.time import DAY, HOUR, MINUTE
from payonce_model.payments import decide as model
from payonce_model.payments.inputs import Answered, Cancel, Notified, Restored, Tick
from payonce_model.payments.rebuilding import rebuild, rebuild_attempt
from payonce_model.payments.records import Fallback, Payment, PaymentParams
from payonce_model.payments.risk import Customer
from tests.support.changes import NOW, POLICY
from tests.support.story import TWO_STEP, charge, refund
from tests.support.two_accounts import (
    BLIND,
    BY_ID,
    CAPTURED,
    HELD,
    OUTAGE,
    WithFallbacks,
    together,
)

MOVED = [("default", "ended"), ("second", "open")]
STAYED = [("default", "ended")]
BROKEN, STOLEN = (charge("declined", failure_reason=r) for r in ("processing_error", "stolen_card"))
BARE = charge("declined", failure_reason="declined")
CHALLENGED = charge("requires_action", next_action=NextAction("redirect"))
FENCED = charge("canceled", charge_id=None)


def opened(*accounts, down=(), terms=(), cause=None):
    draft = Draft({(Customer, "c"): None}, NOW, together(POLICY, POLICY, POLICY))
    draft.down, draft.cause = frozenset(down), cause
    params = PaymentParams(1000, "USD", "c", fallbacks=tuple(map(Fallback, accounts)))
    return draft.finish(model.open_payment(draft, "pay_1", params, terms))


def run_paused(story, decision, account="default"):
    """As while catching up, when nothing is sent and no payment moves on."""
    draft = Draft({(Payment, "pay_1"): story.payment}, story.now, story.policy.at(account))
    draft.paused = frozenset(Work)
    story.changes.append(draft.finish(decision(draft)))


def take_paused(story, input, account="default"):
    run_paused(story, lambda draft: model.decide(draft, "pay_1", input), account)


def fencing():
    """Its charge has gone unanswered, and the cancel that follows is out."""
    story = WithFallbacks(POLICY, POLICY)
    story.now += HOUR
    story.meet(Unknown("timeout"))
    assert story.calls[-1] == ("default", "cancel")
    story.now -= HOUR
    return story


def test_the_next_attempt_starts_afresh_with_its_own_method_and_key():
    story = WithFallbacks(TWO_STEP, TWO_STEP, POLICY)
    story.answer(charge("created"))
    story.answer(replace(BROKEN, method=MethodDetails("card"), advice=RetryAdvice()))

    story.answer(charge("canceled"))

    payment, request = story.payment, story.sent[-1]
    assert (story.route, payment.attempts[0].failure_reason) == (MOVED, "processing_error")
    assert (request.key, request.payment_method) == ("pay_1:second:create:1", "pm_second")
    assert (payment.stop, payment.method, payment.advice, payment.fence_at) == (None,) * 4
    assert (payment.look_up_at, payment.look_up_interval) == (None, 0)
    assert payment.params.provider_account is None
    assert payment.params.fallbacks == (Fallback("third", "pm_third"),)
    assert "failed_over" in story.trail


def test_each_charge_says_what_caused_it_and_which_accounts_are_left():
    cause = Cause("key", "body")
    story = WithFallbacks(POLICY, POLICY, POLICY)
    story.changes = [opened("second", "third", terms=("own",), cause=cause)]

    story.meet(OUTAGE), story.meet(OUTAGE)

    assert [(each.provenance.cause, each.provenance.terms) for each in story.sent] == [
        (cause, ("own", "fallbacks=second+third")),
        (cause, ("own", "fallbacks=third")),
        (cause, ("own",)),
    ]
    assert (story.payment.terms, story.payment.cause) == ((), None)


def test_what_was_kept_for_a_fallback_goes_with_it():
    story = WithFallbacks(POLICY, POLICY)
    story.changes = [opened("second", terms=("own",), cause=Cause("key", "body"))]

    story.answer(CAPTURED)

    payment = story.payment
    assert (payment.params.fallbacks, payment.terms, payment.cause) == ((), (), None)


def test_an_account_that_is_down_is_tried_last():
    change = opened("second", "third", down=["default"])

    assert change.call.account == "second"
    assert [way.provider_account for way in change.result.params.fallbacks] == ["third", "default"]


@pytest.mark.parametrize("accounts", [("default",), ("second", "second")])
def test_no_account_is_tried_twice(accounts):
    with pytest.raises(Invalid):
        opened(*accounts)


def test_a_timeout_moves_on_only_once_the_fence_is_confirmed():
    story = fencing()
    assert story.route == [("default", "open")]

    story.answer(FENCED)

    assert story.route == MOVED


@pytest.mark.parametrize(
    "refusal", [STOLEN, replace(BROKEN, advice=RetryAdvice(needs_customer=True))]
)
def test_what_the_bank_has_refused_is_not_tried_elsewhere(refusal):
    story = WithFallbacks(POLICY, POLICY)

    story.answer(refusal)

    assert (story.payment.state, story.route) == ("failed", STAYED)
    assert story.payment.params.fallbacks == ()


def test_a_charge_that_was_canceled_at_the_provider_is_not_tried_elsewhere():
    story = WithFallbacks(POLICY, POLICY)

    story.answer(charge("canceled"))

    assert (story.payment.state, story.route) == ("canceled", STAYED)


def test_a_decline_counts_even_if_only_the_fence_reveals_it():
    story = fencing()

    story.answer(STOLEN)

    assert (story.payment.state, story.route) == ("failed", STAYED)


def test_a_decline_that_can_be_tried_again_counts_even_after_an_outage():
    story = WithFallbacks(TWO_STEP, POLICY)
    story.answer(charge("created"))
    story.meet(OUTAGE)
    cancel = story.change.call

    story.notify(STOLEN)
    story.take(Answered(cancel, Done((charge("canceled"),))))

    assert (story.payment.state, story.route) == ("failed", STAYED)


@pytest.mark.parametrize(
    ("waited", "off_session", "route"),
    [(15 * MINUTE - 1, False, MOVED), (15 * MINUTE, False, STAYED), (DAY, True, MOVED)],
)
def test_a_customer_who_has_left_is_not_charged_elsewhere(waited, off_session, route):
    story = WithFallbacks(POLICY, POLICY, off_session=off_session)
    call, story.now = story.change.call, story.now + waited

    story.take(Answered(call, Done((BROKEN,))))

    assert story.route == route


def test_a_cancel_rules_out_the_fallback():
    story = fencing()
    cancel = story.change.call

    story.take(Cancel())
    story.take(Answered(cancel, Done((FENCED,))))

    assert (story.payment.is_ended, story.route) == (True, STAYED)


@pytest.mark.parametrize("policy", [POLICY, BY_ID])
@pytest.mark.parametrize("news", [CHALLENGED, HELD])
def test_a_challenge_or_a_hold_rules_out_the_fallback(policy, news):
    story = WithFallbacks(policy, POLICY, capture=CaptureMode.MANUAL)

    story.answer(news)

    assert story.payment.params.fallbacks == ()


def test_a_capture_that_cannot_be_sent_fails_the_payment_where_it_is():
    story = WithFallbacks(BLIND, POLICY)
    story.answer(HELD)

    story.meet(OUTAGE)

    assert (story.payment.state, story.route) == ("failed", STAYED)


@pytest.mark.parametrize("policy", [BY_ID, BLIND])
def test_what_a_person_has_written_off_is_not_tried_elsewhere(policy):
    story = WithFallbacks(policy, POLICY, payment_method="ideal", off_session=True)
    story.run(2 * DAY)

    story.resolve()
    story.run(DAY)

    assert (story.payment.state, story.route) == ("failed", STAYED)


@pytest.mark.parametrize(
    ("word", "route"), [(CAPTURED, STAYED), (refund("succeeded"), STAYED), (BROKEN, MOVED)]
)
def test_unverified_word_that_money_has_moved_rules_out_the_fallback(word, route):
    story = fencing()
    cancel = story.change.call
    story.notify(word)

    story.take(Answered(cancel, Done((FENCED,))))

    assert story.route == route
    assert bool(story.payment.unverified) == (route == STAYED)


def test_what_was_unverified_leaves_no_case_behind_and_no_hold():
    story = WithFallbacks(BY_ID, POLICY, off_session=True)
    story.notify(HELD)
    story.now += HOUR
    take_paused(story, Tick())
    assert story.open_cases == ["unverified_event"]

    story.take(Tick())
    story.answer(replace(CAPTURED, charge_id="pi_2", fee=None))

    assert (story.payment.state, story.open_cases) == ("succeeded", [])
    assert (story.calls[-1], story.sent[-1].charge_id) == (("default", "cancel"), "pi_1")
    assert story.payment.releases[0].is_seen


def test_a_payment_that_a_risk_rule_refuses_makes_no_attempt_to_fail_over_from():
    policy = replace(POLICY, risk=RiskRules({"USD": 999}))

    story = WithFallbacks(policy, policy)

    assert (story.payment.failure_reason, story.calls) == ("risk_declined:amount_limit", [])
    assert (story.route, story.payment.attempts[0].failure_reason) == (STAYED, None)


def test_a_charge_of_another_amount_is_not_tried_elsewhere():
    story, wrong = fencing(), replace(BROKEN, amount=900)

    story.notify(wrong, wrong)

    assert (story.payment.state, story.route) == ("failed", STAYED)


@pytest.mark.parametrize(
    ("answer", "repeat", "fallbacks"),
    [
        (BROKEN, BARE, 1),
        (BROKEN, replace(BARE, charge_id="pi_2"), 0),
        (BROKEN, STOLEN, 0),
        (replace(BROKEN, failure_reason="provider_unavailable"), BARE, 0),
    ],
)
def test_a_technical_refusal_that_is_repeated_without_its_reason_is_no_decline(
    answer, repeat, fallbacks
):
    story = WithFallbacks(BLIND, POLICY, POLICY)
    story.answer(answer)

    story.notify(repeat)

    assert (story.route, len(story.payment.params.fallbacks)) == (MOVED, fallbacks)


def test_a_decline_without_a_reason_counts_even_if_only_the_fence_reveals_it():
    story = fencing()

    story.answer(BARE)

    assert (story.payment.state, story.route) == ("failed", STAYED)


def test_an_attempt_that_was_stuck_takes_its_case_with_it():
    story = WithFallbacks(BLIND, POLICY, payment_method="ideal", off_session=True)
    story.run(DAY)
    assert story.open_cases == ["stuck_operation"]

    story.notify(BROKEN)

    assert (story.route, story.open_cases) == (MOVED, [])


def test_look_ups_that_had_slowed_start_afresh_at_the_next_account():
    story = WithFallbacks(POLICY, POLICY, off_session=True)
    listing = charge("pending"), Unrecognized("pay_1", "pi_1", "re_1", "it is frozen")
    story.answer(*listing)
    story.run(HOUR, *listing)
    story.now = story.payment.look_up_at - 1

    story.notify(BROKEN)

    assert (story.route, story.payment.look_up_at) == (MOVED, story.now + POLICY.first_look_up)


def test_a_listing_that_ends_an_attempt_writes_nothing_off():
    story, pending = WithFallbacks(POLICY, POLICY), charge("pending")
    story.answer(pending)
    story.notify(replace(CAPTURED, charge_id="pi_2"), pending)
    story.resolve()

    story.answer(BROKEN)

    assert story.balance("suspense") == 1000


# After a restore.


def restored(*policies, at="second", **params):
    story = WithFallbacks(*policies, **params)
    take_paused(story, Restored(), at)
    return story


def test_a_payment_that_may_have_paid_at_an_unlisted_fallback_goes_no_further():
    story = restored(TWO_STEP, BLIND)
    first = story.changes[0].call

    story.take(Answered(first, Done((charge("created"),))))
    story.run(DAY)

    assert story.calls == [("default", "create")]
    assert (story.route, story.payment.state) == (MOVED, "processing")
    assert story.open_cases == ["stuck_operation"]


def test_a_charge_that_may_have_left_is_fenced_before_its_fallback_is_held():
    story = WithFallbacks(POLICY, BLIND)
    story.meet(replace(OUTAGE, rejection=None, retry_after=MINUTE))
    take_paused(story, Restored(), "second")

    story.take(Tick())
    assert (story.calls[-1], story.route) == (("default", "cancel"), [("default", "open")])
    story.answer(FENCED)

    assert (story.route, story.open_cases) == (MOVED, ["stuck_operation"])


def test_a_cancel_cannot_undo_a_failover_that_may_have_been_lost():
    story = restored(TWO_STEP, BLIND)
    assert story.payment.is_between_attempts

    story.take(Cancel())

    assert (story.payment.state, story.route) == ("processing", MOVED)


def test_a_capture_at_a_lost_fallback_pays_the_payment():
    story = restored(POLICY, BLIND, POLICY)

    assert story.notify_at("second", CAPTURED) == "applied"

    assert story.route == [("default", "ended"), ("second", "captured")]
    assert (story.cases, story.payment.params.fallbacks) == ([], ())
    assert [each.provider_account for each in story.all("postings")] == ["second"]


def test_a_capture_is_taken_up_only_at_the_fallback_that_may_have_been_used():
    not_restored, not_named = WithFallbacks(POLICY, BLIND), WithFallbacks(POLICY, BLIND, BLIND)
    not_named.changes = [opened("second")]
    take_paused(not_named, Restored(), "second")

    assert not_restored.notify_at("second", CAPTURED) == "conflict"
    assert not_named.notify_at("third", CAPTURED) == "conflict"


def test_word_between_attempts_is_not_for_the_attempt_that_has_ended():
    story = WithFallbacks(BLIND, POLICY)
    take_paused(story, Answered(story.change.call, OUTAGE))

    take_paused(story, Notified(HELD))

    assert (story.payment.charge_status, len(story.payment.releases)) == (None, 1)


def test_a_capture_that_no_look_up_bears_out_is_left_to_a_person():
    story = restored(POLICY, BY_ID)

    story.notify_at("second", CAPTURED)
    story.run(HOUR)

    assert story.payment.is_open
    assert "stuck_operation" in story.open_cases


def test_a_hold_at_a_lost_fallback_is_only_released():
    story = restored(BLIND, BLIND)

    story.notify_at("second", HELD)

    assert (story.route, story.calls[-1]) == ([("default", "open")], ("second", "cancel"))


@pytest.mark.parametrize("capture", CaptureMode)
def test_a_late_hold_does_not_show_that_there_was_no_failover(capture):
    story = restored(BLIND, BLIND, at="default", capture=capture)

    story.notify(HELD)
    story.notify(charge("canceled"))

    assert (story.payment.state, story.route) == ("processing", MOVED)
    assert [kind for _, kind in story.calls] == ["charge", "cancel"]


@pytest.mark.parametrize(
    ("capture", "reason"),
    [(CaptureMode.MANUAL, "lost_in_restore"), (CaptureMode.AUTOMATIC, "provider_unavailable")],
)
def test_a_rebuilt_hold_is_never_captured_if_its_fallback_may_have_paid(capture, reason):
    lost = (Fallback("second", is_lost=True),)
    params = PaymentParams(1000, "USD", "c", capture=capture, fallbacks=lost)
    draft = Draft({}, NOW, together(BY_ID, BLIND))

    payment = rebuild(draft, "pay_1", params, ListedCharge(HELD, NOW))

    assert (payment.state, payment.stop.reason) == ("processing", reason)
    assert draft.call.request.kind == "cancel"


def test_a_challenge_shows_that_there_was_no_failover_only_where_there_is_a_fence():
    fenced, unfenced = restored(POLICY, BLIND), restored(BY_ID, BLIND)

    for story in (fenced, unfenced):
        story.take(Answered(story.changes[0].call, Done((CHALLENGED,))))
    unfenced.notify(STOLEN)

    assert fenced.payment.params.fallbacks == ()
    payment = unfenced.payment
    assert (unfenced.route, payment.state, payment.next_action) == (MOVED, "processing", None)
    assert not payment.awaits_return


def test_a_restore_leaves_alone_what_has_ended_or_names_other_accounts():
    ended, elsewhere = WithFallbacks(BLIND, POLICY), WithFallbacks(POLICY, POLICY, BLIND)
    ended.answer(STOLEN)
    elsewhere.changes = [opened("second")]

    for story, account in ((ended, "default"), (elsewhere, "third")):
        before = story.payment
        story.take_at(account, Restored())
        assert story.payment == before


def test_a_restore_keeps_a_manual_hold_open_for_its_capture():
    story = WithFallbacks(BLIND, POLICY, capture=CaptureMode.MANUAL)
    story.answer(HELD)
    deadline = story.payment.fence_at

    story.take(Restored())

    payment = story.payment
    assert (payment.state, payment.stop, payment.fence_at) == ("authorized", None, deadline)
    assert (payment.may_move_money, payment.charge_status) == (True, ChargeStatus.AUTHORIZED)


def test_a_restore_between_attempts_sends_nothing_to_a_listed_fallback():
    story = WithFallbacks(BLIND, POLICY)
    take_paused(story, Answered(story.change.call, OUTAGE))

    story.take(Restored())

    assert (story.payment.state, story.route) == ("failed", STAYED)


@pytest.mark.parametrize(("later", "left"), [([], []), (["second"], ["second"])])
def test_a_listed_attempt_is_taken_up_with_only_the_accounts_that_could_follow_it(later, left):
    story, listed = WithFallbacks(POLICY, POLICY, POLICY), ListedCharge(charge("pending"), NOW)

    run_paused(story, lambda draft: rebuild_attempt(draft, "pay_1", listed, later), "third")

    ways = story.payment.params.fallbacks
    assert story.route == [("default", "ended"), ("third", "open")]
    assert [way.provider_account for way in ways if way.is_lost] == left
    assert len(ways) == len(left)


def with_a_stray_capture():
    story, pending = WithFallbacks(POLICY, POLICY), charge("pending")
    stray = replace(CAPTURED, charge_id="pi_2")
    story.answer(pending)
    story.notify(stray, pending, stray)
    return story


def test_a_stray_capture_rules_out_the_fallback():
    story = with_a_stray_capture()

    story.notify(BROKEN)

    assert (story.route, story.payment.state) == (STAYED, "failed")


def test_money_in_suspense_stays_at_its_account_when_a_lost_failover_is_taken_up():
    story, listed = with_a_stray_capture(), ListedCharge(charge("pending", charge_id="pi_3"), NOW)

    run_paused(story, lambda draft: rebuild_attempt(draft, "pay_1", listed, []), "second")

    assert story.route == MOVED
    assert [(held.subject, held.account) for held in story.payment.suspense] == [
        ("pi_2", "default")
    ]


def test_money_in_suspense_keeps_its_account_through_a_second_failover():
    story, pending = WithFallbacks(POLICY, POLICY, POLICY), charge("pending")
    stray = replace(CAPTURED, charge_id="pi_2")
    story.answer(pending)
    story.notify(stray, pending, stray)

    for account, charge_id, later in (("second", "pi_3", ["third"]), ("third", "pi_4", [])):
        listed = ListedCharge(charge("pending", charge_id=charge_id), NOW)
        run_paused(story, partial(rebuild_attempt, id="pay_1", listed=listed, later=later), account)

    assert story.payment.account.name == "third"
    assert [held.account for held in story.payment.suspense] == ["default"]
