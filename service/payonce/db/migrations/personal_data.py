"""Keeping personal data out of the journal, which nothing can change afterwards.

Format 1 copied it into events and audit entries. Here each copy becomes a marker, and the value is
read from the record or the case when it is shown.
"""

from itertools import pairwise
from typing import Any

import msgspec
import sqlalchemy as sa

from payonce.db.migrations.batches import Batches, Values

MARKER = 0

_EMPTY = (msgspec.Raw(b"null"), msgspec.Raw(b'""'), msgspec.Raw(b"{}"))
# Format 1 set each of these once, but for a subscription's two. So the record has the same value.
_OF_EVERY_KIND = ("customer_id", "description", "metadata", "tracking")
_BY_KIND = {
    "payment": ("reference",),
    "wallet_entry": ("reference",),
    "cancellation": ("reason",),
    "subscription": ("payment_method", "provider_customer_id"),
}
_EVENTS_OF_RECORD = sa.text(
    "SELECT version, data FROM events"
    " WHERE merchant_id = :merchant AND object_id = :id AND payment_id IS NULL ORDER BY position"
)


def mark(event_type: str, fields: Values) -> None:
    for name in (*_OF_EVERY_KIND, *_BY_KIND.get(event_type.partition(".")[0], ())):
        if name in fields and fields[name] not in _EMPTY:
            fields[name] = MARKER


def reason_in(table: str, subject: str) -> str:
    """SQL for an audit entry's reason. Where a person resolved a case, that is the case's id."""
    link = "payment_id" if subject == "payment_id" else "subject"
    case_id = (
        f"SELECT min(c.id) FROM cases c WHERE c.merchant_id = {table}.merchant_id"
        f" AND c.{link} = {table}.{subject} AND c.resolved_by <> 'payonce'"
        f" AND c.resolved_by || '\\: ' || c.note = {table}.reason"
    )
    return f"CASE WHEN type = 'case_resolved' THEN coalesce(({case_id}), reason) ELSE reason END"


def keep_earlier_methods(batches: Batches) -> None:
    """A subscription's record gains the methods that it had, each with its last version."""

    def method_in(fields: Values) -> list[object]:
        return [fields.get(name) for name in _BY_KIND["subscription"]]

    def convert(row: sa.Row[Any]) -> Values | None:
        whose = {"merchant": row.merchant_id, "id": row.id}
        events = batches.connection.execute(_EVENTS_OF_RECORD, whose)
        had = [(event.version, method_in(msgspec.json.decode(event.data))) for event in events]
        earlier = [[last, *old] for (last, old), (_, new) in pairwise(had) if old != new]
        if not earlier:
            return None
        record = msgspec.json.decode(row.record) | {"earlier_methods": earlier}
        return {"id": row.id, "record": msgspec.json.encode(record).decode()}

    read = (
        "SELECT id, merchant_id, record FROM records WHERE merchant_id = :merchant"
        " AND id BETWEEN :first AND :last AND kind = 'subscription'"
    )
    write = "UPDATE records SET record = :record WHERE merchant_id = :merchant AND id = :id"
    batches.convert("subscriptions", "records", "id", read, convert, write)
