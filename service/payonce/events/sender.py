"""One signed POST to an endpoint, with aiohttp set up for a server that nobody here trusts."""

import asyncio
import os
import socket
import ssl
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from functools import cache, cached_property, partial
from typing import Any

import aiohttp
import certifi
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from standardwebhooks.webhooks import Webhook

from payonce.clock import Clock, to_datetime
from payonce.events.deliveries import DeliveryError, Result
from payonce.events.guard import AddressGuard, Destination, NotAllowed
from payonce_model.core.deliveries import ATTEMPT_SPAN, is_success
from payonce_model.core.time import SECOND, Duration, Instant

MAX_ANSWER_BYTES = 100 << 10
# How long the body of an answer is worth waiting for, to use its connection again.
BODY_SECONDS = 0.25
# Many servers close a connection that has been idle for five seconds.
IDLE_SECONDS = 2
# So that a busy endpoint's name is looked up again, and its traffic follows it when it moves.
LIFETIME_SECONDS = 60


class WebhookSender:
    def __init__(self, guard: AddressGuard, clock: Clock) -> None:
        self._guard, self._clock = guard, clock
        self._session = aiohttp.ClientSession(
            connector=_GuardedConnector(guard),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),  # `send` times the attempt
            skip_auto_headers=("Accept", "Accept-Encoding"),
            auto_decompress=False,
            trust_env=False,
            # Only the size of the whole answer is limited.
            max_field_size=MAX_ANSWER_BYTES,
        )

    async def send(self, url: str, secret: str, event_id: str, body: bytes) -> Result:
        now = self._clock()
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "payonce",
            "webhook-id": event_id,
            "webhook-timestamp": str(now // SECOND),
            "webhook-signature": Webhook(secret).sign(event_id, to_datetime(now), body),
        }
        try:
            to = self._guard.destination(url)
            async with asyncio.timeout(ATTEMPT_SPAN / SECOND):
                response = await self._post(to, headers, body)
        except NotAllowed:
            return Result(None, "not_allowed")
        except TimeoutError:
            return Result(None, "timeout")
        except aiohttp.ClientError as error:
            return Result(None, _cause_of(error, to))
        async with response:
            await _discard_body(response)
        if is_success(response.status):
            return Result(response.status, None)
        retry_after = _parse_retry_after(response.headers.get("Retry-After", ""), self._clock())
        return Result(response.status, "bad_status", retry_after)

    async def close(self) -> None:
        await self._session.close()

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return _trusting(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))

    async def _post(
        self, to: Destination, headers: dict[str, str], body: bytes
    ) -> aiohttp.ClientResponse:
        post = partial(
            self._session.post,
            to.url,
            data=body,
            headers=headers,
            proxy=to.proxy,
            ssl=self._tls,
            allow_redirects=False,
        )
        try:
            return await post()
        except aiohttp.ClientConnectorError:
            raise
        except aiohttp.ClientConnectionError:
            # A server may close an idle connection just as we write to it. aiohttp tries again
            # only for idempotent methods, but `webhook-id` makes this POST safe to repeat.
            return await post()


async def _discard_body(response: aiohttp.ClientResponse) -> None:
    if not response.content.is_eof():
        with suppress(TimeoutError, aiohttp.ClientError, aiohttp.http.HttpProcessingError):
            async with asyncio.timeout(BODY_SECONDS):
                await response.read()


def _cause_of(error: aiohttp.ClientError, to: Destination) -> DeliveryError:
    match error:
        case aiohttp.ClientHttpProxyError(status=403):
            return "not_allowed"
        case aiohttp.ClientConnectorDNSError() if not to.proxy:
            return "name_not_resolved"
        # Before a connection is ready, only its handshake can be reset.
        case (
            aiohttp.ClientSSLError() | aiohttp.ClientConnectorError(os_error=ConnectionResetError())
        ):
            return "tls_failed"
    return "connection_failed"


def _parse_retry_after(text: str, now: Instant) -> Duration:
    """From a number of seconds or an HTTP date. It is 0 for anything else, and for the past."""
    if text.isascii() and text.isdigit():
        return int(text.lstrip("0")[:12] or 0) * SECOND  # twelve digits are past every bound
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(text):
            return max(0, mktime_tz(date) * SECOND - now)
    return 0


class _GuardedResolver(AbstractResolver):
    """aiohttp does not ask it about a literal address; `AddressGuard.destination` checks those."""

    def __init__(self, guard: AddressGuard) -> None:
        self._guard = guard

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        addresses = await self._guard.addresses(host, port)
        if not addresses:
            raise socket.gaierror(socket.EAI_NONAME, "The host has no address")
        return [
            ResolveResult(hostname=host, host=address, port=port, family=family, proto=0, flags=0)
            for address in addresses
        ]

    async def close(self) -> None:
        pass


class _BoundedProtocol(ResponseHandler):
    """aiohttp limits each header, but would parse any number of 1xx or unrequested answers."""

    bytes_left = MAX_ANSWER_BYTES
    first_used_at: float | None = None

    def data_received(self, data: bytes) -> None:
        allowed = data[: self.bytes_left]
        self.bytes_left -= len(allowed)
        # Parsed together, a malformed body would lose the status before it.
        head, blank_line, rest = allowed.partition(b"\r\n\r\n")
        super().data_received(head + blank_line)
        if rest:
            super().data_received(rest)
        if not self.bytes_left and self.transport:
            self.transport.abort()

    def close(self) -> None:
        self.abort()  # closing TLS politely would wait for the other side


class _GuardedConnector(aiohttp.TCPConnector):
    def __init__(self, guard: AddressGuard) -> None:
        # A limit on connections would be shared, so endpoints that hang could use it up.
        super().__init__(
            resolver=_GuardedResolver(guard),
            use_dns_cache=False,
            limit=0,
            keepalive_timeout=IDLE_SECONDS,
        )
        self._guard = guard
        protocol: type[ResponseHandler] = _BoundedProtocol
        self._factory = partial(protocol, loop=asyncio.get_running_loop())

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        while True:
            connection = await super().connect(*arguments, **options)
            protocol, now = connection.protocol, asyncio.get_running_loop().time()
            assert isinstance(protocol, _BoundedProtocol)
            if protocol.first_used_at is None:
                protocol.first_used_at = now
            # What arrived while it was idle would pass for the answer to this request.
            elif protocol.should_close or now - protocol.first_used_at > LIFETIME_SECONDS:
                connection.close()
                continue
            protocol.bytes_left = MAX_ANSWER_BYTES
            return connection

    async def _create_connection(
        self, req: aiohttp.ClientRequest, *arguments: Any, **options: Any
    ) -> ResponseHandler:
        if req.proxy:
            await self._guard.check_for_proxy(req.connection_key.host)
        return await super()._create_connection(req, *arguments, **options)


@cache
def _trusting(file: str | None, folder: str | None) -> ssl.SSLContext:
    """Made once, because reading the trusted certificates is slow."""
    return ssl.create_default_context(
        cafile=file if file or folder else certifi.where(), capath=folder
    )
