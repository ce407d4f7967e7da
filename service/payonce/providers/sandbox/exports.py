"""The files that a finance team would download: the provider's history and the bank's statement."""

import csv
import io
from collections import defaultdict
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from payonce.clock import to_datetime
from payonce.providers.port import LineKind, SettlementLine
from payonce.providers.sandbox.balance import JournalEntry
from payonce_model.core.money import Money
from payonce_model.core.time import Instant

_COLUMNS = ("id", "Type", "Source", "Amount", "Fee", "Net", "Currency", "Created (UTC)", "Transfer")
_CUSTOMERS_SIDE = ("Customer Facing Amount", "Customer Facing Currency")
_CAMT_053 = "urn:iso:std:iso:20022:tech:xsd:camt.053.001.02"


def balance_history(lines: Sequence[SettlementLine]) -> str:
    """As Stripe's Dashboard exports it: newest first, and to the minute."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    has_conversions = any(line.amount_currency not in (None, line.currency) for line in lines)
    writer.writerow(_COLUMNS + _CUSTOMERS_SIDE * has_conversions)
    for line in reversed(lines):
        amounts = (Money(each, line.currency).major for each in (line.gross, line.fee, line.net))
        created = f"{to_datetime(line.earliest_at or 0):%Y-%m-%d %H:%M}"
        about = line.id, line.type, line.source_id or line.charge_id
        row = [*about, *amounts, line.currency.lower(), created, line.payout_id]
        writer.writerow(row + _customers_side(line) * has_conversions)
    return text.getvalue()


def _customers_side(line: SettlementLine) -> list[str | None]:
    if line.amount is None or line.amount_currency is None:
        return [None, None]
    paid = Money(line.amount if line.gross > 0 else -line.amount, line.amount_currency)
    return [paid.major, paid.currency.lower()]


def bank_statement(journal: Sequence[JournalEntry], now: Instant) -> str:
    """camt.053, with one account for each currency, from the day that it was opened."""
    transfers = defaultdict(list)
    for entry in journal:
        for line in entry.lines:
            if line.kind in (LineKind.PAYOUT, LineKind.PAYOUT_RETURN):
                transfers[line.currency].append((line, entry.quoted))
    document = Element("Document", xmlns=_CAMT_053)
    message = SubElement(document, "BkToCstmrStmt")
    _stamp(SubElement(message, "GrpHdr"), "MsgId", str(now), now)
    for currency, own in sorted(transfers.items()):
        statement = SubElement(message, "Stmt")
        _stamp(statement, "Id", f"{now}-{currency}", now)
        _add(statement, "Acct/Id/Othr/Id", f"SANDBOX-{currency}")
        _balance(statement, "OPBD", Money(0, currency), own[0][0].earliest_at or 0)
        _balance(statement, "CLBD", Money(-sum(line.net for line, _ in own), currency), now)
        for number, (line, is_quoted) in enumerate(own, 1):
            _transfer(SubElement(statement, "Ntry"), line, f"{currency}{number:09}", is_quoted)
    indent(document)
    return tostring(document, encoding="unicode") + "\n"


def _stamp(parent: Element, name: str, value: str, now: Instant) -> None:
    _add(parent, name, value)
    _add(parent, "CreDtTm", to_datetime(now).isoformat(timespec="seconds"))


def _balance(statement: Element, code: str, money: Money, at: Instant) -> None:
    balance = SubElement(statement, "Bal")
    _add(balance, "Tp/CdOrPrtry/Cd", code)
    _amount(balance, money)
    _add(balance, "Dt/Dt", to_datetime(at).date().isoformat())


def _transfer(entry: Element, line: SettlementLine, reference: str, is_quoted: bool) -> None:
    _amount(entry, Money(-line.net, line.currency))
    if line.kind is LineKind.PAYOUT_RETURN:
        _add(entry, "RvslInd", "true")
    _add(entry, "Sts", "BOOK")
    _add(entry, "BookgDt/Dt", to_datetime(line.earliest_at or 0).date().isoformat())
    _add(entry, "AcctSvcrRef", reference)
    _add(entry, "BkTxCd/Prtry/Cd", "TRANSFER")
    text = f"SANDBOX PAYOUT {line.source_id}" if is_quoted else "SANDBOX PAYOUT"
    _add(entry, "NtryDtls/TxDtls/RmtInf/Ustrd", text)


def _amount(parent: Element, money: Money) -> None:
    unsigned = Money(abs(money.amount), money.currency)
    SubElement(parent, "Amt", Ccy=money.currency).text = unsigned.major
    _add(parent, "CdtDbtInd", "DBIT" if money.amount < 0 else "CRDT")


def _add(parent: Element, path: str, text: str) -> None:
    for name in path.split("/"):
        parent = SubElement(parent, name)
    parent.text = text
