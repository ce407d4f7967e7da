"""Settlement lines pulled from Stripe's API, and the order of its refunds."""

import pytest

from tests.support.stripe_double import faults


def pull(shop):
    shop.advance(1)
    return shop.post("/reconciliation/provider")


def as_report(stripe):
    """The same transactions, as the itemized report lists them."""
    rows = ["balance_transaction_id,reporting_category,source_id,currency,gross,fee,net"]
    for move in stripe.books.all("balance_transaction"):
        amounts = [f"{move[name] / 100:.2f}" for name in ("amount", "fee", "net")]
        about = [move[name] for name in ("id", "reporting_category", "source", "currency")]
        rows.append(",".join(about + amounts))
    return "\n".join(rows).encode()


def test_a_pull_proves_a_payout_and_a_download_adds_nothing(shop, stripe):
    refunded, disputed = shop.pay(5000), shop.pay(5000)
    shop.act(refunded, "refund")
    stripe.disputes.move(stripe.disputes.open(shop.intent(disputed)["id"])["id"], "won")
    shop.act(disputed, "sync")
    made = stripe.payouts.make()
    shop.pay(700)
    stripe.books.largest_page = 2

    run = pull(shop).json()
    postings = shop.items("/ledger/postings")
    downloaded = shop.post("/reconciliation", as_report(stripe)).json()

    (payout,) = run["payouts"]
    assert (run["summary"]["matched"], run["exceptions"]) == (6, [])
    assert (payout["provider_payout_id"], payout["amount"]) == (made["id"], made["amount"])
    assert payout["proofs"]["lines"]["status"] == "proven"
    assert payout["proofs"]["payments"] == {"status": "proven", "lines": 5, "matched": 5}
    assert downloaded["summary"] == run["summary"]
    assert shop.items("/ledger/postings") == postings
    assert shop.balances()["provider"] == stripe.books.balance()["available"][0]["amount"]


@pytest.mark.parametrize("terms", [{"automatic": False}, {"reconciled": False}])
def test_a_payout_that_stripe_cannot_itemize_is_booked_and_unproven(shop, stripe, terms):
    shop.pay(5000)
    stripe.payouts.make(**terms)

    run = pull(shop).json()

    assert (run["summary"]["matched"], run["exceptions"]) == (1, [])
    assert [payout["proofs"]["lines"]["status"] for payout in run["payouts"]] == ["unproven"]


def test_a_converted_payment_is_compared_in_the_customers_currency(shop, stripe):
    shop.pay(5000, currency="EUR")
    (move,) = stripe.books.all("balance_transaction")
    move.update(currency="usd", amount=5500, net=5500 - move["fee"])

    run = pull(shop).json()

    assert (run["summary"]["matched"], run["exceptions"]) == (1, [])


def test_a_page_that_fails_refuses_the_whole_listing(shop, stripe):
    shop.pay(5000)
    stripe.payouts.make()
    stripe.books.largest_page = 1
    stripe.fail("balance_transaction.list", faults.healthy, faults.bad_gateway)

    reply = pull(shop)

    assert reply.status_code == 503
    assert "could not all be read" in reply.json()["detail"]
    assert shop.items("/payouts") == shop.items("/reconciliation") == shop.cases() == []


@pytest.mark.parametrize("looks_between", [True, False])
@pytest.mark.parametrize(
    ("order", "refunded", "owed"),
    [(("return", "refund"), 400, 0), (("refund", "return"), 800, 400)],
)
def test_the_books_do_not_depend_on_when_we_looked(
    shop, stripe, looks_between, order, refunded, owed
):
    payment = shop.pay(1000)
    ours = shop.post("/refunds", {"payment_id": payment["id"], "amount": 400}).json()
    for happening in order:
        shop.advance(2)
        if happening == "return":
            stripe.refunds.fail(ours["provider_refund_id"])
        else:
            stripe.refunds.in_dashboard(payment["provider_charge_id"], 400)
        if looks_between:
            shop.act(payment, "sync")

    synced = shop.act(payment, "sync")

    assert (synced["amount_refunded"], synced["amount_owed"]) == (refunded, owed)
