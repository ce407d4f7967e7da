"""Amounts in major units, as providers write them and as spreadsheets save them."""

import re
from collections.abc import Sequence
from functools import cache
from string import ascii_uppercase

from payonce.settlement.readers.cells import unexpected
from payonce.settlement.readers.files import Malformed
from payonce.settlement.readers.table import Table
from payonce_model.core.money import EXPONENTS, doubtful_mark, is_ambiguous

MAX_WHOLE_DIGITS = 15
MAX_CHARACTERS = 60

_AN_AMOUNT = "an amount such as -1234.50"
_OTHER_MARK = {".": ",", ",": "."}
_SYMBOLS = {"EUR": "€", "GBP": "£", "JPY": "¥", "CNY": "¥"} | dict.fromkeys(
    ("USD", "CAD", "AUD", "NZD", "SGD", "HKD", "MXN"), "$"
)
_SPACERS = " '\u00a0\u202f\u2019"
_SIGNED = re.compile(
    r"\((?P<bracketed>.+)\)|[-\u2212](?P<led>.+)|(?P<trailed>.+)-|\+?(?P<positive>.+)"
)


def _pattern(mark: str) -> re.Pattern[str]:
    """Digits, grouped in threes or in the Indian way, and then the decimals."""
    group = f"[{_OTHER_MARK[mark]}{_SPACERS}]"
    grouped = f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}}"
    return re.compile(f"(?=.?[0-9])([0-9]*|{grouped})(?:[{mark}]([0-9]+))?")


_NUMBERS = {mark: _pattern(mark) for mark in _OTHER_MARK}
_CENTS = {
    mark: re.compile(f"-?[0-9]{{1,{MAX_WHOLE_DIGITS}}}[{mark}][0-9][0-9]") for mark in _OTHER_MARK
}


def decimal_mark(cell: str) -> str | None:
    """The mark in this amount, if it cannot be one between thousands."""
    digits = cell.strip("()+-\u2212 \u00a0$€£¥" + ascii_uppercase)
    if len(digits) <= MAX_CHARACTERS and not doubtful_mark(digits):
        for mark, pattern in _NUMBERS.items():
            if (number := pattern.fullmatch(digits)) and number[2]:
                return mark
    return None


def _without_unit(cell: str, currency: str) -> str:
    """Only the row's own currency is taken off: another's symbol is a fault."""
    unit = re.escape(_SYMBOLS.get(currency, currency))
    return re.sub(rf"^([-(]?)(?:{currency}|{unit})\s?|\s?(?:{currency}|{unit})$", r"\1", cell)


class Amounts:
    """Reads the amounts of one file. Any clear decimal mark in `columns` says what 1,234 means."""

    def __init__(self, table: Table, columns: Sequence[str]) -> None:
        self._search = cache(lambda: table.search(columns, decimal_mark))
        self._mark = ""

    def read(self, cell: str, currency: str, line: int, column: str) -> int:
        exponent, mark = EXPONENTS[currency], self._mark
        if exponent == 2 and mark and _CENTS[mark].fullmatch(cell):
            return int(cell.replace(mark, ""))
        if len(cell) > MAX_CHARACTERS:
            raise unexpected(cell, line, column, _AN_AMOUNT)
        signed = _SIGNED.fullmatch(_without_unit(cell, currency))
        digits = signed[signed.lastindex or 0] if signed else ""
        whole, fraction = self._split(digits, exponent, line, column) or ("", "")
        if signed is None or not (whole or fraction) or len(whole) > MAX_WHOLE_DIGITS:
            raise unexpected(cell, line, column, _AN_AMOUNT)
        if fraction[exponent:].strip("0"):
            raise unexpected(cell, line, column, f"at most {exponent} decimals in {currency}")
        units = int("0" + whole + fraction[:exponent].ljust(exponent, "0"))
        return units if signed.lastgroup == "positive" else -units

    def _split(self, digits: str, exponent: int, line: int, column: str) -> tuple[str, str] | None:
        if doubtful := doubtful_mark(digits):
            mark = (
                self._mark or self._search() or ("" if is_ambiguous(digits, exponent) else doubtful)
            )
            if not mark:
                raise Malformed(
                    f"the mark in {digits} may stand before decimals or between thousands; "
                    "save amounts without thousands separators",
                    line,
                    column,
                )
            return (
                (digits[:-4], digits[-3:]) if mark == doubtful else (digits[:-4] + digits[-3:], "")
            )
        for mark, pattern in _NUMBERS.items():
            if number := pattern.fullmatch(digits):
                if number[2]:
                    self._note(mark, digits, line, column)
                return re.sub("[^0-9]", "", number[1]), number[2] or ""
        return None

    def _note(self, mark: str, digits: str, line: int, column: str) -> None:
        if self._mark not in ("", mark):
            expected = f"the decimal mark {self._mark!r}, as in the amounts before it"
            raise unexpected(digits, line, column, expected)
        self._mark = mark
