"""`serve` and `keys`, as somebody at a terminal meets them."""

import os
import re
import socket

import pytest
from click.testing import CliRunner

from payonce.cli import main
from tests.support.processes import run_payonce, serving


@pytest.fixture
def payonce(tmp_path, monkeypatch):
    """In this process, which saves starting an interpreter for each command."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("payonce.cli.common.configure_logging", lambda: None)
    for name in [name for name in os.environ if name.startswith("PAYONCE_")]:
        monkeypatch.delenv(name)
    return lambda *arguments, **environ: CliRunner().invoke(main, arguments, env=environ)


def test_a_key_works_until_it_is_revoked_and_is_never_stored(tmp_path, payonce):
    created = run_payonce(tmp_path, "keys", "create", "--role", "support")
    assert re.fullmatch(r"po_test_\w+\n", created.stdout)
    key = created.stdout.strip()
    listing = payonce("keys", "list").stdout
    key_id = re.search(rf"(key_\w+) .*{key[-4:]} +support", listing)[1]
    assert key not in listing

    with serving(tmp_path) as shop:
        shop.client.headers["Authorization"] = f"Bearer {key}"
        assert shop.client.get("/payments").status_code == 200
        assert payonce("keys", "revoke", key_id).exit_code == 0
        assert shop.client.get("/payments").status_code == 401

    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert key_id.encode() in stored
    assert key.encode() not in stored
    assert_cannot_run(payonce("keys", "revoke", "key_unknown"), "keys list")


def assert_cannot_run(result, *words):
    assert (result.exit_code, result.stdout) == (2, "")
    for word in words:
        assert word in result.stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PAYONCE_PROVIDER", "nobody"),
        ("PAYONCE_PROVIDER_TIMEOUT", "soon"),
        ("PAYONCE_SANDBOX_WEBHOOKS", "maybe"),
        ("PAYONCE_RISK_AMOUNT_LIMITS", "USD"),
        ("PAYONCE_DATABASE_URL", "payonce.db"),
        ("PAYONCE_DATABASE_URL", "sqlite:///no/such/folder.db"),
    ],
)
def test_a_bad_setting_is_named(payonce, tmp_path, name, value):
    assert_cannot_run(payonce("keys", "create", **{name: value}), name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["serve", "sandbox"])
def test_a_port_in_use_is_refused_before_a_first_key_is_spent(payonce, tmp_path, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert_cannot_run(payonce(command, "--port", port), port, "--port")
    assert not list(tmp_path.iterdir())


def test_reading_a_missing_database_does_not_make_one(payonce, tmp_path):
    assert_cannot_run(payonce("keys", "list"), "PAYONCE_DATABASE_URL", "payonce serve")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kept_bytes", [0, 200, 4096])
def test_a_corrupt_database_is_left_as_it_is(payonce, tmp_path, kept_bytes):
    payonce("keys", "create")
    path = tmp_path / "payonce.db"
    damaged = path.read_bytes()[:kept_bytes].ljust(path.stat().st_size, b"x")
    path.write_bytes(damaged)

    assert_cannot_run(payonce("keys", "create"), "payonce.db", "backup")
    assert path.read_bytes() == damaged
