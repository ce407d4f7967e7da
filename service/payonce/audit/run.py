"""An audit reads one snapshot, so a service that is running neither waits for it nor confuses it.

To cover a new kind of record, write a module with a `check` and list it in CHECKS.
"""

from collections.abc import AsyncIterator, Callable

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import select, union

from payonce.audit import accounts, links, records, sums
from payonce.billing.audit import check_budgets, check_subscriptions
from payonce.books.audit import check_balances, check_locks
from payonce.cases import audit as case_audit
from payonce.db import schema
from payonce.db.paging import matching
from payonce.db.port import Database, Snapshot
from payonce.errors import CannotRun
from payonce.features import KINDS
from payonce.kernel.audit import Finding, Scope, differences
from payonce.orders import audit as order_audit
from payonce.payments import audit, ledger
from payonce.settlement.accounts import require_account
from payonce.settlement.audit import check_accounts, check_lines, check_payouts
from payonce_model.core.time import Instant

CHECKS: tuple[Callable[[Scope], AsyncIterator[Finding]], ...] = (
    audit.check,
    check_payouts,
    check_lines,
    check_accounts,
    records.check,
    order_audit.check,
    check_subscriptions,
    case_audit.check,
    check_budgets,
    links.check,
    sums.check,
    check_locks,
    check_balances,
)

Report = Callable[[str, Finding], None]


class Closing(Struct):
    currency: str
    from_payments: ledger.Equation
    from_ledger: ledger.Equation
    closes: bool


class Summary(Struct):
    merchant_id: str
    checked: dict[str, int]
    findings: int
    equations: list[Closing]


async def audit_database(
    database: Database,
    merchant_id: str | None,
    now: Instant,
    report: Report,
    account: str | None = None,
) -> list[Summary]:
    """Findings go to `report` with their merchant as they are made, since they may be many.

    With a merchant's `account`, the books are that account's, and other accounts' findings are
    left out.
    """
    if merchant_id:
        await require_account(database, merchant_id, account)
    async with database.snapshot() as snapshot:
        merchant_ids = await _merchants(snapshot)
        if merchant_id is not None and merchant_id not in merchant_ids:
            raise CannotRun(f"The database has no merchant {merchant_id}. See --merchant.")
        chosen = merchant_ids if merchant_id is None else [merchant_id]
        return [
            await _audit_merchant(Scope(snapshot, each, now, KINDS), report, account)
            for each in chosen
        ]


async def _merchants(snapshot: Snapshot) -> list[str]:
    """From every table, or losing a merchant's own row would hide all of its others."""
    query = union(*(select(table.c.merchant_id) for table in schema.OF_MERCHANTS))
    return sorted([row[0] async for row in snapshot.stream(query)])


async def _audit_merchant(scope: Scope, report: Report, account: str | None) -> Summary:
    count = 0
    for check in CHECKS:
        async for finding in check(scope):
            if account and await accounts.account_of(scope, finding) not in (None, account):
                continue
            report(scope.merchant_id, finding)
            count += 1
    closings = await _closings(scope, account)
    for closing in closings:
        figures = asdict(closing.from_payments), asdict(closing.from_ledger)
        for finding in differences("books_close", closing.currency, *figures):
            report(scope.merchant_id, finding)
            count += 1
    return Summary(scope.merchant_id, dict(scope.checked), count, closings)


async def _closings(scope: Scope, account: str | None) -> list[Closing]:
    is_there = matching(schema.postings, provider_account=account)
    sums = scope.snapshot.stream(ledger.sums_by_route(scope.merchant_id).where(*is_there))
    implied = await accounts.implied_at(scope, account) if account else scope.implied
    posted = ledger.totals_of([row async for row in sums])
    closings = []
    for currency in sorted({currency for currency, _ in (*implied, *posted)}):
        ours, booked = (ledger.equation(currency, totals) for totals in (implied, posted))
        closings.append(Closing(currency, ours, booked, closes=ours == booked))
    return closings
