"""Disputes and reversals: whichever way PayPal shows a loss, the books have it once."""

import pytest

from tests.support.books import DAY, listed, refund

BUYER, SELLER = "RESOLVED_BUYER_FAVOUR", "RESOLVED_SELLER_FAVOUR"


@pytest.fixture
def payment(shop):
    return shop.pay(5000)


def disputes(shop, payment):
    shop.deliver()
    return [state for (state,) in listed(shop, "/disputes", payment, "state")]


@pytest.mark.parametrize("shows_money", [True, False])
def test_the_books_follow_the_money_while_a_case_is_open_and_after(shop, paypal, shows_money):
    paypal.disputes.shows_money_movements = paypal.orders.suspends_disputed = shows_money
    kinds, while_open, outcomes, at_last = zip(
        ("chargeback", "open", BUYER, "lost"),
        ("chargeback", "open", SELLER, "won"),
        ("claim", "inquiry", BUYER, "lost"),
        ("claim", "inquiry", "RESOLVED_WITH_PAYOUT", "won"),
        ("inquiry", "inquiry", "CANCELED_BY_BUYER", "won"),
        strict=True,
    )
    paid = {paypal.disputes.open(shop.order_id(p := shop.pay(5000)), kind=k): p for k in kinds}
    assert [disputes(shop, each) for each in paid.values()] == [[state] for state in while_open]
    assert all(dispute["evidence_due_at"] for dispute in shop.items("/disputes"))
    assert shop.agrees_with_paypal()

    for dispute_id, outcome in zip(paid, outcomes, strict=True):
        paypal.disputes.decide(dispute_id, outcome)

    assert [disputes(shop, each) for each in paid.values()] == [[state] for state in at_last]
    assert shop.agrees_with_paypal()
    assert shop.balances()["fees"] == 5 * 180 + 2 * 2000


@pytest.mark.parametrize("shows_money", [True, False])
def test_a_reversal_is_its_disputes_loss_and_no_refund(shop, paypal, payment, shows_money):
    paypal.disputes.shows_money_movements = shows_money
    paypal.disputes.lists_reversals_as_refunds = True
    order_id = payment["provider_charge_id"]
    paypal.orders.refund_on_website(order_id, "20.00")
    shop.jump(60)
    dispute_id = paypal.disputes.open(order_id, "20.00", "inquiry")
    paypal.disputes.escalate(dispute_id)
    paypal.disputes.decide(dispute_id, BUYER)

    shop.deliver([e for e in paypal.new_events() if e["event_type"].endswith("REVERSED")])

    assert listed(shop, "/disputes", payment, "state", "amount") == [("lost", 2000)]
    assert listed(shop, "/refunds", payment, "amount") == [(2000,)]
    assert shop.agrees_with_paypal()


@pytest.mark.parametrize("is_a_refund_too", [True, False])
def test_a_reversal_is_still_no_refund_once_its_dispute_is_too_old_to_list(
    shop, paypal, payment, is_a_refund_too
):
    paypal.disputes.lists_reversals_as_refunds = is_a_refund_too
    paypal.disputes.decide(paypal.disputes.open(payment["provider_charge_id"], kind="claim"), BUYER)
    assert disputes(shop, payment) == ["lost"]
    shop.jump(200 * DAY)

    assert shop.act(payment, "sync")["amount_refunded"] == 0
    assert "look_up_failed" not in str(shop.items(f"/payments/{payment['id']}/events"))


def test_a_reversal_that_comes_before_its_dispute_is_listed_waits_for_it(shop, paypal, payment):
    paypal.disputes.lists_reversals_as_refunds = True
    dispute_id = paypal.disputes.open(payment["provider_charge_id"], kind="claim")
    paypal.disputes.unlisted.add(dispute_id)
    paypal.disputes.decide(dispute_id, BUYER)

    for event in paypal.new_events():
        shop.send_webhook(*paypal.signed(event))
    assert shop.items("/refunds") == shop.items("/disputes") == []
    paypal.disputes.unlisted.clear()
    shop.jump(61)

    assert (disputes(shop, payment), shop.items("/refunds")) == (["lost"], [])
    assert shop.agrees_with_paypal()


@pytest.mark.parametrize("is_a_refund_too", [True, False])
def test_a_reversal_that_never_gets_a_dispute_is_booked_or_is_a_case(
    shop, paypal, payment, is_a_refund_too
):
    capture = paypal.orders.capture_of(payment["provider_charge_id"])
    paypal.orders.reversal(capture, capture["amount"], is_listed=is_a_refund_too)
    shop.jump(3601)

    shop.deliver()

    found = [amount for (amount,) in listed(shop, "/refunds", payment, "amount")], shop.cases()
    assert found == (([5000], []) if is_a_refund_too else ([], ["unknown_status"]))


@pytest.mark.parametrize("shows_money", [True, False])
def test_a_look_up_between_a_reversal_and_its_dispute_books_no_refund(
    shop, paypal, payment, shows_money
):
    paypal.disputes.shows_money_movements = shows_money
    paypal.disputes.lists_reversals_as_refunds = True
    dispute_id = paypal.disputes.open(payment["provider_charge_id"], kind="claim")
    paypal.disputes.unlisted.add(dispute_id)
    paypal.disputes.decide(dispute_id, BUYER)

    shop.post(f"/payments/{payment['id']}/sync")
    paypal.disputes.unlisted.clear()

    assert (disputes(shop, payment), shop.items("/refunds")) == (["lost"], [])
    assert shop.agrees_with_paypal()


@pytest.mark.parametrize("value", ["50.00", "20.00"])
def test_a_reversal_that_was_booked_as_a_refund_is_not_booked_again_as_a_loss(
    shop, paypal, payment, value
):
    paypal.disputes.lists_reversals_as_refunds = True
    dispute_id = paypal.disputes.open(payment["provider_charge_id"], value, kind="claim")
    paypal.disputes.unlisted.add(dispute_id)
    paypal.disputes.decide(dispute_id, BUYER)
    shop.jump(3601)
    refunded = shop.act(payment, "sync")["amount_refunded"]

    paypal.disputes.unlisted.clear()

    assert (disputes(shop, payment), refunded) == (["won"], 100 * float(value))
    assert shop.balances()["provider"] == 100 * paypal.books.balance()["USD"]
    assert shop.cases() == []
    shop.reconcile()
    assert shop.balances()["provider"] == 100 * paypal.books.balance()["USD"]


def test_a_claim_that_staff_refunded_stays_so_once_its_event_is_no_longer_listed(
    shop, paypal, payment
):
    dispute_id = paypal.disputes.open(payment["provider_charge_id"], kind="claim")
    paypal.orders.refund_on_website(payment["provider_charge_id"], "50.00")
    paypal.disputes.decide(dispute_id, BUYER, was_refunded=True)
    assert disputes(shop, payment) == ["won"]
    paypal.books.events.clear()

    assert shop.act(payment, "sync")["amount_refunded"] == 5000
    assert disputes(shop, payment) == ["won"]
    assert shop.agrees_with_paypal()


@pytest.mark.parametrize("by", ["us", "staff"])
@pytest.mark.parametrize("kind", ["inquiry", "claim"])
def test_a_case_that_the_seller_ends_with_a_refund_loses_nothing_more(
    shop, paypal, payment, kind, by
):
    dispute_id = paypal.disputes.open(payment["provider_charge_id"], kind=kind)
    assert disputes(shop, payment) == ["inquiry"]
    if by == "us":
        refund(shop, payment, 5000)
    else:
        paypal.orders.refund_on_website(payment["provider_charge_id"], "50.00")

    paypal.disputes.decide(dispute_id, BUYER, was_refunded=True)

    assert disputes(shop, payment) == ["won"]
    assert shop.reload(payment)["state"] == "refunded"
    assert shop.agrees_with_paypal()


def test_a_later_refund_of_the_same_amount_is_not_taken_for_a_reversal(shop, paypal, payment):
    order_id = payment["provider_charge_id"]
    dispute_id = paypal.disputes.open(order_id, "20.00")
    shop.jump(DAY)
    paypal.disputes.decide(dispute_id, BUYER)
    paypal.orders.refund_on_website(order_id, "20.00")

    assert disputes(shop, payment) == ["lost"]
    assert listed(shop, "/refunds", payment, "amount") == [(2000,)]
    assert shop.agrees_with_paypal()


def test_a_loss_that_is_overturned_on_appeal_comes_back(shop, paypal, payment):
    dispute_id = paypal.disputes.open(payment["provider_charge_id"])
    paypal.disputes.decide(dispute_id, BUYER)
    assert disputes(shop, payment) == ["lost"]

    paypal.disputes.decide(dispute_id, SELLER)

    assert disputes(shop, payment) == ["overturned"]
    assert shop.agrees_with_paypal()


def test_a_dispute_whose_webhook_is_lost_is_found_within_minutes(shop, paypal, payment):
    paypal.disputes.open(payment["provider_charge_id"])

    shop.jump(200)

    assert listed(shop, "/disputes", payment, "state") == [("open",)]
