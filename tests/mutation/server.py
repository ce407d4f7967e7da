"""A pytest plugin that imports and collects once, then forks for each mutant."""

import gc
import json
import os
import re
import shutil
import signal
import time
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

from tests.mutation.mutants import digest, functions
from tests.mutation.reach import place_of, probed

FAILED = 1
DEAD = ("killed", "hung")


class Journal(dict):
    """A dictionary that outlives the run, even one that is interrupted."""

    def __init__(self, path):
        self.path = path
        super().__init__(map(json.loads, path.read_text().splitlines() if path.exists() else []))

    def put(self, key, value):
        self[key] = value
        with self.path.open("a") as file:
            file.write(json.dumps([key, value]) + "\n")


class Server:
    def __init__(self, options, scratch):
        self.options, self.scratch = options, scratch
        self.ends_at = time.monotonic() + options.minutes * 60
        # Any edit of the code or of a helper may change which tests pass, and what they reach.
        code = sorted(file for file in Path().rglob("*.py") if not file.match("test_*"))
        self.tests = Journal(options.state / f"{digest(''.join(map(Path.read_text, code)))}.jsonl")
        self.results = Journal(options.state / "mutants.jsonl")
        self.kills = Counter()
        self.forked = self.passing = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call):
        if call.excinfo:
            if self.forked:
                os._exit(FAILED)
            self.passing = False

    def pytest_runtestloop(self, session):
        version = cache(lambda path: digest(path.read_text()))
        self.items = {f"{item.nodeid}@{version(item.path)}": item for item in session.items}
        model = list(functions(session.config.rootpath / "model/payonce_model"))
        chosen = [function for function in model if re.search(self.options.only, function.name)]
        mutants = [mutant for function in chosen for mutant in function.mutants()]
        mutants.sort(key=lambda mutant: digest(f"{self.options.seed}{mutant.id}"))
        self.record(model)
        gc.freeze()
        for mutant in mutants:
            if time.monotonic() > self.ends_at:
                break
            self.judge(mutant)
        outcomes = Counter(self.results.get(m.id, {}).get("outcome", "not run") for m in mutants)
        print(f"\n{len(mutants)} mutants: {dict(outcomes)}")
        return True

    def run(self, test):
        item = self.items[test]
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)

    def record(self, model):
        """Run each new test on the true model. One that fails there is never used."""
        with probed(model) as reached:
            for test in self.items:
                if test not in self.tests and time.monotonic() < self.ends_at:
                    reached.clear()
                    self.passing, began = True, time.process_time()
                    self.run(test)
                    if not self.passing:
                        print(f"left out  {test}", flush=True)
                    reach = dict.fromkeys(reached, True) if self.passing else {}
                    self.tests.put(test, {"seconds": time.process_time() - began, "reach": reach})

    def judge(self, mutant):
        before = self.results.get(mutant.id, {"passed": []})
        if before.get("by") in self.items and self.tests[before["by"]]["reach"]:
            self.kills[mutant.function.name, before["by"]] += 1
            return
        place = place_of(mutant.function, mutant.line)
        reaching = [test for test in self.items if place in self.tests[test]["reach"]]
        known = set(before["passed"])
        untried = [test for test in reaching if digest(test) not in known]
        chosen = self.choose(mutant, untried, before.get("by", ""))
        status, passed = self.fork(mutant, chosen) if chosen else (0, 0)
        result = {"edit": str(mutant), "passed": [*known, *map(digest, chosen[:passed])]}
        if status:
            result |= {"outcome": "killed" if status == FAILED else "hung", "by": chosen[passed]}
            self.kills[mutant.function.name, chosen[passed]] += 1
        elif len(chosen) < len(untried):
            result["outcome"] = "capped"
        else:
            result["outcome"] = "survived" if reaching else "unreached"
        self.results.put(mutant.id, result)
        if result["outcome"] not in DEAD:
            print(f"{result['outcome']:9} {mutant}", flush=True)

    def choose(self, mutant, tests, last_killer):
        """As many as fit in the cap: first the cheap, and those that have killed nearby."""
        name = mutant.function.name

        def price(test):
            if test.rpartition("@")[0] == last_killer.rpartition("@")[0]:
                return 0
            return self.tests[test]["seconds"] / (1 + 5 * self.kills[name, test])

        chosen, seconds = [], 0
        for test in sorted(tests, key=price):
            seconds += self.tests[test]["seconds"]
            if seconds > self.options.cap:
                break
            chosen.append(test)
        return chosen

    def fork(self, mutant, tests):
        """How the child ended, and how many of the tests had passed by then."""
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            try:
                self.forked = True
                mutant.apply()
                for test in tests:
                    # In processor time, so that a busy machine kills no mutant.
                    signal.setitimer(signal.ITIMER_PROF, 1 + 5 * self.tests[test]["seconds"])
                    self.run(test)
                    os.write(writer, b".")
                os._exit(0)
            finally:
                os._exit(os.EX_SOFTWARE)
        os.close(writer)
        with os.fdopen(reader, "rb") as progress:
            passed = len(progress.read())
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, FAILED, -signal.SIGPROF), f"the runner broke on {mutant}"
        for folder in self.scratch.glob("*"):
            shutil.rmtree(folder, ignore_errors=True)
        return status, passed
