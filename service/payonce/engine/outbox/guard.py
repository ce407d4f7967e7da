"""Where an event may be sent. A merchant chooses the URL; the request leaves from our network."""

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx

from payonce.settings import AllowedHosts

_DEFAULT_PORTS = {"https": 443, "http": 80}
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# What `is_global` lets through, in some or all versions of Python.
_NOT_PUBLIC = (
    ip_network("168.63.129.16/32"),  # Azure's address for its own host
    ip_network("192.0.0.0/24"),  # protocol assignments
    ip_network("192.88.99.0/24"),  # 6to4 relays
    ip_network("224.0.0.0/4"),  # multicast
    ip_network("2001::/23"),  # protocol assignments, Teredo among them
    ip_network("2002::/16"),  # 6to4
    ip_network("3fff::/20"),  # documentation
)


class NotAllowed(Exception):
    """The message is for the merchant, so it never names an address that we resolved."""


@dataclass(frozen=True, slots=True)
class Destination:
    url: httpx.URL
    host: str
    port: int
    is_exempt: bool

    def check(self, addresses: list[str]) -> None:
        are_public = addresses and all(is_public(ip_address(text)) for text in addresses)
        if not are_public and not self.is_exempt:
            raise NotAllowed("its host must resolve, and to public addresses only")


def destination_of(text: str, allowed: AllowedHosts) -> Destination:
    try:
        url = httpx.URL(text)
        host = url.raw_host.decode("ascii")
        host.encode("idna")  # as the resolver will, which refuses an empty or overlong label
    except (httpx.InvalidURL, UnicodeError):
        raise NotAllowed("it is not a URL") from None
    if url.scheme not in _DEFAULT_PORTS or not host:
        raise NotAllowed("it must begin with https:// and a host")
    if url.userinfo:
        raise NotAllowed("it must not hold a user name or password")
    port = _DEFAULT_PORTS[url.scheme] if url.port is None else url.port
    if not 0 < port < 65536:
        raise NotAllowed("its port must be from 1 to 65535")
    is_exempt = (host, None) in allowed or (host, port) in allowed
    if url.scheme != "https" and not is_exempt:
        raise NotAllowed("it must be https")
    return Destination(url, host, port, is_exempt)


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if address in _NAT64:
        # On an IPv6-only network every IPv4 host looks like this.
        return is_public(IPv4Address(address.packed[-4:]))
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False  # IPv4-mapped and IPv4-compatible addresses are among these
    return address.is_global and not any(address in network for network in _NOT_PUBLIC)
