import itertools
import os
from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, settings

from payonce.cli.common import collect_less_garbage
from tests.support.postgres import RealTime, shared_server
from tests.support.world import World

settings.register_profile(
    "ci", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("deep", settings.get_profile("ci"), derandomize=False, max_examples=2000)
settings.load_profile("ci")


def pytest_addoption(parser):
    parser.addoption("--minutes", type=float, default=10, help="How long the deep profile hunts.")
    parser.addoption("--seeds", type=int, default=1, help="Seeds to try on each planted fault.")
    parser.addoption(
        "--database",
        choices=["sqlite", "postgresql"],
        default="sqlite",
        help="For the in-process tests that are not marked to run on each.",
    )


def pytest_configure(config):
    collect_less_garbage()  # for the imports of collection, and again after them
    config.addinivalue_line("markers", "deep: runs only with --hypothesis-profile deep")
    config.addinivalue_line("markers", "each_database: runs on SQLite and on PostgreSQL")
    config.addinivalue_line("markers", "sqlite: opens the SQLite file itself")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, because tests of real processes wait for real timeouts."""
    return os.cpu_count() + 1


def pytest_collection_modifyitems(config, items):
    if config.getoption("--hypothesis-profile") != "deep":
        items[:] = [item for item in items if not item.get_closest_marker("deep")]


def pytest_collection_finish():
    collect_less_garbage()


@pytest.fixture(scope="session")
def postgres():
    with closing(shared_server()) as server:
        yield server


@pytest.fixture(scope="session")
def real_time():
    with closing(RealTime()) as thread:
        yield thread


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("each_database"):
        metafunc.parametrize("database_kind", ["sqlite", "postgresql"])


@pytest.fixture
def database_kind(request):
    return "sqlite" if request.node.get_closest_marker("sqlite") else request.config.option.database


@pytest.fixture
def new_database_url(database_kind, tmp_path, request):
    """Names an empty database. A World on SQLite copies a migrated one there for itself."""
    numbers = itertools.count()
    server = request.getfixturevalue("postgres") if database_kind == "postgresql" else None

    def new(*, migrated=False):
        if server is None:
            return f"sqlite:///{tmp_path}/payonce-{next(numbers)}.db"
        url = server.new_database(migrated=migrated)
        # At once, while removing its files is cheap because they have not reached the disk.
        cleanup.callback(server.drop_database, url)
        return url

    with ExitStack() as cleanup:
        yield new


@pytest.fixture
def make_world(database_kind, new_database_url, tmp_path, monkeypatch, request):
    # Away from any payonce.toml in the checkout.
    monkeypatch.chdir(tmp_path)
    if database_kind == "postgresql":
        real_time = request.getfixturevalue("real_time")
        for module in ("storage", "wiring"):
            monkeypatch.setattr(f"payonce.{module}.open_database", real_time.open_database)
    worlds = []

    def make(**environ):
        worlds.append(World(new_database_url(migrated=True), **environ))
        return worlds[-1]

    yield make
    for world in worlds:
        world.close()


@pytest.fixture
def world(make_world):
    return make_world()


@pytest.fixture
def quiet_world(make_world):
    """The sandbox sends no webhooks."""
    return make_world(sandbox_webhooks="off")
