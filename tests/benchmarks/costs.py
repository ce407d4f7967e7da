"""What each job costs the server in processor time, in requests to a bare Litestar route.

A job's cost includes the background work that it causes: the clock stops only when the server has
nothing left to do. The load comes from this process, over 16 connections.
"""

import argparse
import asyncio
import json
import secrets
import signal
import tempfile
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median

import psutil

from tests.benchmarks.jobs import CONNECTIONS, JOBS, Merchant
from tests.benchmarks.load import read, serving, wrk
from tests.support.postgres import Cluster

ROUNDS = 3
PAID = "SELECT count(*) FROM payments WHERE state = 'succeeded'"


def seconds_used(server):
    times = psutil.Process(server.process.pid).cpu_times()
    return times.user + times.system


def bare_request(bare):
    before = seconds_used(bare)
    served = wrk(bare, "new", 1, CONNECTIONS).served
    return (seconds_used(bare) - before) / served


@contextmanager
def deployed(job, folder, database, script):
    with ExitStack() as stack:
        settings = {"risk_max_attempts": "0", **job.settings}
        if database == "postgresql":
            settings["database_url"] = stack.enter_context(closing(Cluster(durable=True))).url
        provider = job.provider and stack.enter_context(job.provider())
        if provider:
            provider.server.keeps_alive = True
            settings |= provider.settings
        yield stack.enter_context(serving(folder, script, **settings)), provider


async def check_exchanges(job, merchant, count):
    """The target rests on these counts. Rounding leaves out the few calls of a server's start."""
    counted = round(len(merchant.provider.calls) / count), merchant.webhooks_sent / count
    assert counted == job.exchanges, Counter(call.name for call in merchant.provider.calls)
    assert (await asyncio.to_thread(read, merchant.server, PAID))[0][0] == count


async def measure(job, server, provider, bare, times, *, profiles):
    """The median round's seconds for one job, and for one bare request."""
    async with Merchant(server, provider) as merchant:
        given = await job.prepare(merchant, (ROUNDS + 1) * times)
        rounds = []
        # The first round warms the server up.
        for number in range(ROUNDS + 1):
            if profiles and number == 1:
                server.process.send_signal(signal.SIGUSR1)
            reference, before = bare_request(bare), seconds_used(server)
            await merchant.repeat(job.run, given[number * times :][:times])
            await merchant.until_idle()
            rounds.append(((seconds_used(server) - before) / times, reference))
        if job.exchanges:
            await check_exchanges(job, merchant, (ROUNDS + 1) * times)
    middle = median(cost / reference for cost, reference in rounds[1:])
    return next(each for each in rounds[1:] if each[0] / each[1] == middle)


def show_profile(folder):
    parts = json.loads((folder / "profile.json").read_text())
    total = sum(seconds for _, seconds in parts)
    for name, seconds in parts:
        print(f"    {name:<56}{seconds / total:>5.0%}", flush=True)


def run(scratch, names=(), databases=("sqlite", "postgresql"), scale=1.0, *, profiles=False):
    def new_folder():
        return Path(tempfile.mkdtemp(dir=scratch, prefix=secrets.token_hex(2)))

    with serving(new_folder(), "baseline.py") as bare:
        for job in (job for job in JOBS if not names or job.name in names):
            for database in databases:
                folder, script = new_folder(), "profiled.py" if profiles else None
                with deployed(job, folder, database, script) as (server, provider):
                    times = round(job.times * scale)
                    work = measure(job, server, provider, bare, times, profiles=profiles)
                    cost, reference = asyncio.run(work)
                    server.stop()
                ratio = cost / reference
                verdict = ""
                if job.target and database == "sqlite":
                    verdict = f"{'met' if ratio <= job.target else 'MISSED'}: {job.target:.3g}"
                figures = f"{ratio:>6.1f}  {1e6 * cost:>6.0f} µs against {1e6 * reference:.0f}"
                print(f"{job.title:<52}{database:<11}{figures}  {verdict}", flush=True)
                if profiles:
                    show_profile(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=", ".join(job.name for job in JOBS))
    parser.add_argument("--database", choices=["sqlite", "postgresql"], help="both by default")
    parser.add_argument("--scale", type=float, default=1, help="of each job's count")
    parser.add_argument("--profile", action="store_true", help="which slows the server")
    parser.add_argument("--keep", help="a folder in which to leave the servers' files")
    options = parser.parse_args()
    databases = [options.database] if options.database else ["sqlite", "postgresql"]
    with tempfile.TemporaryDirectory(prefix="payonce-bench-") as scratch:
        run(
            options.keep or scratch,
            options.jobs,
            databases,
            options.scale,
            profiles=options.profile,
        )


if __name__ == "__main__":
    main()
