"""Running a machine many times, and counting what the runs reached."""

import random
import re
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import hypothesis
from hypothesis import HealthCheck, Phase
from hypothesis.stateful import run_state_machine_as_test

from payonce_spec.invariants import Violation

EVIDENCE = Path(__file__).parents[2] / "docs" / "evidence.md"


class Broken(AssertionError):
    """A check that needs the simulation itself, and so is not in the spec."""

    def __init__(self, name, evidence):
        super().__init__(f"{name}: {evidence}")
        self.name = name


@dataclass(frozen=True)
class Campaign:
    machine: type
    # By category. Every rule of the machine must be reached too.
    must_reach: dict
    steps: int
    runs_per_seed: int
    # For finding one planted fault.
    most_runs: int
    fewest_seeds: int = 1
    most_seeds: int = 20

    def run(self, store, seed, runs=None, *, shrink=True, reached=None):
        reached = defaultdict(set) if reached is None else reached
        settings = hypothesis.settings(
            max_examples=runs or self.runs_per_seed,
            stateful_step_count=self.steps,
            phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
            report_multiple_bugs=False,
            derandomize=False,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        )

        @hypothesis.seed(seed)
        def machine():
            return self.machine(store, reached)

        run_state_machine_as_test(machine, settings=settings)
        return reached

    def unreached(self, reached):
        rules = {rule.function.__name__ for rule in self.machine.setup_state().rules}
        wanted = {"rule": rules, **self.must_reach}
        return {kind: left for kind, names in wanted.items() if (left := names - reached[kind])}

    def try_to_reach_everything(self, store, reached=None):
        """Returns what it did not reach."""
        reached = defaultdict(set) if reached is None else reached
        for seed in range(self.most_seeds):
            self.run(store, seed, reached=reached)
            if seed + 1 >= self.fewest_seeds and not self.unreached(reached):
                break
        return self.unreached(reached)

    def hunt(self, store, config):
        """With fresh seeds, for `--minutes`. Returns what it did not reach."""
        stop_at, reached = time.monotonic() + 60 * config.getoption("--minutes"), defaultdict(set)
        while time.monotonic() < stop_at:
            seed = random.SystemRandom().getrandbits(32)
            print(f"seed {seed}")
            self.run(store, seed, reached=reached)
        return self.unreached(reached)

    def assert_catches(self, fault, store, config):
        seeds = config.getoption("--seeds")
        catchers = [self._catcher(fault, store, seed) for seed in range(seeds)]

        assert sum(name in fault.caught_by for name in catchers) >= 0.9 * seeds, catchers

    def _catcher(self, fault, store, seed):
        with fault.applied():
            try:
                self.run(store, seed, self.most_runs, shrink=False)
            except Violation as violation:
                return violation.invariant.name
            except Broken as broken:
                return broken.name
        return None


def documented_faults(heading):
    """The rows of that section's table in the evidence page, each as a tuple of its cells."""
    section = EVIDENCE.read_text().partition(f"## {heading}")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `\w+` \| `\w+` \|.*", section, re.MULTILINE)
    return [tuple(re.findall(r"\w+", row)) for row in rows]
