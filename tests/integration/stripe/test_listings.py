"""Settlement lines, read from the Stripe double a page at a time."""

import pytest

from payonce.providers.port import IncompleteListing, LineKind
from tests.support.books import refund
from tests.support.stripe_double import faults


@pytest.fixture(autouse=True)
def refunded_payments(shop, stripe):
    stripe.books.largest_page = 2
    for _ in range(3):
        refund(shop, shop.pay(1000, currency="ISK"), 100)


def read_lines(shop):
    async def everything(provider):
        return [line async for line in provider.settlement_lines(None, shop.loop.now() + 2000)]

    return shop.run(everything(shop.provider()))


def test_a_payout_is_itemised_in_our_own_units(shop, stripe):
    made = stripe.payouts.make("isk")
    shop.pay(1000, currency="ISK")

    lines = read_lines(shop)

    payout, *carried = (line for line in lines if line.payout_id == made["id"])
    assert (payout.kind, payout.net, payout.currency) == (LineKind.PAYOUT, -2613, "ISK")
    assert (len(carried), sum(line.net for line in carried)) == (6, 3 * (1000 - 29 - 100))
    assert len(lines) == 8


@pytest.mark.parametrize("kind", [{"automatic": False}, {"reconciled": False}])
def test_a_payout_that_stripe_cannot_itemise_loses_no_line(shop, stripe, kind):
    stripe.payouts.make("isk", **kind)

    assert [line.payout_id for line in read_lines(shop)] == [None] * 7


def test_a_listing_that_breaks_off_is_an_error(shop, stripe):
    for fault in (faults.rate_limited, faults.dropped, faults.altered(data=[], has_more=True)):
        stripe.fail("balance_transaction.list", faults.healthy, fault)
        with pytest.raises(IncompleteListing):
            read_lines(shop)
