"""The closing report ties each order to its payment and its payout."""

import csv
import io
from datetime import UTC

import pytest

from payonce.books import figures
from payonce.books.report_formats import as_text
from payonce.books.schemas import ClosingReport
from payonce.clock import to_datetime
from payonce.codec import decode
from tests.support import shopping
from tests.support.console import signed_in
from tests.support.settlements import capture, itemized, payout, upload

SETTLED = {"currency": "USD", "gross": 1000, "fee": 0, "net": 1000}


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
        (paid_out["id"], paid_out["payment_id"], 1000, ours["id"], "=po", SETTLED),
        (wrong["id"], wrong["payment_id"], 1000, None, None, None),
    ]
    assert "Sales in no payout on record: 1, for 10.00 USD." in report["unproven"]
    tie = f"Sale {paid_out['id']}, payment {paid_out['payment_id']}, payout =po"
    assert tie in as_text(decode(response.text, ClosingReport), UTC)
    rows = list(csv.reader(io.StringIO(world.get("/report.csv", to=cut).text)))
    assert ["USD", "sale", tie, "", "10.00"] in rows
    said = signed_in(world).read("/report?from=")
    assert f"{paid_out['id']} $10.00 $10.00 {paid_out['payment_id']} =po" in said
    assert f"{wrong['id']} $10.00 not listed {wrong['payment_id']} In none" in said


def test_json_and_csv_list_every_sale_though_few_are_held_in_memory(world, monkeypatch):
    monkeypatch.setattr(figures, "SALES_KEPT", 1)
    monkeypatch.setattr("payonce.books.report_formats.CHUNK_BYTES", 100)
    orders = [buy(world, 1000)["id"] for _ in range(3)]
    (report,) = world.get("/report").json()["currencies"]
    assert ([sale["owner_id"] for sale in report["sales"]], report["sales_omitted"]) == (orders, 0)
    assert "Sales in no payout on record: 3, for 30.00 USD." in report["unproven"]
    assert world.get("/report.csv").text.count(",sale,") == 3
    said = signed_in(world).read("/report?from=")
    assert ("The CSV lists 3 sales." in said, orders[1] in said) == (True, False)
