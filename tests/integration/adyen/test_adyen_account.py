"""Adyen's settings, `payonce provider check`, and which failed calls had no effect."""

import json
import os

import pytest
from click.testing import CliRunner

from payonce.cli import main
from payonce.errors import CannotRun
from payonce.providers.adyen.account import Account
from payonce.providers.adyen.api import Refused, answer_to
from payonce.providers.transport import Response
from payonce.settings import load_settings
from payonce_model.core.calls import Unknown
from tests.support.adyen_double import faults

LIVE = "https://1797a841fbb37ca7-shop-checkout-live.adyenpayments.com"
GOOD = {
    "provider": "adyen",
    "adyen_api_key": "AQEsecret",
    "adyen_merchant_account": "Shop",
    "webhook_secret": "AB" * 32,
}


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("payonce.cli.common.configure_logging", lambda: None)


def variables(settings):
    return {f"PAYONCE_{name.upper()}": value for name, value in settings.items()}


def check(settings, *options):
    environ = {name: None for name in os.environ if name.startswith("PAYONCE_")}
    arguments = ["provider", "check", "--json", *options]
    result = CliRunner().invoke(main, arguments, env=environ | variables(settings))
    assert settings["adyen_api_key"] not in result.output
    steps = json.loads(result.stdout)["checks"]
    return result.exit_code, {step["name"]: step["result"] for step in steps}


def test_the_journey_takes_one_charge_and_one_refund(adyen):
    status, steps = check(adyen.settings, "--journey")

    assert (status, list(steps)[-3:]) == (0, ["charge", "repeat_charge", "refund"])
    assert [(each.captured, each.refunded) for each in adyen.books.payments.values()] == [
        (1000, 300)
    ]


def test_the_journey_notices_a_key_that_is_ignored(adyen):
    adyen.fail("payments", faults.healthy, lambda adyen, call: adyen.perform(call))

    assert check(adyen.settings, "--journey")[1]["repeat_charge"] == "error"


@pytest.mark.parametrize("wrong", ["adyen_api_key", "adyen_merchant_account"])
def test_wrong_credentials_fail_the_check(adyen, wrong):
    assert check(adyen.settings | {wrong: "Other"}) == (1, {"credentials": "error"})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("provider", ""),
        ("adyen_api_key", ""),
        ("adyen_merchant_account", "a/b"),
        ("adyen_api_base", "http://checkout-test.adyen.com"),
        ("adyen_api_base", "https://checkout-test.adyen.com/v71"),
        ("adyen_client_key", "AQEsecret"),
        ("adyen_client_key", "live_KEY"),
        ("adyen_webhook_login", "AQEsecret"),
        ("webhook_secret", "AQEsecret"),
        ("webhook_secret", ""),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(name, value):
    with pytest.raises(CannotRun, match=name.upper()) as refusal:
        load_settings(variables(GOOD | {name: value}))

    assert "AQEsecret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("base", "mode", "url"),
    [
        ("https://checkout-test.adyen.com/v72", "test", "https://checkout-test.adyen.com/v72/"),
        (LIVE, "live", f"{LIVE}/checkout/v72/"),
        (f"{LIVE}/checkout/v72/", "live", f"{LIVE}/checkout/v72/"),
    ],
)
def test_the_address_sets_the_mode(base, mode, url):
    account = Account("default", "Shop", "key", (), base)

    assert (
        load_settings(variables(GOOD | {"adyen_api_base": base})).merchant("default").mode == mode
    )
    assert (account.checkout_url, account.environment) == (url, mode)
    assert account.reports_url.startswith(f"https://ca-{mode}.adyen.com/")


@pytest.mark.parametrize(
    ("status", "code", "kind", "is_transient", "meaning"),
    [
        (422, "704", "validation", True, "unknown"),
        (409, "704", "validation", False, "unknown"),
        (500, "905", "configuration", False, "unknown"),
        (422, "000", "internal", False, "unknown"),
        (404, None, None, False, "unknown"),
        (503, "703", "internal", False, "unknown"),
        (503, "703", "internal", True, (None, False)),
        (429, "705", "validation", False, (None, False)),
        (403, "901", "security", False, (None, True)),
        (422, "800", "validation", False, ("invalid_account", False)),
        (422, "14_003", "validation", False, ("invalid_details", False)),
        (422, "905", "configuration", False, ("rejected", True)),
    ],
)
def test_only_what_adyen_says_had_no_effect_is_not_processed(
    status, code, kind, is_transient, meaning
):
    body = json.dumps({"errorCode": code, "errorType": kind, "message": "secret"}).encode()
    headers = {"transient-error": "true"} if is_transient else {}

    answer = answer_to(Refused(Response(body, status, headers)))

    is_unknown = isinstance(answer, Unknown)
    assert meaning == ("unknown" if is_unknown else (answer.rejection, answer.is_account_fault))
    assert "secret" not in answer.reason
