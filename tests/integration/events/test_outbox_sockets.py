"""Deliveries over real sockets, to a loopback server that the test starts."""

import asyncio
import select
import socket
import ssl
import threading
from base64 import b64encode
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler
from types import SimpleNamespace

import aiohttp
import httpx
import pytest
import trustme
import uvloop
from standardwebhooks import Webhook, WebhookVerificationError

from payonce.cli.keys import issue_key
from payonce.demo.server import wait_until
from payonce.events import guard
from payonce.events.deliveries import Result
from payonce.events.guard import AddressGuard
from payonce.kernel.api_keys import Role
from payonce.server import create_app
from payonce.settings import load_settings
from payonce.wiring import open_service
from tests.support.processes import serving
from tests.support.receivers import PUBLIC, sending_on

PROXY = "http://proxy.internal:3128"
PROXY_ADDRESS = ("10.0.0.9", 3128)


@contextmanager
def listening(handler, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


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

    with listening(Handler, tls) as port:
        yield port, received


@contextmanager
def proxying(receiver_port, status=200):
    """A proxy that tunnels to the test's receiver, whatever host it is asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            asked.append((self.path, dict(self.headers)))
            self.send_response_only(status)
            self.end_headers()
            if status != 200:
                return
            with socket.create_connection(("127.0.0.1", receiver_port)) as far, suppress(OSError):
                other = {far: self.connection, self.connection: far}
                while data := (end := select.select([*other], [], [])[0][0]).recv(65536):
                    other[end].sendall(data)

    with listening(Handler) as port:
        yield port, asked


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """For a server at shop.example, from an authority that the sender trusts."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("shop.example").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    return context


@pytest.fixture(params=[asyncio.new_event_loop, uvloop.new_event_loop], ids=["asyncio", "uvloop"])
def loop(request):
    with closing(request.param()) as loop:
        yield loop


@pytest.fixture
def network(monkeypatch):
    """Only `names` resolve, and an address leads nowhere but to its loopback port in `routes`."""
    network = SimpleNamespace(names={}, routes={}, dialled=[])

    async def dial(addr_infos, **_):
        network.dialled.append(address := addr_infos[0][4][:2])
        return socket.create_connection(("127.0.0.1", network.routes[address]))

    monkeypatch.setattr(guard, "look_up", lambda host: network.names.get(host, []))
    monkeypatch.setattr(aiohttp.resolver.DefaultResolver, "resolve", None)
    monkeypatch.setattr("aiohappyeyeballs.start_connection", dial)
    return network


@pytest.mark.parametrize(
    ("host", "is_trusted", "expected"),
    [
        ("shop.example", True, Result(204, None)),
        ("other.example", True, Result(None, "tls_failed")),
        ("shop.example", False, Result(None, "tls_failed")),
    ],
)
@pytest.mark.parametrize("proxy_url", [None, PROXY])
def test_the_certificate_must_be_trusted_and_for_the_urls_host(
    loop, network, tls, monkeypatch, host, is_trusted, expected, proxy_url
):
    if not is_trusted:
        monkeypatch.delenv("SSL_CERT_FILE")
    with (
        receiving(tls) as (port, received),
        proxying(port) as (proxy_port, _),
        sending_on(loop, AddressGuard(proxy_url=proxy_url)) as send,
    ):
        network.names = {host: [PUBLIC], "proxy.internal": [PROXY_ADDRESS[0]]}
        network.routes = {PROXY_ADDRESS: proxy_port} if proxy_url else {(PUBLIC, 443): port}
        results = [send(f"https://{host}/") for _ in range(2)]

    assert results == [expected] * 2
    assert [headers["Host"] for _, headers in received] == ([] if expected.error else [host] * 2)
    assert len(network.dialled) == (2 if expected.error else 1)


def test_a_server_that_hangs_up_during_the_handshake_is_a_tls_failure(loop, network):
    with listening(BaseRequestHandler) as port, sending_on(loop, AddressGuard()) as send:
        network.names, network.routes = {"shop.example": [PUBLIC]}, {(PUBLIC, 443): port}

        assert send("https://shop.example/") == Result(None, "tls_failed")


@pytest.mark.parametrize(
    ("status", "error"),
    [(403, "not_allowed"), (407, "connection_failed"), (410, "connection_failed")],
)
def test_a_proxys_refusal_is_not_taken_for_the_endpoints_answer(loop, network, status, error):
    with (
        proxying(None, status) as (port, _),
        sending_on(loop, AddressGuard(proxy_url=PROXY)) as send,
    ):
        network.names, network.routes = (
            {"proxy.internal": [PROXY_ADDRESS[0]]},
            {PROXY_ADDRESS: port},
        )

        assert send("https://shop.example/") == Result(None, error)


def test_events_leave_a_network_whose_only_way_out_is_the_proxy(network, tls, tmp_path):
    async def deliver(settings, urls):
        async with open_service(settings, background=True) as service:
            app = create_app(None)
            app.state["service"] = service
            key = await issue_key(service.database, settings, "default", Role.ADMIN)
            headers = {"Authorization": f"Bearer {key}"}
            api = httpx.AsyncClient(
                transport=httpx.ASGITransport(app), base_url="http://test", headers=headers
            )
            for url in urls:
                body = {"url": url, "event_types": ["payment.succeeded"]}
                (await api.post("/endpoints", json=body)).raise_for_status()
            body = {"amount": 1000, "currency": "USD", "customer_id": "cus_1"}
            await api.post("/payments", json=body, headers={"Idempotency-Key": "key"})
            assert await asyncio.to_thread(wait_until, lambda: outside and inside)

    with (
        receiving(tls) as (outside_port, outside),
        receiving() as (inside_port, inside),
        proxying(outside_port) as (proxy_port, asked),
    ):
        network.names = {"proxy.internal": [PROXY_ADDRESS[0]], "shop.internal": ["10.0.0.5"]}
        network.routes = {PROXY_ADDRESS: proxy_port, ("10.0.0.5", 80): inside_port}
        environ = {
            "PAYONCE_DATABASE_URL": f"sqlite:///{tmp_path}/payonce.db",
            "PAYONCE_PROXY_URL": "http://me:pw@proxy.internal:3128",
            "PAYONCE_ENDPOINT_ALLOWED_HOSTS": "shop.internal",
        }
        urls = ["https://shop.example/hook?token=1", "http://shop.internal/hook"]
        uvloop.run(deliver(load_settings(environ), urls))

    ((target, told_to_proxy),) = asked
    assert target == "shop.example:443"
    assert told_to_proxy["Proxy-Authorization"] == f"Basic {b64encode(b'me:pw').decode()}"
    assert "webhook-signature" not in told_to_proxy
    assert outside[0][0] == inside[0][0]
    assert not any("Authorization" in name for _, headers in outside + inside for name in headers)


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
