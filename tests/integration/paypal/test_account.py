"""PayPal's settings, and `payonce provider check`."""

import json
import os

import pytest
from click.testing import CliRunner

from payonce.cli import main
from payonce.errors import CannotRun
from payonce.settings import load_settings
from tests.support.paypal_double import faults

SETTINGS = {
    "PAYONCE_PROVIDER": "paypal",
    "PAYONCE_PAYPAL_CLIENT_ID": "client",
    "PAYONCE_PAYPAL_CLIENT_SECRET": "hush",
    "PAYONCE_PAYPAL_WEBHOOK_ID": "8PT597110X687430L",
}


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("payonce.cli.common.configure_logging", lambda: None)


@pytest.mark.parametrize(
    ("base", "mode"),
    [
        (None, "test"),
        ("https://api-m.sandbox.paypal.com", "test"),
        ("http://127.0.0.1:1", "test"),
        ("https://api-m.paypal.com", "live"),
        ("https://sandbox.paypal.com.example", "live"),
    ],
)
def test_the_host_sets_the_mode_and_the_secret_is_never_shown(base, mode):
    settings = load_settings(SETTINGS | ({"PAYONCE_PAYPAL_API_BASE": base} if base else {}))

    assert settings.merchant("default").mode == mode
    assert "hush" not in repr(settings)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PAYPAL_CLIENT_ID", ""),
        ("PAYPAL_CLIENT_SECRET", "hush\n"),
        ("PAYPAL_WEBHOOK_ID", ""),
        ("PAYPAL_WEBHOOK_ID", "https://shop.example/hush"),
        ("PAYPAL_API_BASE", "http://paypal.example"),
        ("PAYPAL_API_BASE", "https://hush@paypal.example"),
        ("PROVIDER", None),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(name, value):
    given = SETTINGS | {f"PAYONCE_{name}": value}

    with pytest.raises(CannotRun, match=rf"^PAYONCE_{name}: ") as raised:
        load_settings({name: value for name, value in given.items() if value is not None})

    assert "hush" not in str(raised.value)


def not_passed(paypal, *options, **settings):
    environ = {name: None for name in os.environ if name.startswith("PAYONCE_")}
    environ |= {f"PAYONCE_{k.upper()}": v for k, v in (paypal.settings | settings).items()}
    result = CliRunner().invoke(main, ["provider", "check", "--json", *options], env=environ)
    assert paypal.client_secret not in result.output
    checks = json.loads(result.stdout)["checks"]
    found = {each["name"]: each["result"] for each in checks if each["result"] != "passed"}
    assert result.exit_code == bool(found)
    return found


def test_a_check_only_reads_and_names_what_is_wrong(paypal):
    assert not_passed(paypal) == {}
    assert not_passed(paypal, paypal_client_secret="wrong") == {"credentials": "error"}
    assert not_passed(paypal, paypal_webhook_id="ANOTHER") == {"webhook": "error"}

    paypal.event_types = ["CHECKOUT.ORDER.APPROVED"]
    for endpoint in ("dispute.list", "balances", "event.list"):
        paypal.fail(endpoint, faults.forbidden)

    assert set(not_passed(paypal)) == {"webhook", "read_disputes", "read_transactions", "catch_up"}
    assert [call for call in paypal.calls if call.key] == []


def test_a_journey_needs_a_saved_wallet_and_then_charges_it_once(paypal):
    assert not_passed(paypal, "--journey") == {"journey": "unsupported"}
    assert paypal.orders.orders == {}

    found = not_passed(paypal, "--journey", "--payment-method", paypal.vault.store()["id"])

    assert found == {}
    assert (len(paypal.orders.captures), len(paypal.orders.refunds)) == (2, 1)
