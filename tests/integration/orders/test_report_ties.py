"""The closing report ties each order to its payment and its payout."""

import csv
import io

import pytest

from payonce.clock import to_datetime
from payonce.codec import decode
from payonce.settlement import report as settlement_report
from payonce.settlement.report import ClosingReport
from payonce.settlement.report_formats import as_text
from tests.support import shopping
from tests.support.console import signed_in
from tests.support.settlements import capture, itemized, payout, upload


def buy(world, price, *wallets):
    order = shopping.order(world, shopping.product(world, price))
    return shopping.check_out(world, order, *wallets)


@pytest.mark.each_database
def test_each_format_ties_an_order_to_its_payment_and_payout(world):
    paid_out, wrong = buy(world, 1500, shopping.wallet(world, 500)), buy(world, 1000)
    buy(world, 1002)
    buy(world, 300, shopping.wallet(world, 300))
    plain = world.pay()
    world.advance(1)
    cut = to_datetime(world.loop.now()).isoformat()
    world.advance(1)
    buy(world, 700)
    listed = (
        shopping.payment_of(world, paid_out),
        shopping.payment_of(world, wrong) | {"amount": 900},
        plain,
    )
    upload(world, itemized(world, *(capture(p, payout="=po") for p in listed), payout("=po", 2900)))
    (ours,) = world.items("/payouts")

    response = world.get("/report", to=cut)
    (report,) = response.json()["currencies"]
    assert [tuple(sale.values()) for sale in report["sales"]] == [
        (paid_out["id"], paid_out["payment_id"], 1000, ours["id"], "=po"),
        (wrong["id"], wrong["payment_id"], 1000, None, None),
    ]
    assert "Sales in no payout on record: 1, for 10.00 USD." in report["unproven"]
    tie = f"Sale {paid_out['id']}, payment {paid_out['payment_id']}, payout =po"
    assert tie in as_text(decode(response.text, ClosingReport))
    rows = list(csv.reader(io.StringIO(world.get("/report.csv", to=cut).text)))
    assert ["USD", "sale", tie, "", "10.00"] in rows
    said = signed_in(world).read("/report?from=")
    assert f"{paid_out['id']} $10.00 {paid_out['payment_id']} =po" in said
    assert f"{wrong['id']} $10.00 {wrong['payment_id']} In none" in said


def test_sales_past_the_limit_are_counted_and_not_listed(world, monkeypatch):
    monkeypatch.setattr(settlement_report, "MAX_SALES", 1)
    first, *_ = (buy(world, 1000) for _ in range(3))
    response = world.get("/report")
    (report,) = response.json()["currencies"]
    assert [sale["owner_id"] for sale in report["sales"]] == [first["id"]]
    assert "Sales in no payout on record: 3, for 30.00 USD." in report["unproven"]
    assert "not listed: 2." in as_text(decode(response.text, ClosingReport))
    assert "not listed: 2." in world.get("/report.csv").text
    assert "Not listed: 2 later sales." in signed_in(world).read("/report?from=")
