import pytest

from tests.support.adyen_double.double import AdyenDouble
from tests.support.adyen_world import AdyenWorld
from tests.support.books import audit


@pytest.fixture
def adyen():
    with AdyenDouble() as double:
        yield double


@pytest.fixture
def shop_settings():
    """A test parametrizes this to give the shop more PAYONCE_ variables."""
    return {}


@pytest.fixture
def shop(adyen, shop_settings, tmp_path, monkeypatch):
    """Whatever the test did, the audit must find nothing afterwards."""
    monkeypatch.chdir(tmp_path)
    # Idle polls are most of what virtual time costs.
    monkeypatch.setattr("payonce.background.POLL_SECONDS", 1.0)
    world = AdyenWorld(f"sqlite:///{tmp_path}/payonce.db", adyen, **shop_settings)
    try:
        yield world
        assert audit(world)[0] == []
    finally:
        world.close()
