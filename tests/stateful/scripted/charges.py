"""Scenes of what a provider may say about a charge: late, in part, wrongly, or in new words."""

from dataclasses import replace

from payonce_model.core.calls import (
    ChargeSeen,
    ChargeStatus,
    DisputeSeen,
    Done,
    MethodDetails,
    RefundSeen,
)
from payonce_model.core.money import Money
from payonce_spec import provider
from payonce_spec.provider import Verdict
from tests.stateful.scripted.provider import obscured
from tests.stateful.scripted.story import BOTH, DAY, HOUR, MINUTE, Saying, scene

PAID = "capture:100 fee:3"
CREATED, PENDING, CHALLENGED, AUTHORIZED, CAPTURED, REFUNDED, DECLINED, CANCELED = ChargeStatus
DOUBTED = "webhook_received doubt_raised"
IGNORED = "webhook_received transition_ignored"


def first_calls(s):
    return "create charge" if s.is_two_step else "charge"


def conclude(s, verdict):
    return s.happen(s.charge, provider.conclude_charge, verdict, s.network.traits)


# The charge that was asked for.


@scene(*BOTH)
def paid_at_once(s):
    s.pay().then(calls=first_calls(s), posted=PAID, state="succeeded", due=None, ages=[0, 0])
    s.hear(s.charge).then(told="no_op", events="", trail="webhook_received", due=None)
    s.hear(s.charge, amount_captured=None).then(told="no_op", events="")
    for status in (CREATED, PENDING, CHALLENGED, AUTHORIZED):
        s.hear(s.charge, status=status).then(told="ignored_out_of_order", trail=IGNORED)
    s.hear(s.charge, again=True).then(told="duplicate", trail="")
    s.hear(s.charge, payment_id=None).then(told="no_op", trail="webhook_received")
    s.sync().then(calls="look_up", events="", trail="requested", due=None)


@scene()
def money_is_dated_by_the_provider(s):
    s.pay("deferred")
    s.wait(10)
    conclude(s, Verdict.APPROVE).hear(s.charge, occurred_at=s.loop.now() - 7000)
    s.then(told="applied", state="succeeded", posted=PAID, ages=[7, 7], due=None)
    # Money that is found in suspense has no date but ours.
    s.misreport(ChargeSeen, occurred_at=s.loop.now() - 7000)
    s.hear(s.charge, charge_id="ch_other")
    s.then(
        told="conflict",
        calls="look_up",
        cases="stray_charge",
        posted="suspense_in:100",
        ages=[0],
        due=1,
    )


@scene()
def fee_comes_late(s):
    s.misreport(ChargeSeen, fee=None).pay()
    s.then(calls=first_calls(s), posted="capture:100", state="succeeded", due=1)
    s.hear(s.charge).then(told="no_op", due=1)
    s.ask("refund", amount=10)
    s.wait(1).then(calls="look_up", due=2)
    # It is older than the refund, and still has the fee to tell.
    s.hear(s.charge, amount_refunded=0, fee=None).then(told="ignored_out_of_order")
    s.hear(s.charge, amount_refunded=0).then(told="applied", posted="fee:3", due=None)
    s.hear(s.charge, amount_refunded=0).then(told="ignored_out_of_order", trail=IGNORED)
    s.hear(s.charge, fee=Money(4, "USD")).then(told="no_op", fee={"amount": 3, "currency": "USD"})


@scene()
def fee_never_comes(s):
    s.misreport(ChargeSeen, fee=None).pay()
    s.wait(3 * DAY - 2).then(calls="look_up", due=2)
    s.wait(2).then(calls="look_up", due=None, fee=None)


@scene()
def details_come_late(s):
    s.pay()
    for settlement_id in ("py_1", "py_2"):
        s.hear(s.charge, settlement_id=settlement_id).then(told="no_op", settlement_id="py_1")
    for last4 in ("4242", "1111"):
        s.hear(s.charge, method=MethodDetails("card", "visa", last4, 1, 2040, "pm_1"))
        s.then(told="no_op", method={"type": "card", "brand": "visa", "last4": "4242"})
    kept = s.witness.records[s.id].method
    s.expect(
        "a method that is not saved",
        {"kept": MethodDetails("card", "visa", "4242")},
        {"kept": kept},
    )


@scene()
def the_method_shown_is_the_one_that_paid(s):
    def says(last4):
        return s.misreport(ChargeSeen, method=MethodDetails("card", "visa", last4))

    says("0001").pay("challenged")
    shown = {"type": "card", "brand": "visa", "last4": "0001"}
    says("0002").sync().then(calls="look_up", method=shown)
    conclude(s, Verdict.APPROVE)
    says("0003").sync()
    s.then(calls="look_up", state="succeeded", posted=PAID, method=shown | {"last4": "0003"})


@scene(*BOTH)
def challenged_twice(s):
    s.pay("challenged").then(calls=first_calls(s), state="requires_action", due=1)
    s.hear(s.charge).then(told="no_op", events="")
    s.hear(s.charge, status=CREATED).then(told="no_op", events="")
    s.wait(1, 2, 50 * MINUTE).then(calls="look_up look_up look_up")
    events = "payment.processing payment.requires_action"
    s.ask("confirm", "challenged").then(calls="confirm", events=events)
    s.ask("confirm", "error_before_effect").then(
        calls="confirm", state="processing", next_action=None
    )
    s.hear(s.charge).then(told="ignored_out_of_order", trail=IGNORED)
    s.ask("confirm").then(events="")
    conclude(s, Verdict.DEFER).hear(s.charge).then(told="applied", next_action=None)
    # The bank has it, so the confirm has arrived, and 3-D Secure's hour is over.
    s.wait(5).then(calls="look_up")
    s.wait(2 * HOUR).then(calls="look_up")
    s.ask("confirm").then(told="illegal_transition")


@scene()
def webhook_beats_the_browser(s):
    s.pay("challenged", capture="manual")
    conclude(s, Verdict.APPROVE).hear(s.charge)
    s.then(told="applied", state="authorized", next_action=None)
    s.ask("confirm").then(trail="requested", events="")
    s.ask("confirm").then(told="illegal_transition")
    s.pay("challenged")
    conclude(s, Verdict.DEFER).hear(s.charge).then(told="applied", state="processing")
    conclude(s, Verdict.CHALLENGE).hear(s.charge).then(told="applied", state="requires_action")
    s.ask("cancel", "error_before_effect").then(calls="cancel", pending_action="cancel")
    s.ask("confirm").then(told="illegal_transition")


@scene(*BOTH)
def declined_later(s):
    s.pay("deferred")
    conclude(s, Verdict.DECLINE).hear(s.charge, "error_before_effect", failure_reason=None)
    if s.is_two_step:
        s.then(told="applied", calls="cancel", pending_action="cancel")
        s.hear(s.charge).then(told="no_op")
        s.wait(2).then(calls="look_up cancel", state="failed", failure_reason="declined", due=None)
    else:
        s.then(told="applied", state="failed", failure_reason="declined", due=None)
    for status in (DECLINED, CANCELED):
        s.hear(s.charge, status=status).then(told="no_op", trail="webhook_received")
    s.hear(s.charge, status=PENDING).then(told="ignored_out_of_order", trail=IGNORED)


@scene(*BOTH)
def nobody_answers_off_session(s):
    s.pay("challenged ok", off_session=True, provider_customer_id="cus_theirs")
    s.then(
        calls=f"{first_calls(s)} cancel", state="failed", failure_reason="authentication_required"
    )


@scene(*BOTH)
def a_hold_is_denied(s):
    s.pay(capture="manual").then(calls=first_calls(s), state="authorized", due=1)
    s.hear(s.charge).then(told="no_op", trail="webhook_received")
    for status in (DECLINED, CANCELED):
        s.hear(s.charge, status=status).then(told="ignored_out_of_order", calls="look_up")
    s.hear(s.charge, status=PENDING).then(told="ignored_out_of_order", trail=IGNORED)
    if s.is_two_step:
        s.misreport(ChargeSeen, status=DECLINED).sync()
        s.then(calls="look_up", trail="requested transition_ignored")
    s.misreport(ChargeSeen, status=CANCELED).hear(s.charge)
    s.then(told="applied", calls="look_up", state="canceled", failure_reason="canceled_at_provider")
    s.tell_the_truth().pay(capture="manual")
    s.happen(s.charge, provider.lapse).sync()
    s.then(calls="look_up", state="canceled", failure_reason="authorization_expired", due=None)
    s.pay(capture="manual").ask("cancel", "error_after_effect")
    s.hear(s.charge).then(told="applied", state="canceled", failure_reason="canceled_by_merchant")


@scene()
def a_hold_ends_with_a_decline(s):
    """Nothing was declined that had been authorized: its hold was released."""
    s.pay(capture="manual")
    s.misreport(ChargeSeen, status=DECLINED).sync().then(calls="look_up", state="canceled")


@scene()
def captured_in_the_dashboard(s):
    for amount in (1, 100):
        s.tell_the_truth().pay(capture="manual")
        s.misreport(ChargeSeen, status=CAPTURED, amount_captured=amount).hear(s.charge)
        calls = "" if amount == 100 else "look_up"
        s.then(told="applied", calls=calls, state="succeeded", posted=f"capture:{amount}")


@scene()
def captured_without_saying_how_much(s):
    s.misreport(ChargeSeen, amount_captured=None).pay(capture="manual")
    s.ask("capture", amount=80).then(calls="capture", state="succeeded", posted="capture:80 fee:2")
    s.hear(s.charge).then(told="no_op")
    s.pay(capture="manual").ask("capture", amount=1)
    s.then(calls="capture", state="succeeded", posted="capture:1", sent_amount=1)


# Charges that were not asked for.


@scene()
def second_charge(s):
    s.pay().happen(s.charge, provider.repeat_charge).hear(s.charge)
    s.then(told="conflict", calls="look_up", cases="stray_charge", posted="suspense_in:100", due=1)
    s.resolve("stray_charge").then(calls="look_up", cases="")
    s.happen(s.charge, provider.refund_directly, 30).hear(s.refund)
    s.then(told="no_op", calls="look_up", posted="suspense_out:30", amount_refunded=0)
    s.misreport(ChargeSeen, amount_refunded=0).sync().then(calls="look_up")
    s.tell_the_truth().happen(s.charge, provider.refund_directly, 70).sync()
    s.then(calls="look_up", posted="suspense_out:70", due=None)


@scene()
def stray_charge_of_nobodys(s):
    """The provider lists it only when it is asked for by name."""
    s.pay()
    stray = replace(s.charge, payment_id=None, charge_id="ch_stray", amount_captured=60)
    s.also_list(stray).hear(stray, payment_id=s.id)
    s.then(told="conflict", calls="look_up", cases="stray_charge", posted="suspense_in:60")
    s.also_list(replace(stray, currency="EUR", amount_captured=90)).sync().then(calls="look_up")
    s.also_list(replace(stray, amount_captured=50)).sync().then(calls="look_up")
    s.also_list(replace(stray, status=REFUNDED, amount_captured=None)).sync()
    s.then(calls="look_up", posted="suspense_in:40 suspense_out:100", due=None)


@scene()
def stray_charge_that_is_never_listed(s):
    s.pay()
    rumour = replace(s.charge, charge_id="ch_rumoured")
    s.hear(rumour, status=CANCELED).then(told="ignored_out_of_order", trail=IGNORED)
    s.hear(rumour)
    s.then(
        told="conflict",
        calls="look_up",
        cases="stray_charge",
        posted="suspense_in:100",
        case_summary=Saying("does not list it"),
    )
    s.hear(rumour, amount_captured=120).then(told="conflict", calls="look_up")
    s.hear(s.charge, charge_id="ch_pending", status=PENDING)
    s.then(told="conflict", calls="look_up", cases="stray_charge stray_charge")
    s.resolve("stray_charge").then(calls="look_up", cases="stray_charge")
    s.also_list(replace(rumour, amount_captured=80)).sync()
    s.then(calls="look_up", posted="suspense_out:100 suspense_in:80")
    s.tell_the_truth().resolve("stray_charge").then(calls="look_up", cases="")
    s.hear(rumour, amount_captured=120).then(told="conflict", calls="look_up")
    s.pay().hear(s.charge, charge_id="ch_dismissed")
    s.resolve("stray_charge").then(calls="look_up", cases="", posted="suspense_out:100", due=None)


@scene()
def stray_charge_that_has_taken_nothing(s):
    s.pay()
    stray = replace(s.charge, charge_id="ch_stray", status=AUTHORIZED, amount_captured=0)
    s.also_list(replace(stray, status=CANCELED)).hear(stray)
    s.then(told="ignored_out_of_order", calls="look_up", due=None)
    s.also_list(stray).sync().then(calls="look_up look_up", cases="stray_charge", due=None)


@scene(*BOTH)
def charged_after_it_ended(s):
    s.pay("declined ok")
    paid = replace(s.charge, status=CAPTURED, amount_captured=100)
    s.hear(paid).then(
        told="ignored_out_of_order",
        calls="look_up",
        trail=f"{DOUBTED} transition_ignored doubt_cleared",
    )
    s.hear(paid, charge_id="ch_other", status=DECLINED).then(told="no_op", trail="webhook_received")
    s.misreport(ChargeSeen, status=PENDING).hear(paid, status=CAPTURED)
    s.then(
        told="conflict",
        calls="look_up",
        cases="stray_charge",
        posted="suspense_in:100",
        case_summary=Saying("lists it as pending"),
    )
    s.misreport(ChargeSeen, status=CAPTURED, amount_captured=100, amount_refunded=10).sync()
    s.then(calls="look_up", posted="suspense_out:100 suspense_in:100 suspense_out:10")


@scene()
def stray_charges_beside_an_open_payment(s):
    s.pay("deferred")
    strays = [ChargeSeen(s.id, f"ch_{n}", CAPTURED, 100, "USD", n) for n in (10, 20)]
    s.also_list(strays[0]).sync()
    s.then(
        calls="look_up look_up", cases="stray_charge", posted="suspense_in:10", pending_action=None
    )
    s.hear(strays[1]).resolve("stray_charge")
    s.then(calls="look_up", cases="stray_charge", posted="suspense_out:20")


@scene()
def charged_though_never_asked(s):
    s.pay(amount=101).then(state="failed", failure_reason="risk_declined:amount_limit", due=None)
    seen = ChargeSeen(s.id, "ch_unasked", CANCELED, 101, "USD")
    s.hear(seen).then(told="no_op", provider_charge_id=None)
    s.also_list(replace(seen, status=CAPTURED)).hear(seen, status=CAPTURED)
    s.then(told="conflict", calls="look_up", cases="stray_charge", posted="suspense_in:101")


@scene(*BOTH)
def paid_and_then_denied(s):
    s.pay()
    s.hear(s.charge, status=CANCELED).then(told="ignored_out_of_order", calls="look_up")
    s.hear(s.charge, amount=99).then(
        told="amount_mismatch", calls="look_up", trail=f"{DOUBTED} doubt_cleared"
    )
    calls = "" if s.is_two_step else "look_up"
    s.hear(s.charge, status=DECLINED).then(told="ignored_out_of_order", calls=calls)
    s.misreport(ChargeSeen, status=CANCELED).hear(s.charge)
    s.then(told="conflict", calls="look_up", cases="contradiction", due=None)
    s.misreport(ChargeSeen, amount_captured=70).sync()
    s.then(calls="look_up look_up", cases="amount_mismatch contradiction", pending_action=None)
    s.tell_the_truth().pay(capture="manual").ask("capture", amount=80)
    s.misreport(ChargeSeen, amount_captured=70).hear(s.charge)
    s.then(
        told="conflict",
        calls="look_up",
        cases="amount_mismatch",
        case_summary=Saying("we hold 0.80"),
    )


@scene()
def another_payments_charge_is_listed(s):
    s.pay()
    theirs = replace(s.charge, payment_id="pay_other", status=CANCELED)
    s.also_list(theirs, obscured(theirs)).sync().then(calls="look_up", trail="requested")


# Charges for another amount.

WRONG = "provider_amount_mismatch"


@scene()
def wrong_amount_is_taken(s):
    s.pay("deferred", reference="order-1")
    s.misreport(ChargeSeen, status=CAPTURED, amount_captured=60).hear(s.charge)
    s.then(
        told="conflict",
        calls="look_up",
        cases="amount_mismatch",
        posted="suspense_in:60",
        pending_action="cancel",
    )
    s.wait(15 * DAY).then(calls="look_up")
    s.misreport(ChargeSeen, status=CAPTURED, amount_captured=60, amount_refunded=59).sync()
    s.then(calls="look_up", posted="suspense_out:59")
    s.misreport(ChargeSeen, status=CAPTURED, amount_captured=60, amount_refunded=60).sync()
    s.then(calls="look_up", posted="suspense_out:1", state="failed", failure_reason=WRONG, due=None)


@scene()
def wrong_amount_in_the_first_reply(s):
    s.misreport(ChargeSeen, amount=101, amount_captured=101).pay()
    s.then(
        calls="charge look_up",
        state="processing",
        cases="amount_mismatch",
        posted="suspense_in:101",
        provider_charge_id=s.charge.charge_id,
    )
    s.wait(HOUR).then(calls="look_up")
    s.tell_the_truth().sync()
    s.then(
        calls="look_up", state="succeeded", posted=f"{PAID} suspense_out:101", pending_action=None
    )


@scene()
def wrong_amount_beats_a_cancel(s):
    s.pay("challenged").ask("cancel", "error_before_effect")
    s.misreport(ChargeSeen, status=CAPTURED, currency="EUR", amount_captured=100).hear(s.charge)
    s.wait(HOUR).then(calls="look_up")
    s.misreport(
        ChargeSeen, status=CAPTURED, currency="EUR", amount_captured=100, amount_refunded=100
    )
    s.sync().then(calls="look_up", posted="suspense_out:100", state="canceled")


@scene(*BOTH)
def wrong_amount_is_not_taken(s):
    s.misreport(ChargeSeen, amount=101).pay("challenged ok")
    calls = "create look_up cancel" if s.is_two_step else "charge look_up cancel"
    s.then(calls=calls, cases="amount_mismatch", state="failed", failure_reason=WRONG, due=None)
    s.tell_the_truth().pay("deferred")
    s.misreport(ChargeSeen, amount=101, status=CANCELED).hear(s.charge)
    s.then(
        told="conflict",
        calls="look_up",
        cases="amount_mismatch",
        state="failed",
        failure_reason=WRONG,
    )


@scene()
def hold_is_captured_for_too_much_or_nothing(s):
    for amount, taken in ((101, 101), (0, 100)):
        s.tell_the_truth().pay(capture="manual")
        s.misreport(ChargeSeen, status=CAPTURED, amount_captured=amount, amount_refunded=1)
        s.hear(s.charge).then(
            told="conflict",
            calls="look_up",
            cases="amount_mismatch",
            posted=f"suspense_in:{taken} suspense_out:1",
        )


# Doubts.


@scene()
def doubts_wait_for_a_look_up(s):
    s.pay()
    for _ in range(2):
        s.hear(s.charge, look_ups="not_processed", amount=99)
        s.then(told="amount_mismatch", calls="look_up", trail=f"{DOUBTED} look_up_failed")
    s.wait(10 * MINUTE, look_ups="not_processed")
    s.hear(s.charge, look_ups="not_processed", charge_id="ch_other", status=PENDING)
    s.then(told="no_op", calls="look_up")
    s.wait(5 * MINUTE - 1, look_ups="not_processed").then(calls="look_up", due=1)
    s.wait(1).then(cases="unverified_event", case_subject=s.charge.charge_id)
    s.wait(10 * MINUTE, look_ups="not_processed")
    s.then(calls="look_up", cases="unverified_event unverified_event", case_subject="ch_other")
    trail = "requested case_resolved doubt_cleared case_resolved case_opened"
    s.sync().then(calls="look_up", cases="stray_charge", trail=trail, due=None)


@scene()
def webhook_names_the_charge_first(s):
    s.pay("error_after_effect").then(calls="charge", state="processing", provider_charge_id=None)
    s.hear(s.charge).then(told="applied", calls="look_up", state="succeeded", posted=PAID, due=None)
    s.pay("error_before_effect")
    unheard_of = ChargeSeen(s.id, "ch_unheard_of", DECLINED, 100, "USD")
    s.hear(unheard_of).then(told="no_op", calls="look_up", provider_charge_id=None)
    s.hear(unheard_of, status=CAPTURED).then(
        told="conflict", calls="look_up", cases="contradiction"
    )


@scene()
def parts_are_listed_before_their_charge(s):
    s.pay("error_after_effect").happen(s.charge, provider.refund_directly, 10)
    s.happen(s.charge, provider.open_dispute, 20)
    s.conceal(ChargeSeen).sync().then(calls="look_up", events="")
    s.conceal(RefundSeen).conceal(DisputeSeen).also_list(s.dispute, s.refund, s.charge).sync()
    posted = f"{PAID} refund:10 dispute_opened:20 fee:1500"
    s.then(calls="look_up", state="partially_refunded", posted=posted)


# Statuses that no adapter knows.


@scene()
def charge_has_a_new_status(s):
    s.pay("deferred").obscure(ChargeSeen).hear(s.charge)
    s.then(told="conflict", cases="unknown_status", trail="webhook_received case_opened")
    s.tell_the_truth().hear(s.charge).then(told="no_op")
    s.wait(1).then(calls="look_up", cases="")
    conclude(s, Verdict.APPROVE).sync()
    s.obscure(ChargeSeen).sync().then(calls="look_up", cases="unknown_status")
    s.wait(DAY).then(calls="look_up")
    s.resolve("unknown_status").then(calls="look_up", cases="", due=None)


@scene()
def charge_is_answered_in_a_new_status(s):
    s.obscure(ChargeSeen).pay("deferred").then(
        calls="charge", state="processing", cases="unknown_status"
    )
    s.wait(14 * DAY - 1).then(calls="look_up", due=1)
    s.wait(1).then(calls="cancel", pending_action="cancel")


@scene()
def capture_is_answered_in_a_new_status(s):
    s.pay(capture="manual")
    s.answer(Done((obscured(s.charge),))).obscure(ChargeSeen).ask("capture")
    s.then(calls="capture", cases="unknown_status", shown="authorized", pending_action="capture")
    s.wait(1, 2, 4).then(calls="look_up look_up look_up")
    s.tell_the_truth().sync().then(calls="look_up", cases="", due=1)
    s.wait(1).then(calls="capture", state="succeeded", posted=PAID)


@scene()
def a_new_status_hides_no_doubt(s):
    """A listing that is not all understood shows nothing to be absent."""
    s.pay().ask("refund", amount=10)
    s.obscure(RefundSeen).hear(s.charge, amount=99)
    s.then(
        told="amount_mismatch",
        calls="look_up",
        cases="unknown_status",
        trail=f"{DOUBTED} case_opened doubt_cleared",
    )
    s.hear(s.charge, charge_id="ch_other", amount_refunded=0).then(told="no_op", calls="look_up")
    s.tell_the_truth().sync().then(calls="look_up", cases="stray_charge", posted="suspense_in:100")
