"""Scenes of a payment that may go on to another of its merchant's accounts."""

from dataclasses import replace

from payonce.db.schema import webhook_events
from payonce_model.core.calls import ChargeSeen, MethodDetails, NotProcessed, RetryAdvice, Unknown
from payonce_spec import provider
from payonce_spec.provider import Verdict
from tests.stateful.scripted.calls import LOST, REFUSED, RETRIES, STUCK, UNAVAILABLE
from tests.stateful.scripted.charges import (
    AUTHORIZED,
    CANCELED,
    CAPTURED,
    DECLINED,
    PAID,
    PENDING,
    REFUNDED,
    conclude,
)
from tests.stateful.scripted.story import DAY, HOUR, MINUTE, Saying, scene

THREE = "one_step one_step one_step"
BROKEN = "processing_error"
SECOND = [{"provider_account": "second", "payment_method": "pm_2"}]
OTHERS = [*SECOND, {"provider_account": "third", "provider_customer_id": "cus_3"}]


def _break(s, **fields):
    """The next charge is declined, by something on the way to the bank."""
    return s.misreport(ChargeSeen, failure_reason=BROKEN, **fields)


def _breaks_later(s, **fields):
    return conclude(_break(s), Verdict.DECLINE).hear(s.charge, **fields)


@scene(THREE)
def outage_moves_a_payment_on(s):
    first = s.answer(*[NotProcessed("503")] * 4).pay(fallbacks=OTHERS).requests[0].provenance
    s.wait(1, 1, 1).then(
        calls="charge charge charge second:charge",
        state="succeeded",
        posted=PAID,
        posted_at={"second"},
        provider_account="second",
        tried=f"default:{UNAVAILABLE} second:captured",
        trail=Saying("failed_over"),
        sent_key=f"{s.id}:second",
        sent_payment_method="pm_2",
        due=None,
    )
    second = s.requests[-1].provenance
    wanted = {"terms": (("fallbacks=second+third",), ("fallbacks=third",)), "cause": first.cause}
    s.expect(
        "what a restore needs",
        wanted,
        {"terms": (first.terms, second.terms), "cause": second.cause},
    )
    s.expect("its answer", {"state": "succeeded"}, {"state": s.sent.told and s.sent.told.state})
    s.ask("refund").then(
        calls="second:refund", state="refunded", posted="refund:100", posted_at={"second"}
    )


@scene("two_step two_step one_step")
def each_account_declines(s):
    _break(s.at("second"))
    _break(s.at("default"), method=MethodDetails("card", "visa", "0001"))
    s.pay("declined ok ok declined ok declined", fallbacks=OTHERS).then(
        calls="create charge cancel second:create second:charge second:cancel third:charge",
        state="failed",
        failure_reason="insufficient_funds",
        tried=f"default:{BROKEN} second:{BROKEN} third:insufficient_funds",
        method=None,
        sent_provider_customer_id="cus_3",
        sent_payment_method=None,
        due=None,
    )
    keys = {"key": s.requests[3].key}
    s.expect("the first key there", {"key": f"{s.id}:second:create:1"}, keys)


@scene(THREE)
def only_a_technical_failure_moves_on(s):
    ended = {"calls": "charge", "state": "failed", "due": None}
    s.pay("declined", fallbacks=SECOND).then(tried="default:insufficient_funds", **ended)
    _break(s, advice=RetryAdvice(wait=1)).pay("declined", fallbacks=SECOND).then(**ended)
    _break(s, advice=RetryAdvice()).pay("declined ok", fallbacks=SECOND)
    s.then(calls="charge second:charge", state="succeeded", posted=PAID)
    s.pay(amount=101, fallbacks=SECOND)
    s.then(
        state="failed",
        failure_reason="risk_declined:amount_limit",
        events="payment.created payment.failed",
    )
    for fallbacks in (
        SECOND * 2,
        [{"provider_account": "default"}],
        [{"provider_account": "none"}],
    ):
        body = {"amount": 100, "currency": "USD", "customer_id": "cus", "fallbacks": fallbacks}
        told, wrote = s.fetch("A", "POST", "/payments", body, key="a")
        s.expect(
            "bad fallbacks",
            {"status": 400, "wrote": False},
            {"status": told.status, "wrote": wrote},
        )
    s.pay(provider_account="third").then(calls="third:charge", state="succeeded", posted=PAID)


@scene(THREE)
def unknown_is_fenced_first(s):
    s.pay(LOST, fallbacks=SECOND).wait(*RETRIES, sends=LOST, look_ups=REFUSED)
    s.then(calls=Saying("charge cancel"), tried="default:open")
    s.hear(ChargeSeen(s.id, "ch_other", PENDING, 100, "USD"), look_ups=REFUSED)
    s.wait(2, sends="ok deferred", look_ups=REFUSED)
    s.then(
        calls=Saying("cancel second:charge"), pending_action=None, events=Saying("updated"), due=1
    )
    s.wait(1).then(calls="second:look_up", due=2)
    s.at("default").pay("lands_late", fallbacks=SECOND).wait(*RETRIES, sends=LOST, look_ups=REFUSED)
    s.network.land(0)
    s.wait(2, look_ups=REFUSED)
    s.then(calls=Saying("cancel"), state="succeeded", posted=PAID, tried="default:captured")


@scene(THREE)
def customer_has_left(s):
    s.pay("deferred", fallbacks=SECOND).wait(15 * MINUTE - 0.001)
    _breaks_later(s).then(told="applied", calls="second:charge", state="succeeded", posted=PAID)
    s.pay("deferred", fallbacks=SECOND).wait(15 * MINUTE)
    _breaks_later(s).then(told="applied", state="failed", failure_reason=BROKEN, due=None)
    s.pay(LOST, fallbacks=SECOND, off_session=True, provider_customer_id="cus_1")
    s.wait(*RETRIES, *RETRIES, 16 * MINUTE, sends=LOST, look_ups=REFUSED).then(
        calls=Saying("cancel"), cases=STUCK
    )
    s.tell_the_truth().wait(2)
    s.then(calls=Saying("second:charge"), state="succeeded", posted=PAID, cases="")


@scene(THREE)
def somebody_has_had_a_say(s):
    ended = {"told": "applied", "state": "failed", "due": None}
    _breaks_later(s.pay("challenged", fallbacks=SECOND)).then(**ended)
    s.pay(LOST, fallbacks=SECOND).wait(*RETRIES, sends=LOST, look_ups=REFUSED)
    s.ask("cancel").wait(2).then(
        calls="look_up cancel", state="failed", tried=f"default:{UNAVAILABLE}"
    )
    s.pay("deferred", fallbacks=SECOND).misreport(ChargeSeen, amount=99, status=DECLINED).hear(
        s.charge
    )
    s.then(told="conflict", calls="look_up", cases="amount_mismatch", state="failed", due=None)


@scene(THREE)
def stray_charge_has_paid(s):
    s.pay("deferred", fallbacks=SECOND)
    stray = replace(s.charge, charge_id="ch_stray", status=CAPTURED, amount_captured=100)
    s.also_list(stray).hear(stray)
    s.then(told="conflict", calls="look_up", cases="stray_charge", posted="suspense_in:100")
    _breaks_later(s).then(told="applied", state="failed", tried=f"default:{BROKEN}")


@scene(THREE)
def account_that_was_left_speaks(s):
    _break(s).pay("declined deferred", fallbacks=OTHERS).tell_the_truth()
    old = s.charge
    s.hear(old).then(told="no_op", trail="webhook_received transition_ignored")
    s.hear(old, status=PENDING).then(told="ignored_out_of_order")
    s.answer(Unknown("silence")).hear(old, status=AUTHORIZED)
    s.then(told="applied", calls="cancel", sent_charge_id=old.charge_id, pending_action=None)
    s.hear(old, status=AUTHORIZED).then(told="no_op")
    s.hear(old, status=CAPTURED, amount_captured=60, amount_refunded=10).then(
        told="conflict",
        cases="stray_charge",
        posted="suspense_in:60 suspense_out:10",
        posted_at={"default"},
        trail=Saying("release_ended"),
    )
    # The new account is not asked about that charge, nor for ever because of it.
    s.at("second").also_list(ChargeSeen(None, old.charge_id, CAPTURED, 100, "USD"))
    s.sync().then(calls="second:look_up", trail="requested")
    _breaks_later(s).then(told="applied", state="failed", due=None)
    s.at("default").hear(old, status=REFUNDED, amount_captured=None)
    s.then(told="conflict", posted="suspense_in:40 suspense_out:90", posted_at={"default"})


@scene(THREE)
def look_up_ends_an_attempt(s):
    s.pay("deferred", fallbacks=SECOND)
    conclude(_break(s), Verdict.DECLINE).sync()
    s.then(calls="look_up second:charge", state="succeeded", posted=PAID)
    s.tell_the_truth().pay("deferred", fallbacks=SECOND)
    s.misreport(ChargeSeen, method=MethodDetails("card"))
    with s.stalled_after_a_call(s.sync):
        _breaks_later(s, sends="deferred")
    s.then(trail="transition_ignored", provider_account="second")


@scene(THREE)
def account_that_is_down_is_tried_last(s):
    def fail(count, answer):
        for _ in range(count):
            s.answer(answer).pay(provider_account="default")
            s.ask("cancel", LOST)

    def expect_first(account):
        s.pay("deferred", fallbacks=SECOND).then(calls=account, state="processing")

    fault = NotProcessed("401", rejection="no_account", is_account_fault=True)
    fail(4, NotProcessed("503", retry_after=10**6))
    fail(1, NotProcessed("400", rejection="invalid_method"))
    fail(4, fault)
    expect_first("charge")
    fail(3, NotProcessed("503", retry_after=10**6))
    fail(1, fault)
    fail(1, Unknown("silence"))
    expect_first("second:charge")
    s.advance(29.999)
    _break(s.at("second")).pay("declined", fallbacks=OTHERS)
    s.then(calls="second:charge third:charge", state="failed")
    s.advance(0.001)
    expect_first("charge")


@scene(THREE)
def client_waits_for_each_account(s):
    s.answer(NotProcessed("429", retry_after=20_000)).pay(fallbacks=OTHERS).wait(14.3)
    s.expect("its answer", {"told": None}, {"told": s.sent.told})
    s.wait(0.1)
    s.expect("its answer", {"state": "processing"}, {"state": s.sent.told and s.sent.told.state})


@scene(THREE)
def accounts_have_events_of_one_id(s):
    s.pay().hear(s.charge).then(told="no_op")
    s.at("second").pay("error_after_effect", provider_account="second")
    s.happen(s.charge, provider.open_dispute, 30).hear(s.dispute, payment_id=None, again=True)
    s.then(told="unknown_payment")
    s.hear(s.dispute, payment_id=None, again=True).then(told="duplicate")
    s.conceal(type(s.dispute)).sync().tell_the_truth().wait(MINUTE)
    s.then(calls="second:look_up", posted="dispute_opened:30 fee:1500", posted_at={"second"})
    due = s.seconds_until_due(webhook_events, f"second/{s.event_id}")
    s.expect("the kept event", {"due": None}, {"due": due})


@scene("one_step by_webhook one_step")
def fallback_may_have_been_charged_in_the_time_lost(s):
    s.pay("deferred", fallbacks=OTHERS)
    s.at("second").doubt_after_a_restore()
    tried = "default:lost_in_restore second:open"
    s.then(calls="cancel", cases=STUCK, tried=tried, pending_action="cancel")
    s.resolve(STUCK).wait(14 * DAY).then(state="failed", failure_reason="written_off", due=None)
    s.at("default").pay("deferred", fallbacks=OTHERS[1:])
    s.at("second").doubt_after_a_restore().then(trail="", events="")
    _breaks_later(s.at("default"))
    s.then(told="applied", calls="third:charge", state="succeeded", posted=PAID)
    s.at("second").doubt_after_a_restore().then(trail="", events="")


@scene("by_webhook one_step")
def open_payment_is_held_after_a_restore(s):
    s.answer(NotProcessed("503", retry_after=1000)).pay().doubt_after_a_restore()
    s.then(cases=STUCK, pending_action="cancel", case_summary=Saying("send its webhook again"))
    s.wait(HOUR).then()
    s.hear(ChargeSeen(s.id, "ch_1", CANCELED, 100, "USD"))
    s.then(told="applied", state="failed", cases="", failure_reason="lost_in_restore")
    s.pay(capture="manual").doubt_after_a_restore().then(pending_action=None)
    s.ask("cancel").then(calls="cancel", pending_action="cancel")
