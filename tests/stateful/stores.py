"""A fresh database for each run, without the cost of migrating one."""

import asyncio
import shutil

from payonce.cli.keys import issue_key
from payonce.db import schema
from payonce.db.opening import parse_url
from payonce.db.postgres import Connector, PostgresDatabase
from payonce.db.postgres_url import connection_parameters
from payonce.db.schema import APPEND_ONLY, api_keys
from payonce.db.sqlite import SqliteDatabase
from payonce.kernel.api_keys import Role
from payonce.settings import load_settings
from payonce.wiring import open_store
from tests.stateful.payments.witness import MERCHANT
from tests.support.postgres import Blocking, run_sql


async def _prepare(url):
    settings = load_settings({"PAYONCE_DATABASE_URL": url})
    async with open_store(settings) as database:
        return await issue_key(database, settings, MERCHANT, Role.ADMIN)


class SqliteStore:
    def __init__(self, folder):
        self._template, self._path = folder / "template.db", folder / "run.db"
        self.api_key = asyncio.run(_prepare(f"sqlite:///{self._template}"))

    def open(self):
        shutil.copy(self._template, self._path)
        database = SqliteDatabase(self._path)
        # A simulated crash loses no page cache, so waiting for the disk would only cost time.
        database._writer.execute("PRAGMA synchronous = OFF")
        return database


class PostgresStore:
    def __init__(self, url, real_time):
        self._url, self._real_time = url, real_time
        self.api_key = asyncio.run(_prepare(url))
        run_sql(url, *(f"ALTER TABLE {t.name} DISABLE TRIGGER USER" for t in APPEND_ONLY))

    def open(self):
        run = self._real_time.run
        database = run(
            PostgresDatabase.connect(Connector(connection_parameters(parse_url(self._url))))
        )
        for table in set(schema.metadata.sorted_tables) - {schema.merchants, api_keys}:
            run(database.change(table.delete()))
        # The witness reads what was just committed, before any other task can run.
        return Blocking(database, self._real_time, yields=False)
