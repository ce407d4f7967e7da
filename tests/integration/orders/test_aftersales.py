"""Returns, cancellation and fulfilment, and the refunds that they start."""

import pytest

from tests.support.books import (
    DAY,
    at_provider,
    decide,
    on_charge,
    refund,
    refusal,
    script,
    send_back,
)
from tests.support.shopping import (
    assert_audited,
    cancel,
    check_out,
    checking_out,
    in_seconds,
    invalid,
    lines,
    made,
    now,
    order,
    payment_of,
    product,
    promotion,
    race,
    read,
    returning,
    wallet,
)


def refunds(world):
    return [(each["amount"], each["state"]) for each in reversed(world.items("/refunds"))]


@pytest.mark.each_database
def test_a_payment_that_succeeds_after_the_cancellation_is_refunded_once(shop):
    item, card = product(shop, 1103, stock=1), wallet(shop, 100)
    placed = check_out(shop, order(shop, item), card)
    payment = payment_of(shop, placed)
    assert payment["state"] == "requires_action"
    script(shop, payment, "cancel", "down")

    cancellation = cancel(shop, placed)

    assert (cancellation["state"], now(shop, item, "available")) == ("accepted", 0)
    assert_audited(shop)
    on_charge(shop, payment, "authenticate")
    shop.advance(5)
    assert now(shop, placed, "state", "payment_state") == ("canceled", "refunded")
    assert (refunds(shop), at_provider(shop, payment)) == ([(1003, "succeeded")], (1003, 1003))
    refund_id = shop.items("/refunds")[0]["id"]
    assert now(shop, cancellation, "state", "refund_id") == ("completed", refund_id)
    assert (now(shop, item, "available"), now(shop, card, "available")) == (1, 100)


def test_a_cancellation_during_3d_secure_voids_the_payment(shop):
    item = product(shop, 1003, stock=1)
    placed = check_out(shop, order(shop, item))

    cancellation = cancel(shop, placed)

    assert (cancellation["state"], cancellation["payment_id"]) == (
        "completed",
        placed["payment_id"],
    )
    assert now(shop, placed, "state", "payment_state") == ("canceled", "canceled")
    assert (now(shop, item, "available"), refunds(shop)) == (1, [])


def test_a_discount_is_shared_among_the_items_returned(shop):
    dear, cheap = product(shop, 600), product(shop, 400)
    paid = check_out(shop, order(shop, dear, cheap, promotion=promotion(shop, percent_off=10)))

    assert made(returning(shop, paid, dear))["state"] == "completed"
    assert now(shop, paid, "state") == "partially_returned"
    made(returning(shop, paid, cheap))

    assert refunds(shop) == [(540, "succeeded"), (360, "succeeded")]
    assert now(shop, paid, "state") == "returned"
    assert read(shop, paid["fulfilment_id"])["state"] == "canceled"


def test_ten_units_returned_one_by_one_come_to_what_was_paid(shop):
    item, offer = product(shop, 1800, stock=10), promotion(shop, amount_off=75, currency="USD")
    paid = check_out(shop, order(shop, item, quantity=10, promotion=offer))

    amounts = [made(returning(shop, paid, item))["amount"] for _ in range(10)]

    assert (sum(amounts), set(amounts)) == (17925, {1792, 1793})
    assert at_provider(shop, payment_of(shop, paid)) == (17925, 17925)
    assert now(shop, item, "available") == 10


def test_a_return_goes_back_to_the_tenders_that_paid(shop):
    item, card = product(shop, 1000, stock=3), wallet(shop, 1000)
    paid = check_out(shop, order(shop, item, quantity=3), card)

    first = made(returning(shop, paid, item, restock=False))
    assert [(r["wallet_id"], r["amount"]) for r in first["repayments"]] == [
        (card["id"], 333),
        (None, 667),
    ]
    assert refusal(returning(shop, paid, item, quantity=3)) == "return_exceeds_order"
    assert "no line" in invalid(returning(shop, paid, product(shop)))
    made(returning(shop, paid, item, quantity=2))

    assert (now(shop, card, "balance"), now(shop, item, "available")) == (1000, 2)
    assert at_provider(shop, payment_of(shop, paid)) == (2000, 2000)


@pytest.mark.each_database
def test_racing_returns_of_one_unit_refund_it_once(shop):
    item = product(shop)
    paid = check_out(shop, order(shop, item, product(shop)))
    request = "POST", f"/orders/{paid['id']}/returns", {"lines": lines(item)}

    assert sorted(r.status_code for r in race(shop, *[request] * 4)) == [201, 409, 409, 409]
    assert refunds(shop) == [(1000, "succeeded")]


def test_a_cancellation_is_unfinished_until_its_refund_succeeds(shop):
    item, card = product(shop, stock=1), wallet(shop, 100)
    offer = promotion(shop, percent_off=10, max_redemptions=1)
    paid = check_out(shop, order(shop, item, promotion=offer), card)
    script(shop, payment_of(shop, paid), "refund", "pending")

    cancellation = cancel(shop, paid)

    assert (cancellation["state"], cancellation["completed_at"]) == ("accepted", None)
    assert now(shop, paid, "state", "amount_owed", "refund_ids") == (
        "canceled",
        800,
        [cancellation["refund_id"]],
    )
    assert (now(shop, item, "available"), now(shop, card, "balance")) == (1, 100)
    assert now(shop, offer, "redemptions") == 0
    assert refusal(shop.post(f"/cancellations/{cancellation['id']}/accept")) == "illegal_transition"
    shop.advance(5)
    assert (now(shop, cancellation, "state"), refunds(shop)) == ("completed", [(800, "succeeded")])


@pytest.mark.each_database
@pytest.mark.parametrize("noun", ["return", "cancellation"])
def test_a_refund_that_the_bank_sends_back_shows_as_owed_until_it_is_reissued(shop, noun):
    item = product(shop)
    paid = check_out(shop, order(shop, item), wallet(shop, 100))
    repaid = made(returning(shop, paid, item)) if noun == "return" else cancel(shop, paid)
    assert (repaid["state"], repaid["amount_owed"]) == ("completed", 0)

    send_back(shop, made(shop.get(f"/refunds/{repaid['refund_id']}"), 200))

    assert now(shop, repaid, "state", "amount_owed") == ("completed", 900)
    assert now(shop, paid, "amount_owed") == 900
    told = shop.items("/events", object_id=repaid["id"])[0]
    assert (told["type"], told["data"]["amount_owed"]) == (f"{noun}.updated", 900)
    assert [case["kind"] for case in shop.items("/cases")] == ["refund_returned"]

    made(shop.post(f"/refunds/{repaid['refund_id']}/reissue"))

    assert now(shop, repaid, "amount_owed") == now(shop, paid, "amount_owed") == 0
    assert refunds(shop) == [(900, "returned"), (900, "succeeded")]


def test_a_refund_made_directly_counts_towards_what_the_order_owes(shop):
    paid = check_out(shop, order(shop, product(shop)))
    made(refund(shop, payment_of(shop, paid), 300))

    assert cancel(shop, paid)["state"] == "completed"
    assert refunds(shop) == [(300, "succeeded"), (700, "succeeded")]


@pytest.mark.parametrize("remedy", ["retry", "direct"])
def test_a_refund_that_fails_is_a_case_and_waits_for_a_person(shop, remedy):
    paid = check_out(shop, order(shop, product(shop)))
    payment, retry = payment_of(shop, paid), f"/orders/{paid['id']}/retry-refund"
    assert refusal(shop.post(retry)) == "illegal_transition"
    script(shop, payment, "refund", "decline")

    cancellation = cancel(shop, paid)
    shop.advance(10)

    assert (now(shop, cancellation, "state"), refunds(shop)) == ("accepted", [(1000, "failed")])
    (case,) = shop.items("/cases", state="open")
    assert (case["kind"], case["subject"]) == ("order_refund_failed", paid["id"])
    assert_audited(shop)
    (shop.post(retry) if remedy == "retry" else refund(shop, payment, 1000)).raise_for_status()
    assert (now(shop, cancellation, "state"), at_provider(shop, payment)) == (
        "completed",
        (1000, 1000),
    )
    assert shop.items("/cases", state="open") == []


@pytest.mark.parametrize(("outcome", "sent"), [("won", [(1000, "succeeded")]), ("lost", [])])
def test_a_refund_waits_for_a_dispute_and_a_chargeback_replaces_it(shop, outcome, sent):
    paid = check_out(shop, order(shop, product(shop)))
    dispute = on_charge(shop, payment_of(shop, paid), "dispute")

    cancellation = cancel(shop, paid)
    assert (cancellation["state"], refunds(shop)) == ("accepted", [])
    decide(shop, dispute, outcome)

    assert (now(shop, cancellation, "state"), refunds(shop)) == ("completed", sent)


def test_paid_is_not_shipped_and_shipped_is_not_canceled(shop):
    placed = order(shop, product(shop))
    path = f"/orders/{placed['id']}"
    assert refusal(shop.post(f"{path}/ship")) == "illegal_transition"
    assert read(shop, check_out(shop, placed)["fulfilment_id"])["state"] == "unfulfilled"
    assert refusal(shop.post(f"{path}/deliver")) == "illegal_transition"

    asked = made(shop.post(f"{path}/cancellations", {"reason": "too slow"}))
    assert refusal(shop.post(f"{path}/ship")) == "illegal_transition"
    assert made(shop.post(f"/cancellations/{asked['id']}/reject"), 200)["rejected_at"]

    assert made(shop.post(f"{path}/ship", {"tracking": "T1"}), 200)["state"] == "shipped"
    assert refusal(shop.post(f"{path}/cancellations")) == "illegal_transition"
    assert made(shop.post(f"{path}/deliver"), 200)["state"] == "delivered"
    assert [f["tracking"] for f in shop.items("/fulfilments", order_id=placed["id"])] == ["T1"]
    assert (now(shop, placed, "state"), refunds(shop)) == ("paid", [])


def test_an_unpaid_order_is_canceled_at_once(shop):
    placed = order(shop, product(shop))

    assert cancel(shop, placed)["state"] == "completed"
    assert refusal(shop.post(f"/orders/{placed['id']}/edit")) == "illegal_transition"


@pytest.mark.parametrize(("passed", "state"), [(True, "paid"), (False, "open")])
def test_money_held_when_its_wallet_expires_pays_or_expires_then(shop, passed, state):
    card = wallet(shop, 100, expires_at=in_seconds(shop, 30))
    placed = check_out(shop, order(shop, product(shop, 1103)), card)
    shop.jump(60)
    assert now(shop, card, "state", "balance", "available") == ("expired", 100, 0)

    on_charge(shop, payment_of(shop, placed), "authenticate", passed=passed)

    assert (now(shop, placed, "state"), now(shop, card, "balance")) == (state, 0)
    assert refusal(checking_out(shop, order(shop, product(shop)), card)) == "insufficient_balance"


def test_a_return_to_an_expired_wallet_goes_to_one_that_replaces_it(shop):
    item, card = product(shop, 400), wallet(shop, 1000, expires_at=in_seconds(shop, 30))
    paid = check_out(shop, order(shop, item, quantity=2), card)
    shop.jump(DAY)

    (to,) = {made(returning(shop, paid, item))["repayments"][0]["wallet_id"] for _ in range(2)}

    assert now(shop, {"id": to}, "balance", "replaces", "expires_at") == (800, card["id"], None)
    assert now(shop, card, "balance") == 0
