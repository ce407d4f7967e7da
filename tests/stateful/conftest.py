import pytest

from tests.stateful.stores import PostgresStore, SqliteStore


@pytest.fixture
def store(database_kind, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    if database_kind == "sqlite":
        return SqliteStore(tmp_path)
    url = request.getfixturevalue("postgres").new_database()
    return PostgresStore(url, request.getfixturevalue("real_time"))


@pytest.fixture(autouse=True)
def _no_warnings(monkeypatch):
    """Every fault would log one, and bury the story."""
    for module in ("kernel.loop", "api.problems", "background"):
        monkeypatch.setattr(f"payonce.{module}.log.warning", lambda *_, **__: None, raising=False)
