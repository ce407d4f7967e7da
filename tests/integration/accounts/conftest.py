import pytest

from tests.support.accounts import config_with
from tests.support.paypal_double.double import PayPalDouble
from tests.support.paypal_world import PayPalWorld
from tests.support.shopping import assert_audited
from tests.support.world import World


@pytest.fixture
def both(make_world, tmp_path):
    """With the sandbox accounts `default` and `backup`."""
    world = make_world(config=config_with(tmp_path, backup={}))
    yield world
    assert_audited(world)


@pytest.fixture
def paypal():
    with PayPalDouble() as double:
        yield double


@pytest.fixture
def with_paypal(paypal, tmp_path, monkeypatch):
    """With the sandbox accounts `default` and `spare`, and the PayPal account `wallet`."""
    monkeypatch.setattr("payonce.background.POLL_SECONDS", 1.0)
    config = config_with(tmp_path, wallet=paypal.settings, spare={})
    world = _SandboxFirst(f"sqlite:///{tmp_path}/payonce.db", paypal, config)
    try:
        yield world
        assert_audited(world)
    finally:
        world.close()


class _SandboxFirst(PayPalWorld):
    def __init__(self, database_url, paypal, config):
        self.paypal = self._double = paypal
        World.__init__(self, database_url, config=config, provider_timeout=2)
        self.advance(0.01)
