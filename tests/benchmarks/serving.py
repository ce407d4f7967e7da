"""`make bench`: real servers on loopback under wrk, as ratios measured in one run.

The server has one core and wrk another. Each figure is the median of three bursts, on the default
configuration. After each burst of new payments, every one that was counted must be in the database.
"""

import argparse
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median

import psutil

from payonce.demo.server import wait_until
from tests.benchmarks.deliveries import with_an_endpoint
from tests.benchmarks.filling import fill
from tests.benchmarks.load import CORES, HERE, finish_wrk, never_idle, read, serving, start_wrk, wrk
from tests.support.postgres import Cluster

PAID = "SELECT count(*) FROM payments WHERE state = 'succeeded'"
OWED_WEBHOOKS = "SELECT count(*) FROM sandbox_dossiers WHERE due_at IS NOT NULL"
IDLE_PERCENT = 10


class Bench:
    def __init__(self, scratch, seconds):
        self._scratch, self.seconds = scratch, seconds

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def paying(self, servers, connections=64, bursts=None):
        """A function that loads all the servers at once with new payments, and gives the rate."""

        def measure():
            before = count(servers[0], PAID)
            running = [start_wrk(server, "new", self.seconds, connections) for server in servers]
            done = [finish_wrk(process) for process in running]
            assert count(servers[0], PAID) - before >= sum(burst.served for burst in done)
            # So that no burst pays for the webhooks of the one before it.
            assert wait_until(lambda: not count(servers[0], OWED_WEBHOOKS))
            if bursts is not None:
                bursts.extend(done)
            return sum(burst.rate for burst in done)

        return measure

    @contextmanager
    def on_sqlite(self, connections=64, bursts=None, folder=None, authorization=None, **options):
        folder = folder or self.folder()
        with serving(folder, **options) as server:
            if authorization:
                server.client.headers["Authorization"] = authorization
            yield self.paying([server], connections, bursts)

    @contextmanager
    def on_postgres(self, instances):
        with ExitStack() as stack:
            url = stack.enter_context(closing(Cluster(durable=True))).url
            servers = [
                stack.enter_context(serving(self.folder(), core=core, database_url=url))
                for core in (CORES[0], CORES[-1])[:instances]
            ]
            servers[-1].client.headers.update(servers[0].client.headers)
            yield self.paying(servers, 64 // instances)

    def asking(self, server, kind):
        return lambda: wrk(server, kind, self.seconds, name="once").rate


def count(server, sql):
    return read(server, sql)[0][0]


def show(name, figure, target, detail, *, at_most=False):
    goal = verdict = ""
    if target is not None:
        goal = f"{'at most' if at_most else 'at least'} {target:g}"
        verdict = "met" if (figure <= target if at_most else figure >= target) else "MISSED"
    print(f"{name:<36}{figure:>7.2f}  {goal:<14}{verdict:<8}{detail}", flush=True)


def compare(name, measure, reference, target=None):
    """Turn and turn about, since a shared machine's speed drifts from one minute to the next."""
    rounds = [(reference(), measure()) for _ in range(3)]
    theirs, ours = sorted(rounds, key=lambda pair: pair[1] / pair[0])[1]
    show(name, ours / theirs, target, f"{ours:.0f}/s against {theirs:.0f}/s")


def against_the_baseline(bench):
    with serving(bench.folder(), "baseline.py") as bare:
        baseline, bursts = bench.asking(bare, "new"), []
        with bench.on_sqlite(bursts=bursts) as new:
            compare("New payments, of the baseline", new, baseline)
        tail = median(burst.p99_ms / burst.median_ms for burst in bursts)
        typical = f"median {median(burst.median_ms for burst in bursts):.0f} ms"
        show("  their p99, in medians", tail, 3, typical, at_most=True)
        with bench.on_sqlite(sandbox_webhooks="off") as new:
            compare("  with webhooks off", new, baseline, 0.17)
        with serving(bench.folder()) as server:
            body = {"amount": 1000, "currency": "USD", "customer_id": "once"}
            paid = server.client.post("/payments", json=body, headers={"Idempotency-Key": "once"})
            for name, kind in (("Replays", "replay"), ("Reads", f"/payments/{paid.json()['id']}")):
                compare(f"{name}, of the baseline", bench.asking(server, kind), baseline, 0.4)
        for name, instances in (("PostgreSQL, of the baseline", 1), ("  with two instances", 2)):
            with bench.on_postgres(instances) as new:
                compare(name, new, baseline, 0.08)


def profile(bench):
    folder = bench.folder()
    with serving(folder, "profiled.py") as server:
        server.process.send_signal(signal.SIGUSR1)
        served = wrk(server, "new", 3 * bench.seconds).served
        assert wait_until(lambda: not count(server, OWED_WEBHOOKS))
        server.stop()
    parts = json.loads((folder / "profile.json").read_text())
    total = sum(seconds for _, seconds in parts)
    print(f"A new payment takes {1e6 * total / served:.0f} µs of processor time")
    for name, seconds in parts:
        print(f"  {name:<56}{seconds / total:>5.0%}", flush=True)


def when_slowed(bench):
    shim = bench.folder() / "slow_disk.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", shim, HERE / "slow_disk.c"], check=True)
    with bench.on_sqlite() as usual, bench.on_sqlite(500, script="slow_provider.py") as new:
        compare("A 300 ms provider, of the ceiling", new, lambda: min(usual(), 500 / 0.3), 0.8)
    with bench.on_sqlite() as usual, bench.on_sqlite(environ={"LD_PRELOAD": str(shim)}) as new:
        compare("2 ms more a flush, of without", new, usual, 0.6)


def when_full(bench, stored):
    full = bench.folder()
    key = fill(full, stored)
    with serving(full) as server:
        # It first sums what was copied in, which would slow the reference on the same core.
        while psutil.Process(server.process.pid).cpu_percent(interval=3) > IDLE_PERCENT:
            pass
        server.stop()
    os.sync()
    with bench.on_sqlite() as usual, bench.on_sqlite(folder=full, authorization=key) as new:
        compare(f"{stored:,} stored, of empty", new, usual, 0.85)
    shutil.rmtree(full)


def overload(bench):
    bursts = []
    with bench.on_sqlite(2000, bursts) as new:
        rate = median(new() for _ in range(3))
    middle = sorted(bursts, key=lambda burst: burst.p99_ms)[1]
    print(
        f"Overload, 2,000 connections: {rate:.0f}/s served and none lost; "
        f"{middle.refused / middle.seconds:.0f}/s refused with Retry-After; "
        f"median {middle.median_ms:.0f} ms, p99 {middle.p99_ms:.0f} ms",
        flush=True,
    )


def memory(bench, minutes):
    folder = bench.folder()
    with serving(folder) as server:
        load, sizes = start_wrk(server, "new", round(60 * minutes)), []
        while load.poll() is None:
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            sizes.append(int(re.search(r"VmRSS:\s*(\d+)", status)[1]) * 1024 / 1e6)
            time.sleep(1)
        burst = finish_wrk(load)
        assert count(server, PAID) >= burst.served
    fifth = len(sizes) // 5
    early, late = median(sizes[fifth : 2 * fifth]), median(sizes[-fifth:])
    detail = f"{early:.0f} MB early, {late:.0f} MB late; {burst.served:,} payments"
    show(f"Most MB in {minutes:g} minutes", max(sizes), 200, detail, at_most=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="all of them, unless some are named")
    parser.add_argument("--seconds", type=int, default=5, help="of each burst")
    parser.add_argument("--stored", type=int, default=1_000_000)
    parser.add_argument("--minutes", type=float, default=10, help="of load, for memory")
    options = parser.parse_args()
    if missing := [tool for tool in ("wrk", "cc") if not shutil.which(tool)]:
        sys.exit(f"The benchmark needs {' and '.join(missing)} on the PATH.")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 8192), most_files))
    with tempfile.TemporaryDirectory(prefix="payonce-bench-") as scratch, never_idle():
        bench = Bench(scratch, options.seconds)
        parts = {
            "baseline": lambda: against_the_baseline(bench),
            "profile": lambda: profile(bench),
            "deliveries": lambda: with_an_endpoint(bench),
            "slowed": lambda: when_slowed(bench),
            "full": lambda: when_full(bench, options.stored),
            "overload": lambda: overload(bench),
            "memory": lambda: memory(bench, options.minutes),
        }
        if unknown := set(options.parts) - set(parts):
            parser.error(f"there is no part {unknown.pop()}; choose from {', '.join(parts)}")
        for name in options.parts or parts:
            parts[name]()


if __name__ == "__main__":
    main()
