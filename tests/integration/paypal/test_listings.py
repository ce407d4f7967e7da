"""Reconciling, importing and restoring from what PayPal lists, hours late."""

from decimal import Decimal

import pytest

from payonce.clock import to_datetime
from tests.support.books import DAY, listed, refund, shown
from tests.support.paypal_double import faults
from tests.support.paypal_double.double import ALWAYS
from tests.support.restoring import lost, recovery_of, resume, run_import

HOUR = 3600


def as_download(paypal):
    """The same rows, as the activity download lists them."""
    lines = [
        "Date,Time,TimeZone,Type,Currency,Gross,Fee,Net,Transaction ID,Reference Txn ID,"
        "Transaction Event Code"
    ]
    for row in paypal.books.rows:
        if (code := row["transaction_event_code"]) != "T1300":
            at, gross = row["transaction_initiation_date"], row["transaction_amount"]["value"]
            fee = row.get("fee_amount", {"value": "0.00"})["value"]
            cells = (
                at[:10],
                at[11:19],
                "GMT",
                "Any",
                "USD",
                gross,
                fee,
                Decimal(gross) + Decimal(fee),
            )
            ids = row["transaction_id"], row.get("paypal_reference_id", ""), code
            lines.append(",".join(map(str, cells + ids)))
    return "\n".join(lines).encode()


def test_a_pull_agrees_with_paypals_balance_and_a_download_adds_nothing(shop, paypal):
    refunded, disputed = shop.pay(5000), shop.pay(5000)
    refund(shop, refunded, 1200)
    shop.jump(60)
    dispute_id = paypal.disputes.open(disputed["provider_charge_id"])
    paypal.disputes.decide(dispute_id, "RESOLVED_SELLER_FAVOUR")
    shop.jump(60)
    paypal.books.withdraw("40.00")
    shop.deliver()
    paypal.books.largest_page, paypal.books.most_search_rows = 2, 4

    assert shop.agrees_with_paypal()
    postings = shop.items("/ledger/postings")
    downloaded = shop.post("/reconciliation", as_download(paypal)).json()

    (compared,) = shop.get("/report").json()["provider_balances"]
    assert (compared["stated"], compared["difference"]) == (shop.balances()["provider"], 0)
    assert [payout["amount"] for payout in shop.items("/payouts")] == [4000]
    assert (downloaded["exceptions"], shop.items("/ledger/postings")) == ([], postings)


def test_a_pull_claims_only_the_time_that_paypal_has_listed(shop, paypal):
    shop.pay()
    shop.jump(4 * HOUR)
    shop.pay()
    shop.advance(1)
    now = to_datetime(shop.loop.now()).isoformat()

    refused = shop.post("/reconciliation/provider", params={"to": now})
    run = shop.post("/reconciliation/provider").json()

    assert (refused.status_code, "has listed only" in refused.text) == (503, True)
    assert (run["summary"]["matched"], run["exceptions"]) == (1, [])
    assert [each["difference"] for each in shop.get("/report").json()["provider_balances"]] == [0]


@pytest.mark.parametrize("shop_settings", [{"daily_pull": "on"}])
def test_the_daily_pull_waits_until_paypal_has_listed_the_whole_day(shop):
    shop.pay()

    shop.jump(DAY - shop.loop.now() // 1000 % DAY + 1.5 * HOUR)
    assert shop.items("/reconciliation") == []
    assert "has listed only" not in shop.get("/report").text
    shop.jump(2 * HOUR)

    (run,) = shop.items("/reconciliation")
    assert run["summary"]["matched"] == 1


def test_a_search_that_loses_a_page_imports_nothing(shop, paypal):
    shop.pay(), shop.pay()
    shop.jump(4 * HOUR)
    paypal.books.largest_page = 1

    def without_second_page(paypal, call):
        is_lost = call.query.get("page") == "2"
        return (faults.altered(transaction_details=[]) if is_lost else faults.healthy)(paypal, call)

    paypal.fail("search", without_second_page, times=ALWAYS)

    assert shop.post("/reconciliation/provider").status_code == 503
    assert shop.items("/reconciliation") == []


def test_an_import_takes_in_earlier_sales_with_their_refunds_and_disputes(shop, paypal):
    since = shop.loop.now()
    refunded = paypal.orders.sell_elsewhere("10.00", invoice_id="old-1")
    paypal.orders.refund_on_website(refunded, "4.00")
    shop.jump(40 * DAY)
    disputed = paypal.orders.sell_elsewhere("20.00")
    shop.jump(60)
    paypal.disputes.open(disputed)
    shop.jump(DAY)
    paypal.orders.sell_elsewhere("30.00")
    assert shop.items("/payments") == []
    paypal.books.most_search_rows = 2

    assert [run_import(shop, since).imported for _ in range(2)] == [3, 0]

    fields = "amount", "amount_refunded", "reference", "origin"
    assert sorted(tuple(map(payment.get, fields)) for payment in shop.items("/payments")) == [
        (1000, 400, "old-1", "imported"),
        (2000, 0, None, "imported"),
        (3000, 0, None, "imported"),
    ]
    assert shop.agrees_with_paypal()


@pytest.mark.parametrize("hours_later", [0, 30])
def test_a_restore_rebuilds_payments_and_refunds_and_repeats_none(shop, paypal, hours_later):
    kept, captured = shop.pay(700), shop.pay(800, capture="manual")
    capture = f"/payments/{captured['id']}/capture"
    body = shop.payment_body(payment_method=paypal.vault.store()["id"], reference="order-1")
    with lost(shop, after_seconds=hours_later * HOUR):
        payment = shop.post("/payments", body, key="pay").json()
        made = refund(shop, kept, 200, key="refund").json()
        shop.post(capture, key="capture")
        held = shop.pay(900, capture="manual")
    assert recovery_of(shop)["state"] == "held"
    resume(shop)

    assert shop.post("/payments", body, key="pay").json()["id"] == payment["id"]
    assert shop.post("/payments", body).json()["code"] == "reference_in_use"
    assert refund(shop, kept, 200, key="refund").json()["id"] == made["id"]
    assert listed(shop, "/refunds", kept, "state") == [("succeeded",)]
    assert shown(shop, held, "state", "capture") == ("authorized", "manual")
    assert shop.post(capture, key="capture").status_code == 409
    assert shown(shop, captured, "state") == ("succeeded",)
    assert shop.taken() == [700, 1000, 800]
    assert shop.agrees_with_paypal()


@pytest.mark.parametrize("hours_later", [0, 7])
def test_a_lost_payment_that_no_list_shows_is_still_not_paid_twice(shop, paypal, hours_later):
    body = shop.payment_body(payment_method=paypal.vault.store()["id"])
    with lost(shop, after_seconds=hours_later * HOUR):
        shop.post("/payments", body, key="pay")
        paypal.books.events.clear()
        paypal.books.rows.clear()

    again = shop.post("/payments", body, key="pay").json()
    shop.advance(5)

    # At first its request id finds the order. Later its invoice id is refused, for a person to see.
    expected = ("processing", ["unknown_status"]) if hours_later else ("succeeded", [])
    assert (shop.reload(again)["state"], shop.cases()) == expected
    assert shop.taken() == [1000]
