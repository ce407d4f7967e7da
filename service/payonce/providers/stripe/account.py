"""One merchant's Stripe settings, validated without the SDK and without a connection."""

import re
from dataclasses import dataclass, field

from payonce.providers import addresses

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
    addresses.check_base(api_base, DEFAULT_BASE)
