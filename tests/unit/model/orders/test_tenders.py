"""How an order's money is divided between its wallet and its card, and when it may ship."""

import pytest

from payonce_model.core.amount_limits import AmountLimits
from payonce_model.core.refusals import Refusal
from payonce_model.orders import aftersales, tenders
from payonce_model.orders.records import Repayment, Tender
from payonce_model.payments.inputs import RequestRefund
from tests.support.stall import Sale, Stall, units


@pytest.mark.parametrize(
    ("offer", "limits", "paid"),
    [
        (990, AmountLimits(minimum_charge=50), [950, 50]),
        (870, AmountLimits(step=100), [800, 200]),
        (30, AmountLimits(step=100), [1000]),
    ],
)
def test_a_wallet_pays_less_so_that_the_card_pays_what_the_provider_takes(offer, limits, paid):
    assert [each.amount for each in tenders.divide(1000, [Tender("wal", offer)], limits)] == paid


@pytest.mark.parametrize(
    ("wallet", "step", "shares"),
    [
        (400, 300, [(200, 300), (200, 300), (0, 600), (0, 400)]),
        (800, 400, [(500, 0), (100, 400), (100, 400), (100, 400)]),
        (500, 500, [(500, 0), (0, 500), (0, 500), (0, 500)]),
        (200, 600, [(0, 600), (0, 600), (0, 600), (200, 0)]),
        (2000, 300, [(500, 0)] * 4),
    ],
)
def test_the_cards_share_of_a_return_is_one_that_the_provider_can_refund(wallet, step, shares):
    sale, repaid = Sale(wallet), []
    sale.limit(step=step)
    for number in range(4):
        taken = sale.do(aftersales.take_back, "ord", f"ret_{number}", units(mug=1), restock=True)
        repaid.append((taken.amount - taken.to_card, taken.to_card))

    assert repaid == shares


def test_two_wallets_share_what_the_card_cannot_be_refunded():
    stall = Stall()
    stall.wallet(100, "small")
    stall.wallet(700, "large")
    stall.order(mug=4)
    stall.checkout("small", "large")
    stall.charge()
    stall.limit(step=200)
    taken = stall.do(aftersales.take_back, "ord", "ret", units(mug=1), restock=True)

    assert [each.amount for each in taken.repayments] == [37, 263, 200]


def test_a_discount_that_does_not_divide_evenly_is_rounded_against_the_first_return():
    stall = Stall()
    stall.promote(amount_off=1)
    stall.order(code="SALE", mug=2)
    stall.checkout()
    stall.charge()
    returns = (stall.do(aftersales.take_back, "ord", n, units(mug=1), restock=True) for n in "ab")

    assert [each.amount for each in returns] == [499, 500]


def test_returning_what_was_free_repays_nothing():
    stall = Stall()
    stall.stock("sticker", 0)
    stall.wallet(100)
    stall.order(mug=1, sticker=1)
    stall.checkout("wal")
    stall.charge()
    taken = stall.do(aftersales.take_back, "ord", "ret", units(sticker=1), restock=False)

    assert taken.repayments == ()


@pytest.mark.parametrize("is_pending", [True, False])
def test_a_wallet_waits_while_the_card_may_get_back_more_than_it_paid(is_pending):
    sale = Sale(wallet=400)
    sale.take_back(1, "first")
    sale.refund("pending" if is_pending else "succeeded")
    sale.dispute("open", 1600)
    assert sale.take_back(1, "second").repayments == (Repayment(None, 400),)
    sale.take_back(1, "third")
    assert sale["ord"].amount_withheld == 200

    sale.dispute("won", 1600)
    assert sale["third"].repayments == (Repayment(None, 400), Repayment("wal", 200))
    assert sale["ord"].amount_repaid == (300 if is_pending else 700)


def test_a_wallet_gets_only_what_keeps_the_customer_within_what_they_paid():
    sale = Sale(wallet=400)
    sale.take_back(1, "first")
    sale.refund("succeeded")
    sale.dispute("lost", 1450)

    assert sale.take_back(1, "second").repayments[0] == Repayment("wal", 50)


def test_an_order_without_a_card_ships_and_repays_its_wallet_alone():
    sale = Sale(wallet=2000)
    assert sale.ship().state == "shipped"

    sale.take_back(1)
    assert sale["ord"].amount_repaid == 500


def test_an_order_ships_after_a_partial_refund_and_not_after_a_full_one():
    partly, fully = Sale(), Sale()
    partly.tell(RequestRefund("ref_1", 1999))
    fully.tell(RequestRefund("ref_1", 2000))

    assert partly.ship().state == "shipped"
    with pytest.raises(Refusal, match="whole payment was refunded"):
        fully.ship()


def test_a_refund_that_returns_explain_is_no_reversal():
    sale = Sale()
    sale.take_back(4)

    assert not sale["ord"].is_payment_reversed


def test_a_dispute_stops_shipping_and_is_not_blamed_for_an_order_that_has_shipped():
    sale = Sale()
    sale.dispute("open", 1)
    with pytest.raises(Refusal, match="disputed"):
        sale.ship()

    sale.dispute("won", 1)
    sale.ship()
    sale.dispute("open", 1, number=2)
    with pytest.raises(Refusal, match="is shipped"):
        sale.ship()
