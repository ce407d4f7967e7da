"""The journal, as CSV or Beancount. It is read and written a page at a time."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import lru_cache
from typing import Literal, NamedTuple
from unicodedata import category

from sqlalchemy import select

from payonce.books.locks import read_locks
from payonce.clock import to_datetime
from payonce.db.paging import matching
from payonce.db.port import Row
from payonce.db.schema import payments, postings
from payonce.errors import invalid_request
from payonce.kernel.execute import Kernel
from payonce.payments.daily_sums import IS_POOLED, is_in, spans_of
from payonce.periods import Period, day_of
from payonce.settlement.queries import is_payment_of
from payonce.spreadsheets import Verbatim, csv_lines
from payonce_model.books.journal import TYPES, AccountType, account_names, wallet_route
from payonce_model.core.money import EXPONENTS, Money
from payonce_model.core.policy import DEFAULT_ACCOUNT
from payonce_model.core.pools import Flow

PAGE_POSTINGS = 1000

Format = Literal["csv", "beancount"]
Grouping = Literal["posting", "day"]
MEDIA_TYPES: dict[Format, str] = {"csv": "text/csv", "beancount": "text/plain"}


class References(NamedTuple):
    provider_account: str | None
    # The locked day on which the money moved, for an entry that came too late for it.
    belongs_to: date | None
    posting_id: str | None = None
    payment_id: str | None = None
    reference: str | None = None
    provider_charge_id: str | None = None
    wallet_id: str | None = None
    cause_id: str | None = None
    occurred_at: datetime | None = None


class Entry(NamedTuple):
    day: str
    movement: str
    credited: str
    debited: str
    currency: str
    amount: int
    references: References


@dataclass(frozen=True, slots=True)
class Export:
    merchant_id: str
    period: Period
    format: Format
    by: Grouping
    names: Mapping[str, str]
    # None for all, with the wallets, which are at no provider.
    provider_account: str | None = None

    @property
    def file_name(self) -> str:
        account = f"{self.provider_account}-" if self.provider_account else ""
        return f"journal-{account}{self.period.in_a_file_name}.{self.format}"

    async def text(self, kernel: Kernel) -> AsyncIterator[str]:
        pages = _pages(kernel, self.merchant_id, self.period, self.provider_account)
        writer = _Csv(self) if self.format == "csv" else _Beancount(self)
        yield writer.heading()
        async for page in _by_day(pages) if self.by == "day" else pages:
            yield writer.entries(page)


def chosen_names(of_merchant: Mapping[str, str], given: str) -> dict[str, str]:
    try:
        return {**of_merchant, **account_names(given)}
    except ValueError as error:
        raise invalid_request(f"In the accounts' names: {error}.") from None


def major(amount: int, currency: str) -> str:
    return Money(amount, currency).major if currency in EXPONENTS else str(amount)


# Reading.


async def _pages(
    kernel: Kernel, merchant_id: str, period: Period, account: str | None
) -> AsyncIterator[list[Entry]]:
    """By day, and then as written. Postings never change, so no transaction need stay open."""
    database, position = kernel.database, postings.c.position
    locks = await read_locks(database, merchant_id)
    late_before = {lock.open_from: lock.ends_at for lock in locks}
    horizon = await database.horizon(merchant_id)
    query = (
        select(postings, *payments.c["reference", "provider_charge_id"])
        .outerjoin_from(postings, payments, is_payment_of(postings))
        .where(*matching(postings, merchant_id=merchant_id, provider_account=account))
        .where(*is_in(period))
        .where(~IS_POOLED | postings.c.source.startswith("wal_", autoescape=True))
        .order_by(position)
        .limit(PAGE_POSTINGS)
    )

    def references(row: Row, wallet_id: str | None) -> References:
        at = row["occurred_at"]
        is_late = at < late_before.get(row["accounting_date"], at)
        return References(
            row["provider_account"],
            day_of(at, period.zone) if is_late else None,
            f"pst_{row['position']}",
            row["payment_id"],
            row["reference"],
            row["provider_charge_id"],
            wallet_id,
            row["cause_id"],
            to_datetime(at),
        )

    async def entries(rows: Sequence[Row]) -> AsyncIterator[Entry]:
        pools = [row["source"].rpartition(":")[0] for row in rows]
        ids = sorted(set(filter(None, pools)))
        wallets = await kernel.kinds.records.load(database, merchant_id, ids) if ids else {}
        for row, pool in zip(rows, pools, strict=True):
            movement, route = row["movement"], (row["source"], row["destination"])
            if pool:
                kind, is_for_order = wallets[pool].value.kind, row["cause_id"].startswith("ord_")
                if not (found := wallet_route(Flow(movement), kind, is_for_order=is_for_order)):
                    continue
                movement, route = f"wallet_{movement}", found
            money = row["currency"], row["amount"]
            yield Entry(row["accounting_date"], movement, *route, *money, references(row, pool))

    for day, first, last in await database.query(spans_of(merchant_id, period)):
        on_day, last = query.where(postings.c.accounting_date == day), min(last, horizon)
        while first <= last and (
            rows := await database.query(on_day.where(position.between(first, last)))
        ):
            yield [entry async for entry in entries(rows)]
            first = rows[-1]["position"] + 1


async def _by_day(pages: AsyncIterator[list[Entry]]) -> AsyncIterator[list[Entry]]:
    sums: Counter[Entry] = Counter()

    def summed() -> list[Entry]:
        entries = [entry._replace(amount=amount) for entry, amount in sums.items()]
        sums.clear()
        return entries

    async for page in pages:
        # A page holds one day's entries. Yielding for each lets other exports have their turn.
        yield summed() if page and sums and next(iter(sums)).day != page[0].day else []
        for entry in page:
            sums[Entry(*entry[:5], 0, References(*entry.references[:2]))] += entry.amount
    yield summed()


# Writing.


class _Csv:
    """Two rows for each entry. Each row states the period, since CSV has no other place for it."""

    def __init__(self, export: Export) -> None:
        self._names, self._period = export.names, Verbatim(str(export.period))

    def heading(self) -> str:
        first = "date", "account", "debit", "credit", "currency", "account_type", "movement"
        return csv_lines([(*first, *References._fields, "period")])

    def entries(self, page: Sequence[Entry]) -> str:
        return csv_lines(row for entry in page for row in self._rows(entry))

    def _rows(self, entry: Entry) -> Iterator[Sequence[object]]:
        day, amount = Verbatim(entry.day), Verbatim(major(entry.amount, entry.currency))
        about = entry.movement, *entry.references, self._period
        for account, *sides in ((entry.debited, amount, ""), (entry.credited, "", amount)):
            name = Verbatim(self._names.get(str(account), account))
            yield day, name, *sides, entry.currency, TYPES[str(account)], *about


_ROOTS = {
    AccountType.ASSET: "Assets",
    AccountType.LIABILITY: "Liabilities",
    AccountType.EQUITY: "Equity",
    AccountType.INCOME: "Income",
    AccountType.EXPENSE: "Expenses",
}


class _Beancount:
    """A transaction for each entry. An account is opened on the day of its first."""

    def __init__(self, export: Export) -> None:
        self._export = export
        self._opened: set[str] = set()

    def heading(self) -> str:
        at = f" at {account}" if (account := self._export.provider_account) else ""
        title = f"The journal of {self._export.merchant_id}{at}, {self._export.period}"
        return f'option "title" {_quoted(title)}\n'

    def entries(self, page: Sequence[Entry]) -> str:
        return "".join(f"{line}\n" for entry in page for line in self._lines(entry))

    def _lines(self, entry: Entry) -> Iterator[str]:
        names, at = self._export.names, entry.references.provider_account
        debited, credited = (
            _account(TYPES[each], names.get(each, each), at if each == "provider" else None)
            for each in (entry.debited, entry.credited)
        )
        for account in sorted({debited, credited} - self._opened):
            self._opened.add(account)
            yield f"\n{entry.day} open {account}"
        yield f"\n{entry.day} * {_quoted(entry.movement.replace('_', ' '))}"
        for name, value in entry.references._asdict().items():
            if value:
                text = value.isoformat() if isinstance(value, date) else value
                yield f"  {name}: {_quoted(text)}"
        amount = f"{major(entry.amount, entry.currency)} {entry.currency}"
        yield f"  {debited}  {amount}"
        yield f"  {credited}  -{amount}"


@lru_cache(maxsize=256)
def _account(type: AccountType, name: str, provider_account: str | None) -> str:
    """A name that is not a whole Beancount account goes under the root of its type."""
    root, *parts = name.split(":")
    if not parts or root not in _ROOTS.values():
        root, parts = _ROOTS[type], [root, *parts]
    if provider_account and provider_account != DEFAULT_ACCOUNT:
        parts.append(provider_account)
    return ":".join([root, *map(_component, parts)])


def _component(text: str) -> str:
    """It holds letters, digits and hyphens, and begins with a capital or a digit."""
    joined = "".join(word[:1].upper() + word[1:] for word in re.split(r"[\s_]", text))
    kept = "".join(each if each.isalpha() or each.isdecimal() else "-" for each in joined)
    return kept if kept and category(kept[0]) in ("Lu", "Nd") else f"X{kept}"


def _quoted(text: str) -> str:
    shown = text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
    return '"' + shown.replace("\\", "\\\\").replace('"', '\\"') + '"'
