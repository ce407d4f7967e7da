"""Adyen's rows against a merchant's own books, and batches that do not close."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from payonce.cli import main
from tests.support.books import audit
from tests.support.settlements import counts, open_cases, statement, upload

HEADER = (
    "Merchant Account,Batch Number,Creation Date,TimeZone,Type,Psp Reference,"
    "Modification Reference,Gross Currency,Gross Debit (GC),Gross Credit (GC),"
    "Net Currency,Net Debit (NC),Net Credit (NC),Commission (NC)"
)
TOKEN = "TX1234567890XT"


def row(word, amount, reference="", net=None):
    def sides(major):
        return f"USD,{-major:.2f}," if major < 0 else f"USD,,{major:.2f}"

    is_of_payment = word not in ("MerchantPayout", "Balancetransfer", "Fee")
    psp, gross = ("8801", sides(amount)) if is_of_payment else ("", ",,")
    when = "2027-01-15 10:00:00,UTC"
    return f"Shop,1,{when},{word},{psp},{reference},{gross},{sides(net or amount)},"


def batch(*rows):
    return "\n".join([HEADER, *rows]).encode()


@pytest.fixture
def reconcile(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("books").write_text("provider_id,amount,currency\n8801,50.00,USD\n")

    def run(*rows, bank=()):
        Path("day").write_bytes(batch(*rows))
        Path("bank").write_bytes(statement("2027-01-16", *bank))
        arguments = ["reconcile", "day", "bank", "--books", "books", "--json"]
        return json.loads(CliRunner().invoke(main, arguments).stdout)

    return run


PAID = row("Settled", 50, "c1")


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([row("Settled", 20, "c1"), row("Settled", 30, "c2")], {"matched": 2}),
        ([row("Settled", 20, "c1"), row("Settled", 40, "c2")], {"amount_mismatch": 2}),
        ([PAID, row("Settled", 50, "c2")], {"matched": 1, "duplicate": 1}),
        ([PAID, row("Refunded", -20, "r1"), row("Refunded", -30, "r2")], {"matched": 3}),
        (
            [PAID, row("Refunded", -30, "r1"), row("Refunded", -30, "r2")],
            {"matched": 2, "amount_mismatch": 1},
        ),
        (
            [
                *(PAID, row("Refunded", -30, "r1"), row("Refunded", -30, "r2")),
                *(row("RefundedReversed", 30, "r1"), row("Chargeback", -50, "d1")),
            ],
            {"matched": 5},
        ),
        ([PAID, row("Refunded", 10, "r1")], {"matched": 1, "amount_mismatch": 1}),
        ([row("Settled", 50, "c1", net=45)], {"does_not_add_up": 1}),
        ([PAID, row("Balancetransfer", -50)], {"matched": 1}),
        ([PAID, row("Balancetransfer", -45)], {"matched": 1, "batch_does_not_close": 1}),
        ([PAID, row("MerchantPayout", -45, TOKEN)], {"matched": 1, "payout_unexplained": 1}),
    ],
)
def test_rows_are_judged_together(reconcile, rows, expected):
    assert counts(reconcile(*rows)) == expected


def test_a_part_of_a_batch_is_said_not_to_close(reconcile):
    result = reconcile(PAID)
    assert result["batches_not_closing"] == [
        {"id": "Shop/1/USD", "currency": "USD", "difference": 5000}
    ]
    assert result["exceptions"] == []


def test_a_lone_debit_that_quotes_the_payout_is_an_exception(reconcile):
    result = reconcile(PAID, row("MerchantPayout", -50, TOKEN), bank=[(-5000, TOKEN)])
    assert counts(result) == {"matched": 1, "bank_mismatch": 1}


@pytest.mark.each_database
def test_the_case_of_a_batch_closes_when_its_other_rows_come(world):
    assert counts(upload(world, batch(row("Balancetransfer", 5)))) == {"batch_does_not_close": 1}
    assert open_cases(world) == ["payout_mismatch"]
    assert upload(world, batch(row("Fee", -5)))["batches_not_closing"] == []
    assert open_cases(world) == []


def issue(*fees):
    """A batch that closes, whose fees only their amounts tell apart."""
    rows = [row("Fee", -fee, "Fees 2027/01") for fee in fees]
    return batch(row("Balancetransfer", 50), *rows, row("MerchantPayout", sum(fees) - 50, TOKEN))


@pytest.mark.each_database
def test_a_corrected_row_is_an_exception_and_is_not_posted_again(world):
    upload(world, issue(5, 7))
    posted = world.items("/ledger/postings")
    for _ in range(2):
        result = upload(world, issue(7, 9))
        assert [(each["kind"], each["line"]) for each in result["exceptions"]] == [
            ("amount_mismatch", 4),
            ("amount_mismatch", 5),
        ]
        assert (world.items("/ledger/postings"), len(open_cases(world))) == (posted, 2)
    assert counts(upload(world, issue(7, 5))) == {}
    assert (len(world.items("/payouts")), open_cases(world), audit(world)[0]) == (1, [], [])


def test_a_file_and_its_correction_in_one_run_post_once(world, tmp_path):
    (tmp_path / "first").write_bytes(issue(5))
    (tmp_path / "second").write_bytes(issue(6))
    CliRunner().invoke(main, ["reconcile", "first", "second", "--accept"], env=world.environ)
    assert (world.balances()["fees"], world.balances()["bank"]) == (600, 4400)


@pytest.mark.parametrize("parts", [[5], [7], [7, 5]])
def test_the_whole_batch_sets_right_what_its_parts_began(world, parts):
    for fee in parts:
        upload(world, batch(row("Fee", -fee, "Fees 2027/01")))
    assert counts(upload(world, issue(5, 7, 7))) == {}
    assert (world.balances()["fees"], open_cases(world)) == (1900, [])


def test_a_capture_with_a_corrected_fee_is_the_same_line(world):
    charge = world.pay(5000)["provider_charge_id"]
    for fee in (2, 3):
        settled = row("Settled", 50, "c1", net=50 - fee).replace("8801", charge) + str(fee)
        assert counts(upload(world, batch(settled))) == {"matched": 1}
        assert world.balances()["fees"] == 100 * fee
