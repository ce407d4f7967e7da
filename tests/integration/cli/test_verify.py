import json
import os
import subprocess

import pytest
from click.testing import CliRunner

from payonce.cli import main
from payonce.demo.server import PAYONCE, environment
from payonce_spec.explore import search
from payonce_spec.invariants import attempts, books, decisions, money, risk
from payonce_spec.invariants.checking import defined_in
from payonce_spec.invariants.stages import PAYMENT_MOVES
from payonce_spec.proofs import runner
from tests.support.patching import edited

# The edges that a scenario is there for, under each of its traits.
MUST_REACH = {
    "charge": "processing>succeeded processing>failed processing>canceled",
    "slow_charge": "requires_action>processing requires_action>succeeded requires_action>failed"
    " requires_action>canceled",
    "authorize": "processing>authorized requires_action>authorized",
    "risk": "created>failed",
    "capture": "authorized>succeeded authorized>canceled",
    "held_charge": "processing>succeeded processing>failed processing>canceled",
    "held_challenge": "requires_action>processing requires_action>canceled processing>succeeded",
    "slow_capture": "authorized>succeeded authorized>canceled",
    "cannot_hold": "processing>succeeded processing>failed",
    "refund_fails_for_now": "succeeded>returned",
    "failover": "processing>succeeded processing>failed processing>canceled",
    "technical_refusal": "processing>failed succeeded>refunded",
    "refunds": "succeeded>refunded partially_refunded>refunded pending>failed",
    "slow_refund": "pending>succeeded pending>failed succeeded>returned",
    "returned_refund": "succeeded>returned pending>failed",
    "dispute": "inquiry>open inquiry>won open>won open>lost lost>overturned succeeded>refunded",
}


# It takes a minute of processor time, so `.ci/run` runs it and `make test` does not.
@pytest.mark.deep
def test_verify_searches_a_million_states_and_confirms_every_proof(tmp_path):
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
    assert [each["violation"] for each in searches if each["violation"]] == []
    assert result["violations"] == 0
    assert result["states"] == sum(each["states"] for each in searches) >= 1_000_000
    assert [(each["scenario"], each["traits"]) for each in searches] == [
        (scenario.name, traits) for scenario, traits in search.scope()
    ]
    for each in searches:
        reached = {f"{source}>{dest}" for _, source, dest in each["edges"]}
        assert set(MUST_REACH.get(each["scenario"], "").split()) <= reached
        assert f"searched {each['scenario']}, {each['traits']}" in finished.stderr
    assert {tuple(edge) for each in searches for edge in each["edges"]} == {
        (lifecycle, source, dest)
        for lifecycle, moves in PAYMENT_MOVES.items()
        for source, dests in moves.items()
        for dest in dests
    }
    assert {name for each in searches for name in each["premises"]} >= {
        invariant.name for invariant in defined_in(attempts, books, decisions, money, risk)
    } - {attempts.an_account_that_is_down_is_tried_last.name}  # only the service knows of outages
    assert [proof for proof in result["proof_results"] if not proof["confirmed"]] == []
    assert result["proofs_confirmed"] == result["proofs"] == len(runner.CONTRACTS)
    assert finished.returncode == 0


@pytest.fixture
def without_crosshair(monkeypatch):
    monkeypatch.setattr(runner, "is_available", lambda: False)


@pytest.fixture
def one_scenario(monkeypatch):
    monkeypatch.setattr(search, "SCENARIOS", search.SCENARIOS[:1])


def verify_without_faults(*options):
    return CliRunner().invoke(main, ["verify", "--faults", "0", *options])


def test_named_scenarios_are_searched_alone_and_give_the_same_on_any_number_of_workers():
    options = "--scenario", "risk", "--scenario", "late_fee", "--json"
    alone, together = (verify_without_faults(*options, "--jobs", jobs) for jobs in "12")

    result = json.loads(alone.stdout)
    assert (alone.exit_code, together.stdout, result["proofs"]) == (0, alone.stdout, 0)
    assert [each["scenario"] for each in result["searches"]] == ["risk", "risk", "late_fee"]


def test_a_deep_search_allows_one_more_fault():
    result = verify_without_faults("--scenario", "outage", "--deep", "--json")

    assert [each["bounds"]["faults"] for each in json.loads(result.stdout)["searches"]] == [1, 1]


def test_an_unknown_scenario_is_refused_with_the_names_that_there_are():
    result = verify_without_faults("--scenario", "refund")

    assert result.exit_code == 2
    assert "slow_refund" in result.stderr


def test_a_search_that_is_killed_is_an_error_and_no_result(monkeypatch):
    monkeypatch.setattr(search, "_search", lambda *_: os._exit(1))

    result = verify_without_faults("--scenario", "charge")

    assert (result.exit_code, result.stdout) == (2, "")
    assert "lack of memory" in result.stderr


@pytest.mark.usefixtures("without_crosshair", "one_scenario")
def test_without_crosshair_it_searches_and_says_how_to_get_the_proofs():
    result = verify_without_faults()

    assert result.exit_code == 2
    assert "Violations: 0." in result.stdout
    assert "The proofs were not run" in result.stderr
    assert "payonce[proofs]" in result.stderr


@pytest.mark.usefixtures("without_crosshair", "one_scenario")
def test_a_violation_is_told_as_a_story_and_exits_1():
    with edited("payonce_model.payments.charges:is_dead", " and traits.decline_is_final", ""):
        result = verify_without_faults()

    assert result.exit_code == 1
    assert "charge, two_step: ended_means_no_money_moved" in result.stdout
    assert "1. a client asks for a payment" in result.stdout


@pytest.mark.usefixtures("one_scenario")
def test_an_unconfirmed_proof_exits_1(monkeypatch):
    unconfirmed = runner.ProofResult("doubtful", "It holds.", False, "Not confirmed.")
    monkeypatch.setattr(runner, "is_available", lambda: True)
    monkeypatch.setattr(runner, "run_proofs", lambda: iter([unconfirmed]))

    result = verify_without_faults()

    assert result.exit_code == 1
    assert "doubtful: Not confirmed." in result.stdout
    assert "Proofs confirmed: 0 of 1." in result.stdout
