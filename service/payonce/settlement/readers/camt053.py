"""Bank statements in ISO 20022 camt.053, versions 02 to 10."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from hashlib import sha256
from typing import BinaryIO

from payonce.settlement.readers.cells import MAX_ID_CHARACTERS, currency, tidy, unexpected
from payonce.settlement.readers.elements import Element, read_elements
from payonce.settlement.readers.files import (
    BankEntry,
    Malformed,
    Reading,
    StatementBalance,
    in_blocks,
)
from payonce.settlement.readers.quota import BALANCES, ENTRIES, ENTRY_TEXT, Quota
from payonce_model.core.money import Money

FORMAT = "camt053"

_DOCUMENT, _STATEMENT = "Document/BkToCstmrStmt", "BkToCstmrStmt/Stmt"
_ACCOUNT, _BALANCE, _ENTRY = "Stmt/Acct", "Stmt/Bal", "Stmt/Ntry"
_SIGNS = {"CRDT": 1, "DBIT": -1}
_TEXTS = re.compile(r"(?:^|/)(?:Refs/\w+|Ustrd|Ref|Nm|AcctSvcrRef|Addtl(?:Ntry|Tx|Rmt)Inf)$")
_DECIMAL = re.compile(r"\+?(?=\.?[0-9])([0-9]{0,15})(?:\.([0-9]{0,18}))?")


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
            difference = (
                None
                if opening is None or closing is None
                else opening + self.booked[code] - closing
            )
            yield StatementBalance(self.line, self.account, code, difference)


def read(content: BinaryIO, quota: Quota) -> Reading:
    content.seek(0)
    elements = read_elements(content, (_ACCOUNT, _BALANCE, _ENTRY), (_DOCUMENT, _STATEMENT))
    first = next(elements, None)
    if first is None or first.name != _DOCUMENT:
        raise Malformed("the XML is not a camt.053 statement: it has no BkToCstmrStmt", 1)
    balances: list[StatementBalance] = []
    blocks = in_blocks(_entries(elements, balances, quota))
    return Reading(FORMAT, True, None, blocks, balances=balances)


def _entries(
    elements: Iterator[Element], balances: list[StatementBalance], quota: Quota
) -> Iterator[BankEntry]:
    statement = _Statement(1)
    seen: Counter[str] = Counter()
    for element in elements:
        if element.name == _STATEMENT:
            results = list(statement.results())
            quota.use(BALANCES, len(results), element.line)
            balances.extend(results)
            statement = _Statement(element.line)
        elif element.name == _ACCOUNT:
            statement.account = element.first("Id/IBAN", "Id/Othr/Id")
            if len(statement.account) > MAX_ID_CHARACTERS:
                expected = f"up to {MAX_ID_CHARACTERS} characters"
                raise unexpected(statement.account, element.line, "Acct", expected)
        elif element.name == _BALANCE:
            amount, code = _amount(element)
            amounts = statement.balances.setdefault(code, {})
            if (kind := element.first("Tp/CdOrPrtry/Cd")) in ("OPBD", "PRCD", "CLBD"):
                amounts[kind] = amount
        elif element.name == _ENTRY and _is_booked(element):
            entry = _entry(element, statement.account)
            quota.use(ENTRIES, 1, element.line)
            quota.use(ENTRY_TEXT, len(entry.text.encode()), element.line)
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
