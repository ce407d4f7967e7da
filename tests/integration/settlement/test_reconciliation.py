import json
from contextlib import closing

import pytest
from click.testing import CliRunner

from payonce.cli import main
from payonce.clock import to_datetime
from payonce.db import port, sqlite
from payonce.settlement import results, worksheet
from payonce.settlement.readers.files import MAX_FILE_BYTES

COLUMNS = ("charge_id", "payment_id", "amount", "currency", "status")


def row(payment, **changed):
    cells = {"charge_id": payment["provider_charge_id"], "payment_id": payment["id"]}
    cells = payment | cells | {"status": "captured"} | changed
    return ",".join(str(cells[column]) for column in COLUMNS)


def file_of(*rows):
    return "\n".join([",".join(COLUMNS), *rows, ""]).encode()


def reconcile(world, *rows, **period):
    return world.post("/reconciliation", file_of(*rows), params=period).raise_for_status().json()


def counts(result):
    return {kind: count for kind, count in result["summary"].items() if count}


def moment(world):
    world.advance(1)
    return to_datetime(world.loop.now()).isoformat()


def test_the_providers_own_file_matches_every_time(world):
    _, part, whole, _ = world.pay(), world.pay(), world.pay(), world.pay(1002)
    world.post("/refunds", {"payment_id": part["id"], "amount": 300}).raise_for_status()
    world.post(f"/payments/{whole['id']}/refund").raise_for_status()
    held = world.pay(capture="manual")
    world.post(f"/payments/{held['id']}/capture", {"amount": 800}).raise_for_status()
    content = world.get("/sandbox/settlement.csv").content
    for _ in range(2):
        result = world.post("/reconciliation", content, params={"to": moment(world)}).json()
        assert (counts(result), result["exceptions"]) == ({"matched": 4}, [])


def test_each_discrepancy_is_found_across_batches_and_no_payment_changes(world, monkeypatch):
    monkeypatch.setattr(worksheet, "BATCH_LINES", 2)
    good, short, euros, refunded, absent = (world.pay() for _ in range(5))
    declined = world.pay(1002)
    world.advance(5)
    before = world.items("/payments")
    result = reconcile(
        world,
        row(good),
        row(short, amount=999),
        row(euros, currency="EUR"),
        row(refunded, status="refunded"),
        row(declined),
        row(absent, charge_id="ch_other", payment_id=""),  # an equal amount ties nothing
        row(good),
    )
    assert [(e["kind"], e["payment_id"], e["line"]) for e in result["exceptions"]] == [
        ("amount_mismatch", short["id"], 3),
        ("currency_mismatch", euros["id"], 4),
        ("status_mismatch", refunded["id"], 5),
        ("status_mismatch", declined["id"], 6),
        ("unknown_to_us", None, 7),
        ("duplicate", good["id"], 8),
        ("missing_at_provider", absent["id"], None),
    ]
    first = result["exceptions"][0]
    assert (first["ours"]["amount"], first["theirs"]["amount"]) == (1000, 999)
    assert world.items("/payments") == before


@pytest.mark.parametrize("step", [1, -1])
def test_a_second_charge_for_a_payment_is_the_duplicate(world, step):
    payment = world.pay()
    result = reconcile(world, *[row(payment), row(payment, charge_id="ch_second")][::step])
    assert counts(result) == {"matched": 1, "duplicate": 1}
    assert result["exceptions"][0]["charge_id"] == "ch_second"


def test_the_right_payment_with_another_charge_is_an_exception(world):
    one, other = world.pay(), world.pay()
    for charge_id in ("ch_strange", other["provider_charge_id"]):
        result = reconcile(world, row(other), row(one, charge_id=charge_id))
        assert counts(result) == {"matched": 1, "id_mismatch": 1, "missing_at_provider": 1}


def test_a_refund_after_the_cut_is_no_exception_and_one_before_it_is(world):
    payment = world.pay()
    cut = moment(world)
    world.post(f"/payments/{payment['id']}/refund").raise_for_status()
    assert counts(reconcile(world, row(payment))) == {"matched": 1}
    assert counts(reconcile(world, row(payment), to=cut)) == {"matched": 1}
    assert counts(reconcile(world, row(payment), to=moment(world))) == {"status_mismatch": 1}


def test_what_an_earlier_file_settled_is_neither_missing_nor_counted(world):
    first, second = world.pay(), world.pay()
    assert counts(reconcile(world, row(first))) == {"matched": 1, "missing_at_provider": 1}
    assert counts(reconcile(world, row(second, payment_id=""))) == {"matched": 1}


def test_a_payment_is_missing_from_the_period_of_its_capture(world):
    world.pay()
    held = world.pay(capture="manual")
    start = moment(world)
    world.post(f"/payments/{held['id']}/capture").raise_for_status()
    end = moment(world)
    world.pay()
    result = reconcile(world, lag_hours=0, **{"from": start, "to": end})
    assert [found["payment_id"] for found in result["exceptions"]] == [held["id"]]
    backwards = world.post("/reconciliation", file_of(), params={"from": end, "to": start})
    assert backwards.json()["code"] == "invalid_request"


def test_a_malformed_file_imports_nothing_and_leaves_its_key_free(world, monkeypatch):
    monkeypatch.setattr(worksheet, "BATCH_LINES", 1)
    payment = world.pay()
    content = file_of(row(payment), row(payment, amount="10.00"))
    problem = world.post("/reconciliation", content, key="k").json()
    found = [problem[name] for name in ("status", "code", "line", "column")]
    assert found == [400, "malformed_settlement", 3, "amount"]
    empty = world.post("/reconciliation", file_of(), key="k").json()
    assert counts(empty) == {"missing_at_provider": 1}


def test_a_key_covers_the_bytes_of_the_file(world):
    content = file_of(row(world.pay()))
    first, again = (world.post("/reconciliation", content, key="k") for _ in range(2))
    assert (again.content, again.headers["idempotent-replayed"]) == (first.content, "true")
    assert world.post("/reconciliation", file_of(), key="k").status_code == 422


def test_it_needs_the_finance_role_and_sees_one_merchant(world):
    content = file_of(row(world.pay()))
    support, stranger = world.new_key(role="support"), world.new_key("other", "finance")
    assert world.post("/reconciliation", content, api_key=support).status_code == 403
    result = world.post("/reconciliation", content, api_key=stranger, key=None).json()
    assert counts(result) == {"unknown_to_us": 1}
    assert counts(reconcile(world)) == {"missing_at_provider": 1}


def test_a_file_may_be_larger_than_other_bodies_up_to_its_own_limit(world):
    content = file_of(row(world.pay()), *[" " * 50_000] * 30)
    assert counts(world.post("/reconciliation", content).json()) == {"matched": 1}
    headers = {"Content-Length": str(MAX_FILE_BYTES + 1)}
    assert world.post("/reconciliation", content, headers=headers).status_code == 413


def test_exceptions_past_the_limit_are_still_counted(world, monkeypatch):
    monkeypatch.setattr(results, "MAX_LISTED", 2)
    result = reconcile(world, *(f"ch_{n},,1,USD,captured" for n in range(5)))
    assert counts(result) == {"unknown_to_us": 5}
    assert (len(result["exceptions"]), result["exceptions_omitted"]) == (2, 3)


@pytest.mark.sqlite
def test_a_run_reads_no_whole_table_and_walks_one_index_for_missing_payments(world, monkeypatch):
    queries, compile_query = [], port.bound

    def record(*arguments):
        queries.append(compile_query(*arguments))
        return queries[-1]

    rows = [f"ch_{n},pay_{n},1,USD,captured" for n in range(worksheet.BATCH_LINES)]
    end = moment(world)
    monkeypatch.setattr(sqlite, "bound", record)
    reconcile(world, *rows, to=end)
    with closing(sqlite.connect(world.service.database.path)) as connection:
        steps = [
            step[-1]
            for sql, values in queries
            if "FROM payments" in sql or "JOIN payments" in sql
            for step in connection.execute(f"EXPLAIN QUERY PLAN {sql}", values)
        ]
    whole = [step for step in steps if step.startswith("SCAN") or step.endswith("(merchant_id=?)")]
    assert {step.split()[1] for step in whole} - {"merchants"} == {"given"}
    assert sum("COVERING INDEX payments_by_charge" in step for step in steps) == 1


@pytest.fixture
def command(world, tmp_path):
    def invoke(*options, **files):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content)
        return CliRunner().invoke(main, ["reconcile", *files, *options], env=world.environ)

    return invoke


def test_the_command_counts_overlapping_files_once(world, command):
    one, two = world.pay(), world.pay()
    end = moment(world)
    world.post(f"/payments/{two['id']}/refund").raise_for_status()
    monday, tuesday = file_of(row(one), row(two)), file_of(row(one), row(two, status="refunded"))
    for to in (end, moment(world)):
        result = command("--json", "--to", to, monday=monday, tuesday=tuesday)
        assert (result.exit_code, counts(json.loads(result.stdout))) == (0, {"matched": 2})


def test_the_command_exits_1_on_an_exception(world, command):
    result = command(day=file_of(row(world.pay(), amount=999)))
    assert result.exit_code == 1
    assert "amount_mismatch in day, line 2" in result.stdout
    assert "9.99 USD" in result.stdout


def test_the_command_exits_2_and_imports_nothing_when_it_cannot_run(world, command):
    good = file_of(row(world.pay()))
    for result, message in [
        (command(good=good, bad=file_of("c,p,x,USD,captured")), "bad, line 2, column amount"),
        (command("absent.csv", good=good), "absent.csv"),
        (command("--merchant", "nobody", good=good), "no merchant nobody"),
        (command("--to", "2027-01-15T00:00:00", good=good), "offset"),
    ]:
        assert (result.exit_code, result.stdout) == (2, "")
        assert message in result.stderr
    assert counts(reconcile(world)) == {"missing_at_provider": 1}
