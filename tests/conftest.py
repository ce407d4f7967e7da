import pytest
from hypothesis import HealthCheck, settings

from tests.support.world import World

settings.register_profile(
    "ci", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("ci")


@pytest.fixture
def make_world(tmp_path, monkeypatch):
    # Away from any payonce.toml in the checkout.
    monkeypatch.chdir(tmp_path)
    worlds = []

    def make(**environ):
        worlds.append(World(f"sqlite:///{tmp_path}/payonce-{len(worlds)}.db", **environ))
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
