"""A Change, as the rows that it writes."""

from operator import attrgetter
from typing import Any

from msgspec import to_builtins
from sqlalchemy import BigInteger, Table, bindparam, case, func, update

from payonce.cases import queries
from payonce.clock import NewId
from payonce.codec import to_text
from payonce.db import schema
from payonce.db.port import Statement, Write, inserting
from payonce.db.schema import audit_entries
from payonce.payments.schemas import view_of
from payonce_model.core.time import Instant
from payonce_model.payments.change import Change, Event
from payonce_model.payments.records import Dispute, Payment, Refund
from payonce_model.payments.risk import Customer
from payonce_model.payments.schedule import due_at

PAYMENT_COLUMNS = (
    "state",
    "provider_charge_id",
    "settlement_id",
    "amount_captured",
    "amount_refunded",
    "amount_owed",
    "amount_disputed",
    "amount_charged_back",
)
_COPIED = attrgetter(*PAYMENT_COLUMNS)


def _compare_and_set(table: Table, *names: str, **computed: Any) -> Statement:
    return Statement(
        update(table)
        .where(
            table.c.merchant_id == bindparam("merchant"),
            table.c.id == bindparam("this_id"),
            table.c.revision == bindparam("loaded_revision"),
        )
        .values({name: bindparam(name) for name in ("revision", "record", *names)} | computed),
        must_change_row=True,
    )


def _upsert(table: Table, *names: str) -> Statement:
    insert = inserting(table)
    changed = {name: insert.excluded[name] for name in names}
    return Statement(insert.on_conflict_do_update(index_elements=table.primary_key, set_=changed))


# It keeps its first value for as long as anything is unknown.
_UNKNOWN_AT = bindparam("unknown_at", type_=BigInteger)
_UNKNOWN_SINCE = case(
    (_UNKNOWN_AT.is_not(None), func.coalesce(schema.payments.c.unknown_since_at, _UNKNOWN_AT))
)
_INSERT_PAYMENT = Statement(inserting(schema.payments, "unknown_since_at"))
_UPDATE_PAYMENT = _compare_and_set(
    schema.payments, "due_at", *PAYMENT_COLUMNS, unknown_since_at=_UNKNOWN_SINCE
)
_INSERT_CUSTOMER = Statement(inserting(schema.customers))
_UPDATE_CUSTOMER = _compare_and_set(schema.customers)
_PUT_CHILD = {
    Refund: _upsert(schema.refunds, "provider_id", "state", "amount", "record"),
    Dispute: _upsert(schema.disputes, "provider_id", "state", "amount", "record"),
}
_INSERT_AUDIT = Statement(inserting(audit_entries))
_INSERT_POSTING = Statement(inserting(schema.postings))
_INSERT_EVENT = Statement(inserting(schema.events))


def writes_of(
    merchant_id: str, change: Change, actor: str, now: Instant, new_id: NewId
) -> list[Write]:
    payment = change.payment
    writes: list[Write] = []
    if change.customer:
        statement = _INSERT_CUSTOMER if change.customer.revision == 1 else _UPDATE_CUSTOMER
        writes.append((statement, _versioned(merchant_id, change.customer)))
    if change.rewrites_payment:
        writes.append(_payment(merchant_id, payment, now))

    stamp = {"merchant_id": merchant_id, "payment_id": payment.id, "created_at": now}
    for child in payment.refunds + payment.disputes:
        if any(event.object.id == child.id for event in change.events):
            columns = {**stamp, **child_columns(child), "record": to_text(child)}
            writes.append((_PUT_CHILD[type(child)], columns))
    for entry in change.audit:
        writes.append((_INSERT_AUDIT, {**stamp, **to_builtins(entry), "actor": actor}))
    for posting in change.postings:
        writes.append((_INSERT_POSTING, {**stamp, **to_builtins(posting)}))
    for event in change.events:
        writes.append((_INSERT_EVENT, {**stamp, **_event_columns(event), "id": new_id("evt")}))
    for opened in change.cases:
        writes.append(queries.opening(merchant_id, opened, payment.id, now))
    for resolution in change.resolutions:
        writes.append(queries.resolving(merchant_id, resolution, now))
    return writes


def child_columns(child: Refund | Dispute) -> dict[str, Any]:
    theirs = child.provider_refund_id if isinstance(child, Refund) else child.provider_dispute_id
    money = {"amount": child.amount, "currency": child.currency}
    return {"id": child.id, "state": child.state, "provider_id": theirs, **money}


def _event_columns(event: Event) -> dict[str, Any]:
    about = event.object
    data = to_text(view_of(about))
    return {"type": event.type, "object_id": about.id, "version": about.version, "data": data}


def _payment(merchant_id: str, payment: Payment, now: Instant) -> Write:
    values = _versioned(merchant_id, payment)
    values.update(zip(PAYMENT_COLUMNS, _COPIED(payment), strict=True))
    values["due_at"] = due_at(payment)
    if payment.revision > 1:
        values["unknown_at"] = now if any(op.unknown for op in payment.operations) else None
        return _UPDATE_PAYMENT, values
    terms = {
        "amount": payment.terms.amount,
        "currency": payment.terms.currency,
        "customer_id": payment.terms.customer_id,
        "reference": payment.terms.reference,
        "created_at": payment.created_at,
    }
    return _INSERT_PAYMENT, values | terms


def _versioned(merchant_id: str, record: Payment | Customer) -> dict[str, Any]:
    values = {"revision": record.revision, "record": to_text(record)}
    if record.revision == 1:
        return values | {"merchant_id": merchant_id, "id": record.id}
    loaded = record.revision - 1
    return values | {"merchant": merchant_id, "this_id": record.id, "loaded_revision": loaded}
