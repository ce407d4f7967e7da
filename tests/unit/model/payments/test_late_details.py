"""What a provider without a fence tells us late, or only once."""

from dataclasses import replace

import pytest

from payonce_model.core.calls import ListedCharge, MethodDetails, NotProcessed, RetryAdvice
from payonce_model.payments.inputs import Answered, Cancel, RequestRefund
from payonce_model.payments.records import Payment
from payonce_model.recovery.catching_up import Finding, look_at
from tests.support.changes import NOW, POLICY
from tests.support.market import Market
from tests.support.story import TWO_STEP, Story, charge
from tests.support.two_accounts import OUTAGE

BY_ID = replace(POLICY, traits=replace(POLICY.traits, has_fence=False, can_hold=lambda _: True))
WALLET = MethodDetails("paypal")
SAVING = {"save_method": True, "provider_customer_id": "theirs"}


def test_a_refund_names_the_capture():
    story = Story(charge("captured", amount_captured=1000, settlement_id="cap_1"))

    story.take(RequestRefund("ref_1", 100))

    assert (story.sent[-1].kind, story.sent[-1].settlement_id) == ("refund", "cap_1")


@pytest.mark.parametrize(
    ("tokens", "kept"),
    [
        (("a", None, None), "a"),
        ((None, "a", None), "a"),
        ((None, None, "a"), "a"),
        (("a", "b", "c"), "b"),
    ],
)
def test_a_methods_token_is_kept_from_whichever_report_has_it(tokens, kept):
    held, captured, later = (replace(WALLET, token=token) for token in tokens)
    story = Story(charge("authorized", method=held), policy=BY_ID, **SAVING)

    story.answer(charge("captured", amount_captured=1000, method=captured))
    story.notify(charge("captured", amount_captured=1000, method=later))

    assert story.payment.method.token == kept


def test_a_token_is_not_kept_unless_the_method_is_to_be_saved():
    story = Story(charge("captured", amount_captured=1000, method=WALLET))

    story.notify(charge("captured", amount_captured=1000, method=replace(WALLET, token="a")))

    assert story.payment.method == WALLET


@pytest.mark.parametrize(
    ("rejection", "state"), [("provider_unavailable", "failed"), ("rejected", "processing")]
)
def test_a_confirm_that_the_account_may_not_make_fails_the_payment(rejection, state):
    story = Story(charge("requires_action", is_approved=True), policy=BY_ID)

    story.meet(NotProcessed("refused", rejection))

    assert (story.payment.state, story.payment.operations) == (state, ())


@pytest.mark.parametrize("reply", [charge("declined"), charge("captured", amount_captured=1000)])
def test_a_late_hold_that_only_a_listing_shows_is_released_once(reply):
    market, late = Market(), ListedCharge(charge("authorized", charge_id="pi_2"), NOW)
    market.policy = BY_ID
    market.stored[Payment, "pay_1"] = Story(reply, policy=BY_ID).payment

    findings = [market.do(look_at, late, NOW) for _ in range(2)]

    assert findings == [Finding.NEWS, Finding.KNOWN]
    assert [each.charge_id for each in market.stored[Payment, "pay_1"].releases] == ["pi_2"]


def test_an_erased_payment_learns_no_method():
    story = Story(charge("pending"))
    erased = replace(story.payment.params, customer_id="payonce:erased:1")
    story.changes[-1] = replace(story.change, result=replace(story.payment, params=erased))

    story.notify(charge("captured", method=WALLET))

    assert (story.payment.state, story.payment.method) == ("succeeded", None)


def test_a_declines_advice_stands_through_its_fence_and_after_it():
    advice = RetryAdvice(wait=5)
    story = Story(charge("declined", advice=advice), policy=TWO_STEP)

    story.answer(charge("canceled"))
    story.notify(charge("declined", advice=RetryAdvice(needs_customer=True)))

    assert (story.payment.state, story.payment.advice) == ("failed", advice)


def test_a_method_is_not_saved_until_its_token_is_known():
    story = Story(charge("captured", method=WALLET), **SAVING)

    assert story.payment.saved_method_id is None


def test_a_confirm_that_is_refused_after_a_cancel_does_not_change_how_the_payment_ends():
    story = Story(charge("requires_action", is_approved=True))
    confirm = story.change.call
    story.take(Cancel())

    story.take(Answered(confirm, OUTAGE))
    story.notify(charge("canceled"))

    assert (story.payment.state, story.payment.failure_reason) == (
        "canceled",
        "canceled_by_merchant",
    )
