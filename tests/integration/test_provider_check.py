import socket

import pytest
from click.testing import CliRunner

from payonce.cli import main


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
    assert list(tmp_path.iterdir()) == []


def test_a_sandbox_that_is_down_passes_nothing():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = check(PAYONCE_SANDBOX_URL=f"http://127.0.0.1:{closed.getsockname()[1]}")

    assert result.exit_code == 1
    assert result.stdout.endswith("0 of 7 passed.\n")
