"""Why a customer cannot be erased yet."""

from dataclasses import replace

import pytest

from payonce_model.billing.records import Renewal
from payonce_model.billing.reservations import Reservation
from payonce_model.core import recovery
from payonce_model.core.calls import CaptureMode
from payonce_model.erasure import decide
from payonce_model.erasure.obstacles import obstacle_in
from payonce_model.lifecycles.reservation import HELD, SETTLED
from payonce_model.payments.inputs import Notified
from payonce_spec import deciding
from tests.support.changes import NOW, POLICY
from tests.support.club import PERIOD, Club
from tests.support.counter import Counter
from tests.support.market import Market, refusal
from tests.support.stall import Sale, Stall
from tests.support.story import PAID, Story, charge, dispute, refund, refunding


def reason_for(market, record):
    obstacle = market.do(obstacle_in, record)
    return obstacle and obstacle.reason


def disputed(status):
    story = Story(PAID)
    story.look_up(PAID, dispute(status))
    return story.payment


def with_an_unverified_refund():
    seen = refund("succeeded", refund_id=None)
    return deciding.decide(Story(PAID).payment, Notified(seen), NOW, POLICY).result


def with_a_call_that_is_not_settled():
    return replace(Story(PAID).payment, operations=Story().payment.operations)


PAYMENTS = {
    "paid": (lambda: Story(PAID).payment, None),
    "declined": (lambda: Story(charge("declined")).payment, None),
    "pending": (lambda: Story(charge("pending")).payment, "money_in_flight"),
    "authorized": (
        lambda: Story(charge("authorized"), capture=CaptureMode.MANUAL).payment,
        "hold_standing",
    ),
    "refunding": (lambda: refunding("pending").payment, "money_in_flight"),
    "refunded": (lambda: refunding("succeeded").payment, None),
    "refund came back": (lambda: refunding("succeeded", "returned").payment, "owed_to_customer"),
    "unverified webhook": (with_an_unverified_refund, "money_in_flight"),
    "unsettled call": (with_a_call_that_is_not_settled, "money_in_flight"),
    "inquiry": (lambda: disputed("inquiry"), "dispute_open"),
    "disputed": (lambda: disputed("open"), "dispute_open"),
    "charged back": (lambda: disputed("lost"), None),
}


@pytest.mark.parametrize("name", PAYMENTS)
def test_a_payment_is_an_obstacle_while_money_may_still_move(name):
    payment, reason = PAYMENTS[name]

    assert reason_for(Market(), payment()) == reason


def test_an_order_is_an_obstacle_until_its_return_is_repaid():
    sale = Sale()
    sale.take_back(1)
    assert reason_for(sale, sale["ord"]) == "owed_to_customer"

    sale.refund("succeeded")
    assert reason_for(sale, sale["ord"]) is None


def test_a_link_is_an_obstacle_only_while_an_attempt_is_open():
    shop = Counter()

    assert reason_for(shop, shop.new_link()) is None
    assert reason_for(shop, shop.submit()) == "money_in_flight"


def test_a_subscription_is_live_until_it_has_ended_and_its_charge_has_an_outcome():
    club = Club("captured")
    assert reason_for(club, club.sub) == "subscription_live"
    club.tick()
    assert reason_for(club, club.cancel()) == "subscription_live"

    club.charge("canceled")
    assert reason_for(club, club.sub) is None


def test_a_renewal_is_owed_while_it_is_due_or_unpaid():
    club = Club("captured")
    club.tick(2 * PERIOD)

    assert [reason_for(club, each) for each in club.all(Renewal)] == [
        None,
        "owed_by_customer",
        "owed_by_customer",
    ]


@pytest.mark.parametrize(("state", "reason"), [(HELD, "hold_standing"), (SETTLED, None)])
def test_a_reservation_stands_while_it_is_held(state, reason):
    priced = {"sku": "call", "currency": "USD", "unit_price": 1, "quantity": 1}
    named = {"id": "rsv", "parent_id": "bud", "catalog_id": "cat", "catalog_digest": ""}

    assert (
        reason_for(Market(), Reservation(state=state, expires_at=NOW, **priced, **named)) == reason
    )


def test_a_wallet_has_a_balance_until_what_a_checkout_holds_is_spent():
    stall, sale = Stall(), Sale(wallet=400, status="pending")
    assert reason_for(stall, stall.wallet(1)) == "wallet_has_balance"
    assert reason_for(sale, sale["wal"]) == "wallet_has_balance"

    sale.charge()
    assert reason_for(sale, sale["wal"]) is None


def test_nobody_is_erased_during_the_hold_after_a_restore():
    market = Market()
    market.do(recovery.hold, POLICY.install, NOW)

    assert refusal(market.do, decide.obstacles_in, []) == "recovery_hold"
