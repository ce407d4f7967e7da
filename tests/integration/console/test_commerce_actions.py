"""What staff do to orders and wallets."""

import pytest

from tests.support import shopping
from tests.support.books import decide, on_charge, script
from tests.support.console import form_in, signed_in, text_of


@pytest.fixture
def sale(world):
    """Two mugs at 10.00, of which a gift card paid 5.00."""
    mug, card = shopping.product(world, 1000, stock=5, sku="mug"), shopping.wallet(world, 500)
    order = shopping.order(world, mug, quantity=2, customer_id="ada")
    yield shopping.check_out(world, order, card), card, f"/commerce/orders/{order['id']}"
    shopping.assert_audited(world)


def test_a_return_repays_each_tender_as_its_review_said_and_only_once(world, sale):
    (order, card, here), person = sale, signed_in(world, "finance")
    review = person.review(here, "returns", units_0="1")
    for text in (
        "mug, into stock.",
        "Refunds $7.50 to ada's",
        f"$2.50 back to wallet {card['id']}",
    ):
        assert text in text_of(review)

    for answer in world.finish(*(person.begin(*form_in(review)) for _ in range(2))):
        assert "The return was taken. Refunded $7.50." in text_of(answer)

    assert shopping.now(world, card, "available") == 250
    assert shopping.payment_of(world, order)["amount_refunded"] == 750


@pytest.mark.parametrize(
    ("units", "said"), [("0", "at least one"), ("1.5", "whole number"), ("3", "2 of mug can still")]
)
def test_a_return_of_the_wrong_units_is_refused(world, sale, units, said):
    answer = signed_in(world).do(sale[2], "returns", units_0=units)

    assert said in text_of(answer)
    assert (form_in(answer)[1]["units_0"], world.items("/returns")) == (units, [])


def test_a_failed_refund_is_shown_as_owed_and_can_be_retried(world, sale):
    (order, _, here), person = sale, signed_in(world, "finance")
    payment = shopping.payment_of(world, order)
    script(world, payment, "refund", "decline")
    said = text_of(person.do(here, "returns", units_0="1"))
    assert "The return was taken. The refund of $7.50 failed" in said
    assert "$7.50 to the card , of which $7.50 is still owed" in said

    script(world, payment, "refund", "normal")
    world.advance(1)
    assert "Refunded $7.50." in text_of(person.do(here, "retry-refund"))
    assert (shopping.now(world, order, "amount_owed"), world.items("/cases", state="open")) == (
        0,
        [],
    )


def test_a_return_that_a_chargeback_settles_shows_no_refund(world, sale):
    (order, _, here), person = sale, signed_in(world)
    dispute = on_charge(world, shopping.payment_of(world, order), "dispute")
    review = person.review(here, "returns", units_0="2")
    assert "The card is owed $15.00, which waits until its dispute is won." in text_of(review)
    person.send(review)
    decide(world, dispute, "lost")

    said = person.read(here)

    assert "covered by what was charged back" in said
    assert "refund" not in said.lower()


@pytest.mark.parametrize(("verb", "state"), [("accept", "canceled"), ("reject", "paid")])
def test_a_cancellation_is_found_on_the_overview_and_decided(world, sale, verb, state):
    (order, _, here), person = sale, signed_in(world, "finance")
    world.post(f"/orders/{order['id']}/cancellations")
    assert f"Cancellations to decide {order['id']}" in person.read()

    person.do(here, verb)

    assert shopping.now(world, order, "state") == state
    assert "Cancellations to decide" not in person.read()


def test_an_order_that_ships_meanwhile_is_not_canceled(world, sale):
    (order, _, here), person = sale, signed_in(world)
    review = person.review(here, "cancellations", reason="Ordered twice")
    assert "Refunds $15.00" in text_of(review)
    person.do(here, "ship", tracking="1Z999")

    answer = person.send(review)

    assert "Nothing was done. This order has shipped." in text_of(answer)
    assert form_in(answer)[1]["reason"] == "Ordered twice"
    assert "delivered 1Z999" in text_of(person.do(here, "deliver"))
    assert shopping.now(world, order, "state") == "paid"


def test_an_admin_cancels_an_order_in_one_step(world, sale):
    _, card, here = sale

    assert "is canceled. Refunded $15.00." in text_of(signed_in(world).do(here, "cancellations"))
    assert shopping.now(world, card, "available") == 500


def test_credit_is_issued_and_then_spent_once_under_its_reference(world):
    person = signed_in(world)
    issued = person.do("/commerce/wallets", "new", customer="ada", amount="20,50", currency="eur")
    here = issued.url.path.removeprefix("/console")
    spending = {"type": "spend", "amount": "5", "reference": "till-7"}

    assert "€15.50 is then available" in text_of(person.review(here, "entries", **spending))
    person.do(here, "entries", **spending)

    assert "counted already" in text_of(person.do(here, "entries", **spending))
    assert [(w["customer_id"], w["available"]) for w in world.items("/wallets")] == [("ada", 1550)]
