"""One POST to an endpoint, on a connection to an address that the guard has seen.

It speaks HTTP on a stream that it dialled itself, so there is no second look-up, and no client
that could follow a redirect or find a proxy in the environment.
"""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing, suppress

import httpcore

from payonce.engine.outbox.guard import Destination, NotAllowed, destination_of
from payonce.engine.outbox.network import Network
from payonce.settings import AllowedHosts
from payonce.store.deliveries import Result

# From the look-up to the last header of the response.
ATTEMPT_SECONDS = 10
# For an address that has another behind it.
DIAL_SECONDS = 2


class Courier:
    def __init__(self, allowed: AllowedHosts = frozenset(), network: Network | None = None) -> None:
        self._allowed = allowed
        self.network = network or Network()

    async def check(self, url: str) -> None:
        """Raises NotAllowed. It connects to nothing."""
        destination = destination_of(url, self._allowed)
        if destination.is_exempt:
            return
        addresses: list[str] = []
        with suppress(TimeoutError):
            async with asyncio.timeout(ATTEMPT_SECONDS):
                addresses = await self.network.resolve(destination.host)
        destination.check(addresses)

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Result:
        try:
            async with asyncio.timeout(ATTEMPT_SECONDS):
                return await self._post(destination_of(url, self._allowed), headers, body)
        except NotAllowed:
            return Result(None, "not_allowed")
        except (TimeoutError, httpcore.TimeoutException):
            return Result(None, "timeout")
        except (OSError, httpcore.NetworkError, httpcore.ProtocolError):
            return Result(None, "connection_failed")

    async def _post(self, to: Destination, headers: Mapping[str, str], body: bytes) -> Result:
        addresses = await self.network.resolve(to.host)
        if not addresses:
            return Result(None, "name_not_resolved")
        to.check(addresses)
        async with aclosing(await self._dial(addresses, to.port)) as stream:
            if to.url.scheme == "https":
                try:
                    stream = await stream.start_tls(self.network.tls, server_hostname=to.host)
                except httpcore.ConnectError:
                    return Result(None, "tls_failed")
            status = await _exchange(stream, to, headers, body)
        return Result(status, None if 200 <= status < 300 else "bad_status")

    async def _dial(self, addresses: list[str], port: int) -> httpcore.AsyncNetworkStream:
        for address in addresses[:-1]:
            with suppress(TimeoutError, httpcore.ConnectError, httpcore.ConnectTimeout):
                async with asyncio.timeout(DIAL_SECONDS):
                    return await self.network.dial(address, port)
        return await self.network.dial(addresses[-1], port)


async def _exchange(
    stream: httpcore.AsyncNetworkStream, to: Destination, headers: Mapping[str, str], body: bytes
) -> int:
    url = httpcore.URL(
        scheme=to.url.raw_scheme, host=to.url.raw_host, port=to.port, target=to.url.raw_path
    )
    sent = {"Host": to.url.netloc.decode("ascii"), "Connection": "close", **headers}
    connection = httpcore.AsyncHTTP11Connection(url.origin, stream)
    # httpcore stops at 100 KiB of headers, and the response's body is never read.
    async with connection.stream("POST", url, headers=[*sent.items()], content=body) as response:
        return response.status
