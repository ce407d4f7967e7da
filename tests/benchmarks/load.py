"""One burst of wrk against a server that this process has started."""

import json
import os
import secrets
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from payonce.db.sqlite import connect
from payonce.demo.server import ServerProcess
from tests.support.postgres import run_sql

HERE = Path(__file__).parent
CORES = sorted(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Burst:
    answered: int
    seconds: float
    refused: int
    failed: int
    median_ms: float
    p99_ms: float

    @property
    def served(self):
        return self.answered - self.refused

    @property
    def rate(self):
        return self.served / self.seconds


@contextmanager
def on_cores(*cores, **environ):
    """Processes started meanwhile inherit the cores and the variables."""
    os.sched_setaffinity(0, cores)
    os.environ.update(environ)
    try:
        yield
    finally:
        os.sched_setaffinity(0, CORES)
        for name in environ:
            del os.environ[name]


@contextmanager
def serving(folder, script=None, core=CORES[0], environ=None, **settings):
    program = [sys.executable, HERE / script] if script else None
    with ServerProcess(folder, program=program, **settings) as server:
        with on_cores(core, **environ or {}):
            server.start()
        yield server


def read(server, sql):
    """From the server's own database, or from its sandbox's books."""
    if url := server.settings.get("database_url"):
        return run_sql(url, sql)
    name = "payonce-sandbox.db" if "sandbox" in sql else "payonce.db"
    with closing(connect(server.folder / name)) as database:
        return database.execute(sql).fetchall()


@contextmanager
def never_idle():
    """Keeps wrk's core awake, at a priority that takes nothing from anything else.

    On a virtual machine, waking a halted core costs the sender as much as a bare request does. That
    would halve the baseline, and so flatter every ratio.
    """
    with (
        on_cores(CORES[-1]),
        subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner,
    ):
        os.sched_setscheduler(spinner.pid, os.SCHED_IDLE, os.sched_param(0))
        os.sched_setaffinity(0, CORES)
        try:
            yield
        finally:
            spinner.kill()


def start_wrk(server, kind, seconds, connections=64, name=None):
    authorization = server.client.headers.get("Authorization", "none")
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s"]
    command += ["-s", HERE / "requests.lua", server.url, "--", kind, authorization]
    with on_cores(CORES[-1]):
        return subprocess.Popen([*command, name or secrets.token_hex(4)], stdout=subprocess.PIPE)


def finish_wrk(process):
    burst = Burst(**json.loads(process.communicate()[0].splitlines()[-1]))
    assert burst.served, burst
    assert not burst.failed, burst
    return burst


def wrk(*arguments, **options):
    return finish_wrk(start_wrk(*arguments, **options))
