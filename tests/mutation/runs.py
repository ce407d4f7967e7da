"""The runs of a machine and the searches, each recorded with what it costs and executes, so that
it can be made again alone."""

import random
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import wraps
from unittest.mock import patch

from payonce_spec.explore.search import scope, search


@dataclass
class Run:
    seconds: float = 0
    statements: frozenset = frozenset()


@dataclass
class MachineRun(Run):
    machine: type = None
    scene: object = None
    # The name of each rule that was called, with its arguments.
    steps: list = field(default_factory=list)

    def make(self, store):
        random.seed(0)
        machine = self.machine(store)
        if self.scene:
            machine.scene = self.scene
        rules = {rule.function.__name__: rule for rule in machine.rules}
        try:
            for name, arguments, options in self.steps:
                # Under a mutant, Hypothesis might not have been able to choose this step.
                if name not in rules or all(holds(machine) for holds in rules[name].preconditions):
                    getattr(machine, name)(*arguments, **options)
                for invariant in machine.invariants:
                    invariant.function(machine)
        finally:
            machine.teardown()

    def __str__(self):
        _, arguments, options = self.steps[0]
        beginning = filter(None, [self.scene, *arguments, *options.values()])
        words = " ".join(each for each in beginning if isinstance(each, str))
        return f"{self.machine.__name__} {words}, and {len(self.steps) - 1} steps"


@dataclass
class SearchRun(Run):
    scenario: str = ""
    traits: str = ""

    def make(self, store):
        scenario = next(each for each, _ in scope() if each.name == self.scenario)
        report = search(scenario, self.traits)
        if report.violation:
            raise AssertionError(report.violation.invariant)

    def __str__(self):
        return f"the search of {self.scenario} {self.traits}"


class Recorder:
    def __init__(self, functions, reached):
        self.runs = []
        self._functions, self._reached = functions, reached
        self._run, self._depth = None, 0

    def record_searches(self):
        for scenario, traits in scope():
            self._start(SearchRun(scenario=scenario.name, traits=traits))
            self._run.make(None)
            self._finish()

    @contextmanager
    def recording(self, machine):
        """A test begins a scene through the class, and Hypothesis calls each rule's function."""
        state = machine.setup_state()
        with ExitStack() as patches:
            for rule in (*state.initializers, *state.rules):
                patches.enter_context(patch.object(rule, "function", self._noting(rule.function)))
            patches.enter_context(patch.object(machine, "begin", self._noting(machine.begin)))
            patches.enter_context(patch.object(machine, "teardown", self._ending(machine.teardown)))
            yield

    def _noting(self, rule):
        @wraps(rule)
        def noting(machine, *arguments, **options):
            if self._run is None:
                self._start(MachineRun(machine=type(machine), scene=vars(machine).get("scene")))
            # A scene may call rules itself.
            if self._depth == 0:
                self._run.steps.append((rule.__name__, arguments, options))
            self._depth += 1
            try:
                return rule(machine, *arguments, **options)
            finally:
                self._depth -= 1

        return noting

    def _ending(self, teardown):
        def ending(machine):
            self._depth += 1
            teardown(machine)
            self._depth -= 1
            if self._run:
                self._finish()

        return ending

    def _start(self, run):
        for function in self._functions:
            function.forget_results()
        self._reached.clear()
        self._run, self._began = run, time.process_time()

    def _finish(self):
        run, self._run = self._run, None
        run.seconds, run.statements = time.process_time() - self._began, frozenset(self._reached)
        self.runs.append(run)


def worth_making(runs, statement, seconds):
    """Those that execute the statement, as many as fit in the time. The cheapest come first, but
    one that executes nothing beyond the cheaper ones waits until the end."""
    novel, others, seen = [], [], set()
    for run in sorted(runs, key=lambda run: run.seconds):
        if statement in run.statements:
            (others if run.statements <= seen else novel).append(run)
            seen |= run.statements
    chosen = []
    for run in novel + others:
        if seconds <= 0:
            break
        chosen.append(run)
        seconds -= run.seconds
    return chosen
