"""A pytest plugin that imports and collects once, then forks for each mutant."""

import gc
import os
import signal
import sys
import time
import traceback
from collections import Counter, defaultdict

import pytest

from tests.mutation.reach import probed
from tests.mutation.verdict import Fate

FATES = {0: Fate.SURVIVED, 1: Fate.KILLED, -signal.SIGPROF: Fate.HUNG}


def _run(test):
    test.ihook.pytest_runtest_protocol(item=test, nextitem=None)


class Runner:
    def __init__(self, functions):
        self.functions = functions
        self.fates = {}
        # Of the true model.
        self.failures = []
        self._seconds, self._reaching, self._kills = {}, defaultdict(list), Counter()
        self._is_child = False

    def pytest_collectreport(self, report):
        if report.failed:
            self.failures.append(report.longreprtext)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item, call):
        if call.excinfo:
            if self._is_child:
                os._exit(1)
            self.failures.append(f"{item.nodeid}: {call.excinfo.exconly()}")

    def pytest_runtestloop(self, session):
        self._record(session.items)
        if not self.failures:
            mutants = [mutant for function in self.functions for mutant in function.mutants()]
            gc.freeze()  # or each child would copy the heap as it collected
            for count, mutant in enumerate(mutants):
                if count % 250 == 0:
                    print(f"{count} of {len(mutants)}", file=sys.stderr, flush=True)
                self.fates[mutant] = self._judge(mutant)
        return True

    def _record(self, tests):
        """What each test costs on the true model, and which statements it executes."""
        with probed(self.functions) as reached:
            for test in tests:
                reached.clear()
                began = time.process_time()
                _run(test)
                self._seconds[test] = time.process_time() - began
                for place in reached:
                    self._reaching[place].append(test)

    def _judge(self, mutant):
        function = mutant.function.name
        # First the cheap tests, and those that have killed nearby. Order changes only the cost.
        tests = sorted(
            self._reaching[function, mutant.line],
            key=lambda test: self._seconds[test] / (1 + 20 * self._kills[function, test]),
        )
        if not tests:
            return Fate.UNREACHED
        fate, passed = self._fork(mutant, tests)
        if fate is Fate.KILLED:
            self._kills[function, tests[passed]] += 1
        return fate

    def _fork(self, mutant, tests):
        """How the child ended, and how many of the tests had passed by then."""
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            self._try(mutant, tests, writer)
        os.close(writer)
        with os.fdopen(reader, "rb") as progress:
            passed = len(progress.read())
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status not in FATES:
            sys.exit(f"The runner broke, with status {status}, on {mutant}")
        return FATES[status], passed

    def _try(self, mutant, tests, progress):
        try:
            self._is_child = True
            mutant.apply()
            for test in tests:
                # In processor time, so that a busy machine kills no mutant.
                signal.setitimer(signal.ITIMER_PROF, 1 + 5 * self._seconds[test])
                _run(test)
                os.write(progress, b".")
            os._exit(0)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(os.EX_SOFTWARE)
