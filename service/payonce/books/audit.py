"""The audit's checks of locked periods, and of the ledger against the provider's balance."""

from collections.abc import AsyncIterator

from sqlalchemy import func

from payonce.books.locks import STORE
from payonce.db.schema import balance_checks, period_locks, postings
from payonce.kernel.audit import UNREADABLE, Finding, Scope, unreadable
from payonce.settlement.balances import latest_comparison
from payonce_spec.invariants.locks import a_locked_period_never_changes

STATED_BALANCE = "provider_states_our_balance"


async def check_locks(scope: Scope) -> AsyncIterator[Finding]:
    """The table refuses to change or lose a posting, so this looks for one that was added."""
    day = postings.c.accounting_date
    query = scope.select(postings, day, func.max(postings.c.position)).group_by(day)
    rows = [row async for row in scope.rows(period_locks)]
    latest = [(row[0], row[1]) async for row in scope.snapshot.stream(query)] if rows else []
    for row in rows:
        scope.checked[period_locks.name] += 1
        try:
            lock = STORE.read(row)
        except UNREADABLE as error:
            yield unreadable(row["id"], error)
            continue
        for date, position in latest:
            if date <= lock.id and lock.last_position is not None and lock.last_position < position:
                rule, found = a_locked_period_never_changes, f"pst_{position} is dated {date}"
                yield Finding(rule.name, lock.id, "invariant", found, rule.statement)


async def check_balances(scope: Scope) -> AsyncIterator[Finding]:
    """`settlement/audit.py` holds the ledger to the lines, and this to the stated balance."""
    checked = scope.select(balance_checks, balance_checks.c.provider_account).distinct()
    for account in sorted([row[0] async for row in scope.snapshot.stream(checked)]):
        try:
            comparison = await latest_comparison(scope.snapshot, scope.merchant_id, account)
        except UNREADABLE as error:
            yield unreadable(scope.merchant_id, error, f"its balance at the account {account}")
            continue
        for each in comparison.checks_until(None) if comparison else ():
            if each.is_faulty:
                about = f"its {each.currency} at {each.compared_at:%Y-%m-%d %H:%M} UTC"
                figures = each.stated - each.difference, each.stated
                yield Finding(STATED_BALANCE, account, about, *figures)
