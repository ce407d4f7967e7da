"""After a change of plan, credit and access come only from money that the merchant has kept."""

from dataclasses import replace

import pytest

from payonce_model.billing.records import Renewal
from payonce_model.core.records import Record
from payonce_model.core.time import DAY
from tests.support.changes import NOW
from tests.support.club import PERIOD, Club
from tests.unit.model.billing.bundles import Bundle, started
from tests.unit.model.billing.plans import change, ten_days_in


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


@pytest.mark.parametrize(("lost", "credit"), [(800, 100), (950, 0)])
def test_credit_comes_back_with_a_chargeback_that_is_overturned(lost, credit):
    club = Club("captured")
    downgrade_halfway(club)
    club.dispute("lost", lost)
    assert club.sub.credit == credit

    club.dispute("overturned", lost)
    assert (club.sub.credit, club.sub.credit_withheld) == (400, 0)


@pytest.mark.parametrize("amount", [200, 998])
def test_a_full_refund_takes_back_the_credit_and_the_time_that_it_paid_for(amount):
    club = Club("captured")
    downgrade_halfway(club, amount)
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

    assert downgrade_halfway(bundle, 1).credit == 0


def test_an_order_that_is_undone_takes_its_credit_with_it():
    bundle = started()
    downgrade_halfway(bundle)
    bundle.cancel()

    assert (bundle.sub.credit, bundle.sub.access_until_at) == (0, None)


def test_credit_that_is_withheld_does_not_pay_a_later_proration():
    club = Club("captured")
    club.refund_at_provider(900)
    downgrade_halfway(club)

    assert change(club, 240, limits=(50, 1)).credit == -20


def test_all_that_is_kept_is_credit_if_the_new_plans_time_is_worth_nothing():
    club = Club("captured")
    club.refund_at_provider(900)
    club.now += 20 * DAY

    assert change(club, 1).credit == 100


def test_a_refunded_proration_gives_no_credit():
    club = Club("captured")
    club.now += 15 * DAY
    change(club, 2000)
    club.charge()
    assert change(club, 200).credit == 900

    club.refund_at_provider(500)
    assert club.sub.credit == 400


@pytest.mark.parametrize("is_one_missed", [True, False])
def test_while_no_money_has_gone_back_the_credit_is_the_sum_of_the_prorations(is_one_missed):
    club = Club("captured")
    if is_one_missed:
        club.tick()
        club.charge("declined")
        club.tick(PERIOD)
        club.charge()
    club.now += 10 * DAY
    after_each = [change(club, amount).credit for amount in (500, 250, 100)]

    assert after_each == [333, 333 + 167, 333 + 167 + 100]


def test_a_change_is_not_decided_again_for_each_period_that_is_past():
    def rounds(periods):
        club = Club("captured")
        for _ in range(periods):
            club.tick()
            club.charge()
        club.rounds = 0
        downgrade_halfway(club)
        return club.rounds

    assert rounds(3) == rounds(1)


def test_a_period_that_credit_paid_stays_paid_when_an_earlier_one_is_refunded():
    club = Club("captured")
    downgrade_halfway(club)
    club.tick()
    club.refund_at_provider(1000)

    assert (club.sub.credit, club.sub.access_until_at) == (0, NOW + 2 * PERIOD)


def test_a_proration_that_was_charged_stays_paid_when_the_period_before_is_refunded():
    club = ten_days_in()
    first = club.change
    change(club, 2000)
    club.charge()
    club.change = first
    club.refund_at_provider(1000)

    assert club.sub.access_until_at == NOW + PERIOD


def test_a_refund_of_a_proration_leaves_the_time_that_the_order_paid_for():
    bundle = started()
    bundle.now += 10 * DAY
    change(bundle, 2000)
    bundle.charge()
    bundle.refund_at_provider(667)

    assert bundle.sub.access_until_at == NOW + PERIOD


@pytest.mark.parametrize("start", [{"status": "captured"}, {"paid_through_at": NOW + PERIOD}])
def test_access_runs_to_the_end_of_the_latest_proration_that_charged_nothing(start):
    club = Club(**start)
    club.now += 10 * DAY

    assert change(club, 700, 7).access_until_at == NOW + 14 * DAY
    assert change(club, 100, 30).access_until_at == NOW + 37 * DAY
