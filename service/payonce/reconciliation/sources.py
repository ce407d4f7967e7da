"""A file to read, its limit, and the error that names the line at fault."""

from os import SEEK_END
from typing import BinaryIO, NamedTuple

from payonce.errors import Problem

MAX_FILE_BYTES = 512 << 20


class Source(NamedTuple):
    name: str | None  # an upload has none
    content: BinaryIO


class Malformed(Problem):
    def __init__(
        self, cause: str, line: int, column: str | None = None, file: str | None = None
    ) -> None:
        place = filter(None, [file, f"line {line}", column and f"column {column}"])
        detail = f"In {', '.join(place)}: {cause}. Nothing was imported."
        super().__init__(400, "malformed_settlement", detail, line=line, column=column)
        self.cause, self.line, self.column = cause, line, column


def refuse_oversized(content: BinaryIO) -> None:
    if content.seek(0, SEEK_END) > MAX_FILE_BYTES:
        raise Malformed(f"the file is over the limit of {MAX_FILE_BYTES >> 20} MiB; split it", 1)
    content.seek(0)
