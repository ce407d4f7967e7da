"""Reading payments, refunds and disputes. Each query follows an index, for a bounded stretch."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from msgspec import Struct
from sqlalchemy import ColumnElement, Table, func, select, text

from payonce.db.paging import Page, Window, matching, read_page, read_row, view_row
from payonce.db.port import Database, Row
from payonce.db.schema import (
    LISTED_BY_ACCOUNT,
    cases,
    disputes,
    idempotency_keys,
    journal,
    payments,
    records,
    refunds,
)
from payonce.db.search import Filter, any_of, search_page, words_of
from payonce.kernel.commit import WAS_EXPLAINED
from payonce.kernel.journal import entries_in
from payonce.kernel.stores import decode_record
from payonce.payments.schemas import (
    DisputeView,
    PaymentView,
    RefundView,
    dispute_view,
    payment_view,
    refund_view,
)
from payonce.payments.search import amount_terms
from payonce_model.core.cases import OF_COMMERCE, OF_RECONCILIATION
from payonce_model.core.money import Money
from payonce_model.core.records import AuditType
from payonce_model.core.time import Instant
from payonce_model.lifecycles.case import CaseState
from payonce_model.lifecycles.refund import RefundState
from payonce_model.payments.records import Dispute, Payment, Refund, Suspense


async def list_payments(
    database: Database,
    merchant_id: str,
    window: Window,
    idempotency_key: str | None = None,
    *,
    with_secret: bool = False,
    amount: int | None = None,
    q: str | None = None,
    provider_account: str | None = None,
    **wanted: object,
) -> Page[PaymentView]:
    conditions = [] if provider_account is None else [is_at(provider_account)]
    if idempotency_key is not None:
        keys = idempotency_keys
        used_it = matching(keys, merchant_id=merchant_id, key=idempotency_key)
        conditions = [*conditions, payments.c.id.in_(select(keys.c.payment_id).where(*used_it))]
    view = partial(_payment, with_secret=with_secret)
    if amount is None and q is None:
        window = replace(window, columns=("record",))
        return await read_page(database, payments, merchant_id, conditions, window, view, **wanted)
    filters = [Filter(payments, [each]) for each in (*conditions, *matching(payments, **wanted))]
    if amount is not None:
        filters.append(any_of(amount_terms(amount)))
    if q is not None:
        filters += [any_of([word]) for word in set(words_of(q))] or [any_of([])]
    return await search_page(database, payments, merchant_id, [(filters, window)], view)


def is_at(account: str) -> ColumnElement[bool]:
    return (payments.c.provider_account == account) & text(LISTED_BY_ACCOUNT)


async def search_payments(
    database: Database, merchant_id: str, readings: Sequence[tuple[Sequence[Filter], Window]]
) -> Page[PaymentView]:
    return await search_page(database, payments, merchant_id, readings, _payment)


async def list_refunds(
    database: Database, merchant_id: str, window: Window, **wanted: object
) -> Page[RefundView]:
    return await read_page(database, refunds, merchant_id, (), window, _refund, **wanted)


async def find_refund(database: Database, merchant_id: str, refund_id: str) -> RefundView | None:
    row = await read_row(database, refunds, merchant_id, refund_id)
    return None if row is None else _refund(row)


async def list_disputes(
    database: Database, merchant_id: str, window: Window, **wanted: object
) -> Page[DisputeView]:
    return await read_page(database, disputes, merchant_id, (), window, _dispute, **wanted)


async def find_dispute(database: Database, merchant_id: str, dispute_id: str) -> DisputeView | None:
    row = await read_row(database, disputes, merchant_id, dispute_id)
    return None if row is None else _dispute(row)


def of_customers(ids: Iterable[str]) -> Filter:
    return Filter(payments, [payments.c.customer_id == each for each in ids])


async def has_customer(database: Database, merchant_id: str, ids: Sequence[str]) -> bool:
    for table in (payments, records):
        theirs = table.c.merchant_id == merchant_id, table.c.customer_id.in_(ids)
        if await database.query(select(table.c.position).where(*theirs).limit(1)):
            return True
    return False


def _payment(row: Row, with_secret: bool = False) -> PaymentView:
    return payment_view(decode_record(row["record"], Payment), with_secret=with_secret)


def _refund(row: Row) -> RefundView:
    return refund_view(decode_record(row["record"], Refund))


def _dispute(row: Row) -> DisputeView:
    return dispute_view(decode_record(row["record"], Dispute))


# For the console's pages.


MAX_COUNTED = 1000
MAX_HISTORY = 10_000


class PaymentLine(Struct):
    id: str
    state: str
    amount: int
    currency: str
    customer_id: str
    reference: str | None
    amount_captured: int
    amount_refunded: int
    amount_owed: int
    amount_disputed: int
    amount_charged_back: int
    created_at: datetime
    unknown_since_at: datetime | None

    @property
    def standing(self) -> str:
        """Its state, but `processing` too for a hold whose capture has had no answer."""
        is_in_doubt = self.unknown_since_at and self.state in ("authorized", "requires_action")
        return "processing" if is_in_doubt else self.state


class UsedKey(Struct):
    key: str
    scope: str
    replays: int
    last_replayed_at: datetime | None
    created_at: datetime


_LINE = [payments.c[name] for name in PaymentLine.__struct_fields__]


async def count(database: Database, table: Table, merchant_id: str, **wanted: object) -> int:
    """Counting stops at one more than MAX_COUNTED."""
    found = select(table.c.position).where(*matching(table, merchant_id=merchant_id, **wanted))
    query = select(func.count()).select_from(found.limit(MAX_COUNTED + 1).subquery("batch"))
    return int((await database.query(query))[0][0])


async def history(database: Database, merchant_id: str, customer_id: str) -> list[PaymentLine]:
    """Newest first, and one more than MAX_HISTORY if there are more."""
    theirs = matching(payments, merchant_id=merchant_id, customer_id=customer_id)
    query = select(*_LINE).where(*theirs).order_by(payments.c.position.desc())
    rows = await database.query(query.limit(MAX_HISTORY + 1))
    return [view_row(row, PaymentLine) for row in rows]


async def payments_with_cases(database: Database, merchant_id: str, customer_id: str) -> list[str]:
    """Those of a customer's history for which the provider may have taken other money."""
    query = select(cases.c.payment_id, cases.c.kind)
    rows = await database.query(query.where(_in_history(cases, merchant_id, customer_id)))
    return sorted({row[0] for row in rows if row[1] not in (*OF_RECONCILIATION, *OF_COMMERCE)})


async def listed_charges(
    database: Database, merchant_id: str, customer_id: str
) -> list[tuple[str, Suspense]]:
    """By payment: charges that a provider's line names it for, and that it has not captured."""
    has_it = select(payments.c.id).where(
        payments.c.merchant_id == merchant_id,
        payments.c.id == cases.c.payment_id,
        payments.c.amount_captured > 0,
        cases.c.provider_id.is_(None)
        | cases.c.provider_id.in_([payments.c.provider_charge_id, payments.c.settlement_id]),
    )
    query = select(*cases.c["payment_id", "provider_id", "currency", "charged"]).where(
        _in_history(cases, merchant_id, customer_id),
        cases.c.charged > 0,
        cases.c.resolved_at.is_(None) | ~WAS_EXPLAINED,
        ~has_it.exists(),
    )
    rows = await database.query(query)
    return [(row[0], Suspense(row[1] or row[0], row[2], row[3])) for row in rows]


async def open_cases(database: Database, merchant_id: str, customer_id: str) -> list[str]:
    """The ids of those about a customer's payments, newest first."""
    query = select(*cases.c["position", "id", "state"])
    rows = await database.query(query.where(_in_history(cases, merchant_id, customer_id)))
    newest = sorted(rows, key=lambda row: -row[0])
    return [row[1] for row in newest if row[2] == CaseState.OPEN]


async def pending_refunds(
    database: Database, merchant_id: str, customer_id: str
) -> list[tuple[str, Money]]:
    """By payment."""
    query = select(*refunds.c["payment_id", "amount", "currency", "state"])
    rows = await database.query(query.where(_in_history(refunds, merchant_id, customer_id)))
    return [(row[0], Money(row[1], row[2])) for row in rows if row[3] == RefundState.PENDING]


def _in_history(table: Table, merchant_id: str, customer_id: str) -> ColumnElement[bool]:
    theirs = matching(payments, merchant_id=merchant_id, customer_id=customer_id)
    newest = select(payments.c.id).where(*theirs).order_by(payments.c.position.desc())
    return (table.c.merchant_id == merchant_id) & table.c.payment_id.in_(newest.limit(MAX_HISTORY))


async def processing_since(
    database: Database, merchant_id: str, before: Instant
) -> list[PaymentLine]:
    """Oldest first, and at most one more than MAX_COUNTED."""
    waiting = matching(payments, merchant_id=merchant_id, state="processing")
    query = select(*_LINE).where(*waiting).order_by(payments.c.position).limit(MAX_COUNTED + 1)
    rows = await database.query(query)
    return [view_row(row, PaymentLine) for row in rows if row["created_at"] < before]


async def keys_of(database: Database, merchant_id: str, payment_id: str) -> Sequence[UsedKey]:
    keys = idempotency_keys
    query = select(*(keys.c[name] for name in UsedKey.__struct_fields__))
    used = matching(keys, merchant_id=merchant_id, payment_id=payment_id)
    rows = await database.query(query.where(*used).limit(MAX_COUNTED))
    return sorted((view_row(row, UsedKey) for row in rows), key=lambda use: use.created_at)


async def steps_of(database: Database, merchant_id: str, payment_id: str) -> list[tuple[str, str]]:
    """The edges of its lifecycle that a payment has taken, in order."""
    query = select(journal).where(
        *matching(journal, merchant_id=merchant_id, subject_id=payment_id)
    )
    return [
        (str(entry.from_state), str(entry.to_state))
        for row in await database.query(query.order_by(journal.c.position))
        for entry in entries_in(row)
        if entry.type is AuditType.TRANSITION and entry.object_id == payment_id
    ]
