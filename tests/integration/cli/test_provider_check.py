import re
import socket

import pytest
from click.testing import CliRunner

from payonce.cli import main, provider_check
from payonce_model.core.money import Money
from tests.support.patching import edited


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("payonce.cli.common.configure_logging", lambda: None)


def check(**environ):
    environ = {"PAYONCE_PROVIDER": "sandbox", **environ}
    return CliRunner().invoke(main, ["provider", "check", "--journey"], env=environ)


def test_the_sandbox_passes_the_journey_and_leaves_nothing_behind(tmp_path):
    result = check()

    assert result.exit_code == 0
    assert "captured 10.00 USD - refunded 3.00 USD = net 7.00 USD" in result.stdout
    assert "5 in stock before a checkout of 2; after it, 3 available, 0 held and 2" in result.stdout
    assert list(tmp_path.iterdir()) == []


def test_stock_that_a_paid_order_does_not_take_is_an_error():
    with edited("payonce_model.orders.following:be_paid", "Flow.POST", "Flow.RELEASE"):
        result = check()

    assert result.exit_code == 1
    assert re.search(r"error +stock .* 5 available, .* should be 3 available", result.stdout)


@pytest.mark.parametrize(
    ("price", "left"), [(501, "5 available, 0 held"), (503, "3 available, 2 held")]
)
def test_a_checkout_that_is_declined_or_pending_shows_nothing(price, left, monkeypatch):
    monkeypatch.setattr(provider_check, "PRICE", Money(price, "USD"))
    result = check()

    assert result.exit_code == 1
    assert re.search(rf"unsupported +stock +no sale was seen.* {left}", result.stdout)


def test_a_sandbox_that_is_down_passes_nothing():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = check(PAYONCE_SANDBOX_URL=f"http://127.0.0.1:{closed.getsockname()[1]}")

    assert result.exit_code == 1
    assert result.stdout.endswith("0 of 8 passed.\n")
