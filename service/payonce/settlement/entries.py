"""Counting a bank's entry once, however many files and formats list it.

No format gives an entry an id that the others share. So entries are compared when they have the
same account, day and money. Those of one series are all different. Between two series:

- If one's statement begins where the other's ends, or a chain of statements leads there, they are
  different, unless the bank has given them the same reference in two formats.
- In one format, an entry is a copy of one with the same text.
- In two formats, the texts differ. An entry is paired by the bank's reference, then by a word, then
  by its statement's closing balance, and then with any that is left, unless the bank has given the
  two different references.

A copy takes the id of the entry that came first, and the text of all its copies in this run.
"""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from sqlalchemy import select

from payonce.db.bulk import columns_of
from payonce.db.port import Database
from payonce.db.schema import bank_entries
from payonce.settlement.readers.statements import EntryId
from payonce.settlement.worksheet import BATCH_LINES, Worksheet
from payonce_model.core.money import EXPONENTS

# The file of entries that earlier runs stored.
_STORED = -1
_SHORTEST_NUMBER, _MOST_WORDS, _WORDED_CHARACTERS = 5, 50, 2000
_LONGEST_CHAIN = 50
_IBAN = re.compile("[A-Z]{2}[0-9]{2}[A-Z0-9]{11,30}")
_WORD = re.compile(r"\w{4,}")

_KEY = "booked_on, amount, currency"
_PREPARE = f"""CREATE INDEX entries_by_day ON entries ({_KEY});
CREATE TABLE stored_entries (id, account, {_KEY}, text);
CREATE TABLE copies (line INTEGER PRIMARY KEY, id);
CREATE TABLE fuller_texts (id PRIMARY KEY, text)"""
_DROP_UNLIKE = f"""DELETE FROM stored_entries WHERE rowid > ?
    AND ({_KEY}) NOT IN (SELECT {_KEY} FROM entries)"""
_ALL = f"""(SELECT {_KEY}, file, series, line, id, account, text FROM entries
    UNION ALL SELECT {_KEY}, {_STORED}, 0, 0, id, account, text FROM stored_entries)"""
_ALIKE = f"""SELECT * FROM {_ALL} WHERE ({_KEY}) IN (SELECT {_KEY} FROM {_ALL}
    GROUP BY {_KEY} HAVING min(file) < max(file) OR min(series) < max(series))
    ORDER BY {_KEY}, file, series, line, id"""
_APPLY = """
UPDATE entries SET id = copies.id FROM copies WHERE copies.line = entries.line;
DELETE FROM entries WHERE line IN (SELECT line FROM (
    SELECT line, row_number() OVER (PARTITION BY id ORDER BY line) AS copy FROM entries
    WHERE id IN (SELECT id FROM copies)
) WHERE copy > 1);
UPDATE entries SET text = fuller_texts.text FROM fuller_texts WHERE fuller_texts.id = entries.id;
DROP TABLE stored_entries"""


async def count_once(sheet: Worksheet, stored_in: tuple[Database, str] | None) -> None:
    ((first_day, last_day),) = await sheet.query(
        "SELECT min(booked_on), max(booked_on) FROM entries"
    )
    if first_day is None:
        return
    await sheet.query(_PREPARE)
    if stored_in:
        await _add_stored(sheet, *stored_in, first_day, last_day)
    waiting: list[Sequence[Any]] = []
    async for columns in sheet.batches(_ALIKE):
        rows = list(zip(*columns, strict=True))
        # The last group may go on in the next batch.
        end = next(place for place, row in enumerate(rows) if row[:3] == rows[-1][:3])
        if end:
            await _pair(sheet, waiting + rows[:end])
            waiting = []
        waiting += rows[end:]
    await _pair(sheet, waiting)
    await sheet.query(_APPLY)


async def _add_stored(
    sheet: Worksheet, database: Database, merchant_id: str, first_day: str, last_day: str
) -> None:
    async def add() -> None:
        ((before,),) = await sheet.query("SELECT coalesce(max(rowid), 0) FROM stored_entries")
        await sheet.add("stored_entries", columns_of(rows))
        await sheet.query(_DROP_UNLIKE, before)
        rows.clear()

    entry = bank_entries.c
    query = select(*entry["id", "account", "booked_on", "amount", "currency", "text"]).where(
        entry.merchant_id == merchant_id, entry.booked_on >= first_day, entry.booked_on <= last_day
    )
    rows: list[Sequence[Any]] = []
    size = 0
    async with database.snapshot() as snapshot:
        async for row in snapshot.stream(query):
            rows.append(tuple(row))
            size += len(row["text"])
            if len(rows) == BATCH_LINES or size > 1 << 22:
                size = 0
                await add()
    if rows:
        await add()


class _Entry(NamedTuple):
    series: tuple[int, int]
    line: int
    id: str
    parts: EntryId
    account: str
    text: str

    @property
    def has_camt_reference(self) -> bool:
        """The camt formats give an entry the same reference. The others shorten or change it."""
        return bool(self.parts.reference) and self.parts.format.startswith("camt")

    @property
    def words(self) -> list[str]:
        found = dict.fromkeys(_WORD.findall(self.text[:_WORDED_CHARACTERS].lower()))
        return sorted(found, key=len, reverse=True)[:_MOST_WORDS]


@dataclass
class _Original:
    entry: _Entry
    formats: set[str]  # in which it has been listed
    last_series: tuple[int, int]
    texts: list[str]  # from this run's files


@dataclass
class _Alike:
    """The entries of one account, day and money, each of which stands once."""

    has_formats: bool
    copies: list[tuple[int, _Original]] = field(default_factory=list)
    _by_clue: defaultdict[Hashable, list[_Original]] = field(
        default_factory=lambda: defaultdict(list)
    )
    # From a statement's opening balance to its closing ones, and to all that follow from those.
    _closings: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    _chains: dict[str, set[str]] = field(default_factory=dict)
    _passed: Counter[Hashable] = field(default_factory=Counter)

    def add_series(self, entries: Sequence[_Entry]) -> None:
        self._chains.clear()
        for each in entries:
            if each.parts.opening and each.parts.closing:
                self._closings[each.parts.opening].add(each.parts.closing)
        if not (is_stored := entries[0].series[0] == _STORED):
            entries = [each for each in entries if not self._repeats(each, ("id", each.id))]
            entries = [each for each in entries if not self._repeats(each, each.parts.content)]
            entries = self._without_those_of_other_formats(entries) if self.has_formats else entries
        for entry in entries:
            self._index(
                entry, _Original(entry, set(), entry.series, [] if is_stored else [entry.text])
            )

    def _are_chained(self, own: EntryId, theirs: EntryId) -> bool:
        if own.opening == theirs.opening:
            return False
        # Formats date an opening balance differently, so a day that nets to zero would seem to
        # follow itself.
        if own.format != theirs.format and own.closing == theirs.closing:
            return False
        return own.opening in self._chain(theirs.closing) or theirs.opening in self._chain(
            own.closing
        )

    def _chain(self, closing: str) -> set[str]:
        if closing not in self._chains:
            found = [closing] if closing else []
            for balance in found:
                later = (each for each in self._closings.get(balance, ()) if each not in found)
                found += islice(later, _LONGEST_CHAIN - len(found))
            self._chains[closing] = set(found)
        return self._chains[closing]

    def _without_those_of_other_formats(self, entries: Sequence[_Entry]) -> Sequence[_Entry]:
        # A word that two of them share, such as the payer's name, tells neither apart.
        uses = Counter(word for entry in entries for word in entry.words)
        for clues in (
            lambda entry: [("reference", entry.parts.reference)] if entry.parts.reference else [],
            lambda entry: [("word", word) for word in entry.words if uses[word] == 1],
            lambda entry: [("closing", entry.parts.closing)] if entry.parts.closing else [],
            lambda entry: ["any"],
        ):
            entries = [e for e in entries if not any(self._pairs(e, clue) for clue in clues(e))]
        return entries

    def _repeats(self, entry: _Entry, clue: Hashable) -> bool:
        found = self._untried(clue, entry.series)
        is_exact = clue != entry.parts.content
        fitting = (
            e for e in found if is_exact or not self._are_chained(entry.parts, e.entry.parts)
        )
        return self._take(entry, fitting)

    def _pairs(self, entry: _Entry, clue: Hashable) -> bool:
        is_exact = clue == ("reference", entry.parts.reference)
        fitting = (
            each
            for each in self._untried(clue, (entry.parts.format, entry.has_camt_reference))
            if entry.parts.format not in each.formats
            if is_exact or not (entry.has_camt_reference and each.entry.has_camt_reference)
            if is_exact or not self._are_chained(entry.parts, each.entry.parts)
        )
        return self._take(entry, fitting)

    def _untried(self, clue: Hashable, asker: Hashable) -> Iterator[_Original]:
        """Each is offered once to each kind of asker, so that many equal amounts stay quick."""
        found = self._by_clue.get(clue, ())
        while (place := self._passed[clue, asker]) < len(found):
            self._passed[clue, asker] += 1
            yield found[place]

    def _take(self, entry: _Entry, fitting: Iterable[_Original]) -> bool:
        original = next((each for each in fitting if each.last_series != entry.series), None)
        if original:
            original.last_series = entry.series
            self.copies.append((entry.line, original))
            if not any(entry.text in text for text in original.texts):
                original.texts.append(entry.text)
            if entry.parts.format not in original.formats:
                self._index(entry, original)
        return original is not None

    def _index(self, entry: _Entry, original: _Original) -> None:
        original.formats.add(entry.parts.format)
        clues: list[Hashable] = [("id", entry.id), entry.parts.content]
        if self.has_formats:
            clues += ["any", ("reference", entry.parts.reference), ("closing", entry.parts.closing)]
            clues += [("word", word) for word in entry.words]
        for clue in clues:
            self._by_clue[clue].append(original)


async def _pair(sheet: Worksheet, rows: Sequence[Sequence[Any]]) -> None:
    copies, texts = await asyncio.to_thread(_find_copies, rows)
    for table, found in (("copies", copies), ("fuller_texts", texts)):
        if found:
            await sheet.add(table, columns_of(found))


def _find_copies(
    rows: Sequence[Sequence[Any]],
) -> tuple[list[tuple[int, str]], list[tuple[str, str]]]:
    """The id for each line that is a copy, and the text for each such id."""
    copies, texts = [], {}
    for _, group in groupby(rows, itemgetter(0, 1, 2)):
        entries = [
            _Entry((file, series), line, own, EntryId(*own.split("/")), account, text)
            for *_, file, series, line, own, account, text in group
        ]
        for own in _by_account(entries):
            alike = _Alike(len({entry.parts.format for entry in own}) > 1)
            for _, series in groupby(own, attrgetter("series")):
                alike.add_series(list(series))
            for line, original in alike.copies:
                copies.append((line, original.entry.id))
                texts[original.entry.id] = original
    return copies, [(own, " ".join(each.texts).strip()) for own, each in texts.items()]


def _by_account(entries: Sequence[_Entry]) -> Iterable[list[_Entry]]:
    """One format may name an account by its IBAN, and another by its number in that IBAN."""
    numbers = {account: _number(account) for account in {entry.account for entry in entries}}
    ibans: defaultdict[str, set[str]] = defaultdict(set)
    for iban in filter(_IBAN.fullmatch, numbers.values()):
        # Some countries end the number with one or two check digits.
        for end in (len(iban), len(iban) - 1, len(iban) - 2):
            for start in range(4, end - _SHORTEST_NUMBER + 1):
                ibans[iban[start:end]].add(iban)
    accounts: defaultdict[str, list[_Entry]] = defaultdict(list)
    for entry in entries:
        number = numbers[entry.account]
        own = ibans.get(number, set())
        accounts[min(own) if len(own) == 1 else number].append(entry)
    return accounts.values()


def _number(account: str) -> str:
    """Without spaces, a bank's code before a slash, leading zeros or a currency at the end."""
    text = re.sub("[^A-Z0-9/]", "", account.upper())
    if text[-3:] in EXPONENTS:
        text = text[:-3].rstrip("/")
    return text.rpartition("/")[2].lstrip("0") or account
