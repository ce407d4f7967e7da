"""The two ways to carry out a call's steps: by blocking, on urllib3, or by awaiting, on aiohttp.

Neither library retries or follows a redirect here. Their errors are not passed on, not even as a
cause, because some of them hold the request's headers, and so the API key.
"""

import asyncio
import math
import os
import re
import ssl
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote, urlsplit

import urllib3

from payonce.client.calls import Item, Items, Pause, Request, Response, Steps, Upload
from payonce.client.errors import NoAnswer

if TYPE_CHECKING:
    import aiohttp

T = TypeVar("T")

CONNECT_SECONDS = 5.0
# Longer than the server waits for the provider before it answers `processing`.
TIMEOUT_SECONDS = 30.0
SLOW_TIMEOUT_SECONDS = 600.0
CONNECTIONS = 64


@dataclass
class Driver:
    base_url: str
    api_key: str = field(repr=False)
    timeout: float | None
    retry_for: float
    ssl_context: ssl.SSLContext | None
    proxy: str | None = field(repr=False)

    def __post_init__(self) -> None:
        url = urlsplit(self.base_url)
        has_extras = url.username is not None or url.query or url.fragment
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or has_extras:
            raise ValueError("`base_url` is like https://pay.example, with no user name or query.")
        self.base_url = self.base_url.strip().rstrip("/")
        # A key that was read from a file ends in a newline.
        self.api_key = (self.api_key or "").strip()
        if not re.fullmatch(r"[!-~]+", self.api_key):
            raise ValueError("`api_key` is empty, or holds a character that no key does.")
        if self.timeout is not None and not 0 < self.timeout < math.inf:
            raise ValueError("`timeout` is a finite number of seconds, above 0.")
        if not self.retry_for >= 0:
            raise ValueError("`retry_for` is 0 seconds or more.")
        if self.proxy and not re.match(r"https?://[^/]", self.proxy):
            raise ValueError("`proxy` is like http://proxy.example:3128.")

    def _headers(self, request: Request) -> dict[str, str]:
        headers = {"Authorization": f"Bearer {self.api_key}", "User-Agent": "payonce-python"}
        if request.idempotency_key:
            headers["Idempotency-Key"] = request.idempotency_key
        if isinstance(request.body, Upload):
            headers["Content-Type"] = "application/octet-stream"
            headers["Content-Length"] = str(request.body.size)
        elif request.body is not None:
            headers["Content-Type"] = "application/json"
        return headers

    def _timeouts(self, request: Request) -> tuple[float, float]:
        """To connect, and for each wait after that."""
        seconds = self.timeout or (SLOW_TIMEOUT_SECONDS if request.is_slow else TIMEOUT_SECONDS)
        return min(CONNECT_SECONDS, seconds), seconds

    def _no_answer(self, error: Exception) -> NoAnswer:
        reason = f"{type(error).__name__}: {error}".replace(self.api_key, "…")
        return NoAnswer(f"No answer from {self.base_url}. {reason}")


class Blocking(Driver):
    _pool: urllib3.PoolManager | None = None
    _process_id = 0

    def run(self, steps: Steps[T]) -> T:
        reply = None
        while True:
            try:
                step = steps.send(reply)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            reply = self._perform(step)

    def iterate(self, steps: Items[T]) -> Iterator[T]:
        reply = None
        while step := _next(steps, reply):
            if isinstance(step, Item):
                reply = None
                yield step.value
            else:
                reply = self._perform(step)

    def _perform(self, step: Request | Pause) -> Response | NoAnswer | None:
        if isinstance(step, Pause):
            time.sleep(step.seconds)
            return None
        connect, read = self._timeouts(step)
        try:
            response = self._connections().urlopen(
                step.method,
                self.base_url + step.target,
                body=step.body,
                headers=self._headers(step),
                # urllib3 sends the body under the first of these.
                timeout=urllib3.Timeout(
                    connect=read if isinstance(step.body, Upload) else connect, read=read
                ),
                retries=False,
                redirect=False,
            )
        except urllib3.exceptions.HTTPError as error:
            return self._no_answer(error)
        return Response(response.status, response.headers, response.data)

    def _connections(self) -> urllib3.PoolManager:
        # After a fork, two processes on one connection would read each other's answers.
        if (pool := self._pool) is None or self._process_id != os.getpid():
            options: dict[str, Any] = {"maxsize": CONNECTIONS, "ssl_context": self.ssl_context}
            if self.proxy:
                login = urllib3.util.parse_url(self.proxy).auth
                headers = urllib3.make_headers(proxy_basic_auth=login and unquote(login))
                pool = urllib3.ProxyManager(self.proxy, proxy_headers=headers, **options)
            else:
                pool = urllib3.PoolManager(**options)
            self._pool, self._process_id = pool, os.getpid()
        return pool

    def close(self) -> None:
        if self._pool is not None:
            self._pool.clear()


class Awaiting(Driver):
    async def run(self, steps: Steps[T]) -> T:
        reply = None
        while True:
            try:
                step = steps.send(reply)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            reply = await self._perform(step)

    async def iterate(self, steps: Items[T]) -> AsyncIterator[T]:
        reply = None
        while step := _next(steps, reply):
            if isinstance(step, Item):
                reply = None
                yield step.value
            else:
                reply = await self._perform(step)

    async def _perform(self, step: Request | Pause) -> Response | NoAnswer | None:
        # It takes longer to import than all the rest, and the blocking client has no use for it.
        import aiohttp
        import yarl

        if isinstance(step, Pause):
            await asyncio.sleep(step.seconds)
            return None
        connect, read = self._timeouts(step)
        is_upload = isinstance(step.body, Upload)
        # aiohttp has no limit on a pause in sending, so an upload has one on its whole time.
        total = connect + SLOW_TIMEOUT_SECONDS + read if is_upload else None
        try:
            async with self._session().request(
                step.method,
                yarl.URL(self.base_url + step.target, encoded=True),
                data=_chunks(step.body) if isinstance(step.body, Upload) else step.body,
                headers=self._headers(step),
                timeout=aiohttp.ClientTimeout(total, sock_connect=connect, sock_read=read),
                allow_redirects=False,
                proxy=self.proxy,
            ) as response:
                return Response(response.status, response.headers, await response.read())
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            return self._no_answer(error)

    @cached_property
    def _sessions(self) -> "dict[asyncio.AbstractEventLoop, aiohttp.ClientSession]":
        """A session serves only the loop that made it, and a client may be made before any."""
        return {}

    def _session(self) -> "aiohttp.ClientSession":
        import aiohttp

        loop = asyncio.get_running_loop()
        if loop not in self._sessions:
            for ended in [each for each in [*self._sessions] if each.is_closed()]:
                self._sessions.pop(ended, None)
            connector = aiohttp.TCPConnector(limit=CONNECTIONS, ssl=self.ssl_context or True)
            jar = aiohttp.DummyCookieJar()
            self._sessions[loop] = aiohttp.ClientSession(connector=connector, cookie_jar=jar)
        return self._sessions[loop]

    async def close(self) -> None:
        if session := self._sessions.pop(asyncio.get_running_loop(), None):
            await session.close()


def _next(steps: Items[T], reply: object) -> Request | Pause | Item[T] | None:
    with suppress(StopIteration):
        return steps.send(reply)
    return None


async def _chunks(upload: Upload) -> AsyncIterator[bytes]:
    chunks = iter(upload)
    while chunk := await asyncio.to_thread(next, chunks, b""):
        yield chunk
