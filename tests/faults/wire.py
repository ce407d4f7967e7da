"""The least HTTP that will do, since the load shares its processors with what it loads."""

import asyncio
import json
import re

CONTENT_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
WEBHOOK_ID = re.compile(rb"webhook-id: *(\S+)", re.IGNORECASE)
CUT_OFF = (OSError, asyncio.IncompleteReadError)


async def read_message(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    return head, await reader.readexactly(int(CONTENT_LENGTH.search(head)[1]))


class Client:
    """POSTs to one instance, over connections that it keeps."""

    def __init__(self, port, authorization):
        self._port = port
        self._headers = (
            f"Host: 127.0.0.1\r\nAuthorization: {authorization}\r\nContent-Type: application/json"
        )
        self._idle = []

    async def post(self, path, key, fields):
        reader, writer = await self._connection()
        body = json.dumps(fields)
        writer.write(
            f"POST {path} HTTP/1.1\r\n{self._headers}\r\nIdempotency-Key: {key}\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        try:
            head, answer = await read_message(reader)
        except BaseException:
            writer.close()
            raise
        self._idle.append((reader, writer))
        return int(head.split()[1]), answer

    async def _connection(self):
        while self._idle:
            reader, writer = self._idle.pop()
            if not (reader.at_eof() or writer.is_closing()):
                return reader, writer
            writer.close()
        return await asyncio.open_connection("127.0.0.1", self._port)

    def close(self):
        for _, writer in self._idle:
            writer.close()


class Endpoint:
    """The merchant's webhook endpoint. It keeps the id of each event that arrived whole."""

    def __init__(self):
        self.event_ids = set()

    async def receive(self, reader, writer):
        try:
            head, _ = await read_message(reader)
            self.event_ids.add(WEBHOOK_ID.search(head)[1].decode())
            writer.write(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
        except CUT_OFF:
            pass  # its sender was killed
        finally:
            writer.close()
