"""A refund that came back is paid once, whichever way the money then reaches the customer."""

import pytest

from tests.support.books import DAY, decide, refund, refusal, script, send_back, shown
from tests.support.shopping import check_out, made, now, order, payment_of, product, returning
from tests.support.subscribing import charge_back, open_cases, paying, standing, subscribe, taken

PAID_ELSEWHERE = {"name": "Ada", "note": "By transfer.", "paid_elsewhere": True}


def bought(shop, prices=(2000, 3000)):
    items = [product(shop, price) for price in prices]
    paid = check_out(shop, order(shop, *items, customer_id="ada"))
    return paid, payment_of(shop, paid), *items


def bounce(shop):
    latest = shop.items("/refunds")[0]
    send_back(shop, latest)
    return latest


def reissuing(shop, returned):
    return shop.post(f"/refunds/{returned['id']}/reissue")


def received(shop):
    return sum(each["amount"] for each in shop.items("/refunds", state="succeeded"))


def stated(shop):
    return " ".join(case["summary"] for case in shop.items("/cases", state="open"))


@pytest.mark.parametrize("bounces_first", [True, False])
def test_a_chargeback_pays_a_refund_that_came_back_until_it_is_overturned(shop, bounces_first):
    payment = shop.pay(amount=5000)
    returned = made(refund(shop, payment, 2000))
    if bounces_first:
        bounce(shop)
    dispute = charge_back(shop, payment, amount=2000)
    if not bounces_first:
        bounce(shop)

    assert open_cases(shop) == []
    assert refusal(reissuing(shop, returned)) == "refund_exceeds_payment"
    assert shown(shop, payment, "amount_owed", "amount_refundable") == (0, 3000)

    decide(shop, dispute, "won")
    assert made(reissuing(shop, returned))["amount"] == 2000
    assert (received(shop), open_cases(shop)) == (2000, [])


def test_a_chargeback_does_not_pay_a_refund_that_was_made_after_it(shop):
    payment = shop.pay(amount=5000)
    made(refund(shop, payment, 2000))
    bounce(shop)
    charge_back(shop, payment, amount=2500)
    made(refund(shop, payment, 1000))

    later = bounce(shop)

    assert "10.00 USD" in stated(shop)
    assert (made(reissuing(shop, later))["amount"], open_cases(shop)) == (1000, [])


@pytest.mark.parametrize(
    "pay",
    [
        lambda shop, payment, amount: charge_back(shop, payment, amount=amount),
        lambda shop, payment, amount: made(refund(shop, payment, amount)),
    ],
    ids=["chargeback", "direct_refund"],
)
@pytest.mark.parametrize(("amount", "left"), [(2000, 0), (500, 1500)])
def test_an_order_and_its_case_agree_on_what_is_left(shop, pay, amount, left):
    paid, payment, first, second = bought(shop)
    made(returning(shop, paid, first))
    returned = bounce(shop)

    pay(shop, payment, amount)

    assert now(shop, paid, "amount_owed") == now(shop, payment, "amount_owed") == left
    assert ("15.00 USD" in stated(shop)) if left else (open_cases(shop) == [])
    assert reissuing(shop, returned).status_code == (201 if left else 409)
    assert now(shop, paid, "amount_repaid", "amount_owed") == (2000, 0)
    made(returning(shop, paid, second))
    assert (now(shop, paid, "amount_repaid", "amount_owed"), open_cases(shop)) == ((5000, 0), [])


def test_a_debt_cannot_be_reissued_while_a_direct_refund_for_it_is_pending(shop):
    paid, payment, first, _ = bought(shop)
    made(returning(shop, paid, first))
    returned = bounce(shop)
    script(shop, payment, "refund", "pending")
    made(refund(shop, payment, 2000))

    assert refusal(reissuing(shop, returned)) == "refund_exceeds_payment"


def test_refunding_all_of_an_orders_payment_includes_what_came_back(shop):
    paid, payment, first, _ = bought(shop)
    made(returning(shop, paid, first))
    bounce(shop)

    shop.post(f"/payments/{payment['id']}/refund").raise_for_status()

    assert (received(shop), open_cases(shop)) == (5000, [])


def test_an_order_ships_while_half_of_its_payment_is_kept(shop):
    paid, payment, first, _ = bought(shop, (2500, 2500))
    made(returning(shop, paid, first))
    bounce(shop)
    charge_back(shop, payment, amount=2500)

    assert shop.post(f"/orders/{paid['id']}/ship").json()["state"] == "shipped"


def test_a_period_stays_paid_while_half_of_its_payment_is_kept(shop):
    plan = subscribe(shop)
    payment = paying(shop, plan, 1)
    made(refund(shop, payment, 750))
    bounce(shop)
    charge_back(shop, payment, amount=750)

    assert standing(shop, plan, "state", "paid_through_at") == ("active", plan["paid_through_at"])
    assert open_cases(shop) == ["renewal_reversed"]


def test_billing_stops_when_its_order_is_repaid_partly_elsewhere(shop):
    paid, payment, first, _ = bought(shop)
    plan = subscribe(shop, order_id=paid["id"])
    script(shop, payment, "refund", "decline")
    made(returning(shop, paid, first))
    shop.advance(5)
    made(shop.post(f"/cases/{now(shop, paid, 'case_id')}/resolve", PAID_ELSEWHERE), 200)
    made(refund(shop, payment, 3000))
    shop.jump(32 * DAY)

    assert standing(shop, plan, "state", "end_reason") == ("canceled", "reversed")
    assert (open_cases(shop), taken(shop)) == (["renewal_reversed"], [5000])
