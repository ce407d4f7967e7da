"""Holding the ledger to the provider's balance.

The law: for each provider account and currency, `provider` equals the provider's own balance, apart
from movements that it has not listed yet. It is checked in two steps. The ledger must come to what
the stored lines do; and after each pull, to what the provider's API states.

An account may have had money before payonce first listed it. The first comparison takes whatever
the lines do not explain as that opening balance, and every later one is held to it.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeAlias

from msgspec import Struct
from sqlalchemy import ColumnElement, FromClause, Select, case, exists, func, select, union

from payonce.clock import to_datetime
from payonce.codec import decode, to_text
from payonce.db.paging import matching
from payonce.db.port import Snapshot, Statement, inserting
from payonce.db.schema import balance_checks, payments, postings
from payonce.db.schema import reconciliation_runs as runs
from payonce.db.schema import settlement_lines as lines
from payonce.kernel.execute import Kernel
from payonce.payments.daily_sums import all_sums
from payonce.payments.ledger import postings_of
from payonce.providers.port import IncompleteListing, ListingForbidden, Settling, StatingBalance
from payonce.settlement.queries import DUE, IS_ITS_PAYMENT, LINE_FOR, is_payment_of, within
from payonce.settlement.results import FileRead
from payonce_model.core.ledger import Account, Movement
from payonce_model.core.money import Money
from payonce_model.core.policy import DEFAULT_ACCOUNT
from payonce_model.core.time import DAY, HOUR, MINUTE, Instant
from payonce_model.lifecycles.reconciliation_run import FINISHED

# The provider's balance includes the lines since the last pull, so those are listed too.
LONGEST_UNPULLED, MOST_UNPULLED = 35 * DAY, 200_000
# The balance must stand still while the newest lines are listed.
TRIES = 5
IDS_AT_ONCE = 2000

# By provider account and currency.
Amounts: TypeAlias = Counter[tuple[str, str]]
Span: TypeAlias = tuple[Instant, Instant]

_PROVIDER = Account.PROVIDER.value
_NEW = inserting(balance_checks)
_SAVE = Statement(
    _NEW.on_conflict_do_update(
        index_elements=balance_checks.primary_key,
        set_={name: _NEW.excluded[name] for name in ("agrees", "record")},
    )
)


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


class Comparison(Struct):
    # The start of the listings that it rests on, and the provider's balances at that time.
    since_at: Instant
    held_then: dict[str, int]
    checks: list[BalanceCheck]


class _RunFiles(Struct):
    files: list[FileRead]


def reach(spans: Iterable[Span], start: Instant) -> Instant:
    """How far they cover the time from `start`, end to end."""
    for first, last in sorted(spans):
        if first <= start:
            start = max(start, last)
    return start


async def completely_listed(snapshot: Snapshot, merchant_id: str, since: Instant) -> list[Span]:
    query = select(*runs.c["start_at", "end_at", "record"]).where(
        *matching(runs, merchant_id=merchant_id, state=FINISHED.value), runs.c.end_at > since
    )
    return [
        (row[0] or 0, row[1])
        async for row in snapshot.stream(query)
        if any(file.is_complete for file in decode(row[2], _RunFiles).files)
    ]


async def latest_comparison(
    snapshot: Snapshot, merchant_id: str, *conditions: ColumnElement[bool]
) -> Comparison | None:
    ours = matching(balance_checks, merchant_id=merchant_id, provider_account=DEFAULT_ACCOUNT)
    query = select(balance_checks.c.record).where(*ours, *conditions)
    rows = snapshot.stream(query.order_by(balance_checks.c.created_at.desc()).limit(1))
    return next(iter([decode(row[0], Comparison) async for row in rows]), None)


class Books:
    """One merchant's ledger and lines, as of one instant."""

    def __init__(self, snapshot: Snapshot, merchant_id: str) -> None:
        self._snapshot, self._merchant_id = snapshot, merchant_id
        self._is_itemized = lines.c.merchant_id == merchant_id, lines.c.is_itemized == 1

    async def has_lines_to_post(self) -> bool:
        """While a run is posting, or after one has crashed, the law need not hold."""
        due = select(lines.c.id).where(*matching(lines, merchant_id=self._merchant_id, posting=DUE))
        return bool([row async for row in self._snapshot.stream(due.limit(1))])

    async def ledger(self) -> Amounts:
        return await self._into_provider(all_sums(self._merchant_id))

    async def listed(self, *conditions: ColumnElement[bool]) -> Amounts:
        groups = lines.c["provider_account", "currency"]
        query = select(*groups, func.sum(lines.c.net)).where(*self._is_itemized, *conditions)
        return await self._amounts(query.group_by(*groups))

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
        ids = (
            select(c).where(*is_chosen) for c in payments.c["provider_charge_id", "settlement_id"]
        )
        is_theirs = lines.c.id.in_(lines_under(self._merchant_id, union(*ids)))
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
    kinds = {Movement.CAPTURE.value: "capture", **{str(k): v for k, v in LINE_FOR.items()}}
    is_listed = exists().where(
        IS_ITS_PAYMENT,
        lines.c.is_itemized == 1,
        lines.c.verdict == "matched",
        func.coalesce(lines.c.part_id, payments.c.id) == moved.c.cause_id,
        # A fee is on the line of the capture or dispute that caused it.
        lines.c.kind == case(kinds, value=moved.c.movement, else_=lines.c.kind),
    )
    query = select(moved.c.payment_id).join_from(moved, payments, is_payment_of(moved))
    return query.where(_moves_provider(moved), ~is_listed)


# Comparing with what the provider's API states.


async def compare_with_provider(
    kernel: Kernel, merchant_id: str, provider: Settling, pulled_from: Instant
) -> None:
    """After a pull. If the provider does not say, the last comparison stands."""
    if not isinstance(provider, StatingBalance):
        return
    database, now = kernel.database, kernel.clock()
    async with database.snapshot() as snapshot:
        earlier = await latest_comparison(snapshot, merchant_id)
        first_at = min(pulled_from, earlier.since_at) if earlier else pulled_from
        spans = await completely_listed(snapshot, merchant_id, first_at)
    if earlier and reach(spans, earlier.since_at) < now - LONGEST_UNPULLED:
        earlier = None
    since_at = earlier.since_at if earlier else pulled_from
    if (reached_at := reach(spans, since_at)) < now - LONGEST_UNPULLED:
        return
    with suppress(IncompleteListing, ListingForbidden):
        # The hour before is listed again, for the lines that the provider had not listed by then.
        stated, recent = await _read_balances(provider, max(since_at, reached_at - HOUR), now)
        async with database.snapshot() as snapshot:
            books = Books(snapshot, merchant_id)
            if await books.has_lines_to_post():
                return
            not_pulled = await _not_stored(snapshot, merchant_id, recent)
            found = await _compare(books, stated, not_pulled, since_at, earlier, now)
        key = {"merchant_id": merchant_id, "provider_account": DEFAULT_ACCOUNT, "created_at": now}
        agrees = not any(check.difference for check in found.checks)
        await database.write([(_SAVE, key | {"agrees": int(agrees), "record": to_text(found)})])


async def _read_balances(
    provider: Any, start: Instant, now: Instant
) -> tuple[Sequence[Money], dict[str, Money]]:
    """With the net of each line from `start` that they include."""

    async def nets(first: Instant, end: Instant) -> dict[str, Money]:
        found = {}
        async for line in provider.settlement_lines(first, end):
            # A listing also has the earlier lines of its payouts.
            # A line in a currency that we cannot hold has no time, and is in no balance of ours.
            if line.earliest_at is not None and line.earliest_at >= first:
                found[line.id] = Money(line.net, line.currency)
            if len(found) > MOST_UNPULLED:
                raise IncompleteListing("There are too many lines since the last pull.")
        return found

    stated, lately = await provider.balances(), max(start, now - 5 * MINUTE)
    older = await nets(start, lately) if start < lately else {}
    for _ in range(TRIES):
        # The provider's clock may be ahead of ours.
        newest, before = await nets(lately, now + DAY), stated
        if (stated := await provider.balances()) == before:
            return stated, older | newest
    raise IncompleteListing("The balance did not stand still.")


async def _not_stored(snapshot: Snapshot, merchant_id: str, nets: dict[str, Money]) -> Counter[str]:
    ids, left = list(nets), dict(nets)
    for first in range(0, len(ids), IDS_AT_ONCE):
        is_given = lines.c.id.in_(ids[first : first + IDS_AT_ONCE])
        query = select(lines.c.id).where(lines.c.merchant_id == merchant_id, is_given)
        async for row in snapshot.stream(query):
            del left[row[0]]
    totals: Counter[str] = Counter()
    for net in left.values():
        totals[net.currency] += net.amount
    return totals


async def _compare(
    books: Books,
    balances: Sequence[Money],
    not_pulled: Counter[str],
    since_at: Instant,
    earlier: Comparison | None,
    now: Instant,
) -> Comparison:
    def of_account(amounts: Amounts) -> Counter[str]:
        return Counter({code: n for (name, code), n in amounts.items() if name == DEFAULT_ACCOUNT})

    stated = Counter({money.currency: money.amount for money in balances})
    ledger, not_listed = of_account(await books.ledger()), of_account(await books.not_listed())
    at = func.coalesce(lines.c.occurred_at, -1)
    held_then = Counter(earlier.held_then if earlier else stated)
    if earlier is None:
        held_then.subtract(not_pulled)
        held_then.subtract(of_account(await books.listed(*within(at, since_at, None))))
    # Older files may have been reconciled since, and the ledger then holds that part itself.
    before = of_account(await books.listed(*within(at, None, since_at)))
    checks = []
    for code in sorted({*stated, *ledger, *held_then}):
        opening = held_then[code] - before[code]
        difference = stated[code] - (opening + ledger[code] - not_listed[code] + not_pulled[code])
        figures = opening, ledger[code], not_listed[code], not_pulled[code], stated[code]
        checks.append(BalanceCheck(DEFAULT_ACCOUNT, code, to_datetime(now), *figures, difference))
    return Comparison(since_at, dict(held_then), checks)
