"""Reading the payments' ledger. No balance is stored: each is a sum of postings."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Any, TypeAlias

from msgspec import Struct
from sqlalchemy import Select, func, or_, select

from payonce.db.paging import Page, Window, matching, read_page, view_row
from payonce.db.port import Database, Row
from payonce.db.schema import postings
from payonce_model.core.ledger import Account, Movement
from payonce_model.core.time import DAY, Instant

# Balances, by currency and account.
Totals: TypeAlias = Counter[tuple[str, str]]

# The table also holds the postings of pools, whose accounts are named `pool:bucket`. They count
# stock, uses and stored value, and are no part of the money at the provider.
IS_POOLED = postings.c.source.contains(":")


class PostingView(Struct):
    id: str
    payment_id: str | None
    movement: Movement
    source: Account
    destination: Account
    amount: int
    currency: str
    cause_id: str
    created_at: datetime


class Balance(Struct):
    account: Account
    currency: str
    balance: int


class Equation(Struct):
    """captured - refunded - charged_back + cleared = net. The other figures stand apart."""

    currency: str
    captured: int
    refunded: int
    charged_back: int
    net: int
    disputed: int
    owed: int
    fees: int
    suspense: int
    cleared: int


async def list_postings(
    database: Database,
    merchant_id: str,
    window: Window,
    account: str | None = None,
    **wanted: object,
) -> Page[PostingView]:
    conditions = [~IS_POOLED, *matching(postings, **wanted)]
    if account is not None:
        conditions.append(or_(postings.c.source == account, postings.c.destination == account))
    return await read_page(database, postings, merchant_id, conditions, window, _view)


async def read_balances(
    database: Database, merchant_id: str, as_of: Instant | None = None, **wanted: object
) -> list[Balance]:
    """Of the postings made up to and including `as_of`."""
    query = sums_by_route(merchant_id, **wanted)
    if as_of is not None:
        query = query.where(postings.c.created_at <= as_of)
    totals = totals_of(await database.query(query))
    return [Balance(Account(name), code, total) for (code, name), total in sorted(totals.items())]


def sums_by_route(merchant_id: str, **wanted: object) -> Select[Any]:
    route = (postings.c.currency, postings.c.source, postings.c.destination)
    query = select(*route, func.sum(postings.c.amount)).group_by(*route)
    return query.where(~IS_POOLED, *matching(postings, merchant_id=merchant_id, **wanted))


def totals_of(sums: Iterable[Row]) -> Totals:
    totals: Totals = Counter()
    for row in sums:
        totals[row[0], row[1]] -= int(row[3])
        totals[row[0], row[2]] += int(row[3])
    return totals


def equations(balances: list[Balance]) -> list[Equation]:
    totals: Totals = Counter({(b.currency, b.account): b.balance for b in balances})
    return [equation(code, totals) for code in dict.fromkeys(b.currency for b in balances)]


def equation(currency: str, totals: Totals) -> Equation:
    def held(account: Account) -> int:
        return totals[currency, account]

    cleared = -held(Account.REFUNDS_CLEARED)
    return Equation(
        currency,
        captured=-held(Account.SALES),
        refunded=held(Account.REFUNDS),
        charged_back=held(Account.CHARGEBACKS),
        net=cleared - held(Account.SALES) - held(Account.REFUNDS) - held(Account.CHARGEBACKS),
        disputed=held(Account.DISPUTED),
        owed=-held(Account.REFUNDS_OWED),
        fees=held(Account.FEES),
        suspense=held(Account.SUSPENSE),
        cleared=cleared,
    )


def _view(row: Row) -> PostingView:
    return view_row(row, PostingView, "pst")


# Running sums of the ledger. Postings never change, so each is added once and not read again.


POSTINGS_AT_ONCE = 50_000


class Tally:
    """One merchant's, in one process. It is exact as of the last `catch_up`."""

    def __init__(self, merchant_id: str) -> None:
        self._merchant_id = merchant_id
        self._lock = asyncio.Lock()
        self._position = 0
        self._totals: Totals = Counter()
        self._daily: Counter[tuple[str, str, int]] = Counter()
        self._postings: Counter[str] = Counter()

    def busiest_currency(self) -> str | None:
        return next((currency for currency, _ in self._postings.most_common(1)), None)

    def equations(self) -> list[Equation]:
        currencies = sorted({currency for currency, _ in self._totals})
        return [equation(currency, self._totals) for currency in currencies]

    def moved(self, currency: str, movement: Movement, day: int) -> int:
        """`day` counts UTC days from the epoch."""
        return self._daily[currency, movement, day]

    async def catch_up(self, database: Database) -> None:
        async with self._lock:
            horizon = await database.horizon(self._merchant_id)
            while self._position < horizon:
                await self._add_next(database, horizon)

    async def _add_next(self, database: Database, horizon: int) -> None:
        batch = (
            select(postings, (postings.c.created_at // DAY).label("day"))
            .where(postings.c.merchant_id == self._merchant_id, ~IS_POOLED)
            .where(postings.c.position > self._position, postings.c.position <= horizon)
            .order_by(postings.c.position)
            .limit(POSTINGS_AT_ONCE)
            .subquery("batch")
        ).c
        route = (batch.currency, batch.source, batch.destination)
        sums = (
            func.sum(batch.amount).label("total"),
            func.count().label("postings"),
            func.max(batch.position).label("last"),
        )
        rows = await database.query(
            select(*route, *sums, batch.movement, batch.day).group_by(
                *route, batch.movement, batch.day
            )
        )
        self._totals.update(totals_of(rows))
        for row in rows:
            self._daily[row["currency"], row["movement"], row["day"]] += int(row["total"])
            self._postings[row["currency"]] += row["postings"]
        self._position = max((row["last"] for row in rows), default=horizon)
