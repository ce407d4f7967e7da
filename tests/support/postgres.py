"""A real PostgreSQL for tests: the one named in the environment, or a throwaway on loopback.

PgBouncer can be put in front of it.
"""

import asyncio
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import asynccontextmanager, contextmanager
from functools import cached_property
from pathlib import Path

import asyncpg
import pytest
import uvloop
from sqlalchemy import make_url

from payonce.db.opening import open_database
from payonce.demo.server import wait_until
from tests.support.templates import migrate_both

UNPRIVILEGED = 65534  # PostgreSQL and PgBouncer refuse to run as root
AS_USER = {"user": UNPRIVILEGED, "group": UNPRIVILEGED} if os.geteuid() == 0 else {}
# For databases that last for one test, in a server that never crashes and has no standby.
SHORT_LIVED = "-c autovacuum=off -c full_page_writes=off -c wal_level=minimal -c max_wal_senders=0"


def skip_or_fail(reason):
    """`.ci/run` sets the variable, so that a missing database cannot pass for a green run."""
    (pytest.fail if os.environ.get("PAYONCE_TEST_NO_SKIPS") else pytest.skip)(reason)


def find_binaries():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda p: p.parts[-3])
    initdb = debian[-1] if debian else shutil.which("initdb")
    return initdb and Path(initdb).resolve().parent


def run_sql(url, *statements):
    """Returns the rows of the last statement."""

    async def run():
        connection = await asyncpg.connect(url)
        try:
            return [await connection.fetch(statement) for statement in statements][-1]
        finally:
            await connection.close()

    return asyncio.run(run())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _hand_over(path):
    if AS_USER:
        shutil.chown(path, **AS_USER)
    return path


def _private_file(path, text):
    path.touch(mode=0o600)
    path.write_text(text)
    return _hand_over(path)


class Server:
    def __init__(self, url):
        self.url = url
        self._names = []

    def new_database(self, *, migrated=False):
        """Empty, unless `migrated` asks for the tables of a new install."""
        return self._create(self._migrated_template if migrated else "DEFAULT")

    def copy_database(self, url):
        return self._create(make_url(url).database)

    def _create(self, template):
        name = f"payonce_test_{secrets.token_hex(6)}"
        # For a small template, copying its files takes half the time of logging its pages.
        run_sql(self.url, f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY FILE_COPY")
        self._names.append(name)
        return make_url(self.url).set(database=name).render_as_string(False)

    @cached_property
    def _migrated_template(self):
        migrate_both(url := self.new_database())
        return make_url(url).database

    def drop_database(self, url):
        self._drop(make_url(url).database)

    def _drop(self, name):
        run_sql(self.url, f"DROP DATABASE {name} WITH (FORCE)")
        self._names.remove(name)

    def close(self):
        for name in list(self._names):
            self._drop(name)


class Cluster(Server):
    """Ours alone, so a test may stop and start it."""

    def __init__(self, *, durable=False, options="", files=None):
        """`options` are the server's, and `files` go in its data folder, by name."""
        self._binaries = find_binaries()
        if not self._binaries:
            skip_or_fail("needs PostgreSQL's initdb, or PAYONCE_TEST_DATABASE_URL where it serves")
        self._folder = _hand_over(Path(tempfile.mkdtemp(prefix="payonce-postgres-")))
        self.port, self.socket_folder = free_port(), str(self._folder)
        fsync = "on" if durable else "off"
        self._options = f"-h 127.0.0.1 -p {self.port} -k {self._folder} -c fsync={fsync} {options}"
        self._run(
            "initdb", "--no-sync", "-A", "trust", "-U", "payonce", "-E", "UTF8", "--no-locale"
        )
        for name, text in (files or {}).items():
            _private_file(self._folder / "data" / name, text)
        super().__init__(f"postgresql://payonce@127.0.0.1:{self.port}/postgres")
        self.start()

    def _run(self, program, *arguments, check=True):
        command = [self._binaries / program, "-D", self._folder / "data", *arguments]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, **AS_USER)
        assert not check or done.returncode == 0, done.stderr.decode()

    def start(self):
        self._run("pg_ctl", "start", "-w", "-l", self._folder / "log", "-o", self._options)

    def stop(self, mode="immediate"):
        """`immediate` is a crash: the next start replays the log."""
        self._run("pg_ctl", "stop", "-w", "-m", mode, check=False)

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)


def shared_server():
    url = os.environ.get("PAYONCE_TEST_DATABASE_URL")
    return Server(url) if url else Cluster(options=SHORT_LIVED)


@contextmanager
def pgbouncer(url, **settings):
    """Gives the URL of the same database through a PgBouncer with these settings."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        skip_or_fail("needs pgbouncer")
    url, port = make_url(url), free_port()
    login = f"user={url.username}" + (f" password='{url.password}'" if url.password else "")
    ours = {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": ""}
    lines = [
        "[databases]",
        f"* = host={url.host} port={url.port or 5432} {login}",
        "[pgbouncer]",
        "auth_type = any",
        *(f"{name} = {value}" for name, value in (ours | settings).items()),
    ]

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with tempfile.TemporaryDirectory(prefix="payonce-pgbouncer-") as folder:
        config = _private_file(_hand_over(Path(folder)) / "pgbouncer.ini", "\n".join(lines) + "\n")
        with subprocess.Popen([program, "-q", config], cwd=folder, **AS_USER) as process:
            try:
                assert wait_until(is_listening)
                yield url.set(host="127.0.0.1", port=port).render_as_string(False)
            finally:
                process.kill()


class RealTime:
    """A second loop, so that a test on a virtual clock can use real sockets.

    It runs in the caller's thread, since handing each call to another costs as much as the call.
    """

    def __init__(self):
        self._loop, self._turn = uvloop.new_event_loop(), threading.Lock()

    def run(self, awaitable):
        async def wait():
            return await awaitable

        waiting = asyncio._get_running_loop()
        asyncio._set_running_loop(None)
        try:
            with self._turn:
                return self._loop.run_until_complete(wait())
        finally:
            asyncio._set_running_loop(waiting)

    async def open_database(self, url, prepare):
        return Blocking(self.run(open_database(url, prepare)), self)

    def close(self):
        self._loop.close()


class Blocking:
    """A database whose every call takes no virtual time, but lets other tasks in first."""

    def __init__(self, database, real_time, *, yields=True):
        self._database = database
        self._real_time = real_time
        self._yields = yields

    def __getattr__(self, name):
        async def call(*arguments):
            if self._yields:
                await asyncio.sleep(0)
            return self._real_time.run(getattr(self._database, name)(*arguments))

        return call

    @asynccontextmanager
    async def snapshot(self):
        run, opening = self._real_time.run, self._database.snapshot()
        real = run(opening.__aenter__())

        class Snapshot:
            async def stream(self, query):
                rows = real.stream(query)
                while (row := run(anext(rows, None))) is not None:
                    yield row

        try:
            yield Snapshot()
        finally:
            run(opening.__aexit__(None, None, None))
