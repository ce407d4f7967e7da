"""PayPal's and Stripe's exports and a layout's rows, against the database and against the books."""

import json

import pytest
from click.testing import CliRunner

from payonce.cli import main
from tests.support.books import audit, on_charge, refund
from tests.support.export_files import (
    ACTIVITY,
    BANK_CSV,
    BANK_LAYOUT,
    ONE_PAYOUT,
    PAYMENTS,
    PAYOUTS,
    PROVIDER_CSV,
    PROVIDER_LAYOUT,
    STL,
    mt940,
)
from tests.support.settlements import accept, capture, counts, held, itemized, line, upload

HISTORY = "id,Type,Source,Amount,Fee,Net,Currency,Description,Transfer\n"


@pytest.fixture
def against_books(tmp_path, monkeypatch):
    def run(books, *files, layouts=()):
        monkeypatch.chdir(tmp_path)
        arguments = ["reconcile", "--json", "--books=books"]
        (tmp_path / "books").write_text(f"reference,provider_id,amount,currency\n{books}")
        for number, content in enumerate([*files, *layouts]):
            (tmp_path / str(number)).write_text(content, encoding="utf-8")
            arguments.append(str(number) if content in files else f"--layout={number}")
        return json.loads(CliRunner().invoke(main, arguments, catch_exceptions=False).stdout)

    return run


def test_paypals_two_files_agree_with_the_books_and_the_bank(against_books):
    bank = mt940((80000, "PAYPAL 1000000012345"))
    run = against_books("A-1,,1200.00,USD\nA-2,SALE2,1500,JPY\n", STL, ACTIVITY, bank)
    assert (counts(run), run["other_lines"]) == ({"matched": 4}, {"fee": 1, "payout": 1})
    proofs = run["payouts"][0]["proofs"]
    assert (proofs["bank"]["status"], proofs["lines"]["status"]) == ("proven", "unproven")
    assert "cannot prove" in run["files"][0]["advice"][0]


@pytest.mark.parametrize(
    ("books", "file", "layouts", "expected"),
    [
        ("A-1,,1100.00,USD", ACTIVITY, (), {"amount_mismatch": 1, "matched": 2}),
        ("A,pi_1,100.00,EUR\nB,ch_2,10.00,USD", PAYMENTS, (), {"matched": 2}),
        (
            "A,pi_1,100.00,EUR\nC,pi_3,50.00,USD",
            PAYMENTS,
            (),
            {"matched": 1, "unknown_to_us": 1, "missing_at_provider": 1},
        ),
        ("A,ch_1,100.00,EUR", ONE_PAYOUT, (), {"matched": 2}),
        ("A-1,,1200.00,USD", PROVIDER_CSV, [BANK_LAYOUT, PROVIDER_LAYOUT], {"matched": 2}),
    ],
    ids=["activity", "payments", "a failed payment", "one payout", "layout"],
)
def test_each_export_is_compared_with_the_books(against_books, books, file, layouts, expected):
    assert counts(against_books(books, file, layouts=layouts)) == expected


def test_a_banks_csv_proves_a_payout_without_a_database(against_books):
    run = against_books("", PAYOUTS.replace("96.50", "1096.50"), BANK_CSV, layouts=[BANK_LAYOUT])
    assert run["payouts"][0]["proofs"]["bank"]["status"] == "proven"


@pytest.mark.each_database
@pytest.mark.parametrize("content", [ACTIVITY, STL], ids=["activity", "settlement report"])
def test_another_providers_file_never_moves_the_balance(world, content):
    world.pay()
    before = held(world)
    run = accept(world, content.encode())
    assert (run["state"], held(world), world.items("/payouts")) == ("finished", before, [])
    assert counts(run) == {"unknown_to_us": 3}
    assert "no account of yours" in run["files"][0]["advice"][-1]
    assert audit(world)[0] == []


def test_the_payments_export_is_matched_and_posts_nothing_twice(world):
    paid, unlisted = world.pay(1000), world.pay(700)
    header = "id,Amount,Amount Refunded,Currency,Fee,Status"
    export = f"{header}\n{paid['provider_charge_id']},10.00,0.00,usd,0.59,Paid\n".encode()
    before, run = held(world), upload(world, export)
    assert (counts(run), held(world)) == ({"matched": 1, "missing_at_provider": 1}, before)
    assert counts(upload(world, itemized(world, capture(paid, 59), capture(unlisted)))) == {
        "matched": 2
    }
    after = held(world)
    assert after["provider", "USD"] == 1641
    assert (counts(upload(world, export)), held(world)) == ({"matched": 1}, after)


def test_a_refunded_charge_in_one_payouts_export_has_its_refund_in_another_row(world):
    payment = world.pay(1000)
    refund(world, payment, 1000)
    charge, header = (
        payment["provider_charge_id"],
        "Type,ID,Amount,Currency,Converted Amount,Fees,Net",
    )
    export = f"{header}\nCharge,{charge},10,usd,10,0,10\nRefund,{charge},-10,usd,-10,0,-10\n"
    assert counts(upload(world, export.encode(), to="2040-01-01T00:00:00Z")) == {"matched": 2}


@pytest.mark.each_database
@pytest.mark.parametrize("order", [1, -1], ids=["list first", "balance first"])
def test_a_payout_in_the_list_and_in_the_balance_is_posted_once(world, order):
    payment = world.pay(9650)
    balance = itemized(
        world, capture(payment, payout="po_1"), line("payout", -9650, source="po_1", payout="po_1")
    )
    runs = [upload(world, each) for each in [PAYOUTS.encode(), balance][::order] * 2]
    assert {kind for run in runs for kind in counts(run)} == {"matched", "payout_returned"}
    assert ("provider", "USD") not in held(world)
    found = {each["provider_payout_id"]: each for each in world.items("/payouts")}
    assert {name: each["state"] for name, each in found.items()} == {
        "po_1": "paid",
        "po_2": "returned",
    }
    proofs = world.get(f"/payouts/{found['po_1']['id']}").json()["proofs"]
    assert proofs["lines"]["status"] == "proven"
    assert audit(world)[0] == []


@pytest.mark.each_database
def test_rows_that_name_only_the_charge_are_tied_to_its_refunds_and_its_dispute(world):
    refunded, disputed = world.pay(24900), world.pay(84900)
    for _ in range(2):
        refund(world, refunded, 1000)
    on_charge(world, disputed, "dispute")
    first, second = (each["provider_charge_id"] for each in (refunded, disputed))
    rows = [
        f"txn_1,charge,{first},249.00,0,249.00,usd,,\n",
        f"txn_2,charge,{second},849.00,0,849.00,usd,,\n",
        f"txn_3,refund,{first},-10.00,0,-10.00,usd,REFUND FOR CHARGE,\n",
        f"txn_4,adjustment,{second},-849.00,15.00,-864.00,usd,Chargeback withdrawal,tr_1\n",
        "txn_5,transfer,tr_1,864.00,0,864.00,usd,STRIPE TRANSFER,tr_1\n",
        f"txn_6,refund,{first},-10.00,0,-10.00,usd,REFUND FOR CHARGE,\n",
    ]
    for part, matched in ((rows[:5], 4), (rows[5:], 1), (rows[::-1], 5)):
        assert counts(upload(world, (HISTORY + "".join(part)).encode())) == {"matched": matched}
    assert held(world)["provider", "USD"] == 107800
    third = rows[5].replace("txn_6", "txn_7")
    assert counts(upload(world, (HISTORY + third).encode())) == {"unknown_to_us": 1}
    assert audit(world)[0] == []


def test_a_chargeback_on_a_charge_that_we_hold_undisputed_is_an_exception(world):
    charge = world.pay(84900)["provider_charge_id"]
    rows = (
        f"txn_1,charge,{charge},849.00,0,849.00,usd,,\n"
        f"txn_2,adjustment,{charge},-849.00,15.00,-864.00,usd,Chargeback withdrawal,\n"
    )
    (found,) = upload(world, (HISTORY + rows).encode())["exceptions"]
    assert (found["kind"], found["line_kind"]) == ("unknown_to_us", "chargeback")
