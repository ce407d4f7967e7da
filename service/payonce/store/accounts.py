"""Merchants and their API keys. Only a key's digest is kept."""

import secrets
from enum import StrEnum
from hashlib import sha256

from msgspec import Struct, convert
from sqlalchemy import bindparam, false, func, select, update

from payonce.database.port import Database, Row, Statement, inserting
from payonce.store.tables import api_keys, merchants
from payonce_model.instants import Instant


class Mode(StrEnum):
    TEST = "test"
    LIVE = "live"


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


_KEY_COLUMNS = [api_keys.c[name] for name in ApiKey.__struct_fields__]
_FIND_KEY = Statement(select(*_KEY_COLUMNS).where(api_keys.c.digest == bindparam("digest")))
_INSERT_KEY = Statement(inserting(api_keys, "revoked_at"))
_FIND_MERCHANT = Statement(select(merchants).where(merchants.c.merchant_id == bindparam("id")))
_CHANGE_NOTHING = Statement(update(merchants).where(false()).values(mode=merchants.c.mode))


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


def _key(row: Row) -> ApiKey:
    return convert(tuple(row), ApiKey)


async def probe_for_writing(database: Database) -> None:
    await database.write([(_CHANGE_NOTHING, {})])


async def merchant_exists(database: Database, merchant_id: str) -> bool:
    return await database.get(_FIND_MERCHANT, {"id": merchant_id}) is not None


async def list_merchants(database: Database) -> list[str]:
    query = select(merchants.c.merchant_id).order_by(merchants.c.merchant_id)
    return [row[0] for row in await database.query(query)]


async def providers_in_use(database: Database) -> set[str]:
    return {row[0] for row in await database.query(select(merchants.c.provider).distinct())}
