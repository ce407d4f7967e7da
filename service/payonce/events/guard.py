"""Where an event may be sent. A merchant chooses the URL; the request leaves from our network.

A URL is checked in two steps. `destination` checks all that its text shows, which includes a
literal address. `addresses` looks its name up and checks every address. The sender connects only to
addresses that it got from there, so a name cannot change between the check and the connection.

A proxy makes its own look-up, which we cannot see. `check_for_proxy` refuses what is known here to
be private, and the proxy must refuse the rest.
"""

import asyncio
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import quote

from yarl import URL

from payonce.errors import CannotRun
from payonce.settings import AllowedHosts

LOOK_UPS_AT_ONCE = 256
LOOK_UP_SECONDS = 10
# Behind a proxy there may be no name server, and the attempt needs most of its time for itself.
PROXIED_LOOK_UP_SECONDS = 2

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
# A host that ends in a number is an address to some resolver or proxy: 127.1, 0x7f000001.
_LITERAL = re.compile(r".*:.*|(.*\.)?([0-9]+|0x[0-9a-f]*)\.?")
_LOCAL_NAME = re.compile(r"([^.]*|.*\.(localhost|localdomain|local|internal|home\.arpa))\.?")
# Left as they are in a path or query, which may hold a signature over its own spelling.
_UNESCAPED = "%/?:@!$&'()*+,;=[]|^"
_MUST_BE_PUBLIC = "its host must resolve, and to public addresses only"


class NotAllowed(Exception):
    """The message is for the merchant, so it never names an address that we resolved."""


@dataclass(frozen=True, slots=True)
class Destination:
    url: URL
    host: str
    port: int
    proxy: URL | None


class AddressGuard:
    def __init__(self, allowed: AllowedHosts = frozenset(), proxy_url: str | None = None) -> None:
        try:
            # Spelled as a parsed URL spells them, which shortens an IPv6 address.
            self._allowed = {(URL.build(host=host).raw_host, port) for host, port in allowed}
        except ValueError as error:
            raise CannotRun(f"PAYONCE_ENDPOINT_ALLOWED_HOSTS: {error}") from None
        self._proxy = URL(proxy_url) if proxy_url else None
        # A look-up cannot be interrupted. On the loop's own threads, a name server that hangs
        # would keep the database's commits waiting.
        self._threads = ThreadPoolExecutor(LOOK_UPS_AT_ONCE, "resolver")
        self._look_ups: dict[str, asyncio.Future[list[str]]] = {}

    async def check(self, url: str) -> None:
        """Raises NotAllowed. It connects to nothing."""
        to = self.destination(url)
        if to.proxy:
            await self.check_for_proxy(to.host)
        elif not self._is_exempt(to.host, to.port):
            addresses = await self._resolve_within(to.host, LOOK_UP_SECONDS)
            if not addresses:
                raise NotAllowed(_MUST_BE_PUBLIC)
            _require_public(addresses)

    def destination(self, text: str) -> Destination:
        url, host, port = _parse(text)
        if self._is_exempt(host, port):
            return Destination(url, host, port, None)
        if url.scheme != "https":
            raise NotAllowed("it must be https")
        if _LITERAL.fullmatch(host):
            _require_public([host])
        return Destination(url, host, port, self._proxy)

    async def addresses(self, host: str, port: int) -> list[str]:
        """Those that a direct connection may go to. Empty if the name does not resolve."""
        addresses = await self._resolve(host)
        # With a proxy, the only direct connections are to it and to exempt hosts.
        if not self._proxy and not self._is_exempt(host, port):
            _require_public(addresses)
        return addresses

    async def check_for_proxy(self, host: str) -> None:
        """A name that does not resolve here passes, since only the proxy may be able to."""
        if _LITERAL.fullmatch(host):
            return
        if _LOCAL_NAME.fullmatch(host):
            raise NotAllowed(_MUST_BE_PUBLIC)
        _require_public(await self._resolve_within(host, PROXIED_LOOK_UP_SECONDS))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _is_exempt(self, host: str, port: int) -> bool:
        return (host, None) in self._allowed or (host, port) in self._allowed

    async def _resolve_within(self, host: str, seconds: float) -> list[str]:
        with suppress(TimeoutError):
            return await asyncio.wait_for(self._resolve(host), seconds)
        return []

    async def _resolve(self, host: str) -> list[str]:
        """Callers share a look-up, so a name that hangs holds one thread."""
        if host not in self._look_ups:
            running = asyncio.get_running_loop().run_in_executor(self._threads, look_up, host)
            running.add_done_callback(lambda _: self._look_ups.pop(host))
            self._look_ups[host] = running
        return await asyncio.shield(self._look_ups[host])


def look_up(host: str) -> list[str]:
    try:
        answers = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        return []
    return list(dict.fromkeys(str(answer[4][0]) for answer in answers))


@lru_cache(maxsize=1024)
def _parse(text: str) -> tuple[URL, str, int]:
    try:
        url, as_written = URL(text), URL(text, encoded=True)
        host = url.raw_host or ""
        host.encode("idna")  # as the resolver will, which refuses an empty or overlong label
    except ValueError:
        raise NotAllowed("it is not a URL") from None
    if url.scheme not in ("https", "http") or not re.fullmatch(r"[a-z0-9_.:-]+", host):
        raise NotAllowed("it must begin with https:// and a host")
    if "@" in as_written.raw_authority:
        raise NotAllowed("it must not hold a user name or password")
    if not url.port:
        raise NotAllowed("its port must be from 1 to 65535")
    if _LITERAL.fullmatch(host):
        try:
            ip_address(host)
        except ValueError:
            raise NotAllowed("an IP address must be written in its standard form") from None
    target = quote(as_written.raw_path_qs, safe=_UNESCAPED)
    return URL(f"{url.origin()}{target}", encoded=True), host, url.port


def _require_public(addresses: list[str]) -> None:
    if not all(_is_public(ip_address(text)) for text in addresses):
        raise NotAllowed(_MUST_BE_PUBLIC)


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if address in _NAT64:
        # On an IPv6-only network every IPv4 host looks like this.
        return _is_public(IPv4Address(address.packed[-4:]))
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False  # IPv4-mapped and IPv4-compatible addresses are among these
    return address.is_global and not any(address in network for network in _NOT_PUBLIC)
