"""Waiting for the instance that holds the database, for as long as it makes progress."""

import time

import structlog

POLL_SECONDS = 0.02
REPORT_SECONDS = 5.0

log = structlog.get_logger()


class Wait:
    def __init__(self, idle_seconds: float) -> None:
        self._idle_seconds = idle_seconds
        self._progress: object = None
        self._began_at = self._progressed_at = self._reported_at = time.monotonic()

    def goes_on(self, progress: object) -> bool:
        """`progress` is anything that changes while the holder works."""
        now = time.monotonic()
        if progress != self._progress:
            self._progress, self._progressed_at = progress, now
        if now - self._reported_at >= REPORT_SECONDS:
            log.info("waiting_for_database", seconds=round(now - self._began_at))
            self._reported_at = now
        return now - self._progressed_at < self._idle_seconds
