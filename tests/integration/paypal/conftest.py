import pytest

from tests.support.books import audit
from tests.support.paypal_double.double import PayPalDouble
from tests.support.paypal_world import PayPalWorld


@pytest.fixture
def paypal():
    with PayPalDouble() as double:
        yield double


@pytest.fixture
def shop_settings():
    """A test parametrizes this to give the shop more PAYONCE_ variables."""
    return {}


@pytest.fixture
def shop(paypal, shop_settings, tmp_path, monkeypatch):
    """Whatever the test did, the audit must find nothing afterwards."""
    monkeypatch.chdir(tmp_path)
    # Idle polls are most of what virtual time costs.
    monkeypatch.setattr("payonce.background.POLL_SECONDS", 1.0)
    world = PayPalWorld(f"sqlite:///{tmp_path}/payonce.db", paypal, **shop_settings)
    try:
        yield world
        assert audit(world)[0] == []
    finally:
        world.close()
