"""HTTP/1.1 on one connection to an endpoint, a request at a time, for the answer's status alone."""

import asyncio
from typing import cast

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

MAX_ANSWER_BYTES = 100 << 10
# How long the rest of an answer is worth waiting for, to use its connection again.
BODY_SECONDS = 0.25


class _Answer:
    """The parser calls the `on_` methods."""

    def __init__(self) -> None:
        self.status: int | None = None
        self.is_over = self.keeps_alive = False
        self._size = 0
        self._parser = HttpResponseParser(self)

    def feed(self, data: bytes) -> None:
        self._size += len(data)
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            # A sloppy header spoils the connection, and not the status before it.
            self.status = self.status or self._parser.get_status_code() or None
            self._give_up()
        if self._size > MAX_ANSWER_BYTES:
            self._give_up()

    def on_message_begin(self) -> None:
        if self.is_over:
            self._give_up()  # a second answer to one request

    def on_headers_complete(self) -> None:
        if self.status is None and (status := self._parser.get_status_code()) >= 200:
            self.status, self.keeps_alive = status, self._parser.should_keep_alive()
            self.is_over = not self.keeps_alive

    def on_message_complete(self) -> None:
        self.is_over = self.status is not None

    def _give_up(self) -> None:
        self.is_over, self.keeps_alive = True, False


class Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self) -> None:
        self.is_open = False
        self._loop = asyncio.get_running_loop()
        self.opened_at = self.used_at = self._loop.time()
        self._awaited: tuple[_Answer, asyncio.Future[int | None]] | None = None
        self._body_timer: asyncio.TimerHandle | None = None

    async def exchange(self, request: bytes) -> int | None:
        """None if the connection ended without a status. It stays open only if fit for another."""
        if not self.is_open:
            return None
        status: asyncio.Future[int | None] = self._loop.create_future()
        self._awaited = _Answer(), status
        try:
            self.transport.write(request)
            return await status
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self.transport.abort()  # closing TLS politely would wait for the other side
        self._settle()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport, self.is_open = cast(asyncio.Transport, transport), True

    def connection_lost(self, error: Exception | None) -> None:
        self.is_open = False
        self._settle()

    def data_received(self, data: bytes) -> None:
        if self._awaited is None:
            self.close()  # or this would pass for the answer to the next request
            return
        answer, _ = self._awaited
        answer.feed(data)
        if answer.is_over and answer.keeps_alive:
            self._settle()
        elif answer.is_over:
            self.close()
        elif answer.status and self._body_timer is None:
            self._body_timer = self._loop.call_later(BODY_SECONDS, self.close)

    def _settle(self) -> None:
        if self._body_timer:
            self._body_timer.cancel()
        if self._awaited:
            answer, status = self._awaited
            if not status.cancelled():
                status.set_result(answer.status)
        self._awaited = self._body_timer = None
        self.used_at = self._loop.time()
