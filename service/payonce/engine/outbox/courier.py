"""One POST to an endpoint, on a connection to an address that the guard has seen.

It speaks HTTP on a connection that it dialled itself, so there is no second look-up, and no client
that could follow a redirect or find a proxy in the environment.
"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

import httpx

from payonce.engine.outbox.connection import Connection
from payonce.engine.outbox.guard import Destination, NotAllowed, destination_of
from payonce.engine.outbox.network import Network
from payonce.engine.outbox.pool import Pool
from payonce.settings import AllowedHosts
from payonce.store.deliveries import DeliveryError, Result

# From the look-up to the end of the response.
ATTEMPT_SECONDS = 10
# For an address that has another behind it.
DIAL_SECONDS = 2


class _Undelivered(Exception):
    def __init__(self, cause: DeliveryError) -> None:
        self.cause = cause


class Courier:
    def __init__(self, allowed: AllowedHosts = frozenset(), network: Network | None = None) -> None:
        self._allowed = allowed
        self._network = network or Network()
        self._pool = Pool()

    async def check(self, url: str) -> None:
        """Raises NotAllowed. It connects to nothing."""
        destination = destination_of(url, self._allowed)
        if destination.is_exempt:
            return
        addresses: list[str] = []
        with suppress(TimeoutError):
            async with asyncio.timeout(ATTEMPT_SECONDS):
                addresses = await self._network.resolve(destination.host)
        destination.check(addresses)

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Result:
        fields = "".join([f"{name}: {value}\r\n" for name, value in headers.items()]).encode()
        request = b"%b%bContent-Length: %d\r\n\r\n%b" % (_opening(url), fields, len(body), body)
        try:
            async with asyncio.timeout(ATTEMPT_SECONDS):
                status = await self._exchange(url, request)
        except NotAllowed:
            return Result(None, "not_allowed")
        except _Undelivered as failure:
            return Result(None, failure.cause)
        except TimeoutError:
            return Result(None, "timeout")
        except OSError:
            return Result(None, "connection_failed")
        return Result(status, None if 200 <= status < 300 else "bad_status")

    def close(self) -> None:
        self._pool.close()
        self._network.close()

    async def _exchange(self, url: str, request: bytes) -> int:
        connection = self._pool.take(url)
        # A server may close an idle connection just as we write to it, which is no failure of its.
        if connection is None or (status := await connection.exchange(request)) is None:
            connection = await self._connect(destination_of(url, self._allowed))
            if (status := await connection.exchange(request)) is None:
                raise _Undelivered("connection_failed")
        self._pool.put(url, connection)
        return status

    async def _connect(self, to: Destination) -> Connection:
        addresses = await self._network.resolve(to.host)
        if not addresses:
            raise _Undelivered("name_not_resolved")
        to.check(addresses)
        connection = await self._dial(addresses, to.port)
        if to.url.scheme == "https" and connection.is_open:
            try:
                # If this fails or is cancelled, the event loop closes the connection.
                connection.transport = await self._network.secure(connection.transport, to.host)
            except OSError:
                raise _Undelivered("tls_failed") from None
        return connection

    async def _dial(self, addresses: list[str], port: int) -> Connection:
        for address in addresses[:-1]:
            with suppress(OSError):
                async with asyncio.timeout(DIAL_SECONDS):
                    return await self._network.dial(address, port)
        return await self._network.dial(addresses[-1], port)


@lru_cache(maxsize=1024)
def _opening(url: str) -> bytes:
    parsed = httpx.URL(url)
    return b"POST %b HTTP/1.1\r\nHost: %b\r\n" % (parsed.raw_path, parsed.netloc)
