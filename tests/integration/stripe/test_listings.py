"""Payouts and balance transactions, read from the Stripe double a page at a time."""

import pytest

from payonce.providers.port import IncompleteListing
from tests.support.books import refund
from tests.support.stripe_double import faults


@pytest.fixture
def listings(shop, stripe):
    stripe.books.largest_page = 2
    for _ in range(3):
        refund(shop, shop.pay(1000, currency="ISK"), 100)
    return shop.provider().listings


def read(shop, listing):
    async def everything():
        return [item async for item in listing]

    return shop.run(everything())


def test_a_payout_is_itemised_in_our_own_units(shop, stripe, listings):
    stripe.payouts.make("isk")
    shop.pay(1000, currency="ISK")

    (payout,) = read(shop, listings.payouts())
    own, *lines = read(shop, listings.payout_transactions(payout.id))

    assert (payout.amount, payout.currency) == (3 * (1000 - 29 - 100), "ISK")
    assert (len(lines), sum(line.net for line in lines), own.net) == (6, 2613, -2613)
    assert len(read(shop, listings.balance_transactions())) == 8


@pytest.mark.parametrize("kind", [{"automatic": False}, {"reconciled": False}])
def test_a_payout_that_stripe_cannot_itemise_is_not_an_empty_one(shop, stripe, listings, kind):
    payout = stripe.payouts.make("isk", **kind)

    with pytest.raises(IncompleteListing):
        read(shop, listings.payout_transactions(payout["id"]))


def test_a_listing_that_breaks_off_is_an_error(shop, stripe, listings):
    for fault in (faults.rate_limited, faults.dropped, faults.altered(data=[], has_more=True)):
        stripe.fail("balance_transaction.list", faults.healthy, fault)
        with pytest.raises(IncompleteListing):
            read(shop, listings.balance_transactions())
