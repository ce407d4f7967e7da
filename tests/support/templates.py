"""Databases that are migrated once and then copied, since a migration outlasts most tests."""

import asyncio
import os
import shutil
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import make_url

from payonce.clock import system_clock
from payonce.settings import load_settings
from payonce.storage import open_store, sandbox_books_path, sandbox_books_url
from payonce.wiring import open_simulator


def migrate_both(database_url):
    """Migrates the service's tables and the sandbox's. It adds no merchant and no key."""
    settings = load_settings({"PAYONCE_DATABASE_URL": database_url, "PAYONCE_CONFIG": os.devnull})
    books_url = sandbox_books_url(settings.database_url)

    async def open_both():
        async with open_store(settings), open_simulator(settings, books_url, None, system_clock):
            pass

    asyncio.run(open_both())


@cache
def _sqlite_template():
    folder = TemporaryDirectory(prefix="payonce-template-")
    migrate_both(f"sqlite:///{folder.name}/payonce.db")
    return folder


def copy_sqlite_template(database_url):
    """Does nothing unless the URL names an SQLite install that has no files yet."""
    url = make_url(database_url)
    if url.drivername != "sqlite":
        return
    path = Path(url.database)
    if not path.exists() and not sandbox_books_path(path).exists():
        template = Path(_sqlite_template().name, "payonce.db")
        shutil.copy(template, path)
        shutil.copy(sandbox_books_path(template), sandbox_books_path(path))
