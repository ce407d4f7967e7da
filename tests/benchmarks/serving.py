"""`make bench`: real servers on loopback under wrk, as ratios measured in one run.

The server has one core and wrk another. Each figure is the median of three bursts, on the default
configuration. After each burst of new payments, every one that was counted must be in the database.
"""

import argparse
import re
import resource
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from payonce.demo.server import wait_until
from tests.benchmarks.filling import fill
from tests.benchmarks.load import CORES, HERE, finish_wrk, serving, start_wrk, wrk
from tests.support.postgres import Cluster, run_sql

PAID = "SELECT count(*) FROM payments WHERE state = 'succeeded'"
OWED_WEBHOOKS = "SELECT count(*) FROM sandbox_dossiers WHERE due_at IS NOT NULL"


class Bench:
    def __init__(self, scratch, seconds):
        self._scratch, self.seconds = scratch, seconds

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def pay(self, servers, count, connections=64):
        """Three rounds on all the servers at once: the median rate, and the bursts."""
        rates, bursts = [], []
        for _ in range(3):
            before = count(PAID)
            running = [start_wrk(server, "new", self.seconds, connections) for server in servers]
            round_of = [finish_wrk(process) for process in running]
            assert count(PAID) - before >= sum(burst.served for burst in round_of)
            # Work that is left for later is part of the cost, so the next round starts clean.
            assert wait_until(lambda: not count(OWED_WEBHOOKS))
            rates.append(sum(burst.rate for burst in round_of))
            bursts += round_of
        return median(rates), bursts

    def on_sqlite(self, connections=64, folder=None, authorization=None, **options):
        folder = folder or self.folder()
        with serving(folder, **options) as server:
            if authorization:
                server.client.headers["Authorization"] = authorization
            return self.pay([server], _counter(folder), connections)

    def on_postgres(self, instances):
        with ExitStack() as stack:
            url = stack.enter_context(closing(Cluster(durable=True))).url
            servers = [
                stack.enter_context(serving(self.folder(), core=core, database_url=url))
                for core in (CORES[0], CORES[-1])[:instances]
            ]
            servers[-1].client.headers.update(servers[0].client.headers)
            return self.pay(servers, lambda sql: run_sql(url, sql)[0][0], 64 // instances)[0]

    def rate(self, server, kind, **options):
        return median(wrk(server, kind, self.seconds, **options).rate for _ in range(3))


def _counter(folder):
    def count(sql):
        name = "payonce-sandbox.db" if "sandbox" in sql else "payonce.db"
        with closing(sqlite3.connect(folder / name)) as database:
            return database.execute(sql).fetchall()[0][0]

    return count


def show(name, figure, target, detail, *, at_most=False):
    is_met = figure <= target if at_most else figure >= target
    goal = f"{'at most' if at_most else 'at least'} {target:g}"
    print(
        f"{name:<36}{figure:>7.2f}  {goal:<14}{'met' if is_met else 'MISSED':<8}{detail}",
        flush=True,
    )


def speed(bench, stored):
    with serving(bench.folder(), "baseline.py") as server:
        baseline = bench.rate(server, "new")
    print(f"The baseline answers {baseline:.0f} a second.")
    new, bursts = bench.on_sqlite()
    show("New payments, of the baseline", new / baseline, 0.25, f"{new:.0f}/s")
    tail = median(burst.p99_ms / burst.median_ms for burst in bursts)
    typical = f"median {median(burst.median_ms for burst in bursts):.0f} ms"
    show("  their p99, in medians", tail, 3, typical, at_most=True)
    with serving(bench.folder()) as server:
        body = {"amount": 1000, "currency": "USD", "customer_id": "once"}
        payment = server.client.post("/payments", json=body, headers={"Idempotency-Key": "once"})
        for name, kind in (("Replays", "replay"), ("Reads", f"/payments/{payment.json()['id']}")):
            rate = bench.rate(server, kind, name="once")
            show(f"{name}, of the baseline", rate / baseline, 0.6, f"{rate:.0f}/s")

    rate, _ = bench.on_sqlite(500, script="slow_provider.py")
    show("A 300 ms provider, of the ceiling", rate / min(new, 500 / 0.3), 0.8, f"{rate:.0f}/s")
    shim = bench.folder() / "slow_disk.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", shim, HERE / "slow_disk.c"], check=True)
    rate, _ = bench.on_sqlite(environ={"LD_PRELOAD": str(shim)})
    show("2 ms more a flush, of without", rate / new, 0.6, f"{rate:.0f}/s")
    one, two = bench.on_postgres(1), bench.on_postgres(2)
    detail = f"{one:.0f}/s; two instances {two / baseline:.2f}, {two:.0f}/s"
    show("PostgreSQL, of the baseline", one / baseline, 0.08, detail)
    folder = bench.folder()
    rate, _ = bench.on_sqlite(folder=folder, authorization=fill(folder, stored))
    show(f"{stored:,} stored, of empty", rate / new, 0.85, f"{rate:.0f}/s")
    shutil.rmtree(folder)


def overload(bench):
    folder = bench.folder()
    with serving(folder) as server:
        rate, bursts = bench.pay([server], _counter(folder), connections=2000)
    middle = sorted(bursts, key=lambda burst: burst.p99_ms)[1]
    print(
        f"Overload, 2,000 connections: {rate:.0f}/s served and none lost; "
        f"{middle.refused / middle.seconds:.0f}/s refused with Retry-After; "
        f"median {middle.median_ms:.0f} ms, p99 {middle.p99_ms:.0f} ms"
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
        assert _counter(folder)(PAID) >= burst.served
    fifth = len(sizes) // 5
    early, late = median(sizes[fifth : 2 * fifth]), median(sizes[-fifth:])
    detail = f"{early:.0f} MB early, {late:.0f} MB late; {burst.served:,} payments"
    show(f"Most MB in {minutes:g} minutes", max(sizes), 200, detail, at_most=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed", "overload", "memory"])
    parser.add_argument("--seconds", type=int, default=5, help="of each burst")
    parser.add_argument("--stored", type=int, default=1_000_000)
    parser.add_argument("--minutes", type=float, default=10, help="of load, for memory")
    options = parser.parse_args()
    if missing := [tool for tool in ("wrk", "cc") if not shutil.which(tool)]:
        sys.exit(f"The benchmark needs {' and '.join(missing)} on the PATH.")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 8192), most_files))
    with tempfile.TemporaryDirectory(prefix="payonce-bench-") as scratch:
        bench = Bench(scratch, options.seconds)
        parts = {
            "speed": lambda: speed(bench, options.stored),
            "overload": lambda: overload(bench),
            "memory": lambda: memory(bench, options.minutes),
        }
        for name in options.parts:
            parts[name]()


if __name__ == "__main__":
    main()
