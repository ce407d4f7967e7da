import pytest

from tests.support.books import audit
from tests.support.stripe_double.double import StripeDouble
from tests.support.stripe_world import StripeWorld


@pytest.fixture
def stripe():
    with StripeDouble() as double:
        yield double


@pytest.fixture
def shop_settings():
    """A test parametrizes this to give the shop more PAYONCE_ variables."""
    return {}


@pytest.fixture
def shop(stripe, shop_settings, tmp_path, monkeypatch):
    """Whatever the test did, the audit must find nothing afterwards."""
    monkeypatch.chdir(tmp_path)
    # Idle polls are most of what virtual time costs.
    monkeypatch.setattr("payonce.background.POLL_SECONDS", 1.0)
    world = StripeWorld(f"sqlite:///{tmp_path}/payonce.db", stripe, **shop_settings)
    try:
        yield world
        assert audit(world)[0] == []
    finally:
        world.close()
