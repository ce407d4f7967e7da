"""Running sums of the ledger. Postings never change, so each is added once and not read again."""

import asyncio
from collections import Counter

from sqlalchemy import func, select

from payonce.database.port import Database
from payonce.store.ledger import IS_POOLED, Equation, Totals, equation, totals_of
from payonce.store.tables import postings
from payonce_model.instants import DAY
from payonce_model.ledger import Movement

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
