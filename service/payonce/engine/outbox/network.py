"""The outbox's only contact with the outside: looking up a name, and dialling an address."""

import asyncio
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import httpx

from payonce.engine.outbox.connection import Connection

LOOK_UPS_AT_ONCE = 64


class Network:
    def __init__(self) -> None:
        # A look-up cannot be interrupted. On the loop's own threads, a name server that hangs
        # would keep the database's commits waiting.
        self._threads = ThreadPoolExecutor(LOOK_UPS_AT_ONCE, "resolver")
        self._look_ups: dict[str, asyncio.Future[list[str]]] = {}

    @cached_property
    def tls(self) -> ssl.SSLContext:
        return httpx.create_ssl_context()

    async def resolve(self, host: str) -> list[str]:
        """Empty if there is no answer. Callers share a look-up, so a name holds one thread."""
        if host not in self._look_ups:
            look_up = asyncio.get_running_loop().run_in_executor(self._threads, _look_up, host)
            look_up.add_done_callback(lambda _: self._look_ups.pop(host))
            self._look_ups[host] = look_up
        return await asyncio.shield(self._look_ups[host])

    async def dial(self, address: str, port: int) -> Connection:
        _, connection = await asyncio.get_running_loop().create_connection(
            Connection, address, port
        )
        return connection

    async def secure(self, plain: asyncio.Transport, host: str) -> asyncio.Transport:
        loop = asyncio.get_running_loop()
        secured = await loop.start_tls(plain, plain.get_protocol(), self.tls, server_hostname=host)
        if secured is None:
            raise ConnectionResetError
        return secured

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


def _look_up(host: str) -> list[str]:
    try:
        answers = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        return []
    return list(dict.fromkeys(str(answer[4][0]) for answer in answers))
