"""One merchant's way into Stripe, checked without the SDK and without any connection."""

import re
from dataclasses import dataclass, field
from ipaddress import ip_address

import httpx

DEFAULT_BASE = "https://api.stripe.com"

_KEY = re.compile(r"[sr]k_(test|live)_[A-Za-z0-9_]+")


@dataclass(frozen=True, slots=True)
class Account:
    merchant_id: str
    api_key: str = field(repr=False)
    api_base: str = DEFAULT_BASE
    sends_details: bool = False
    proxy_url: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_base(self.api_base)
        is_live_key(self.api_key)

    @property
    def is_live(self) -> bool:
        return is_live_key(self.api_key)


def is_live_key(api_key: str) -> bool:
    if not (match := _KEY.fullmatch(api_key)):
        raise ValueError("Stripe needs a key that begins sk_test_, sk_live_, rk_test_ or rk_live_")
    return match[1] == "live"


def check_base(api_base: str) -> None:
    """The message never quotes the address, in case a key was pasted there."""
    try:
        # The parser that will make the request, so that the two cannot read it differently.
        url = httpx.URL(api_base)
    except httpx.InvalidURL:
        url = httpx.URL()
    is_bare = not url.userinfo and url.path == "/" and not re.search(r"[?#\s]", api_base)
    if not url.host or not is_bare or not 0 < (443 if url.port is None else url.port) < 65536:
        raise ValueError(f"expected only a scheme, a host and a port, as in {DEFAULT_BASE}")
    if url.scheme != "https" and not (url.scheme == "http" and _is_loopback(url.host)):
        raise ValueError("the key is sent there, so it must be https, or http on loopback")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
