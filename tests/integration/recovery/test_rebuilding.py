"""A restore loses payments, captures and refunds. The provider has them, and nobody pays twice."""

import pytest
from sqlalchemy import select

from payonce.db.schema import postings
from tests.support import shopping, subscribing
from tests.support.books import DAY, refund, refusal, send_back, shown
from tests.support.restoring import copy_of, lost, recovery_of, restore, resume
from tests.support.shopping import made, now
from tests.support.stripe_double import faults
from tests.support.subscribing import open_cases, renewals, standing


def body_of(shop, **fields):
    return shop.payment_body(payment_method=shop.method, **fields)


@pytest.mark.parametrize("later", [0, 3 * DAY], ids=["at once", "after the provider's keys expire"])
def test_a_retried_key_gets_the_payment_that_it_made(shop, later):
    body = body_of(shop, reference="order-1", description="A kettle", metadata={"cart": "7"})
    with lost(shop, after_seconds=later):
        first = made(shop.post("/payments", body, key="k"))

    again = shop.post("/payments", body, key="k")

    same = ("id", "state", "customer_id", "description", "metadata", "reference", "fee", "net")
    assert [made(again)[name] for name in same] == [first[name] for name in same]
    assert again.headers["idempotent-replayed"] == "true"
    assert [p["id"] for p in shop.items("/payments", customer_id=body["customer_id"])] == [
        first["id"]
    ]
    assert shop.post("/payments", body | {"amount": 1100}, key="k").status_code == 422
    assert shop.taken() == [1000]


def test_a_retry_that_comes_during_the_catch_up_waits_for_it(shop):
    body = body_of(shop)
    with lost(shop, catches_up=False):
        first = made(shop.post("/payments", body, key="k"))

    while (again := shop.post("/payments", body, key="k")).status_code == 503:
        pass

    assert (made(again)["id"], shop.taken()) == (first["id"], [1000])


@pytest.mark.parametrize("reference", ["order-1", "4242424242424242", " "])
def test_a_lost_payment_holds_its_reference(shop, reference):
    with lost(shop):
        first = shop.pay(payment_method=shop.method, reference=reference)

    problem = made(shop.post("/payments", body_of(shop, reference=reference)), 409)

    assert (problem["code"], problem["payment_id"]) == ("reference_in_use", first["id"])


def test_a_customer_whom_the_database_knows_is_recognized_by_their_digest(shop):
    shop.pay(payment_method=shop.method, customer_id="ada")
    with lost(shop):
        known = shop.pay(payment_method=shop.method, customer_id="ada")
        new = shop.pay(payment_method=shop.method, customer_id="bo")

    assert shown(shop, known, "customer_id") == ("ada",)
    assert shop.reload(new)["customer_id"].startswith("payonce:digest:")


def test_a_declined_payment_stays_declined_and_its_successor_has_the_reference(shop):
    declining = shop.payment_body(payment_method=shop.declining_method, reference="r")
    with lost(shop):
        declined = made(shop.post("/payments", declining, key="k"))
        paid = shop.pay(payment_method=shop.method, reference="r")

    again = made(shop.post("/payments", declining, key="k"))

    assert (again["id"], again["amount_captured"]) == (declined["id"], 0)
    assert shown(shop, paid, "state", "reference") == ("succeeded", "r")
    assert (shop.taken(), open_cases(shop)) == ([1000], ["database_restored"])


def test_a_hold_that_gave_up_its_reference_is_ended_before_the_next_takes_it(shop):
    held = shop.pay(payment_method=shop.method, reference="r", capture="manual")
    shop.jump(DAY)
    shop.jump(600)
    with lost(shop):
        made(shop.post(f"/payments/{held['id']}/cancel"), 200)
        paid = shop.pay(payment_method=shop.method, reference="r")

    assert shown(shop, held, "state") == ("canceled",)
    assert shown(shop, paid, "state", "reference") == ("succeeded", "r")


@pytest.mark.parametrize("later", [0, 3 * DAY])
def test_a_retried_refund_is_the_refund_that_was_made(shop, later):
    payment = shop.pay(payment_method=shop.method)
    shop.jump(DAY)
    with lost(shop, after_seconds=later):
        part = made(refund(shop, payment, 300, key="part"))
        made(shop.post(f"/payments/{payment['id']}/refund", key="rest"), 200)

    again = made(refund(shop, payment, 300, key="part"))
    rest = made(shop.post(f"/payments/{payment['id']}/refund", key="rest"), 200)

    assert (again["id"], again["state"], again["origin"]) == (part["id"], "succeeded", "api")
    assert (rest["id"], rest["state"], shop.given_back()) == (payment["id"], "refunded", 1000)
    assert recovery_of(shop)["state"] == "held"


def test_a_lost_reissue_pays_its_debt(sandbox_shop):
    shop = sandbox_shop
    payment = shop.pay()
    first = made(refund(shop, payment, 300))
    send_back(shop, first)
    shop.post(f"/payments/{payment['id']}/sync")
    with lost(shop):
        reissue = made(shop.post(f"/refunds/{first['id']}/reissue", key="k"))

    again = made(shop.post(f"/refunds/{first['id']}/reissue", key="k"))

    assert (again["id"], again["reissue_of"]) == (reissue["id"], first["id"])
    assert shown(shop, payment, "amount_refunded", "amount_owed") == (300, 0)


def test_a_retried_capture_of_an_old_hold_is_the_capture_that_was_made(shop):
    payment = shop.pay(payment_method=shop.method, capture="manual")
    shop.jump(DAY)
    shop.jump(600)
    path = f"/payments/{payment['id']}/capture"
    with lost(shop, marked=True):
        made(shop.post(path, {"amount": 600}, key="k"), 200)

    again = made(shop.post(path, {"amount": 600}, key="k"), 200)

    assert (again["state"], again["amount_captured"], shop.taken()) == ("succeeded", 600, [600])


def test_a_payment_that_was_in_flight_is_found_paid_an_hour_later(stripe_shop, stripe):
    shop = stripe_shop
    stripe.fail("intent.create", faults.rate_limited)
    paying = shop.begin("POST", "/payments", body_of(shop))
    shop.advance(0.2)
    with lost(shop, after_seconds=3600):
        payment = made(shop.run(paying))

    assert shown(shop, payment, "state") == ("succeeded",)
    assert recovery_of(shop)["state"] == "held"


def test_a_charge_that_lands_after_the_first_pass_is_found_by_the_second(sandbox_shop):
    shop = sandbox_shop
    body = shop.payment_body(1009)  # the sandbox receives this one late
    copy = copy_of(shop, marked=True)
    shop.begin("POST", "/payments", body, key="k")
    shop.advance(0.1)
    restore(shop, copy)

    (payment,) = shop.items("/payments")
    assert made(shop.post("/payments", body, key="k"))["id"] == payment["id"]
    assert shop.taken() == [1009]


def test_a_lost_intent_that_was_never_confirmed_is_canceled(stripe_shop, stripe):
    shop = stripe_shop
    stripe.fail("intent.confirm", faults.rate_limited)
    with lost(shop):
        shop.begin("POST", "/payments", body_of(shop))
        shop.advance(0.2)

    (payment,) = shop.items("/payments")
    assert (payment["state"], shop.intent(payment)["status"]) == ("failed", "canceled")


def test_many_pages_of_lost_payments_are_all_rebuilt(stripe_shop, stripe):
    shop, stripe.books.largest_page = stripe_shop, 2
    with lost(shop):
        paid = [shop.pay(1000 + 100 * number) for number in range(5)]
        made(refund(shop, paid[0], 100))
        shop.open_dispute(paid[1])

    assert [shown(shop, each, "state") for each in paid[2:]] == [("succeeded",)] * 3
    assert shown(shop, paid[0], "amount_refunded") == (100,)
    assert shown(shop, paid[1], "amount_disputed") == (1100,)


def test_a_posting_of_a_rebuilt_payment_is_dated_when_its_money_moved(shop):
    with lost(shop, after_seconds=3 * DAY):
        payment = shop.pay(payment_method=shop.method)

    rows = shop.run(shop.service.database.query(select(postings.c.accounting_date)))
    assert {row[0] for row in rows} == {payment["created_at"][:10]}


# Orders.


def checkout_of(shop, order, *wallets):
    _, path, body = shopping.checkout_request(shop, order, *wallets)
    return path, body | {"payment_method": shop.method}


def test_a_lost_checkout_pays_its_order_with_its_stock_and_gift_card(shop):
    kettle, card = shopping.product(shop, 5000, stock=3), shopping.wallet(shop, 1000)
    order = shopping.order(shop, kettle)
    with lost(shop):
        path, body = checkout_of(shop, order, card)
        first = made(shop.post(path, body, key="k"), 200)

    again = made(shop.post(path, body, key="k"), 200)

    same = ("state", "payment_id", "tenders", "approval_id")
    assert [again[name] for name in same] == [first[name] for name in same]
    assert (now(shop, card, "balance"), shop.taken()) == (0, [4000])


def test_the_checkout_of_a_lost_order_charges_nothing_under_any_key(shop):
    kettle = shopping.product(shop, 5000)
    wanted = {"customer_id": "ada", "lines": shopping.lines(kettle)}
    with lost(shop):
        order = made(shop.post("/orders", wanted, key="order"))
        path, body = checkout_of(shop, order)
        paid = made(shop.post(path, body, key="k"), 200)

    retried = made(shop.post(path, body, key="k"), 409)
    remade = made(shop.post("/orders", wanted, key="order"))
    under_a_new_key = shop.post(*checkout_of(shop, remade))

    assert (retried["code"], retried["payment_id"]) == ("lost_in_restore", paid["payment_id"])
    assert (remade["id"], refusal(under_a_new_key)) == (order["id"], "lost_in_restore")
    assert (shop.taken(), open_cases(shop)) == ([5000], ["owner_lost", "database_restored"])


def test_an_order_that_was_edited_in_the_lost_time_is_not_marked_paid(sandbox_shop):
    shop = sandbox_shop
    kettle, cup = shopping.product(shop, 5000), shopping.product(shop, 5000)
    order = shopping.order(shop, kettle)
    with lost(shop):
        edit = {"lines": shopping.lines(cup)}
        shopping.check_out(shop, made(shop.post(f"/orders/{order['id']}/edit", edit), 200))

    assert now(shop, order, "state") == "open"
    assert refusal(shopping.checking_out(shop, order)) == "lost_in_restore"
    (case,) = shop.items("/cases", kind="owner_lost")
    made(shop.post(f"/cases/{case['id']}/resolve", {"name": "Kim", "note": "Refunded."}), 200)
    assert shopping.check_out(shop, order)["state"] == "paid"


def test_a_lost_return_is_taken_again_without_a_second_refund(shop):
    kettle = shopping.product(shop, 2000)
    order = shopping.order(shop, kettle, quantity=2)
    made(shop.post(*checkout_of(shop, order)), 200)
    path, body = f"/orders/{order['id']}/returns", {"lines": shopping.lines(kettle)}
    with lost(shop):
        first = made(shop.post(path, body, key="k"))

    again = made(shop.post(path, body, key="k"))
    assert (again["id"], again["state"], shop.given_back()) == (first["id"], "completed", 2000)

    made(shop.post(path, body))
    assert shop.given_back() == 4000


# Subscriptions.


def test_lost_renewals_pay_their_periods_and_are_not_charged_again(shop):
    plan = subscribing.subscribe(shop, interval="day", **shop.saved_method)
    with lost(shop, after_seconds=3600):
        for _ in range(2):
            shop.jump(DAY)
            shop.advance(2)
        before = renewals(shop, plan, "payment_id")

    resume(shop)

    assert renewals(shop, plan, "payment_id") == before
    assert renewals(shop, plan, "state") == ["paid"] * 3
    assert (shop.taken(), open_cases(shop)) == ([1500] * 3, [])
    shop.jump(DAY)
    shop.advance(2)
    assert shop.taken() == [1500] * 4


def test_a_lost_decline_and_the_new_method_that_then_paid(shop):
    declining = shop.saved_method | {"payment_method": shop.declining_method}
    plan = subscribing.subscribe(shop, anchor_at=shopping.in_seconds(shop, 3600), **declining)
    with lost(shop):
        shop.jump(3600)
        shop.advance(2)
        subscribing.ask(shop, plan, "payment-method", **shop.saved_method)

    resume(shop)

    assert standing(shop, plan, "state", "payment_method") == ("active", shop.method)
    assert shop.taken() == [1500]


def test_a_lost_signup_charges_nothing_again_by_its_key_or_its_reference(shop):
    body = subscribing.PLAN | shop.saved_method | {"reference": "ada-gold"}
    with lost(shop):
        made(shop.post("/subscriptions", body, key="k"))

    assert refusal(shop.post("/subscriptions", body, key="k")) == "lost_in_restore"
    assert refusal(shop.post("/subscriptions", body)) == "lost_in_restore"
    assert (shop.taken(), open_cases(shop)) == ([1500], ["owner_lost", "database_restored"])
