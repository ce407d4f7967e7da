import logging
from contextlib import closing

import pytest
import structlog

from payonce.db.sqlite import SqliteDatabase
from tests.stateful.stores import PostgresStore, SqliteStore


@pytest.fixture
def store(database_kind, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    if database_kind == "sqlite":
        yield SqliteStore(tmp_path)
        return
    url = request.getfixturevalue("postgres").new_database()
    with closing(PostgresStore(url, request.getfixturevalue("real_time"))) as store:
        yield store


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    """A simulated crash loses no page cache, so that would only cost time."""
    open_file = SqliteDatabase.__init__

    def open_without_syncing(database, path):
        open_file(database, path)
        database._writer.pragma("synchronous", "OFF")

    monkeypatch.setattr(SqliteDatabase, "__init__", open_without_syncing)


@pytest.fixture(autouse=True)
def _no_warnings():
    """Every fault would log one, and bury the story."""
    before = structlog.get_config()
    errors_only = structlog.make_filtering_bound_logger(logging.ERROR)
    structlog.configure(wrapper_class=errors_only, cache_logger_on_first_use=False)
    yield
    structlog.configure(**before)
