"""A fresh database for each run, at the cost of copying a file."""

import asyncio
import shutil

from payonce.cli.keys import issue_key
from payonce.database.sqlite import SqliteDatabase
from payonce.settings import load_settings
from payonce.store.accounts import Role
from payonce.wiring import open_store
from tests.stateful.witness import MERCHANT


class SqliteStore:
    def __init__(self, folder):
        self._template, self._path = folder / "template.db", folder / "run.db"
        self._api_key = asyncio.run(self._prepare())

    async def _prepare(self):
        settings = load_settings({"PAYONCE_DATABASE_URL": f"sqlite:///{self._template}"})
        async with open_store(settings) as database:
            return await issue_key(database, settings, MERCHANT, Role.ADMIN)

    def open(self, run):
        shutil.copy(self._template, self._path)
        database = SqliteDatabase(self._path)
        # A simulated crash loses no page cache, so waiting for the disk would only cost time.
        database._writer.execute("PRAGMA synchronous = OFF")
        return database, self._api_key
