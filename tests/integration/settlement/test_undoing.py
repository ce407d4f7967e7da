"""Wrong files wait for confirmation, a run can be withdrawn, and a bank match can be corrected."""

import asyncio
from pathlib import Path

import pytest
from click.testing import CliRunner

from payonce.cli import main
from payonce.settlement import withdrawal
from tests.integration.settlement.test_adyen_batches import batch, row
from tests.support.books import audit, refusal
from tests.support.console import signed_in, text_of
from tests.support.settlements import (
    accept,
    act_on,
    capture,
    counts,
    itemized,
    line,
    open_cases,
    payout,
    statement,
    today,
    upload,
)

PAYOUT, OTHER = "po_1AbCdEfGhIjK", "po_2AbCdEfGhIjK"


def somebody_elses(world):
    return itemized(
        world,
        line("charge", 9000, 200, charge="pi_theirs", payout=PAYOUT),
        line("fee", -800, payout=PAYOUT),
        payout(PAYOUT, 8000),
    )


@pytest.mark.each_database
def test_a_file_that_matches_nothing_waits_and_can_be_confirmed_and_withdrawn(world):
    world.pay()
    before, content = world.balances(), somebody_elses(world)

    waiting = upload(world, content)
    assert (waiting["state"], counts(waiting)["unknown_to_us"]) == ("needs_confirmation", 1)
    assert waiting["doubts"] == ["Nothing in the upload matches a payment of yours."]
    assert (world.balances(), world.items("/cases"), world.items("/payouts")) == (before, [], [])

    world.stop()
    world.start()
    confirmed = act_on(world, waiting, "confirm")
    assert (confirmed["state"], counts(confirmed)) == ("finished", counts(waiting))
    assert (confirmed["confirmation"]["name"], world.balances()["bank"]) == ("Ada", 8000)
    assert open_cases(world) == ["missing_at_provider", "settlement_mismatch"]
    assert world.get(f"/reconciliation/{waiting['id']}").json() == confirmed

    withdrawn = act_on(world, waiting, "withdraw")
    assert (withdrawn["state"], withdrawn["withdrawal"]["note"]) == ("withdrawn", "Checked.")
    assert (world.balances(), open_cases(world), audit(world)[0]) == (before, [], [])
    assert [each["state"] for each in world.items("/payouts")] == ["withdrawn"]
    for verb in ("confirm", "withdraw"):
        assert (
            refusal(world.post(f"/reconciliation/{waiting['id']}/{verb}")) == "illegal_transition"
        )

    accept(world, content)
    assert [each["state"] for each in world.items("/payouts")] == ["paid", "withdrawn"]
    assert (len(open_cases(world)), world.balances()["bank"], audit(world)[0]) == (2, 8000, [])


def test_a_waiting_run_can_be_withdrawn_and_only_by_its_merchants_finance(world):
    path = f"/reconciliation/{upload(world, somebody_elses(world))['id']}"
    for verb in ("confirm", "withdraw"):
        assert (
            world.post(f"{path}/{verb}", api_key=world.new_key(role="support")).status_code == 403
        )
        assert world.post(f"{path}/{verb}", api_key=world.new_key("other")).status_code == 404

    assert world.post(f"{path}/withdraw").json()["withdrawal"]["name"].startswith("key_")
    assert refusal(world.post(f"{path}/confirm")) == "illegal_transition"
    assert world.balances() == {}


def test_a_file_of_another_account_waits_though_it_has_no_payment(world):
    assert upload(world, batch(row("Fee", -5)))["state"] == "finished"

    waiting = upload(world, batch(row("Fee", -7)).replace(b"Shop", b"Rival"))

    assert waiting["doubts"] == ["The account in the upload is Rival, and yours is Shop."]
    assert (waiting["state"], world.balances()["fees"]) == ("needs_confirmation", 500)


def test_the_command_posts_such_a_file_only_when_told_to_accept_it(world):
    Path("day").write_bytes(somebody_elses(world))

    waiting = CliRunner().invoke(main, ["reconcile", "day"], env=world.environ)
    assert (waiting.exit_code, world.balances()) == (1, {})
    assert "needs confirmation" in waiting.stdout
    CliRunner().invoke(main, ["reconcile", "day", "--accept"], env=world.environ)
    assert world.balances()["bank"] == 8000


@pytest.mark.each_database
def test_a_withdrawal_keeps_what_a_standing_run_lists(world):
    sale, stray = capture(world.pay(10000), 350), line("charge", 700, charge="pi_stray")
    shared = sale, stray, line("fee", -100)
    first = upload(world, itemized(world, *shared, line("fee", -20), line("novelty", 3)))
    second = upload(world, itemized(world, *shared))

    act_on(world, first, "withdraw")
    assert world.balances() == {"sales": -10000, "fees": 450, "external": -700, "provider": 10250}
    assert (open_cases(world), audit(world)[0]) == (["settlement_mismatch"], [])
    act_on(world, second, "withdraw")
    assert world.balances() == {"sales": -10000, "fees": 300, "provider": 9700}
    assert (open_cases(world), audit(world)[0]) == ([], [])


@pytest.mark.each_database
def test_an_old_file_undoes_no_correction_and_withdrawing_the_correction_does(world):
    told = capture(world.pay(10000), 350)
    old = itemized(world, told)
    upload(world, old)
    correction = upload(world, itemized(world, told | {"fee": 400}))

    again = upload(world, old)
    assert (world.balances()["fees"], again["other_lines"]) == (400, {"outdated": 1})
    act_on(world, correction, "withdraw")
    assert (world.balances()["fees"], audit(world)[0]) == (350, [])


def test_a_corrected_fee_row_is_posted_once_the_first_file_is_withdrawn(world):
    fee = line("fee", -500)
    first = upload(world, itemized(world, fee))
    assert counts(upload(world, itemized(world, fee | {"gross": -600}))) == {"amount_mismatch": 1}

    act_on(world, first, "withdraw")

    assert (world.balances()["fees"], open_cases(world), audit(world)[0]) == (600, [], [])


def test_a_duplicate_becomes_the_line_when_the_first_is_withdrawn(world):
    payment = world.pay(10000)
    first = upload(world, itemized(world, capture(payment, 300)))
    upload(world, itemized(world, capture(payment, 350)))

    act_on(world, first, "withdraw")

    assert world.balances() == {"sales": -10000, "fees": 350, "provider": 9650}
    assert (open_cases(world), audit(world)[0]) == ([], [])


def test_withdrawing_a_payouts_return_leaves_it_paid(world):
    upload(world, itemized(world, payout(PAYOUT, 900)))
    upload(world, statement(today(world), (900, PAYOUT)))
    returned = upload(world, itemized(world, line("payout_reversal", 900, source=PAYOUT)))

    act_on(world, returned, "withdraw")

    listed = [(each["state"], each["bank_status"]) for each in world.items("/payouts")]
    assert listed == [("paid", "proven"), ("withdrawn", "unproven")]
    assert (world.balances()["bank"], open_cases(world), audit(world)[0]) == (900, [], [])


@pytest.mark.each_database
def test_withdrawing_a_statement_unties_its_entries(world):
    upload(world, itemized(world, payout(PAYOUT, 900)))
    runs = [upload(world, statement(today(world), (900, PAYOUT))) for _ in range(2)]

    for run, status in zip(runs, ("proven", "unproven"), strict=True):
        act_on(world, run, "withdraw")
        assert [each["bank_status"] for each in world.items("/payouts")] == [status]
    assert audit(world)[0] == []


def test_a_worker_finishes_a_withdrawal_that_a_crash_cut_short(world, monkeypatch):
    run = accept(world, somebody_elses(world))
    monkeypatch.setattr(withdrawal, "LINES_PER_COMMIT", 1)
    stalled, withdraw = asyncio.Event(), withdrawal.accounting.withdraw

    def noting(*arguments, **options):
        stalled.set()
        return withdraw(*arguments, **options)

    monkeypatch.setattr(withdrawal.accounting, "withdraw", noting)
    world.begin("POST", f"/reconciliation/{run['id']}/withdraw")
    world.run(stalled.wait())
    world.crash()
    world.start()
    world.advance(1)

    assert world.get(f"/reconciliation/{run['id']}").json()["state"] == "withdrawn"
    assert (world.balances(), open_cases(world), audit(world)[0]) == ({}, [], [])


@pytest.mark.each_database
def test_a_wrong_bank_match_is_corrected_with_who_and_why(world):
    upload(world, itemized(world, payout(PAYOUT, 900)))
    upload(world, statement(today(world), (900, "Rent refund"), (900, "STRIPE")))
    path = f"/payouts/{world.items('/payouts')[0]['id']}"
    wrong, right = (each["id"] for each in world.get(path).json()["proofs"]["bank"]["entries"])
    assert refusal(world.post(f"{path}/unmatch")) == "illegal_transition"
    world.post(f"{path}/confirm", {"bank_entry_id": wrong, "name": "Bo"}).raise_for_status()

    untied = world.post(f"{path}/unmatch", {"name": "Ada", "note": "That was the rent."}).json()

    assert [each["id"] for each in untied["proofs"]["bank"]["entries"]] == [right]
    (correction,) = untied["corrections"]
    assert (untied["bank_entry_id"], correction["bank_entry_id"]) == (None, wrong)
    assert (correction["name"], correction["note"]) == ("Ada", "That was the rent.")
    done = world.post(f"{path}/confirm", {"bank_entry_id": right, "name": "Ada"}).json()
    assert (done["bank_entry_id"], audit(world)[0]) == (right, [])


def test_the_list_does_not_call_a_payout_credited_once_the_bank_has_reversed_it(world):
    upload(world, itemized(world, payout(PAYOUT, 900)))
    upload(world, statement(today(world), (900, PAYOUT)))
    person = signed_in(world)
    assert "credited" in person.read("/payouts")

    upload(world, statement(today(world), (-900, f"Reversal {PAYOUT}")))

    assert world.items("/payouts")[0]["bank_status"] == "failed"
    assert "credited" not in person.read("/payouts")


def test_the_console_confirms_withdraws_and_unties_with_who_and_why(world):
    here = f"/reconciliation/{upload(world, somebody_elses(world))['id']}"
    person, signature = signed_in(world, "finance"), {"name": "Ada", "note": "<b>Ours</b>"}
    assert "/confirm" not in signed_in(world, "support").get(here).text

    def send(page, verb, **fields):
        review = person.review(page, verb, **fields)
        return [person.send(review) for _ in range(2)][-1]

    assert "Nothing is posted" in person.read(here)
    assert "“note” is needed" in text_of(send(here, "confirm", name="Ada"))
    assert "Confirmed by Ada" in text_of(send(here, "confirm", **signature))
    upload(world, statement(today(world), (8000, PAYOUT)))
    there = f"/payouts/{world.items('/payouts')[0]['id']}"
    untied = send(there, "unmatch", **signature)
    assert (untied.status_code, "Ada untied the entry" in text_of(untied)) == (200, True)
    withdrawn = send(here, "withdraw", **signature)
    assert ("Withdrawn by Ada" in text_of(withdrawn), "<b>Ours" in withdrawn.text) == (True, False)
    assert world.balances() == {}
