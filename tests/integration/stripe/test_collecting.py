"""ConfirmationTokens, saved methods and links, against the double of Stripe."""

import pytest

from payonce.errors import CannotRun
from payonce.settings import load_settings
from payonce_model.core.calls import RetryAdvice
from payonce_model.core.time import DAY
from payonce_model.payments.declines import advice_on
from payonce_model.payments.records import Payment
from tests.support.paying import Tab, link_for, link_now, methods_of, new_link, remove
from tests.support.restoring import lost
from tests.support.shopping import checkout_request, invalid, made, order, product
from tests.support.stripe_double import faults
from tests.support.stripe_world import CHALLENGES, DECLINES, PAYS, PENDS, REDIRECTS

BACK = "https://shop.example/back"


@pytest.fixture
def shop_settings():
    return {"stripe_publishable_key": "pk_test_1"}


def to_save(stripe, method=PAYS):
    return stripe.methods.new_token(method, setup_future_usage="off_session")


def saving(shop, token, **options):
    return shop.post("/payment-methods", {"customer_id": "ada", "payment_method": token}, **options)


def test_a_token_pays_in_the_confirming_call_and_makes_no_customer(shop, stripe):
    token = stripe.methods.new_token("pm_card_mastercard")

    payment = shop.pay(payment_method=token)

    assert payment["state"] == "succeeded"
    assert payment["method"] == {"type": "card", "brand": "mastercard", "last4": "4444"}
    assert "payment_method" not in stripe.received("intent.create")[0].params
    assert stripe.received("intent.confirm")[0].params["confirmation_token"] == token
    assert stripe.received("customer.create") == []


def test_a_token_serves_one_payment(shop, stripe):
    token = stripe.methods.new_token(PAYS)
    shop.pay(payment_method=token)

    assert (shop.pay(payment_method=token)["state"], shop.taken()) == ("failed", [1000])
    assert shop.cases() == []


def test_a_token_pays_a_checkout(shop, stripe):
    _, path, body = checkout_request(shop, order(shop, product(shop)))

    paid = shop.post(path, body | {"payment_method": stripe.methods.new_token(PAYS)})

    assert made(paid, 200)["state"] == "paid"


def test_a_redirect_method_pays_once_the_customer_is_back(shop, stripe):
    payment = shop.pay(payment_method=stripe.methods.new_token(REDIRECTS), return_url=BACK)
    assert payment["next_action"]["type"] == "redirect_to_url"

    stripe.intents.authenticate(payment["provider_charge_id"])

    assert shop.act(payment, "confirm")["method"]["type"] == "paypal"
    assert shop.taken() == [1000]


def test_a_bank_debit_is_saved_once_it_has_paid(shop, stripe):
    payment = shop.pay(customer_id="ada", payment_method=to_save(stripe, PENDS), save_method=True)
    assert (payment["state"], methods_of(shop)) == ("processing", [])

    stripe.intents.settle(payment["provider_charge_id"])
    shop.deliver()

    assert [(m["type"], m["last4"]) for m in methods_of(shop)] == [("us_bank_account", "6789")]


def test_a_method_is_saved_though_only_a_webhook_says_that_it_paid(shop, stripe):
    token = to_save(stripe, CHALLENGES)
    payment = shop.pay(customer_id="ada", payment_method=token, save_method=True)
    stripe.intents.authenticate(payment["provider_charge_id"])

    shop.deliver([e for e in stripe.new_events() if e["type"] == "payment_intent.succeeded"])
    shop.advance(3)

    assert len(methods_of(shop)) == 1


def test_racing_payments_make_one_customer_whose_method_pays_off_session(shop, stripe):
    bodies = [
        shop.payment_body(customer_id="ada", payment_method=to_save(stripe), save_method=True)
        for _ in "12"
    ]
    shop.finish(*[shop.begin("POST", "/payments", body) for body in bodies])
    (customer,) = stripe.books.all("customer")

    method_id = methods_of(shop)[0]["id"]
    payment = shop.pay(customer_id="ada", payment_method=method_id, off_session=True)

    assert (payment["state"], shop.intent(payment)["customer"]) == ("succeeded", customer["id"])
    assert stripe.received("intent.confirm")[-1].params["off_session"] is True
    assert stripe.received("customer.create")[0].params.keys() == {"metadata"}


def test_a_method_that_stripe_holds_already_needs_its_customer(shop, stripe):
    stripe.intents.owners[PAYS] = "cus_1"
    body = shop.payment_body(payment_method=PAYS, off_session=True)

    assert "provider_customer_id" in invalid(shop.post("/payments", body))
    assert shop.pay(off_session=True, provider_customer_id="cus_1")["state"] == "succeeded"


@pytest.mark.parametrize("call", ["customer.create", "setup.create"])
def test_a_lost_answer_makes_nothing_twice(shop, stripe, call):
    stripe.fail(call, faults.dropped)

    assert made(saving(shop, to_save(stripe)))["state"] == "active"
    assert [len(stripe.books.all(kind)) for kind in ("customer", "setup_intent")] == [1, 1]


def test_a_stored_error_does_not_keep_a_customer_from_saving(shop, stripe):
    stripe.fail("customer.create", faults.stored_500_without_effect)

    assert made(saving(shop, to_save(stripe)))["state"] == "active"


def test_a_setup_is_declined_or_waits_for_its_customer(shop, stripe):
    declined = made(saving(shop, to_save(stripe, DECLINES)))
    waiting = made(saving(shop, to_save(stripe, CHALLENGES)))
    secret = waiting["next_action"]["client_secret"]
    as_support = shop.get(f"/payment-methods/{waiting['id']}", api_key=shop.new_key(role="support"))
    assert (declined["state"], declined["failure_reason"]) == ("failed", "insufficient_funds")
    assert secret not in repr([as_support.text, shop.items("/events")])

    stripe.methods.finish_setup(secret.partition("_secret")[0])
    shop.jump(60)
    shop.advance(2)

    assert [each["id"] for each in methods_of(shop)] == [waiting["id"]]


@pytest.mark.parametrize("is_gone", [False, True])
def test_a_removal_that_stripe_missed_is_finished_later(shop, stripe, is_gone):
    method = made(saving(shop, to_save(stripe)))
    (theirs,) = stripe.books.all("payment_method")
    stripe.fail("method.detach", faults.rate_limited, times=3)
    assert remove(shop, method["id"])["state"] == "removing"
    if is_gone:
        stripe.methods.detach(theirs["id"])

    shop.jump(60)
    shop.advance(2)

    assert (theirs["customer"], len(methods_of(shop, state="removed"))) == (None, 1)


@pytest.mark.parametrize(
    ("card", "reason", "codes", "advice"),
    [
        (PAYS, "insufficient_funds", {"advice_code": "try_again_later"}, RetryAdvice()),
        (PAYS, "stolen_card", {}, RetryAdvice(True)),
        (PAYS, "do_not_honor", {"advice_code": "do_not_try_again"}, RetryAdvice(True)),
        (PAYS, "do_not_honor", {"network_decline_code": "46"}, RetryAdvice(True)),
        (PAYS, "do_not_honor", {"network_advice_code": "03"}, RetryAdvice()),
        ("pm_card_mastercard", "do_not_honor", {"network_advice_code": "21"}, RetryAdvice(True)),
        ("pm_card_mastercard", "x", {"network_advice_code": "27"}, RetryAdvice(wait=4 * DAY)),
    ],
)
def test_a_decline_keeps_the_networks_advice(shop, stripe, card, reason, codes, advice):
    stripe.intents.methods[card], stripe.intents.advice[reason] = reason, codes

    declined = shop.pay(payment_method=card)

    assert (
        advice_on(shop.run(shop.service.kernel.load("default", Payment, declined["id"]))) == advice
    )


def test_stripe_gets_the_reasons_that_it_knows_and_gives_a_disputes_deadline(shop, stripe):
    payment = shop.pay()
    for reason in ("duplicate", "goodwill"):
        shop.post("/refunds", {"payment_id": payment["id"], "amount": 100, "reason": reason})
    stripe.disputes.open(payment["provider_charge_id"])
    shop.deliver()

    sent = [call.params.get("reason") for call in stripe.received("refund.create")]
    assert sent == ["duplicate", None]
    assert shop.items("/disputes")[0]["evidence_due_at"] > shop.reload(payment)["updated_at"]


def test_a_link_takes_only_a_confirmation_token_and_cancels_each_decline(shop, stripe):
    link = new_link(shop)
    tab, other = Tab(shop, link), Tab(shop, link)
    assert (
        "script-src 'self' https://js.stripe.com" in tab.response.headers["content-security-policy"]
    )
    assert stripe.api_key not in tab.response.text

    assert tab.pay(PAYS).says("Choose a payment method")
    assert tab.pay(stripe.methods.new_token(DECLINES)).says("not enough money")
    other.load()
    shop.finish(*[each.begin("pay", stripe.methods.new_token(PAYS)) for each in (tab, other)])

    statuses = [intent["status"] for intent in stripe.books.all("payment_intent")]
    assert (statuses, link_now(shop, link, "state")) == (["canceled", "succeeded"], "completed")


def test_a_page_asks_stripe_only_so_often(shop, stripe):
    tab = Tab(shop, new_link(shop)).pay(stripe.methods.new_token(CHALLENGES))
    stripe.calls.clear()

    for _ in range(15):
        tab.load("?returned=1")

    assert len(stripe.received("intent.retrieve")) <= 11


def test_a_link_saves_a_method_at_stripe(shop, stripe):
    link = link_for(shop, customer_id="ada", save_method=True)
    tab = Tab(shop, link).pay(to_save(stripe, CHALLENGES))

    stripe.methods.finish_setup(stripe.books.all("setup_intent")[0]["id"])

    assert tab.load("?returned=1").says("Visa ending in 4242")


def test_a_restore_does_not_reopen_a_link_paid_at_stripe(shop, stripe):
    link = new_link(shop, save_method=True)
    with lost(shop):
        Tab(shop, link).pay(to_save(stripe))

    assert (link_now(shop, link, "state"), len(methods_of(shop))) == ("completed", 1)


@pytest.mark.parametrize("shop_settings", [{}])
def test_a_link_needs_the_publishable_key(shop):
    body = {"amount": 2500, "currency": "USD", "customer_id": "ada"}

    assert "STRIPE_PUBLISHABLE_KEY" in invalid(shop.post("/payment-links", body))


@pytest.mark.parametrize("key", ["sk_test_secret", "pk_live_1"])
def test_only_a_publishable_key_of_the_same_mode_is_put_in_a_page(stripe, key):
    given = stripe.settings | {"stripe_publishable_key": key}

    with pytest.raises(CannotRun, match="pk_test_") as refusal:
        load_settings({f"PAYONCE_{name.upper()}": value for name, value in given.items()})
    assert key not in str(refusal.value)
