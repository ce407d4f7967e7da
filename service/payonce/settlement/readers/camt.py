"""A bank's ISO 20022 files: camt.053 statements, camt.052 reports and camt.054 notifications.

The XML is streamed. Each account, balance and entry is flattened to the texts beneath it.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from datetime import date
from functools import lru_cache
from typing import BinaryIO, NamedTuple
from xml.sax import SAXParseException
from xml.sax.handler import ContentHandler
from xml.sax.xmlreader import AttributesImpl

from defusedxml import DefusedXmlException
from defusedxml.expatreader import DefusedExpatParser

from payonce.settlement.readers.cells import currency, standard_amount, unexpected
from payonce.settlement.readers.files import Malformed
from payonce.settlement.readers.statements import Balance, Booking, Item, Statement

MAX_DEPTH = 50
MAX_DOCUMENTS = 100_000
MAX_ELEMENT_BYTES = 64 << 20
# The parser holds a tag or a comment whole, and reads it again with each chunk until it ends.
MAX_TAG_BYTES = 1 << 20
# The parser keeps every name that it has met. ISO 20022 has a few hundred in a statement.
MAX_NAMES, MAX_NAME_CHARACTERS = 2000, 100
# What one element may hold in memory: its texts and attributes, and their different paths.
MAX_VALUES, MAX_PATHS, MAX_CHARACTERS = 2_000_000, 2000, 10_000_000

_CHUNK_BYTES = 1 << 16
_FORMATS = {
    "BkToCstmrAcctRpt": "camt052",
    "BkToCstmrStmt": "camt053",
    "BkToCstmrDbtCdtNtfctn": "camt054",
}
_STATEMENTS = ("Rpt", "Stmt", "Ntfctn")
_NAME, _ACCOUNT, _BALANCE, _ENTRY = _PARTS = ("Id", "Acct", "Bal", "Ntry")
_DOCUMENT_END = re.compile(rb"</(?:[\w.-]{1,50}:)?[Dd]ocument\s{0,20}>")
_LONGEST_END = 100
_SIGNS = {"CRDT": 1, "DBIT": -1}
_TEXTS = re.compile(r"(?:^|/)(?:Refs/\w+|Ustrd|Ref|Nm|AcctSvcrRef|Addtl(?:Ntry|Tx|Rmt)Inf)$")


class Element(NamedTuple):
    name: str
    line: int
    # By path from the element, without namespaces: `Sts/Cd`, or `Amt@Ccy` for an attribute.
    texts: dict[str, list[str]]

    def first(self, *paths: str) -> str:
        found = (text.strip() for path in paths for text in self.texts.get(path, ()))
        return next(found, "")


def read(content: BinaryIO) -> Iterator[Item]:
    content.seek(0)
    statement, format_name, is_first = None, None, True
    for element in _elements(content):
        if element.name in _FORMATS:
            format_name, is_first = _FORMATS[element.name], True
        elif format_name and element.name in _STATEMENTS:
            yield (statement := Statement(element.line, format_name, begins_document=is_first))
            is_first = False
        elif statement is None:
            continue
        elif element.name == _NAME:
            statement.name = element.first("")
        elif element.name == _ACCOUNT:
            statement.account = element.first("Id/IBAN", "Id/Othr/Id")
        elif element.name == _BALANCE:
            _note_balance(statement, element)
        elif element.name == _ENTRY and _is_booked(element):
            yield _booking(element)
    if format_name is None:
        cause = "this XML is not a bank statement; download camt.053, camt.052 or camt.054"
        raise Malformed(cause, 1)
    if statement is None:
        yield Statement(1, format_name)


def _note_balance(statement: Statement, element: Element) -> None:
    amount, code = _amount(element)
    balance = Balance(amount, element.first("Dt/Dt", "Dt/DtTm")[:10])
    statement.currencies.add(code)
    kind = element.first("Tp/CdOrPrtry/Cd")
    if kind == "OPBD" or (kind == "PRCD" and code not in statement.opening):
        statement.opening[code] = balance
    elif kind == "CLBD":
        statement.closing[code] = balance


def _is_booked(entry: Element) -> bool:
    status = entry.first("Sts", "Sts/Cd", "Sts/Prtry")
    if not status:
        raise Malformed("the entry has no status", entry.line, "Sts")
    return status == "BOOK"


def _booking(entry: Element) -> Booking:
    amount, code = _amount(entry)
    day = entry.first("BookgDt/Dt", "BookgDt/DtTm", "ValDt/Dt", "ValDt/DtTm")
    try:
        booked_on = date.fromisoformat(day[:10]).isoformat()
    except ValueError:
        raise unexpected(day, entry.line, "BookgDt", "a date such as 2027-01-15") from None
    # A bank cuts remittance text at a fixed length, even inside a word.
    text = " ".join(
        ("" if path.endswith("Ustrd") else " ").join(texts)
        for path, texts in entry.texts.items()
        if _is_text(path)
    )
    return Booking(entry.line, code, amount, booked_on, text, entry.first("AcctSvcrRef"))


@lru_cache(maxsize=1000)
def _is_text(path: str) -> bool:
    return _TEXTS.search(path) is not None


def _amount(element: Element) -> tuple[int, str]:
    code = currency(element.first("Amt@Ccy"), element.line, "Amt")
    cell, direction = element.first("Amt"), element.first("CdtDbtInd")
    if direction not in _SIGNS:
        raise unexpected(direction, element.line, "CdtDbtInd", "CRDT or DBIT")
    return _SIGNS[direction] * standard_amount(cell, code, element.line, "Amt"), code


class _Pieces:
    """A file's bytes, cut after each tag that may end a document."""

    def __init__(self, content: BinaryIO) -> None:
        self._content, self._buffer, self._start = content, b"", 0
        self.lines = 0  # that have been given

    def skip_space(self) -> bool:
        """A parser takes nothing before a declaration. Returns whether anything is left."""
        while piece := self.read():
            if rest := piece.lstrip(b" \t\r\n\x00\x1a" + BOM_UTF8):
                self._start -= len(rest)
                self.lines -= rest.count(b"\n")
                return True
        return False

    def read(self) -> bytes:
        while len(self._buffer) - self._start <= _LONGEST_END and (
            chunk := self._content.read(_CHUNK_BYTES)
        ):
            self._buffer, self._start = self._buffer[self._start :] + chunk, 0
        buffer, start = self._buffer, self._start
        if end := _DOCUMENT_END.search(buffer, start):
            self._start = end.end()
        else:
            # The last few bytes wait, since they may be the first part of such a tag.
            is_last = len(buffer) - start <= _LONGEST_END
            self._start = len(buffer) - (0 if is_last else _LONGEST_END)
        self.lines += buffer.count(b"\n", start, self._start)
        return buffer[start : self._start]


def _elements(content: BinaryIO) -> Iterator[Element]:
    """Gives the parts of a statement whole. A message or a statement is given empty, first."""
    pieces = _Pieces(content)
    for _ in range(MAX_DOCUMENTS + 1):
        if not pieces.skip_space():
            return
        yield from _document(pieces)
    raise Malformed(f"the file holds over {MAX_DOCUMENTS:,} documents", pieces.lines + 1)


def _document(pieces: _Pieces) -> Iterator[Element]:
    parser = DefusedExpatParser(forbid_dtd=True)
    handler = _Flattener(parser, lines_before := pieces.lines)
    parser.setContentHandler(handler)
    unyielded = unparsed = 0
    place = (1, 0)
    try:
        while not handler.has_ended and (chunk := pieces.read()):
            parser.feed(chunk)
            before, place = place, (handler.line, parser.getColumnNumber() or 0)
            unparsed = unparsed + len(chunk) if place == before else 0
            if unparsed >= MAX_TAG_BYTES:
                cause = f"a tag or a comment is over the limit of {MAX_TAG_BYTES >> 20} MiB"
                raise Malformed(cause, handler.line)
            handler.check_size()
            unyielded = 0 if handler.done else unyielded + len(chunk)
            if unyielded > MAX_ELEMENT_BYTES:
                cause = f"an element is over the limit of {MAX_ELEMENT_BYTES >> 20} MiB"
                raise Malformed(cause, handler.line)
            yield from handler.done
            handler.done.clear()
        # A comment may follow the last document.
        if handler.has_begun:
            parser.close()
        yield from handler.done
    except SAXParseException as error:
        cause = f"the XML is broken ({error.getMessage()})"
        column = str((error.getColumnNumber() or 0) + 1)
        raise Malformed(cause, lines_before + (error.getLineNumber() or 1), column) from None
    except DefusedXmlException:
        raise Malformed("a statement may not have a DOCTYPE", handler.line) from None
    except (LookupError, ValueError):
        cause = "the XML names an encoding that cannot be read; save it in UTF-8"
        raise Malformed(cause, 1) from None


class _Flattener(ContentHandler):
    def __init__(self, parser: DefusedExpatParser, lines_before: int) -> None:
        super().__init__()
        self._parser, self._lines_before = parser, lines_before
        self._path: list[str] = []
        self._text: list[str] = []
        self._open: Element | None = None
        self._depth = 0
        self._local_names: dict[str, str] = {}
        self._values = self._characters = 0
        self.done: list[Element] = []

    @property
    def line(self) -> int:
        return self._lines_before + (self._parser.getLineNumber() or 1)

    @property
    def has_begun(self) -> bool:
        return bool(self._local_names)

    @property
    def has_ended(self) -> bool:
        return self.has_begun and not self._path

    def check_size(self) -> None:
        """Called between chunks, since one chunk can add only so much."""
        # The parser gives a text a line at a time, and each line counts until they are joined.
        values = self._values + len(self._text)
        characters = self._characters + sum(map(len, self._text))
        if self._open and (values > MAX_VALUES or characters > MAX_CHARACTERS):
            limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters"
            raise Malformed(f"an element holds over {limit}", self._open.line)

    def startElement(self, name: str, attrs: AttributesImpl) -> None:  # noqa: N802
        self._path.append(self._local_names.get(name) or self._learn(name))
        self._text.clear()
        if len(self._path) > MAX_DEPTH:
            raise Malformed(f"the XML is nested over {MAX_DEPTH} deep", self.line)
        for attribute, value in attrs.items():
            self._learn(attribute)
            if self._open:
                self._add(self._open, f"{self._inner_path()}@{attribute}", value)
        if self._open:
            return
        parent, own = ["", *self._path][-2:]
        if parent in _STATEMENTS and own in _PARTS:
            self._open, self._depth = Element(own, self.line, {}), len(self._path)
            self._values = self._characters = 0
        elif own in _FORMATS or (parent in _FORMATS and own in _STATEMENTS):
            self.done.append(Element(own, self.line, {}))

    def characters(self, content: str) -> None:
        if self._open:
            self._text.append(content)

    def endElement(self, name: str) -> None:  # noqa: N802
        if self._open:
            if (text := "".join(self._text)).strip():
                self._add(self._open, self._inner_path(), text)
            if len(self._path) == self._depth:
                self.done.append(self._open)
                self._open = None
        self._text.clear()
        self._path.pop()

    def _learn(self, name: str) -> str:
        """Gives the name without its namespace."""
        local = self._local_names[name] = name.rpartition(":")[2]
        if len(name) > MAX_NAME_CHARACTERS or len(self._local_names) > MAX_NAMES:
            limit = f"{MAX_NAMES} different names, or one of over {MAX_NAME_CHARACTERS} characters"
            raise Malformed(f"the XML has over {limit}", self.line)
        return local

    def _add(self, element: Element, path: str, value: str) -> None:
        element.texts.setdefault(path, []).append(value)
        self._values += 1
        self._characters += len(value)
        if len(element.texts) > MAX_PATHS:
            raise Malformed(f"an element has over {MAX_PATHS} different fields", element.line)

    def _inner_path(self) -> str:
        return "/".join(self._path[self._depth :])
