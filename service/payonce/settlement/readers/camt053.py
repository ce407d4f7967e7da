"""Bank statements in ISO 20022 camt.053, versions 02 to 10.

The XML is streamed. Each account, balance and entry is flattened to the texts beneath it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from hashlib import sha256
from typing import BinaryIO, NamedTuple
from xml.sax import SAXParseException
from xml.sax.handler import ContentHandler
from xml.sax.xmlreader import AttributesImpl

from defusedxml import DefusedXmlException
from defusedxml.expatreader import DefusedExpatParser

from payonce.settlement.readers import files
from payonce.settlement.readers.cells import currency, tidy, unexpected
from payonce.settlement.readers.files import BankEntry, Malformed, Quota, Reading, StatementBalance
from payonce_model.core.money import Money

FORMAT = "camt053"

MAX_DEPTH = 50
MAX_ELEMENT_BYTES = 64 << 20
# The parser holds a tag or a comment whole, and reads it again with each chunk until it ends.
MAX_TAG_BYTES = 1 << 20
# The parser keeps every name that it has met. ISO 20022 has a few hundred in a statement.
MAX_NAMES, MAX_NAME_CHARACTERS = 2000, 100
# What one element may hold in memory: its texts and attributes, and their different paths.
MAX_VALUES, MAX_PATHS, MAX_CHARACTERS = 2_000_000, 2000, 10_000_000

_CHUNK_BYTES = 1 << 16
# Elements are named `Parent/Child`.
_DOCUMENT, _STATEMENT = "Document/BkToCstmrStmt", "BkToCstmrStmt/Stmt"
_ACCOUNT, _BALANCE, _ENTRY = "Stmt/Acct", "Stmt/Bal", "Stmt/Ntry"
_SIGNS = {"CRDT": 1, "DBIT": -1}
_TEXTS = re.compile(r"(?:^|/)(?:Refs/\w+|Ustrd|Ref|Nm|AcctSvcrRef|Addtl(?:Ntry|Tx|Rmt)Inf)$")
_DECIMAL = re.compile(r"\+?(?=\.?[0-9])([0-9]{0,15})(?:\.([0-9]{0,18}))?")


class Element(NamedTuple):
    name: str
    line: int
    # By path from the element, without namespaces: `Sts/Cd`, or `Amt@Ccy` for an attribute.
    texts: dict[str, list[str]]

    def first(self, *paths: str) -> str:
        found = (text.strip() for path in paths for text in self.texts.get(path, ()))
        return next(found, "")


@dataclass
class _Statement:
    line: int
    account: str = ""
    balances: dict[str, dict[str, int]] = field(default_factory=dict)  # by currency and code
    booked: Counter[str] = field(default_factory=Counter)

    def results(self) -> Iterator[StatementBalance]:
        for code in sorted({*self.balances, *self.booked}):
            balances = self.balances.get(code, {})
            opening, closing = balances.get("OPBD", balances.get("PRCD")), balances.get("CLBD")
            difference = None
            if opening is not None and closing is not None:
                difference = opening + self.booked[code] - closing
            yield StatementBalance(self.line, self.account, code, difference)


def read(content: BinaryIO, quota: Quota) -> Reading:
    content.seek(0)
    elements = _elements(content)
    first = next(elements, None)
    if first is None or first.name != _DOCUMENT:
        raise Malformed("the XML is not a camt.053 statement: it has no BkToCstmrStmt", 1)
    balances: list[StatementBalance] = []
    blocks = files.in_blocks(_entries(elements, balances, quota))
    return Reading(FORMAT, blocks, balances=balances)


def _entries(
    elements: Iterator[Element], balances: list[StatementBalance], quota: Quota
) -> Iterator[BankEntry]:
    statement = _Statement(1)
    seen: Counter[str] = Counter()
    for element in elements:
        if element.name == _STATEMENT:
            results = list(statement.results())
            quota.use(files.BALANCES, len(results), element.line)
            balances.extend(results)
            statement = _Statement(element.line)
        elif element.name == _ACCOUNT:
            statement.account = element.first("Id/IBAN", "Id/Othr/Id")
            if len(statement.account) > files.MAX_ID_CHARACTERS:
                expected = f"up to {files.MAX_ID_CHARACTERS} characters"
                raise unexpected(statement.account, element.line, "Acct", expected)
        elif element.name == _BALANCE:
            amount, code = _amount(element)
            amounts = statement.balances.setdefault(code, {})
            if (kind := element.first("Tp/CdOrPrtry/Cd")) in ("OPBD", "PRCD", "CLBD"):
                amounts[kind] = amount
        elif element.name == _ENTRY and _is_booked(element):
            entry = _entry(element, statement.account)
            quota.use(files.ENTRIES, 1, element.line)
            quota.use(files.ENTRY_TEXT, len(entry.text.encode()), element.line)
            statement.booked[entry.currency] += entry.amount
            # No reference is sure to be unique, so look-alikes are told apart by their order.
            seen[entry.id] += 1
            yield entry._replace(id=f"{entry.id}/{seen[entry.id]}")
    balances.extend(statement.results())


def _is_booked(entry: Element) -> bool:
    status = entry.first("Sts", "Sts/Cd", "Sts/Prtry")
    if not status:
        raise Malformed("the entry has no status", entry.line, "Sts")
    return status == "BOOK"


def _entry(entry: Element, account: str) -> BankEntry:
    if not account:
        raise Malformed("the entry's statement names no account", entry.line, "Acct")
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
    text = tidy(text)
    identity = "\n".join([account, booked_on, code, str(amount), text])
    digest = sha256(identity.encode()).hexdigest()[:32]
    return BankEntry(entry.line, digest, account, code, amount, booked_on, text)


@lru_cache(maxsize=1000)
def _is_text(path: str) -> bool:
    return _TEXTS.search(path) is not None


def _amount(element: Element) -> tuple[int, str]:
    code = currency(element.first("Amt@Ccy"), element.line, "Amt")
    cell, direction = element.first("Amt"), element.first("CdtDbtInd")
    if direction not in _SIGNS:
        raise unexpected(direction, element.line, "CdtDbtInd", "CRDT or DBIT")
    number = _DECIMAL.fullmatch(cell)
    if number is None:
        raise unexpected(cell, element.line, "Amt", "an unsigned amount such as 1234.50")
    try:
        money = Money.from_major(f"{number[1] or 0}.{number[2] or 0}", code, is_typed=False)
    except ValueError as error:
        raise Malformed(str(error), element.line, "Amt") from None
    return _SIGNS[direction] * money.amount, code


def _elements(content: BinaryIO) -> Iterator[Element]:
    """Gives accounts, balances and entries whole. A document or statement is given empty, first."""
    parser = DefusedExpatParser(forbid_dtd=True)
    handler = _Flattener(parser)
    parser.setContentHandler(handler)
    unyielded = unparsed = 0
    place = (1, 0)
    try:
        while chunk := content.read(_CHUNK_BYTES):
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
        parser.close()
        yield from handler.done
    except SAXParseException as error:
        cause = f"the XML is broken ({error.getMessage()})"
        column = str((error.getColumnNumber() or 0) + 1)
        raise Malformed(cause, error.getLineNumber() or 1, column) from None
    except DefusedXmlException:
        raise Malformed("a statement may not have a DOCTYPE", handler.line) from None
    except (LookupError, ValueError):
        cause = "the XML names an encoding that cannot be read; save it in UTF-8"
        raise Malformed(cause, 1) from None


class _Flattener(ContentHandler):
    def __init__(self, parser: DefusedExpatParser) -> None:
        super().__init__()
        self._parser = parser
        self._path: list[str] = []
        self._text: list[str] = []
        self._open: Element | None = None
        self._depth = 0
        self._local_names: dict[str, str] = {}
        self._values = self._characters = 0
        self.done: list[Element] = []

    @property
    def line(self) -> int:
        return self._parser.getLineNumber() or 1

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
        if (place := "/".join(self._path[-2:])) in (_ACCOUNT, _BALANCE, _ENTRY):
            self._open, self._depth = Element(place, self.line, {}), len(self._path)
            self._values = self._characters = 0
        elif place in (_DOCUMENT, _STATEMENT):
            self.done.append(Element(place, self.line, {}))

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
