"""`payonce audit` passes a sound database, and names what is wrong in a damaged one."""

import json
from contextlib import closing

import pytest

from payonce.audit.run import audit_database
from payonce.db.sqlite import connect
from tests.support.books import audit, decide, forgetting, on_charge, refund, send_back
from tests.support.processes import run_payonce


@pytest.fixture
def ids(world):
    """A refund that came back and a lost dispute on one payment; a hold; a plain payment."""
    paid = world.pay(10000, reference="order-1")
    # The dispute comes first, so that it does not pay the refund and close its case.
    decide(world, on_charge(world, paid, "dispute", amount=3000), "lost")
    returned = refund(world, paid, 2500, key="refund-key").json()
    send_back(world, returned)
    return {
        "paid": paid["id"],
        "held": world.pay(4000, capture="manual")["id"],
        "plain": world.pay(500, currency="JPY")["id"],
        "refund": returned["id"],
        "dispute": world.items("/disputes")[0]["id"],
        "case": world.items("/cases")[0]["id"],
        "posting": world.items("/ledger/postings", account="refunds")[0]["id"],
    }


def damage(world, statement, ids):
    with closing(connect(world.service.database.path)) as connection:
        triggers = connection.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'")
        for (name,) in triggers.fetchall():
            connection.execute(f"DROP TRIGGER {name}")
        if "reference" in statement:
            connection.execute("DROP INDEX IF EXISTS payments_holding_reference")
        connection.execute("PRAGMA ignore_check_constraints = ON")
        connection.execute(statement, ids)
        assert connection.changes() > 0


def record(path, value, name):
    return f"UPDATE payments SET record = json_set(record, '$.{path}', {value}) WHERE id = :{name}"


def refund_posting(change):
    return f"UPDATE postings SET {change} WHERE movement = 'refund'"


DUPLICATE_POSTING = (
    "CREATE TEMP TABLE twin AS SELECT * FROM postings WHERE movement = 'refund';"
    " UPDATE twin SET position = position + 9000; INSERT INTO postings SELECT * FROM twin"
)
DELETE_PAYMENT = "DELETE FROM payments WHERE id = :paid"
EXPLAIN = "postings_explain_the_amounts"

DAMAGE = [
    (DUPLICATE_POSTING, EXPLAIN, "paid"),
    (DUPLICATE_POSTING, "books_close", "USD"),
    (
        "DELETE FROM postings WHERE movement = 'dispute_lost'",
        "postings_name_their_cause",
        "dispute",
    ),
    ("DELETE FROM postings WHERE payment_id = :plain", EXPLAIN, "plain"),
    (refund_posting("currency = 'EUR'"), EXPLAIN, "paid"),
    (refund_posting("destination = 'nowhere'"), "posting_is_sound", "posting"),
    (refund_posting("amount = -amount"), "posting_is_sound", "posting"),
    (refund_posting("amount = 'much'"), "readable", "paid"),
    (refund_posting("cause_id = :paid"), "postings_name_their_cause", "refund"),
    (refund_posting("payment_id = 'pay_0'"), "no_orphans", "posting"),
    (refund_posting("payment_id = NULL"), "no_orphans", "posting"),
    (record("state", "'refunded'", "plain"), "state_fits_amounts", "plain"),
    (record("amount_refunded", 9000, "paid"), "amounts_add_up", "paid"),
    (record("fee.amount", 1, "plain"), EXPLAIN, "plain"),
    ("UPDATE payments SET amount_owed = 9999 WHERE id = :paid", "columns_match", "paid"),
    ("UPDATE refunds SET amount = 1", "columns_match", "refund"),
    ("UPDATE refunds SET record = json_set(record, '$.amount', 1)", "copies_match", "refund"),
    ("UPDATE refunds SET id = 'ref_other'", "copies_match", "ref_other"),
    ("UPDATE disputes SET record = '[]'", "readable", "dispute"),
    ("DELETE FROM disputes", "copies_match", "dispute"),
    (forgetting("entries", "authorized"), "trail_is_a_legal_path", "held"),
    (forgetting("events", "refund.succeeded"), "one_event_per_version", "paid"),
    ("UPDATE journal SET events = '[[1]]' WHERE subject_id = :held", "readable", "held"),
    (record("format", 3, "plain"), "readable", "plain"),
    ("UPDATE payments SET due_at = NULL", "work_is_due", "held"),
    ("UPDATE payments SET due_at = due_at * 2", "work_is_due", "held"),
    (record("state", "'processing'", "plain"), "work_is_due", "plain"),
    ("DELETE FROM cases", "cases_match", "case"),
    ("UPDATE cases SET state = 'resolved'", "cases_match", "case"),
    (record("cases", "json('[]')", "paid"), "cases_match", "case"),
    ("UPDATE payments SET reference = 'order-1'", "one_live_payment_per_reference", "held"),
    ("UPDATE payments SET provider_charge_id = 'ch_1'", "one_payment_per_charge", "plain"),
    ("UPDATE idempotency_keys SET object_id = 'ref_0'", "keys_name_objects", "refund-key"),
    ("UPDATE idempotency_keys SET object_id = NULL", "keys_name_objects", "refund-key"),
    (DELETE_PAYMENT, "keys_name_objects", "refund-key"),
    (DELETE_PAYMENT, "no_orphans", "paid"),
    (DELETE_PAYMENT, "no_orphans", "dispute"),
    ("UPDATE postings SET merchant_id = 'gone'", "no_orphans", "gone"),
]


@pytest.mark.parametrize(("statement", "check", "name"), DAMAGE)
@pytest.mark.sqlite
def test_damage_is_named(world, ids, statement, check, name):
    assert audit(world)[0] == []
    damage(world, statement, ids)
    assert (check, ids.get(name, name)) in {(f.check, f.object_id) for f in audit(world)[0]}


@pytest.mark.parametrize(
    "statement", ["UPDATE payments SET record = '{' WHERE id = :paid", DELETE_PAYMENT]
)
@pytest.mark.sqlite
def test_a_lost_record_neither_hides_nor_accuses_the_others(world, ids, statement):
    damage(world, statement, ids)
    damage(world, "UPDATE payments SET amount = 501 WHERE id = :plain", ids)
    findings = [f for f in audit(world)[0] if f.object_id in (ids["held"], ids["plain"])]

    assert [(f.about, f.stored, f.expected) for f in findings] == [("amount", 501, 500)]


def test_a_busy_database_passes_at_every_moment(world, ids):
    world.webhook("charge.succeeded", world.pay(), charge_id="ch_second")
    requests = [world.begin("POST", "/payments", world.payment_body(1000 + n)) for n in range(10)]
    for _ in range(40):
        assert audit(world)[0] == []
        world.advance(0.2)
    world.finish(*requests)

    (summary,) = audit(world)[1]
    assert summary.checked["payments"] == 14
    assert summary.equations[1].from_payments.suspense == 1000


@pytest.mark.sqlite
def test_what_is_committed_during_an_audit_is_not_seen(world, ids):
    damage(world, "UPDATE payments SET customer_id = 'x' WHERE id = :paid", ids)
    checks = []

    def write_meanwhile(merchant_id, finding):
        checks.append(finding.check)
        damage(world, DUPLICATE_POSTING, ids)

    world.run(audit_database(world.service.database, None, world.loop.now(), write_meanwhile))

    assert checks == ["columns_match"]
    assert EXPLAIN in {finding.check for finding in audit(world)[0]}


@pytest.mark.sqlite
def test_the_command_prints_both_figures_and_exits_by_what_it_found(world, ids, tmp_path):
    def command(*options):
        return run_payonce(
            tmp_path, "audit", *options, database_url=str(world.settings.database_url)
        )

    world.new_key("other")
    clean = command()
    damage(world, DUPLICATE_POSTING, ids)
    damaged, other = command("--json"), command("--json", "--merchant", "other")
    report = json.loads(damaged.stdout)

    assert (clean.returncode, damaged.returncode, other.returncode) == (0, 1, 0)
    equation = "captured 100.00 - refunded 25.00 - charged back 30.00 = net 45.00"
    assert clean.stdout.count(equation) == 2
    assert (report["ok"], json.loads(other.stdout)["ok"]) == (False, True)
    figures = [(f["object_id"], f["about"], f["stored"], f["expected"]) for f in report["findings"]]
    assert (ids["paid"], "refunds in USD", 2500, 5000) in figures
    assert [e["closes"] for e in report["merchants"][0]["equations"]] == [True, False]
    assert command("--merchant", "nobody").returncode == 2
