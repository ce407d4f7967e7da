"""This install's identity, which every backup and copy of its database shares."""

import secrets
from hashlib import sha256

from sqlalchemy import select

from payonce.db.port import Database, Row, Statement, inserting
from payonce.db.schema import api_keys, installs
from payonce_model.core.provenance import Install
from payonce_model.core.time import Instant

_FIND = Statement(select(installs))
_CREATE = Statement(inserting(installs, "home", "copied_at").on_conflict_do_nothing())
_FIRST_KEY = select(api_keys).order_by(api_keys.c.created_at, api_keys.c.id).limit(1)


async def load_install(database: Database, now: Instant) -> Install:
    row = await install_row(database, now)
    return Install(row["id"], row["site_id"], bytes.fromhex(row["secret"]), row["created_at"])


async def install_row(database: Database, now: Instant) -> Row:
    while not (rows := await database.query(_FIND)):
        await database.write([(_CREATE, await _new_row(database, now))])
    return rows[0]


async def _new_row(database: Database, now: Instant) -> dict[str, object]:
    """A database from before this row gets the same one each time that it is restored."""
    seed, created_at = secrets.token_hex(32), now
    for key in await database.query(_FIRST_KEY):
        seed, created_at = f"{key['id']} {key['digest']} {key['created_at']}", key["created_at"]

    def derived(purpose: str) -> str:
        return sha256(f"{purpose} {seed}".encode()).hexdigest()

    names = {"id": f"ins_{derived('id')[:20]}", "site_id": derived("site")[:12]}
    return names | {"slot": 1, "secret": derived("secret"), "created_at": created_at}
