"""The guards that hold before any connection is made. Nothing here opens one."""

import asyncio
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from payonce.errors import CannotRun
from payonce.providers.stripe.account import Account
from payonce.providers.stripe.transport import GuardedClient, Transport
from payonce.providers.transport import RateLimiter, WrongAddress
from payonce.settings import load_settings
from tests.support.virtual_time import VirtualLoop

BASE = "http://127.0.0.1:12111"
STRIPE = {
    "PAYONCE_PROVIDER": "stripe",
    "PAYONCE_STRIPE_API_KEY": "sk_test_hush",
    "PAYONCE_STRIPE_API_BASE": BASE,
    "PAYONCE_WEBHOOK_SECRET": "whsec_hush",
}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("mode", ["test", "live"])
@pytest.mark.parametrize("kind", ["sk", "rk", "rkcs"])
def test_the_key_sets_the_mode_and_is_never_shown(kind, mode):
    key = f"{kind}_{mode}_hush"
    settings = load_settings(STRIPE | {"PAYONCE_STRIPE_API_KEY": key})

    assert settings.merchant("default").mode == mode
    assert "hush" not in repr((settings, Account("default", key, BASE)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("STRIPE_API_KEY", key) for key in ("", "pk_test_hush", "whsec_hush", "sk_test_hush\n")),
        *(("WEBHOOK_SECRET", secret) for secret in ("", " , ")),
        *(
            ("STRIPE_API_BASE", base)
            for base in (
                "http://stripe.example",
                "http://localhost.example",
                "http://127.0.0.1@stripe.example",
                "https://me:hush@stripe.example",
                "https://stripe.example/v1",
                "https://stripe.example?hush",
                "https://stripe.example:99999",
                "https://stripe.example:0",
                "https://@stripe.example",
                "https://[::1",
                "https://",
                "ftp://127.0.0.1",
                "sk_test_hush",
            )
        ),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(name, value):
    with pytest.raises(CannotRun, match=rf"^PAYONCE_{name}: ") as raised:
        load_settings(STRIPE | {f"PAYONCE_{name}": value})

    assert "hush" not in str(raised.value)


@pytest.mark.parametrize(
    "base", ["https://stripe.example/", "http://localhost:1", "http://[::1]:1"]
)
def test_a_merchant_in_the_file_has_its_own_account(base):
    table = 'provider = "stripe"\nstripe_api_key = "sk_live_1"\nwebhook_secret = "whsec_1"'
    Path("payonce.toml").write_text(f'[merchants.shop]\n{table}\nstripe_api_base = "{base}"')
    shop = load_settings({}).merchant("shop")

    assert (shop.mode, shop.stripe_api_base, shop.call_timeout) == ("live", base, 30_000)


def test_no_address_of_the_sdk_is_left_at_its_default():
    transport = Transport(Account("default", "sk_test_1", BASE), 1000)
    addresses = transport._sdk._requestor._options.base_addresses

    assert list(addresses.values()) == [BASE] * 4


@pytest.mark.parametrize("url", ["https://stripe.example/v1/refunds", f"{BASE}1/v1/refunds"])
def test_a_request_for_another_address_does_not_leave(url):
    client = GuardedClient(BASE, 1000)
    client._client._new_session = None  # so that it could not connect if the guard were gone

    with pytest.raises(WrongAddress):
        asyncio.run(client.request_async("get", url, {}))


def run_python(program):
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def test_the_sdk_is_not_imported_until_a_merchant_uses_it():
    program = "import sys, payonce.server, payonce.cli.provider; print('stripe' in sys.modules)"

    assert run_python(program) == "False\n"


def test_the_sdk_logs_no_response_even_when_asked_to(monkeypatch):
    monkeypatch.setenv("STRIPE_LOG", "debug")
    output = run_python(
        "import logging, stripe._util; logging.basicConfig(level='DEBUG')\n"
        "from payonce.providers.stripe.transport import Account, Transport\n"
        "stripe._util.log_debug('before')\n"
        f"Transport(Account('default', 'sk_test_1', '{BASE}'), 1000)\n"
        "stripe._util.log_debug('after')"
    )

    assert ("before" in output, "after" in output) == (True, False)


def test_reads_are_spaced_out_and_pause_after_a_refusal():
    async def times():
        clock, pace = asyncio.get_running_loop().time, RateLimiter(10)
        started_at = clock()
        await asyncio.gather(*(pace.wait() for _ in range(31)))
        all_read_at = clock()
        pace.back_off(1)
        await pace.wait()
        return all_read_at - started_at, clock() - all_read_at

    with closing(VirtualLoop()) as loop:
        assert loop.run_until_complete(times()) == pytest.approx((2, 1), abs=0.11)
