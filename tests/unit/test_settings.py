from pathlib import Path

import pytest

from payonce.errors import CannotRun
from payonce.settings import load_settings


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_defaults_which_an_empty_variable_keeps():
    settings = load_settings({"PAYONCE_PROVIDER_TIMEOUT": ""})
    merchant = settings.merchant("default")

    assert str(settings.database_url) == "sqlite:///payonce.db"
    assert (settings.sandbox_url, settings.sandbox_webhooks) == (None, True)
    assert (merchant.provider, merchant.call_timeout) == ("sandbox", 2000)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATABASE_URL", "payonce.db"),
        ("DATABASE_URL", "sqlite:///:memory:"),
        ("PROVIDER", "cash"),
        *(("PROVIDER_TIMEOUT", value) for value in ("0", "2s", "nan", "inf")),
        ("SANDBOX_URL", "localhost:3001"),
        ("SANDBOX_WEBHOOKS", "false"),
        ("RISK_MAX_ATTEMPTS", "-1"),
        ("RISK_WINDOW", "0"),
        *(
            ("RISK_AMOUNT_LIMITS", value)
            for value in ("USD", "ZZZ=1", "JPY=1.5", "USD=10,000", "USD=-1", "USD=1,usd=2")
        ),
    ],
)
def test_a_bad_variable_is_named(name, value):
    with pytest.raises(CannotRun, match=rf"^PAYONCE_{name}\b"):
        load_settings({f"PAYONCE_{name}": value})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_file_adds_merchants_that_inherit_nothing_from_the_environment(encoding):
    Path("payonce.toml").write_text("[merchants.shop]\r\nprovider_timeout = 5\r\n", encoding)
    settings = load_settings({"PAYONCE_WEBHOOK_SECRET": "new, old,"})

    assert settings.merchant("default").webhook_secrets == ["new", "old"]
    assert settings.merchant("shop").call_timeout == 5000
    assert [settings.merchant(name).webhook_secrets for name in ("shop", "other")] == [[], []]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[merchants.shop", "payonce.toml"),
        ("[merchant.shop]", "unknown field `merchant`"),
        ("[merchants.default]", "PAYONCE_ variables"),
        ('[merchants."a/b"]', "cannot name a merchant"),
        ("[merchants.shop]\nrisk_windw = 1", r"merchants\.shop.*risk_windw"),
    ],
)
def test_a_bad_file_is_explained(text, cause):
    Path("payonce.toml").write_text(text)

    with pytest.raises(CannotRun, match=cause):
        load_settings({})


def test_a_file_that_is_asked_for_must_exist():
    with pytest.raises(CannotRun, match=r"absent\.toml"):
        load_settings({"PAYONCE_CONFIG": "absent.toml"})


def test_printing_the_settings_shows_no_secret():
    assert "whsec_1" not in repr(load_settings({"PAYONCE_WEBHOOK_SECRET": "whsec_1"}))
