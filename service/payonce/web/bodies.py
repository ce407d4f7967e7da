"""A request's body, read no further than its limit."""

import asyncio
from hashlib import sha256
from typing import BinaryIO

from litestar.types import Receive, Scope

from payonce.errors import invalid_request, too_large

# Fifty metadata values of 500 characters fit several times over, however they are escaped.
MAX_BODY_BYTES = 1 << 20


def header_values(scope: Scope, name: bytes) -> list[str]:
    """Each value of one header, without decoding all the others."""
    return [value.decode("latin-1") for field, value in scope["headers"] if field == name]


class Body:
    def __init__(self, scope: Scope, receive: Receive, max_bytes: int = MAX_BODY_BYTES) -> None:
        self._scope = scope
        self._receive = receive
        self._max_bytes = self._bytes_left = max_bytes
        self._has_more = True

    async def read(self) -> bytes:
        self._check_length()
        chunks = []
        while self._has_more:
            chunks.append(await self._next_chunk())
        return b"".join(chunks)

    async def save(self, file: BinaryIO) -> str:
        """Returns its digest."""
        self._check_length()
        digest = sha256()
        while self._has_more:
            chunk = await self._next_chunk()
            digest.update(chunk)
            await asyncio.to_thread(file.write, chunk)
        return digest.hexdigest()

    def _check_length(self) -> None:
        fields = dict(self._scope["headers"])
        size = int(fields.get(b"content-length", b"").lstrip(b"0") or 0)
        if size > self._max_bytes:
            raise too_large(self._max_bytes)

    async def _next_chunk(self) -> bytes:
        message = await self._receive()
        if message["type"] != "http.request":
            raise invalid_request("The connection closed before the end of the body.")
        chunk = message.get("body", b"")
        self._has_more = message.get("more_body", False)
        self._bytes_left -= len(chunk)
        if self._bytes_left < 0:
            raise too_large(self._max_bytes)
        return chunk
