"""One module a format. Each turns a file into settlement lines, or a bank's entries."""

from codecs import BOM_UTF8
from typing import BinaryIO
from zoneinfo import ZoneInfo

from payonce.reconciliation.readers import adyen, camt053, plain, stripe_dashboard, stripe_report
from payonce.reconciliation.readers.separated import open_text
from payonce.reconciliation.readers.workbook import open_workbook
from payonce.reconciliation.settlement import Reading
from payonce.reconciliation.sources import refuse_oversized

_TABLES = (
    (stripe_report.LAYOUT, stripe_report.read),
    (stripe_dashboard.LAYOUT, stripe_dashboard.read),
    (adyen.LAYOUT, adyen.read),
    (plain.LAYOUT, plain.read),
)


def open_reading(content: BinaryIO, zone: ZoneInfo | None = None) -> Reading:
    """Recognises a seekable file, which stays open. `zone` is for times that state none."""
    refuse_oversized(content)
    start = content.read(256)
    content.seek(0)
    if start.removeprefix(BOM_UTF8).lstrip().startswith(b"<"):
        return camt053.read(content)
    open_table = open_workbook if start.startswith(b"PK\x03\x04") else open_text
    table = open_table(content, [layout for layout, _ in _TABLES])
    read = next(read for layout, read in _TABLES if layout is table.header.layout)
    return read(table, zone)
