"""Nobody is erased while it may still matter who they are."""

import pytest

from tests.support import metering, shopping, subscribing
from tests.support.books import decide, on_charge, refund, script, send_back
from tests.support.erasing import erase, erasing, obstacles, tables
from tests.support.shopping import made


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"amount": 1003}, "money_in_flight"),
        ({"amount": 1006}, "money_in_flight"),
        ({"capture": "manual"}, "hold_standing"),
    ],
)
def test_a_payment_without_an_outcome_refuses_it_and_nothing_changes(shop, fields, reason):
    shop.pay(customer_id="ada", description="an earlier one")
    payment = shop.pay(customer_id="ada", **fields)
    before = tables(shop)

    assert obstacles(shop) == {payment["id"]: reason}
    assert tables(shop) == before


def test_a_refund_refuses_it_while_it_is_pending_or_owed(shop):
    paid = shop.pay(customer_id="ada")
    script(shop, paid, "refund", "pending")
    sent = made(refund(shop, paid, 100))
    assert obstacles(shop) == {paid["id"]: "money_in_flight"}

    shop.advance(5)
    send_back(shop, sent)
    assert obstacles(shop) == {paid["id"]: "owed_to_customer"}


def test_a_dispute_refuses_it_until_it_is_decided_and_the_key_stays_free(shop):
    paid = shop.pay(customer_id="ada")
    dispute = on_charge(shop, paid, "dispute")
    assert f"{paid['id']} has an open dispute" in made(erasing(shop, key="k"), 409)["detail"]

    decide(shop, dispute, "won")
    assert erase(shop, key="k")["completed_at"]


def test_every_obstacle_is_named_at_once(shop):
    wallet = shopping.wallet(shop, 500, customer_id="ada")
    plan = subscribing.subscribe(shop)
    held = metering.reserve(shop, metering.budget(shop, customer_id="ada"), 1)

    assert obstacles(shop) == {
        wallet["id"]: "wallet_has_balance",
        plan["id"]: "subscription_live",
        held["id"]: "hold_standing",
    }


def test_an_unpaid_period_refuses_it_until_it_is_waived(shop):
    plan = subscribing.after_a_trial(shop, subscribing.DECLINES)
    for days in (1, 2, 4):
        shop.jump(days * 86400)
    (renewal_id,) = subscribing.renewals(shop, plan, "id")
    assert obstacles(shop) == {renewal_id: "owed_by_customer"}

    made(shop.post(f"/renewals/{renewal_id}/waive"), 200)
    assert erase(shop)["completed_at"]
