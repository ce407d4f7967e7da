"""Whose a file without payments is, and which of the bank's entries prove a payout."""

from itertools import permutations
from pathlib import Path

import pytest

from tests.integration.settlement.test_adyen_batches import batch, row
from tests.integration.settlement.test_bank_entries import entries_after
from tests.support.books import audit
from tests.support.closing import command
from tests.support.export_files import PAYOUTS, camt, mt940
from tests.support.settlements import (
    accept,
    act_on,
    capture,
    itemized,
    line,
    open_cases,
    payout,
    upload,
)

PAID = (9650, "STRIPE po_1", "REF1")


@pytest.fixture
def world(quiet_world):
    return quiet_world


def state_after(world, content):
    content = content.encode() if isinstance(content, str) else content
    return world.post("/reconciliation", content).raise_for_status().json()["state"]


def test_a_file_that_nothing_ties_to_the_merchant_waits(world):
    for content in (PAYOUTS, batch(row("DepositCorrection", -5)), itemized(world, line("fee", -5))):
        assert state_after(world, content) == "needs_confirmation"
    assert (world.balances(), world.items("/payouts")) == ({}, [])


def test_after_the_merchants_own_report_its_fees_post_and_a_strangers_payouts_wait(world):
    upload(world, itemized(world, capture(world.pay(), payout="po_own")))
    assert state_after(world, itemized(world, line("fee", -5), payout("po_7", 9))) == "finished"
    assert state_after(world, PAYOUTS) == "needs_confirmation"


def test_a_known_accounts_file_posts(world):
    accept(world, batch(row("Fee", -5)))
    header, own = batch(row("DepositCorrection", -7)).splitlines()
    cells = own.split(b",")
    cells[header.split(b",").index(b"Batch Number")] = b"999"
    assert state_after(world, header + b"\n" + b",".join(cells)) == "finished"


@pytest.mark.each_database
@pytest.mark.parametrize("tie", ["batch", "payout", "bank"])
def test_a_list_of_payouts_posts_if_one_of_them_is_known(world, tie):
    sale = itemized(world, capture(world.pay(), payout="po_1"))
    known = {"batch": sale, "payout": itemized(world, line("payout", -9650, source="po_1"))}
    known["bank"] = camt(PAID).encode()
    accept(world, known[tie])
    assert state_after(world, PAYOUTS) == "finished"


@pytest.mark.sqlite
@pytest.mark.parametrize(("named", "state"), [("po_1", "finished"), ("po_8", "needs_confirmation")])
def test_a_list_of_payouts_is_tied_by_another_file_of_its_run(world, named, state):
    Path("sales").write_bytes(itemized(world, capture(world.pay(), payout=named)))
    Path("payouts").write_text(PAYOUTS)
    command(world, "reconcile", "sales", "payouts")
    assert world.items("/reconciliation")[0]["state"] == state


def bank_status(world):
    return world.items("/payouts", state="paid")[0]["bank_status"]


@pytest.mark.parametrize("day", ["2027-01-16", "2027-03-01"])
@pytest.mark.parametrize("amount", [9650, 2500])
def test_a_second_credit_for_a_proven_payout_is_a_case_until_it_is_taken_back(world, amount, day):
    accept(world, itemized(world, payout("po_1", 9650)))
    upload(world, camt(PAID).encode())

    again = upload(world, camt((amount, "po_1", "REF2"), day=day).encode())

    assert (again["summary"]["bank_mismatch"], again["files"][0]["compared"]) == (1, 1)
    assert (bank_status(world), open_cases(world)) == ("failed", ["payout_mismatch"])
    upload(world, camt((-amount, "Return po_1", "REF3"), day="2027-03-02").encode())
    assert (bank_status(world), open_cases(world)) == ("proven", [])


@pytest.mark.each_database
@pytest.mark.parametrize("order", list(permutations(range(3)))[::2])
def test_the_words_of_a_withdrawn_statement_prove_nothing(world, order):
    files = (
        camt((9650, "Aunt Mary")),
        mt940(PAID[:2]),
        itemized(world, payout("po_1", 9650)).decode(),
    )
    runs = {index: accept(world, files[index].encode()) for index in order}
    assert bank_status(world) == "proven"

    act_on(world, runs[1], "withdraw")

    assert (bank_status(world), entries_after(world)) == ("suggested", ["Aunt Mary"])
    assert audit(world)[0] == []


@pytest.mark.parametrize(
    ("count", "files"),
    [
        (2, [camt(PAID), mt940((9650, "STRIPE po_2", "REF2"), opening=9650)]),
        (3, [camt(PAID[:2]), camt(PAID[:2], opening=9650), mt940(PAID[:2], opening=19300)]),
        (3, [camt(PAID[:2], opening=n) for n in (0, 9650, 19300)]),
        (2, [camt((5, "a"), opening=5), mt940((5, "b")) + mt940((5, "c"), opening=5)]),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_statements_that_follow_one_another_share_no_entry(world, count, files, step):
    assert len(entries_after(world, *files[::step])) == count
    assert len(entries_after(world, *files)) == count
