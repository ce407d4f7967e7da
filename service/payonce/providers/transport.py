"""How every adapter reaches its provider: one try at each request, to one address.

Nothing here retries, follows a redirect, keeps a cookie or reads a proxy from the environment.
"""

import asyncio
import ssl
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cache
from typing import NamedTuple

import aiohttp
import certifi
from yarl import URL

from payonce.clock import to_instant
from payonce.providers.addresses import is_loopback
from payonce_model.core.time import SECOND, Duration, Instant

MAX_ANSWER_BYTES = 32 * 2**20
# Short, because a call on a connection that the other side has just closed ends as unknown.
IDLE_CONNECTION_SECONDS = 5
# Providers count requests by the second.
RATE_LIMIT_PAUSE = SECOND + SECOND // 10
LONGEST_PAUSE = 30 * SECOND


class WrongAddress(Exception):
    """A request was for an address other than the configured one. Nothing was sent."""


class AnswerTooLarge(Exception):
    pass


class ConnectionLost(Exception):
    """The request may have been sent."""


# Both tables go by exact class. After an error that is in neither, the outcome is unknown too.
MAYBE_SENT: dict[type[Exception], str] = {
    AnswerTooLarge: f"the answer is larger than {MAX_ANSWER_BYTES >> 20} MiB",
    ConnectionLost: "the connection was lost",
}
# aiohttp raises these only while it connects, before any of the request is written.
NOT_SENT: dict[type[Exception], str] = {
    aiohttp.ClientConnectorError: "no connection was made",
    aiohttp.ConnectionTimeoutError: "no connection was made in time",
    aiohttp.ClientConnectorDNSError: "the host's address was not found",
    aiohttp.ClientConnectorSSLError: "the TLS handshake failed",
    aiohttp.ClientConnectorCertificateError: "the certificate is not trusted",
    aiohttp.ClientProxyConnectionError: "no connection was made to the proxy",
    aiohttp.ClientHttpProxyError: "the proxy refused to connect",
}


class Response(NamedTuple):
    body: bytes
    status: int
    headers: Mapping[str, str]  # names in any case


class ClosedClient:
    """Sends only to addresses that begin with `prefix`, which ends with a slash."""

    def __init__(self, prefix: str, timeout: Duration, proxy_url: str | None = None) -> None:
        self._prefix = prefix
        self._seconds = timeout / SECOND
        # A proxy would take a loopback address to mean its own machine.
        self._proxy_url = None if is_loopback(URL(prefix).host or "") else proxy_url
        self._tls = _trusting(certifi.where())
        self._session: aiohttp.ClientSession | None = None

    async def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | str | None = None
    ) -> Response:
        """`url` is sent as it is, so whatever goes into it must be quoted already."""
        if not url.startswith(self._prefix):
            raise WrongAddress
        # A session can be made only inside the running event loop.
        self._session = self._session or self._new_session()
        async with self._session.request(
            method, URL(url, encoded=True), headers=headers, data=body, allow_redirects=False
        ) as response:
            answer = bytearray()
            async for chunk in response.content.iter_any():
                answer += chunk
                if len(answer) > MAX_ANSWER_BYTES:
                    raise AnswerTooLarge
            return Response(bytes(answer), response.status, response.headers)

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    def _new_session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                ssl=self._tls, limit=0, keepalive_timeout=IDLE_CONNECTION_SECONDS
            ),
            # Giving up on a connection before the caller does keeps that a known outcome.
            timeout=aiohttp.ClientTimeout(total=self._seconds, connect=self._seconds / 2),
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=[_without_retry],
            proxy=self._proxy_url,
            trust_env=False,
        )


@cache
def _trusting(file: str) -> ssl.SSLContext:
    """Made once, because reading the trusted certificates is slow."""
    return ssl.create_default_context(cafile=file)


async def _without_retry(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp sends a GET again if its connection breaks, but not after an error of ours."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise ConnectionLost from error


class RateLimiter:
    """Lets a burst through at once, and spaces out the rest, first come first served."""

    def __init__(self, per_second: int, burst_seconds: float = 1) -> None:
        self._gap = 1 / per_second
        self._burst_seconds = burst_seconds
        self._next_at = self._resume_at = float("-inf")
        self._queue = asyncio.Lock()
        self._unused_turns = 0

    async def wait(self) -> None:
        # A turn is spent only once it has come, so a caller that gives up delays nobody.
        clock = asyncio.get_running_loop().time
        async with self._queue:
            due_at = max(self._next_at, self._resume_at)
            while due_at > clock():
                await asyncio.sleep(due_at - clock())
                if self._resume_at <= due_at:
                    break
                due_at = self._resume_at
            self._take_turn()
            self._unused_turns += 1

    def count(self) -> None:
        """Of a request. If nobody waited for its turn, it takes one at once."""
        if self._unused_turns:
            self._unused_turns -= 1
        else:
            self._take_turn()

    def _take_turn(self) -> None:
        """Turns that were not waited for delay a waiting caller by a second at most."""
        now = asyncio.get_running_loop().time()
        earliest = max(self._next_at, self._resume_at, now - self._burst_seconds)
        self._next_at = min(earliest + self._gap, now + 1)

    def back_off(self, seconds: float) -> None:
        self._resume_at = max(self._resume_at, asyncio.get_running_loop().time() + seconds)


def describe_failure(error: Exception) -> str:
    """Never the error's own message, which can quote an address or a header."""
    return (NOT_SENT | MAYBE_SENT).get(type(error), f"the call raised {type(error).__name__}")


def pause_after_limit(headers: Mapping[str, str]) -> Duration:
    """How long to wait after an answer that says that there are too many requests."""
    header = headers.get("retry-after", "")
    asked = float(header) * SECOND if header.isdecimal() else 0
    return round(min(max(asked, RATE_LIMIT_PAUSE), LONGEST_PAUSE))


def provider_time(headers: Mapping[str, str]) -> Instant | None:
    """The provider's clock, from the Date header of an answer."""
    with suppress(ValueError, TypeError):
        return to_instant(parsedate_to_datetime(headers.get("date", "")))
    return None
