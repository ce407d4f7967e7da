"""What a commit records about the request that caused it, so that it takes effect once."""

from dataclasses import asdict, dataclass, fields

from sqlalchemy import bindparam, select, update

from payonce.database.port import Database, Statement, Write, inserting
from payonce.store.tables import idempotency_keys as keys
from payonce.store.tables import webhook_events
from payonce_model.instants import Instant


@dataclass(frozen=True, slots=True)
class KeyRecord:
    key: str
    scope: str
    fingerprint: str
    payment_id: str | None
    object_id: str | None
    status: int
    body: str | None
    created_at: Instant
    deadline_at: Instant
    expires_at: Instant | None


_NAMES = [field.name for field in fields(KeyRecord)]
_IS_THIS_KEY = (
    keys.c.merchant_id == bindparam("merchant"),
    keys.c.key == bindparam("this_key"),
    keys.c.scope == bindparam("this_scope"),
)
_FIND_KEY = Statement(select(*(keys.c[name] for name in _NAMES)).where(*_IS_THIS_KEY))
_NEW_KEY = inserting(keys)
_CLAIM_KEY = Statement(
    _NEW_KEY.on_conflict_do_update(
        index_elements=list(keys.primary_key),
        set_={name: _NEW_KEY.excluded[name] for name in _NAMES[2:]},
        where=keys.c.expires_at <= _NEW_KEY.excluded.created_at,
    ),
    must_change_row=True,
)
_FINISH_KEY = Statement(
    update(keys)
    .where(*_IS_THIS_KEY, keys.c.created_at == bindparam("claimed_at"))
    .values(status=bindparam("status"), body=bindparam("body"), expires_at=bindparam("expires_at"))
)
_FIND_EVENT = Statement(
    select(webhook_events.c.id).where(
        webhook_events.c.merchant_id == bindparam("merchant"),
        webhook_events.c.id == bindparam("id"),
    )
)
_CLAIM_EVENT = Statement(inserting(webhook_events))


async def find_key(
    database: Database, merchant_id: str, key: str, scope: str, now: Instant
) -> KeyRecord | None:
    values = {"merchant": merchant_id, "this_key": key, "this_scope": scope}
    row = await database.get(_FIND_KEY, values)
    if row is None or (row["expires_at"] is not None and row["expires_at"] <= now):
        return None
    return KeyRecord(*(row[name] for name in _NAMES))


def claim_key(merchant_id: str, record: KeyRecord) -> Write:
    """A Conflict if the key is taken and has not expired."""
    return _CLAIM_KEY, {"merchant_id": merchant_id, **asdict(record)}


def finish_key(merchant_id: str, record: KeyRecord) -> Write:
    return _FINISH_KEY, {
        "merchant": merchant_id,
        "this_key": record.key,
        "this_scope": record.scope,
        "claimed_at": record.created_at,
        "status": record.status,
        "body": record.body,
        "expires_at": record.expires_at,
    }


async def has_event(database: Database, merchant_id: str, event_id: str) -> bool:
    return await database.get(_FIND_EVENT, {"merchant": merchant_id, "id": event_id}) is not None


def claim_event(merchant_id: str, event_id: str, now: Instant) -> Write:
    return _CLAIM_EVENT, {"merchant_id": merchant_id, "id": event_id, "received_at": now}
