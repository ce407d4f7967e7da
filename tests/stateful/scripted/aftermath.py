"""Scenes of what a provider may say about refunds and disputes."""

from dataclasses import replace

from payonce.clock import to_datetime
from payonce_model.core.calls import ChargeSeen, DisputeSeen, RefundSeen
from payonce_model.core.money import Money
from payonce_model.lifecycles.dispute import INQUIRY, LOST, OPEN, OVERTURNED, WON
from payonce_model.lifecycles.refund import FAILED, PENDING, RETURNED, SUCCEEDED
from payonce_spec import provider
from tests.stateful.scripted.charges import CANCELED, IGNORED, REFUNDED
from tests.stateful.scripted.story import DAY, Saying, scene

PART = "partially_refunded"
OWED = "refund_returned"


def _move_refund(s, status, **fields):
    return s.happen(s.refund, provider.move_refund, status).hear(s.refund, **fields)


def _move_dispute(s, status, **fields):
    return s.happen(s.dispute, provider.move_dispute, status).hear(s.dispute, **fields)


def _dispute(s, amount=30, **options):
    return s.happen(s.charge, provider.open_dispute, amount, **options).hear(s.dispute)


# Refunds.


@scene()
def refund_is_pending(s):
    s.pay().ask("refund", "deferred", amount=40)
    events = "refund.created payment.updated refund.updated"
    s.then(calls="refund", shown="pending", events=events, due=1)
    s.hear(s.refund).then(told="no_op", events="")
    s.wait(14 * DAY - 1).then(calls="look_up", due=1)
    s.wait(1).then(cases="overdue", events="")
    s.resolve("overdue").then(calls="look_up", cases="")
    s.wait(14 * DAY - 1).then(calls="look_up", due=1)
    s.wait(1).then(cases="overdue")
    _move_refund(s, SUCCEEDED).then(
        told="applied", state=PART, posted="refund:40", cases="", due=None
    )
    s.hear(s.refund, status=PENDING).then(told="ignored_out_of_order", trail=IGNORED)
    s.hear(s.refund).then(told="no_op", events="")


@scene()
def pending_refund_ends_in_time(s):
    s.pay().ask("refund", "deferred", amount=40)
    _move_refund(s, SUCCEEDED).then(told="applied", state=PART, posted="refund:40", due=None)
    s.ask("refund", "deferred", amount=10)
    _move_refund(s, FAILED, failure_reason=None)
    s.then(told="applied", refund_failure_reason="rejected", due=None)
    s.hear(s.refund, status=PENDING).then(told="ignored_out_of_order", trail=IGNORED)
    s.hear(s.refund).then(told="no_op")
    s.ask("refund", "deferred", amount=10).wait(15 * DAY)
    _move_refund(s, FAILED, failure_reason="expired_card")
    s.then(told="applied", refund_failure_reason="expired_card", cases="", due=None)


@scene()
def refund_is_pending_in_the_dashboard(s):
    s.pay().happen(s.charge, provider.refund_directly, 1)
    s.misreport(RefundSeen, status=PENDING).hear(s.refund)
    s.then(told="applied", calls="look_up", refund_origin="provider", amount_refundable=99, due=1)
    s.tell_the_truth().wait(1).then(calls="look_up", state=PART, posted="refund:1", due=None)


@scene()
def webhook_names_the_refund_first(s):
    s.pay().ask("refund", "error_after_effect", amount=40).then(calls="refund", shown="pending")
    s.hear(s.refund).then(told="applied", calls="look_up", state=PART, posted="refund:40", due=None)
    s.hear(s.refund, provider_refund_id="re_unlisted", refund_id=None)
    s.then(told="conflict", calls="look_up", cases="contradiction")
    s.hear(s.refund, charge_id="ch_other").then(told="no_op", calls="look_up")


@scene()
def failed_means_returned_after_a_success(s):
    s.pay().ask("refund", amount=40, reason="defective")
    s.hear(s.refund, status=FAILED).then(told="no_op", calls="look_up")
    s.misreport(RefundSeen, status=FAILED).hear(s.refund)
    s.then(told="applied", calls="look_up", cases=OWED, posted="refund_returned:40", due=None)
    s.hear(s.refund).then(told="no_op")
    s.tell_the_truth().happen(s.refund, provider.move_refund, RETURNED)
    s.hear(s.refund, status=SUCCEEDED).then(told="ignored_out_of_order", trail=IGNORED)
    s.ask("reissue").then(
        calls="look_up refund",
        cases="",
        posted="refund_repaid:40",
        refund_reason="defective",
        notes=Saying("Nothing is owed"),
    )


@scene()
def refund_is_back_before_we_hear_that_it_left(s):
    s.pay().ask("refund", "deferred").happen(s.refund, provider.move_refund, SUCCEEDED)
    _move_refund(s, RETURNED).then(
        told="applied", state="refunded", cases=OWED, posted="refund:100 refund_returned:100"
    )
    s.happen(s.charge, provider.refund_directly, 99).hear(s.refund)
    s.then(
        told="applied",
        calls="look_up",
        posted="refund_repaid:99",
        notes=Saying("0.01 USD is owed now"),
    )
    s.resolve(OWED, paid_elsewhere=True)
    s.then(
        calls="look_up",
        cases="",
        posted="refund_cleared:1",
        reasons=Saying("0.01 USD was paid back"),
    )
    s.resolve(OWED).then(told="illegal_transition")
    s.ask("reissue").then(calls="look_up", told="refund_exceeds_payment")


@scene()
def a_refusal_says_why(s):
    s.pay(capture="manual").ask("capture", "error_before_effect")
    s.ask("capture").then(told="illegal_transition", detail=Saying("with a capture under way"))
    _move_refund(s.pay().ask("refund", amount=40), RETURNED).ask("reissue")
    s.ask("reissue").then(calls="look_up", told="illegal_transition", detail=Saying("reissued"))
    _move_refund(s.pay().ask("refund", amount=40), RETURNED).resolve(OWED, paid_elsewhere=True)
    s.ask("reissue").then(
        calls="look_up", told="illegal_transition", detail=Saying("paid elsewhere")
    )


@scene()
def a_debt_says_how_it_ended(s):
    s.pay().ask("refund", amount=40)
    _move_dispute(_dispute(_move_refund(s, RETURNED), 40), LOST)
    posted = "dispute_lost:40 refund_cleared:40"
    s.then(told="applied", cases="", posted=posted, notes=Saying("through a chargeback"))
    s.pay().ask("refund", amount=30)
    _move_refund(s, RETURNED).wait(1).ask("refund", amount=20)
    _move_refund(s, RETURNED).happen(s.charge, provider.refund_directly, 30).hear(s.refund)
    s.then(
        told="applied",
        calls="look_up",
        cases=OWED,
        posted="refund_repaid:30",
        notes=Saying("A later refund took its place"),
        case_state="open",
    )


@scene()
def the_oldest_debt_is_paid_first(s):
    """By when each came back, which here is not the order of their making."""
    s.pay().ask("refund", amount=30).ask("refund", amount=20)
    first, second = s.books.refunds
    for refund in (second, first):
        s.wait(1).happen(refund, provider.move_refund, RETURNED).hear(refund, status=RETURNED)
    s.happen(s.charge, provider.refund_directly, 20).hear(s.refund)
    s.then(
        told="applied", calls="look_up", cases=OWED, posted="refund_repaid:20", case_state="open"
    )


@scene()
def refund_has_another_amount(s):
    s.pay().ask("refund", amount=40)
    s.hear(s.refund, amount=41).then(told="amount_mismatch", calls="look_up")
    s.misreport(RefundSeen, amount=41).hear(s.refund)
    s.then(told="conflict", calls="look_up", cases="amount_mismatch", due=None)
    s.tell_the_truth().happen(s.refund, provider.move_refund, RETURNED).sync()
    s.misreport(RefundSeen, amount=41).sync().then(calls="look_up")
    s.tell_the_truth().pay().ask("refund", "deferred", amount=40)
    s.misreport(RefundSeen, currency="EUR").hear(s.refund)
    s.then(told="conflict", calls="look_up", cases="amount_mismatch")
    s.misreport(RefundSeen, amount=41, status=SUCCEEDED).sync()
    s.then(calls="look_up", posted="suspense_out:41")
    s.misreport(RefundSeen, amount=41, status=RETURNED).sync()
    s.then(calls="look_up", posted="suspense_in:41")
    s.tell_the_truth().pay().happen(s.charge, provider.refund_directly, 5)
    s.misreport(RefundSeen, amount=0).hear(s.refund)
    s.then(told="conflict", calls="look_up", cases="amount_mismatch", latest_refund=None)


@scene()
def failed_refund_is_paid(s):
    s.pay().ask("refund", "declined", amount=40).then(
        calls="refund look_up", shown="failed", due=None
    )
    s.hear(s.refund, status=SUCCEEDED).then(told="ignored_out_of_order", calls="look_up")
    s.happen(s.refund, provider.pay_failed_refund).hear(s.refund)
    s.then(told="conflict", calls="look_up", cases="contradiction", posted="suspense_out:40")
    _move_refund(s, RETURNED).then(
        told="conflict", calls="look_up", posted="suspense_in:40", due=None
    )


@scene()
def refund_is_made_twice(s):
    s.pay().ask("refund", amount=50).happen(s.refund, provider.repeat_refund).hear(s.refund)
    s.then(
        told="applied",
        calls="look_up",
        state="refunded",
        cases="contradiction",
        posted="refund:50",
        refund_origin="provider",
    )
    s.happen(s.refund, provider.repeat_refund).hear(s.refund)
    cases = "contradiction contradiction"
    s.then(told="conflict", calls="look_up", cases=cases, posted="suspense_out:50")
    # Once it has come back it exceeds nothing, and nothing is owed for it.
    _move_refund(s, RETURNED)
    s.then(told="applied", calls="look_up", posted=Saying("suspense_in:50"), due=None)


@scene()
def refunded_in_full_without_a_refund(s):
    s.pay().ask("refund", amount=30).ask("refund", "declined", amount=10)
    s.ask("refund", "deferred", amount=10)
    s.hear(s.charge, status=REFUNDED).then(told="no_op", calls="look_up")
    _move_refund(s, FAILED)
    s.hear(s.charge, status=REFUNDED, amount=99).then(told="amount_mismatch", calls="look_up")
    s.hear(s.charge, status=REFUNDED)
    s.then(
        told="applied",
        calls="look_up",
        state="refunded",
        posted="refund:70",
        refund_origin="provider",
    )
    s.hear(s.charge, status=REFUNDED).then(told="no_op")
    s.pay().happen(s.charge, provider.refund_directly, 100).hear(s.charge, status=REFUNDED)
    s.then(
        told="applied", calls="look_up", state="refunded", posted="refund:100", refund_amount=100
    )


@scene()
def refunded_in_full_before_it_is_listed_as_paid(s):
    s.pay("deferred").hear(s.charge, status=REFUNDED, amount_captured=100)
    s.then(told="applied", calls="look_up", state="refunded", posted="capture:100 refund:100")
    s.pay("deferred").misreport(ChargeSeen, payment_id="pay_other")
    s.hear(s.charge, status=REFUNDED, amount_captured=100).then(told="no_op", calls="look_up")
    s.misreport(ChargeSeen, payment_id=None).hear(s.charge, status=REFUNDED, amount_captured=100)
    s.then(told="applied", calls="look_up", state="refunded", posted="capture:100 refund:100")
    s.tell_the_truth().pay("deferred").misreport(ChargeSeen, status=CANCELED)
    s.hear(s.charge, status=REFUNDED, amount_captured=100)
    s.then(told="applied", calls="look_up", state="canceled")


@scene()
def a_return_makes_room_for_the_next_refund(s):
    """The provider lists them newest first, and cannot say which happened first."""
    s.pay().ask("refund").happen(s.refund, provider.move_refund, RETURNED)
    s.happen(s.charge, provider.refund_directly, 100).conceal(RefundSeen)
    s.also_list(*(replace(seen, sequence=0) for seen in s.books.refunds[::-1])).sync()
    s.then(calls="look_up", posted="refund_returned:100 refund_repaid:100")
    s.tell_the_truth().pay().ask("refund").happen(s.refund, provider.move_refund, RETURNED)
    s.happen(s.charge, provider.refund_directly, 100).conceal(RefundSeen)
    back, again = (replace(seen, sequence=0) for seen in s.books.refunds)
    s.also_list(again, replace(back, status=FAILED)).sync()
    s.then(calls="look_up", posted="refund_returned:100 refund_repaid:100")


# Disputes.


def _due_at(s, days):
    return s.loop.now() + days * DAY * 1000


def _shown(instant):
    return to_datetime(instant).isoformat().replace("+00:00", "Z")


@scene()
def dispute_is_opened_and_won(s):
    first, appeal = _due_at(s.pay(), 7), _due_at(s, 30)
    _dispute(s.misreport(DisputeSeen, reason="fraudulent", evidence_due_at=first), 1).then(
        told="applied",
        calls="look_up",
        posted="dispute_opened:1 fee:1500",
        events="dispute.created dispute.open payment.updated",
        dispute_reason="fraudulent",
        dispute_evidence_due_at=_shown(first),
        due=1,
    )
    s.hear(s.dispute).then(told="no_op", events="")
    s.hear(s.dispute, evidence_due_at=appeal).then(told="applied", events="dispute.updated")
    for due_at in (first, None):
        s.hear(s.dispute, evidence_due_at=due_at)
        s.then(told="no_op", dispute_evidence_due_at=_shown(appeal))
    s.hear(s.dispute, status=INQUIRY).then(told="ignored_out_of_order", trail=IGNORED)
    _move_dispute(s, WON)
    s.then(told="applied", posted="dispute_won:1", events="dispute.won payment.updated", due=None)
    s.hear(s.dispute, status=OVERTURNED).then(told="no_op")
    s.hear(s.dispute, status=LOST).then(told="ignored_out_of_order", calls="look_up")
    s.misreport(DisputeSeen, status=LOST).hear(s.dispute)
    s.then(told="conflict", calls="look_up", cases="contradiction", posted="suspense_out:1")


@scene()
def dispute_fee_changes(s):
    _dispute(s.pay().misreport(DisputeSeen, fee=None)).then(
        told="applied", calls="look_up", posted="dispute_opened:30"
    )
    s.tell_the_truth().hear(s.dispute)
    s.then(told="applied", calls="look_up", posted="fee:1500", events="dispute.updated")
    s.happen(s.dispute, provider.raise_dispute_fee).sync()
    s.then(calls="look_up", posted="fee_returned:1500 fee:3000")
    # A figure that is lower, or no higher, is the older one.
    for fee in (Money(1500, "USD"), Money(3000, "EUR"), None):
        s.misreport(DisputeSeen, fee=fee).sync().then(calls="look_up", events="")
    s.tell_the_truth().happen(s.dispute, provider.win_dispute_and_fee).hear(s.dispute)
    posted, events = "fee_returned:3000 dispute_won:30", "dispute.won payment.updated"
    s.then(told="applied", calls="look_up", posted=posted, events=events)


@scene()
def dispute_is_lost_and_overturned(s):
    _move_dispute(_dispute(s.pay()), LOST).then(told="applied", posted="dispute_lost:30", due=None)
    s.hear(s.dispute, status=WON).then(told="no_op", calls="look_up")
    s.misreport(DisputeSeen, amount=31).hear(s.dispute)
    s.then(told="conflict", calls="look_up", cases="amount_mismatch")
    s.misreport(DisputeSeen, status=WON).hear(s.dispute)
    s.then(
        told="applied", calls="look_up", posted="dispute_overturned:30", dispute_state="overturned"
    )
    s.hear(s.dispute).then(told="no_op")


@scene()
def inquiry_becomes_a_dispute_over_less(s):
    _dispute(s.pay(), inquiry=True)
    s.then(told="applied", calls="look_up", events="dispute.created", due=1)
    s.misreport(DisputeSeen, amount=20).hear(s.dispute)
    s.then(told="no_op", calls="look_up", dispute_amount=30)
    s.wait(100 * DAY)
    _move_dispute(s, OPEN).then(
        told="applied", calls="look_up", posted="fee:1500 dispute_opened:20"
    )
    s.hear(s.dispute, status=INQUIRY).then(told="no_op", calls="look_up")
    s.wait(20 * DAY - 1).then(calls="look_up", due=1)
    s.wait(1).then(cases="overdue")
    s.resolve("overdue").wait(120 * DAY - 1).then(calls="look_up", due=1)
    s.wait(1).then(cases="overdue")
    _move_dispute(s, LOST).then(told="applied", posted="dispute_lost:20", cases="", due=None)


@scene()
def inquiry_is_overdue(s):
    _dispute(s.pay(), inquiry=True).wait(120 * DAY).then(calls="look_up", cases="overdue")
    s.hear(s.dispute, evidence_due_at=_due_at(s, 7)).then(told="applied")
    _move_dispute(s, OPEN).then(
        told="applied", calls="look_up", posted="fee:1500 dispute_opened:30"
    )
    _move_dispute(s, WON).then(told="applied", posted="dispute_won:30", cases="")


@scene()
def dispute_has_another_amount(s):
    _dispute(s.pay()).hear(s.dispute, amount=31).then(told="amount_mismatch", calls="look_up")
    s.misreport(DisputeSeen, amount=31).hear(s.dispute)
    s.then(told="conflict", calls="look_up", cases="amount_mismatch")
    for fields, posted in (
        ({"currency": "EUR"}, "suspense_out:30"),
        ({"currency": "EUR", "status": LOST}, "suspense_out:30"),
        ({"currency": "EUR", "status": WON}, ""),
        ({"amount": 0}, ""),
    ):
        _dispute(s.tell_the_truth().pay().misreport(DisputeSeen, **fields))
        s.then(told="conflict", calls="look_up", cases="amount_mismatch", posted=posted)
    _dispute(s.tell_the_truth().pay(), inquiry=True).misreport(DisputeSeen, currency="EUR")
    _move_dispute(s, OPEN)
    s.then(told="conflict", calls="look_up", cases="amount_mismatch", posted="suspense_out:30")
