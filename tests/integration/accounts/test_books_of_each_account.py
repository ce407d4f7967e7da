"""Reconciling and closing the day, for a merchant with two provider accounts."""

import json

import pytest

from payonce.db.schema import settlement_lines
from tests.support.accounts import config_with, way
from tests.support.adyen_double.double import AdyenDouble
from tests.support.books import audit
from tests.support.closing import FIRST, SECOND, command, days, go_to, in_usd, rows_of
from tests.support.console import fields_of, signed_in, text_of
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

BACKUP, DEFAULT = {"provider_account": "backup"}, {"provider_account": "default"}


def pay_at_each(world):
    return world.pay(1000), world.pay(2500, **BACKUP)


def history(world, **account):
    return world.get("/sandbox/balance-history.csv", **account).content


def pull(world, **query):
    world.advance(1)
    return world.post("/reconciliation/provider", params=query).raise_for_status().json()


def report(world, **account):
    return world.get("/report", **days(FIRST), **account).raise_for_status().json()


def refusal(world, content, **query):
    response = world.post("/reconciliation", content, params=query)
    assert response.status_code == 400, response.text
    return response.json()["detail"]


def test_a_file_goes_to_the_account_of_its_charges_and_misses_only_that_accounts(both):
    pay_at_each(both)
    file = history(both, **BACKUP)
    unlisted = both.pay(700, **BACKUP)

    run = upload(both, file)

    assert run["provider_account"] == "backup"
    assert counts(run) == {"matched": 1, "missing_at_provider": 1}
    (case,) = both.items("/cases", **BACKUP)
    assert case["payment_id"] == unlisted["id"]
    assert "for the account backup" in case["summary"]
    assert both.items("/cases", **DEFAULT) == both.items("/reconciliation", **DEFAULT) == []


def test_a_file_that_could_be_of_either_account_is_refused_until_one_is_named(both):
    fees = itemized(both, line("fee", -30))

    assert "default or backup. Name it" in refusal(both, fees)
    assert "no provider account spare" in refusal(both, fees, provider_account="spare")
    assert both.balances() == {}
    accept(both, fees, **BACKUP)
    assert (both.balances(**DEFAULT), both.balances(**BACKUP)["fees"]) == ({}, 30)


def test_files_of_two_accounts_are_not_one_run(both, tmp_path):
    pay_at_each(both)
    (tmp_path / "a.csv").write_bytes(history(both))
    (tmp_path / "b.csv").write_bytes(history(both, **BACKUP))

    result = command(both, "reconcile", str(tmp_path / "a.csv"), str(tmp_path / "b.csv"))

    assert result.exit_code == 2
    assert "a.csv is of default, and" in result.output


@pytest.mark.each_database
def test_another_accounts_charge_is_never_matched_nor_taken_as_listed(both):
    first, _ = pay_at_each(both)
    before = both.balances(**DEFAULT)

    held = upload(both, history(both), **BACKUP)
    assert held["doubts"] == [
        "Nothing in the upload matches a payment of yours at the account backup."
    ]
    run = act_on(both, held, "confirm")

    assert counts(run) == {"unknown_to_us": 1, "missing_at_provider": 1}
    assert both.balances(**DEFAULT) == before
    assert both.items(f"/payments/{first['id']}/settlement-lines") == []
    missing = upload(both, itemized(both), **DEFAULT)["exceptions"]
    assert [each["payment_id"] for each in missing] == [first["id"]]
    assert counts(upload(both, history(both))) == {"matched": 1}
    assert len(both.items("/cases", state="open", **BACKUP)) == 2
    assert both.items("/cases", state="open", **DEFAULT) == []


def with_the_same_ids(world, payment, **account):
    lines = capture(payment, payout="po_1"), payout("po_1", payment["amount"])
    numbered = (each | {"id": f"txn_{number}"} for number, each in enumerate(lines))
    return upload(world, itemized(world, *numbered), **account)


@pytest.mark.each_database
def test_line_and_payout_ids_may_repeat_and_one_statement_serves_both(both):
    runs = [with_the_same_ids(both, each) for each in pay_at_each(both)]
    entries = (2500, "Payout po_1"), (1000, "Payout po_1")

    of_bank = upload(both, statement(today(both), *entries))

    assert [counts(each) for each in runs] == [{"matched": 1}] * 2
    assert (of_bank["provider_account"], open_cases(both)) == (None, [])
    shown = [(p["provider_account"], p["amount"], p["is_reconciled"]) for p in of_bank["payouts"]]
    assert shown == [("default", 1000, True), ("backup", 2500, True)]
    assert [each["amount"] for each in both.items("/payouts", **BACKUP)] == [2500]
    assert [both.balances(**at)["bank"] for at in (DEFAULT, BACKUP)] == [1000, 2500]

    before = both.balances(**DEFAULT)
    act_on(both, runs[1], "withdraw")
    assert (both.balances(**DEFAULT), both.balances(**BACKUP).get("bank", 0)) == (before, 0)
    assert [each["state"] for each in both.items("/payouts")] == ["withdrawn", "paid"]


def test_two_payouts_of_one_id_and_amount_wait_for_a_person(both):
    for at in (DEFAULT, BACKUP):
        with_the_same_ids(both, both.pay(**at))

    upload(both, statement(today(both), (1000, "Payout po_1")))

    assert [each["bank_status"] for each in both.items("/payouts")] == ["suggested"] * 2


@pytest.mark.each_database
def test_a_day_is_closed_only_when_each_accounts_is(both):
    pay_at_each(both)
    go_to(both, f"{SECOND}T09:00Z")
    assert both.post("/reconciliation/provider").status_code == 400

    pull(both, **DEFAULT)

    whole = report(both)
    assert [report(both, **at)["status"] for at in (DEFAULT, BACKUP)] == ["closed", "open"]
    assert whole["status"] == "open"
    assert whole["to_do"][0].startswith("Reconcile the lines of the account backup")
    pull(both, **BACKUP)
    reports = [report(both, **at) for at in (DEFAULT, BACKUP, {})]
    assert [each["status"] for each in reports] == ["closed"] * 3
    assert [in_usd(each)["equation"]["captured"] for each in reports] == [1000, 2500, 3500]
    checks = [(c["provider_account"], c["difference"]) for c in reports[2]["provider_balances"]]
    assert checks == [("default", 0), ("backup", 0)]
    assert both.get("/report", provider_account="spare").status_code == 400


def test_an_account_reopens_no_day_before_its_first_posting(both):
    both.pay()
    go_to(both, f"{SECOND}T09:00Z")
    both.pay(**BACKUP)
    pull(both, **DEFAULT)

    assert report(both)["status"] == "closed"


def test_each_account_is_pulled_daily(make_world, tmp_path):
    world = make_world(config=config_with(tmp_path, backup={}), daily_pull="on")
    pay_at_each(world)
    go_to(world, f"{SECOND}T09:00Z")

    runs = sorted((run["provider_account"], counts(run)) for run in world.items("/reconciliation"))
    assert runs == [("backup", {"matched": 1}), ("default", {"matched": 1})]
    assert report(world)["status"] == "closed"


def test_the_commands_work_for_one_account_and_for_all(both):
    pay_at_each(both)
    both.advance(1)

    pulled = command(both, "reconcile", "--provider", "--json").stdout.splitlines()
    assert [json.loads(each)["provider_account"] for each in pulled] == ["default", "backup"]
    made = json.loads(command(both, "report", "--account", "backup", "--json").stdout)
    assert (made["provider_account"], in_usd(made)["equation"]["net"]) == ("backup", 2500)
    for journal in (
        command(both, "export", "--account", "backup").stdout,
        both.get("/books/journal.csv", **BACKUP).text,
    ):
        assert {row["provider_account"] for row in rows_of(journal)} == {"backup"}
    audited = json.loads(command(both, "audit", "--account", "backup", "--json").stdout)
    (closing,) = audited["merchants"][0]["equations"]
    assert (closing["from_payments"]["captured"], closing["closes"]) == (2500, True)
    for name in ("report", "export", "audit"):
        assert command(both, name, "--account", "spare").exit_code == 2


def test_the_audit_finds_a_line_at_the_wrong_account(make_world, tmp_path):
    world = make_world(config=config_with(tmp_path, backup={}))
    accept(world, itemized(world, line("fee", -30)), **DEFAULT)
    damage = settlement_lines.update().values(provider_account="backup")
    world.run(world.service.database.change(damage))

    assert "posted_at_its_account" in str(audit(world)[0])
    assert "posted_at" in command(world, "audit", "--account", "backup").stdout


def test_the_console_names_the_account_that_a_day_waits_for(both):
    pay_at_each(both)
    go_to(both, f"{SECOND}T09:00Z")
    pull(both, **DEFAULT)
    person = signed_in(both)

    assert "Fetch the lines of backup" in text_of(person.get("/calendar"))
    assert "Fetch the lines" not in text_of(person.get("/calendar", **DEFAULT))
    assert "Fetch from backup" in text_of(person.get(f"/calendar/{FIRST}"))
    assert "Ready to close" in text_of(person.get("/report", **days(FIRST), **DEFAULT))
    assert 'name="provider_account"' in person.get("/reconciliation").text
    form = fields_of(person.get("/reconciliation"), "/reconciliation/provider")
    person.post("/reconciliation/provider", form | days(FIRST) | BACKUP)
    both.advance(1)
    assert report(both)["status"] == "closed"


# A charge at the account that a payment has left.


def failed_over(world):
    payment = world.pay(payment_method="pm_sandbox_down", fallbacks=[way("normal")])
    assert payment["provider_account"] == "backup"
    return payment | {"provider_charge_id": "ch_left"}


def tagged(world, payment, *lines):
    header, *rows = itemized(world, *lines).decode().splitlines()
    rows = [f"{row},{payment['id']}" for row in rows]
    return "\n".join([f"{header},payment_metadata[payonce_payment_id]", *rows]).encode()


@pytest.mark.each_database
@pytest.mark.parametrize("order", [["line"], ["webhook", "line"], ["line", "webhook"]])
def test_money_taken_at_an_earlier_attempt_is_a_case_and_is_booked_there_once(both, order):
    payment = failed_over(both)
    before = both.balances(**BACKUP)

    for told_by in order:
        if told_by == "webhook":
            both.webhook("charge.succeeded", payment)
        else:
            run = upload(both, tagged(both, payment, capture(payment)), **DEFAULT)

    assert counts(run) == {"status_mismatch": 1}
    (case,) = both.items("/cases", kind="settlement_mismatch", payment_id=payment["id"])
    assert "may have paid twice" in case["summary"]
    assert "has failed over from this account" in case["summary"]
    held = {name: amount for name, amount in both.balances(**DEFAULT).items() if amount}
    assert held == {"provider": 1000, "unexplained" if "webhook" in order else "suspense": -1000}
    assert both.balances(**BACKUP) == before
    assert in_usd(report(both))["beyond_lines"] == {}
    for account in ("default", "backup"):
        assert command(both, "audit", "--account", account).exit_code == 0


def test_a_debit_that_failed_at_an_earlier_attempt_is_no_exception(both):
    payment = both.pay(payment_method="pm_sandbox_pending", fallbacks=[way("normal")])
    both.webhook("charge.failed", payment, failure_reason="processing_error")
    assert both.reload(payment)["provider_account"] == "backup"
    back = line("charge_failure", -1000, charge=payment["provider_charge_id"])

    run = upload(both, tagged(both, payment, capture(payment), back), **DEFAULT)

    assert counts(run) == {"matched": 2}
    assert not any(both.balances(**DEFAULT).values())


# Accounts at different providers.


def test_adyens_merchant_account_says_whose_a_file_is(make_world, tmp_path):
    with AdyenDouble() as adyen:
        named = {name: adyen.settings | {"adyen_merchant_account": name} for name in ("eu", "us")}
        world = make_world(config=config_with(tmp_path, **named))
        header = (
            "Merchant Account,Psp Reference,Modification Reference,Type,Batch Number,"
            "Gross Currency,Gross Debit (GC),Gross Credit (GC),Net Currency,Net Debit (NC),"
            "Net Credit (NC),Commission (NC)\n"
        )

        def fee(merchant_account, amount):
            return f"{header}{merchant_account},,Fees,Fee,7,,,,USD,{amount},,\n".encode()

        accept(world, fee("eu", "1.00"), provider_account="eu")
        accept(world, fee("us", "2.00"), provider_account="us")
        run = upload(world, fee("us", "2.00") + b"us,,Other,Fee,8,,,,USD,4.00,,\n")

    assert (run["provider_account"], run["state"]) == ("us", "finished")
    assert [world.balances(provider_account=name)["fees"] for name in named] == [100, 600]
    stripes = itemized(world, line("fee", -30))
    assert "eu is at adyen" in refusal(world, stripes, provider_account="eu")
    assert audit(world)[0] == []
