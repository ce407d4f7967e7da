"""Every line accounts for its whole net, so `provider` is the provider's own balance."""

import json
from datetime import timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner

from payonce.cli import main
from payonce.clock import to_datetime
from payonce.db.schema import postings
from payonce.settlement.line_stores import ProviderObjectStore
from tests.support.books import DAY, audit, on_charge, refund
from tests.support.console import signed_in
from tests.support.settlements import (
    accept,
    capture,
    counts,
    held,
    itemized,
    line,
    open_cases,
    payout,
    pull,
    statement,
    today,
    upload,
)

PAYOUT = "po_1AbCdEfGhIjK"


def at_sandbox(world, path, **body):
    return world.post(f"/sandbox/{path}", body).raise_for_status().json()


def history(world):
    return upload(world, world.get("/sandbox/balance-history.csv").content)


def assert_agrees_with_sandbox(world):
    stated = {each["currency"]: each["amount"] for each in world.items("/sandbox/balance")}
    assert {code: held(world).get(("provider", code), 0) for code in stated} == stated
    assert {code for account, code in held(world) if account == "provider"} <= stated.keys()
    assert audit(world)[0] == []


@pytest.mark.each_database
@pytest.mark.parametrize("read", [pull, history])
def test_euros_that_settle_in_dollars_pass_through_conversion(world, read):
    at_sandbox(world, "conversions", currency="EUR", settlement_currency="USD", rate="1.10")
    payment = world.pay(10000, currency="EUR")
    refund(world, payment, 2000).raise_for_status()
    at_sandbox(world, "payouts")

    for _ in range(2):
        assert counts(read(world)) == {"matched": 2}
        assert held(world) == {
            ("sales", "EUR"): -10000,
            ("refunds", "EUR"): 2000,
            ("conversion", "EUR"): 8000,
            ("conversion", "USD"): -8800,
            ("fees", "USD"): 330,
            ("bank", "USD"): 8470,
        }
    assert_agrees_with_sandbox(world)
    lines = world.items(f"/payments/{payment['id']}/settlement-lines")
    shown = [(e["gross"], e["currency"], e["customer_amount"], e["exchange_rate"]) for e in lines]
    assert sorted(shown) == [(-2200, "USD", 2000, "1.1"), (11000, "USD", 10000, "1.1")]
    assert "Settled as $110.00 at 1.1" in signed_in(world).read(f"/payments/{payment['id']}")


def test_a_file_without_the_customers_amount_takes_it_from_an_earlier_one(world):
    at_sandbox(world, "conversions", currency="EUR", settlement_currency="USD", rate="1.10")
    payment = world.pay(10000, currency="EUR")
    (listed,) = world.run(world.provider().sandbox.lines("default"))
    bare = itemized(world, capture(payment, 330) | {"id": listed.id, "gross": 11000})

    assert counts(upload(world, bare)) == {"currency_mismatch": 1}
    assert_agrees_with_sandbox(world)
    assert counts(pull(world)) == counts(upload(world, bare)) == {"matched": 1}
    assert (open_cases(world), ("suspense", "USD") in held(world)) == ([], False)


STRANGERS = [("capture", 50000, 1480), ("refund", -372, 0), ("chargeback", -1000, 500)]


@pytest.mark.parametrize(
    ("setting", "install_id", "cases"), [("off", None, 3), ("off", "other", 0), ("on", None, 0)]
)
def test_another_programs_money_is_external(make_world, setting, install_id, cases):
    world = make_world(shared_account=setting)
    world.pay(1000)
    for kind, amount, fee in STRANGERS:
        money = {"amount": amount, "fee": fee, "currency": "USD"}
        at_sandbox(world, "activity", kind=kind, install_id=install_id, **money)
    at_sandbox(world, "payouts")

    # The download has no tags, and goes by what the pull found.
    for run in (pull(world), history(world)):
        assert (len(run["exceptions"]), len(open_cases(world))) == (cases, cases)
        assert run["other_lines"].get("external", 0) == 3 - cases
    assert world.balances() == {"sales": -1000, "fees": 30, "external": -46648, "bank": 47618}
    assert run["payouts"][0]["proofs"]["payments"]["status"] == ("failed" if cases else "proven")
    assert_agrees_with_sandbox(world)


@pytest.mark.each_database
@pytest.mark.parametrize("verb", ["refund", "dispute"])
def test_a_payment_that_learns_of_its_line_takes_it_out_of_suspense(make_world, verb, monkeypatch):
    monkeypatch.setattr("payonce.settlement.look_ups.TIME_ALLOWED", 0)
    world = make_world(sandbox_webhooks="off", shared_account="on")
    payment = world.pay(10000)
    on_charge(world, payment, verb, amount=4000)
    assert counts(pull(world)) == {"matched": 1, "unknown_to_us": 1}
    assert world.balances()["suspense"] >= 4000
    assert_agrees_with_sandbox(world)

    world.post(f"/payments/{payment['id']}/sync").raise_for_status()

    assert ("suspense" in world.balances(), open_cases(world)) == (False, [])
    assert_agrees_with_sandbox(world)


def test_so_it_does_for_a_line_that_has_only_its_own_id(quiet_world):
    world, payment = quiet_world, quiet_world.pay(10000)
    on_charge(world, payment, "refund", amount=4000)
    history(world)
    assert world.balances()["external"] == 4000

    world.post(f"/payments/{payment['id']}/sync").raise_for_status()

    assert world.balances() == {"sales": -10000, "refunds": 4000, "fees": 300, "provider": 5700}
    assert (open_cases(world), audit(world)[0]) == ([], [])


def test_a_payment_and_a_refund_of_ours_read_no_lines(world, monkeypatch):
    monkeypatch.delattr(ProviderObjectStore, "load")
    held_payment = world.pay(capture="manual")

    assert refund(world, world.pay(), 300).json()["state"] == "succeeded"
    assert world.post(f"/payments/{held_payment['id']}/capture").json()["state"] == "succeeded"


def test_a_line_that_was_listed_while_its_call_was_under_way_is_soon_put_right(world):
    provider, send = world.provider(), world.provider().send

    async def listed_meanwhile(request):
        answer = await send(request)
        content = (await world.begin("GET", "/sandbox/balance-history.csv")).content
        await world.begin("POST", "/reconciliation", content)
        return answer

    payment = world.pay(10000)
    provider.send = listed_meanwhile
    refund(world, payment, 4000).raise_for_status()
    assert world.balances()["provider"] == 1700

    world.jump(600)

    assert open_cases(world) == []
    assert_agrees_with_sandbox(world)


@pytest.mark.each_database
def test_only_the_difference_of_a_line_that_disagrees_is_in_suspense(world):
    short = capture(world.pay(10000), 300) | {"gross": 9900}
    others = line("novelty", 70, 5), line("other_adjustment", -250), line("topup", 1000)
    run = upload(world, itemized(world, short, *others))

    assert counts(run) == {"amount_mismatch": 1, "unknown_type": 1}
    assert world.balances() == {
        "sales": -10000,
        "fees": 300,
        "suspense": 100 - 65,
        "adjustments": -750,
        "provider": 9600 + 65 + 750,
    }
    assert (len(open_cases(world)), audit(world)[0]) == (2, [])


@pytest.mark.parametrize("files", [[[0, 1]], [[0], [1]], [[1], [0]]])
def test_a_partial_capture_and_its_release_leave_nothing_over(world, files):
    payment = world.pay(capture="manual")
    world.post(f"/payments/{payment['id']}/capture", {"amount": 800}).raise_for_status()
    released = line("partial_capture_reversal", -200, charge=payment["provider_charge_id"])
    lines = capture(payment, 24), released
    for places in files:
        upload(world, itemized(world, *(lines[place] for place in places)))

    assert world.balances() == {"sales": -800, "fees": 24, "provider": 776}
    assert (open_cases(world), audit(world)[0]) == ([], [])


@pytest.mark.each_database
def test_a_debit_of_the_bank_is_a_negative_payout(world):
    payment = world.pay(10000)
    at_sandbox(world, "payouts")
    refund(world, payment, 6000).raise_for_status()
    (debit,) = at_sandbox(world, "payouts", debit=True)["data"]

    assert counts(pull(world)) == {"matched": 2}
    run = upload(world, world.get("/sandbox/bank-statement.xml").content)
    assert [(each["amount"], each["is_reconciled"]) for each in run["payouts"]] == [
        (9700, True),
        (-6000, True),
    ]
    assert world.balances()["bank"] == 3700
    assert_agrees_with_sandbox(world)

    at_sandbox(world, f"payouts/{debit['id']}/return")
    assert counts(pull(world)) == {"matched": 2, "payout_returned": 1}
    assert world.balances()["bank"] == 9700
    assert_agrees_with_sandbox(world)


def test_an_instant_payout_is_one_of_the_lines_of_the_payout_that_carries_it(world):
    instant = line("payout", -3000, 45, source="po_2InstantAbCdEf", payout=PAYOUT)
    sale = capture(world.pay(10000), 300, payout=PAYOUT)
    run = upload(world, itemized(world, sale, instant, payout(PAYOUT, 6655)))

    proofs = {each["amount"]: each["proofs"]["lines"] for each in run["payouts"]}
    assert (proofs[3000]["status"], proofs[6655]["status"]) == ("unproven", "proven")
    assert proofs[6655]["by_kind"] == {"capture": 9700, "payout": -3045}
    assert world.balances() == {"sales": -10000, "fees": 345, "bank": 9655}


@pytest.mark.parametrize(("zone", "day"), [("UTC", 1), ("Pacific/Auckland", 0)])
def test_a_line_is_dated_by_when_its_money_moved(make_world, zone, day):
    world = make_world(time_zone=zone)
    world.jump(DAY)
    now = to_datetime(world.loop.now())
    moved = (now - timedelta(days=1)).replace(hour=15, minute=0, second=0)
    content = itemized(world, line("fee", -200, payout=PAYOUT), payout(PAYOUT, 900))
    stamps = (f"{each:%Y-%m-%d %H:%M:%S}".encode() for each in (now, moved))
    run = upload(world, content.replace(*stamps))
    world.post(f"/reconciliation/{run['id']}/withdraw").raise_for_status()

    rows = world.run(world.service.database.query(postings.select()))
    dates = [row["accounting_date"] for row in rows]
    assert dates == [(now - timedelta(days=day)).date().isoformat()] * 4


def test_a_time_without_a_zone_is_the_merchants(world):
    content = itemized(world, line("fee", -200)).replace(b"created_utc", b"created")
    upload(world, content)

    (row,) = world.run(world.service.database.query(postings.select()))
    assert row["occurred_at"] == world.loop.now() // 1000 * 1000


@pytest.mark.parametrize("file", ["statement", "no rows"])
def test_a_file_that_compared_nothing_says_so(world, file):
    content = statement(today(world), (7700, "Rent")) if file == "statement" else itemized(world)
    Path("file").write_bytes(content)
    upload(world, itemized(world, payout(PAYOUT, 900)))

    run = upload(world, content)

    page = signed_in(world).read(f"/reconciliation/{run['id']}")
    assert (run["files"][0]["compared"], "agree with the books" in page) == (0, False)
    assert "Nothing was compared" in page
    printed = CliRunner().invoke(main, ["reconcile", "file"], env=world.environ).stdout
    assert "Nothing was compared: file has" in printed
    assert upload(world, statement(today(world), (900, PAYOUT)))["files"][0]["compared"] == 1


def test_a_refund_with_only_its_own_id_cannot_be_tied_to_the_merchants_books(world):
    Path("books").write_text("provider_id,amount,currency\npi_1,10.00,USD\n")
    lines = line("charge", 1000, charge="pi_1"), line("refund", -400, source="re_1")
    Path("day").write_bytes(itemized(world, *lines))

    arguments = ["reconcile", "day", "--books", "books"]
    run = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)

    assert counts(run) == {"matched": 1, "cannot_be_tied": 1}
    assert (
        "Export the file again with the charge's id" in CliRunner().invoke(main, arguments).stdout
    )


def test_a_balance_that_one_batch_carries_to_the_next_is_in_transit(world):
    header = (
        "Merchant Account,Batch Number,Type,Psp Reference,Modification Reference,Gross Currency,"
        "Gross Debit (GC),Gross Credit (GC),Net Currency,Net Debit (NC),Net Credit (NC),"
        "Commission (NC)\n"
    )
    accept(world, f"{header}Shop,1,Balancetransfer,,,,,,USD,5.00,,".encode())
    assert world.balances() == {"in_transit": 500, "provider": -500}
    accept(world, f"{header}Shop,2,Balancetransfer,,,,,,USD,,5.00,".encode())
    assert (world.balances(), audit(world)[0]) == ({}, [])
