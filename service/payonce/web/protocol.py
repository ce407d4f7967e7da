"""uvicorn's HTTP/1.1 protocol, with limits on what a connection can make a worker wait for or hold.

uvicorn reads a request's head whatever its size, waits for a client for ever, and drops the body
of a request that offers an upgrade. No route can correct that, so it is done here for all of them.
"""

import asyncio
from typing import Any, ClassVar

import httptools
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from payonce.errors import Problem, invalid_request
from payonce.kernel.idempotency import problem_body
from payonce.logs import new_request_id
from payonce.web.problems import PROBLEM_JSON
from payonce.web.request import MAX_BODY_BYTES

MAX_HEAD_BYTES = 64 << 10
MAX_HEADERS = 200
MAX_PIPELINED = 128
# A client has this long for a request, and as long again after each PROGRESS_BYTES of it.
CLIENT_TIMEOUT_SECONDS = 30
PROGRESS_BYTES = 64 << 10
# For each worker. The connections are well inside the limit on open files that `run_server` sets.
MAX_WAITING_CONNECTIONS = 4096
MAX_WAITING_BYTES = 32 << 20
# Roughly the memory of the objects that stand for one header, and for one queued request.
_HEADER_BYTES, _REQUEST_BYTES = 128, 2048


class _Waiting:
    """The connections that a worker is waiting to hear from, in the order of their deadlines.

    When they hold too much, the first ones time out early. Refusing the newest instead would let
    stalled clients keep everybody out.
    """

    def __init__(self) -> None:
        self._held: dict[HttpProtocol, int] = {}
        self._total_bytes = 0

    def hold(self, connection: "HttpProtocol", size: int) -> None:
        self._total_bytes += size - self._held.get(connection, 0)
        self._held[connection] = size
        while len(self._held) > MAX_WAITING_CONNECTIONS or self._total_bytes > MAX_WAITING_BYTES:
            next(iter(self._held)).time_out()

    def release(self, connection: "HttpProtocol") -> None:
        self._total_bytes -= self._held.pop(connection, 0)


class HttpProtocol(HttpToolsProtocol):
    _waiting: ClassVar = _Waiting()

    _read_timer: asyncio.TimerHandle | None = None
    _write_timer: asyncio.TimerHandle | None = None
    _running: RequestResponseCycle | None = None
    _is_arriving = False
    _is_refused = False
    _request_bytes = 0
    _next_progress_bytes = 0
    # Since the last byte of a body, so that a chunked body's trailers are limited as a head is.
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait_for_client()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        if self._write_timer:
            self._write_timer.cancel()
        # uvicorn tells only the last of a pipeline, and it is the first that is running.
        if self._running:
            self._running.disconnected = True
            self._running.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._is_refused:
            return
        self._unset_keepalive_if_required()
        try:
            self._parse(data)
        except Problem as problem:
            self._refuse(problem)
            if self._is_answering():
                self._close()
                return
            # Closing on a client that is still sending would reset it before it read the answer.
            self.transport.write_eof()
        if self._is_arriving or self.pipeline or not self._is_answering():
            self._wait_for_client()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._is_arriving = True

    def on_headers_complete(self) -> None:
        if len(self.headers) > MAX_HEADERS:
            raise _head_too_large()
        if len(self.pipeline) >= MAX_PIPELINED:
            raise invalid_request("Too many requests are pipelined.")
        self._head_bytes = 0
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._is_arriving, self._head_bytes, self._request_bytes = False, 0, 0
            self._stop_waiting()
            super().on_message_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if not self._is_arriving and not self.pipeline:
            self._stop_waiting()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._wait_for_reader(None)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._write_timer:
            self._write_timer.cancel()

    def time_out(self) -> None:
        if self._is_arriving and not self._is_refused:
            detail = "The request arrived too slowly. Send it again with the same key."
            self._refuse(Problem(408, "request_timeout", detail))
        self._close()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running = cycle
        super()._start_asgi_task(cycle, app)

    def _parse(self, data: bytes) -> None:
        # In slices, because the parser reports a header only once it has the whole of it.
        while data:
            room = MAX_HEAD_BYTES - self._head_bytes
            part, data = data[:room], data[room:]
            self._head_bytes += len(part)
            self._request_bytes += len(part)
            try:
                self.parser.feed_data(part)
            except httptools.HttpParserUpgrade as offer:
                data = self._decline_upgrade() + part[offer.args[0] :] + data
            except httptools.HttpParserError as error:
                # The parser wraps what a callback raises.
                if isinstance(error.__context__, Problem):
                    raise error.__context__ from None
                raise invalid_request("The request is not valid HTTP/1.1.") from None
            if self._head_bytes >= MAX_HEAD_BYTES or len(self.headers or ()) > MAX_HEADERS:
                raise _head_too_large()

    def _decline_upgrade(self) -> bytes:
        """The parser stops at the end of a head with an offer. Gives that head, to parse again."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":
            raise invalid_request("This server is not a proxy.")
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
        headers = (b"%b:%b\r\n" % header for header in self.headers if header[0] != b"upgrade")
        return b"%b %b HTTP/%b\r\n%b\r\n" % (method, self.url, version, b"".join(headers))

    def _is_answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _refuse(self, problem: Problem) -> None:
        self._is_refused = True
        if self.cycle and self.cycle.scope is self.scope and self._is_arriving:
            is_next = not self.pipeline and not self.cycle.response_started
        else:
            is_next = not self._is_answering()
        # Out of turn, it would be taken for the answer to another request.
        if is_next and not self.transport.is_closing():
            self.transport.write(_response(problem))

    def _close(self) -> None:
        if self._running:
            self._running.disconnected = True
        self._stop_waiting()
        self.transport.close()

    def _wait_for_client(self) -> None:
        if not self._read_timer or self._request_bytes >= self._next_progress_bytes:
            self._stop_waiting()
            self._next_progress_bytes = self._request_bytes + PROGRESS_BYTES
            self._read_timer = self.loop.call_later(CLIENT_TIMEOUT_SECONDS, self._on_deadline)
        # The routes that take a larger body write it to disk as it arrives.
        size = min(self._request_bytes, MAX_HEAD_BYTES + MAX_BODY_BYTES)
        size += _HEADER_BYTES * len(self.headers or ())
        size += sum(_REQUEST_BYTES + len(cycle.body) for cycle, _ in self.pipeline)
        self._waiting.hold(self, size)

    def _stop_waiting(self) -> None:
        if self._read_timer:
            self._read_timer.cancel()
            self._read_timer = None
            self._waiting.release(self)

    def _on_deadline(self) -> None:
        is_held_up = self.flow.read_paused or self.pipeline
        if self._is_answering() and (is_held_up or self.cycle.waiting_for_100_continue):
            # It is the client that is waiting for us.
            self._stop_waiting()
            self._wait_for_client()
        else:
            self.time_out()

    def _wait_for_reader(self, unsent_before: int | None) -> None:
        """A client that stops reading would keep its response in memory, and an export its turn."""
        unsent = self.transport.get_write_buffer_size()
        if unsent == unsent_before:
            self.transport.abort()
        else:
            wait = self._wait_for_reader
            self._write_timer = self.loop.call_later(CLIENT_TIMEOUT_SECONDS, wait, unsent)


def _head_too_large() -> Problem:
    limits = f"{MAX_HEAD_BYTES} bytes or {MAX_HEADERS} headers"
    return Problem(431, "headers_too_large", f"The URL and headers are over the limit of {limits}.")


def _response(problem: Problem) -> bytes:
    body = problem_body(problem)
    headers = (
        f"content-type: {PROBLEM_JSON}\r\ncontent-length: {len(body)}\r\n"
        f"x-request-id: {new_request_id()}\r\nconnection: close\r\n\r\n"
    )
    return STATUS_LINE[problem.status] + headers.encode() + body
