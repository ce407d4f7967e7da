"""Ids, words and currencies, and the message for a cell that is none of what it should be."""

import re

from payonce.reconciliation.lines import Malformed
from payonce_model.money import EXPONENTS

MAX_ID_CHARACTERS = 255
MAX_QUOTED_CHARACTERS = 40

_SCIENTIFIC = re.compile(r"[0-9](?:[.,][0-9]+)?[Ee]\+[0-9]+|[0-9][.,][0-9]+[Ee][0-9]+")


def unexpected(cell: str, line: int, column: str, expected: str) -> Malformed:
    found = repr(cell[:MAX_QUOTED_CHARACTERS]) if cell else "an empty cell"
    return Malformed(f"expected {expected}, found {found}", line, column)


def identifier(cell: str, line: int, column: str) -> str:
    if not (0 < len(cell) <= MAX_ID_CHARACTERS and cell.isprintable()):
        expected = f"1 to {MAX_ID_CHARACTERS} printable characters in UTF-8"
        raise unexpected(cell, line, column, expected)
    if cell[0] <= "9" and _SCIENTIFIC.fullmatch(cell):
        raise Malformed(
            f"a spreadsheet has rounded this id to scientific notation ({cell}); "
            "download the file again, and do not save it from a spreadsheet",
            line,
            column,
        )
    return cell


def optional_identifier(cell: str, line: int, column: str) -> str | None:
    return identifier(cell, line, column) if cell else None


def currency(cell: str, line: int, column: str) -> str:
    code = cell.upper()
    if code in EXPONENTS and cell.isascii():
        return code
    raise unexpected(cell, line, column, "an ISO 4217 code")


def minor_units(cell: str, line: int, column: str) -> int:
    # No separator is taken: 10.00 may be in major units, and 1.000 is one or a thousand.
    if cell.isdigit() and cell.isascii() and len(cell) <= 18:
        return int(cell)
    raise unexpected(cell, line, column, "minor units in digits alone (1050 for 10.50)")
