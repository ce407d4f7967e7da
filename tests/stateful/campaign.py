"""Running the machine many times, and counting what the runs reached."""

from collections import defaultdict

import hypothesis
from hypothesis import HealthCheck, Phase
from hypothesis.stateful import run_state_machine_as_test

from tests.stateful.machine import Payments

STEPS = 25


def run_campaign(store, seed, runs, *, shrink=True, reached=None, rules=Payments, steps=STEPS):
    reached = defaultdict(set) if reached is None else reached
    settings = hypothesis.settings(
        max_examples=runs,
        stateful_step_count=steps,
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        report_multiple_bugs=False,
        derandomize=False,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )

    @hypothesis.seed(seed)
    def machine():
        return rules(store, reached)

    run_state_machine_as_test(machine, settings=settings)
    return reached
