"""What is kept of a customer outside their records: keys, replies, case notes and webhooks.

All of it is found by the ids of records that are erased already, so any step can be done again.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import bindparam, delete, or_, select, text, update

from payonce.codec import decode, to_text
from payonce.db.port import Database, Row, Statement, Write, inserting
from payonce.db.schema import cases, customers, payments
from payonce.db.schema import idempotency_keys as keys
from payonce.db.schema import webhook_events as inbox
from payonce.erasure.belongings import BATCH
from payonce.kernel.commit import erasing_notes
from payonce.kernel.idempotency import Caller, IdempotencyKey
from payonce.kernel.merchants import Merchant
from payonce.kernel.receipts import REBUILT
from payonce_model.core.calls import ChargeSeen, Observation

_OBJECT_ID = re.compile(r"[a-z]+_[0-9a-f]{20,}")
_NEW_KEY = inserting(keys)
# A restore may have rebuilt the same key. That is bound for good, and a refusal must not unbind it.
_PUT_KEY = Statement(
    _NEW_KEY.on_conflict_do_update(
        index_elements=list(keys.primary_key),
        set_={each.name: _NEW_KEY.excluded[each.name] for each in keys.c if not each.primary_key},
        where=or_(keys.c.expires_at.is_not(None), _NEW_KEY.excluded.expires_at.is_(None)),
    )
)
_DROP_KEY = Statement(
    delete(keys).where(
        *(keys.c[name] == bindparam(name) for name in ("merchant_id", "key", "scope", "created_at"))
    )
)


async def erase_traces(database: Database, merchant: Merchant, ids: Sequence[str]) -> None:
    named = set(ids)
    for first in range(0, len(ids), BATCH):
        some = ids[first : first + BATCH]
        await _hide_bound_keys(database, merchant, some)
        named |= await _erase_notes(database, merchant.id, some)
    await _clear_unbound_keys(database, merchant, named)
    await _clear_kept_webhooks(database, merchant.id, named)


async def forget_attempts(database: Database, merchant_id: str, ids: Sequence[str]) -> None:
    """The velocity rule keeps its count under the customer's id."""
    theirs = customers.c.merchant_id == merchant_id, customers.c.id.in_(ids)
    await database.change(delete(customers).where(*theirs))


async def _hide_bound_keys(database: Database, merchant: Merchant, ids: Sequence[str]) -> None:
    plain = select(keys).where(keys.c.merchant_id == merchant.id, keys.c.scope != REBUILT)
    for query in (
        plain.where(keys.c.payment_id.in_(ids)),
        plain.where(keys.c.payment_id.is_(None), keys.c.object_id.in_(ids)),
    ):
        if rows := await database.query(query):
            await database.write([write for row in rows for write in _hiding(merchant, row)])


async def _clear_unbound_keys(database: Database, merchant: Merchant, named: set[str]) -> None:
    """A refusal does not say whose it was. Its key answers the same as a digest, so all are hidden.

    Any other such reply is of work that is safe to do again, and goes if it names what is theirs.
    """
    query = select(keys).where(
        keys.c.merchant_id == merchant.id,
        text("body IS NOT NULL"),
        keys.c.expires_at.is_not(None),
        keys.c.scope != REBUILT,
    )
    writes: list[Write] = []
    async with database.snapshot() as snapshot:
        async for row in snapshot.stream(query):
            if row["status_code"] >= 400:
                writes += _hiding(merchant, row)
            elif named.intersection(_OBJECT_ID.findall(f"{row['scope']} {row['body']}")):
                writes.append((_DROP_KEY, _values(row)))
    # A key's new row comes before the removal of its old one, so no cut leaves the key free.
    for first in range(0, len(writes), BATCH):
        await database.write(writes[first : first + BATCH])


def _hiding(merchant: Merchant, row: Row) -> list[Write]:
    """The row moves to the digests under which a key is looked for after a restore."""
    cause = Caller(merchant, "", IdempotencyKey(row["key"], row["scope"], row["fingerprint"])).cause
    assert cause
    hidden = _values(row) | {"key": cause.key, "scope": REBUILT, "fingerprint": cause.request}
    if row["object_id"] and row["body"] and not row["rendering"]:
        # Format 1 stored the reply whole. Without it, a replay shows the object as it is now.
        hidden |= {"body": None, "deadline_at": 0}
    return [(_PUT_KEY, hidden), (_DROP_KEY, _values(row))]


def _values(row: Row) -> dict[str, object]:
    return {each.name: row[each.name] for each in keys.c}


async def _clear_kept_webhooks(database: Database, merchant_id: str, ids: set[str]) -> None:
    """One that came before its charge was known waits with the card's details. It still applies."""
    kept = inbox.c.merchant_id == merchant_id, inbox.c.due_at.is_not(None)
    query = select(inbox.c.id, inbox.c.report).where(*kept, inbox.c.report.is_not(None))
    paid = select(payments.c.id).where(payments.c.merchant_id == merchant_id)
    for event_id, report in await database.query(query):
        seen = decode(report, Observation)  # type: ignore[type-abstract]
        if not isinstance(seen, ChargeSeen) or seen.method is None:
            continue
        rows = await database.query(paid.where(payments.c.provider_charge_id == seen.subject))
        if ids.intersection([seen.payment_id, *(row[0] for row in rows)]):
            unchanged = *kept, inbox.c.id == event_id, inbox.c.report == report
            bare = to_text(replace(seen, method=None))
            await database.change(update(inbox).where(*unchanged).values(report=bare))


async def _erase_notes(database: Database, merchant_id: str, ids: Sequence[str]) -> set[str]:
    """Returns the ids of those cases. A summary, and a note of payonce's own, name nobody."""
    found: set[str] = set()
    for column in (cases.c.payment_id, cases.c.subject):
        found |= {
            row[0] for row in await database.change(erasing_notes(merchant_id, column.in_(ids)))
        }
    return found
