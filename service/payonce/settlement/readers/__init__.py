"""Turns a file into settlement lines or bank entries.

`plain`, `stripe`, `adyen`, `camt053` and `books` each read a format. They get their rows from
`table` (CSV) or `workbook` (XLSX), read values with `cells`, and give what `files` defines.
"""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO
from zoneinfo import ZoneInfo

from payonce.settlement.readers import adyen, camt053, plain, stripe
from payonce.settlement.readers.files import (
    Block,
    Quota,
    Reading,
    StatementBalance,
    refuse_oversized,
)
from payonce.settlement.readers.table import open_text
from payonce.settlement.readers.workbook import Workbook

_TABLES = (
    (stripe.REPORT, stripe.read_report),
    (stripe.DASHBOARD, stripe.read_dashboard),
    (adyen.LAYOUT, adyen.read),
    (plain.LAYOUT, plain.read),
)


def open_reading(
    content: BinaryIO, zone: ZoneInfo | None = None, quota: Quota | None = None
) -> Reading:
    """Recognises a seekable file, which stays open. `zone` is for times that state none.

    The file is opened once more when its rows are wanted, so one that waits holds no memory.
    """
    refuse_oversized(content)
    reader = _choose_reader(content, zone, quota or Quota())
    balances: list[StatementBalance] = []

    def blocks() -> Iterator[Block]:
        reading = reader()
        yield from reading.blocks
        balances.extend(reading.balances)

    return reader()._replace(blocks=blocks(), balances=balances)


def _choose_reader(content: BinaryIO, zone: ZoneInfo | None, quota: Quota) -> Callable[[], Reading]:
    start = content.read(256)
    content.seek(0)
    if start.removeprefix(BOM_UTF8).lstrip().startswith(b"<"):
        return partial(camt053.read, content, quota)
    is_workbook = start.startswith(b"PK\x03\x04")
    open_table = Workbook(content).open_table if is_workbook else partial(open_text, content)

    def read_table() -> Reading:
        table = open_table([layout for layout, _ in _TABLES])
        read = next(read for layout, read in _TABLES if layout is table.header.layout)
        reading = read(table, zone)
        return reading._replace(blocks=quota.count_lines(reading.blocks))

    return read_table
