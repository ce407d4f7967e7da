"""Loading payments, to decide on or to show."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Any

from msgspec import Struct
from sqlalchemy import ColumnElement, Table, bindparam, select, text

from payonce.codec import decode
from payonce.database.port import Database, Row, Statement
from payonce.store import tables
from payonce.store.paging import Window, matching, read_page, read_row, view_row
from payonce.store.tables import audit_entries, customers, disputes, payments, refunds
from payonce.views import (
    DisputeView,
    Page,
    PaymentView,
    RefundView,
    dispute_view,
    payment_view,
    refund_view,
)
from payonce_model.effects import AuditType
from payonce_model.payments.records import Dispute, Payment, Refund
from payonce_model.risk import Customer


class AuditEntryView(Struct):
    id: str
    type: AuditType
    object_id: str
    from_state: str | None
    to_state: str | None
    actor: str
    reason: str
    created_at: datetime


def _first(table: Table, column: str, by: str, *more: Any) -> Statement:
    return Statement(
        select(table.c[column]).where(
            table.c.merchant_id == bindparam("merchant"), table.c[by] == bindparam("value"), *more
        )
    )


_PAYMENT = _first(payments, "record", by="id")
_CUSTOMER = _first(customers, "record", by="id")
_REFERENCE_HOLDER = _first(payments, "id", "reference", text(tables.HOLDS_REFERENCE))
_CHARGE_OWNER = _first(payments, "id", by="provider_charge_id")


async def _value(database: Database, statement: Statement, merchant_id: str, value: str) -> Any:
    row = await database.get(statement, {"merchant": merchant_id, "value": value})
    return None if row is None else row[0]


async def load_payment(database: Database, merchant_id: str, payment_id: str) -> Payment | None:
    record = await _value(database, _PAYMENT, merchant_id, payment_id)
    return None if record is None else decode(record, Payment)


async def load_customer(database: Database, merchant_id: str, customer_id: str) -> Customer:
    record = await _value(database, _CUSTOMER, merchant_id, customer_id)
    return Customer(customer_id) if record is None else decode(record, Customer)


async def reference_holder(database: Database, merchant_id: str, reference: str) -> str | None:
    holder: str | None = await _value(database, _REFERENCE_HOLDER, merchant_id, reference)
    return holder


async def charge_owner(database: Database, merchant_id: str, charge_id: str) -> str | None:
    owner: str | None = await _value(database, _CHARGE_OWNER, merchant_id, charge_id)
    return owner


async def list_payments(
    database: Database,
    merchant_id: str,
    window: Window,
    idempotency_key: str | None = None,
    *,
    with_secret: bool = False,
    **wanted: object,
) -> Page[PaymentView]:
    conditions: Sequence[ColumnElement[bool]] = matching(payments, **wanted)
    if idempotency_key is not None:
        keys = tables.idempotency_keys
        used_it = matching(keys, merchant_id=merchant_id, key=idempotency_key)
        conditions = [*conditions, payments.c.id.in_(select(keys.c.payment_id).where(*used_it))]
    view = partial(_payment, with_secret=with_secret)
    return await read_page(database, payments, merchant_id, conditions, window, view)


async def list_refunds(
    database: Database, merchant_id: str, window: Window, **wanted: object
) -> Page[RefundView]:
    conditions = matching(refunds, **wanted)
    return await read_page(database, refunds, merchant_id, conditions, window, _refund)


async def find_refund(database: Database, merchant_id: str, refund_id: str) -> RefundView | None:
    row = await read_row(database, refunds, merchant_id, refund_id)
    return None if row is None else _refund(row)


async def list_disputes(
    database: Database, merchant_id: str, window: Window, **wanted: object
) -> Page[DisputeView]:
    conditions = matching(disputes, **wanted)
    return await read_page(database, disputes, merchant_id, conditions, window, _dispute)


async def find_dispute(database: Database, merchant_id: str, dispute_id: str) -> DisputeView | None:
    row = await read_row(database, disputes, merchant_id, dispute_id)
    return None if row is None else _dispute(row)


async def list_audit_entries(
    database: Database, merchant_id: str, payment_id: str, window: Window
) -> Page[AuditEntryView]:
    conditions = matching(audit_entries, payment_id=payment_id)
    return await read_page(database, audit_entries, merchant_id, conditions, window, _audit_entry)


def _payment(row: Row, with_secret: bool) -> PaymentView:
    return payment_view(decode(row["record"], Payment), with_secret=with_secret)


def _refund(row: Row) -> RefundView:
    return refund_view(decode(row["record"], Refund))


def _dispute(row: Row) -> DisputeView:
    return dispute_view(decode(row["record"], Dispute))


def _audit_entry(row: Row) -> AuditEntryView:
    return view_row(row, AuditEntryView, "aud")
