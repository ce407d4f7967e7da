"""SWIFT MT940 statements.

The library would hold a whole file in memory, and cannot say on which line it failed. So the file
is cut into its fields here, and the library's tags read them one at a time.
"""

import re
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from mt940 import Options, models, processors, tags

from payonce.settlement.readers.cells import currency, standard_amount, unexpected
from payonce.settlement.readers.files import Malformed
from payonce.settlement.readers.statements import Balance, Booking, Item, Statement
from payonce.settlement.readers.table import MAX_LINE_CHARACTERS, text_lines

# A statement's entries wait in memory for its closing balance.
MAX_STATEMENT_CHARACTERS = 32_000_000

BEGINNING = re.compile(rb"(?s)(?:\A|[\r\n\x01]|\{4:):20:.*[\r\n]:25[A-Z]?:")

_FIELD = re.compile(r"(?:\x01|.*\{4:)?:(13|2[0158]|34|6[01245]|86|90|NS)[A-Z]?:")
_ENVELOPE = re.compile(r"-[\s\x03]*$|-?\}|\{[1-5]:|[\x01\x03\x1a]")
# German banks cut a text into numbered parts. Parts 21 to 29, 33 and 60 to 63 continue another.
_NUMBERED = re.compile(r"[0-9]{3}\?[0-9]{2}")
_CONTINUING, _PART = re.compile(r"\?(?:2[1-9]|33|6[0-3])"), re.compile(r"\?[0-9]{2}")
# A line has 65 characters, of which the first line gives 4 to its tag.
_FULL_LINE = 61
_BALANCE = tags.OpeningBalance()
# This variant takes a reference of any length, which several banks need.
_ENTRY = tags.StatementGLS()


class _Field(NamedTuple):
    line: int
    tag: str
    texts: list[str]


def read(content: BinaryIO, encoding: str) -> Iterator[Item]:
    # By default the library reads RC, the reversal of a credit, as a credit.
    context = models.Transactions(options=Options.all())
    statement, size = Statement(1, "mt940"), 0
    bookings: list[Booking] = []
    field = _Field(1, "", [])
    for field in _fields(content, encoding):
        if statement.closing and field.tag in ("20", "25", "60"):
            yield statement
            yield from bookings
            statement, size, bookings = Statement(field.line, "mt940", statement.account), 0, []
        if (size := size + sum(map(len, field.texts))) > MAX_STATEMENT_CHARACTERS:
            cause = f"a statement is over {MAX_STATEMENT_CHARACTERS:,} characters long"
            raise Malformed(cause, statement.line)
        _take(field, statement, bookings, context)
    if not statement.closing:
        raise _unfinished(statement, field.line)
    yield statement
    yield from bookings


def _take(
    field: _Field, statement: Statement, bookings: list[Booking], context: models.Transactions
) -> None:
    line, tag, texts = field
    if statement.opening and tag in ("20", "25", "60"):
        raise _unfinished(statement, line)
    if not statement.opening and tag in ("61", "62"):
        raise _unfinished(statement, line)
    if statement.closing and tag in ("61", "62"):
        raise Malformed("this stands after its statement's closing balance", line, f":{tag}:")
    if tag in ("20", "28"):
        statement.name = f"{statement.name[-100:]} {texts[0].strip()}"
    elif tag == "25":
        statement.account = texts[0].strip()
    elif tag in ("60", "62"):
        code, balance = _balance(field, context)
        if tag == "62" and code not in statement.opening:
            raise unexpected(code, line, ":62:", "the currency of the opening balance")
        (statement.opening if tag == "60" else statement.closing)[code] = balance
    elif tag == "61":
        bookings.append(_booking(field, next(iter(statement.opening)), context))
    elif tag in ("86", "NS") and bookings and not statement.closing:
        text = f"{bookings[-1].text} {_text(texts)}"
        if len(text) > MAX_LINE_CHARACTERS:
            raise Malformed(f"an entry has over {MAX_LINE_CHARACTERS} characters of text", line)
        bookings[-1] = bookings[-1]._replace(text=text)


def _unfinished(statement: Statement, line: int) -> Malformed:
    if statement.opening:
        cause = "a statement ends without its closing balance; download the file again"
    else:
        cause = (
            "there is no opening balance, as in an interim report (MT942); "
            "download the end-of-day statement (MT940)"
        )
    return Malformed(cause, line)


def _fields(content: BinaryIO, encoding: str) -> Iterator[_Field]:
    field, size = None, 0
    for number, text in text_lines(content, encoding):
        start = _FIELD.match(text)
        if field and (start or _ENVELOPE.match(text)):
            yield field
            field = None
        if start:
            field, size = _Field(number, start[1], [text[start.end() :]]), len(text)
        elif field and text:
            field.texts.append(text)
            if (size := size + len(text)) > MAX_LINE_CHARACTERS:
                raise Malformed(f"a field is over {MAX_LINE_CHARACTERS} characters", field.line)
    if field:
        yield field


def _balance(field: _Field, context: models.Transactions) -> tuple[str, Balance]:
    text, column = field.texts[0].strip(), f":{field.tag}:"
    try:
        # The library stops at whatever it does not expect, and would read 10.50 as 10.
        if (found := _BALANCE.re.fullmatch(text)) is None:
            raise ValueError(text)
        (balance,) = _BALANCE(context, found.groupdict()).values()
    except (ValueError, ArithmeticError):
        raise unexpected(text, field.line, column, "a balance such as C270115EUR10,50") from None
    assert isinstance(balance, models.Balance)
    code = currency(found["currency"], field.line, column)
    return code, Balance(_units(balance.amount, code, field), str(balance.date))


def _booking(field: _Field, code: str, context: models.Transactions) -> Booking:
    text = " ".join(each.strip() for each in field.texts)
    try:
        found = _ENTRY.re.match(text)
        if found is None or re.match(r"[.,\d]", text[found.end("amount") :]):
            raise ValueError(text)
        # Banks that count 30 days in each month give value dates such as 30 February.
        parts = processors.date_fixup_pre_processor(context, _ENTRY, found.groupdict())
        entry = _ENTRY(context, parts)
    except (ValueError, ArithmeticError):
        expected = "an entry such as 2701150115C10,50NTRFNONREF"
        raise unexpected(text, field.line, ":61:", expected) from None
    day, amount = entry.get("entry_date", entry["date"]), _units(entry["amount"], code, field)
    references = text[found.start("customer_reference") :].replace("//", " ")
    own = (found["bank_reference"] or "").partition(" ")[0]
    return Booking(field.line, code, amount, str(day), references, own)


def _units(money: Any, code: str, field: _Field) -> int:
    units = standard_amount(f"{abs(money.amount):f}", code, field.line, f":{field.tag}:")
    return -units if money.amount < 0 else units


def _text(lines: list[str]) -> str:
    """A bank cuts text at a fixed length, even inside a word."""
    text = "".join(line.rstrip() if len(line.rstrip()) >= _FULL_LINE else line for line in lines)
    return _PART.sub(" ", _CONTINUING.sub("", text)) if _NUMBERED.match(text) else text
