"""Comparing the ledger with the balance that the provider's API states, after each pull.

`balances.py` has the rule, and the sums that it compares.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from msgspec.structs import replace
from sqlalchemy import ColumnElement, select

from payonce.clock import to_datetime
from payonce.codec import decode, to_text
from payonce.db.paging import matching
from payonce.db.port import Database, Snapshot, Statement, inserting
from payonce.db.schema import balance_checks
from payonce.db.schema import reconciliation_runs as runs
from payonce.db.schema import settlement_lines as lines
from payonce.kernel.execute import Kernel
from payonce.providers.port import (
    IncompleteListing,
    ListingForbidden,
    SettlementLine,
    Settling,
    StatingBalance,
)
from payonce.settlement.balances import (
    LINE_AT,
    Amounts,
    BalanceCheck,
    Books,
    Comparison,
    Listed,
    Span,
    latest_comparison,
    reach,
)
from payonce.settlement.queries import runs_from, runs_to_text
from payonce.settlement.results import RunFiles
from payonce_model.core.money import Money
from payonce_model.core.time import DAY, HOUR, MINUTE, Instant
from payonce_model.lifecycles.reconciliation_run import FINISHED
from payonce_model.settlement.matching import OF_PAYOUTS, at_account

# The provider's balance includes the lines since the last pull, so those are listed too.
LONGEST_UNPULLED, MOST_UNPULLED = 35 * DAY, 200_000
# The balance must stand still while the newest lines are listed.
TRIES = 5
IDS_AT_ONCE = 2000
_NEW = inserting(balance_checks)
_SAVE = Statement(
    _NEW.on_conflict_do_update(
        index_elements=balance_checks.primary_key,
        set_={name: _NEW.excluded[name] for name in ("agrees", "record")},
    )
)


class Pull(NamedTuple):
    account: str
    run_mark: str
    start: Instant
    end: Instant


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
                pulled = _by_currency(await books.listed(is_pulled, since_at <= LINE_AT))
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
    query = select(*lines.c["id", "kind", "source_id", "runs"], LINE_AT)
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
