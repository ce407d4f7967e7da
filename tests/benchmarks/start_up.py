"""The processor time of quick commands, and of the test kit's first server.

python -m tests.benchmarks.start_up
"""

import compileall
import resource
import subprocess
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from payonce.demo.server import PAYONCE, environment
from payonce.testing.fixture import ServerProcess

ROUNDS = 3
LINES = "charge_id,payment_id,amount,currency,status\nch_1,,1000,USD,captured\n"
COMMANDS = ("--help", "inspect lines.csv", "keys list", "report", "audit")


def seconds_of(work):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    times = []
    for _ in range(ROUNDS):
        before = used()
        work()
        times.append(used() - before)
    return median(times)


def run(folder, line):
    arguments = [*PAYONCE, *line.split()]
    done = subprocess.run(arguments, cwd=folder, env=environment({}), capture_output=True)
    assert done.returncode in (0, 1), done.stderr


def first_server():
    with (
        TemporaryDirectory() as folder,
        closing(ServerProcess(Path(folder))) as process,
        process.serving({}),
    ):
        pass


if __name__ == "__main__":
    # As an installer does.
    for package in ("service", "model", "spec"):
        compileall.compile_dir(package, quiet=1)
    with TemporaryDirectory() as folder:
        Path(folder, "lines.csv").write_text(LINES)
        run(folder, "keys create")
        for line in COMMANDS:
            print(f"{seconds_of(partial(run, folder, line)):5.2f} s  payonce {line}")
    print(f"{seconds_of(first_server):5.2f} s  the first payonce_server")
