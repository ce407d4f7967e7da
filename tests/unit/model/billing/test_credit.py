"""A change to a cheaper plan gives credit only out of money that the merchant has kept."""

from dataclasses import replace

import pytest

from payonce_model.billing.records import Renewal
from payonce_model.core.records import Record
from payonce_model.core.time import DAY
from tests.support.changes import NOW
from tests.support.club import PERIOD, Club
from tests.unit.model.billing.bundles import Bundle, started
from tests.unit.model.billing.plans import change


def downgrade_halfway(club, amount=200):
    """From 10.00 to 2.00: the time left was worth 5.00, and now needs 1.00."""
    club.now += 15 * DAY
    return change(club, amount)


@pytest.mark.parametrize(
    ("refunded", "credit"), [(1, 400), (500, 400), (501, 399), (800, 100), (950, 0)]
)
@pytest.mark.parametrize("is_refunded_first", [True, False])
def test_a_refund_limits_the_credit_whenever_it_comes(is_refunded_first, refunded, credit):
    club = Club("captured")
    if is_refunded_first:
        club.refund_at_provider(refunded)
    downgrade_halfway(club)
    if not is_refunded_first:
        club.refund_at_provider(refunded)

    assert (club.sub.credit, club.all(Renewal)[1].price) == (credit, -400)


def test_credit_comes_back_with_a_chargeback_that_is_overturned():
    club = Club("captured")
    downgrade_halfway(club)
    club.dispute("lost", 800)
    assert club.sub.credit == 100

    club.dispute("overturned", 800)
    assert (club.sub.credit, club.sub.credit_withheld) == (400, 0)


def test_a_full_refund_takes_back_the_credit_and_the_time_that_it_paid_for():
    club = Club("captured")
    downgrade_halfway(club)
    club.refund_at_provider(1000)

    assert (club.sub.credit, club.sub.access_until_at) == (0, None)


def test_credit_that_has_paid_a_renewal_is_not_given_again():
    club = Club("captured")
    downgrade_halfway(club)
    club.tick()
    assert (club.all(Renewal)[2].amount, club.sub.credit) == (0, 200)
    assert club.sub.access_until_at == NOW + 2 * PERIOD

    club.refund_at_provider(650)
    assert club.sub.credit == 50


def test_a_refund_of_an_earlier_period_leaves_the_credit_of_this_one():
    club = Club("captured")
    club.refund_at_provider(1000)
    club.tick()
    club.charge()

    assert downgrade_halfway(club).credit == 400


def test_a_refund_does_not_forgive_what_was_too_little_to_charge():
    club = Club("captured")
    club.now += 15 * DAY
    change(club, 1040, limits=(50, 1))
    club.refund_at_provider(900)

    assert (club.sub.credit, club.sub.credit_withheld) == (-20, 0)


def test_time_that_was_paid_for_elsewhere_counts_at_the_plans_price():
    club = Club(paid_through_at=NOW + PERIOD)
    changed = downgrade_halfway(club)

    assert (changed.credit, changed.access_until_at) == (400, NOW + PERIOD)


@pytest.mark.parametrize(
    ("wallet", "refunded", "credit"),
    [(0, 0, 400), (0, 1700, 200), (300, 1700, 200), (2000, 0, 400)],
)
def test_a_first_order_gives_no_more_credit_than_is_kept_of_it(wallet, refunded, credit):
    bundle = started(wallet)
    if refunded:
        bundle.refund_at_provider(refunded)
    changed = downgrade_halfway(bundle)

    assert (changed.credit, changed.access_until_at) == (credit, NOW + PERIOD)


def test_what_a_return_gave_back_to_a_wallet_is_not_kept():
    bundle = started(wallet=2000)
    bundle.take_back(3)
    bundle.now += 3 * DAY

    assert change(bundle, 200).credit == 500 - 180


def test_an_order_in_another_currency_gives_no_credit():
    bundle = Bundle()
    bundle.stored[Record, "ord"] = replace(bundle["ord"], currency="EUR")
    bundle.subscribe(order_id="ord")

    assert downgrade_halfway(bundle).credit == 0


def test_an_order_that_is_undone_takes_its_credit_with_it():
    bundle = started()
    downgrade_halfway(bundle)
    bundle.cancel()

    assert (bundle.sub.credit, bundle.sub.access_until_at) == (0, None)
