"""Payments, holds and refunds at PayPal, over HTTP, and with calls that go wrong."""

import pytest

from tests.support.books import DAY, listed, refund, shown
from tests.support.paypal_double import faults, orders
from tests.support.paypal_double.double import ALWAYS
from tests.support.provider_specs import needs_specs

HOUR = 3600


def outcome(shop, payment):
    return shown(shop, payment, "state", "failure_reason")


def test_a_saved_wallet_is_held_and_then_captured_for_good(shop, paypal):
    payment = shop.pay(2500, reference="order-1", description="For Ada")

    (created,), (captured,) = paypal.received("order.create"), paypal.received("hold.capture")
    capture = paypal.orders.capture_of(payment["provider_charge_id"])
    assert (created.body["intent"], captured.body["final_capture"]) == ("AUTHORIZE", True)
    assert (payment["state"], payment["provider"]) == ("succeeded", "paypal")
    assert (payment["settlement_id"], payment["method"]["type"]) == (capture["id"], "paypal")
    assert shop.balances()["fees"] == 105
    assert not any(text in str(created.body) for text in ("order-1", "Ada", "cus_"))
    assert shop.agrees_with_paypal()


@pytest.mark.parametrize("news", ["confirm", "webhook", "look-up"])
def test_an_approved_order_is_paid_however_we_learn_of_it(shop, paypal, news):
    payment = shop.redirect()
    assert payment["state"] == "requires_action"
    assert payment["next_action"]["url"].endswith(payment["provider_charge_id"])

    shop.approve(payment)
    assert paypal.orders.holds() == shop.taken() == []
    if news == "confirm":
        shop.act(payment, "confirm")
    elif news == "webhook":
        shop.deliver()
    shop.advance(5 if news == "look-up" else 0.5)

    assert (shop.reload(payment)["state"], shop.taken()) == ("succeeded", [1000])


def test_a_payer_who_comes_back_without_approving_can_still_approve(shop):
    payment = shop.redirect()

    again = shop.act(payment, "confirm")
    assert (again["state"], again["next_action"]) == ("requires_action", payment["next_action"])
    shop.approve(payment)

    assert shop.act(payment, "confirm")["state"] == "succeeded"


def test_an_order_that_is_approved_after_we_gave_up_is_never_authorized(shop, paypal):
    payment = shop.redirect()
    shop.jump(HOUR + 1)
    assert outcome(shop, payment) == ("failed", "authentication_abandoned")

    shop.approve(payment)
    shop.deliver()
    shop.jump(HOUR)

    assert paypal.received("order.authorize") == []
    assert shop.agrees_with_paypal()


@pytest.mark.parametrize("is_saved", [True, False])
def test_a_decline_at_any_step_fails_the_payment_and_leaves_no_hold(shop, paypal, is_saved):
    for funding, reason in [
        (orders.REFUSED, "declined"),
        (orders.DENIED, "insufficient_funds"),
        (orders.CAPTURE_DECLINED, "declined"),
        (orders.CAPTURE_REFUSED, "declined"),
    ]:
        payment = shop.pay(funding=funding) if is_saved else shop.redirect()
        if not is_saved:
            shop.approve(payment, funding)
            shop.act(payment, "confirm")
        shop.advance(2)
        shop.deliver()

        assert outcome(shop, payment) == ("failed", reason), funding
        assert paypal.orders.holds() == shop.taken() == shop.cases() == [], funding


@pytest.mark.parametrize("is_saved", [True, False])
def test_a_fault_of_the_merchants_account_is_no_decline(shop, is_saved):
    restricted = orders.Funding("TRANSACTION_RECEIVING_LIMIT_EXCEEDED")
    payment = shop.pay(funding=restricted) if is_saved else shop.redirect()
    if not is_saved:
        shop.approve(payment, restricted)
        shop.act(payment, "confirm")
    shop.advance(5)

    assert outcome(shop, payment) == ("failed", "provider_unavailable")
    assert shop.cases() == ["provider_account"]


@pytest.mark.parametrize("capture", ["automatic", "manual"])
@pytest.mark.parametrize("pays", [True, False])
def test_a_pending_capture_is_waited_for_and_never_sent_again(shop, paypal, capture, pays):
    payment = shop.pay(funding=orders.ECHECK, capture=capture)
    if capture == "manual":
        shop.post(f"/payments/{payment['id']}/capture")
    shop.jump(3 * DAY)
    shop.deliver()
    assert shop.reload(payment)["state"] in ("processing", "authorized")
    assert shop.balances() == {}

    paypal.orders.clear(shop.order_id(payment), pays=pays)
    shop.deliver()
    shop.advance(2)

    ended = "failed" if capture == "automatic" else "canceled"
    assert shop.reload(payment)["state"] == ("succeeded" if pays else ended)
    assert len(paypal.received("hold.capture")) == 1
    assert shop.agrees_with_paypal()


@pytest.mark.parametrize(("verdict", "state"), [("CREATED", "succeeded"), ("DENIED", "failed")])
def test_a_hold_under_review_is_captured_only_once_it_has_passed(shop, paypal, verdict, state):
    payment = shop.pay(funding=orders.REVIEWED)
    assert (payment["state"], paypal.received("hold.capture")) == ("processing", [])

    paypal.orders.end_review(payment["provider_charge_id"], verdict)
    shop.advance(5)

    assert shop.reload(payment)["state"] == state


def test_a_hold_is_captured_in_part_or_voided_or_given_up(shop, paypal):
    part, unwanted, forgotten = (shop.pay(capture="manual") for _ in range(3))
    assert len(paypal.orders.holds()) == 3

    shop.act(part, "capture", {"amount": 600})
    shop.act(unwanted, "cancel")
    shop.jump(7 * DAY)

    assert shown(shop, part, "state", "amount_captured") == ("succeeded", 600)
    assert outcome(shop, unwanted)[0] == "canceled"
    assert outcome(shop, forgotten) == ("canceled", "authorization_expired")
    assert shop.agrees_with_paypal()


@pytest.mark.parametrize("endpoint", ["order.create", "order.authorize", "hold.capture"])
def test_one_call_that_goes_wrong_still_takes_the_money_once(shop, paypal, endpoint):
    ways = faults.dropped, faults.lost, faults.late, faults.slow, faults.server_error_with_effect
    for number, fault in enumerate((*ways, faults.bad_gateway, faults.rate_limited), 1):
        paypal.fail(endpoint, fault)
        if endpoint == "order.authorize":
            shop.approve(payment := shop.redirect())
            shop.post(f"/payments/{payment['id']}/confirm")
        else:
            payment = shop.post("/payments", wallet_body(shop)).json()
        shop.advance(1.5)
        paypal.catch_up()
        shop.advance(6)

        assert (shop.reload(payment)["state"], shop.taken()) == ("succeeded", [1000] * number), (
            fault
        )
    shop.deliver()
    assert shop.agrees_with_paypal()


def wallet_body(shop):
    return shop.payment_body(payment_method=shop.paypal.vault.store()["id"])


@pytest.mark.parametrize("hears_webhooks", [True, False])
def test_requests_that_arrive_after_the_payment_failed_only_hold_and_are_voided(
    shop, paypal, hears_webhooks
):
    paypal.fail("order.create", faults.late, times=ALWAYS)
    payment = shop.post("/payments", wallet_body(shop)).json()
    shop.advance(20)
    assert outcome(shop, payment) == ("failed", "provider_unavailable")

    # The request id has expired by the second, so that makes an order of its own.
    first, *others = paypal.delayed
    for delayed in ([first], others):
        paypal.delayed = delayed
        paypal.catch_up()
        assert len(paypal.orders.holds()) == 1
        if hears_webhooks:
            shop.deliver()
        shop.jump(1 if hears_webhooks else 200)
        shop.advance(2)
        assert paypal.orders.holds() == []
        shop.jump(7 * HOUR)

    assert (len(paypal.orders.orders), shop.taken()) == (2, [])
    assert shop.agrees_with_paypal()


def test_an_authorization_that_arrives_after_a_cancel_is_voided(shop, paypal):
    shop.approve(payment := shop.redirect())
    paypal.fail("order.authorize", faults.late, times=ALWAYS)
    shop.post(f"/payments/{payment['id']}/confirm")
    shop.post(f"/payments/{payment['id']}/cancel")
    shop.advance(5)

    paypal.catch_up()
    shop.deliver()
    shop.advance(2)

    assert shop.reload(payment)["state"] == "canceled"
    assert paypal.orders.holds() == shop.taken() == []


@pytest.mark.parametrize("first", ["capture", "void"])
def test_a_late_capture_and_a_cancel_agree_on_whichever_came_first(shop, paypal, first):
    payment = shop.pay(capture="manual")
    paypal.fail("hold.capture", faults.late, times=ALWAYS)
    shop.post(f"/payments/{payment['id']}/capture")
    if first == "capture":
        # It lands between our reading of the order and the void.
        def overtaken(paypal, call):
            paypal.delayed.pop()()
            return paypal.process(call)

        paypal.fail("hold.void", overtaken)
    shop.post(f"/payments/{payment['id']}/cancel")
    shop.advance(5)
    paypal.catch_up()

    assert shop.reload(payment)["state"] == ("succeeded" if first == "capture" else "canceled")
    assert shop.agrees_with_paypal()


def test_an_order_that_hides_its_capture_does_not_get_the_payment_canceled(shop, paypal):
    payment = shop.pay(capture="manual")

    def hidden(paypal, call):
        reply = faults.dropped(paypal, call)
        paypal.orders.unlisted |= set(paypal.orders.captures)
        return reply

    paypal.fail("hold.capture", hidden)
    shop.post(f"/payments/{payment['id']}/capture")
    shop.post(f"/payments/{payment['id']}/cancel")
    shop.advance(10)
    assert shop.reload(payment)["state"] == "authorized"

    paypal.orders.unlisted.clear()
    shop.jump(60)

    assert (shop.reload(payment)["state"], shop.taken()) == ("succeeded", [1000])


def test_one_access_token_serves_until_it_expires_or_is_revoked(shop, paypal):
    shop.finish(*(shop.begin("POST", "/payments", wallet_body(shop)) for _ in range(3)))
    assert paypal.received("token") == []

    paypal.tokens.clear()
    shop.finish(*(shop.begin("POST", "/payments", wallet_body(shop)) for _ in range(3)))
    assert len(paypal.received("token")) == 1
    shop.jump(9 * HOUR)
    shop.pay()

    assert (len(paypal.received("token")), shop.taken()) == (2, [1000] * 7)


def test_a_secret_that_is_no_longer_accepted_fails_payments_with_a_case(shop, paypal):
    secret, paypal.client_secret = paypal.client_secret, "rotated"
    paypal.tokens.clear()

    payment = shop.pay()

    assert outcome(shop, payment) == ("failed", "provider_unavailable")
    assert "provider_account" in shop.cases()
    assert secret not in str(shop.items("/cases") + shop.items(f"/payments/{payment['id']}/events"))


def test_amounts_are_written_in_paypals_own_decimals(shop, paypal):
    for amount, currency, value in [
        (1099, "EUR", "10.99"),
        (500, "JPY", "500"),
        (150_000, "HUF", "1500"),
        (30_000, "TWD", "300"),
    ]:
        payment = shop.pay(amount, currency=currency)

        capture = paypal.orders.capture_of(payment["provider_charge_id"])
        assert capture["amount"] == {"currency_code": currency, "value": value}
        assert (payment["state"], payment["amount_captured"]) == ("succeeded", amount)


def test_what_paypal_cannot_take_is_refused_before_anything_is_stored(shop, paypal):
    for fields, words in [
        ({"amount": 150_050, "currency": "HUF"}, "multiples of 1.00 HUF"),
        ({"currency": "INR"}, "does not take INR"),
        ({"payment_method": None}, "needs `payment_method`"),
        ({"payment_method": "a/../b"}, "payment_method"),
        ({"payment_method": "paypal"}, "return_url"),
    ]:
        response = shop.post("/payments", wallet_body(shop) | fields)

        assert (response.status_code, words in response.text) == (400, True), fields
    assert shop.items("/payments") == paypal.calls == []


def test_a_refund_is_made_once_and_for_its_own_amount(shop, paypal):
    payment = shop.pay()
    for fault in (faults.healthy, faults.dropped, faults.late, faults.slow):
        paypal.fail("capture.refund", fault)
        refund(shop, payment, 200)
        shop.advance(1.5)
        paypal.catch_up()
        shop.advance(6)
    shop.deliver()

    assert listed(shop, "/refunds", payment, "state", "amount") == [("succeeded", 200)] * 4
    assert shop.agrees_with_paypal()


def test_a_refusal_that_is_replayed_under_its_key_frees_the_amount(shop, paypal):
    payment, paypal.replays_errors = shop.pay(), True
    paypal.orders.disputed.add(payment["settlement_id"])

    refused = refund(shop, payment, 1000).json()
    paypal.orders.disputed.clear()

    assert (refused["state"], refused["failure_reason"]) == ("failed", "transaction_disputed")
    assert refund(shop, payment, 1000).json()["state"] == "succeeded"


def test_a_refund_needs_only_its_capture_so_an_order_may_be_too_old_to_read(shop, paypal):
    payment = shop.pay()
    paypal.fail("order.read", faults.refused("INVALID_RESOURCE_ID", 404), times=ALWAYS)

    assert refund(shop, payment, 300).json()["state"] == "succeeded"


@pytest.mark.parametrize(("status", "state"), [("COMPLETED", "succeeded"), ("FAILED", "failed")])
def test_a_pending_refund_is_followed_to_its_end(shop, paypal, status, state):
    payment, paypal.orders.refund_status = shop.pay(), "PENDING"
    made = refund(shop, payment, 300).json()
    assert made["state"] == "pending"

    paypal.orders.end_refund(made["provider_refund_id"], status)
    shop.advance(5)

    assert listed(shop, "/refunds", payment, "state") == [(state,)]
    assert shop.agrees_with_paypal()


def test_a_refund_made_on_the_website_is_booked_and_limits_ours(shop, paypal):
    payment = shop.pay()
    paypal.orders.refund_on_website(payment["provider_charge_id"], "8.00")

    refund(shop, payment, 300)

    assert sorted(listed(shop, "/refunds", payment, "origin", "state", "amount")) == [
        ("api", "failed", 300),
        ("provider", "succeeded", 800),
    ]
    assert shop.agrees_with_paypal()


def test_a_lost_refund_that_its_order_does_not_list_is_found_by_its_key(shop, paypal):
    payment = shop.pay()

    def hidden(paypal, call):
        reply = faults.dropped(paypal, call)
        paypal.orders.unlisted |= set(paypal.orders.refunds)
        return reply

    paypal.fail("capture.refund", hidden)
    refund(shop, payment, 300)
    shop.advance(10)

    assert listed(shop, "/refunds", payment, "state") == [("succeeded",)]
    assert len(paypal.orders.refunds) == 1


def test_a_status_that_is_new_to_us_moves_nothing_and_opens_a_case(shop, paypal):
    paypal.fail("hold.capture", faults.altered(status="ON_ICE"))
    paypal.fail("order.read", faults.healthy, *[faults.server_error] * 20)

    payment = shop.post("/payments", wallet_body(shop)).json()

    assert (shop.reload(payment)["state"], shop.balances()) == ("processing", {})
    assert shop.cases() == ["unknown_status"]


@needs_specs
def test_the_double_holds_both_sides_to_paypals_openapi_files(shop, paypal, monkeypatch):
    monkeypatch.setattr("payonce.providers.paypal.tags.MAX_CUSTOM_ID", 128)

    shop.pay()

    sides = {complaint.split(",")[0] for complaint in paypal.complaints}
    assert {"order.create: request", "order.create: 201 response"} <= sides
    paypal.complaints.clear()
    paypal.books.events.clear()


@pytest.fixture
def with_a_second_account(tmp_path):
    (tmp_path / "payonce.toml").write_text(
        "[merchants.default.accounts.spare]\nprovider = 'sandbox'"
    )


def test_a_payment_fails_over_only_while_paypal_can_capture_nothing(
    with_a_second_account, shop, paypal
):
    def paid(endpoint):
        paypal.recover()
        paypal.fail(endpoint, faults.late, times=ALWAYS)
        body = wallet_body(shop) | {"fallbacks": [{"provider_account": "spare"}]}
        payment = shop.post("/payments", body).json()
        shop.advance(20)
        paypal.catch_up()
        shop.deliver()
        shop.advance(2)
        return *shown(shop, payment, "state", "provider"), len(shop.charges(payment))

    assert paid("hold.capture") == ("succeeded", "paypal", 0)
    assert paid("order.create") == ("succeeded", "sandbox", 1)
    assert (len(paypal.orders.orders), shop.taken(), paypal.orders.holds()) == (2, [1000], [])
