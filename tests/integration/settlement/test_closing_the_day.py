import csv
import io
import json
import random
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from payonce.cli import main
from payonce.clock import to_datetime
from payonce.db.sqlite import connect
from payonce.settlement import run, worksheet
from payonce.settlement.loading import Listing, open_files
from payonce.settlement.readers.files import Source
from tests.support.books import DAY, decide, on_charge, refund, refusal
from tests.support.settlements import (
    accept,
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

SAMPLES = Path(__file__).parents[4] / "shared" / "samples"
PAYOUT = "po_1AbCdEfGhIjK"


def now(world):
    world.advance(1)
    return to_datetime(world.loop.now()).isoformat()


def refund_line(world, payment, amount):
    made = refund(world, payment, amount).json()
    return line("refund", -amount, source=made["provider_refund_id"])


def test_one_capture_under_two_line_ids_is_a_duplicate_in_any_file(world):
    payment = world.pay()
    first, again = capture(payment), capture(payment)
    assert counts(upload(world, itemized(world, first, again))) == {"matched": 1, "duplicate": 1}
    assert counts(upload(world, itemized(world, capture(payment)))) == {"duplicate": 1}
    assert counts(upload(world, itemized(world, first))) == {"matched": 1}
    assert open_cases(world) == ["settlement_mismatch"] * 2


def test_a_capture_just_before_the_cut_falls_due_in_a_later_period(world):
    first_day = now(world)
    listed = world.pay()
    world.jump(DAY - 60)
    late = world.pay()
    cuts = [first_day, now(world)]
    result = upload(world, itemized(world, capture(listed)), **{"from": cuts[0], "to": cuts[1]})
    assert (counts(result), result["not_yet_due"]) == ({"matched": 1}, 1)
    missing = []
    for _ in range(4):
        world.jump(DAY)
        cuts.append(now(world))
        result = upload(world, itemized(world), **{"from": cuts[-2], "to": cuts[-1]})
        missing.append([each["payment_id"] for each in result["exceptions"]])
    assert missing == [[], [], [late["id"]], []]
    assert open_cases(world) == ["missing_at_provider"]


def test_what_was_not_yet_due_is_taken_up_after_a_gap_of_any_length(world):
    def period(during=lambda: None):
        start, made = now(world), during()
        result = upload(world, itemized(world), **{"from": start, "to": now(world)})
        return made, [each["payment_id"] for each in result["exceptions"]]

    late, missing = period(world.pay)
    assert missing == []
    world.jump(DAY)
    world.pay()  # in no period
    world.jump(10 * DAY)
    assert period()[1] == [late["id"]]
    assert period()[1] == []


def test_the_report_dates_its_listings_and_shows_the_latest(world):
    for rows in (*range(12), 11, 11):
        upload(world, itemized(world, *[line("fee", -1) for _ in range(rows)]))
        world.advance(1)
    shown = [row for row in world.get("/report.csv").text.splitlines() if ",listing," in row]
    assert (len(shown), len(world.get("/report").json()["listings"])) == (11, 12)
    assert f"read {today(world)}" in shown[0]
    assert "2 more" in shown[-1]


@pytest.mark.each_database
def test_a_refund_is_missing_only_from_a_file_cut_after_it(world):
    payment = world.pay()
    content, cut = itemized(world, capture(payment)), now(world)
    refunded = refund_line(world, payment, 1000)
    for period in ({}, {"to": cut}):
        assert counts(upload(world, content, lag_hours=0, **period)) == {"matched": 1}
    (found,) = upload(world, content, lag_hours=0, to=now(world))["exceptions"]
    assert (found["kind"], found["ours"]["status"]) == ("missing_at_provider", "refund")
    assert counts(upload(world, itemized(world, refunded))) == {"matched": 1}
    assert open_cases(world) == []


def test_a_chargeback_and_its_reversal_are_tied_to_their_dispute(world):
    payment = world.pay()
    on_charge(world, payment, "dispute")
    (dispute,) = world.items("/disputes")
    source = dispute["provider_dispute_id"]
    taken = line("dispute", -1000, 1500, source=source)
    lines = [capture(payment, 30), taken, line("dispute_reversal", 1000, source=source)]
    fees = world.balances()["fees"]
    assert counts(upload(world, itemized(world, *lines))) == {"matched": 2, "status_mismatch": 1}
    assert world.balances()["fees"] == fees
    decide(world, {"id": source}, "won")
    assert counts(upload(world, itemized(world, *lines), to=now(world), lag_hours=0)) == {
        "matched": 3
    }
    assert open_cases(world) == []


def test_a_partial_capture_is_the_hold_less_what_was_released(world):
    held = world.pay(capture="manual")
    world.post(f"/payments/{held['id']}/capture", {"amount": 800}).raise_for_status()
    released = line("partial_capture_reversal", -200, charge=held["provider_charge_id"])
    assert counts(upload(world, itemized(world, capture(held), released))) == {"matched": 1}


@pytest.mark.each_database
def test_a_mismatch_stays_in_view_once_until_a_file_explains_it(world):
    right = capture(world.pay())
    wrong = itemized(world, right | {"gross": 999})
    for content in (wrong, wrong, itemized(world)):
        upload(world, content)
        (case,) = world.items("/cases")
        assert (case["kind"], case["state"]) == ("settlement_mismatch", "open")
    corrected = upload(world, itemized(world, right))
    assert open_cases(world) == []
    assert upload(world, wrong)["other_lines"] == {"outdated": 1}
    assert open_cases(world) == []
    world.post(f"/reconciliation/{corrected['id']}/withdraw").raise_for_status()
    upload(world, wrong)
    assert [each["id"] for each in world.items("/cases", state="open")] == [case["id"]]


@pytest.mark.each_database
def test_what_a_person_resolved_is_not_raised_again(world):
    world.pay()
    content = itemized(world, line("charge", 700, charge="pi_stray"), line("novelty", 5))
    result = accept(world, content)
    assert counts(result) == {"unknown_to_us": 1, "unknown_type": 1, "missing_at_provider": 1}
    for found in result["exceptions"]:
        path, body = f"/cases/{found['case_id']}/resolve", {"name": "Finance", "note": "Known."}
        assert world.post(path, body).json()["resolved_by"] == "Finance"
        assert refusal(world.post(path, body)) == "illegal_transition"
    assert counts(upload(world, content)) == counts(result)
    assert open_cases(world) == []
    assert world.get(f"/reconciliation/{result['id']}").json() == result
    assert [each["exceptions_omitted"] for each in world.items("/reconciliation")] == [3, 3]


def test_a_listing_that_breaks_off_imports_nothing(world, monkeypatch):
    monkeypatch.setattr("payonce.settlement.readers.table.BLOCK_ROWS", 1)
    monkeypatch.setattr(worksheet, "BLOCKS_AT_ONCE", 1)
    content = itemized(world, *(line("fee", -100) for _ in range(5)))
    (listing,) = world.run(open_files([Source("api", io.BytesIO(content))]))

    def blocks():
        yield from listing.reading.blocks
        raise ConnectionError

    broken, seen = Listing("api", listing.reading._replace(blocks=blocks()), True), []
    work = run.reconcile(
        world.service.kernel,
        "default",
        [broken],
        watch=lambda each: seen.append(each.progress and each.progress.rows_done),
    )
    with pytest.raises(ConnectionError):
        world.run(work)
    assert seen[:3] == [None, 1, 2]
    assert [each["state"] for each in world.items("/reconciliation")] == ["failed"]
    assert (world.balances(), world.get("/report").json()["listings"]) == ({}, [])


FAULTS = {
    "none": lambda each: [each],
    "amount_mismatch": lambda each: [each | {"gross": each["gross"] + 1}],
    "currency_mismatch": lambda each: [each | {"currency": "EUR"}],
    "missing_at_provider": lambda each: [],
    "duplicate": lambda each: [each, each],
    "unknown_to_us": lambda each: [
        each,
        each | {"id": f"{each['id']}x", "charge": "", "source": "x"},
    ],
}


@pytest.mark.parametrize("seed", range(6))
def test_exactly_the_planted_discrepancies_come_back(world, seed, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr(worksheet, "BATCH_LINES", chance.randint(1, 20))
    day = []
    for _ in range(20):
        # Few amounts, so that tying by amount would go wrong.
        payment = world.pay(chance.choice([1000, 2000]))
        day.append((payment["id"], capture(payment, 30)))
        day += [
            (payment["id"], refund_line(world, payment, 300)) for _ in range(chance.randrange(3))
        ]
    planted, lines = [], []
    for payment_id, true_line in day:
        fault = chance.choice(["none"] * 5 + [*FAULTS])
        lines += FAULTS[fault](true_line)
        if fault != "none":
            planted.append((fault, "" if fault == "unknown_to_us" else payment_id))
    chance.shuffle(lines)
    for _ in range(2):
        result = upload(world, itemized(world, *lines), to=now(world), lag_hours=0)
        found = [(each["kind"], each["payment_id"] or "") for each in result["exceptions"]]
        assert sorted(found) == sorted(planted)
        assert len(open_cases(world)) == len(planted)
    upload(world, itemized(world, *(true_line for _, true_line in day)))
    assert len(open_cases(world)) == sum(fault == "unknown_to_us" for fault, _ in planted)


@pytest.mark.each_database
def test_the_report_calls_proven_only_what_it_saw(quiet_world):
    world = quiet_world
    listed, _ = world.pay(5000), world.pay(2000)
    lines = [capture(listed, payout=PAYOUT), refund_line(world, listed, 500) | {"payout": PAYOUT}]
    upload(world, itemized(world, *lines, payout(PAYOUT, 4500)), to=now(world))
    cut = now(world)
    world.pay(1005)
    report = world.get("/report").json()
    (usd,) = report["currencies"]
    assert (usd["closes"], usd["equation"]["net"], usd["paid_out"]) == (True, 6500, 4500)
    assert usd["joins"]["capture"] == {
        "verified": {"count": 1, "amount": 5000},
        "unverified": {"count": 1, "amount": 2000},
    }
    assert (usd["joins"]["refund"]["verified"]["count"], usd["unknown_outcomes"]) == (1, 1)
    assert len(usd["unproven"]) == 3
    assert [each["is_complete"] for each in report["listings"]] == [False]
    assert "No complete listing" in report["unproven"][0]
    (later,) = world.get("/report", **{"from": cut}).json()["currencies"]
    assert (later["equation"]["captured"], later["payouts"]) == (0, [])
    assert "USD,equation,net,,65.00" in world.get("/report.csv").text


@pytest.mark.each_database
def test_a_charge_listed_in_two_formats_awaits_its_payout_once(world):
    told = capture(world.pay())
    plain = world.get("/sandbox/settlement.csv").content
    paid = itemized(world, told | {"payout": PAYOUT}, payout(PAYOUT, 1000))
    for content, waiting in ((plain, 1), (itemized(world, told), 1), (paid, 0)):
        upload(world, content)
        (usd,) = world.get("/report").json()["currencies"]
        assert usd["lines_without_payout"]["count"] == waiting


def test_a_complete_listing_vouches_for_its_own_period_alone(world):
    start, end = (to_datetime(world.loop.now() + shift) for shift in (-2000, -1000))
    (listing,) = world.run(open_files([Source("api", io.BytesIO(itemized(world)))]))
    listings = [listing._replace(is_complete=True)]
    world.run(run.reconcile(world.service.kernel, "default", listings, start=start, end=end))
    for last, gaps in ((end.isoformat(), 0), (now(world), 1)):
        report = world.get("/report", **{"from": start.isoformat(), "to": last}).json()
        assert len(report["unproven"]) == gaps


def command(environ, *arguments, **files):
    for name, content in files.items():
        Path(name).write_bytes(content)
    return CliRunner().invoke(main, arguments, env=environ)


@pytest.mark.sqlite
def test_the_report_command_keeps_text_as_text_and_fails_when_the_books_do_not_close(world):
    name = "=1+1\x1b.csv"
    content = itemized(world, capture(world.pay(), payout="=A1"), payout("=A1", 1000))
    assert command(world.environ, "reconcile", name, **{name: content}).exit_code == 0
    text, table = (command(world.environ, "report", *flags) for flags in ([], ["--csv"]))
    assert (text.exit_code, "\x1b" in text.stdout) == (0, False)
    cells = [cell for row in csv.reader(io.StringIO(table.stdout)) for cell in row]
    assert [cell for cell in cells if "=" in cell]
    assert not [cell for cell in cells if cell.startswith("=")]
    with closing(connect(world.service.database.path)) as connection, connection:
        connection.execute("UPDATE payments SET amount_captured = 999")
    broken = command(world.environ, "report")
    assert (broken.exit_code, "do not close" in broken.stdout) == (1, True)


def test_the_merchants_own_books_need_no_database(world, tmp_path, monkeypatch):
    (folder := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(folder)
    lines = [line("charge", 1000, charge=f"pi_{n}", payout=PAYOUT) for n in (1, 2, 9)]
    lines += [line("refund", -400, charge="pi_1", payout=PAYOUT), payout(PAYOUT, 2600)]
    files = {
        "books": b"provider_id,amount,currency\npi_1,10.00,USD\npi_2,9.00,USD\npi_3,10.00,USD\n",
        "day": itemized(world, *lines),
        "bank": statement(today(world), (2600, PAYOUT)),
    }
    result = command({}, "reconcile", "day", "bank", "--books", "books", "--json", **files)
    shown = json.loads(result.stdout)
    assert [(each["kind"], each["charge_id"]) for each in shown["exceptions"]] == [
        ("amount_mismatch", "pi_2"),
        ("unknown_to_us", "pi_9"),
        ("missing_at_provider", "pi_3"),
    ]
    proofs = shown["payouts"][0]["proofs"].values()
    assert [proof["status"] for proof in proofs] == ["proven", "failed", "proven"]
    assert (result.exit_code, {path.name for path in folder.iterdir()}) == (1, set(files))


def test_a_reference_ties_a_line_only_where_the_books_have_it_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    books = b"reference,amount_minor,currency\na,100,USD\nb,100,USD\nb,200,USD\n"
    rows = ["charge_id,payment_id,amount,currency,status"]
    rows += [f"ch_{n},{reference},100,USD,captured" for n, reference in enumerate("aab")]
    files = {"books": books, "day": "\n".join(rows).encode()}
    result = command({}, "reconcile", "day", "--books", "books", "--json", **files)
    assert counts(json.loads(result.stdout)) == {
        "matched": 1,
        "duplicate": 1,
        "ambiguous_reference": 1,
        "missing_at_provider": 2,
    }


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the public sample files are not here")
@pytest.mark.parametrize(
    "name", ["adyen/batch_380.csv", "adyen/batch_8.xlsx", "stripe/dashboard_balance_history.csv"]
)
def test_the_lines_of_a_real_payout_add_up_to_it(world, name):
    payouts = accept(world, (SAMPLES / name).read_bytes())["payouts"]
    assert {each["proofs"]["lines"]["status"] for each in payouts} == {"proven"}
