"""Holding the ledger to the provider's balance.

The law: for each provider account and currency, `provider` equals the provider's own balance, apart
from movements that it has not listed yet. It is checked in two steps. The ledger must come to what
the stored lines do; and after each pull, to what the provider's API states.

An account may have had money before payonce first listed it. The first comparison takes whatever
the provider's own listing does not explain as that opening balance, and every later one is held to
it. No file has a say in that. If a run changes the lines that a comparison rested on, the
comparison is out of date.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, TypeAlias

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

from payonce.clock import to_datetime
from payonce.codec import decode, to_text
from payonce.db.paging import matching
from payonce.db.port import Database, Snapshot, Statement, inserting
from payonce.db.schema import balance_checks, payments, postings
from payonce.db.schema import reconciliation_runs as runs
from payonce.db.schema import settlement_lines as lines
from payonce.kernel.execute import Kernel
from payonce.payments.daily_sums import all_sums
from payonce.payments.ledger import postings_of
from payonce.providers.port import (
    IncompleteListing,
    ListingForbidden,
    SettlementLine,
    Settling,
    StatingBalance,
)
from payonce.settlement.queries import (
    DUE,
    IS_ITS_PAYMENT,
    LINE_FOR,
    is_payment_of,
    runs_from,
    runs_to_text,
)
from payonce.settlement.results import RunFiles
from payonce_model.core.ledger import Account
from payonce_model.core.money import Money
from payonce_model.core.time import DAY, HOUR, MINUTE, Instant
from payonce_model.lifecycles.reconciliation_run import FINISHED
from payonce_model.settlement.matching import OF_PAYOUTS, at_account

# The provider's balance includes the lines since the last pull, so those are listed too.
LONGEST_UNPULLED, MOST_UNPULLED = 35 * DAY, 200_000
# The balance must stand still while the newest lines are listed.
TRIES = 5
IDS_AT_ONCE = 2000

# By provider account and currency.
Amounts: TypeAlias = Counter[tuple[str, str]]
Span: TypeAlias = tuple[Instant, Instant]

_PROVIDER = Account.PROVIDER.value
_AT = func.coalesce(lines.c.occurred_at, -1)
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


class Pull(NamedTuple):
    account: str
    run_mark: str
    start: Instant
    end: Instant


def reach(spans: Iterable[Span], start: Instant) -> Instant:
    """How far they cover the time from `start`, end to end."""
    for first, last in sorted(spans):
        if first <= start:
            start = max(start, last)
    return start


async def completely_listed(
    snapshot: Snapshot, merchant_id: str, account: str, since: Instant
) -> list[Span]:
    query = select(*runs.c["start_at", "end_at", "record"]).where(
        *matching(runs, merchant_id=merchant_id, provider_account=account, state=FINISHED.value),
        runs.c.end_at > since,
    )
    return [
        (row[0] or 0, row[1])
        async for row in snapshot.stream(query)
        if any(file.is_complete for file in decode(row[2], RunFiles).files)
    ]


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
        query = select(func.max(_AT)).where(*self._is_itemized, now <= _AT)
        return max([now, *[row[0] + 1 async for row in self._snapshot.stream(query) if row[0]]])

    async def listed_around(self, since_at: Instant, pulled_at: Instant, end: Instant) -> Listed:
        part = case((since_at > _AT, 0), (pulled_at > _AT, 1), else_=2).label("part")
        each = select(part, *lines.c["currency", "net"]).where(*self._is_itemized, end > _AT)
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


# Comparing with what the provider's API states.


async def compare_with_provider(
    kernel: Kernel, merchant_id: str, provider: Settling, pull: Pull
) -> None:
    """If the provider does not say, the last comparison stands."""
    if not isinstance(provider, StatingBalance):
        return
    database, now, account = kernel.database, kernel.clock(), pull.account
    since_at, reached_at = pull.start, pull.end
    async with database.snapshot() as snapshot:
        if earlier := await latest_comparison(snapshot, merchant_id, account):
            spans = await completely_listed(snapshot, merchant_id, account, earlier.since_at)
            if reach(spans, earlier.since_at) < now - LONGEST_UNPULLED:
                earlier = None
            else:
                since_at, reached_at = earlier.since_at, reach(spans, earlier.since_at)
    if reached_at < now - LONGEST_UNPULLED:
        return
    with suppress(IncompleteListing, ListingForbidden):
        # The hour before is listed again, for the lines that the provider had not listed by then.
        balances, recent = await _read_balances(provider, max(since_at, reached_at - HOUR), now)
        stated = Counter({money.currency: money.amount for money in balances})
        async with database.snapshot() as snapshot:
            books = Books(snapshot, merchant_id, account)
            if await books.has_lines_to_post():
                return
            not_pulled, from_files = await _beyond_pull(snapshot, merchant_id, recent, pull)
            held_then = Counter(earlier.held_then if earlier else stated)
            if earlier is None:
                is_pulled = lines.c.runs.contains(runs_to_text([pull.run_mark]), autoescape=True)
                pulled = _by_currency(await books.listed(is_pulled, since_at <= _AT))
                for amounts in (pulled, from_files, not_pulled):
                    held_then.subtract(amounts)
            end_at = await books.lines_end_at(now)
            listed = await books.listed_around(since_at, reached_at, end_at)
            checks = await _compare(books, account, stated, held_then, not_pulled, listed, now)
        found = Comparison(
            since_at, dict(held_then), checks, reached_at, now, end_at, listed, listed
        )
        await _save(database, merchant_id, account, found)


async def review_comparisons(database: Database, merchant_id: str, account: str) -> None:
    """After lines have changed. Goes back until it finds a comparison that they do not touch."""
    older: list[ColumnElement[bool]] = []
    while True:
        async with database.snapshot() as snapshot:
            if (found := await latest_comparison(snapshot, merchant_id, account, *older)) is None:
                return
            times = found.since_at, found.pulled_until_at, found.lines_end_at
            listed = await Books(snapshot, merchant_id, account).listed_around(*times)
        if listed == found.listed_now:
            return
        await _save(database, merchant_id, account, replace(found, listed_now=listed))
        older = [balance_checks.c.created_at < found.compared_at]


async def _save(database: Database, merchant_id: str, account: str, found: Comparison) -> None:
    differs = any(check.difference for check in found.checks)
    agrees = not (differs or found.is_out_of_date(found.pulled_until_at))
    key = {"merchant_id": merchant_id, "provider_account": account}
    row = {"created_at": found.compared_at, "agrees": int(agrees), "record": to_text(found)}
    await database.write([(_SAVE, key | row)])


# A line's net, and for a payout's line, its kind and the payout's id.
_Recent: TypeAlias = dict[str, tuple[Money, tuple[str, str] | None]]


async def _read_balances(
    provider: Any, start: Instant, now: Instant
) -> tuple[Sequence[Money], _Recent]:
    """With each line from `start` that they include."""

    async def nets(first: Instant, end: Instant) -> _Recent:
        found: _Recent = {}
        line: SettlementLine
        async for line in provider.settlement_lines(first, end):
            # A listing also has the earlier lines of its payouts.
            # A line in a currency that we cannot hold has no time, and is in no balance of ours.
            if line.earliest_at is not None and line.earliest_at >= first:
                payout = (line.kind, line.source_id or "") if line.kind in OF_PAYOUTS else None
                found[line.id] = Money(line.net, line.currency), payout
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


async def _beyond_pull(
    snapshot: Snapshot, merchant_id: str, recent: _Recent, pull: Pull
) -> tuple[Counter[str], Counter[str]]:
    """The provider's nets of the lines that no run has stored, and of those that another has."""
    recent = {at_account(pull.account, line_id): each for line_id, each in recent.items()}
    ids, left = list(recent), dict(recent)
    wanted: list[ColumnElement[bool]] = [
        lines.c.id.in_(ids[n : n + IDS_AT_ONCE]) for n in range(0, len(ids), IDS_AT_ONCE)
    ]
    # A payout that came first in a list of payouts is stored under an id of ours.
    of_payouts = {payout: line_id for line_id, (_, payout) in recent.items() if payout}
    if of_payouts:
        is_named = lines.c.source_id.in_([source for _, source in of_payouts])
        wanted.append(is_named & lines.c.charge_id.is_(None) & lines.c.source_id.is_not(None))
    query = select(*lines.c["id", "kind", "source_id", "runs"], _AT)
    ours = matching(lines, merchant_id=merchant_id, provider_account=pull.account)
    query = query.where(*ours, lines.c.is_itemized == 1)
    not_stored: Counter[str] = Counter()
    of_others: Counter[str] = Counter()
    for is_wanted in wanted:
        async for row in snapshot.stream(query.where(is_wanted)):
            found = left.pop(row[0], None) or left.pop(of_payouts.get((row[1], row[2]), ""), None)
            if found and pull.run_mark not in runs_from(row[3]) and row[4] >= pull.start:
                of_others[found[0].currency] += found[0].amount
    for net, _ in left.values():
        not_stored[net.currency] += net.amount
    return not_stored, of_others


def _by_currency(amounts: Amounts) -> Counter[str]:
    """For those of one account."""
    return Counter({code: n for (_, code), n in amounts.items()})


async def _compare(
    books: Books,
    account: str,
    stated: Counter[str],
    held_then: Counter[str],
    not_pulled: Counter[str],
    listed: Listed,
    now: Instant,
) -> list[BalanceCheck]:
    ledger, not_listed = _by_currency(await books.ledger()), _by_currency(await books.not_listed())
    checks = []
    for code in sorted({*stated, *ledger, *held_then}):
        # Older files may have been reconciled since, and the ledger then holds that part itself.
        opening = held_then[code] - listed.before_listings.get(code, 0)
        difference = stated[code] - (opening + ledger[code] - not_listed[code] + not_pulled[code])
        figures = opening, ledger[code], not_listed[code], not_pulled[code], stated[code]
        checks.append(BalanceCheck(account, code, to_datetime(now), *figures, difference))
    return checks
