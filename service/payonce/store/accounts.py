"""Merchants and their API keys. Only a key's digest is kept."""

import secrets
from contextlib import suppress
from enum import StrEnum
from hashlib import sha256

from msgspec import Struct, convert
from sqlalchemy import bindparam, exists, false, func, select, update

from payonce.database.port import Conflict, Database, Row, Statement, inserting
from payonce.errors import CannotRun
from payonce.store.tables import api_keys, merchants, payments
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
_INSERT_MERCHANT = Statement(inserting(merchants))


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


async def bind_merchant(
    database: Database, merchant_id: str, provider: str, mode: Mode, now: Instant
) -> None:
    """Create the merchant, or check that it still has the provider that holds its payments."""
    row = await database.get(_FIND_MERCHANT, {"id": merchant_id})
    if row is None:
        values = {"merchant_id": merchant_id, "provider": provider, "mode": mode, "created_at": now}
        with suppress(Conflict):
            await database.write([(_INSERT_MERCHANT, values)])
        return await bind_merchant(database, merchant_id, provider, mode, now)
    if (row["provider"], row["mode"]) == (provider, mode):
        return None
    has_payments = exists().where(payments.c.merchant_id == merchant_id)
    rebound = await database.change(
        update(merchants)
        .where(merchants.c.merchant_id == merchant_id, ~has_payments)
        .values(provider=provider, mode=mode)
        .returning(merchants.c.merchant_id)
    )
    if not rebound:
        raise CannotRun(
            f"The merchant {merchant_id} has {row['mode']} payments at {row['provider']}, but is "
            f"now configured for {provider} in {mode} mode. Restore its settings, or use another "
            "merchant or another database for the new provider."
        )
    return None
