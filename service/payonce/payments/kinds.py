"""This feature's records, as the kernel needs to know them, and the rows that they are kept in."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from sqlalchemy import BigInteger, Table, bindparam, case, func, text, update

from payonce.db import schema
from payonce.db.port import Statement, Write, inserting
from payonce.kernel.kinds import PERSONAL, Feature, Kind
from payonce.kernel.stores import RecordStore, TableReader, Versioned, encode_record, reading
from payonce.payments.schemas import dispute_view, only_attempt, payment_view, refund_view
from payonce_model.core.draft import Change
from payonce_model.payments.decide import ChargeOwner, ReferenceHolder
from payonce_model.payments.records import Dispute, Payment, Refund
from payonce_model.payments.risk import Customer
from payonce_model.payments.schedule import due_at

_CHANGING = (
    "state",
    "provider_charge_id",
    "settlement_id",
    "amount_captured",
    "amount_refunded",
    "amount_owed",
    "amount_disputed",
    "amount_charged_back",
)
_CHANGING_VALUES = attrgetter(*_CHANGING)
# It keeps its first value for as long as anything is unknown.
_UNKNOWN_AT = bindparam("unknown_at", type_=BigInteger)
_UNKNOWN_SINCE = case(
    (_UNKNOWN_AT.is_not(None), func.coalesce(schema.payments.c.unknown_since_at, _UNKNOWN_AT))
)


def payment_columns(payment: Payment) -> dict[str, Any]:
    params = payment.params
    return dict(zip(_CHANGING, _CHANGING_VALUES(payment), strict=True)) | {
        "amount_owed": payment.amount_owed - payment.amount_cleared,
        "amount": params.amount,
        "currency": params.currency,
        "customer_id": params.customer_id,
        "reference": params.reference,
        "provider_account": payment.account.name,
        "created_at": payment.created_at,
    }


def part_columns(part: Refund | Dispute) -> dict[str, Any]:
    theirs = part.provider_refund_id if isinstance(part, Refund) else part.provider_dispute_id
    money = {"amount": part.amount, "currency": part.currency}
    return {"id": part.id, "state": part.state, "provider_id": theirs, **money}


def _upsert(table: Table) -> Statement:
    insert = inserting(table)
    changed = {name: insert.excluded[name] for name in ("provider_id", "state", "amount", "record")}
    return Statement(insert.on_conflict_do_update(index_elements=table.primary_key, set_=changed))


_PUT_PART = {Refund: _upsert(schema.refunds), Dispute: _upsert(schema.disputes)}
# Apart, because it is rare, and would rewrite indexes in every update.
_SET_SELDOM_CHANGED = Statement(
    update(schema.payments)
    .where(schema.payments.c.merchant_id == bindparam("merchant"))
    .where(schema.payments.c.id == bindparam("this_id"))
    .values({name: bindparam(name) for name in ("customer_id", "reference", "provider_account")})
)


def _seldom_changed(payment: Payment) -> dict[str, str | None]:
    return {
        "customer_id": payment.params.customer_id,
        "reference": payment.params.reference,
        "provider_account": payment.account.name,
    }


class _PaymentStore(RecordStore[Payment]):
    """Refunds and disputes are inside their payment's record. Each also has a row, for lists."""

    def writes(
        self, merchant_id: str, value: Payment, loaded: Versioned | None, change: Change[Any]
    ) -> Iterable[Write]:
        is_unknown = any(operation.unknown for operation in value.operations)
        timers = {"due_at": due_at(value), "unknown_at": change.now if is_unknown else None}
        for statement, row in super().writes(merchant_id, value, loaded, change):
            yield statement, {**row, **timers}
        if loaded and (changed := _seldom_changed(value)) != _seldom_changed(loaded.value):
            yield _SET_SELDOM_CHANGED, {"merchant": merchant_id, "this_id": value.id, **changed}
        for part in value.refunds + value.disputes:
            if any(event.object.id == part.id for event in change.events):
                row = {"merchant_id": merchant_id, "payment_id": value.id, "created_at": change.now}
                yield (
                    _PUT_PART[type(part)],
                    row | part_columns(part) | {"record": encode_record(part)},
                )


_EVENTS = ("updated", "imported")
PAYMENTS = Feature(
    kinds=[
        Kind(
            Payment,
            payment_view,
            _EVENTS,
            personal=PERSONAL | {"method"},
            as_of=Payment.as_of,
            implied={"attempts": only_attempt},
        ),
        Kind(Refund, refund_view, _EVENTS, part_of=Payment),
        Kind(Dispute, dispute_view, _EVENTS, part_of=Payment),
    ],
    stores={
        Customer: RecordStore(schema.customers, reading(Customer), lambda customer: {}),
        Payment: _PaymentStore(
            schema.payments,
            reading(Payment),
            payment_columns,
            ("due_at", *_CHANGING),
            unknown_since_at=_UNKNOWN_SINCE,
        ),
        ReferenceHolder: TableReader(
            schema.payments,
            lambda row: ReferenceHolder(row["id"]),
            "reference",
            text(schema.HOLDS_REFERENCE),
            only=("id", "reference"),
        ),
        ChargeOwner: TableReader(
            schema.payments,
            lambda row: ChargeOwner(row["id"]),
            "provider_charge_id",
            only=("id", "provider_charge_id"),
        ),
    },
)
