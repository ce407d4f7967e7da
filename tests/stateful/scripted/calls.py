"""Scenes of calls that go wrong: when each is sent again, given up, fenced or written off."""

from dataclasses import replace

from sqlalchemy import select

from payonce.db.schema import webhook_events
from payonce_model.core.calls import ChargeSeen, Done, NextAction, NotProcessed, RefundSeen
from payonce_model.lifecycles.refund import RefundState
from payonce_spec import provider
from payonce_spec.provider import Verdict
from tests.stateful.scripted.charges import CREATED, PAID, PENDING, conclude, first_calls
from tests.stateful.scripted.provider import obscured
from tests.stateful.scripted.story import BOTH, DAY, HOUR, MINUTE, Between, Saying, scene

LOST, REFUSED = "error_before_effect", "not_processed"
UNAVAILABLE = "provider_unavailable"
# Long enough for each of the three retries of a call whose outcome is unknown.
RETRIES = (1.5, 1.5, 1.5)
STUCK = "stuck_operation"


def _use_up_attempts(s, command, **body):
    """In 4.5 s, while the provider answers nothing."""
    s.pay(LOST) if command == "pay" else s.ask(command, LOST, **body)
    return s.wait(*RETRIES, sends=LOST, look_ups=REFUSED)


@scene(*BOTH)
def what_a_call_carries(s):
    given = {"reference": "order-1", "description": "Tea", "metadata": {"cart": "7"}}
    sent = {
        "sent_reference": "order-1",
        "sent_description": "Tea",
        "sent_metadata": (("cart", "7"),),
    }
    s.answer(NotProcessed("400", rejection="invalid_method")).pay(**given)
    s.then(calls=first_calls(s).split()[0], state="failed", failure_reason="invalid_method", **sent)
    s.pay(capture="manual", return_url="https://shop.invalid/back", **given)
    s.ask("capture", amount=80).then(
        calls="capture",
        state="succeeded",
        posted="capture:80 fee:2",
        trail="requested attempt_started transition",
        sent_key=f"{s.id}:capture:{1 + s.is_two_step}",
        sent_reference=None,
        sent_return_url="https://shop.invalid/back",
    )
    s.ask("refund", amount=1, reason="goodwill")
    s.then(
        calls="refund",
        state="partially_refunded",
        posted="refund:1",
        sent_refund_reason="goodwill",
        refund_reason="goodwill",
        events="refund.created payment.updated refund.succeeded payment.partially_refunded",
    )


@scene()
def refusals_are_retried_after_a_pause(s):
    s.answer(*[NotProcessed("429", retry_after=10_000)] * 4).pay()
    s.then(calls="charge", state="processing", due=Between(10, 10.1))
    s.wait(9.9).then(shown=None)
    for most in (0.2, 0.4):
        s.wait(s.seconds_until_due()).then(calls="charge", due=Between(10, 10 + most))
    s.wait(11).then(calls="charge", state="failed", failure_reason=UNAVAILABLE, due=None)


@scene()
def unknown_is_looked_up_before_each_resend(s):
    s.pay(LOST).then(calls="charge", state="processing", shown="processing", due=1)
    s.wait(1).then(calls="look_up", due=Between(0, 0.1))
    s.wait(0.1, sends=LOST).then(calls="charge", due=Between(1, 1.2))
    # Further bad luck is no news, so the look-ups go on doubling.
    s.wait(1.2, sends=LOST).then(calls="charge", due=0.7)
    s.wait(1.5, sends=LOST).then(
        calls="look_up charge cancel", pending_action="cancel", sent_provenance=None
    )
    s.wait(5).then(calls="look_up cancel", state="failed", failure_reason=UNAVAILABLE, due=None)


@scene()
def provider_goes_silent(s):
    s.pay("request_lost").then(calls="charge", state="processing", due=4)
    s.wait(1.9).then(trail="")
    s.wait(0.1).then(trail="attempt_unknown", due=1)
    s.wait(1, look_ups="request_lost").then(calls="look_up")
    s.wait(2).then(calls="look_up charge", state="succeeded", posted=PAID)


@scene()
def sender_dies(s):
    s.pay("reply_lost").crash("A")
    s.wait(3.999).then()
    s.wait(0.001).then(trail="attempt_unknown", due=1)
    s.wait(1).then(calls="look_up", state="succeeded", posted=PAID, due=None)


@scene()
def client_waits_only_so_long(s):
    """For an attempt's deadline and the longest pauses between attempts."""
    s.answer(NotProcessed("429", retry_after=10_000)).pay().wait(4.7)
    s.expect("its answer", {"told": None}, {"told": s.sent.told})
    s.wait(0.1)
    s.expect("its answer", {"state": "processing"}, {"state": s.sent.told and s.sent.told.state})


@scene()
def client_hears_as_soon_as_there_is_an_outcome(s):
    """Its request makes the next attempt itself, and looks every 50 ms at what others have done."""
    waiting = s.answer(NotProcessed("429", retry_after=10_000)).pay().sent
    s.ask("cancel").wait(0.05)
    s.expect("its answer", {"state": "canceled"}, {"state": waiting.told and waiting.told.state})
    s.answer(NotProcessed("503", retry_after=100)).pay().wait(s.seconds_until_due() - 0.002)
    s.advance(0.002)
    s.open_all()
    s.expect("its answer", {"state": "succeeded"}, {"state": s.sent.told and s.sent.told.state})


@scene()
def worker_claims_what_is_due(s):
    """So that other workers leave it alone for five seconds."""
    s.pay(capture="manual").advance(1)
    s.poll("A")
    s.expect("its row", {"due": 5}, {"due": s.seconds_until_due()})


@scene()
def request_is_cut_short(s):
    first = s.pay("reply_lost").sent
    s.crash("A")
    s.advance(4.799)
    s.send_again(first).then(told="request_in_progress", names=s.id)
    s.advance(0.001)
    s.send_again(first).then(shown="processing", names=s.id)


@scene()
def answer_comes_after_its_deadline(s):
    """By then it has counted as unknown, and says nothing of the attempt that is out now."""
    for pauses in ((5,), (5, 1, 0.1)):
        s.pay(capture="manual").answer(NotProcessed("400", rejection="expired"))
        with s.stalled_after_a_call(s.ask, "capture"):
            s.wait(*pauses, sends="request_lost")
        s.then(calls="look_up", pending_action="capture", failure_reason=None, trail="")
        s.wait(2, 2)


@scene()
def payment_moves_during_a_look_up(s):
    """Its answer may be older than that, so the doubt waits for another."""
    s.pay("deferred")
    with s.stalled_after_a_call(s.hear, s.charge, charge_id="ch_other", status=PENDING):
        conclude(s, Verdict.APPROVE).hear(s.charge)
    s.then(told="conflict", calls="look_up", cases="stray_charge")


@scene()
def reply_settles_nothing(s):
    s.pay(capture="manual").answer(Done((s.charge,))).ask("capture")
    s.then(
        calls="capture", trail="requested attempt_started attempt_unknown", pending_action="capture"
    )
    s.answer(Done((replace(s.charge, status=PENDING),))).ask("cancel")
    s.then(calls="cancel", reasons=Saying("the reply does not settle it"))
    s.wait(2).then(calls="look_up cancel", state="canceled")
    s.pay().obscure(RefundSeen).ask("refund")
    s.then(calls="refund", cases="unknown_status")
    s.wait(2).then(calls="look_up refund")


@scene()
def resending_ends_on_time(s):
    s.pay().ask("refund", LOST)
    s.wait(15 * MINUTE - 0.001, sends=LOST).then(calls="look_up refund")
    s.wait(2).then(calls="look_up", cases=STUCK, refund_state="pending")
    s.pay(capture="manual").ask("capture", LOST)
    s.wait(15 * MINUTE).then(calls="look_up look_up", cases=STUCK, pending_action="capture")


@scene()
def parked_call_gets_another_attempt(s):
    _use_up_attempts(s.pay(), "refund")
    s.wait(10, 20, look_ups=REFUSED).then(calls="look_up look_up", due=16)
    # The pause is a quarter of that between look-ups.
    s.wait(16).then(calls="look_up", due=8)
    s.wait(8).then(calls="refund", state="refunded", posted="refund:100", due=None)


@scene()
def rejections_are_final(s):
    rejected = NotProcessed("400", rejection="expired")
    s.pay(capture="manual").answer(rejected).ask("capture")
    s.then(calls="capture look_up", failure_reason="capture_failed:expired", pending_action=None)
    s.ask("capture").then(calls="capture", state="succeeded", posted=PAID, failure_reason=None)
    s.answer(rejected).ask("refund")
    s.then(calls="refund look_up", refund_state="failed", refund_failure_reason="expired", due=None)
    s.ask("refund", LOST).answer(rejected)
    s.wait(2).then(calls="look_up refund look_up", refund_state="pending")


@scene()
def confirm_is_given_up(s):
    """The customer's hour stands, and a look-up says again what they must do."""
    _use_up_attempts(s.pay("challenged"), "confirm")
    s.then(calls=Saying("confirm"), trail=Saying("operation_abandoned"), failure_reason=None)
    s.sync().then(calls="look_up", state="requires_action")
    s.answer(NotProcessed("400", rejection="no")).ask("confirm")
    s.then(calls="confirm", state="processing")


@scene()
def capture_is_given_up_during_a_cancel(s):
    s.pay(capture="manual").ask("capture", "request_lost")
    s.ask("cancel", LOST).then(calls="cancel", pending_action="cancel")
    s.wait(2, sends=LOST, look_ups=REFUSED)
    s.then(calls=Saying("cancel"), failure_reason=None, pending_action="cancel")
    s.wait(5).then(calls="look_up cancel", state="canceled", failure_reason="canceled_by_merchant")


@scene()
def capture_wins_against_its_cancel(s):
    s.pay(capture="manual").ask("capture", "error_after_effect")
    s.ask("cancel").then(
        calls="cancel", state="succeeded", posted=PAID, pending_action=None, due=None
    )


@scene(*BOTH)
def canceled_before_anything_arrived(s):
    s.answer(NotProcessed("503", retry_after=1000)).pay()
    s.ask("cancel").then(state="canceled", trail="requested transition", due=None)
    s.wait(2).then()


@scene("two_step")
def first_step_is_unknown(s):
    """It moves no money, so it needs no fence, and its charge is found by a look-up."""
    s.answer(*[NotProcessed("503")] * 4).pay()
    s.wait(1, 1, 1).then(calls="create create create", state="failed", failure_reason=UNAVAILABLE)
    s.obscure(ChargeSeen).pay().then(calls="create", state="processing", cases="unknown_status")
    s.tell_the_truth().wait(1)
    s.then(calls="look_up charge", cases="", state="succeeded", posted=PAID, due=None)
    s.pay(LOST).hear(s.charge, status=CREATED).then(told="no_op")


@scene()
def cancel_is_stuck(s):
    _use_up_attempts(s.pay(capture="manual"), "cancel")
    s.ask("cancel", look_ups=REFUSED).then(trail="requested")
    s.wait(15 * MINUTE - 5.5, look_ups=REFUSED).then(calls="look_up", due=1)
    s.wait(1, sends=REFUSED).then(calls="cancel", cases=STUCK, sent_key=f"{s.id}:cancel:2")
    s.wait(1).then(calls="cancel", cases="", state="canceled", due=None)


@scene("two_step")
def bank_will_not_let_go(s):
    s.pay("deferred").ask("cancel")
    trail = "requested fence_started attempt_started attempt_not_processed"
    s.then(calls="cancel", shown="processing", pending_action="cancel", trail=trail)
    s.wait(5).then(calls="look_up", trail="")
    s.wait(14 * DAY - 6).then(calls="look_up", due=1)
    s.wait(1).then(cases=STUCK, case_subject=s.id)
    s.hear(s.charge, charge_id="ch_other").resolve("stray_charge")
    s.wait(14 * DAY).then(calls="look_up", trail="")
    s.resolve(STUCK).then(calls="look_up", cases="")
    s.wait(14 * DAY - 1).then(calls="look_up", due=1)
    s.wait(1).then(cases=STUCK)
    s.hear(s.charge, charge_id="ch_other").then(told="conflict", calls="look_up")
    conclude(s, Verdict.CHALLENGE).hear(s.charge)
    s.then(told="applied", calls="cancel", state="canceled", cases="", due=None)


@scene(*BOTH)
def pending_for_too_long(s):
    s.pay("deferred").wait(14 * DAY - 1).then(calls="look_up", due=1)
    s.wait(1)
    if not s.is_two_step:
        s.then(calls="cancel", state="failed", failure_reason="pending_too_long")
        return
    s.then(calls="cancel", cases=STUCK, pending_action="cancel")
    conclude(s, Verdict.APPROVE).hear(s.charge)
    s.then(told="applied", state="succeeded", posted=PAID, cases="", pending_action=None, due=None)


@scene("two_step")
def charge_moves_while_it_is_fenced(s):
    s.pay("challenged", capture="manual").ask("cancel", LOST)
    conclude(s, Verdict.DEFER).hear(s.charge).then(told="applied", state="processing")
    s.wait(2).then(calls="look_up cancel")
    conclude(s, Verdict.APPROVE).hear(s.charge)
    s.then(told="applied", calls="cancel", state="canceled", failure_reason="canceled_by_merchant")


def _until_the_key_has_expired(s):
    """A day after the last moment at which an attempt could leave, and only if a person says so."""
    s.wait(15 * MINUTE, look_ups=REFUSED).then(calls=Saying("look_up"), cases=STUCK)
    s.resolve(STUCK).then(calls="look_up", cases="")
    s.wait(DAY - 0.501).then(calls="look_up")
    s.advance(0.001)
    return s


@scene()
def refund_is_written_off(s):
    _until_the_key_has_expired(_use_up_attempts(s.pay(), "refund", amount=40))
    s.obscure(ChargeSeen).sync().then(
        calls="look_up", cases="unknown_status", refund_state="pending"
    )
    s.resolve("unknown_status").then(calls="look_up", cases="unknown_status")
    s.tell_the_truth().sync()
    s.then(
        calls="look_up",
        cases="",
        refund_failure_reason="written_off",
        amount_refundable=100,
        due=None,
    )
    late = RefundSeen(
        s.id,
        s.charge.charge_id,
        "re_late",
        s.view["latest_refund"]["id"],
        RefundState.PENDING,
        40,
        "USD",
    )
    s.also_list(late).hear(late).then(told="conflict", calls="look_up", cases="contradiction")
    s.also_list(replace(late, status=RefundState.FAILED)).sync()
    s.then(calls="look_up", refund_provider_refund_id="re_late", events="refund.updated")


@scene()
def refund_for_another_amount_is_not_written_off(s):
    s.pay().ask("refund", amount=10)
    _until_the_key_has_expired(_use_up_attempts(s, "refund", amount=40))
    theirs = replace(s.refund, provider_refund_id="re_41", amount=41)
    s.also_list(replace(theirs, refund_id=s.view["latest_refund"]["id"])).sync()
    s.then(
        calls="look_up look_up",
        cases="amount_mismatch",
        posted="suspense_out:41",
        refund_state="pending",
    )
    s.tell_the_truth().sync().then(calls="look_up", refund_state="failed")


@scene()
def capture_is_written_off(s):
    _until_the_key_has_expired(_use_up_attempts(s.pay(capture="manual"), "capture"))
    s.sync().then(calls="look_up", failure_reason="capture_failed:written_off", pending_action=None)
    _use_up_attempts(s, "capture").wait(15 * MINUTE).then(calls="look_up", cases=STUCK)
    s.wait(2 * DAY).then(calls="look_up", pending_action="capture")


@scene()
def charge_is_written_off(s):
    _use_up_attempts(s, "pay").wait(*RETRIES, 16 * MINUTE, sends=LOST, look_ups=REFUSED)
    s.resolve(STUCK, LOST, REFUSED)
    s.wait(2 * DAY, sends=LOST, look_ups=REFUSED)
    stray = ChargeSeen("pay_other", "ch_other", PENDING, 100, "USD")
    s.also_list(replace(obscured(stray), payment_id=s.id)).sync(LOST)
    s.then(calls=Saying("look_up"), cases="unknown_status")
    s.tell_the_truth().sync(LOST)
    s.then(
        calls="look_up",
        state="failed",
        failure_reason=UNAVAILABLE,
        reasons=Saying("its key has expired"),
    )


@scene()
def account_is_at_fault(s):
    s.answer(*[NotProcessed("401", is_account_fault=True)] * 4).pay().wait(1, 1, 1)
    s.then(calls="charge charge charge", state="failed", failure_reason=UNAVAILABLE)
    kinds = [case["kind"] for case in s.items("/cases")]
    s.expect("cases", {"kinds": ["provider_account"]}, {"kinds": kinds})


@scene()
def look_ups_slow_down_to_six_hours(s):
    s.pay(capture="manual")
    for step in range(1, 17):
        s.wait(s.seconds_until_due()).then(calls="look_up", due=min(2**step, 6 * HOUR))
    s.ask("capture", LOST).then(calls="capture", due=1)


@scene("two_step")
def charge_that_has_a_name_is_not_written_off(s):
    """Only its fence ends it."""
    _use_up_attempts(s, "pay").wait(*RETRIES, 16 * MINUTE, sends=LOST, look_ups=REFUSED)
    s.resolve(STUCK, LOST, REFUSED).wait(2 * DAY, sends=LOST, look_ups=REFUSED)
    s.conceal(ChargeSeen).sync(LOST).then(calls="look_up", pending_action="cancel")


@scene()
def nothing_leaves_at_its_deadline(s):
    s.pay(capture="manual").request("A", "capture", f"/payments/{s.id}/capture", {}, "a", s.id)
    while s.gates.waiting[0].kind != "committed":
        s.open_gate(0)
    s.wait(4).then(calls="look_up", trail="attempt_not_processed")


@scene()
def refusal_is_kept_for_exactly_a_day(s):
    refused = s.pay(capture="manual").ask("refund").then(told="illegal_transition").sent
    s.ask("capture").advance(DAY - 0.001)
    s.send_again(refused).then(told="illegal_transition").advance(0.001)
    s.send_again(refused).then(calls="refund", state="refunded", posted="refund:100")


@scene()
def attempts_leave_the_window(s):
    """Three in ten minutes are allowed. A renewal is none of them. Yen have no amount limit."""
    for _ in range(3):
        s.pay(customer_id="ada", currency="JPY")
    paid = {"calls": "charge", "state": "succeeded", "posted": PAID}
    s.pay(customer_id="ada", off_session=True, provider_customer_id="cus_theirs").then(**paid)
    s.advance(10 * MINUTE - 0.001)
    s.pay(customer_id="ada").then(state="failed", failure_reason="risk_declined:velocity")
    s.advance(0.001)
    s.pay(customer_id="ada").then(**paid)


# The inbox.


def _expect_kept(s, seconds):
    due = s.seconds_until_due(webhook_events, s.event_id)
    s.expect("a kept event", {"due": seconds}, {"due": due})


@scene()
def unmatched_event_is_kept_for_an_hour(s):
    s.pay().hear(s.charge, payment_id="pay_nobodys").then(told="unknown_payment")
    _expect_kept(s, None)
    s.hear(s.charge, payment_id=None, charge_id="ch_nobodys").then(told="unknown_payment")
    _expect_kept(s, MINUTE)
    s.hear(s.charge, payment_id=None, charge_id="ch_nobodys", again=True).then(told="duplicate")
    for pause, next_pause in ((1, 1), (1, 2), (2, 4), (55, 59), (59, None)):
        s.wait(pause * MINUTE).then()
        _expect_kept(s, next_pause and next_pause * MINUTE)
    s.hear(s.charge, payment_id=None, again=True).then(told="duplicate", trail="")
    s.hear(s.charge, payment_id=None, charge_id="ch_nobodys").wait(HOUR)
    _expect_kept(s, None)


@scene()
def inbox_keeps_no_secret_and_times_only_our_events(s):
    secret = NextAction("three_d_secure", client_secret="secret_1")
    s.pay().hear(s.charge, payment_id=None, charge_id="ch_nobodys", next_action=secret)
    s.hear(s.charge)
    rows = s.run(s.database.query(select(webhook_events).order_by(webhook_events.c.id)))
    found = [("secret_1" in (row["report"] or ""), row["provider_created_at"]) for row in rows]
    s.expect("the inbox", {"rows": [(False, None), (False, s.loop.now())]}, {"rows": found})


@scene()
def unmatched_event_finds_its_payment(s):
    s.pay("error_after_effect").happen(s.charge, provider.open_dispute, 30)
    s.hear(s.dispute, payment_id=None).then(told="unknown_payment")
    s.conceal(type(s.dispute)).sync().tell_the_truth()
    s.hear(s.dispute, payment_id=None, again=True)
    s.then(told="applied", calls="look_up", posted="dispute_opened:30 fee:1500")
    _expect_kept(s, None)


@scene()
def unread_event_is_kept_for_three_days(s):
    s.pay().happen(s.charge, provider.refund_directly, 30)
    s.network.can_be_read = False
    s.hear(s.refund).then(told="unavailable")
    for pause, next_pause in ((1, 1), (9, 10), (3 * 24 * 60 - 10, None)):
        s.wait(pause * MINUTE).then()
        _expect_kept(s, next_pause and next_pause * MINUTE)
    s.hear(s.refund).then(told="unavailable")
    s.network.can_be_read = True
    s.wait(MINUTE).then(calls="look_up", state="partially_refunded", posted="refund:30")
    s.network.can_be_read = False
    s.hear(s.refund, again=True).then(told="unavailable")
    _expect_kept(s, None)
    s.network.can_be_read = True
    s.hear(None).then(told="unhandled_type")
