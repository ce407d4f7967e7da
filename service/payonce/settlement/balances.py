"""Holding the ledger to the provider's balance.

For each provider account and currency, `provider` equals the provider's own balance, apart
from movements that it has not listed yet. It is checked in two steps. The ledger must come to what
the stored lines do; and after each pull, to what the provider's API states.

An account may have had money before payonce first listed it. The first comparison takes whatever
the provider's own listing does not explain as that opening balance, and every later one is held to
it. No file has a say in that. If a run changes the lines that a comparison rested on, the
comparison is out of date.
"""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Any, TypeAlias

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import (
    ColumnElement,
    FromClause,
    Select,
    and_,
    case,
    exists,
    func,
    select,
    tuple_,
    union,
)

from payonce.codec import decode
from payonce.db.paging import matching
from payonce.db.port import Snapshot
from payonce.db.schema import balance_checks, payments, postings
from payonce.db.schema import settlement_lines as lines
from payonce.payments.daily_sums import all_sums
from payonce.payments.ledger import postings_of
from payonce.settlement.queries import DUE, IS_ITS_PAYMENT, LINE_FOR, is_payment_of
from payonce_model.core.ledger import Account
from payonce_model.core.time import Instant

# By provider account and currency.
Amounts: TypeAlias = Counter[tuple[str, str]]
Span: TypeAlias = tuple[Instant, Instant]

_PROVIDER = Account.PROVIDER.value
LINE_AT = func.coalesce(lines.c.occurred_at, -1)


class BalanceCheck(Struct):
    """opening + ledger - not_listed + not_pulled + difference = stated"""

    provider_account: str
    currency: str
    compared_at: datetime
    opening: int
    ledger: int
    # Ours that no stored line lists, and the provider's lines that no run has stored.
    not_listed: int
    not_pulled: int
    stated: int
    difference: int
    # A run has since changed the lines that it rests on, so it shows neither agreement nor a fault.
    is_out_of_date: bool = False

    @property
    def is_faulty(self) -> bool:
        return bool(self.difference) and not self.is_out_of_date


class Listed(Struct):
    """What the stored lines come to by currency, from a comparison's point of view."""

    before_listings: dict[str, int]
    while_pulled: dict[str, int]
    until_compared: dict[str, int]


class Comparison(Struct):
    # The start of the listings that it rests on, and the provider's balances at that time.
    since_at: Instant
    held_then: dict[str, int]
    checks: list[BalanceCheck]
    pulled_until_at: Instant
    compared_at: Instant
    # The same, or later if a line that was stored by then has a later time.
    lines_end_at: Instant
    listed_then: Listed
    listed_now: Listed

    def is_out_of_date(self, until: Instant | None = None) -> bool:
        """For the lines before `until`. Storing those that were not pulled yet changes nothing."""
        then, now = self.listed_then, self.listed_now
        pulled, rest = Counter(now.while_pulled), Counter(now.until_compared)
        pulled.subtract(then.while_pulled)
        rest.subtract(then.until_compared)
        gained = pulled.copy()
        gained.update(rest)
        if until is not None and until <= self.pulled_until_at and not any(pulled.values()):
            return False
        awaited = {check.currency: check.not_pulled for check in self.checks}
        is_changed = any(amount not in (0, awaited.get(code)) for code, amount in gained.items())
        return is_changed and (until is None or until > self.since_at)

    def checks_until(self, until: Instant | None) -> list[BalanceCheck]:
        """With what older files have since taken out of the opening balance, or put back."""
        found = []
        for check in self.checks:
            code = check.currency
            opening = self.held_then.get(code, 0) - self.listed_now.before_listings.get(code, 0)
            ledger, is_stale = check.ledger + check.opening - opening, self.is_out_of_date(until)
            found.append(replace(check, opening=opening, ledger=ledger, is_out_of_date=is_stale))
        return found


def reach(spans: Iterable[Span], start: Instant) -> Instant:
    """How far they cover the time from `start`, end to end."""
    for first, last in sorted(spans):
        if first <= start:
            start = max(start, last)
    return start


async def latest_comparison(
    snapshot: Snapshot, merchant_id: str, account: str, *conditions: ColumnElement[bool]
) -> Comparison | None:
    ours = matching(balance_checks, merchant_id=merchant_id, provider_account=account)
    query = select(balance_checks.c.record).where(*ours, *conditions)
    rows = snapshot.stream(query.order_by(balance_checks.c.created_at.desc()).limit(1))
    return next(iter([decode(row[0], Comparison) async for row in rows]), None)


class Books:
    """One merchant's ledger and lines as of one instant, at one provider account or at all."""

    def __init__(self, snapshot: Snapshot, merchant_id: str, account: str | None) -> None:
        self._snapshot, self._merchant_id, self._account = snapshot, merchant_id, account
        self._is_ours = matching(lines, merchant_id=merchant_id, provider_account=account)
        self._is_itemized = *self._is_ours, lines.c.is_itemized == 1

    async def has_lines_to_post(self) -> bool:
        """While a run is posting, or after one has crashed, the law need not hold."""
        due = select(lines.c.id).where(*self._is_ours, lines.c.posting == DUE)
        return bool([row async for row in self._snapshot.stream(due.limit(1))])

    async def ledger(self) -> Amounts:
        return await self._into_provider(all_sums(self._merchant_id))

    async def listed(self, *conditions: ColumnElement[bool]) -> Amounts:
        groups = lines.c["provider_account", "currency"]
        query = select(*groups, func.sum(lines.c.net)).where(*self._is_itemized, *conditions)
        return await self._amounts(query.group_by(*groups))

    async def lines_end_at(self, now: Instant) -> Instant:
        query = select(func.max(LINE_AT)).where(*self._is_itemized, now <= LINE_AT)
        return max([now, *[row[0] + 1 async for row in self._snapshot.stream(query) if row[0]]])

    async def listed_around(self, since_at: Instant, pulled_at: Instant, end: Instant) -> Listed:
        part = case((since_at > LINE_AT, 0), (pulled_at > LINE_AT, 1), else_=2).label("part")
        each = select(part, *lines.c["currency", "net"]).where(*self._is_itemized, end > LINE_AT)
        own = each.subquery().c
        query = select(own.part, own.currency, func.sum(own.net)).group_by(own.part, own.currency)
        parts: list[dict[str, int]] = [{}, {}, {}]
        async for row in self._snapshot.stream(query):
            parts[row[0]][row[1]] = int(row[2])
        return Listed(*parts)

    async def not_listed(self) -> Amounts:
        ours = select(postings).where(postings.c.merchant_id == self._merchant_id).subquery()
        return await self._beyond_lines(_with_unlisted(ours))

    async def unexplained_in(self, payment_ids: Select[Any]) -> Amounts:
        """By how much these payments break the law. One that awaits a line counts for nothing."""
        theirs = postings_of(self._merchant_id, payment_ids).subquery()
        amounts = await self._beyond_lines(payment_ids)
        amounts.subtract(await self._beyond_lines(_with_unlisted(theirs)))
        return amounts

    async def _beyond_lines(self, payment_ids: Select[Any]) -> Amounts:
        """What these payments and their lines have put into `provider`, less the lines' nets."""
        chosen = select(payment_ids.cte().c[0])
        amounts = await self._into_provider(postings_of(self._merchant_id, chosen).subquery())
        is_chosen = payments.c.merchant_id == self._merchant_id, payments.c.id.in_(chosen)
        charges = (
            select(payments.c.provider_account, charge).where(*is_chosen)
            for charge in payments.c["provider_charge_id", "settlement_id"]
        )
        named = union(*charges).cte()
        is_theirs = and_(
            lines.c.id.in_(lines_under(self._merchant_id, select(named.c[1]))),
            tuple_(*lines.c["provider_account", "charge_id"]).in_(select(named)),
        )
        groups = lines.c["provider_account", "currency", "posted"]
        query = select(*groups, func.sum(lines.c.net), func.count()).group_by(*groups)
        async for row in self._snapshot.stream(query.where(*self._is_itemized, is_theirs)):
            amounts[row[0], row[1]] -= int(row[3])
            for _, currency, amount in decode(row[2] or "[]", list[tuple[str, str, int]]):
                amounts[row[0], currency] += amount * row[4]
        return amounts

    async def _into_provider(self, moved: FromClause) -> Amounts:
        signed = case((moved.c.destination == _PROVIDER, moved.c.amount), else_=-moved.c.amount)
        groups = moved.c["provider_account", "currency"]
        query = select(*groups, func.sum(signed)).where(_moves_provider(moved))
        if self._account:
            query = query.where(moved.c.provider_account == self._account)
        return await self._amounts(query.group_by(*groups))

    async def _amounts(self, query: Select[Any]) -> Amounts:
        rows = self._snapshot.stream(query)
        return Counter({(row[0], row[1]): int(row[2]) async for row in rows})


def lines_under(merchant_id: str, charge_ids: Any) -> Select[Any]:
    """Their ids, by the index alone. Asked for more, SQLite would read all the lines."""
    own = lines.alias()
    return select(own.c.id).where(own.c.merchant_id == merchant_id, own.c.charge_id.in_(charge_ids))


def _moves_provider(moved: FromClause) -> ColumnElement[bool]:
    return (moved.c.source == _PROVIDER) | (moved.c.destination == _PROVIDER)


def _with_unlisted(moved: FromClause) -> Select[Any]:
    """The payments that have one of these postings, for which no line agrees."""
    is_listed = exists().where(
        IS_ITS_PAYMENT,
        lines.c.is_itemized == 1,
        lines.c.verdict == "matched",
        func.coalesce(lines.c.part_id, payments.c.id) == moved.c.cause_id,
        # A fee is on the line of the capture or dispute that caused it.
        lines.c.kind == case(LINE_FOR, value=moved.c.movement, else_=lines.c.kind),
    )
    query = select(moved.c.payment_id).join_from(moved, payments, is_payment_of(moved))
    return query.where(_moves_provider(moved), ~is_listed)
