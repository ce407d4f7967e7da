"""The journal, as an accountant's programs read it."""

import subprocess
import sys
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest
from beancount import loader
from beancount.core.data import Transaction

from payonce.books import export
from payonce.payments import daily_sums
from payonce.periods import Period
from tests.support import shopping
from tests.support.books import on_charge, refund
from tests.support.closing import FIRST, SECOND, command, days, go_to, pay_out, pull, rows_of
from tests.support.console import signed_in
from tests.support.settlements import itemized, line, upload

AWKWARD = '=HYPERLINK("x\\"); é'


@pytest.fixture
def shop(world, monkeypatch):
    """Two days of business, of which the first has postings that were written on the second."""
    monkeypatch.setattr(export, "PAGE_POSTINGS", 3)
    monkeypatch.setattr(daily_sums, "BLOCK_POSTINGS", 7)
    refund(world, world.pay(5000, reference=AWKWARD), 500)
    on_charge(world, world.pay(2000, currency="JPY", reference="007"), "dispute")
    card = shopping.wallet(world, 3000)
    shopping.wallet(world, 400, kind="credit", expires_at=f"{SECOND}T00:30:00Z")
    product = shopping.product(world, 1200, stock=5)
    order = shopping.check_out(world, shopping.order(world, product, quantity=2), card)
    pay_out(world, fee=100, reserve=200)
    go_to(world, f"{SECOND}T09:00Z")
    world.pay(1230, currency="KWD")
    shopping.check_out(world, shopping.order(world, product), card)
    shopping.cancel(world, order)
    pull(world, **days(FIRST))
    world.advance(11)
    return world


def journal(world, **query):
    return rows_of(world.get("/books/journal.csv", **query).raise_for_status().text)


def totals(rows, *keys):
    sums = Counter()
    for row in rows:
        minor = [int(row[side].replace(".", "") or 0) for side in ("debit", "credit")]
        sums[tuple(row[key] for key in keys)] += minor[0] - minor[1]
    return {key: total for key, total in sums.items() if total}


@pytest.mark.each_database
def test_the_csv_comes_to_the_ledgers_balances_and_to_what_the_wallets_hold(shop):
    rows = journal(shop)
    balances = shop.get("/ledger/balances").json()["data"]
    expected = {(b["account"], b["currency"]): b["balance"] for b in balances if b["balance"]}
    assert sum(wallet["balance"] for wallet in shop.items("/wallets")) == 2400
    stored_value = {"gift_cards": -2400, "stored_value_issued": 3400}
    stored_value |= {"stored_value_redeemed": -600, "stored_value_expired": -400}
    expected |= {(name, "USD"): amount for name, amount in stored_value.items()}
    assert totals(rows, "account", "currency") == expected
    assert totals(rows, "posting_id") == {}
    owed = {row["account_type"] for row in rows if row["account"] in ("gift_cards", "store_credit")}
    assert owed == {"liability"}
    assert [row["date"] for row in rows] == sorted(row["date"] for row in rows)


def test_periods_and_days_divide_the_journal_without_loss(shop):
    whole, first, second = (
        journal(shop),
        journal(shop, **days(FIRST)),
        journal(shop, **days(SECOND)),
    )
    assert [row["posting_id"] for row in first + second] == [row["posting_id"] for row in whole]
    assert {(row["date"], row["period"]) for row in first} == {(FIRST, f"{FIRST} (UTC)")}
    assert "payout" in {row["movement"] for row in first}
    by_day, keys = journal(shop, by="day"), ("date", "account", "currency", "movement")
    assert totals(by_day, *keys) == totals(whole, *keys)
    captures = [row for row in by_day if (row["account"], row["date"]) == ("sales", FIRST)]
    assert [row["currency"] for row in captures] == ["USD", "JPY"]
    assert len(by_day) < len(whole)


def test_users_text_stays_text_and_names_and_amounts_stay_as_they_are(shop):
    upload(shop, itemized(shop, line("fee", -5) | {"id": "@SUM(A1)"}))
    rows = journal(shop, accounts="sales=4000, fees = Bank charges")
    assert {row["reference"] for row in rows} >= {f"'{AWKWARD}", "'007"}
    assert "'@SUM(A1)" in {row["cause_id"] for row in rows}
    sales = {(row["credit"], row["currency"]) for row in rows if row["account"] == "4000"}
    assert sales >= {("50.00", "USD"), ("2000", "JPY"), ("1.230", "KWD")}
    assert "Bank charges" in {row["account"] for row in rows}


@pytest.mark.parametrize("by", ["posting", "day"])
def test_beancount_reads_it_and_has_gift_cards_as_a_liability(shop, by):
    names = "sales=4000 Erlöse,bank=Assets:Bank:Checking,fees=手数料 (net)"
    text = shop.get("/books/journal.beancount", by=by, accounts=names, **days(FIRST, SECOND)).text
    entries, errors, options = loader.load_string(text)
    assert errors == []
    assert f"from {FIRST} through {SECOND} (UTC)" in options["title"]
    held = Counter()
    for entry in (each for each in entries if isinstance(each, Transaction)):
        for posting in entry.postings:
            held[posting.account, posting.units.currency] += posting.units.number
    assert held["Liabilities:GiftCards", "USD"] == Decimal("-24.00")
    assert held["Income:4000Erlöse", "KWD"] == Decimal("-1.230")
    assert held["Assets:Bank:Checking", "USD"] * 100 == shop.balances(currency="USD")["bank"]
    assert (AWKWARD in {entry.meta.get("reference") for entry in entries}) == (by == "posting")


@pytest.mark.sqlite
def test_the_command_the_api_and_the_console_give_one_journal_which_passes_bean_check(shop):
    person, period = signed_in(shop, "support"), ("--from", FIRST, "--to", FIRST)
    assert "Journal for Beancount" in person.read("/report")
    for kind in ("csv", "beancount"):
        served = shop.get(f"/books/journal.{kind}", **days(FIRST))
        saved = person.get("/report/journal", format=kind, **days(FIRST))
        printed = command(shop, "export", "--format", kind, *period).stdout_bytes
        assert printed == served.content == saved.content.removeprefix(b"\xef\xbb\xbf")
        for response in (served, saved):
            assert f"{FIRST}-to-{FIRST}.{kind}" in response.headers["content-disposition"]
    Path("journal.beancount").write_bytes(printed)
    bean_check = Path(sys.executable).with_name("bean-check")
    checked = subprocess.run([bean_check, "journal.beancount"], capture_output=True, text=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


@pytest.mark.sqlite
def test_a_merchants_own_names_are_a_setting_which_a_request_can_add_to(make_world):
    world = make_world(account_names="sales=4000,provider=1360")
    world.pay()
    names = {row["account"] for row in journal(world, accounts="provider=1361")}
    assert names == {"4000", "1361", "fees"}
    assert rows_of(command(world, "export").stdout) == journal(world)
    assert journal(world, api_key=world.new_key("other")) == []


@pytest.mark.parametrize("query", [{"accounts": "sales==1+1"}, {"by": "week"}, days(SECOND, FIRST)])
def test_a_bad_request_is_refused_before_anything_is_sent(world, query):
    assert world.get("/books/journal.csv", **query).status_code == 400
    assert signed_in(world).get("/report/journal", **query).status_code == 400


def test_an_export_is_of_the_instant_that_it_began_and_holds_a_page_at_a_time(shop):
    period, expected = Period(None, None, shop.settings.time_zone_of("default")), journal(shop)
    pages = export.Export("default", period, "csv", "posting", {}).text(shop.service.kernel)
    chunks = [shop.run(anext(pages)), shop.run(anext(pages))]
    shop.pay()
    while (chunk := shop.run(anext(pages, None))) is not None:
        chunks.append(chunk)
    assert rows_of("".join(chunks)) == expected
    assert max(chunk.count("\n") for chunk in chunks) == 2 * export.PAGE_POSTINGS
