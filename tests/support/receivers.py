"""Merchants' servers and the names they have, in memory. Nothing here opens a socket."""

import asyncio
import json
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass

import aiohttp

from payonce.events import guard
from payonce.events.sender import WebhookSender
from tests.support.virtual_time import START_MS

PUBLIC = "93.184.216.34"


@dataclass
class Received:
    at: float
    address: str
    server_name: str | None
    target: str
    headers: dict
    body: bytes

    @property
    def event(self):
        return json.loads(self.body)


def answering(status, *headers, after=0):
    async def answer():
        await asyncio.sleep(after)
        lines = [f"HTTP/1.1 {status} Whatever", "Content-Length: 0", *headers, "", ""]
        yield "\r\n".join(lines).encode()

    return answer


async def hanging():
    await asyncio.Event().wait()
    yield


class StubNetwork:
    """`names` maps a host to its addresses. `answers` maps a path to a server's reply.

    A reply yields the bytes to send. Empty bytes close the connection.
    """

    def __init__(self, monkeypatch):
        """It replaces every way in which aiohttp could resolve a name or connect."""
        monkeypatch.setattr(guard, "look_up", self._look_up)
        monkeypatch.setattr(aiohttp.resolver.DefaultResolver, "resolve", None)
        monkeypatch.setattr(aiohttp.TCPConnector, "_wrap_create_connection", self._dial)
        self.names = defaultdict(lambda: [PUBLIC])
        self.answers = defaultdict(lambda: answering(200))
        self.unreachable = set()
        self.looked_up, self.dialled, self.received = [], [], []
        self.open = set()

    def event_ids(self, target="/hook"):
        return [request.event["id"] for request in self.received if request.target == target]

    def _look_up(self, host):
        self.looked_up.append(host)
        return self.names[host]

    async def _dial(self, new_protocol, *, addr_infos, req, server_hostname, **_):
        for *_, (address, port, *_) in addr_infos:
            self.dialled.append((address, port))
            if address not in self.unreachable:
                break
        else:
            raise aiohttp.ClientConnectorError(req.connection_key, ConnectionRefusedError())
        protocol = new_protocol()
        transport = _Transport(self, address, server_hostname, protocol)
        protocol.connection_made(transport)
        return transport, protocol


class _Transport(asyncio.Transport):
    def __init__(self, network, address, server_name, protocol):
        super().__init__()
        self._network, self._address, self._protocol = network, address, protocol
        self._server_name, self._written, self._answering = server_name, b"", None
        network.open.add(self)

    def write(self, data):
        self._written += data
        head, _, body = self._written.partition(b"\r\n\r\n")
        first, *lines = head.decode().split("\r\n")
        headers = dict(line.split(": ", 1) for line in lines)
        if len(body) < int(headers.get("Content-Length", 0)):
            return
        self._written, now, target = b"", asyncio.get_running_loop().time(), first.split()[1]
        received = Received(now, self._address, self._server_name, target, headers, body)
        self._network.received.append(received)
        self._answering = asyncio.create_task(self._answer(target))

    async def _answer(self, target):
        async for data in self._network.answers[target]():
            if data and not self.is_closing():
                self._protocol.data_received(data)
            if not data or self.is_closing():
                self.abort()
                return

    def is_closing(self):
        return self not in self._network.open

    def pause_reading(self):
        """The stub sends whether or not the client is reading."""

    resume_reading = pause_reading

    def abort(self):
        if not self.is_closing():
            self._network.open.discard(self)
            if self._answering:
                self._answering.cancel()
            asyncio.get_running_loop().call_soon(self._protocol.connection_lost, None)

    close = abort


@contextmanager
def sending_on(loop, address_guard):
    """A blocking function from a URL to the Result of one attempt."""

    async def new_sender():
        return WebhookSender(address_guard, lambda: START_MS)

    sender = loop.run_until_complete(new_sender())
    try:
        yield lambda url: loop.run_until_complete(
            sender.send(url, "whsec_c2VjcmV0", "evt_1", b"{}")
        )
    finally:
        loop.run_until_complete(sender.close())
