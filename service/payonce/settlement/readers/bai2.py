"""BAI2 balance reports.

The library would hold a whole file in memory, and cannot say on which line it failed. So the file
is cut into its records here, and the library's parsers read them one at a time.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

from bai2.constants import FundsType, GroupStatus, TypeCodes
from bai2.helpers import IteratorHelper
from bai2.parsers import (
    AccountIdentifierParser,
    AccountTrailerParser,
    GroupHeaderParser,
    TransactionDetailParser,
)

from payonce.settlement.readers.cells import MAX_DIGITS, currency, unexpected
from payonce.settlement.readers.files import Malformed
from payonce.settlement.readers.statements import Balance, Booking, Item, Statement
from payonce.settlement.readers.table import MAX_LINE_CHARACTERS, text_lines

BEGINNING = re.compile(rb"(?s)\A\s*01,.{0,300}\s(?:02|99),")

_CODE = re.compile("(?:0[123]|16|49|88|9[89]),")
_BETWEEN = re.compile(rf"(?<=/) +(?={_CODE.pattern})")
_OPENING, _CLOSING, _CREDITS, _DEBITS, _INFORMATION = "010", "015", "100", "400", "890"
# The records that may follow each: file, group and account headers, entries, and their trailers.
_NEXT = {
    "01": ("02", "99"),
    "02": ("03", "98"),
    "03": ("16", "49"),
    "16": ("16", "49"),
    "49": ("03", "98"),
    "98": ("02", "99"),
    "99": ("01",),
}


def _number(text: str) -> int:
    if not re.fullmatch(rf"[+-]?0*[0-9]{{1,{MAX_DIGITS}}}", text.strip()[:100]):
        raise ValueError(text)
    return int(text)


# A bank may define type codes of its own, which the library's table would refuse.
class _Account(AccountIdentifierParser):  # type: ignore[misc]
    summary_fields_config = (
        "type_code",
        ("amount", _number),
        "item_count",
        ("funds_type", FundsType),
    )


class _Detail(TransactionDetailParser):  # type: ignore[misc]
    head_fields_config = ("type_code", ("amount", _number), ("funds_type", FundsType))


class _Record(NamedTuple):
    line: int
    code: str
    text: str


def read(content: BinaryIO, encoding: str) -> Iterator[Item]:
    last, statement, group, accounts = _Record(1, "99", ""), None, None, 0
    for record in _records(content, encoding):
        if record.code not in _NEXT[last.code]:
            expected = f"a record of type {' or '.join(_NEXT[last.code])}"
            raise unexpected(record.text, record.line, "", expected)
        if record.code == "01":
            accounts = 0
        elif record.code == "02":
            group = _group(record)
        elif record.code == "03":
            statement, amounts, total = _statement(record, group, accounts := accounts + 1)
            yield statement
        elif statement and record.code == "16":
            detail = _parse(_Detail, record, f"{record.text},,,,,")
            total += detail.amount or 0
            if detail.type_code != _INFORMATION:
                yield _booking(record, detail, statement, group)
        elif statement and record.code == "49":
            trailer = _parse(AccountTrailerParser, record, f"{record.text},")
            statement.control_gap = total - trailer.account_control_total
            if last.code == "03" and (amounts.get(_CREDITS) or amounts.get(_DEBITS)):
                statement.opening.clear()
                yield "An account has totals and no entries. Ask the bank for the details."
        last = record
    if last.code != "99":
        raise Malformed("the file ends before its last record; download it again", last.line)
    if statement is None:
        yield Statement(1, "bai2")


def _records(content: BinaryIO, encoding: str) -> Iterator[_Record]:
    """Each with its continuations. One begins a field after a slash, and else continues a text."""
    record = None
    for number, text in _physical_records(content, encoding):
        # A line break in a text, where the bank should have written a continuation.
        if record and record.code == "16" and not (record.text[-1] == "/" or _CODE.match(text)):
            text = f"88,{text}"
        if record and text.startswith("88,"):
            is_field = record.text[-1] == "/" or (record.code == "03" and record.text[-1] != ",")
            before = f"{record.text.removesuffix('/')}," if is_field else record.text
            record = record._replace(text=before + text[3:])
            if len(record.text) > MAX_LINE_CHARACTERS:
                raise Malformed(f"a record is over {MAX_LINE_CHARACTERS} characters", record.line)
            continue
        if record:
            yield record._replace(text=record.text.removesuffix("/"))
        record = _Record(number, text.partition(",")[0], text)
    if record:
        yield record._replace(text=record.text.removesuffix("/"))


def _physical_records(content: BinaryIO, encoding: str) -> Iterator[tuple[int, str]]:
    """Some banks put several on a line."""
    for number, line in text_lines(content, encoding):
        for padded in _BETWEEN.split(line):
            if text := padded.strip().strip("\x1a"):
                yield number, text


def _parse(parser: Any, record: _Record, text: str) -> Any:
    """A record may end early, so callers add the empty fields that the library expects."""
    try:
        return parser(IteratorHelper([text])).parse()
    except (ValueError, IndexError):
        raise unexpected(record.text, record.line, "", f"a BAI2 record {record.code}") from None


def _group(record: _Record) -> Any:
    group = _parse(GroupHeaderParser, record, f"{record.text},,,")
    if group.as_of_date is None:
        raise Malformed("the group has no date", record.line)
    if group.group_status in (GroupStatus.deletion, GroupStatus.test_only):
        cause = "the bank marks this report as a test or as deleted; download the final one"
        raise Malformed(cause, record.line)
    return group


def _statement(record: _Record, group: Any, place: int) -> tuple[Statement, dict[str, int], int]:
    """Also gives its amounts by type code, and their part of its control total."""
    account = _parse(_Account, record, _aligned(record.text))
    code = currency((account.currency or "").strip() or group.currency, record.line, "")
    stated = [(each.type_code, each.amount) for each in account.summary_items]
    amounts = {kind: amount for kind, amount in stated if amount is not None}
    number, day = (account.customer_account_number or "").strip(), str(group.as_of_date)
    statement = Statement(record.line, "bai2", number, str(place), place == 1, currencies={code})
    for kind, side in ((_OPENING, statement.opening), (_CLOSING, statement.closing)):
        if kind in amounts:
            side[code] = Balance(amounts[kind], day)
    return statement, amounts, sum(amount or 0 for _, amount in stated)


def _aligned(text: str) -> str:
    """Four fields for each amount. Banks add and drop empty ones where a line ends."""
    fields = iter(text.split(","))
    kept = [next(fields, "") for _ in range(3)]
    for kind in filter(None, fields):
        amount, items, funds = (next(fields, "") for _ in range(3))
        kept += [kind, amount, items, ""]
        # When the money is available, which we do not use.
        if funds == "D" and (days := next(fields, "")[:4]).isdecimal():
            list(islice(fields, 2 * int(days)))
        else:
            list(islice(fields, {"V": 2, "S": 3}.get(funds, 0)))
    return ",".join(kept)


def _booking(record: _Record, detail: Any, statement: Statement, group: Any) -> Booking:
    sign = _sign(detail.type_code or "")
    if sign is None or detail.amount is None or detail.amount < 0:
        expected = "the type code of a credit or a debit, and an unsigned amount"
        raise unexpected(record.text, record.line, "", expected)
    reference, (code,) = (detail.bank_reference or "").strip(), statement.currencies
    text = f"{reference} {detail.customer_reference or ''} {(detail.text or '').strip(',')}"
    return Booking(record.line, code, sign * detail.amount, str(group.as_of_date), text, reference)


def _sign(code: str) -> int | None:
    if not re.fullmatch("[0-9]{3}", code):
        return None
    if "100" <= code <= "399" or "920" <= code <= "959":
        return 1
    if "400" <= code <= "699" or code >= "960":
        return -1
    direction = TypeCodes[code].transaction if code in TypeCodes else None
    return {"credit": 1, "debit": -1}.get(direction.value) if direction else None
