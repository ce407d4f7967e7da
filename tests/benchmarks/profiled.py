"""`payonce`, sampling its own stack. SIGUSR1 starts that; at exit it writes `profile.json`.

Each sample is weighed by the processor time that has passed since the last. A profiler outside
the process sees Python mostly where it lets go of its lock, and so blames SQLite for too much.
"""

import atexit
import json
import signal
import time
from collections import Counter
from pathlib import Path
from traceback import walk_stack

from payonce.cli import main

INTERVAL_SECONDS = 0.0007
FLUSHES = "SQLite: writing and flushing the log, on its thread"
# A sample belongs to the innermost frame that is in one of these files.
PARTS = {
    "SQLite: statements and reads": ("payonce/db/",),
    "The model, with its machine": ("payonce_model/",),
    "The adapter, or the sandbox": ("payonce/providers/",),
    "Stripe's SDK, and aiohttp": ("/site-packages/stripe/", "/aiohttp/"),
    "Rows and views": (
        *("kernel/commit.py", "kernel/journal.py", "kernel/stores.py"),
        *("/schemas.py", "payonce/indexing.py"),
    ),
    "The kernel": ("payonce/kernel/", "payonce/background.py"),
    "Authentication, parsing, the log and metrics": ("payonce/web/",),
    "uvicorn, Litestar and the event loop": ("/uvicorn/", "/litestar/"),
}


class Sampler:
    def __init__(self):
        self._stacks = Counter()

    def start(self, *_):
        self._began_at = time.process_time() - time.thread_time()
        self._sampled_at = time.thread_time()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGALRM, self._sample)
        signal.siginterrupt(signal.SIGALRM, False)
        signal.setitimer(signal.ITIMER_REAL, INTERVAL_SECONDS, INTERVAL_SECONDS)
        atexit.register(self._write)

    def _sample(self, _, innermost):
        seconds = time.thread_time() - self._sampled_at
        self._stacks[tuple(f.f_code.co_filename for f, _ in walk_stack(innermost))] += seconds
        self._sampled_at = time.thread_time()

    def _write(self):
        signal.setitimer(signal.ITIMER_REAL, 0)
        seconds = Counter({FLUSHES: time.process_time() - time.thread_time() - self._began_at})
        for files, weight in self._stacks.items():
            if part := next(filter(None, map(_part_of, files)), None):
                seconds[part] += weight
        Path("profile.json").write_text(json.dumps(seconds.most_common()))


def _part_of(file):
    return next((part for part, marks in PARTS.items() if any(m in file for m in marks)), None)


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, Sampler().start)
    main()
