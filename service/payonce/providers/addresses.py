"""A provider's address, as the settings give it. Checking one needs no HTTP library."""

import re
from ipaddress import ip_address

from yarl import URL


def origin_of(api_base: str) -> str:
    """The scheme, host and port, with no slash at the end."""
    return str(URL(api_base).origin())


def check_base(api_base: str, example: str) -> None:
    """The message never quotes the address, in case a key was pasted there."""
    try:
        # The parser that will make the request, so that the two cannot read it differently.
        url = URL(api_base)
        is_bare = url.host and url.port != 0 and url.path == "/"
    except ValueError:
        is_bare = False
    if not is_bare or re.search(r"[@?#\s]", api_base):
        raise ValueError(f"expected only a scheme, a host and a port, as in {example}")
    if url.scheme != "https" and not (url.scheme == "http" and is_loopback(url.host or "")):
        raise ValueError("the key is sent there, so it must be https, or http on loopback")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
