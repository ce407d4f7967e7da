"""Console sessions. Only a cookie's digest is kept, and a session is as good as its API key."""

import secrets
from hashlib import sha256

from sqlalchemy import bindparam, delete, select

from payonce.database.port import Database, Statement, inserting
from payonce.store.accounts import ApiKey, Mode, Role
from payonce.store.tables import api_keys
from payonce.store.tables import console_sessions as sessions
from payonce_model.instants import HOUR, Instant

LIFETIME = 12 * HOUR

_INSERT = Statement(inserting(sessions))
_FIND = Statement(
    select(api_keys).where(
        sessions.c.digest == bindparam("digest"),
        sessions.c.expires_at > bindparam("now"),
        api_keys.c.merchant_id == sessions.c.merchant_id,
        api_keys.c.id == sessions.c.key_id,
        api_keys.c.revoked_at.is_(None),
    )
)


def _digest(token: str) -> str:
    return sha256(token.encode()).hexdigest()


async def start_session(database: Database, key: ApiKey, now: Instant) -> str:
    ours = sessions.c.merchant_id == key.merchant_id
    await database.change(delete(sessions).where(ours, sessions.c.expires_at <= now))
    token = secrets.token_urlsafe(32)
    values = {"merchant_id": key.merchant_id, "digest": _digest(token), "key_id": key.id}
    await database.write([(_INSERT, values | {"expires_at": now + LIFETIME})])
    return token


async def session_key(database: Database, token: str, now: Instant) -> ApiKey | None:
    row = await database.get(_FIND, {"digest": _digest(token), "now": now})
    if row is None:
        return None
    mode, role = Mode(row["mode"]), Role(row["role"])
    return ApiKey(row["merchant_id"], row["id"], row["hint"], mode, role, row["created_at"], None)


async def end_session(database: Database, token: str) -> None:
    await database.change(delete(sessions).where(sessions.c.digest == _digest(token)))
