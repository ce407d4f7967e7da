"""One module a format. Each turns a file into settlement lines, or a bank's entries."""

from typing import BinaryIO
from zoneinfo import ZoneInfo

from payonce.reconciliation.readers import plain
from payonce.reconciliation.readers.separated import open_text
from payonce.reconciliation.settlement import Reading


def open_reading(content: BinaryIO, zone: ZoneInfo | None = None) -> Reading:
    return plain.read(open_text(content, [plain.LAYOUT]), zone)
