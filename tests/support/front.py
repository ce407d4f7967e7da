"""A real HTTP server on loopback in front of a World. It can fail as a proxy or a network does."""

import asyncio
import inspect
import json
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from payonce.client import resources


@dataclass
class Seen:
    method: str
    target: str
    headers: dict
    body: bytes
    port: int


class Front:
    """Each of `faults` handles one request. It is given a function that asks the service, and
    returns a response, the bytes to send before hanging up, or None to hang up at once."""

    def __init__(self, world, tls=None):
        self.world, self.seen, self.faults = world, [], deque()
        self.closing = threading.Event()
        self._thread = ThreadPoolExecutor(1)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.socket.listen(64)
        self._server.front = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.005]).start()

    def close(self):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()
        self._thread.shutdown()

    def run(self, start):
        """The World's loop runs in one thread at a time, and never inside a client's loop."""
        return self._thread.submit(lambda: self.world.run(start())).result()

    def advance(self, seconds):
        self.run(lambda: asyncio.sleep(seconds))

    def ask(self, seen):
        options = {"headers": seen.headers, "content": seen.body}
        return self.run(lambda: self.world.client.request(seen.method, seen.target, **options))

    @property
    def keys(self):
        return [seen.headers.get("idempotency-key") for seen in self.seen]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        front = self.server.front
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        front.seen.append(Seen(self.command, self.path, headers, body, self.client_address[1]))
        seen = Seen(self.command, self.path, dict(headers), body, 0)
        fault = front.faults.popleft() if front.faults else passed
        response = fault(lambda: front.ask(seen))
        if not isinstance(response, httpx.Response):
            self.wfile.write(response or b"")
            self.close_connection = True
            return
        self.send_response(response.status_code)
        for name, value in {**response.headers, "content-length": len(response.content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.content)

    do_GET = do_POST = do_DELETE = answer  # noqa: N815

    def log_message(self, *arguments):
        pass


def passed(ask):
    return ask()


def lost_request(ask):
    return None


def lost_reply(ask):
    ask()


def cut_reply(ask):
    body = ask().content
    return b"HTTP/1.1 201 Created\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body[:40])


def instead(status, *, after_asking=False, **response):
    def fault(ask):
        if after_asking:
            ask()
        return httpx.Response(status, **response)

    return fault


def problem(status, code, *, retry_after=None):
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return instead(status, json={"code": code, "detail": "As told."}, headers=headers)


def edited(edit):
    """The service's answer, as a server of another version would give it."""

    def fault(ask):
        response = ask()
        body = json.loads(response.content)
        edit(body)
        return httpx.Response(response.status_code, json=body)

    return fault


def methods(client):
    """Those of every group, each with its name."""
    for group_name, member in vars(resources.Resources).items():
        if isinstance(member, cached_property):
            group = getattr(client, group_name)
            for name in dir(group):
                if not name.startswith("_"):
                    yield f"{group_name}.{name}", getattr(group, name)


def call_with(method, value_of):
    """Gives it its required arguments."""
    parameters = inspect.signature(method).parameters.values()
    result = method(**{p.name: value_of(p.name) for p in parameters if p.default is p.empty})
    return next(result, None) if inspect.isgenerator(result) else result
