"""A fresh database for each run, without the cost of migrating one."""

import asyncio
import shutil
from functools import partial
from unittest.mock import patch

from payonce.cli.keys import issue_key
from payonce.db import schema
from payonce.db.grouping import Groups
from payonce.db.opening import parse_url
from payonce.db.postgres import Connector, PostgresDatabase
from payonce.db.postgres_url import connection_parameters
from payonce.db.schema import APPEND_ONLY, api_keys
from payonce.db.sqlite import SqliteDatabase
from payonce.kernel.api_keys import Role
from payonce.kernel.install import load_install
from payonce.settings import load_settings
from payonce.wiring import open_store
from tests.stateful.payments.witness import MERCHANT
from tests.support.postgres import Blocking, run_sql


async def _prepare(url):
    settings = load_settings({"PAYONCE_DATABASE_URL": url})
    async with open_store(settings) as database:
        # Ids, and so the pauses between retries, follow from this secret. Runs must repeat.
        await load_install(database, 0)
        await database.change(schema.installs.update().values(secret="00" * 32))
        return await issue_key(database, settings, MERCHANT, Role.ADMIN)


class SqliteStore:
    def __init__(self, folder):
        self._template, self._path = folder / "template.db", folder / "run.db"
        self.api_key = asyncio.run(_prepare(f"sqlite:///{self._template}"))

    def open(self):
        shutil.copy(self._template, self._path)
        return SqliteDatabase(self._path)


class PostgresStore:
    """Its runs share their connections, which are slow to open."""

    def __init__(self, url, real_time):
        self._real_time = real_time
        self.api_key = asyncio.run(_prepare(url))
        run_sql(url, *(f"ALTER TABLE {t.name} DISABLE TRIGGER USER" for t in APPEND_ONLY))
        # When a group fails, its calls are made alone. One connection keeps them in order, so
        # that a run can be repeated.
        with patch("payonce.db.postgres.POOL_SIZE", 1):
            connector = Connector(connection_parameters(parse_url(url)))
            self._database = real_time.run(PostgresDatabase.connect(connector))

    def open(self):
        for table in set(schema.OF_MERCHANTS) - {schema.merchants, api_keys}:
            self._real_time.run(self._database.change(table.delete()))
        return _Grouping(self._database, self._real_time)

    def close(self):
        self._real_time.run(self._database.close())


class _Grouping(Blocking):
    """Reads or writes of one shape that are made in one turn of the virtual loop reach PostgreSQL
    in one turn of the real loop, and so share a statement."""

    def __init__(self, database, real_time):
        super().__init__(database, real_time, yields=False)
        self._groups = Groups(self._make_together)

    async def get(self, statement, values):
        return await self._groups.join(statement, partial(self._database.get, statement, values))

    async def write(self, writes):
        shape = tuple(statement for statement, _ in writes)
        await self._groups.join(shape, partial(self._database.write, writes))

    async def close(self):
        """The store closes it."""

    async def _make_together(self, _, calls):
        async def gather():
            return await asyncio.gather(*(call() for call in calls), return_exceptions=True)

        return self._real_time.run(gather())
