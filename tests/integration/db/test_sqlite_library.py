"""Every SQLite file is opened by apsw, whose SQLite is free of the WAL-reset bug."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from payonce.db.migrate import migrate
from payonce.db.opening import open_database, parse_url
from payonce.demo.server import environment
from tests.support.changes import creating, load_payment, rows_of
from tests.support.processes import serving

# `payonce`, in a Python where importing sqlite3 fails.
WITHOUT_SQLITE3 = (
    sys.executable,
    "-c",
    "import sys; sys.modules['_sqlite3'] = None; from payonce.cli import main; main()",
)


@pytest.mark.sqlite
def test_the_sqlite_in_use_has_the_fix(world):
    ((version,),) = world.run(world.service.database.query(select(func.sqlite_version())))

    assert tuple(map(int, version.split("."))) >= (3, 51, 3)


def test_nothing_needs_pythons_own_sqlite(tmp_path, postgres):
    with serving(tmp_path, program=WITHOUT_SQLITE3) as shop:
        assert shop.payment(1000)["state"] == "succeeded"
        (tmp_path / "day.csv").write_text(shop.client.get("/sandbox/settlement.csv").text)

    for command in (
        ["audit"],
        ["reconcile", "day.csv"],
        ["backup", "copy.db"],
        ["move", "--to", postgres.new_database()],
        ["move", "--undo"],
    ):
        done = subprocess.run(
            [*WITHOUT_SQLITE3, *command], cwd=tmp_path, env=environment({}), capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()


def test_a_commit_does_not_wait_for_a_thread_that_a_slow_read_holds(tmp_path):
    async def run():
        database = await open_database(parse_url(f"sqlite:///{tmp_path}/payonce.db"), migrate)
        loop, read_may_end = asyncio.get_running_loop(), threading.Event()
        loop.set_default_executor(ThreadPoolExecutor(1))
        loop.run_in_executor(None, read_may_end.wait)
        try:
            await asyncio.wait_for(database.write(rows_of(creating("pay_1"))), 30)
            assert await load_payment(database, "m", "pay_1")
        finally:
            read_may_end.set()
            await database.close()

    asyncio.run(run())
