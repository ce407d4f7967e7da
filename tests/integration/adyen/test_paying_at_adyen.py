"""Payments, holds and 3-D Secure over HTTP, judged by the double's own books."""

import json

import pytest

from tests.support.accounts import config_with, route_of, way
from tests.support.adyen_double import faults
from tests.support.adyen_double.double import ALWAYS
from tests.support.adyen_world import RETURN_URL, AdyenWorld
from tests.support.books import DAY, shown
from tests.support.restoring import copy_of, lost, resume
from tests.support.settlements import open_cases
from tests.support.shopping import checkout_request, now, order, product

IDEAL = json.dumps({"paymentMethod": {"type": "ideal"}})


def test_a_card_is_held_then_captured_and_paid_only_on_adyens_word(shop, adyen):
    payment = shop.pay()

    assert payment["state"] == "processing"
    assert [call.name for call in adyen.calls] == ["payments", "captures"]
    assert adyen.calls[0].params["additionalData"] == {"manualCapture": "true"}
    assert shop.balances() == {}

    shop.deliver()
    assert shown(shop, payment, "state", "provider", "method") == (
        "succeeded",
        "adyen",
        {"type": "card", "brand": "visa", "last4": "1142"},
    )
    assert (adyen.books.taken(), shop.balances()["provider"]) == ([1000], 1000)


def test_a_refusal_fails_the_payment_with_its_reason(shop, adyen):
    for code, reason in [
        (12, "insufficient_funds"),
        (20, "fraudulent"),
        (4, "acquirer_error"),
        (2, "declined"),
    ]:
        payment = shop.paid(payment_method=adyen.drop_in(refusal=code))

        assert (payment["state"], payment["failure_reason"]) == ("failed", reason)
        assert {call.name for call in adyen.calls} == {"payments"}


@pytest.mark.parametrize("endpoint", ["payments", "captures"])
@pytest.mark.parametrize(
    "fault",
    [
        faults.dropped,
        faults.lost,
        faults.late,
        faults.slow,
        faults.error_after_effect,
        faults.bad_gateway,
        faults.error(503, "703", "internal", is_transient=True),
    ],
    ids=["dropped", "lost", "late", "704", "500", "502", "703"],
)
def test_whatever_befalls_one_call_the_card_pays_once(shop, adyen, endpoint, fault):
    adyen.fail(endpoint, fault)
    payment = shop.pay()
    shop.advance(5)
    adyen.catch_up()
    shop.deliver()

    assert shown(shop, payment, "state") == ("succeeded",)
    assert (adyen.books.taken(), adyen.books.held(), open_cases(shop)) == ([1000], [], [])
    assert len({(call.key, str(call.params)) for call in adyen.received(endpoint)}) == 1


def test_a_request_that_lands_after_the_payment_has_failed_only_holds_and_is_released(shop, adyen):
    adyen.fail("payments", faults.late)
    adyen.fail("payments", faults.lost, times=ALWAYS)
    payment = shop.pay()
    shop.jump(3600)
    assert shown(shop, payment, "state") == ("failed",)

    adyen.catch_up()
    assert adyen.books.held() == [1000]
    shop.deliver()

    assert (adyen.books.taken(), adyen.books.held(), open_cases(shop)) == ([], [], [])
    assert shown(shop, payment, "state") == ("failed",)


def test_an_outage_fails_over_and_the_late_hold_is_released(adyen, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config_with(tmp_path, backup={})
    shop = AdyenWorld(f"sqlite:///{tmp_path}/payonce.db", adyen)
    try:
        adyen.fail("payments", faults.late, times=ALWAYS)
        payment = shop.pay(fallbacks=[way("normal")])
        shop.advance(20)
        adyen.catch_up()
        shop.deliver()

        payment = shop.reload(payment)
        assert [account for account, _ in route_of(payment)] == ["default", "backup"]
        assert payment["state"] == "succeeded"
        assert (adyen.books.taken(), adyen.books.held()) == ([], [])

        adyen.recover()
        shop.jump(3600)
        for code, attempts in ((9, 2), (20, 1)):
            refused = shop.pay(1000, adyen.drop_in(refusal=code), fallbacks=[way("normal")])
            assert len(refused["attempts"]) == attempts
    finally:
        shop.close()


def test_a_hold_is_captured_in_part_and_the_rest_may_lapse(shop, adyen):
    payment = shop.paid(capture="manual")
    assert (payment["state"], adyen.books.held()) == ("authorized", [1000])

    assert shop.act(payment, "capture", {"amount": 600})["pending_action"] == "capture"
    adyen.books.expire(payment["provider_charge_id"])
    shop.deliver()

    assert shown(shop, payment, "state", "amount_captured") == ("succeeded", 600)
    assert (adyen.books.taken(), open_cases(shop)) == ([600], [])


def test_a_canceled_hold_is_released_even_if_the_first_cancel_is_lost(shop, adyen):
    payment = shop.paid(capture="manual")
    adyen.fail("cancels", faults.lost)

    assert shop.act(payment, "cancel")["state"] == "canceled"
    shop.jump(DAY)
    shop.deliver()
    shop.jump(8 * DAY)

    assert (adyen.books.held(), len(adyen.received("cancels")), open_cases(shop)) == ([], 2, [])


@pytest.mark.parametrize("end", ["expire", "cancel"])
def test_a_hold_that_ends_at_adyen_cancels_its_payment(shop, adyen, end):
    payment = shop.paid(capture="manual")

    getattr(adyen.books, end)(payment["provider_charge_id"])
    shop.deliver()

    assert shown(shop, payment, "state") == ("canceled",)


def test_a_rejected_capture_fails_the_payment_and_releases_its_hold(shop, adyen):
    adyen.books.rejects_captures = True

    payment = shop.paid()

    assert (payment["state"], payment["failure_reason"]) == ("failed", "capture_rejected")
    assert (adyen.books.taken(), adyen.books.held()) == ([], [])


def challenged(shop, **fields):
    payment = shop.pay(1000, shop.adyen.drop_in(challenges=True), return_url=RETURN_URL, **fields)
    assert (payment["state"], payment["next_action"]["type"]) == ("requires_action", "redirect")
    return payment, payment["next_action"]["url"]


@pytest.mark.parametrize(("passes", "state"), [(True, "succeeded"), (False, "failed")])
def test_3d_secure_ends_with_what_the_browser_brings_back(shop, adyen, passes, state):
    payment, url = challenged(shop)
    result = adyen.books.authenticate(url, passes=passes)
    forgotten = shop.post(f"/payments/{payment['id']}/confirm")
    assert (forgotten.status_code, "action_result" in forgotten.text) == (400, True)

    shop.act(payment, "confirm", {"action_result": result})
    shop.deliver()

    assert shown(shop, payment, "state") == (state,)
    assert adyen.books.taken() == [1000] * passes


def test_a_customer_who_passes_3d_secure_too_late_is_not_charged(shop, adyen):
    payment, url = challenged(shop)
    shop.jump(3700)

    adyen.books.authenticate(url, authorises_at_once=True)
    shop.deliver()

    assert shown(shop, payment, "failure_reason") == ("authentication_abandoned",)
    assert (adyen.books.taken(), adyen.books.held()) == ([], [])


def test_one_payments_redirect_does_not_pay_another(shop, adyen):
    (first, url), (second, _) = challenged(shop), challenged(shop)

    shop.act(second, "confirm", {"action_result": adyen.books.authenticate(url)})
    shop.deliver()

    assert shown(shop, first, "state") == ("succeeded",)
    assert shown(shop, second, "amount_captured", "provider_charge_id") == (0, None)


def test_a_challenge_with_nowhere_to_return_to_fails(shop, adyen):
    payment = shop.pay(1000, adyen.drop_in(challenges=True))

    assert (payment["state"], payment["failure_reason"]) == ("failed", "authentication_required")


def test_a_bank_redirect_cannot_be_stopped_and_pays_with_no_capture(shop, adyen):
    payment = shop.pay(1000, IDEAL, currency="EUR", return_url=RETURN_URL)
    shop.jump(3700)
    assert shown(shop, payment, "state") != ("failed",)

    adyen.books.authenticate(payment["next_action"]["url"], authorises_at_once=True)
    shop.deliver()

    assert shown(shop, payment, "state", "amount_captured") == ("succeeded", 1000)
    assert [call.name for call in adyen.calls] == ["payments"]


def test_an_abandoned_bank_redirect_fails_when_its_offer_closes(shop, adyen):
    payment = shop.pay(1000, IDEAL, currency="EUR", return_url=RETURN_URL)

    adyen.books.close_offer(*adyen.books.payments)
    shop.deliver()

    assert shown(shop, payment, "state", "failure_reason") == ("failed", "authentication_abandoned")


def test_a_bank_redirect_is_never_sent_as_a_hold(shop, adyen):
    body = shop.payment_body(payment_method=IDEAL, return_url=RETURN_URL, capture="manual")

    assert shop.post("/payments", body).json()["failure_reason"] == "invalid_payment_method"
    assert adyen.calls == []


def test_a_bank_redirect_with_no_way_back_is_refused(shop):
    response = shop.post("/payments", shop.payment_body(payment_method=IDEAL))

    assert (response.status_code, shop.items("/payments")) == (400, [])
    assert "`return_url`" in response.json()["detail"]


def test_a_token_without_its_shopper_is_no_fault_of_the_account(shop, adyen):
    """Such as another provider's token, once Adyen is the preferred account."""
    assert shop.pay(1000, "pm_card_visa")["failure_reason"] == "invalid_payment_method"
    assert (adyen.calls, shop.items("/cases")) == ([], [])

    token = adyen.books.store("ada")
    assert shop.paid(payment_method=token, provider_customer_id="ada")["state"] == "succeeded"


def test_the_trail_gives_the_amount_that_a_webhook_says_was_captured(shop):
    trail = shop.items(f"/payments/{shop.paid()['id']}/events")

    heard = [each["reason"] for each in trail if each["type"] == "webhook_received"]
    assert heard[-1].endswith(" of 10.00 USD is captured")


def test_amounts_are_written_in_adyens_own_units(shop, adyen):
    for currency, amount, sent in [
        ("ISK", 1500, 150_000),
        ("CLP", 900, 90_000),
        ("IDR", 50_000_00, 50_000),
        ("KWD", 1234, 1234),
    ]:
        payment = shop.paid(amount, currency=currency)

        assert (payment["amount_captured"], adyen.books.taken()[-1]) == (amount, sent)


def test_what_adyen_cannot_take_is_refused_before_anything_is_stored(shop, adyen):
    for fields, word in [
        ({"currency": "IDR", "amount": 1050}, "multiples of 1.00 IDR"),
        ({"payment_method": None}, "Adyen needs"),
        ({"payment_method": '{"paymentMethod": {"type": "klarna"}}'}, "Adyen needs"),
        ({"payment_method": '{"paymentMethod": {"number": "4111111145551142"}}'}, "card number"),
        ({"payment_method": "TOKEN", "off_session": True}, "shopperReference"),
    ]:
        response = shop.post(
            "/payments", shop.payment_body(payment_method=adyen.drop_in()) | fields
        )

        assert (response.status_code, word in response.text) == (400, True)
        assert (shop.items("/payments"), adyen.calls) == ([], [])


def test_a_checkout_pays_with_drop_ins_data_and_refuses_other_json(shop, adyen):
    _, path, body = checkout_request(shop, order(shop, product(shop)))

    assert shop.post(path, body | {"payment_method": "{}"}).status_code == 400
    bought = shop.post(path, body | {"payment_method": adyen.drop_in()}).json()
    shop.deliver()

    assert (now(shop, bought, "state"), adyen.books.taken()) == ("paid", [1000])


def test_a_browser_cannot_choose_the_amount_or_somebody_elses_token(shop, adyen):
    data = json.loads(adyen.drop_in()) | {"amount": {"value": 1}, "shopperReference": "ada"}
    data["paymentMethod"]["storedPaymentMethodId"] = adyen.books.store("ada")

    shop.paid(payment_method=json.dumps(data))

    sent = adyen.calls[0].params
    assert (sent["amount"]["value"], "shopperReference" in sent) == (1000, False)
    assert "storedPaymentMethodId" not in sent["paymentMethod"]


def test_encrypted_fields_and_redirect_results_are_erased_once_answered(shop, adyen):
    cards = [adyen.drop_in(), adyen.drop_in(refusal=2), adyen.drop_in(challenges=True)]
    over_the_limit = adyen.drop_in()
    shop.pay(99_999_00, over_the_limit)
    *_, payment = [shop.pay(1000, card, return_url=RETURN_URL) for card in cards]
    result = adyen.books.authenticate(payment["next_action"]["url"])
    shop.act(payment, "confirm", {"action_result": result})
    to_save = [adyen.drop_in(), adyen.drop_in(refusal=2), adyen.drop_in(challenges=True)]
    for card in to_save:
        body = {"customer_id": "ada", "payment_method": card, "return_url": RETURN_URL}
        shop.post("/payment-methods", body).raise_for_status()

    stored = copy_of(shop, marked=True).read_bytes()

    assert payment["id"].encode() in stored
    given = (json.loads(each)["paymentMethod"] for each in (*cards, *to_save, over_the_limit))
    for secret in (result, *(each["encryptedSecurityCode"] for each in given)):
        assert secret[20:60].encode() not in stored


@pytest.mark.parametrize("shop_settings", [{"adyen_api_key": "wrong"}])
def test_a_wrong_key_is_the_accounts_fault_and_is_never_shown(shop):
    payment = shop.pay()
    shop.advance(5)

    assert shown(shop, payment, "failure_reason") == ("provider_unavailable",)
    assert open_cases(shop) == ["provider_account"]
    assert "wrong" not in shop.get(f"/payments/{payment['id']}/events").text


def test_an_unknown_result_code_is_a_case_and_is_not_captured(shop, adyen):
    adyen.fail("payments", faults.altered(resultCode="PartiallyAuthorised"))

    payment = shop.pay()

    assert (payment["state"], open_cases(shop)) == ("processing", ["unknown_status"])
    assert adyen.books.taken() == []


def test_a_request_that_a_restore_lost_finds_its_charge_when_it_is_made_again(shop, adyen):
    body = shop.payment_body(payment_method=adyen.drop_in())
    with lost(shop, marked=True):
        shop.post("/payments", body, key="order-1")
    assert shop.deliver() == ["unknown_payment"] * 2
    calls = len(adyen.calls)
    assert shop.post("/payments", body, key="order-1").status_code >= 400
    assert len(adyen.calls) == calls

    resume(shop, force=True)
    payment = shop.post("/payments", body, key="order-1").json()
    shop.jump(3600)

    assert shown(shop, payment, "state") == ("succeeded",)
    assert (adyen.books.taken(), len(adyen.books.payments)) == ([1000], 1)


def test_a_payment_whose_end_a_restore_lost_is_not_sent_again_and_a_webhook_ends_it(shop, adyen):
    payment, url = challenged(shop)
    with lost(shop, marked=True):
        shop.act(payment, "confirm", {"action_result": adyen.books.authenticate(url)})
        shop.deliver()
    resume(shop, force=True)
    shop.jump(2 * 3600)
    assert shown(shop, payment, "state") != ("failed",)
    assert open_cases(shop) == ["stuck_operation"]

    shop.deliver(adyen.books.items[:])

    assert shown(shop, payment, "state") == ("succeeded",)
    assert [len(adyen.received(name)) for name in ("payments", "details", "captures")] == [1] * 3
    assert adyen.books.taken() == [1000]
