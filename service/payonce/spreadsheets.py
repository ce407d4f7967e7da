"""CSV in which users' text stays text when a spreadsheet opens it."""

import csv
import re
from collections import UserString
from collections.abc import Iterable, Sequence
from datetime import datetime
from io import StringIO

# What begins a formula, or would be read as a number or a date and lose its zeros.
_NOT_LEFT_ALONE = re.compile(r"\s*[=+\-@'\d\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")


class Verbatim(UserString):
    """Text that cannot be a formula, and that a program must read unchanged: an amount, say."""


def csv_lines(rows: Iterable[Sequence[object]]) -> str:
    text = StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return f"'{value}" if isinstance(value, str) and _NOT_LEFT_ALONE.match(value) else value
