"""Deliveries over real sockets, to a loopback server that the test starts."""

import asyncio
import ssl
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
import uvloop
from standardwebhooks import Webhook, WebhookVerificationError

from payonce.demo.server import wait_until
from payonce.engine.outbox.courier import Courier
from payonce.engine.outbox.network import Network
from payonce.store.deliveries import Result
from tests.support.processes import serving
from tests.support.receivers import PUBLIC


@contextmanager
def receiving(tls=None):
    received = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.append((body, dict(self.headers)))
            self.send_response_only(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.server_port, received
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("host", "is_trusted", "expected"),
    [
        ("shop.example", True, Result(204, None)),
        ("other.example", True, Result(None, "tls_failed")),
        ("shop.example", False, Result(None, "tls_failed")),
    ],
)
@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_the_certificate_must_be_trusted_and_for_the_urls_host(run, host, is_trusted, expected):
    dialled = []
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("shop.example").configure_cert(tls)

    class Loopback(Network):
        async def resolve(self, host):
            return [PUBLIC]

        async def dial(self, address, port):
            dialled.append(address)
            return await super().dial("127.0.0.1", own_port)

    async def post_twice(network):
        with closing(Courier(network=network)) as courier:
            return [await courier.post(f"https://{host}/", {}, b"{}") for _ in range(2)]

    with receiving(tls) as (own_port, received), closing(Loopback()) as network:
        if is_trusted:
            authority.configure_trust(network.tls)
        results = run(post_twice(network))

    assert results == [expected] * 2
    assert [headers["Host"] for _, headers in received] == ([] if expected.error else [host] * 2)
    assert len(dialled) == (2 if expected.error else 1)


def test_the_real_server_sends_what_standardwebhooks_verifies(tmp_path):
    with (
        receiving() as (port, received),
        receiving() as (proxy_port, proxied),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("http_proxy", f"http://127.0.0.1:{proxy_port}")
        patch.setenv("no_proxy", "")
        with serving(tmp_path, endpoint_allowed_hosts=f"127.0.0.1:{port}") as shop:
            body = {"url": f"http://127.0.0.1:{port}/hook"}
            secret = shop.client.post("/endpoints", json=body).json()["secret"]
            shop.pay(1000, "key")
            events = {event["id"]: event for event in shop.get("/events")["data"]}
            assert wait_until(
                lambda: {headers["webhook-id"] for _, headers in received} >= {*events}
            )

    verified = [Webhook(secret).verify(body, headers) for body, headers in received]
    assert all(event in verified for event in events.values())
    assert "payment.succeeded" in {event["type"] for event in verified}
    assert proxied == []
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(received[0][0] + b" ", received[0][1])
