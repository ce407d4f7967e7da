"""The adapter's connections, against servers on loopback that keep them open, as Stripe does."""

import asyncio
import base64
import gzip
import json
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
import uvloop

from payonce.providers.stripe.account import Account
from payonce.providers.stripe.adapter import StripeProvider
from payonce_model.core.calls import Done, NotProcessed, OperationKind, Request, Unknown

# Only the proxy knows this name, and it passes the connection to the double.
HOST = "stripe.invalid"
CREATE = Request(OperationKind.CREATE, "key", "pay_1", 1000, "USD", payment_method="pm_card_visa")
READ = Request(OperationKind.CONFIRM, "key", "pay_1", 1000, "USD", charge_id="pi_1")
INTENT = json.dumps(
    {"id": "pi_1", "status": "requires_confirmation", "amount": 1000, "currency": "usd"}
).encode()


@pytest.fixture(autouse=True)
def no_name_is_looked_up(monkeypatch):
    """So that a request that misses the proxy goes nowhere."""
    look_up = socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        if host not in ("127.0.0.1", "localhost"):
            raise socket.gaierror(socket.EAI_NONAME, "not on loopback")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.client_address, self.requestline, self.headers))
        with suppress(OSError):
            self.server.act(self)

    do_GET = do_CONNECT = do_POST  # noqa: N815

    def log_message(self, *arguments):
        pass

    def reply(self, body=INTENT, status=200, **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def hang_up(self):
        self.close_connection = True


@contextmanager
def serving(act):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.act, server.requests = act, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def send(base, *requests, proxy_url=None, timeout=20_000, run=asyncio.run):
    async def in_turn():
        account = Account("default", "sk_test_hush", base, proxy_url=proxy_url)
        provider = StripeProvider(account, timeout, ["whsec_1"])
        try:
            return [await provider.send(request) for request in requests]
        finally:
            await provider.close()

    return run(in_turn())


@pytest.fixture
def closed_port():
    """Bound, so that nobody else has it, but not listening."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture
def proxy(stripe, tmp_path, monkeypatch):
    """Answers CONNECT, and ends each tunnel at the double under a certificate for HOST."""
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(HOST).configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setattr("certifi.where", lambda: str(tmp_path / "ca.pem"))

    def tunnel(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        handler.hang_up()
        with tls.wrap_socket(handler.connection, server_side=True) as inside:
            stripe.server.finish_request(inside, handler.client_address)

    with serving(tunnel) as server:
        yield server


@pytest.fixture
def shop_settings(proxy):
    proxy_url = proxy.url.replace("//", "//me:p%40ss@")
    return {"stripe_api_base": f"https://{HOST}", "proxy_url": proxy_url}


def test_a_payment_goes_through_the_proxy_which_never_sees_the_key(shop, stripe, proxy):
    proxy.requests.clear()
    assert (shop.pay()["state"], shop.taken()) == ("succeeded", [1000])
    assert len(proxy.requests) == len(stripe.calls)
    for _, line, headers in proxy.requests:
        assert line == f"CONNECT {HOST}:443 HTTP/1.1"
        assert headers["Proxy-Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
        assert stripe.api_key not in str(headers)


@pytest.mark.parametrize("host", ["http://127.0.0.1", "https://127.0.0.1", "https://localhost"])
def test_loopback_is_never_reached_through_the_proxy(proxy, closed_port, host):
    base = closed_port.replace("http://127.0.0.1", host)
    (answer,) = send(base, CREATE, proxy_url=proxy.url)

    assert (type(answer), proxy.requests) == (NotProcessed, [])


def test_proxy_variables_are_ignored(proxy, monkeypatch):
    for name in ("HTTPS_PROXY", "https_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, proxy.url)
    (answer,) = send(f"https://{HOST}", CREATE)

    assert (type(answer), proxy.requests) == (NotProcessed, [])


def test_a_certificate_for_another_host_gets_no_request(stripe, proxy):
    (answer,) = send("https://other.invalid", CREATE, proxy_url=proxy.url)

    assert (type(answer), len(proxy.requests), stripe.calls) == (NotProcessed, 1, [])


def test_a_proxy_that_refuses_means_not_processed_and_its_password_is_not_shown(closed_port):
    with serving(lambda handler: handler.reply(b"", 407)) as refusing:
        for url in (refusing.url, closed_port):
            (answer,) = send(f"https://{HOST}", CREATE, proxy_url=url.replace("//", "//me:hush@"))

            assert (type(answer), answer.rejection) == (NotProcessed, None)
            assert "proxy" in answer.reason
            assert "hush" not in answer.reason


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_a_refused_connection_means_not_processed(closed_port, run):
    assert send(closed_port, CREATE, run=run) == [NotProcessed("no connection was made")]


def test_a_handshake_that_never_ends_means_not_processed():
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        answers = send(f"https://127.0.0.1:{deaf.getsockname()[1]}", CREATE, timeout=1000)

    assert answers == [NotProcessed("no connection was made in time")]


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize("second", [CREATE, READ], ids=["post", "get"])
def test_a_reused_connection_that_drops_is_unknown_and_nothing_is_sent_again(second, run):
    def drop_the_second(handler):
        return handler.hang_up() if len(server.requests) == 2 else handler.reply()

    with serving(drop_the_second) as server:
        answers = send(server.url, CREATE, second, run=run)

    assert [type(answer) for answer in answers] == [Done, Unknown]
    first_client, second_client = (client for client, _, _ in server.requests)
    assert first_client == second_client


def test_an_answer_that_breaks_off_is_unknown():
    def break_off(handler):
        handler.reply(Content_Length=len(INTENT) + 1)
        handler.hang_up()

    with serving(break_off) as server:
        assert [type(answer) for answer in send(server.url, CREATE)] == [Unknown]


def test_no_cookie_is_sent_back():
    with serving(lambda handler: handler.reply(Set_Cookie="a=1; Path=/")) as server:
        send(server.url.replace("127.0.0.1", "localhost"), CREATE, CREATE)

    assert [headers["Cookie"] for _, _, headers in server.requests] == [None, None]


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
def test_an_answer_of_over_32_mib_is_not_read(encoding):
    body = INTENT + b" " * 2**25
    body = gzip.compress(body, 1) if encoding == "gzip" else body
    with serving(lambda handler: handler.reply(body, Content_Encoding=encoding)) as server:
        assert send(server.url, CREATE) == [Unknown("the answer is larger than 32 MiB")]
