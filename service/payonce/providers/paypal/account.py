"""One PayPal account's settings, validated without a connection."""

import re
from dataclasses import dataclass, field

from yarl import URL

from payonce.providers import addresses

# Credentials do not show their mode, so only a setting that names the live host moves real money.
DEFAULT_BASE = "https://api-m.sandbox.paypal.com"


@dataclass(frozen=True, slots=True)
class Account:
    merchant_id: str
    client_id: str
    client_secret: str = field(repr=False)
    webhook_id: str
    api_base: str = DEFAULT_BASE
    proxy_url: str | None = field(default=None, repr=False)


def is_live(api_base: str) -> bool:
    """An unknown host counts as live, since it may pass requests on to PayPal."""
    host = URL(api_base).host or ""
    return not (host.endswith(".sandbox.paypal.com") or addresses.is_loopback(host))


def check_base(api_base: str) -> None:
    addresses.check_base(api_base, DEFAULT_BASE)


def check_credential(value: str) -> None:
    if not re.fullmatch(r"[!-9;-~]+", value):
        raise ValueError("PayPal needs the client id and the secret of your REST app")


def check_webhook_id(value: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,50}", value):
        raise ValueError("PayPal needs the id of your app's webhook, which its signatures cover")
