"""Saving, charging and removing a method; and what a decline says about trying it again."""

from dataclasses import replace

import pytest

from payonce_model.core.calls import NextAction, RetryAdvice
from payonce_model.core.records import Record
from payonce_model.core.refusals import PassingRefusal, Refusal
from payonce_model.core.time import DAY, HOUR, MINUTE
from payonce_model.payments import methods
from payonce_model.payments.decide import create_payment, open_payment
from payonce_model.payments.declines import advice_on, network_advice
from payonce_model.payments.methods import SavedMethod
from payonce_model.payments.records import DIGEST_OF, PaymentParams
from tests.support.counter import BACK, CARD, Counter
from tests.support.market import refusal

NEVER = RetryAdvice(needs_customer=True)


@pytest.fixture
def shop():
    shop = Counter()
    shop.know()
    return shop


def pay(shop, customer_id="cus", opening=create_payment, **fields):
    return shop.do(opening, "pay", PaymentParams(1000, "USD", customer_id, **fields))


def set_up(shop, status=None):
    method = shop.do(methods.begin_setup, "mth_1", "cus", "token", BACK)
    return shop.hear_setup(method.id, status) if status else method


def test_a_customer_has_one_customer_at_the_provider(shop):
    assert shop.do(methods.keep_provider_customer, "cus", "x").provider_customer_id == "theirs_cus"
    assert shop.know("other").provider_customer_id == "theirs_other"


@pytest.mark.parametrize(
    ("status", "count"), [("captured", 1), ("authorized", 1), ("pending", 0), ("declined", 0)]
)
def test_an_approved_payment_saves_its_method_once(shop, status, count):
    pay(shop, save_method=True)
    assert (shop.call.request.provider_customer_id, shop.call.request.save_method) == (
        "theirs_cus",
        True,
    )

    shop.do(methods.save_from, shop.hear(status))

    saved = [(m.state, m.token, m.details, m.payment_id) for m in shop.all(SavedMethod)]
    assert saved == [("active", "pm_saved", CARD, "pay")] * count
    assert shop.events == []


def test_a_rebuilt_payment_saves_nothing_for_an_unknown_customer(shop):
    pay(shop, f"{DIGEST_OF}1", save_method=True, provider_customer_id="given")

    assert shop.hear("captured").params.provider_customer_id == "given"
    assert shop.all(SavedMethod) == []


def test_a_payment_keeps_the_method_that_paid(shop):
    pay(shop)
    other = replace(CARD, last4="0005")
    first, last = (replace(m, exp_month=None, exp_year=None, token=None) for m in (CARD, other))

    assert shop.hear("pending").method == shop.hear("pending", method=other).method == first
    assert shop.hear("captured", method=other).method == shop.hear("captured").method == last


def test_a_saved_method_is_charged_by_the_providers_ids(shop):
    set_up(shop, "succeeded")

    payment = pay(shop, payment_method="mth_1", save_method=True)

    sent = shop.call.request
    assert (sent.payment_method, sent.provider_customer_id) == ("pm_saved", "theirs_cus")
    assert (sent.save_method, payment.saved_method_id) == (False, "mth_1")


@pytest.mark.parametrize("field", ["customer_id", "provider", "provider_account"])
def test_a_method_serves_only_its_own_customer_and_account(shop, field):
    shop.stored[Record, "mth_1"] = replace(set_up(shop, "succeeded"), **{field: "other"})

    assert refusal(pay, shop, opening=open_payment, payment_method="mth_1") == "NotFound"


def test_a_removed_method_is_refused_to_a_request_and_fails_a_renewal(shop):
    assert shop.do(methods.note_detached, set_up(shop, "succeeded").id).state == "active"
    assert [shop.do(methods.remove, "mth_1").state for _ in "12"] == ["removing"] * 2

    assert refusal(pay, shop, payment_method="mth_1") == "NotFound"
    assert advice_on(pay(shop, opening=open_payment, payment_method="mth_1")) == NEVER
    assert (shop.call, shop.latest.failure_reason) == (None, "payment_method_removed")
    assert shop.do(methods.note_detached, "mth_1") == shop.do(methods.remove, "mth_1")
    assert shop["mth_1"].state == "removed"


def test_removing_a_pending_method_ends_its_setup_for_good(shop):
    ended = shop.do(methods.remove, set_up(shop).id)

    assert (ended.state, ended.return_url) == ("failed", None)
    assert shop.hear_setup("mth_1", "succeeded") == ended
    with pytest.raises(Refusal, match="never saved"):
        shop.do(methods.remove, "mth_1")


def test_a_setup_keeps_its_secrets_only_while_it_needs_them(shop):
    action = NextAction("use_stripe_sdk", None, "secret")
    waiting = shop.hear_setup(set_up(shop).id, "requires_action", next_action=action)
    assert (waiting.setup_id, waiting.next_action) == ("seti", action)
    assert shop.hear_setup("mth_1", "requires_action", next_action=action) == waiting
    assert (
        shop.hear_setup("mth_1", "succeeded", method=replace(CARD, token=None)).state == "pending"
    )

    saved = shop.hear_setup("mth_1", "succeeded")

    assert (saved.state, saved.next_action, saved.return_url) == ("active", None, None)


@pytest.mark.parametrize(
    ("status", "action", "patience", "reason"),
    [
        (None, None, 15 * MINUTE, "provider_unavailable"),
        ("requires_action", NextAction("use_stripe_sdk"), HOUR, "authentication_abandoned"),
        ("requires_action", NextAction("verify_with_microdeposits"), 14 * DAY, "pending_too_long"),
        ("pending", None, 14 * DAY, "pending_too_long"),
    ],
)
def test_no_setup_waits_for_ever(shop, status, action, patience, reason):
    set_up(shop)
    if status:
        shop.hear_setup("mth_1", status, next_action=action)
    shop.now += patience - 1
    assert shop.do(methods.hear_setup, "mth_1", None).state == "pending"
    shop.now += 1

    failed = shop.do(methods.hear_setup, "mth_1", None)
    assert (failed.failure_reason, failed.next_action) == (reason, None)


def test_a_setup_succeeds_with_the_providers_account_of_the_method(shop):
    set_up(shop)
    assert shop.hear_setup("mth_1", "succeeded", id="first", method=None).state == "pending"

    saved = shop.hear_setup("mth_1", "succeeded")

    assert (saved.setup_id, saved.details, saved.token) == ("seti", CARD, "pm_saved")


@pytest.mark.parametrize("status", ["requires_action", "declined"])
@pytest.mark.parametrize(("given", "kept"), [("token", "token"), ('{"cvc": "x"}', methods.ERASED)])
def test_a_setup_keeps_a_browsers_data_only_until_the_provider_answers(shop, status, given, kept):
    shop.do(methods.begin_setup, "mth_1", "cus", given, BACK)

    assert shop.hear_setup("mth_1", status).token == kept


def test_a_setup_for_a_customer_who_was_erased_just_now_can_be_sent_again(shop):
    with pytest.raises(PassingRefusal):
        shop.do(methods.begin_setup, "mth_1", "erased", "token", BACK)


@pytest.mark.parametrize(
    ("given", "is_saved", "is_data"),
    [
        (None, False, False),
        ("pm_1", False, False),
        ("mth_1", True, False),
        ('{"cvc": "x"}', False, True),
        (methods.ERASED, False, False),
    ],
)
def test_a_way_to_pay_is_known_by_its_form(given, is_saved, is_data):
    assert (methods.is_saved_id(given), methods.is_browser_data(given)) == (is_saved, is_data)


@pytest.mark.parametrize(
    ("network", "decline_code", "advice_code", "advice"),
    [
        ("visa", "R1", None, NEVER),
        ("visa", "1A", None, NEVER),
        ("visa", "51", "03", None),
        ("amex", "41", "24", None),
        ("mastercard", "41", "02", None),
        ("mastercard", "51", "21", NEVER),
        ("mastercard", "51", "24", RetryAdvice(wait=HOUR)),
        *(
            ("mastercard", "51", str(code), RetryAdvice(wait=days * DAY))
            for code, days in zip(range(25, 31), (1, 2, 4, 6, 8, 10), strict=True)
        ),
    ],
)
def test_a_code_means_something_only_on_its_own_network(network, decline_code, advice_code, advice):
    assert network_advice(network, decline_code, advice_code) == advice
