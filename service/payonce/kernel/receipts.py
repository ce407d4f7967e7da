"""The rows of idempotency keys. Each is committed with the work that its request caused."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct, convert
from msgspec.structs import asdict
from sqlalchemy import (
    ColumnElement,
    Exists,
    bindparam,
    case,
    delete,
    exists,
    func,
    literal_column,
    select,
    update,
)

from payonce.db.port import TEXT, Database, Row, Statement, Write, inserting
from payonce.db.schema import idempotency_keys as keys
from payonce.kernel.stores import TableReader, Versioned
from payonce_model.core.draft import Change
from payonce_model.core.recovery import RebuiltKey
from payonce_model.core.time import Instant

REPLAYS_A_WRITE = 200
# The scope of a key that was rebuilt after a restore, or erased. Its row holds digests, which cover
# the route.
REBUILT = ""


class KeyRecord(Struct, frozen=True, array_like=True):
    key: str
    scope: str
    fingerprint: str
    payment_id: str | None
    object_id: str | None
    status_code: int
    # The reply's bytes. But where `rendering` names a kind of record, this is a snapshot of one, or
    # the number of a version that the journal holds.
    body: str | None
    rendering: str | None
    created_at: Instant
    deadline_at: Instant
    expires_at: Instant | None


_NAMES = KeyRecord.__struct_fields__
_IS_THIS_KEY = (
    keys.c.merchant_id == bindparam("merchant"),
    keys.c.key == bindparam("this_key"),
    keys.c.scope == bindparam("this_scope"),
)
_DIGEST, _NO_SCOPE = bindparam("digest", type_=TEXT), literal_column(f"'{REBUILT}'", TEXT)


def _has_key(key: ColumnElement[str], scope: ColumnElement[str], *, is_bound: bool) -> Exists:
    other = keys.alias()
    is_it = other.c.merchant_id == bindparam("merchant"), other.c.key == key, other.c.scope == scope
    return exists().where(*is_it, *([other.c.expires_at.is_(None)] if is_bound else []))


_KEY, _SCOPE = bindparam("this_key", type_=TEXT), bindparam("this_scope", type_=TEXT)
# A restore may rebuild a key that the backup has too. The one with the stored reply wins, unless
# it holds only a refusal. Reading both and sorting them would take SQLite ten times as long.
_IS_BY_DIGEST = _has_key(_DIGEST, _NO_SCOPE, is_bound=False) & ~_has_key(
    _KEY, _SCOPE, is_bound=True
)
_FIND_KEY = Statement(
    select(*(keys.c[name] for name in _NAMES)).where(
        keys.c.merchant_id == bindparam("merchant"),
        keys.c.key == case((_IS_BY_DIGEST, _DIGEST), else_=_KEY),
        keys.c.scope == case((_IS_BY_DIGEST, _NO_SCOPE), else_=_SCOPE),
    )
)
_NEW_KEY = inserting(keys, "replays", "last_replayed_at")
_CLAIM_KEY = Statement(
    _NEW_KEY.on_conflict_do_update(
        index_elements=list(keys.primary_key),
        set_={name: _NEW_KEY.excluded[name] for name in (*_NAMES[2:], "replays")},
        where=keys.c.expires_at <= _NEW_KEY.excluded.created_at,
    ),
    must_change_row=True,
)
_KEEP_KEY = Statement(_NEW_KEY.on_conflict_do_nothing())
_IS_THIS_CLAIM = (*_IS_THIS_KEY, keys.c.created_at == bindparam("claimed_at"))
_RELEASE_KEY = Statement(delete(keys).where(*_IS_THIS_CLAIM))
_FINISH_KEY = Statement(
    update(keys)
    .where(*_IS_THIS_CLAIM)
    .values({name: bindparam(name) for name in ("status_code", "body", "rendering", "expires_at")}),
    has_own_row=True,
)
_COUNT_REPLAYS = Statement(
    update(keys)
    .where(*_IS_THIS_KEY)
    .values(
        replays=func.coalesce(keys.c.replays, 0) + bindparam("count"),
        last_replayed_at=bindparam("last_replayed_at"),
    )
)


async def find_key(
    database: Database, merchant_id: str, key: str, scope: str, now: Instant, digest: str = ""
) -> KeyRecord | None:
    values = {"merchant": merchant_id, "this_key": key, "this_scope": scope, "digest": digest}
    row = await database.get(_FIND_KEY, values)
    if row is None or (row["expires_at"] is not None and row["expires_at"] <= now):
        return None
    return convert(tuple(row), KeyRecord)


def claim_key(merchant_id: str, record: KeyRecord) -> Write:
    """A Conflict if the key is taken and has not expired."""
    return _CLAIM_KEY, asdict(record) | {"merchant_id": merchant_id}


def finish_key(merchant_id: str, record: KeyRecord) -> Write:
    return _FINISH_KEY, {
        "merchant": merchant_id,
        "this_key": record.key,
        "this_scope": record.scope,
        "claimed_at": record.created_at,
        "status_code": record.status_code,
        "body": record.body,
        "rendering": record.rendering,
        "expires_at": record.expires_at,
    }


def release_key(merchant_id: str, record: KeyRecord) -> Write:
    key = {"merchant": merchant_id, "this_key": record.key, "this_scope": record.scope}
    return _RELEASE_KEY, key | {"claimed_at": record.created_at}


class _RebuiltKeys(TableReader[RebuiltKey]):
    def __init__(self) -> None:
        def read(row: Row) -> RebuiltKey:
            return RebuiltKey(row["key"], row["fingerprint"], row["payment_id"], row["object_id"])

        super().__init__(keys, read, "key", keys.c.scope == REBUILT)

    def writes(
        self, merchant_id: str, value: RebuiltKey, loaded: Versioned | None, change: Change[Any]
    ) -> Iterable[Write]:
        named = value.id, REBUILT, value.request, value.payment_id, value.object_id
        record = KeyRecord(*named, 0, None, None, change.now, 0, None)
        return [(_KEEP_KEY, asdict(record) | {"merchant_id": merchant_id})]


REBUILT_KEYS = _RebuiltKeys()


class ReplayCounts:
    """Counts for support to read. They are written behind, so that a replay waits for no disk."""

    def __init__(self) -> None:
        self._unwritten: dict[tuple[str, str, str], tuple[int, Instant]] = {}

    def note(self, merchant_id: str, key: str, scope: str, now: Instant) -> None:
        count, _ = self._unwritten.get((merchant_id, key, scope), (0, now))
        self._unwritten[merchant_id, key, scope] = count + 1, now

    async def flush(self, database: Database) -> None:
        noted, self._unwritten = sorted(self._unwritten.items()), {}
        names = ("merchant", "this_key", "this_scope", "count", "last_replayed_at")
        writes = [(_COUNT_REPLAYS, dict(zip(names, (*k, *v), strict=True))) for k, v in noted]
        for start in range(0, len(writes), REPLAYS_A_WRITE):
            await database.write(writes[start : start + REPLAYS_A_WRITE])
