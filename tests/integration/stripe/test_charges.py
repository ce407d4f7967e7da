"""Charging through the whole service, with the Stripe double as the provider."""

from contextlib import closing

import pytest

from tests.support.books import DAY, listed, movements, refund, shown
from tests.support.loopback import LoopbackServer, Reply
from tests.support.stripe_double import faults
from tests.support.stripe_double.double import ALWAYS
from tests.support.stripe_world import CHALLENGES, DECLINES, PAYS, PENDS

RETURN_URL = "https://shop.invalid/back"


def keys(stripe, name):
    return {call.key for call in stripe.received(name)}


def test_a_charge_is_created_and_then_confirmed_under_another_key(shop, stripe):
    payment = shop.pay(10000)

    assert (payment["state"], shop.taken()) == ("succeeded", [10000])
    assert payment["id"] in shop.intent(payment)["metadata"].values()
    (create,), (confirm,) = stripe.received("intent.create"), stripe.received("intent.confirm")
    assert not create.params.get("confirm")
    assert create.key != confirm.key
    assert not {"applied", "conflict"} & set(shop.deliver())
    assert shop.balances() == {"sales": -10000, "fees": 320, "provider": 9680}


@pytest.mark.parametrize(
    ("currency", "ours", "theirs"),
    [("JPY", 100, 100), ("KWD", 18600, 18600), ("ISK", 1000, 100000), ("MGA", 500000, 5000)],
)
def test_amounts_cross_in_stripes_own_units_both_ways(shop, stripe, currency, ours, theirs):
    payment = shop.pay(ours, currency=currency)
    refund(shop, payment, ours // 2)
    shop.deliver()

    assert shop.taken() == [theirs]
    assert stripe.books.all("refund")[0]["amount"] == theirs // 2
    assert shown(shop, payment, "amount_captured", "amount_refunded") == (ours, ours // 2)
    assert shop.cases() == []


@pytest.mark.parametrize(
    ("currency", "amount"),
    [("IDR", 1_000_000_00), ("IDR", 10**12 - 1), ("COP", 5_000_000_00), ("VND", 150_000_000)],
)
def test_an_amount_of_up_to_twelve_digits_is_charged_and_refunded(shop, currency, amount):
    payment = shop.pay(amount, currency=currency)
    refund(shop, payment, amount)

    assert (shop.taken(), shown(shop, payment, "amount_refunded")) == ([amount], (amount,))


@pytest.mark.parametrize("method", ["pm_card_amex", PENDS])
def test_an_amount_over_the_methods_own_limit_fails_and_says_so(shop, method):
    payment = shop.pay(10**9, method, currency="VND")

    assert (payment["state"], payment["failure_reason"]) == ("failed", "amount_too_large")


@pytest.mark.parametrize(
    ("currency", "amount"),
    [("KWD", 18601), ("MGA", 500050), ("UGX", 5000), ("ISK", 10**10), ("KRW", 49)],
)
def test_an_amount_that_stripe_cannot_take_is_never_sent(shop, stripe, currency, amount):
    body = shop.payment_body(amount, currency=currency, payment_method=PAYS)
    response = shop.post("/payments", body)

    assert (response.status_code, response.json()["code"]) == (400, "invalid_request")
    assert stripe.received("intent.create") == []


@pytest.mark.parametrize(
    "terms", [{"amount": 10, "currency": "TRY"}, {"payment_method": "pm_never_made"}]
)
def test_what_stripe_rejects_fails_without_a_charge(shop, terms):
    payment = shop.pay(**terms)
    shop.advance(10)

    assert (shown(shop, payment, "state"), shop.taken(), shop.cases()) == (("failed",), [], [])


@pytest.mark.parametrize("step", ["intent.create", "intent.confirm"])
@pytest.mark.parametrize(
    "fault",
    [
        faults.lost,
        faults.late,
        faults.silent,
        faults.dropped,
        faults.rate_limited,
        faults.bad_gateway,
    ],
)
def test_one_mishap_at_either_step_ends_in_one_charge_under_one_key(shop, stripe, step, fault):
    stripe.fail(step, fault)
    payment = shop.pay()
    shop.advance(20)
    stripe.catch_up()
    shop.deliver()

    assert (shown(shop, payment, "state"), shop.taken()) == (("succeeded",), [1000])
    assert (len(keys(stripe, step)), shop.cases()) == (1, [])


def test_confirms_that_never_arrive_in_time_are_fenced_and_then_take_nothing(shop, stripe):
    stripe.fail("intent.confirm", faults.late, times=ALWAYS)
    payment = shop.pay()
    assert payment["state"] == "processing"
    shop.advance(60)

    assert shown(shop, payment, "state") == ("failed",)
    assert shop.intent(payment)["status"] == "canceled"
    assert {reply.status for reply in stripe.catch_up()} == {400}
    assert (shop.taken(), len(keys(stripe, "intent.confirm"))) == ([], 1)


def test_a_409_is_not_a_refusal(shop, stripe):
    stripe.fail("intent.confirm", faults.slow)
    stripe.fail("intent.cancel", faults.rate_limited, times=ALWAYS)
    payment = shop.pay()
    shop.advance(30)
    assert len(stripe.received("intent.confirm")) > 1
    assert shown(shop, payment, "state") == ("processing",)

    stripe.catch_up()

    assert (shop.act(payment, "sync")["state"], shop.taken()) == ("succeeded", [1000])


@pytest.mark.parametrize(
    ("step", "fault", "state", "taken"),
    [
        ("intent.confirm", faults.stored_500_with_effect, "succeeded", [1000]),
        ("intent.confirm", faults.stored_500_without_effect, "failed", []),
        ("intent.create", faults.stored_500_with_effect, "failed", []),
    ],
)
def test_a_stored_500_is_settled_without_a_new_key(shop, stripe, step, fault, state, taken):
    stripe.fail(step, fault)
    payment = shop.pay()
    assert payment["state"] == "processing"
    shop.advance(60)
    shop.deliver()

    assert (shown(shop, payment, "state"), shop.taken()) == ((state,), taken)
    assert (len(keys(stripe, step)), shop.cases()) == (1, [])


@pytest.mark.parametrize("refusal", [faults.rate_limited, faults.unauthorized])
def test_a_refusal_says_nothing_of_an_earlier_attempt(shop, stripe, refusal):
    stripe.fail("intent.confirm", faults.dropped)
    for name in ("intent.confirm", "intent.retrieve", "intent.cancel"):
        stripe.fail(name, refusal, times=ALWAYS)
    payment = shop.pay()
    shop.advance(30)
    assert shown(shop, payment, "state") == ("processing",)

    stripe.recover()

    assert (shop.act(payment, "sync")["state"], shop.taken()) == ("succeeded", [1000])


def test_a_decline_is_failed_only_once_it_is_fenced(shop, stripe):
    stripe.fail("intent.cancel", faults.lost)
    payment = shop.pay(payment_method=DECLINES)
    assert payment["state"] == "processing"
    assert shop.intent(payment)["status"] == "requires_payment_method"
    shop.advance(20)

    assert shown(shop, payment, "state", "failure_reason") == ("failed", "insufficient_funds")
    assert shop.intent(payment)["status"] == "canceled"
    assert "conflict" not in shop.deliver()


def test_a_fence_whose_key_holds_a_stored_500_is_set_in_the_end(shop, stripe):
    stripe.fail("intent.cancel", faults.stored_500_without_effect)
    payment = shop.pay(payment_method=DECLINES)
    shop.advance(60)
    shop.jump(3600)

    assert shop.intent(payment)["status"] == "canceled"
    assert shown(shop, payment, "state") == ("failed",)


def test_a_fence_that_was_refused_while_processing_is_set_after_the_decline(shop, stripe):
    stripe.fail("intent.confirm", faults.stored_500_with_effect)
    stripe.fail("intent.retrieve", faults.bad_gateway, times=ALWAYS)
    payment = shop.pay(payment_method=PENDS)
    shop.advance(40)
    assert stripe.received("intent.cancel")

    stripe.recover()
    stripe.intents.settle(payment["provider_charge_id"], "insufficient_funds")
    shop.deliver()
    shop.advance(60)
    shop.jump(3600)

    assert shop.intent(payment)["status"] == "canceled"
    assert shown(shop, payment, "state") == ("failed",)


def test_a_capture_whose_key_holds_a_stored_500_becomes_a_case(shop, stripe):
    payment = shop.pay(capture="manual")
    stripe.fail("intent.capture", faults.stored_500_without_effect)
    shop.act(payment, "capture")
    shop.advance(60)
    shop.jump(3600)

    assert (shown(shop, payment, "state"), shop.taken()) == (("authorized",), [])
    assert shop.cases() == ["stuck_operation"]


def test_a_declined_intent_that_is_paid_before_the_fence_is_booked(shop, stripe):
    stripe.fail("intent.cancel", faults.lost)
    payment = shop.pay(payment_method=DECLINES)
    retry = {"payment_method": PAYS, "return_url": RETURN_URL}
    stripe.intents.confirm(payment["provider_charge_id"], retry)
    shop.advance(20)

    assert shown(shop, payment, "state", "amount_captured") == ("succeeded", 1000)


@pytest.mark.parametrize("fields", [{}, {"return_url": RETURN_URL}])
def test_a_challenge_gives_the_browser_what_it_needs(shop, stripe, fields):
    payment = shop.pay(payment_method=CHALLENGES, **fields)
    intent, action = shop.intent(payment), payment["next_action"]

    assert payment["state"] == "requires_action"
    if fields:
        assert action["url"] == intent["next_action"]["redirect_to_url"]["url"]
    else:
        assert action["client_secret"] == intent["client_secret"]
    assert shop.act(payment, "confirm")["state"] == "requires_action"
    stripe.intents.authenticate(intent["id"])
    paid = shop.act(payment, "confirm")
    assert (paid["state"], paid["next_action"], shop.taken()) == ("succeeded", None, [1000])


def test_the_browser_and_the_webhook_at_once_make_one_attempt(shop, stripe):
    payment = shop.pay(payment_method=CHALLENGES, return_url=RETURN_URL)
    shop.deliver()
    stripe.intents.authenticate(payment["provider_charge_id"])

    returns = [shop.begin("POST", f"/payments/{payment['id']}/confirm") for _ in range(2)]
    shop.finish(*returns, *map(shop.begin_webhook, stripe.new_events()))

    assert len(stripe.received("intent.confirm")) == 1
    assert (shown(shop, payment, "state"), shop.taken()) == (("succeeded",), [1000])
    assert movements(shop, payment) == [("capture", 1000)]


@pytest.mark.parametrize("is_abandoned", [False, True])
def test_a_failed_or_abandoned_challenge_is_fenced(shop, stripe, is_abandoned):
    payment = shop.pay(payment_method=CHALLENGES)
    if is_abandoned:
        shop.jump(3601)
    else:
        stripe.intents.authenticate(payment["provider_charge_id"], passed=False)
        shop.deliver()
    shop.advance(5)

    assert shop.reload(payment)["state"] in ("failed", "canceled")
    assert shop.intent(payment)["status"] == "canceled"


@pytest.mark.parametrize(("outcome", "state"), [("pays", "succeeded"), ("do_not_honor", "failed")])
def test_a_processing_intent_is_followed_without_webhooks(shop, stripe, outcome, state):
    payment = shop.pay(payment_method=PENDS)
    shop.advance(5)
    assert shown(shop, payment, "state") == ("processing",)

    stripe.intents.settle(payment["provider_charge_id"], outcome)
    shop.jump(3600)

    assert shown(shop, payment, "state") == (state,)


@pytest.mark.parametrize("fault", [faults.healthy, faults.stored_500_with_effect])
def test_a_partial_capture_shows_the_same_on_both_sides(shop, stripe, fault):
    payment = shop.pay(10000, capture="manual")
    assert (payment["state"], shop.taken()) == ("authorized", [])

    stripe.fail("intent.capture", fault)
    shop.act(payment, "capture", {"amount": 8000})
    shop.advance(10)
    shop.deliver(reversed(stripe.new_events()))

    assert shown(shop, payment, "state", "amount_captured", "net") == ("succeeded", 8000, 8000)
    assert (shop.taken(), shop.cases()) == ([8000], [])


def test_a_hold_is_released_by_a_cancel_or_by_time(shop, stripe):
    released, lapsed = shop.pay(capture="manual"), shop.pay(capture="manual")

    assert shop.act(released, "cancel")["state"] == "canceled"
    assert shop.intent(released)["status"] == "canceled"
    shop.jump(7 * DAY + 60)
    assert shop.intent(lapsed)["cancellation_reason"] == "expired"
    assert (shown(shop, lapsed, "state"), shop.taken()) == (("canceled",), [])


@pytest.mark.parametrize("by_webhook", [True, False])
def test_a_fee_that_arrives_late_is_booked_once(shop, stripe, by_webhook):
    stripe.intents.fees_are_late = True
    payment = shop.pay(10000)
    shop.deliver()
    assert shown(shop, payment, "state", "fee") == ("succeeded", None)

    stripe.intents.post_fee(payment["provider_charge_id"])
    if by_webhook:
        shop.deliver()
    else:
        shop.jump(DAY)

    assert shown(shop, payment, "fee") == ({"amount": 320, "currency": "USD"},)
    shop.act(payment, "sync")
    assert listed(shop, "/ledger/postings", payment, "amount") == [(10000,), (320,)]


def test_a_status_that_nobody_knows_opens_a_case_and_decides_nothing(shop, stripe):
    def in_limbo(stripe, call):
        stripe.books.get("payment_intent", *call.ids)["status"] = "requires_telepathy"
        return Reply(200, stripe.books.get("payment_intent", *call.ids))

    stripe.fail("intent.confirm", in_limbo, times=ALWAYS)
    payment = shop.pay()
    shop.advance(60)
    shop.jump(3600)

    assert shown(shop, payment, "state") == ("processing",)
    assert [case["payment_id"] for case in shop.items("/cases")][:1] == [payment["id"]]
    assert shop.balances() == {}


def test_a_reply_for_another_amount_is_not_success(shop, stripe):
    def for_less(stripe, call):
        stripe.books.get("payment_intent", *call.ids).update(amount=100, currency="inr")
        return stripe.process(call)

    stripe.fail("intent.confirm", for_less)
    payment = shop.pay()
    shop.advance(10)

    assert shop.reload(payment)["state"] != "succeeded"
    assert "amount_mismatch" in shop.cases()


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_not_followed_and_is_no_answer(shop, stripe, status):
    followed = []
    elsewhere = LoopbackServer(lambda *request: followed.append(request) or Reply(200, {}))
    with closing(elsewhere):
        stripe.fail("intent.confirm", faults.redirected(elsewhere.url, status))
        assert shop.pay()["state"] == "processing"

    assert followed == []
