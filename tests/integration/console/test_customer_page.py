"""One page tells the truth about a customer."""

import pytest

from tests.support import paying, shopping
from tests.support.books import decide, on_charge, script, send_back
from tests.support.console import signed_in
from tests.support.restoring import lost
from tests.support.subscribing import DECLINES, ask, subscribe

LOOK_ALIKES = "of look-alike payments"


def page(world, customer="ada"):
    return signed_in(world, "support").read("/customer", id=customer)


def buy(world, item, *wallets):
    return shopping.check_out(world, shopping.order(world, item, customer_id="ada"), *wallets)


def test_look_alikes_are_compared_by_what_was_captured(world):
    for captured in (40000, 64000):
        held = world.pay(64000, capture="manual", customer_id="ada")
        world.post(f"/payments/{held['id']}/capture", {"amount": captured}).raise_for_status()
    assert "charged twice, for $1,040.00 in all. No two of their charges look" in page(world)

    world.pay(40000, customer_id="ada")
    assert "$400.00 twice" in page(world)


@pytest.mark.parametrize("behaviour", [None, "pending"])
def test_refunding_a_look_alike_in_full_ends_the_warning(quiet_world, behaviour):
    world = quiet_world
    first, later = (world.pay(customer_id="ada") for _ in range(2))
    world.post("/refunds", {"payment_id": later["id"], "amount": 100}).raise_for_status()
    assert LOOK_ALIKES in page(world)

    if behaviour:
        script(world, later, "refund", behaviour)
    world.post(f"/payments/{later['id']}/refund").raise_for_status()
    assert LOOK_ALIKES not in page(world)
    assert "Of what they have not had back, no two" in page(world)
    assert "look-alike" not in signed_in(world).read(f"/payments/{first['id']}")


def test_a_gift_card_that_pays_two_like_orders_is_a_double_payment(world):
    mug, card = shopping.product(world, 2000), shopping.wallet(world, 5000)
    first, second = buy(world, mug, card), buy(world, mug, card)

    said = page(world)
    assert "paid from wallets twice, for $40.00 in all, and was not charged on a card." in said
    assert f"{first['id']} (paid) and {second['id']} (paid)" in said
    shopping.cancel(world, second)
    said = page(world)
    assert "$20.00 was given back to wallets." in said
    assert LOOK_ALIKES not in said


def test_orders_look_alike_however_their_tenders_divide(world):
    mug, card = shopping.product(world, 2000), shopping.wallet(world, 2500, customer_id="ada")
    buy(world, mug, card)
    split = buy(world, mug, card)

    said = page(world)
    assert "was charged once, for $15.00, and paid from wallets twice, for $25.00 in all." in said
    assert "1 pair of look-alike payments $20.00 twice" in said
    of_payment = signed_in(world).read(f"/payments/{split['payment_id']}")
    assert "paid from wallets twice" in of_payment
    assert "look-alike" in of_payment


def test_the_renewals_of_a_daily_plan_are_no_look_alikes(world):
    subscribe(world, interval="day")
    world.jump(24 * 3600 - 1)
    world.advance(2)

    said = page(world)
    assert "charged twice" in said
    assert LOOK_ALIKES not in said


@pytest.mark.each_database
def test_a_failed_refund_is_owed_until_a_chargeback_settles_it(world):
    mug = shopping.product(world, 2000)
    order = buy(world, mug)
    payment = shopping.payment_of(world, order)
    script(world, payment, "refund", "decline")
    shopping.made(shopping.returning(world, order, mug))
    world.advance(5)

    said = page(world)
    assert "Owed to them $20.00 They owe Nothing" in said
    assert f"{order['id']} The refund for a return or cancellation failed." in said
    assert "1 open case" in said
    decide(world, on_charge(world, payment, "dispute"), "lost")
    world.advance(5)
    said = page(world)
    assert "$20.00 was charged back." in said
    assert "Owed to them Nothing" in said
    assert "was refunded" not in said


def test_an_orders_refund_that_came_back_is_owed_once(world):
    mug = shopping.product(world, 2000)
    shopping.made(shopping.returning(world, buy(world, mug), mug))
    world.advance(5)
    send_back(world, world.items("/refunds")[0])

    assert "Owed to them $20.00 They owe" in page(world)


def test_missed_renewals_are_owed_and_a_failed_signup_is_not(world):
    plan = subscribe(world, interval="week", amount=700, retry_days=[30])
    ask(world, plan, "payment-method", payment_method=DECLINES)
    for _ in range(2):
        world.jump(7 * 24 * 3600)
        world.advance(2)
    subscribe(world, DECLINES, amount=900)

    said = page(world)
    assert "They owe $14.00" in said
    assert "Period 2 is unpaid." in said
    assert "Period 3 is due." in said


def test_wallets_saved_methods_and_links_are_on_the_page(world):
    card = shopping.wallet(world, 5000, customer_id="ada")
    world.post(f"/wallets/{card['id']}/entries", {"type": "spend", "amount": 1200})
    paid = world.pay(customer_id="ada", save_method=True, payment_method="pm_card")
    link = paying.new_link(world, description="Deposit")
    paying.new_link(world, customer_id="only a link")

    said = page(world)
    assert "paid from wallets once, for $12.00" in said
    assert "In their wallets $38.00" in said
    assert f"{paid['saved_method_id']} Visa ••4242 12/2099 active" in said
    assert f"{link['id']} $25.00 open Deposit" in said
    assert "was not charged." in page(world, "only a link")


@pytest.mark.sqlite
def test_payments_that_were_rebuilt_after_a_restore_count_for_their_customer(world):
    world.pay()
    with lost(world, marked=True):
        rebuilt = world.pay(2500, customer_id="ada")
    digest = world.reload(rebuilt)["customer_id"]
    assert digest.startswith("payonce:digest:")

    assert "was charged once, for $25.00." in signed_in(world).read("/search", q="ada")
    world.pay(2500, customer_id="ada")
    said = page(world)
    assert "was charged twice, for $50.00 in all." in said
    assert LOOK_ALIKES in said
    assert "rebuilt after a restore" in said
    assert "this digest stands for the id of their customer" in page(world, digest)
