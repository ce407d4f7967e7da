"""Merchants' servers and the names they have, in memory. Nothing here opens a socket."""

import asyncio
import json
from collections import defaultdict
from dataclasses import dataclass

import httpcore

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


def answering(status, *headers):
    async def answer():
        return "\r\n".join([f"HTTP/1.1 {status} Whatever", *headers, "", ""]).encode()

    return answer


async def hanging():
    await asyncio.Event().wait()


class StubNetwork:
    """`names` maps a host to its addresses. `answers` maps a path to what each read returns."""

    tls = None

    def __init__(self):
        self.names = defaultdict(lambda: [PUBLIC])
        self.answers = defaultdict(lambda: answering(200))
        self.unreachable = set()
        self.looked_up, self.dialled, self.received = [], [], []
        self.open_streams = 0

    async def resolve(self, host):
        self.looked_up.append(host)
        return self.names[host]

    async def dial(self, address, port):
        self.dialled.append((address, port))
        if address in self.unreachable:
            raise httpcore.ConnectError
        self.open_streams += 1
        return _Stream(self, address)

    def close(self):
        pass

    def event_ids(self, target="/hook"):
        return [request.event["id"] for request in self.received if request.target == target]


class _Stream(httpcore.AsyncNetworkStream):
    def __init__(self, network, address):
        self._network, self._address = network, address
        self._written, self._server_name, self._request = b"", None, None
        self._is_open = True

    async def start_tls(self, ssl_context, server_hostname=None, timeout=None):
        self._server_name = server_hostname
        return self

    async def write(self, buffer, timeout=None):
        self._written += buffer

    async def read(self, max_bytes, timeout=None):
        if self._request is None:
            head, _, body = self._written.partition(b"\r\n\r\n")
            first, *lines = head.decode().split("\r\n")
            headers = dict(line.split(": ", 1) for line in lines)
            now, target = asyncio.get_running_loop().time(), first.split()[1]
            self._request = Received(now, self._address, self._server_name, target, headers, body)
            self._network.received.append(self._request)
        return await self._network.answers[self._request.target]()

    async def aclose(self):
        self._network.open_streams -= self._is_open
        self._is_open = False
