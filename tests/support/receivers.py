"""Merchants' servers and the names they have, in memory. Nothing here opens a socket."""

import asyncio
import json
from collections import defaultdict
from dataclasses import dataclass

from payonce.engine.outbox.connection import Connection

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

    def __init__(self):
        self.names = defaultdict(lambda: [PUBLIC])
        self.answers = defaultdict(lambda: answering(200))
        self.unreachable = set()
        self.looked_up, self.dialled, self.received = [], [], []
        self.open = set()

    async def resolve(self, host):
        self.looked_up.append(host)
        return self.names[host]

    async def dial(self, address, port):
        self.dialled.append((address, port))
        if address in self.unreachable:
            raise ConnectionRefusedError
        connection = Connection()
        connection.connection_made(_Transport(self, address, connection))
        return connection

    async def secure(self, plain, host):
        plain.server_name = host
        return plain

    def close(self):
        pass

    def event_ids(self, target="/hook"):
        return [request.event["id"] for request in self.received if request.target == target]


class _Transport:
    def __init__(self, network, address, connection):
        self._network, self._address, self._connection = network, address, connection
        self.server_name = self._answering = None
        network.open.add(self)

    def write(self, request):
        head, _, body = request.partition(b"\r\n\r\n")
        first, *lines = head.decode().split("\r\n")
        headers = dict(line.split(": ", 1) for line in lines)
        now, target = asyncio.get_running_loop().time(), first.split()[1]
        received = Received(now, self._address, self.server_name, target, headers, body)
        self._network.received.append(received)
        self._answering = asyncio.create_task(self._answer(target))

    async def _answer(self, target):
        async for data in self._network.answers[target]():
            if data and self in self._network.open:
                self._connection.data_received(data)
            if not data or self not in self._network.open:
                self.abort()
                return

    def abort(self):
        self._network.open.discard(self)
        self._answering.cancel()
        self._connection.connection_lost(None)
