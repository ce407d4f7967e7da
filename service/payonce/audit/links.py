"""What no single payment can show: rows that belong to none, and what two payments share."""

from collections.abc import AsyncIterator

from sqlalchemy import ColumnElement, Table, func, or_, text, true

from payonce.db.port import Row
from payonce.db.schema import (
    HOLDS_REFERENCE,
    cases,
    idempotency_keys,
    journal,
    merchants,
    payments,
    payouts,
    postings,
    records,
    refunds,
)
from payonce.kernel.audit import Finding, Scope, names_a_row
from payonce.kernel.receipts import REBUILT
from payonce.payments.audit import BELONGINGS, posting_id
from payonce_model.core.cases import OF_COMMERCE
from payonce_model.core.ledger import Account

# Only a payment moves money into or out of these.
PAYMENT_ACCOUNTS = (
    Account.SALES,
    Account.REFUNDS,
    Account.REFUNDS_OWED,
    Account.REFUNDS_CLEARED,
    Account.DISPUTED,
    Account.CHARGEBACKS,
)


async def check(scope: Scope) -> AsyncIterator[Finding]:
    if not [row async for row in scope.rows(merchants)]:
        yield Finding("no_orphans", scope.merchant_id, "its row", None, "a merchant")
    for findings in (
        *(_orphans(scope, table) for table in BELONGINGS),
        _cases_of_records(scope),
        _journal(scope),
        _keys(scope),
        _shared(scope, "one_live_payment_per_reference", "reference", HOLDS_REFERENCE),
        _shared(scope, "one_payment_per_charge", "provider_charge_id"),
    ):
        async for finding in findings:
            yield finding
    # The walk through the payments counted only theirs.
    for table in (cases, postings):
        async for row in scope.snapshot.stream(scope.select(table, func.count())):
            if row[0]:
                scope.checked[table.name] = row[0]


async def _cases_of_records(scope: Scope) -> AsyncIterator[Finding]:
    is_of_commerce = cases.c.kind.in_([kind.value for kind in OF_COMMERCE])
    async for row in scope.rows(cases, is_of_commerce, ~names_a_row(cases.c.subject, records)):
        yield Finding("no_orphans", row["id"], "subject", row["subject"], "a record")


async def _orphans(scope: Scope, table: Table) -> AsyncIterator[Finding]:
    needs_payment: ColumnElement[bool] = table.c.payment_id.is_not(None)
    if table is postings:
        ends = (postings.c.source, postings.c.destination)
        needs_payment = or_(needs_payment, *(end.in_(PAYMENT_ACCOUNTS) for end in ends))
    async for row in scope.rows(table, needs_payment, ~names_a_row(table.c.payment_id, payments)):
        yield Finding(
            "no_orphans", _id_of(table, row), "payment_id", row["payment_id"], "a payment"
        )


def _id_of(table: Table, row: Row) -> str:
    return posting_id(row) if table is postings else str(row["id"])


async def _journal(scope: Scope) -> AsyncIterator[Finding]:
    subject = journal.c.subject_id
    is_lost = [~names_a_row(subject, table) for table in (payments, records, payouts)]
    async for row in scope.snapshot.stream(
        scope.select(journal, subject).distinct().where(*is_lost)
    ):
        yield Finding("no_orphans", row[0], "its row", None, "a payment, a record or a payout")


async def _keys(scope: Scope) -> AsyncIterator[Finding]:
    key = idempotency_keys.c
    is_its_refund = names_a_row(key.object_id, refunds, refunds.c.payment_id == key.payment_id)
    is_real = names_a_row(key.payment_id, payments) & or_(
        func.coalesce(key.object_id, "") == key.payment_id,
        # It was rebuilt after a restore, and the order or subscription that it made is lost.
        (key.scope == REBUILT) & key.object_id.is_(None),
        is_its_refund,
        names_a_row(key.object_id, records),
    )
    async for row in scope.rows(idempotency_keys, key.payment_id.is_not(None), ~is_real):
        named = f"{row['object_id']} of {row['payment_id']}"
        yield Finding("keys_name_objects", row["key"], row["scope"], named, "a payment or refund")


async def _shared(
    scope: Scope, check: str, name: str, where: str | None = None
) -> AsyncIterator[Finding]:
    column = payments.c[name]
    sharers = func.count().over(partition_by=column).label("sharers")
    counted = (
        scope.select(payments, payments.c.id, column, sharers)
        .where(column.is_not(None), text(where) if where else true())
        .subquery()
    )
    async for row in scope.snapshot.stream(counted.select().where(counted.c.sharers > 1)):
        yield Finding(check, row["id"], f"payments with {name} {row[name]}", row["sharers"], 1)
