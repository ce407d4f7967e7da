"""A table in an XLSX workbook: the sheet that has a known header.

A few kilobytes of workbook can stand for gigabytes of cells, and the library holds a whole sheet
in memory. So a child process with limits writes the rows to a temporary file, which is then read
as a stream.
"""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Generator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import BinaryIO

import msgspec
import psutil

from payonce.settlement.readers import workbook_process
from payonce.settlement.readers.files import MAX_FILE_BYTES, Malformed
from payonce.settlement.readers.table import (
    MAX_HEADER_LINE,
    HeaderSearch,
    Layout,
    Row,
    Style,
    Table,
)
from payonce.settlement.readers.workbook_process import (
    MAX_MEMORY_BYTES,
    MAX_PARTS,
    MAX_UNPACKED_BYTES,
)

MAX_PROCESSOR_SECONDS = 120
MAX_ROW_BYTES = 400_000

_WATCH_SECONDS = 0.01
_CAUSES = {
    workbook_process.DAMAGED: "the file is damaged, locked or not an XLSX workbook",
    workbook_process.UNPACKS_TOO_LARGE: (
        f"the workbook unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB or {MAX_PARTS} parts"
    ),
}
_decode_row = msgspec.json.Decoder(list[str]).decode
# Memory belongs to the whole process, whichever request wants it.
_one_at_a_time = threading.Lock()


class Workbook:
    """The rows of every sheet, in a temporary file that lasts as long as this object."""

    def __init__(self, content: BinaryIO) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        with _one_at_a_time, TemporaryDirectory() as folder:
            path = Path(folder, "workbook.xlsx")
            with path.open("wb") as copy:
                shutil.copyfileobj(content, copy)
            _unpack(path, self._file)
        self._sheet_starts = self._find_sheets()

    def open_table(self, layouts: Sequence[Layout], style: Style) -> Table:
        search, found = HeaderSearch(layouts), None
        for start in self._sheet_starts:
            rows = self._rows(start)
            headers = (search.match(*row) for row in islice(rows, MAX_HEADER_LINE))
            if header := next(filter(None, headers), None):
                if found:
                    cause = "two sheets hold a report; save each as its own file"
                    raise Malformed(cause, header.line)
                again = partial(self._rows, start, header.line)
                # A number in a cell has a point, however a spreadsheet shows it.
                found = Table(
                    header, rows, again, self._file.tell, style._replace(decimal_mark=None)
                )
        if found is None:
            raise search.failure()
        return found

    def _find_sheets(self) -> list[int]:
        self._file.seek(0)
        starts, number = [0], 0
        while line := self._file.readline(MAX_ROW_BYTES):
            number += 1
            if line == b"\n":
                starts.append(self._file.tell())
                number = 0
            elif not line.endswith(b"\n"):
                raise _refusal(f"the row is over {MAX_ROW_BYTES} bytes long", number)
            if len(starts) > MAX_PARTS:
                raise _refusal(f"the workbook has {MAX_PARTS} sheets or more")
        return starts[:-1]

    def _rows(self, position: int, skipped: int = 0) -> Generator[Row, None, None]:
        for number in count(1):
            self._file.seek(position)  # a search of the same file may have moved it
            if (line := self._file.readline()) == b"\n":
                return
            position += len(line)
            if number > skipped:
                yield number, _decode_row(line)


def _unpack(path: Path, output: BinaryIO) -> None:
    command = [sys.executable, "-P", workbook_process.__file__, str(path)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=quiet, stdout=output, stderr=quiet) as child:
        try:
            _watch(child, output)
        finally:
            child.kill()
    if child.returncode in (workbook_process.CANNOT_RUN, -signal.SIGTERM):
        raise OSError("the process that unpacks workbooks was stopped, or could not write")
    if child.returncode:
        # Out of memory, the child may exit, abort, or be killed by the system.
        raise _refusal(_CAUSES.get(child.returncode) or _too_much_memory())


def _watch(child: "subprocess.Popen[bytes]", output: BinaryIO) -> None:
    """Returns when the child has ended, and raises as soon as it is past a limit."""
    with suppress(psutil.NoSuchProcess):
        watched = psutil.Process(child.pid)
        while child.poll() is None:
            # On Windows, the interpreter of a virtual environment runs the real one as its child.
            parts = [watched, *watched.children()] if sys.platform == "win32" else [watched]
            if sum(part.memory_info().rss for part in parts) > MAX_MEMORY_BYTES:
                raise _refusal(_too_much_memory())
            if sum(sum(part.cpu_times()[:2]) for part in parts) > MAX_PROCESSOR_SECONDS:
                raise _refusal(f"the workbook takes over {MAX_PROCESSOR_SECONDS} seconds to read")
            if os.fstat(output.fileno()).st_size > MAX_FILE_BYTES:
                raise _refusal(f"the workbook holds over {MAX_FILE_BYTES >> 20} MiB of text")
            time.sleep(_WATCH_SECONDS)
    child.wait()


def _too_much_memory() -> str:
    return f"the workbook needs over {MAX_MEMORY_BYTES >> 20} MiB of memory"


def _refusal(cause: str, line: int = 1) -> Malformed:
    return Malformed(f"{cause}; download the report as CSV", line)
