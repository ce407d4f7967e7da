"""The signs of a restore that the database shows by itself: a backup's mark, and a new home."""

import secrets
from collections.abc import Sequence
from functools import partial

from sqlalchemy import URL, func, select, text, update

from payonce.db.opening import is_sqlite, sqlite_path
from payonce.db.port import Database, Statement, inserting
from payonce.db.schema import catch_ups, installs, journal, merchants
from payonce.kernel.binding import list_merchants
from payonce.kernel.execute import CommandContext, Kernel
from payonce.kernel.install import install_row, load_install
from payonce_model.core import recovery
from payonce_model.core.policy import DEFAULT_ACCOUNT
from payonce_model.core.recovery import Sign
from payonce_model.core.time import Instant

_NEW_POSITION = Statement(inserting(catch_ups).on_conflict_do_nothing())


async def home_of(database: Database, url: URL) -> str:
    """A host's name is no part of it: containers, poolers and replicas all change that."""
    if is_sqlite(url):
        return str(sqlite_path(url).resolve())
    cluster = text("(SELECT system_identifier FROM pg_control_system())")
    ((identifier, name),) = await database.query(select(cluster, func.current_database()))
    return f"postgresql:{identifier}/{name}"


async def signs_in(database: Database, url: URL, now: Instant) -> list[Sign]:
    row, here = await install_row(database, now), await home_of(database, url)
    shown = {Sign.BACKUP: row["copied_at"], Sign.ELSEWHERE: row["home"] not in (None, here)}
    return [sign for sign, is_shown in shown.items() if is_shown]


async def examine(kernel: Kernel, url: URL) -> None:
    """Before anything is served. Each sign is cleared only once every merchant has its hold."""
    database, now = kernel.database, kernel.clock()
    row, signs = await install_row(database, now), await signs_in(database, url, now)
    # Before any commit, a hold's included, which would pass for the last one that was kept.
    placed = select(catch_ups.c.merchant_id).where(catch_ups.c.id == DEFAULT_ACCOUNT)
    unplaced = select(merchants.c.merchant_id).where(merchants.c.merchant_id.not_in(placed))
    for (merchant_id,) in await database.query(unplaced):
        await store_first_position(database, merchant_id)
    for merchant_id in await list_merchants(database) if signs else ():
        await notice(kernel, merchant_id, signs, row["copied_at"])
    if signs or row["home"] is None:
        site_id = secrets.token_hex(6) if Sign.ELSEWHERE in signs else row["site_id"]
        settled = {"home": await home_of(database, url), "site_id": site_id, "copied_at": None}
        # Of workers that start together, the first names the site.
        unchanged = installs.c.site_id == row["site_id"]
        await database.change(update(installs).where(unchanged).values(settled))


async def notice(
    kernel: Kernel, merchant_id: str, signs: Sequence[Sign], since: Instant | None = None
) -> None:
    install = await load_install(kernel.database, kernel.clock())
    since = since or await last_commit_at(kernel.database, merchant_id)
    for sign in signs:
        noticing = partial(recovery.notice, install=install, sign=sign, since=since)
        await kernel.execute(CommandContext(merchant_id, "catch-up"), noticing)


async def last_commit_at(database: Database, merchant_id: str) -> Instant:
    latest = select(journal.c.created_at).where(journal.c.merchant_id == merchant_id)
    latest = latest.order_by(journal.c.position.desc()).limit(1)
    query = select(func.coalesce(latest.scalar_subquery(), merchants.c.created_at))
    ((instant,),) = await database.query(query.where(merchants.c.merchant_id == merchant_id))
    return int(instant)


async def store_first_position(
    database: Database, merchant_id: str, account: str = DEFAULT_ACCOUNT
) -> None:
    """An account that has never had a pass starts where `default` is, or at the last commit."""
    since = await listed_until(database, merchant_id, account)
    row = {"merchant_id": merchant_id, "id": account, "listed_until_at": since, "due_at": 0}
    await database.write([(_NEW_POSITION, row)])


async def listed_until(
    database: Database, merchant_id: str, account: str = DEFAULT_ACCOUNT
) -> Instant:
    """It is stored with the rest, so a restore takes it back to before all that was lost."""
    query = select(catch_ups.c.id, catch_ups.c.listed_until_at).where(
        catch_ups.c.merchant_id == merchant_id, catch_ups.c.id.in_([account, DEFAULT_ACCOUNT])
    )
    places = {row[0]: int(row[1]) for row in await database.query(query)}
    place = places.get(account, places.get(DEFAULT_ACCOUNT))
    return await last_commit_at(database, merchant_id) if place is None else place
