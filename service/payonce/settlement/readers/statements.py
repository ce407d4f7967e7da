"""What the banks' formats share: whether a statement closes, and the ids of its entries.

A bank's reader gives each `Statement`, and then its `Booking`s. `read` makes entries of them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import chain, count, islice
from typing import NamedTuple, TypeAlias

from payonce.settlement.readers import files
from payonce.settlement.readers.cells import tidy, unexpected
from payonce.settlement.readers.files import BankEntry, Malformed, Quota, Reading, StatementBalance
from payonce_model.core.money import Money

MAX_GAPS_NAMED = 10
# What banks write where they have no reference.
_NO_REFERENCE = ("", "NONREF", "NOTPROVIDED")


class Balance(NamedTuple):
    amount: int
    day: str


@dataclass
class Statement:
    """Its reader may fill it in until the next statement begins."""

    line: int
    format: str
    account: str = ""
    name: str = ""
    begins_document: bool = True
    # Each by currency.
    opening: dict[str, Balance] = field(default_factory=dict)
    closing: dict[str, Balance] = field(default_factory=dict)
    currencies: set[str] = field(default_factory=set)
    # By how much its entries miss a control total, in a format that has one.
    control_gap: int = 0


class Booking(NamedTuple):
    number: int
    currency: str
    amount: int
    booked_on: str
    text: str
    reference: str = ""  # the bank's own


# A string is a note for the person who reads the result.
Item: TypeAlias = Statement | Booking | str


class EntryId(NamedTuple):
    """No bank gives an entry a dependable id, so ours holds what can tell it from a look-alike.

    The same file always gives the same ids. `settlement/entries.py` compares those of two files.
    An id that was stored with only its first two parts is of a camt.053 statement.
    """

    content: str  # a digest of its account, day, money and text
    copy: str  # counts entries with that content in its series
    format: str = "camt053"
    # Digests, or empty: the bank's reference, and the balances of its statement.
    reference: str = ""
    opening: str = ""
    closing: str = ""


@dataclass
class _Series:
    """Statements of one account that follow one another, and so share no entry."""

    number: int
    last: Statement
    copies: Counter[str] = field(default_factory=Counter)

    def is_followed_by(self, statement: Statement) -> bool:
        if statement.format != self.last.format:
            return False
        if not (statement.opening and self.last.closing):
            return not statement.begins_document
        return _amounts(statement.opening) == _amounts(self.last.closing)


def read(items: Iterator[Item], quota: Quota, format_name: str | None = None) -> Reading:
    first = next(items)
    assert isinstance(first, Statement)
    entries = _Entries(quota)
    blocks = files.in_blocks(entries.read(first, items))
    return Reading(
        format_name or first.format,
        blocks,
        balances=entries.balances,
        notes=entries.notes,
        gaps=entries.gaps,
    )


class _Entries:
    def __init__(self, quota: Quota) -> None:
        self._quota, self._numbers = quota, count()
        self._series: dict[str, _Series] = {}  # by account
        self._headings: set[str] = set()
        self.balances: list[StatementBalance] = []
        self.notes: list[str] = []
        self.gaps: list[str] = []
        # By account and currency: each statement's two balances, and its line.
        self._ends: defaultdict[tuple[str, str], dict[tuple[Balance, Balance], int]]
        self._ends = defaultdict(dict)

    def read(self, statement: Statement, items: Iterator[Item]) -> Iterator[BankEntry]:
        booked: Counter[str] = Counter()
        series = None
        for item in chain(items, [Statement(0, "")]):
            if isinstance(item, Booking):
                series = series or self._series_of(statement)
                booked[item.currency] += item.amount
                yield self._entry(item, statement, series)
            elif isinstance(item, Statement):
                if series is None:
                    self._series_of(statement)
                self._close(statement, booked)
                statement, booked, series = item, Counter(), None
            else:
                self._note(item)
        gaps = (gap for (_, code), ends in self._ends.items() for gap in _gaps(code, ends))
        self.gaps += islice(gaps, MAX_GAPS_NAMED)

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def _series_of(self, statement: Statement) -> _Series:
        if len(statement.account) > files.MAX_ID_CHARACTERS:
            expected = f"an account of up to {files.MAX_ID_CHARACTERS} characters"
            raise unexpected(statement.account, statement.line, "", expected)
        about = statement.account, statement.name, statement.opening, statement.closing
        heading = _digest(repr(about), 32)
        is_repeat = bool(statement.opening) and heading in self._headings
        self._headings.add(heading)
        if is_repeat:
            self._note(
                "The file holds a statement twice. These figures count both copies, "
                "and a reconciliation counts its entries once."
            )
        series = self._series.get(statement.account)
        if series is None or is_repeat or not series.is_followed_by(statement):
            series = self._series[statement.account] = _Series(next(self._numbers), statement)
        series.last = statement
        return series

    def _entry(self, booking: Booking, statement: Statement, series: _Series) -> BankEntry:
        line, code, amount, day, text, reference = booking
        if not (account := statement.account):
            raise Malformed("the entry's statement names no account", line)
        # PostgreSQL cannot store a NUL.
        account, text = account.replace("\0", " "), tidy(text.replace("\0", " "))
        self._quota.use(files.ENTRIES, 1, line)
        self._quota.use(files.ENTRY_TEXT, len(text.encode()), line)
        identity = "\n".join([account, day, code, str(amount), text])
        # Outside XML, where a space falls depends on how the file was wrapped and saved.
        is_xml = statement.format.startswith("camt")
        content = _digest(identity if is_xml else identity.replace(" ", ""), 32)
        series.copies[content] += 1
        balances = (side.get(code) for side in (statement.opening, statement.closing))
        entry_id = EntryId(
            content,
            str(series.copies[content]),
            statement.format,
            "" if reference in _NO_REFERENCE else _digest(reference, 10),
            *(_digest(f"{each.amount} {each.day}", 6) if each else "" for each in balances),
        )
        return BankEntry(line, "/".join(entry_id), account, code, amount, day, text, series.number)

    def _close(self, statement: Statement, booked: Counter[str]) -> None:
        codes = sorted({*statement.currencies, *statement.opening, *statement.closing, *booked})
        self._quota.use(files.BALANCES, len(codes) or 1, statement.line)
        for code in codes:
            opening, closing = statement.opening.get(code), statement.closing.get(code)
            difference = statement.control_gap or None
            if opening and closing:
                difference = opening.amount + booked[code] - closing.amount
                self._ends[statement.account, code].setdefault((opening, closing), statement.line)
            elif difference is None:
                self._note(
                    "Without both an opening and a closing balance, "
                    "a statement cannot show that it lists every entry."
                )
            self.balances.append(
                StatementBalance(statement.line, statement.account, code, difference)
            )


def _gaps(currency: str, ends: dict[tuple[Balance, Balance], int]) -> Iterator[str]:
    """Statements may come in any order, and overlap."""
    openings, closings = map(set, zip(*ends, strict=True))
    (began, reached), *rest = sorted(ends, key=lambda each: (each[0].day, each[1].day))
    for opening, closing in rest:
        overlaps = opening == began or opening.day < reached.day
        follows = opening in closings or Balance(opening.amount, reached.day) in closings
        precedes = closing in openings and closing.day <= began.day
        if not (overlaps or follows or precedes):
            yield (
                f"The statement on line {ends[opening, closing]} opens at "
                f"{Money(opening.amount, currency)}, and the one before it closes at "
                f"{Money(reached.amount, currency)}. Download the statements between them."
            )
        if closing.day >= reached.day:
            began, reached = opening, closing


class RunningBalance:
    """Checks a column that gives the balance after each row, whichever way the rows are sorted."""

    def __init__(self) -> None:
        self._last: dict[object, tuple[int, int]] = {}
        # The first line that does not fit, if the oldest row is first; and if the newest is.
        self._breaks: list[int | None] = [None, None]

    def add(self, account: object, amount: int, balance: int, line: int) -> None:
        if account in self._last:
            last_amount, last_balance = self._last[account]
            fits = last_balance + amount == balance, balance + last_amount == last_balance
            self._breaks = [
                earlier or (None if fit else line)
                for earlier, fit in zip(self._breaks, fits, strict=True)
            ]
        self._last[account] = amount, balance

    def notes(self) -> list[str]:
        if None in self._breaks:
            return []
        line = max(filter(None, self._breaks))
        return [f"The balance on line {line} does not follow from the rows. Some may be missing."]


def _amounts(balances: dict[str, Balance]) -> dict[str, int]:
    return {code: balance.amount for code, balance in balances.items()}


def _digest(text: str, length: int) -> str:
    return sha256(text.encode()).hexdigest()[:length]
