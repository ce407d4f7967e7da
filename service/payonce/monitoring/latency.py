"""The histogram of request latency, added up over an instance's workers.

Each worker counts in memory, and copies each count that changes to a file of its own, which the
others read. prometheus_client's multiprocess mode maps such files into memory, and there a full
disk kills the process with SIGBUS. An ordinary write only fails, and the next one makes up for it.
"""

import os
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from struct import Struct
from tempfile import TemporaryDirectory
from typing import BinaryIO
from uuid import uuid4

from prometheus_client.core import HistogramMetricFamily
from prometheus_client.utils import floatToGoString

# `serve` sets this for its workers.
SHARED_FOLDER = "_PAYONCE_METRICS_FOLDER"
LABELS = ("merchant", "method", "route", "status")
BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, float("inf"))
# Room that a worker takes as it starts, so that it goes on sharing when the disk fills.
RESERVED_SERIES = 1024

# One series: its labels with spaces between them, a count for each bucket, and the sum.
_RECORD = Struct(f"256s{len(BUCKETS) + 1}d")


@contextmanager
def shared_between_workers() -> Iterator[None]:
    """With no room for the folder, each worker shows only its own requests."""
    try:
        folder = TemporaryDirectory(prefix="payonce-metrics-", ignore_cleanup_errors=True)
    except OSError:
        yield
        return
    with folder as os.environ[SHARED_FOLDER]:
        yield


class Latency:
    def __init__(self, folder: str | None) -> None:
        self._series: dict[bytes, tuple[int, list[float]]] = {}
        self._path = Path(folder, uuid4().hex) if folder else None
        self._file: BinaryIO | None = None
        self._write(0, bytes(RESERVED_SERIES * _RECORD.size))

    def observe(
        self, merchant_id: str, method: str, route: str, status: int, seconds: float
    ) -> None:
        labels = f"{merchant_id} {method} {route} {status}".encode()
        if labels not in self._series:
            self._series[labels] = len(self._series) * _RECORD.size, [0.0] * (len(BUCKETS) + 1)
        offset, figures = self._series[labels]
        figures[bisect_left(BUCKETS, seconds)] += 1
        figures[-1] += seconds
        self._write(offset, _RECORD.pack(labels, *figures))

    def histogram(self, merchant_id: str) -> HistogramMetricFamily:
        totals = {labels: figures for labels, (_, figures) in self._series.items()}
        for labels, figures in self._of_other_workers():
            known = totals.get(labels, [0.0] * len(figures))
            totals[labels] = [*map(sum, zip(known, figures, strict=True))]
        help_text = "From a request's arrival to its response."
        family = HistogramMetricFamily("payonce_request_seconds", help_text, labels=LABELS)
        for labels, (*counts, seconds) in sorted(totals.items()):
            if labels.startswith(f"{merchant_id} ".encode()):
                buckets = zip(map(floatToGoString, BUCKETS), accumulate(counts), strict=True)
                family.add_metric(labels.decode().split(), list(buckets), seconds)
        return family

    def _write(self, offset: int, content: bytes) -> None:
        if self._path:
            with suppress(OSError):
                self._file = self._file or self._path.open("wb", buffering=0)
                self._file.seek(offset)
                self._file.write(content)

    def _of_other_workers(self) -> Iterator[tuple[bytes, list[float]]]:
        """Workers that have died are among them, so that no count ever falls."""
        for path in set(self._path.parent.glob("*")) - {self._path} if self._path else ():
            content = path.read_bytes()
            # A full disk can cut the last record short.
            whole = content[: len(content) - len(content) % _RECORD.size]
            for labels, *figures in _RECORD.iter_unpack(whole):
                if labels[0]:
                    yield labels.rstrip(b"\0"), figures
