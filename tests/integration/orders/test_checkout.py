"""Checkout holds everything in one commit, and the order follows its payment."""

from unittest.mock import AsyncMock

import pytest

from payonce.db.postgres_sql import can_fuse
from tests.support.books import DAY, refusal
from tests.support.shopping import (
    approving,
    assert_audited,
    check_out,
    checking_out,
    checkout_request,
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
    wallet,
)


def outcomes(responses):
    return sorted(r.json().get("code") or r.json()["state"] for r in responses)


def charged(world):
    return sorted(charge["amount_captured"] for charge in world.items("/sandbox/charges"))


@pytest.mark.each_database
def test_of_two_buyers_of_the_last_use_one_is_told_before_any_charge(shop):
    item, offer = product(shop, stock=5), promotion(shop, percent_off=10, max_redemptions=1)
    requests = [checkout_request(shop, order(shop, item, promotion=offer)) for _ in range(2)]

    assert outcomes(race(shop, *requests)) == ["paid", "promotion_exhausted"]
    assert charged(shop) == [900]
    assert len(shop.items("/payments")) == 1
    assert now(shop, offer, "redemptions", "held") == (1, 0)
    assert now(shop, item, "stock", "available", "sold") == (4, 4, 1)


@pytest.mark.each_database
def test_a_checkout_that_holds_the_last_use_is_submitted_twice(shop):
    offer = promotion(shop, amount_off=100, currency="USD", max_redemptions=1)
    request = checkout_request(shop, order(shop, product(shop), promotion=offer))

    answers = shop.finish(*[shop.begin(*request, key=key) for key in ("one", "one", "two")])

    assert "paid" in outcomes(answers)
    assert set(outcomes(answers)) <= {"paid", "request_in_progress", "approval_mismatch"}
    assert (charged(shop), shop.items("/refunds")) == ([900], [])
    assert now(shop, offer, "redemptions") == 1


@pytest.mark.each_database
def test_of_two_checkouts_that_spend_one_card_one_gets_it(shop):
    item, card = product(shop), wallet(shop, 1000)
    requests = [checkout_request(shop, order(shop, item), card) for _ in range(2)]

    assert outcomes(race(shop, *requests)) == ["insufficient_balance", "paid"]
    assert now(shop, card, "balance", "available") == (0, 0)
    assert shop.items("/payments") == []


@pytest.mark.each_database
def test_stock_is_not_oversold_whatever_the_order_of_the_lines(shop):
    first, second = product(shop, stock=3), product(shop, stock=9)
    orders = [order(shop, *pair) for pair in [(first, second), (second, first)] * 4]

    answers = race(shop, *[checkout_request(shop, each) for each in orders])

    assert outcomes(answers) == ["out_of_stock"] * 5 + ["paid"] * 3
    assert [now(shop, each, "available") for each in (first, second)] == [0, 6]


def test_two_cards_pay_in_turn_and_keep_the_rest(shop):
    cards = wallet(shop, 5000), wallet(shop, 5000)

    paid = check_out(shop, order(shop, product(shop, 7000)), *cards)

    assert (paid["state"], paid["payment_id"]) == ("paid", None)
    assert [now(shop, card, "balance") for card in cards] == [0, 3000]


def test_the_card_pays_the_rest_and_the_ledger_shows_only_that(shop):
    card = wallet(shop, 300)

    paid = check_out(shop, order(shop, product(shop, stock=2)), card)

    assert [(t["wallet_id"], t["amount"]) for t in paid["tenders"]] == [
        (card["id"], 300),
        (None, 700),
    ]
    assert payment_of(shop, paid)["metadata"] == {"order_id": paid["id"]}
    (equation,) = shop.get("/ledger/balances").json()["equations"]
    assert (equation["currency"], equation["captured"], equation["net"]) == ("USD", 700, 700)
    assert {p["payment_id"] for p in shop.items("/ledger/postings")} == {paid["payment_id"]}


def test_a_total_of_zero_needs_no_payment(shop):
    offer, card = promotion(shop, amount_off=5000, currency="USD"), wallet(shop, 100)

    paid = check_out(shop, order(shop, product(shop), promotion=offer), card)

    assert (paid["state"], paid["total"], paid["tenders"]) == ("paid", 0, [])
    assert (now(shop, offer, "redemptions"), now(shop, card, "balance")) == (1, 100)


@pytest.mark.each_database
def test_a_declined_checkout_releases_everything_and_can_be_tried_again(shop):
    item, card = product(shop, 1102, stock=1), wallet(shop, 500)
    offer = promotion(shop, amount_off=100, currency="USD", max_redemptions=1, max_per_customer=1)
    request = checkout_request(shop, placed := order(shop, item, promotion=offer), card)

    failed = made(shop.post(*request[1:]), 200)

    assert (failed["state"], failed["failure_reason"]) == ("open", "insufficient_funds")
    assert (now(shop, item, "available"), now(shop, card, "available")) == (1, 500)
    assert refusal(shop.post(*request[1:])) == "approval_mismatch"
    assert check_out(shop, placed)["payment_id"] != failed["payment_id"]
    assert check_out(shop, placed, wallet(shop, 2))["state"] == "paid"


def test_holds_are_kept_while_the_payment_is_unknown(quiet_world):
    shop = quiet_world
    item, card = product(shop, 1108, stock=1), wallet(shop, 100)
    placed, rival = order(shop, item), order(shop, item)
    second = checkout_request(shop, placed)

    waiting = check_out(shop, placed, card)

    assert (waiting["state"], waiting["payment_state"]) == ("open", "processing")
    assert now(shop, card, "balance", "available") == (100, 0)
    assert refusal(checking_out(shop, rival)) == "out_of_stock"
    assert waiting["payment_id"] in made(shop.post(*second[1:]), 409)["detail"]
    assert refusal(shop.post(f"/orders/{placed['id']}/edit")) == "illegal_transition"
    assert_audited(shop)
    shop.advance(10)
    assert (now(shop, placed, "state"), now(shop, card, "balance")) == ("paid", 0)
    assert charged(shop) == [1008]


def test_a_crash_in_mid_checkout_ends_in_one_paid_order(shop):
    placed = order(shop, product(shop, 1005, stock=1))
    _, path, body = request = checkout_request(shop, placed)
    shop.begin(*request, key="buy")
    shop.advance(1)
    assert refusal(shop.post(path, body, key="buy")) == "request_in_progress"

    shop.crash()
    shop.start()
    shop.advance(20)

    replay = shop.post(path, body, key="buy")
    assert (replay.json()["state"], replay.headers["Idempotent-Replayed"]) == ("paid", "true")
    assert charged(shop) == [1005]


def test_the_risk_rules_apply_to_a_checkout(shop):
    item = product(shop, 10_000_01, stock=1)

    failed = check_out(shop, order(shop, item))

    assert failed["failure_reason"] == "risk_declined:amount_limit"
    assert (now(shop, item, "available"), charged(shop)) == (1, [])


@pytest.mark.parametrize("change", [{"customer_id": "other"}, {"revision": 2}, {"total": 999}])
def test_an_approval_names_the_customer_revision_and_total(shop, change):
    assert refusal(approving(shop, order(shop, product(shop)), **change)) == "approval_mismatch"


def test_an_edit_or_a_new_price_voids_an_approval(shop):
    item = product(shop)
    edited, repriced, other = (order(shop, item) for _ in range(3))
    requests = [checkout_request(shop, each)[1:] for each in (edited, repriced)]
    assert (
        refusal(shop.post(f"/orders/{other['id']}/checkout", requests[0][1])) == "approval_mismatch"
    )

    assert made(shop.post(f"/orders/{edited['id']}/edit"), 200)["revision"] == 2
    assert refusal(shop.post(*requests[0])) == "approval_mismatch"
    made(shop.post(f"/products/{item['id']}/prices", {"list_price": 1200}))
    assert refusal(shop.post(*requests[1])) == "approval_mismatch"

    again = made(
        shop.post(f"/orders/{repriced['id']}/edit", {"lines": lines(item, quantity=2)}), 200
    )
    assert check_out(shop, again)["total"] == 2400
    assert charged(shop) == [2400]


@pytest.mark.each_database
@pytest.mark.parametrize("rival", ["edit", "price", "end"])
def test_what_a_checkout_read_is_checked_again_inside_its_commit(shop, rival):
    item, offer = product(shop), promotion(shop, percent_off=10)
    placed = order(shop, item, promotion=offer)
    request, database = checkout_request(shop, placed), shop.service.database
    path, body, code = {
        "edit": (f"/orders/{placed['id']}/edit", None, "approval_mismatch"),
        "price": (f"/products/{item['id']}/prices", {"list_price": 5}, "approval_mismatch"),
        "end": (f"/promotions/{offer['id']}/end", None, "promotion_inactive"),
    }[rival]
    write = database.write

    async def let_the_rival_in_first(writes):
        database.write = write
        (await shop.begin("POST", path, body)).raise_for_status()
        await write(writes)

    database.write = let_the_rival_in_first

    assert refusal(shop.post(*request[1:])) == code
    assert charged(shop) == []


def test_a_promotion_has_a_window_and_a_cap_for_each_customer(shop):
    item = product(shop)
    window = {"starts_at": in_seconds(shop, 60), "expires_at": in_seconds(shop, DAY)}
    offer = promotion(shop, percent_off=10, max_per_customer=1, **window)
    early = {"customer_id": "ann", "lines": lines(item), "promotion_code": offer["code"].lower()}
    assert refusal(shop.post("/orders", early)) == "promotion_inactive"
    shop.jump(60)

    twice = [checkout_request(shop, made(shop.post("/orders", early))) for _ in range(2)]
    assert outcomes(race(shop, *twice)) == ["paid", "promotion_exhausted"]
    assert check_out(shop, order(shop, item, promotion=offer))["state"] == "paid"

    late = checkout_request(shop, order(shop, item, promotion=offer))
    shop.jump(DAY)
    assert refusal(shop.post(*late[1:])) == "promotion_inactive"


def test_tenders_are_in_one_currency_the_customers_own_and_named_once(shop):
    placed, card = order(shop, product(shop)), wallet(shop, 100)

    assert "more than once" in invalid(checking_out(shop, placed, card, card))
    assert "EUR" in invalid(checking_out(shop, placed, card, wallet(shop, 1, currency="EUR")))
    assert "another" in invalid(checking_out(shop, placed, wallet(shop, 1, customer_id="other")))
    assert now(shop, card, "available") == 100


def test_keys_replay_answers_and_refusals_and_outlive_their_bodies(shop):
    item = product(shop, stock=0)
    body = {"customer_id": "ann", "lines": lines(item)}
    first = shop.post("/orders", body, key="order")
    _, path, checkout = checkout_request(shop, first.json())
    assert refusal(shop.post(path, checkout, key="early")) == "out_of_stock"
    assert made(shop.post(path, checkout, key=None), 400)["code"] == "idempotency_key_required"
    made(shop.post(f"/products/{item['id']}/stock", {"change": 1}), 200)

    assert refusal(shop.post(path, checkout, key="early")) == "out_of_stock"
    paid = shop.post(path, checkout, key="later")
    assert shop.post(path, checkout, key="later").content == paid.content
    assert shop.post("/orders", body, key="order").content == first.content
    assert shop.post("/orders", body | {"customer_id": "bo"}, key="order").status_code == 422

    shop.jump(8 * DAY)
    shop.advance(5)
    replay = made(shop.post("/orders", body, key="order"))
    assert (replay["id"], replay["state"]) == (first.json()["id"], "paid")


def test_each_commit_of_a_checkout_can_be_one_postgresql_statement(shop, monkeypatch):
    items = product(shop, stock=1), product(shop, stock=1)
    placed = order(shop, *items, promotion=promotion(shop, percent_off=10, max_per_customer=1))
    request = checkout_request(shop, placed, wallet(shop, 100), wallet(shop, 100))
    write = AsyncMock(wraps=shop.service.database.write)
    monkeypatch.setattr(shop.service.database, "write", write)

    assert made(shop.post(*request[1:]), 200)["state"] == "paid"

    commits = [tuple(statement for statement, _ in call.args[0]) for call in write.call_args_list]
    assert [can_fuse(statements) for statements in commits] == [True] * 2
