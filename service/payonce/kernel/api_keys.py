"""API keys, and the console sessions that stand for them. Only a digest of either is kept."""

import secrets
from enum import StrEnum
from hashlib import sha256

from msgspec import Struct, convert
from sqlalchemy import bindparam, delete, func, select, update

from payonce.db.port import Database, Row, Statement, inserting
from payonce.db.schema import api_keys
from payonce.db.schema import console_sessions as sessions
from payonce.settings import Mode
from payonce_model.core.time import HOUR, Instant

# Merchants and their API keys. Only a key's digest is kept.


class Role(StrEnum):
    """Each may do all that the one before it may."""

    SUPPORT = "support"
    FINANCE = "finance"
    ADMIN = "admin"

    def covers(self, needed: "Role") -> bool:
        return _RANKS[self] >= _RANKS[needed]


_RANKS = {role: rank for rank, role in enumerate(Role)}


class ApiKey(Struct, frozen=True, array_like=True):
    merchant_id: str
    id: str
    hint: str
    mode: Mode
    role: Role
    created_at: Instant
    revoked_at: Instant | None
    # Of whoever holds it. It signs what they do.
    name: str | None


_KEY_COLUMNS = [api_keys.c[name] for name in ApiKey.__struct_fields__]
_FIND_KEY = Statement(select(*_KEY_COLUMNS).where(api_keys.c.digest == bindparam("digest")))
_INSERT_KEY = Statement(inserting(api_keys, "revoked_at"))


def _digest(secret: str) -> str:
    # A key is 192 random bits, so a slow hash would add nothing.
    return sha256(secret.encode()).hexdigest()


async def create_key(
    database: Database,
    merchant_id: str,
    mode: Mode,
    role: Role,
    now: Instant,
    key_id: str | None = None,
    name: str | None = None,
) -> str:
    secret = f"po_{mode}_{secrets.token_hex(24)}"
    values = {
        "merchant_id": merchant_id,
        "id": key_id or f"key_{secrets.token_hex(6)}",
        "digest": _digest(secret),
        "hint": f"po_{mode}_…{secret[-4:]}",
        "mode": mode,
        "role": role,
        "created_at": now,
        "name": name,
    }
    await database.write([(_INSERT_KEY, values)])
    return secret


async def find_key(database: Database, secret: str) -> ApiKey | None:
    row = await database.get(_FIND_KEY, {"digest": _digest(secret)})
    return None if row is None else _key(row)


async def list_keys(database: Database, merchant_id: str | None = None) -> list[ApiKey]:
    query = select(*_KEY_COLUMNS).order_by(api_keys.c.created_at)
    if merchant_id is not None:
        query = query.where(api_keys.c.merchant_id == merchant_id)
    return [_key(row) for row in await database.query(query)]


async def revoke_key(database: Database, key: ApiKey, now: Instant) -> None:
    await database.change(
        update(api_keys)
        .where(api_keys.c.merchant_id == key.merchant_id, api_keys.c.id == key.id)
        .values(revoked_at=func.coalesce(api_keys.c.revoked_at, now))
    )


async def rename_key(database: Database, key: ApiKey, name: str) -> None:
    is_it = api_keys.c.merchant_id == key.merchant_id, api_keys.c.id == key.id
    await database.change(update(api_keys).where(*is_it).values(name=name))


async def signer(database: Database, merchant_id: str, key_id: str) -> str:
    """The key's name, or its id if it has none."""
    is_it = api_keys.c.merchant_id == merchant_id, api_keys.c.id == key_id
    rows = await database.query(select(api_keys.c.name).where(*is_it))
    return str(rows[0][0] or key_id)


def _key(row: Row) -> ApiKey:
    return convert(tuple(row), ApiKey)


# Console sessions. Only a cookie's digest is kept, and a session is as good as its API key.


SESSION_LIFETIME = 12 * HOUR

_INSERT_SESSION = Statement(inserting(sessions))
_FIND_SESSION = Statement(
    select(*_KEY_COLUMNS).where(
        sessions.c.digest == bindparam("digest"),
        sessions.c.expires_at > bindparam("now"),
        api_keys.c.merchant_id == sessions.c.merchant_id,
        api_keys.c.id == sessions.c.key_id,
        api_keys.c.revoked_at.is_(None),
    )
)


def _session_digest(token: str) -> str:
    return sha256(token.encode()).hexdigest()


async def start_session(database: Database, key: ApiKey, now: Instant) -> str:
    ours = sessions.c.merchant_id == key.merchant_id
    await database.change(delete(sessions).where(ours, sessions.c.expires_at <= now))
    token = secrets.token_urlsafe(32)
    values = {"merchant_id": key.merchant_id, "digest": _session_digest(token), "key_id": key.id}
    await database.write([(_INSERT_SESSION, values | {"expires_at": now + SESSION_LIFETIME})])
    return token


async def session_key(database: Database, token: str, now: Instant) -> ApiKey | None:
    row = await database.get(_FIND_SESSION, {"digest": _session_digest(token), "now": now})
    return None if row is None else _key(row)


async def end_session(database: Database, token: str) -> None:
    await database.change(delete(sessions).where(sessions.c.digest == _session_digest(token)))
