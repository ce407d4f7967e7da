"""One Adyen merchant account's settings, validated without a connection."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from yarl import URL

from payonce.providers import addresses

VERSION = "v72"
DEFAULT_BASE = "https://checkout-test.adyen.com"

# Adyen's documents give each address with its path, so that may be left on.
_PATH = re.compile(rf"(?:/checkout)?/{VERSION}(?=/?\Z)")
_LIVE_HOST = re.compile(r"[a-z0-9-]+-checkout-(live(?:-[a-z]+)?)\.adyenpayments\.com")


@dataclass(frozen=True, slots=True)
class Account:
    merchant_id: str
    merchant_account: str
    api_key: str = field(repr=False)
    hmac_keys: Sequence[str] = field(repr=False)
    api_base: str = DEFAULT_BASE
    client_key: str = ""
    # As `user:password`.
    webhook_login: str = field(default="", repr=False)
    report_key: str = field(default="", repr=False)
    proxy_url: str | None = field(default=None, repr=False)

    @property
    def is_live(self) -> bool:
        return is_live_base(self.api_base)

    @property
    def checkout_url(self) -> str:
        given = _PATH.search(self.api_base)
        usual = f"/checkout/{VERSION}" if self.is_live else f"/{VERSION}"
        return f"{addresses.origin_of(self.api_base)}{given[0] if given else usual}/"

    @property
    def reports_url(self) -> str:
        origin = f"https://ca-{'live' if self.is_live else 'test'}.adyen.com"
        if addresses.is_loopback(_host(self.api_base)):
            origin = addresses.origin_of(self.api_base)
        return f"{origin}/reports/download/MerchantAccount/{self.merchant_account}/"

    @property
    def environment(self) -> str:
        """Drop-in's name for the platform and its region."""
        region = _LIVE_HOST.fullmatch(_host(self.api_base))
        return region[1] if region else "live" if self.is_live else "test"


def is_live_base(api_base: str) -> bool:
    """A key does not show its mode. An unknown host counts as live, so that no test pays there."""
    host = _host(api_base)
    return host != _host(DEFAULT_BASE) and not addresses.is_loopback(host)


def _host(api_base: str) -> str:
    return URL(api_base).host or ""


# No message below quotes its value, which may be a secret that was pasted in the wrong place.


def check_base(api_base: str) -> None:
    addresses.check_base(_PATH.sub("", api_base), DEFAULT_BASE)


def check_api_key(key: str) -> None:
    if not re.fullmatch(r"[!-~]+", key):
        raise ValueError("Adyen needs an API key, which has no spaces")


def check_merchant_account(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}", name):
        raise ValueError("Adyen needs the merchant account's name, such as ShopECOM")


def check_hmac_keys(keys: Sequence[str]) -> None:
    if not all(re.fullmatch(r"(?:[0-9A-Fa-f]{2}){16,}", key) for key in keys):
        raise ValueError("expected the webhook's HMAC key, in hexadecimal as Adyen shows it")


def check_client_key(key: str, *, is_live: bool) -> None:
    """It goes into a public page, so an API key must not pass."""
    start = "live_" if is_live else "test_"
    if key and not re.fullmatch(f"{start}[A-Za-z0-9]+", key):
        raise ValueError(f"expected the client key that begins {start}, in the address's mode")


def check_webhook_login(login: str) -> None:
    if login and not re.fullmatch(r"[^:]+:.+", login):
        raise ValueError("expected user:password, as given to the webhook at Adyen")
