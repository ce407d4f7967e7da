"""Taking a World's SQLite database back in time, while its provider goes on."""

import shutil
from contextlib import closing, contextmanager
from pathlib import Path

from payonce.db.backup import back_up
from payonce.db.opening import sqlite_path
from payonce.db.sqlite import connect
from payonce.recovery import holding
from payonce.recovery.importing import Import
from payonce.wiring import open_service

# Longer than a restore's two passes and the wait between them, with a provider timeout of 2 s.
CATCHING_UP_SECONDS = 8


def copy_of(world, *, marked=False):
    """`marked` is as `payonce backup` makes it. Any other tool makes a plain copy."""
    live = sqlite_path(world.settings.database_url)
    copy = live.with_name(f"copy-{len(list(live.parent.glob('copy-*.db')))}.db")
    if marked:
        back_up({live: copy}, world.loop.now())
    else:
        _overwrite(copy, live)
    return copy


def _overwrite(target, source):
    with (
        closing(connect(source)) as original,
        closing(_opened(target)) as copy,
        copy.backup("main", original, "main") as copying,
    ):
        copying.step()


def _opened(path):
    path.touch()
    return connect(path)


def restore(world, copy, *, after_seconds=0, catches_up=True, holds=()):
    """For the merchants in `holds`, `payonce recovery hold` runs before the service starts."""
    live = sqlite_path(world.settings.database_url)
    world.crash()
    for leftover in (Path(f"{live}-wal"), Path(f"{live}-shm")):
        leftover.unlink(missing_ok=True)
    shutil.copy(copy, live)
    world.loop.seconds += after_seconds
    if holds:
        world.run(_hold_while_stopped(world, holds))
    world.start()
    if catches_up:
        world.advance(CATCHING_UP_SECONDS)


async def _hold_while_stopped(world, names):
    opening = open_service(world.settings, background=False, examines=True, clock=world.clock)
    async with opening as service:
        for name in names:
            await holding.hold(service.kernel, await service.merchants.get(name), "test")


def restore_under_it(world, copy):
    """As when a replica that lags takes over: the service goes on running."""
    _overwrite(sqlite_path(world.settings.database_url), copy)


@contextmanager
def lost(world, *, marked=False, **options):
    """Whatever is done in this block, the database then forgets."""
    copy = copy_of(world, marked=marked)
    yield
    restore(world, copy, **options)


def recovery_of(world):
    return world.get("/recovery").raise_for_status().json()


def hold(world):
    world.run(holding.hold(world.service.kernel, _merchant(world), "test"))


def resume(world, name="default", *, force=False):
    world.run(holding.resume(world.service.kernel, _merchant(world, name), "test", force=force))
    world.advance(2)


def run_import(world, since=0):
    return world.run(Import(world.service.kernel, _merchant(world), since, lambda _: None).run())


def _merchant(world, name="default"):
    return world.run(world.service.merchants.get(name))
