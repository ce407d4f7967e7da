"""That the proofs can fail. The real ones are all run through `payonce verify`."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import payonce_model
from payonce_model.lifecycles import LIFECYCLES
from payonce_spec.proofs import steps
from payonce_spec.proofs.runner import CONTRACTS, is_available, run_proofs

needs_crosshair = pytest.mark.skipif(not is_available(), reason="needs the proofs extra")


def true(amount: int) -> bool:
    """Adding one
    makes more.

    post: _
    """
    return amount + 1 > amount


def false(amount: int) -> bool:
    """post: _"""
    return amount * 3 != 370_370_367


def vacuous(amount: int) -> bool:
    """
    pre: amount < amount
    post: _
    """
    return True


def without_postcondition(amount: int) -> bool:
    return True


def inexhaustible(amounts: list[int]) -> bool:
    """post: _"""
    return sum(abs(amount) for amount in amounts) >= 0


@pytest.fixture
def prove(monkeypatch):
    """Runs contracts that are defined in this file."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[3]))
    return lambda *contracts, **options: list(run_proofs(contracts, **options))


@pytest.fixture
def plant(tmp_path, monkeypatch):
    """Gives the prover a copy of the model with other payment transitions."""

    def plant(transitions):
        model = shutil.copytree(Path(payonce_model.__file__).parent, tmp_path / "payonce_model")
        with (model / "lifecycles" / "payment.py").open("a") as source:
            source.write(
                "PAYMENT = Lifecycle('payment', stages=PAYMENT.stages, entries=PAYMENT.entries, "
                f"transitions={transitions})\n"
            )
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    return plant


@needs_crosshair
def test_only_a_contract_that_holds_on_every_path_is_confirmed(prove):
    results = prove(true, false, vacuous, without_postcondition)

    assert [result.confirmed for result in results] == [True, False, False, False]
    assert (results[0].name, results[0].statement) == ("true", "Adding one makes more.")
    assert results[0].detail == "Confirmed over all paths."
    assert "false(123456789)" in results[1].detail
    assert "Unable to meet precondition" in results[2].detail


@needs_crosshair
def test_a_true_contract_whose_paths_never_end_is_not_confirmed(prove):
    (result,) = prove(inexhaustible, seconds_each=1)

    assert (result.confirmed, result.detail) == (False, "Not confirmed.")


@needs_crosshair
def test_a_planted_backward_edge_is_refuted(plant):
    plant("[{'trigger': 'retry', 'source': FAILED, 'dest': PROCESSING}, *PAYMENT.transitions]")

    (result,) = run_proofs([steps.payment_steps_go_forward])

    assert not result.confirmed
    assert re.search(r"false when calling .*FAILED", result.detail)


@needs_crosshair
@pytest.mark.parametrize(
    ("trigger", "contract"),
    [
        ("fail", steps.payments_end_only_without_money),
        ("capture", steps.payment_steps_fit_the_amounts),
    ],
)
def test_a_dropped_guard_is_refuted(plant, trigger, contract):
    plant(
        f"[t | {{'conditions': None}} if t['trigger'] == {trigger!r} else t "
        "for t in PAYMENT.transitions]"
    )

    (result,) = run_proofs([contract])

    assert not result.confirmed
    assert re.search(r"false when calling .*PaymentFacts", result.detail)


def test_a_prover_that_dies_confirms_nothing(tmp_path, monkeypatch):
    (tmp_path / "crosshair.py").write_text("raise ImportError('no solver')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    results = list(run_proofs())

    assert [result.confirmed for result in results] == [False] * len(CONTRACTS)
    assert all("no solver" in result.detail for result in results)


def test_the_runner_loads_without_crosshair():
    script = (
        "import sys; sys.modules['crosshair'] = None\n"
        "from payonce_spec.proofs.runner import is_available; print(is_available())"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_every_lifecycle_has_its_proof():
    expected = {f"{lifecycle.name}_steps_go_forward" for lifecycle in LIFECYCLES}

    assert expected <= {contract.__name__ for contract in CONTRACTS}
