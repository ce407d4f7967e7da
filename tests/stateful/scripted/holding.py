"""Scenes at providers that have no fence, so that a charge first holds, or have no look-ups."""

from dataclasses import replace

from payonce_model.core.calls import (
    ChargeSeen,
    Done,
    FailedForNow,
    NotProcessed,
    Received,
    Unknown,
)
from payonce_model.lifecycles.refund import FAILED, PENDING, RETURNED, SUCCEEDED
from payonce_spec import provider
from payonce_spec.provider import Verdict
from tests.stateful.scripted import charges
from tests.stateful.scripted.calls import LOST, REFUSED, RETRIES, STUCK, UNAVAILABLE
from tests.stateful.scripted.charges import (
    AUTHORIZED,
    CANCELED,
    CAPTURED,
    DECLINED,
    PAID,
    WRONG,
    conclude,
)
from tests.stateful.scripted.story import DAY, HOUR, MINUTE, Saying, scene

UNFENCED, BY_WEBHOOK = "unfenced", "by_webhook"
FOR_NOW = "failed_for_now"


@scene(UNFENCED)
def charge_holds_and_is_then_captured(s):
    s.pay().then(calls="charge capture", state="succeeded", posted=PAID, due=None)
    modes = {"capture": s.requests[0].capture}
    s.expect("its charge", {"capture": "manual"}, modes)
    s.hear(s.charge, status=AUTHORIZED).then(told="ignored_out_of_order")
    s.pay("challenged")
    conclude(s, Verdict.APPROVE).hear(s.charge, LOST)
    s.then(told="applied", calls="capture", state="processing", next_action=None)
    s.hear(s.charge).then(told="no_op")
    s.hear(s.charge, status=charges.PENDING).then(told="ignored_out_of_order")
    s.hear(s.charge, status=DECLINED).then(told="ignored_out_of_order", calls="look_up")
    s.wait(2).then(calls=Saying("capture"), state="succeeded", posted=PAID)
    s.network.can_hold = False
    s.pay().then(calls="charge", state="succeeded", posted=PAID, sent_capture="automatic")


@scene(UNFENCED)
def hold_is_released(s):
    s.pay(capture="manual").then(calls="charge", state="authorized")
    s.ask("cancel").then(
        calls="cancel",
        state="canceled",
        trail=Saying("requested release_started transition attempt_started release_ended"),
        reasons=Saying("nothing was captured"),
        sent_key=f"{s.id}:release:0:1",
        due=None,
    )
    s.hear(s.charge).then(told="no_op", trail="webhook_received transition_ignored")
    s.hear(s.charge, status=AUTHORIZED).then(told="no_op")
    s.pay(capture="manual").happen(s.charge, provider.lapse).hear(s.charge)
    s.then(told="applied", calls="look_up", state="canceled", due=None)


@scene(UNFENCED)
def hold_comes_after_we_gave_up(s):
    s.pay("lands_late").wait(*RETRIES, sends=LOST, look_ups=REFUSED)
    s.then(calls=Saying("charge"), state="failed", failure_reason=UNAVAILABLE, due=None)
    s.network.land(0)
    s.hear(s.charge, REFUSED).then(
        told="applied", calls="cancel", reasons=Saying("the hold of"), due=4
    )
    s.hear(s.charge, status=DECLINED).then(told="no_op", due=4)
    s.hear(s.charge, status=charges.PENDING).then(told="ignored_out_of_order", due=4)
    s.wait(4, sends=REFUSED).then(calls="cancel", sent_key=f"{s.id}:release:0:2", due=8)
    s.wait(*[6 * HOUR] * 12, sends=REFUSED).then(calls=Saying("cancel"), due=6 * HOUR)
    s.wait(4 * DAY - 4).then(cases="hold_standing", case_summary=Saying("14 requests"), due=None)
    s.hear(s.charge, status=CANCELED).then(told="no_op", cases="")
    s.hear(s.charge, "ok", charge_id="ch_other").then(
        told="applied", calls="cancel", sent_key=f"{s.id}:release:1:1"
    )
    s.hear(s.charge, charge_id="ch_other", status=CAPTURED)
    s.then(
        told="conflict",
        calls="look_up",
        cases="stray_charge",
        posted="suspense_in:100",
        trail=Saying("release_ended"),
    )


@scene(UNFENCED)
def hold_may_yet_come(s):
    s.pay("challenged").ask("cancel").then(state="canceled", due=None)
    s.pay("deferred").ask("cancel", REFUSED)
    s.then(calls="cancel", state="canceled", reasons=Saying("any hold of"), due=4)
    s.hear(s.charge, status=DECLINED).then(told="no_op", due=None)
    s.hear(s.charge, REFUSED, status=AUTHORIZED).then(told="applied", calls="cancel", due=8)
    s.hear(s.charge, status=CANCELED).then(told="no_op", due=None)
    s.pay("challenged").ask("confirm", LOST, action_result="from the browser")
    s.then(calls="confirm", state="processing", sent_action_result="from the browser")
    s.ask("cancel", REFUSED).then(calls="cancel", state="canceled")
    s.wait(7 * DAY).then(due=None)
    s.pay("challenged").answer(NotProcessed("503", retry_after=1000)).ask("confirm")
    s.ask("cancel").then(state="canceled", due=None)


@scene(UNFENCED)
def second_hold_is_released(s):
    s.pay(capture="manual")
    other = replace(s.charge, charge_id="ch_other")
    s.answer(Done((replace(other, status=CANCELED),))).also_list(other).sync()
    s.then(calls="look_up cancel", sent_charge_id="ch_other", pending_action=None)
    s.also_list(replace(other, payment_id="pay_other", charge_id=s.charge.charge_id + "x"))
    s.sync().then(calls="look_up", trail="requested")
    s.tell_the_truth().ask("capture").happen(s.charge, provider.refund_directly, 10).hear(s.refund)
    s.then(told="applied", calls="look_up", state="partially_refunded", posted="refund:10")


@scene(UNFENCED)
def capture_is_refused(s):
    s.answer(None, NotProcessed("422", rejection="capture_declined")).pay()
    s.then(
        calls="charge capture look_up cancel",
        state="failed",
        failure_reason="capture_declined",
        due=None,
    )
    s.pay(capture="manual").answer(Received()).ask("capture")
    s.then(
        calls="capture", pending_action="capture", trail="requested attempt_started attempt_unknown"
    )
    s.hear(s.charge, failure_reason="refused")
    s.then(told="applied", calls="cancel", state="canceled", failure_reason="refused")
    s.pay(capture="manual").answer(NotProcessed("422", rejection="no")).ask("capture")
    s.then(calls="capture look_up", failure_reason="capture_failed:no")
    s.hear(s.charge, failure_reason="refused").then(told="no_op")


@scene(UNFENCED)
def capture_is_pending(s):
    s.answer(None, Received()).pay().misreport(ChargeSeen, status=charges.PENDING)
    s.wait(14 * DAY - 1).then(calls="look_up", due=1)
    s.wait(1).then(cases=STUCK)
    s.resolve(STUCK).then(calls="look_up", cases="", pending_action="capture")
    s.tell_the_truth().sync().then(calls="look_up")
    s.wait(14 * DAY).then(calls="look_up", cases=STUCK)
    s.resolve(STUCK)
    s.then(calls="look_up cancel", state="failed", cases="", failure_reason="written_off")


@scene(UNFENCED)
def cancel_meets_a_capture_on_its_way(s):
    s.pay(capture="manual").ask("capture", LOST).answer(Unknown("silence")).ask("cancel")
    s.then(calls="cancel", pending_action="cancel", trail=Saying("fence_started"))
    s.wait(HOUR - 1, sends=REFUSED).then(calls="look_up cancel", due=1)
    s.wait(1).then(cases=STUCK)
    s.wait(DAY, sends=REFUSED).resolve(STUCK, REFUSED)
    s.then(calls="look_up", cases="", state="canceled", failure_reason="canceled_by_merchant")


@scene(UNFENCED)
def method_cannot_hold(s):
    s.network.can_hold = False
    s.pay("challenged").ask("cancel").then(pending_action="cancel")
    s.wait(30 * MINUTE)
    conclude(s, Verdict.DEFER).hear(s.charge, REFUSED).then(
        told="applied", calls="cancel", state="processing"
    )
    s.wait(HOUR - 1, sends=REFUSED).then(calls=Saying("look_up"), due=1)
    s.wait(1).then(cases=STUCK)
    s.resolve(STUCK).wait(14 * DAY).then(calls="look_up", cases=STUCK)
    conclude(s, Verdict.APPROVE).hear(s.charge).then(
        told="applied", state="succeeded", posted=PAID, cases=""
    )
    s.pay("deferred", capture="manual").ask("cancel", REFUSED)
    conclude(s, Verdict.APPROVE).hear(s.charge).then(
        told="applied", calls="cancel", state="canceled"
    )
    s.pay("challenged").ask("cancel").hear(s.charge, REFUSED, status=AUTHORIZED)
    s.then(told="applied", calls="cancel", state="processing")


@scene(UNFENCED)
def customer_has_approved(s):
    s.pay("challenged").happen(s.charge, provider.approve, s.network.traits).hear(s.charge)
    s.then(told="applied", calls="confirm capture", state="succeeded", posted=PAID)
    s.hear(s.charge, status=charges.CHALLENGED, is_approved=True).then(told="ignored_out_of_order")
    s.pay("challenged").hear(s.charge, LOST, is_approved=True)
    s.then(told="applied", calls="confirm", state="processing", next_action=None)
    s.hear(s.charge, is_approved=True).then(told="ignored_out_of_order")
    s.network.can_hold = False
    s.pay("challenged").ask("cancel").hear(s.charge, is_approved=True).then(told="applied")


@scene(UNFENCED)
def hold_is_for_another_amount(s):
    s.misreport(ChargeSeen, amount=101).pay()
    s.then(
        calls="charge look_up cancel", cases="amount_mismatch", state="failed", failure_reason=WRONG
    )
    s.misreport(ChargeSeen, amount=101).pay("challenged")
    s.then(calls="charge look_up", cases="amount_mismatch", state="failed")
    s.misreport(ChargeSeen, amount=101, status=CAPTURED, amount_captured=101).pay().ask("cancel")
    s.then(pending_action="cancel")


@scene(f"{UNFENCED} one_step")
def a_hold_rules_out_other_accounts(s):
    fallbacks = [{"provider_account": "second"}]
    s.answer(None, NotProcessed("500", rejection="processing_error")).pay(fallbacks=fallbacks)
    s.then(calls="charge capture look_up cancel", state="failed")
    s.pay(LOST, fallbacks=fallbacks).wait(*RETRIES, sends=LOST, look_ups=REFUSED)
    s.then(calls=Saying("charge second:charge"), tried=f"default:{UNAVAILABLE} second:open")


# Without look-ups.


def _paid(s):
    return s.pay().hear(s.charge)


@scene(BY_WEBHOOK)
def webhooks_are_believed(s):
    s.pay().then(calls="charge capture", state="processing", pending_action="capture")
    s.wait(2, 30).then(trail="")
    s.hear(s.charge, amount=0, fee=None).then(
        told="applied", state="succeeded", posted="capture:100", due=None
    )
    s.hear(s.charge, fee=None).then(told="no_op")
    s.sync().then(due=None)
    s.happen(s.charge, provider.open_dispute, 30).hear(s.dispute)
    s.then(told="applied", posted="dispute_opened:30 fee:1500", due=120 * DAY)
    s.hear(s.charge, amount=99).then(told="amount_mismatch", cases="amount_mismatch")
    s.hear(s.charge, charge_id="ch_other")
    s.then(told="conflict", cases="amount_mismatch stray_charge", posted="suspense_in:100")
    s.misreport(ChargeSeen, amount=101).pay()
    s.then(calls="charge cancel", cases="amount_mismatch", state="failed", due=HOUR / 16)


@scene(BY_WEBHOOK)
def one_body_has_several_events(s):
    s.pay().hear_together([s.charge, s.charge]).then(told="no_op", state="succeeded", posted=PAID)
    s.hear_together([]).then(told="unhandled_type")


@scene(BY_WEBHOOK)
def refund_comes_before_its_capture(s):
    s.pay().happen(s.charge, provider.refund_directly, 10).hear(s.refund).then(told="no_op")
    s.hear(s.refund, charge_id="ch_other", provider_refund_id="re_other").then(told="no_op")
    s.wait(15 * MINUTE)
    cases = "unverified_event unverified_event"
    s.then(cases=cases, case_summary=Saying("has not said that its charge was captured"))
    s.hear(s.charge)
    s.then(
        told="applied",
        state="partially_refunded",
        posted=f"{PAID} refund:10",
        cases="unverified_event",
    )
    s.hear(s.charge).then(told="no_op", trail="webhook_received")
    s.pay().happen(s.charge, provider.refund_directly, 10).hear(s.refund, amount=101).hear(s.charge)
    s.then(
        told="applied", state="succeeded", cases="contradiction", posted=f"{PAID} suspense_out:101"
    )


@scene(BY_WEBHOOK)
def promised_webhook_never_comes(s):
    s.pay().wait(HOUR - 1).then(due=1)
    s.wait(1).then(cases=STUCK)
    s.resolve(STUCK).wait(2 * DAY)
    s.then(calls="cancel", state="failed", failure_reason="written_off", due=HOUR / 16)
    s.hear(s.charge, status=CANCELED)
    s.network.can_hold = False
    s.pay("deferred").ask("cancel").then(pending_action="cancel", due=HOUR)
    s.wait(HOUR).then(cases=STUCK)
    s.wait(14 * DAY).then()
    s.resolve(STUCK).wait(14 * DAY).then(state="canceled", failure_reason="written_off", due=None)


def _fails_for_now(s, subject=None, seconds_ago=0):
    at = None if seconds_ago is None else s.loop.now() - 1000 * seconds_ago
    return s.hear(FailedForNow(s.id, s.charge.charge_id, subject, "technical", at))


@scene(BY_WEBHOOK)
def capture_fails_for_now(s):
    _fails_for_now(_paid(s), seconds_ago=5)
    s.then(told="conflict", cases=FOR_NOW, case_summary=Saying("was never paid"))
    _fails_for_now(s, seconds_ago=6).then(told="no_op")
    s.ask("refund").then(told="illegal_transition")
    s.hear(s.charge, occurred_at=None).then(told="no_op")
    # Its time is noted, and repairs nothing.
    s.hear(s.charge, occurred_at=s.loop.now() - 5000).then(told="applied", events="")
    s.hear(s.charge, status=charges.PENDING, occurred_at=s.loop.now()).then(told="no_op")
    s.hear(s.charge, occurred_at=s.loop.now() - 4999).then(told="applied", cases="")
    _fails_for_now(s, seconds_ago=None).hear(s.charge, occurred_at=s.loop.now())
    s.then(told="applied", events="")
    s.resolve(FOR_NOW).then(cases="")
    s.ask("refund").then(calls="refund", state="refunded", posted="refund:100")
    _fails_for_now(s.pay()).resolve(FOR_NOW)
    s.then(calls="cancel", cases="", state="failed", failure_reason="capture_failed")


@scene(BY_WEBHOOK)
def refund_fails_for_now(s):
    def refund_and_fail(sends):
        s.ask("refund", sends, amount=10)
        return _fails_for_now(s, s.refund.subject)

    _paid(s)
    refund_and_fail("deferred").then(told="conflict", cases=FOR_NOW, case_summary=Saying("is owed"))
    s.hear(s.refund, status=PENDING, occurred_at=s.loop.now() + 1).then(told="no_op")
    s.hear(s.refund, status=SUCCEEDED, occurred_at=s.loop.now() + 1)
    s.then(told="applied", cases="", state="partially_refunded", posted="refund:10")
    refund_and_fail("deferred").hear(s.refund, status=FAILED).then(told="applied", cases="")
    _fails_for_now(s, s.refund.subject).then(told="no_op")
    refund_and_fail("deferred").resolve(FOR_NOW).then(cases="", refund_state="failed")
    refund_and_fail("ok").hear(s.refund, status=RETURNED)
    s.then(told="applied", cases="refund_returned", posted="refund_returned:10")
    _fails_for_now(s, s.refund.subject).then(told="no_op")
    refund_and_fail("ok").resolve(FOR_NOW)
    s.then(cases="refund_returned refund_returned", posted="refund_returned:10")
