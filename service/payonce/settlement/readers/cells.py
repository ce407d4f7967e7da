"""Ids, words and currencies, and the message for a cell that is none of what it should be."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar
from unicodedata import normalize

from payonce.settlement.readers.files import Malformed
from payonce_model.core.money import EXPONENTS

T = TypeVar("T")

MAX_ID_CHARACTERS = 255
MAX_DIGITS = 18
MAX_QUOTED_CHARACTERS = 40

_SCIENTIFIC = re.compile(r"[0-9](?:[.,][0-9]+)?[Ee]\+[0-9]+|[0-9][.,][0-9]+[Ee][0-9]+")
_FORMATTED = re.compile(r"[0-9]+[.,]0+|[0-9]{1,3}(?:[.,' ][0-9]{3})+")
_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_PIECE_CHARACTERS = 1000
# A piece ends before an ASCII character if one is near, so that no letter loses its accent.
_PIECES = re.compile(rf"(?s).{{1,{_PIECE_CHARACTERS}}}[^\x00-\x7f]{{0,{_PIECE_CHARACTERS}}}")
_SPACES = re.compile(r"\s+")
_AGAIN = "download the file again and use it as it comes"


def unexpected(cell: str, line: int, column: str, expected: str) -> Malformed:
    found = repr(cell[:MAX_QUOTED_CHARACTERS]) if cell else "an empty cell"
    return Malformed(f"expected {expected}, found {found}", line, column)


def identifier(cell: str, line: int, column: str) -> str:
    if not (0 < len(cell) <= MAX_ID_CHARACTERS and cell.isprintable()):
        raise unexpected(
            cell, line, column, f"1 to {MAX_ID_CHARACTERS} printable characters in UTF-8"
        )
    if cell[0] <= "9":
        _refuse_rounded(cell, line, column)
        if _FORMATTED.fullmatch(cell):
            raise Malformed(f"this id has been saved as a number ({cell}); {_AGAIN}", line, column)
    return cell


def free_text(cell: str, line: int, column: str) -> str | None:
    """A reference or a description, which reads the same whatever has saved it."""
    text = tidy(cell)
    if len(text) > MAX_ID_CHARACTERS or _NOT_TEXT.search(text):
        raise unexpected(
            cell, line, column, f"up to {MAX_ID_CHARACTERS} characters of text in UTF-8"
        )
    _refuse_rounded(text, line, column)
    return text or None


def tidy(text: str) -> str:
    if len(text) <= _PIECE_CHARACTERS:
        return " ".join(normalize("NFC", text).split())
    # A long run of accents takes quadratic time to normalize, and a list of all the words would
    # be many times the size of the text.
    pieces = (_SPACES.sub(" ", normalize("NFC", piece[0])) for piece in _PIECES.finditer(text))
    return re.sub("  +", " ", "".join(pieces)).strip()


def _refuse_rounded(cell: str, line: int, column: str) -> None:
    if _SCIENTIFIC.fullmatch(cell):
        cause = f"a spreadsheet has rounded this id to scientific notation ({cell}); {_AGAIN}"
        raise Malformed(cause, line, column)


def optional_identifier(cell: str, line: int, column: str) -> str | None:
    return identifier(cell, line, column) if cell else None


def currency(cell: str, line: int, column: str) -> str:
    code = cell.upper()
    if code in EXPONENTS and cell.isascii():
        return code
    raise unexpected(cell, line, column, "an ISO 4217 code")


def minor_units(cell: str, line: int, column: str) -> int:
    # No separator is taken: 10.00 may be in major units, and 1.000 is one or a thousand.
    if cell.isdigit() and cell.isascii() and len(cell) <= MAX_DIGITS:
        return int(cell)
    raise unexpected(cell, line, column, "minor units in digits alone (1050 for 10.50)")


# The same for a whole column. Each tries a test that passes most columns in one step, and that
# can pass nothing which the reading of a single cell would refuse.


def identifiers(cells: list[str], lines: Sequence[int], column: str) -> list[str]:
    is_short = max(map(len, cells)) <= MAX_ID_CHARACTERS
    if is_short and min(cells)[:1] > "9" and "".join(cells).isprintable():
        return cells
    return [identifier(cell, line, column) for cell, line in zip(cells, lines, strict=True)]


def optional_identifiers(
    cells: list[str], lines: Sequence[int], column: str
) -> Sequence[str | None]:
    if all(cells):
        return identifiers(cells, lines, column)
    return [
        optional_identifier(cell, line, column) for cell, line in zip(cells, lines, strict=True)
    ]


def all_minor_units(cells: list[str], lines: Sequence[int], column: str) -> list[int]:
    digits = "".join(cells)
    if all(cells) and digits.isdigit() and digits.isascii() and max(map(len, cells)) <= MAX_DIGITS:
        return list(map(int, cells))
    return [minor_units(cell, line, column) for cell, line in zip(cells, lines, strict=True)]


def words(
    read: Callable[[str, int, str], T], cells: list[str], lines: Sequence[int], column: str
) -> list[T]:
    """For a column with few different cells, each of which is read once."""
    if cells.count(cells[0]) == len(cells):
        return [read(cells[0], lines[0], column)] * len(cells)
    known = {cell: read(cell, lines[cells.index(cell)], column) for cell in dict.fromkeys(cells)}
    return [known[cell] for cell in cells]
