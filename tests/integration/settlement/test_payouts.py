import asyncio
import io
from contextlib import closing

import pytest

from payonce.db.sqlite import connect
from payonce.features import new_kernel
from payonce.settlement import run
from payonce.settlement.loading import open_files
from payonce.settlement.readers.files import Source, in_blocks
from tests.support.books import audit, forgetting, refusal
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

FIRST, SECOND = "po_1AbCdEfGhIjK", "po_2AbCdEfGhIjK"


def paid_out(world, provider_id=FIRST):
    """A payment of 50.00, less its fee, a fee of 2.00 and a reserve of 5.00."""
    return [
        capture(world.pay(5000), 150, payout=provider_id),
        line("fee", -200, payout=provider_id),
        line("risk_reserved_funds", -500, payout=provider_id),
        payout(provider_id, 4150),
    ]


def read(world, index=0):
    return world.get(f"/payouts/{world.items('/payouts')[index]['id']}").json()


def statuses(shown):
    return [proof["status"] for proof in shown["proofs"].values()]


def own_postings(world):
    postings = world.items("/ledger/postings")
    return sorted((p["movement"], p["amount"]) for p in postings if p["payment_id"] is None)


POSTED = [("fee", 200), ("payout", 4150), ("reserve_held", 500)]


@pytest.mark.each_database
def test_a_payout_is_proven_three_ways_and_posted_once(world):
    content = itemized(world, *paid_out(world))
    for _ in range(2):
        result = upload(world, content)
        assert counts(result) == {"matched": 1}
        assert result["other_lines"] == {"fee": 1, "reserve": 1, "payout": 1}
    assert (statuses(read(world)), read(world)["is_reconciled"]) == (
        ["proven", "proven", "unproven"],
        False,
    )
    for _ in range(2):
        (shown,) = upload(world, statement(today(world), (4150, FIRST.upper())))["payouts"]
        assert (statuses(shown), shown["is_reconciled"]) == (["proven"] * 3, True)
    assert own_postings(world) == POSTED
    events = world.items("/events", object_id=shown["id"])
    assert [event["type"] for event in events] == ["payout.updated", "payout.created"]
    assert audit(world)[0] == []
    stranger = world.new_key("other")
    assert world.get(f"/payouts/{shown['id']}", api_key=stranger).status_code == 404


@pytest.mark.each_database
def test_a_payout_short_of_its_lines_is_unexplained_until_a_file_itemizes_the_rest(world):
    known = [capture(world.pay(8000), 245, payout=FIRST), payout(FIRST, 6028)]
    result = upload(world, itemized(world, *known))
    upload(world, statement(today(world), (6028, FIRST)))
    assert counts(result) == {"matched": 1, "payout_unexplained": 1}
    shown = read(world)
    assert (shown["proofs"]["lines"]["unexplained"], shown["is_reconciled"]) == (1727, False)
    assert open_cases(world) == ["payout_mismatch"]
    upload(world, itemized(world, line("fee", -1727, payout=FIRST)))
    assert read(world)["proofs"]["lines"]["by_kind"] == {"capture": 7755, "fee": -1727}
    assert (read(world)["is_reconciled"], open_cases(world)) == (True, [])


@pytest.mark.each_database
def test_a_payment_is_in_the_payout_that_lists_it_and_not_in_one_of_its_amount(world):
    listed, alike = world.pay(3000), world.pay(3000)
    first, second = capture(listed), capture(alike)
    upload(world, itemized(world, first, second, payout(FIRST, 3000)))
    assert world.items("/payouts", payment_id=listed["id"]) == []
    assert statuses(read(world))[:2] == ["unproven", "unproven"]
    # The same line again, now with its payout, is news; and once more without it, is not.
    for told in (first | {"payout": FIRST}, first):
        assert counts(upload(world, itemized(world, told))) == {"matched": 1}
        assert len(world.items("/payouts", payment_id=listed["id"])) == 1
    assert world.items("/payouts", payment_id=alike["id"]) == []


def test_a_line_that_is_not_ours_fails_only_the_proof_of_payments(world):
    stray = line("charge", 900, charge="pi_stray", payout=FIRST)
    accept(world, itemized(world, stray, payout(FIRST, 900)))
    upload(world, statement(today(world), (900, FIRST)))
    assert statuses(read(world)) == ["proven", "failed", "proven"]
    assert not read(world)["is_reconciled"]


@pytest.mark.each_database
def test_amount_and_date_only_suggest_and_one_entry_serves_one_payout(world):
    upload(world, statement("2026-01-01", (4150, "long ago")))
    upload(world, statement(today(world), (4150, "STRIPE")))
    upload(world, itemized(world, *paid_out(world), *paid_out(world, SECOND)))
    one, other = read(world), read(world, 1)
    assert (one["proofs"]["bank"]["status"], one["is_reconciled"]) == ("suggested", False)
    (entry,) = one["proofs"]["bank"]["entries"]
    body = {"bank_entry_id": entry["id"], "name": "Finance"}
    path = f"/payouts/{one['id']}/confirm"
    assert world.post(path, body, api_key=world.new_key(role="support")).status_code == 403
    done = world.post(path, body).json()
    assert (statuses(done)[2], done["confirmed_by"]) == ("confirmed", "Finance")
    assert done["is_reconciled"]
    for taken in (path, f"/payouts/{other['id']}/confirm"):
        assert refusal(world.post(taken, body)) == "illegal_transition"
    assert statuses(read(world, 1))[2] == "unproven"


def test_the_reference_with_another_amount_is_an_exception_that_nobody_can_confirm(world):
    upload(world, itemized(world, *paid_out(world)))
    assert counts(upload(world, statement(today(world), (4100, FIRST)))) == {"bank_mismatch": 1}
    shown = read(world)
    body = {"bank_entry_id": shown["proofs"]["bank"]["entries"][0]["id"], "name": "Finance"}
    assert refusal(world.post(f"/payouts/{shown['id']}/confirm", body)) == "illegal_transition"


def test_a_statement_that_does_not_close_proves_nothing(world):
    upload(world, itemized(world, *paid_out(world)))
    broken = world.post("/reconciliation", statement(today(world), (4150, FIRST), closing=1))
    assert broken.json()["code"] == "malformed_settlement"
    assert statuses(read(world))[2] == "unproven"


@pytest.mark.parametrize("step", [1, -1])
def test_a_return_ends_the_same_whichever_line_comes_first(world, step):
    files = [paid_out(world), [line("payout_reversal", 4150, source=FIRST)]][::step]
    for lines in files * 2:
        upload(world, itemized(world, *lines))
    shown = read(world)
    assert (shown["state"], statuses(shown)[0]) == ("returned", "proven")
    assert own_postings(world) == sorted([*POSTED, ("payout_returned", 4150)])
    assert (open_cases(world), audit(world)[0]) == (["payout_mismatch"], [])


def test_a_line_that_changes_after_it_was_posted_is_an_exception(world):
    lines = paid_out(world)
    upload(world, itemized(world, *lines))
    changed = lines[1] | {"gross": -300}, line("payout_reversal", 4000, source=FIRST)
    assert counts(upload(world, itemized(world, *changed)))["amount_mismatch"] == 2
    assert (own_postings(world), audit(world)[0]) == ([*POSTED, ("unmatched_in", 4000)], [])


@pytest.mark.each_database
def test_runs_at_the_same_moment_post_once(world):
    content = itemized(world, *paid_out(world))
    replies = world.finish(*(world.begin("POST", "/reconciliation", content) for _ in range(4)))
    assert [counts(reply.json()) for reply in replies] == [{"matched": 1}] * 4
    assert (own_postings(world), audit(world)[0]) == (POSTED, [])


@pytest.mark.parametrize("writes_allowed", range(1, 4))
def test_a_run_that_dies_after_any_write_is_finished_by_the_next(world, writes_allowed):
    content, database = itemized(world, *paid_out(world)), world.service.database

    class Dying:
        left = writes_allowed

        def __getattr__(self, name):
            return getattr(database, name)

        async def write(self, writes):
            if not self.left:
                raise asyncio.CancelledError
            self.left -= 1
            await database.write(writes)

    listings = world.run(open_files([Source(None, io.BytesIO(content))]))
    with pytest.raises(asyncio.CancelledError):
        world.run(
            run.reconcile(new_kernel(Dying(), world.settings, lambda: 0), "default", listings)
        )
    assert audit(world)[0] == []
    assert counts(upload(world, content)) == {"matched": 1}
    assert (own_postings(world), audit(world)[0]) == (POSTED, [])
    assert [each["state"] for each in world.items("/reconciliation")] == ["finished", "interrupted"]


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("damage", "check"),
    [
        ("UPDATE settlement_lines SET net = -1 WHERE kind = 'fee'", "a_lines_fee_is_posted_once"),
        ("UPDATE settlement_lines SET posted = NULL", "columns_match"),
        ("UPDATE settlement_lines SET net = net + 1", "lines_account_for_their_whole_net"),
        ("UPDATE settlement_lines SET verdict = 'duplicate'", "a_disagreement_has_a_case"),
        ("UPDATE settlement_lines SET verdict = 'external'", "a_payment_takes_over_its_lines"),
        ("DELETE FROM postings WHERE movement = 'reserve_held'", "a_reserve_is_posted_once"),
        ("DELETE FROM settlement_lines WHERE kind = 'fee'", "a_withdrawn_line_leaves_nothing"),
        ("UPDATE fee_differences SET amount = 1", "a_fee_difference_is_posted_once"),
        ("UPDATE postings SET amount = 1 WHERE cause_id = payment_id", "a_fee_is_counted_once"),
        ("UPDATE bank_entries SET amount = 1", "the_bank_credited_the_same_money"),
        (forgetting("events", "payout.created"), "a_payout_only_goes_forward"),
        ("UPDATE payouts SET record = replace(record, '4150', '41')", "a_payout_is_posted_once"),
        ("DELETE FROM payouts", "no_orphans"),
    ],
)
def test_the_audit_finds_damage(world, damage, check):
    upload(world, itemized(world, *paid_out(world), capture(world.pay(), 70)))
    upload(world, statement(today(world), (4150, FIRST)))
    with closing(connect(world.service.database.path)) as connection, connection:
        triggers = connection.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'")
        for (name,) in triggers.fetchall():
            connection.execute(f"DROP TRIGGER {name}")
        connection.execute(damage)
    assert check in {finding.check for finding in audit(world)[0]}


@pytest.mark.each_database
@pytest.mark.parametrize("step", [1, -1])
def test_a_reversal_at_the_bank_undoes_the_proof_until_it_credits_again(world, step):
    upload(world, itemized(world, *paid_out(world)))
    for entry in [(4150, FIRST), (-4150, f"Reversal {FIRST}")][::step]:
        result = upload(world, statement(today(world), entry))
    assert counts(result) == {"bank_mismatch": 1}
    assert (statuses(read(world))[2], read(world)["is_reconciled"]) == ("failed", False)
    upload(world, statement(today(world), (4150, f"Again {FIRST}"), (-4150, "Rent")))
    assert (read(world)["is_reconciled"], open_cases(world), audit(world)[0]) == (True, [], [])


@pytest.mark.parametrize(
    ("name", "text", "status"),
    [
        ("po_1", "STRIPE PO_1.", "proven"),
        ("po_1", "po_12 repo_1 po_1a po_1-2", "suggested"),
        ("4711", "Invoice 4711", "suggested"),
    ],
)
def test_a_short_id_proves_only_with_a_prefix_and_as_a_whole_word(world, name, text, status):
    upload(world, itemized(world, *paid_out(world, name)))
    upload(world, statement(today(world), (4150, text)))
    assert statuses(read(world))[2] == status


def test_a_later_telling_gives_a_payout_its_bank_text(world):
    content = itemized(world, *paid_out(world))
    upload(world, content)
    upload(world, statement(today(world), (4150, "TRACE 12345678")))
    (listing,) = world.run(open_files([Source("api", io.BytesIO(content))]))
    rows = (row._replace(bank_text="TRACE 12345678") for row in listing.reading.rows)
    told = listing._replace(reading=listing.reading._replace(blocks=in_blocks(rows)))
    world.run(run.reconcile(world.service.kernel, "default", [told]))
    assert (statuses(read(world))[2], own_postings(world)) == ("proven", POSTED)
    assert audit(world)[0] == []


def test_payouts_that_are_posted_together_are_listed_in_the_order_of_their_lines(world):
    for currency in ("EUR", "GBP", "JPY", "KWD", "SGD", "USD"):
        world.pay(10000, currency=currency)
    world.post("/sandbox/payouts").raise_for_status()
    world.advance(1)
    world.post("/reconciliation/provider").raise_for_status()

    listed = [payout["provider_payout_id"] for payout in world.items("/payouts")]
    assert len(listed) == 6
    assert listed == sorted(listed, reverse=True)
