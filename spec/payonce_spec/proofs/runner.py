"""Runs the contracts. CrossHair patches the interpreter, so it gets a process of its own."""

import inspect
import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from tempfile import TemporaryFile

from payonce_spec.proofs import arithmetic, steps

Contract = Callable[..., bool]

CONTRACTS: tuple[Contract, ...] = tuple(
    value
    for module in (steps, arithmetic)
    for name, value in vars(module).items()
    if inspect.isfunction(value) and value.__module__ == module.__name__
    if not name.startswith("_")
)

# In processor time, and many times what the slowest needs, so a busy machine changes no result.
SECONDS_PER_CONTRACT = 120


@dataclass(frozen=True, slots=True)
class ProofResult:
    name: str
    statement: str
    confirmed: bool
    # CrossHair's verdict, with the counter-example if it found one.
    detail: str


def is_available() -> bool:
    """Whether the `proofs` extra is installed."""
    return find_spec("crosshair") is not None


def run_proofs(
    contracts: Sequence[Contract] = CONTRACTS, seconds_each: float = SECONDS_PER_CONTRACT
) -> Iterator[ProofResult]:
    """One result for each contract, as it is reached, even if CrossHair dies on the way."""
    targets = [f"{contract.__module__}:{contract.__name__}" for contract in contracts]
    # -P: a file in the working directory must not stand in for the code that is being proved.
    command = [sys.executable, "-P", "-m", f"{__package__}.prover", str(seconds_each), *targets]
    with (
        TemporaryFile("w+") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True) as prover,
    ):
        assert prover.stdout
        try:
            for contract in contracts:
                if line := prover.stdout.readline():
                    confirmed, detail = json.loads(line)
                else:
                    status = prover.wait()
                    errors.seek(0)
                    last_error = errors.read().strip().rpartition("\n")[2]
                    confirmed, detail = False, f"CrossHair exited with {status}. {last_error}"
                yield ProofResult(contract.__name__, _statement(contract), confirmed, detail)
        finally:
            prover.kill()


def _statement(contract: Contract) -> str:
    return " ".join((inspect.getdoc(contract) or "").partition("\n\n")[0].split())
