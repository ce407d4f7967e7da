"""`payonce`, but a migration stops after each small batch until it is sent a line."""

import sys

from payonce.cli import main
from payonce.db import sqlite_setup
from payonce.db.migrations import batches


class SteppingLog:
    def __init__(self, log):
        self._log = log

    def info(self, event, **fields):
        self._log.info(event, **fields)
        sys.stdin.readline()


if __name__ == "__main__":
    batches.BATCH_ROWS, batches.REPORT_SECONDS, sqlite_setup.PROGRESS_STEPS = 7, 0, 10
    batches.log = SteppingLog(batches.log)
    main()
