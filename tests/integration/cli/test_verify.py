import json
import subprocess

import pytest
from click.testing import CliRunner

from payonce.cli import main
from payonce.demo.server import PAYONCE, environment
from payonce_spec.invariants import INVARIANTS
from payonce_spec.invariants.books import Ledger
from payonce_spec.invariants.money import Standing
from payonce_spec.invariants.progress import Alarms, Rest, Step
from payonce_spec.invariants.records import Ours
from payonce_spec.invariants.stages import PAYMENT_MOVES
from payonce_spec.proofs import runner
from tests.support.patching import edited

CHECKED = (Ours, Standing, Step, Ledger, Alarms, Rest)
# The risk rules decide this one before there is anything to interleave.
DECLINED_BY_RISK = ("payment", "created", "failed")

# What each scenario is there for, under either set of traits.
MUST_REACH = {
    "charge": "processing>succeeded processing>failed processing>canceled",
    "slow_charge": "requires_action>processing requires_action>succeeded requires_action>failed"
    " requires_action>canceled",
    "authorize": "processing>authorized requires_action>authorized",
    "capture": "authorized>succeeded authorized>canceled",
    "refunds": "succeeded>refunded partially_refunded>refunded pending>failed",
    "slow_refund": "pending>succeeded pending>failed succeeded>returned",
    "returned_refund": "succeeded>returned pending>failed",
    "dispute": "inquiry>open inquiry>won open>won open>lost lost>overturned succeeded>refunded",
}


def test_verify_searches_every_edge_and_confirms_every_proof(tmp_path):
    finished = subprocess.run(
        [*PAYONCE, "verify", "--json"],
        cwd=tmp_path,
        env=environment({}),
        capture_output=True,
        text=True,
        timeout=600,
    )

    result = json.loads(finished.stdout)
    searches = result["searches"]
    assert [search["violation"] for search in searches if search["violation"]] == []
    assert result["violations"] == 0
    assert result["states"] == sum(search["states"] for search in searches) >= 100_000
    assert {(search["scenario"], search["traits"]) for search in searches} == {
        (name, traits) for name in MUST_REACH for traits in ("one_step", "two_step")
    }
    for search in searches:
        reached = {f"{source}>{dest}" for _, source, dest in search["edges"]}
        assert set(MUST_REACH[search["scenario"]].split()) <= reached
        assert f"searched {search['scenario']}, {search['traits']}" in finished.stderr
    assert {tuple(edge) for search in searches for edge in search["edges"]} == {
        (lifecycle, source, dest)
        for lifecycle, moves in PAYMENT_MOVES.items()
        for source, dests in moves.items()
        for dest in dests
    } - {DECLINED_BY_RISK}
    assert {name for search in searches for name in search["premises"]} == {
        invariant.name for invariant in INVARIANTS if invariant.subject in CHECKED
    }
    assert [proof for proof in result["proof_results"] if not proof["confirmed"]] == []
    assert result["proofs_confirmed"] == result["proofs"] == len(runner.CONTRACTS)
    assert finished.returncode == 0


@pytest.fixture
def without_crosshair(monkeypatch):
    monkeypatch.setattr(runner, "is_available", lambda: False)


def verify_without_faults():
    return CliRunner().invoke(main, ["verify", "--faults", "0"])


@pytest.mark.usefixtures("without_crosshair")
def test_without_crosshair_it_searches_and_says_how_to_get_the_proofs():
    result = verify_without_faults()

    assert result.exit_code == 2
    assert "Violations: 0." in result.stdout
    assert "The proofs were not run" in result.stderr
    assert "payonce[proofs]" in result.stderr


@pytest.mark.usefixtures("without_crosshair")
def test_a_violation_is_told_as_a_story_and_exits_1():
    with edited("payonce_model.payments.charges:_is_dead", " and traits.decline_is_final", ""):
        result = verify_without_faults()

    assert result.exit_code == 1
    assert "charge, two_step: ended_means_no_money_moved" in result.stdout
    assert "1. a client asks for a payment" in result.stdout


def test_an_unconfirmed_proof_exits_1(monkeypatch):
    unconfirmed = runner.ProofResult("doubtful", "It holds.", False, "Not confirmed.")
    monkeypatch.setattr(runner, "is_available", lambda: True)
    monkeypatch.setattr(runner, "run_proofs", lambda: iter([unconfirmed]))

    result = verify_without_faults()

    assert result.exit_code == 1
    assert "doubtful: Not confirmed." in result.stdout
    assert "Proofs confirmed: 0 of 1." in result.stdout
