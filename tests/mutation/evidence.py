"""Draw mutants of the payments model and the kernel at random, and see how many of them the
stateful machines and the search catch."""

import argparse
import importlib
import os
import pickle
import random
import signal
import sys
from pathlib import Path

import pytest
import structlog

from payonce import kernel
from payonce_model import payments
from tests.mutation.__main__ import FLAGS, ROOT
from tests.mutation.mutants import functions
from tests.mutation.reach import probed
from tests.mutation.runs import Recorder, worth_making

# Processor seconds for one mutant, by what the runs took on the true code. The machines that
# catch the most for their cost come first.
SECONDS = {"scripted": 8, "operating": 15, "payments": 8, "search": 6}
SECONDS_ELSEWHERE = 1


def targets():
    found = [*functions(payments), *functions(kernel)]
    return [each for each in found if not each.name.startswith("payments.rebuilding:")]


def first_failure(runs, store, mutant=None, kept=None):
    """The first run that fails, with its error, or None. One that never ends has not failed.

    With `kept`, all of our modules but those are imported again after the edit.
    """
    before = set(Path.cwd().rglob("*"))
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            if mutant:
                mutant.apply()
            os.write(writer, pickle.dumps(_make(runs, store, kept)))
            os._exit(0)
        finally:
            os._exit(os.EX_SOFTWARE)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        written = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    # The next run would take them for its own database's.
    for log in set(Path.cwd().rglob("*.db-*")) - before:
        log.unlink()
    if status == -signal.SIGPROF:
        print(f"{'hung':9} {mutant}", flush=True)
        return None
    if status:
        pytest.exit(f"The runner broke, with status {status}, on {mutant}")
    failure = pickle.loads(written)
    return failure and (runs[failure[0]], failure[1])


def _make(runs, store, kept):
    index = 0
    try:
        if kept:
            runs, store = _imported_again((runs, store), kept)
        for index, run in enumerate(runs):  # noqa: B007
            signal.setitimer(signal.ITIMER_PROF, 3 + 5 * run.seconds)
            run.make(store)
    except Exception as error:
        return index, f"{type(error).__name__}: {str(error).partition(':')[0][:60]}"
    return None


def _imported_again(value, kept):
    pickled = pickle.dumps(value)
    for name in sorted(sys.modules.keys() - kept, reverse=True):
        if name.startswith(("payonce.", "tests.")):
            parent, _, child = name.rpartition(".")
            del sys.modules[name]
            vars(sys.modules[parent]).pop(child, None)
    return pickle.loads(pickled)


class Measure:
    """A pytest plugin. It stands in for each machine's main test, inside that test's fixtures."""

    def __init__(self, functions, mutants, recordings):
        self.alive, self.executed, self.failures = list(mutants), set(), []
        self._functions, self._recordings = functions, recordings
        self._sound = set()
        self._kept = frozenset(sys.modules)
        with probed(functions) as reached:
            importlib.import_module("payonce.server")
        self._on_import = frozenset(reached)

    def pytest_collectreport(self, report):
        if report.failed:
            self.failures.append(report.longreprtext)

    pytest_runtest_logreport = pytest_collectreport

    def pytest_collection_modifyitems(self, items):
        places = {name: place for place, name in enumerate(SECONDS)}
        items.sort(key=lambda item: places.get(item.path.parent.name, len(places)))

    def pytest_pyfunc_call(self, pyfuncitem):
        test, name = pyfuncitem.function, pyfuncitem.path.parent.name
        store = pyfuncitem.funcargs[test.__code__.co_varnames[0]]

        def record_machine(recorder):
            with recorder.recording(pyfuncitem.module.CAMPAIGN.machine):
                test(store)

        self._judge(name, self._runs(name, record_machine), store)
        if name == "payments":
            self._judge("search", self._runs("search", Recorder.record_searches), None)
        return True

    def _runs(self, name, record):
        kept = self._recordings and self._recordings / f"{name}.pickle"
        if kept and kept.exists():
            return pickle.loads(kept.read_bytes())
        with probed(self._functions) as reached:
            record(recorder := Recorder(self._functions, reached))
        if kept:
            kept.write_bytes(pickle.dumps(recorder.runs))
        return recorder.runs

    def _judge(self, name, runs, store):
        print(f"{name}: {len(runs)} runs of {sum(r.seconds for r in runs):.0f} s", flush=True)
        for run in runs:
            run.statements |= self._on_import
        self.executed.update(*(run.statements for run in runs))
        # Here, so that no child pays for what a first run sets up.
        min(runs, key=lambda run: run.seconds).make(store)
        for mutant in list(self.alive):
            chosen = worth_making(runs, mutant.statement, SECONDS.get(name, SECONDS_ELSEWHERE))
            is_imported = any(function == mutant.function.name for function, _ in self._on_import)
            kept = self._kept if is_imported else None
            if chosen and (failure := first_failure(chosen, store, mutant, kept)):
                run, error = failure
                if (trial := (name, runs.index(run), is_imported)) not in self._sound:
                    assert not first_failure([run], store, None, kept), f"{run} fails by itself"
                    self._sound.add(trial)
                self.alive.remove(mutant)
                print(f"{'caught':9} {mutant}\n{'':12}by {run}: {error}", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.mutation.evidence", description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument(
        "--recordings",
        type=lambda folder: Path(folder).resolve(),
        help="A folder that keeps the recorded runs. Empty it when the code changes.",
    )
    options = parser.parse_args()
    code = targets()
    population = [mutant for function in code for mutant in function.mutants()]
    drawn = random.Random(options.seed).sample(population, options.count)

    # A mutant's errors are expected, and printing one costs more than the run does.
    structlog.configure(processors=[lambda *_: ""], logger_factory=structlog.ReturnLoggerFactory())
    os.chdir(ROOT)
    measure = Measure(code, drawn, options.recordings)
    flags = [*FLAGS.split(), "--capture=no", "-k", "everything_is_reached"]
    if pytest.main([*flags, "tests/stateful"], [measure]):
        print(*measure.failures, "The machines must pass before any edit is made.", sep="\n")
        return 2
    for mutant in measure.alive:
        print(f"{'survived' if mutant.statement in measure.executed else 'unreached':9} {mutant}")
    executed = sum(mutant.statement in measure.executed for mutant in population)
    print(f"Of {len(population)} mutants, {executed} are in a statement that some run executes.")
    print(f"Of the {len(drawn)} drawn, {len(drawn) - len(measure.alive)} were caught.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
