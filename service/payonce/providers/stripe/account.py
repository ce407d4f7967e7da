"""One merchant's Stripe settings, validated without the SDK and without a connection."""

import re
from dataclasses import dataclass, field
from ipaddress import ip_address

from yarl import URL

DEFAULT_BASE = "https://api.stripe.com"

# A secret key, a restricted key, or the restricted key of a claimable sandbox.
_KEY = re.compile(r"(?:sk|rk|rkcs)_(test|live)_[A-Za-z0-9_]+")


@dataclass(frozen=True, slots=True)
class Account:
    merchant_id: str
    api_key: str = field(repr=False)
    api_base: str = DEFAULT_BASE
    sends_details: bool = False
    proxy_url: str | None = field(default=None, repr=False)
    publishable_key: str = ""

    def __post_init__(self) -> None:
        check_base(self.api_base)
        is_live_key(self.api_key)

    @property
    def is_live(self) -> bool:
        return is_live_key(self.api_key)

    @property
    def proxy(self) -> str | None:
        """None for a loopback address, which a proxy would take to mean its own machine."""
        return None if _is_loopback(URL(self.api_base).host or "") else self.proxy_url


def is_live_key(api_key: str) -> bool:
    if not (match := _KEY.fullmatch(api_key)):
        raise ValueError(
            "Stripe needs a key that begins sk_test_, sk_live_, rk_test_, rk_live_ or rkcs_test_"
        )
    return match[1] == "live"


def check_publishable_key(key: str, *, is_live: bool) -> None:
    """It goes into a public page, so a secret key that was pasted here must not pass."""
    start = f"pk_{'live' if is_live else 'test'}_"
    if key and not re.fullmatch(f"{start}[A-Za-z0-9_]+", key):
        raise ValueError(f"expected the key that begins {start}, in the secret key's mode")


def check_base(api_base: str) -> None:
    """The message never quotes the address, in case a key was pasted there."""
    try:
        # The parser that will make the request, so that the two cannot read it differently.
        url = URL(api_base)
        is_bare = url.host and url.port != 0 and url.path == "/"
    except ValueError:
        is_bare = False
    if not is_bare or re.search(r"[@?#\s]", api_base):
        raise ValueError(f"expected only a scheme, a host and a port, as in {DEFAULT_BASE}")
    if url.scheme != "https" and not (url.scheme == "http" and _is_loopback(url.host or "")):
        raise ValueError("the key is sent there, so it must be https, or http on loopback")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
