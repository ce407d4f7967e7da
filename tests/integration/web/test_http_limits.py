"""What one connection can make a real server wait for or hold, and offers of an upgrade."""

import json
import re
import resource
import select
import socket
import sys
from contextlib import ExitStack, suppress
from http.client import parse_headers
from pathlib import Path
from uuid import uuid4

import pytest

from payonce.demo.server import ServerProcess, wait_until
from payonce.demo.shop import Shop
from tests.support.processes import ForkedServer

KIB, MIB = 1 << 10, 1 << 20
UPGRADE = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
HEALTH = b"GET /health HTTP/1.1\r\nHost: test\r\n\r\n"
WEBHOOK = b"POST /webhooks/provider HTTP/1.1\r\nHost: test\r\n"
SIGN_IN = (
    b"POST /console/sign-in HTTP/1.1\r\nHost: test\r\n"
    b"Content-Type: application/x-www-form-urlencoded\r\n"
)
IMPATIENT = """
from payonce.web import protocol
protocol.CLIENT_TIMEOUT_SECONDS = 1
import payonce.__main__
"""

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ForkedServer(tmp_path_factory.mktemp("limits")) as process:
        process.start()
        yield process


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    program = (sys.executable, "-c", IMPATIENT)
    with ServerProcess(tmp_path_factory.mktemp("timeouts"), program=program) as process:
        process.start()
        yield process


@pytest.fixture
def many_sockets():
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, 8192), most))


class Connection(ExitStack):
    def __init__(self, server, *parts):
        super().__init__()
        address = ("127.0.0.1", server.port)
        self.socket = self.enter_context(socket.create_connection(address, timeout=20))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self.enter_context(self.socket.makefile("rb"))
        for part in parts:
            self.socket.sendall(part)

    def answer(self):
        status = int(self.file.readline().split()[1])
        self.headers = parse_headers(self.file)
        return status, json.loads(self.file.read(int(self.headers["Content-Length"])))

    def problem(self):
        status, body = self.answer()
        assert self.headers["X-Request-Id"].startswith("req_")
        return status, body["code"]


def payment(server, amount, headers="", *, chunked=False):
    body = json.dumps({"amount": amount, "currency": "USD", "customer_id": uuid4().hex})
    framed = f"Content-Length: {len(body)}\r\n\r\n{body}"
    if chunked:
        chunks = (f"{len(part):x}\r\n{part}\r\n" for part in (body[:9], body[9:], ""))
        framed = f"Transfer-Encoding: chunked\r\n\r\n{''.join(chunks)}"
    return (
        f"POST /payments HTTP/1.1\r\nHost: test\r\nIdempotency-Key: {uuid4().hex}\r\n"
        f"Authorization: {server.client.headers['Authorization']}\r\n{headers}{framed}"
    ).encode()


def memory(server, name):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return KIB * int(re.search(rf"{name}:\s*(\d+)", status)[1])


def assert_serves(server):
    assert Shop(server).payment(1000)["state"] == "succeeded"
    with Connection(server, WEBHOOK, b"Content-Length: 500000\r\n\r\n", b" " * 500_000) as hook:
        assert hook.problem() == (401, "signature_missing")


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("packet_bytes", [1, 50, MIB])
def test_requests_that_offer_an_upgrade_are_served_whole_and_in_order(
    server, chunked, packet_bytes
):
    offers = {1100: UPGRADE, 1200: "", 1300: "Connection: upgrade\r\nUpgrade: websocket\r\n"}
    offers[1400] = "Connection: close, upgrade\r\nUpgrade: h2c\r\n"
    sent = b"".join(payment(server, *offer, chunked=chunked) for offer in offers.items())
    packets = (sent[start : start + packet_bytes] for start in range(0, len(sent), packet_bytes))

    with Connection(server, *packets) as connection:
        answers = [connection.answer() for _ in offers]
        assert connection.file.read() == b""

    assert [(status, paid["amount"]) for status, paid in answers] == [(201, n) for n in offers]


def test_a_body_may_follow_an_offer_after_100_continue(server):
    head, body = payment(server, 1500, f"{UPGRADE}Expect: 100-continue\r\n").split(b"\r\n\r\n")
    with Connection(server, head + b"\r\n\r\n") as connection:
        assert connection.file.read(25) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.socket.sendall(body)

        assert connection.answer()[1]["amount"] == 1500


def test_the_sandboxs_server_also_ignores_an_offer(tmp_path):
    body = '{"payment_id": "pay_1", "charge_ids": []}'
    request = f"POST /provider/look-up HTTP/1.1\r\n{UPGRADE}Content-Length: {len(body)}\r\n\r\n"
    with ForkedServer(tmp_path, "sandbox") as sandbox:
        sandbox.start()
        with Connection(sandbox, (request + body).encode()) as connection:
            assert connection.answer() == (200, [])


@pytest.mark.parametrize(
    "unfinished",
    [
        b"GET /health?" + b"a" * MIB,
        b"GET /health HTTP/1.1\r\nCookie: " + b"a" * MIB,
        b"GET /health HTTP/1.1\r\n" + b"a" * MIB,
        b"GET /health HTTP/1.1\r\n" + b"a: b\r\n" * 300,
        WEBHOOK + b"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nTrailer: " + b"a" * 140 * KIB,
    ],
    ids=["url", "value", "name", "count", "trailer"],
)
def test_a_head_over_its_limit_is_refused_before_its_end(server, unfinished):
    with Connection(server) as connection:
        with suppress(ConnectionError):
            connection.socket.sendall(unfinished)

        assert connection.problem() == (431, "headers_too_large")


def test_each_request_on_a_connection_may_have_a_head_of_exactly_the_limit(server):
    def head(size):
        return b"GET /health HTTP/1.1\r\nCookie: ".ljust(size - 4, b"a") + b"\r\n\r\n"

    with Connection(server) as connection:
        for size, status in [(64 * KIB, 200), (64 * KIB, 200), (64 * KIB + 1, 431)]:
            connection.socket.sendall(head(size))

            assert connection.answer()[0] == status


@pytest.mark.parametrize("sent", [b"\0\1\2", b"CONNECT test:80 HTTP/1.1\r\n\r\n"])
def test_what_is_not_a_request_gets_a_problem(server, sent):
    with Connection(server, sent) as connection:
        assert connection.problem() == (400, "invalid_request")


def test_a_refusal_is_never_taken_for_the_answer_to_an_earlier_payment(server):
    with Connection(server, payment(server, 1005) + b"\0") as connection:
        assert connection.file.read() == b""


def test_pipelining_is_served_up_to_its_limit(server):
    with Connection(server, HEALTH * 100) as connection:
        assert [connection.answer()[0] for _ in range(100)] == [200] * 100
    with Connection(server, HEALTH * 500) as connection, suppress(ConnectionError):
        assert connection.file.read().count(b"HTTP/1.1 200") < 500


@on_linux
@pytest.mark.parametrize(
    ("count", "unfinished"),
    [
        (300, WEBHOOK + b"Content-Length: 1048576\r\n\r\n" + b" " * (MIB - 1)),
        (2500, SIGN_IN + b"Content-Length: 65000\r\n\r\n" + b"a" * 64_999),
        (2500, WEBHOOK + b"Cookie: " + b"a" * 64_000),
        (4500, b""),
    ],
    ids=["webhooks", "sign-ins", "heads", "silence"],
)
def test_stalled_clients_hold_bounded_memory_and_keep_nobody_out(
    tmp_path, many_sockets, count, unfinished
):
    with ServerProcess(tmp_path) as server, ExitStack() as stack:
        server.start()
        before = memory(server, "VmRSS")
        stalled = [stack.enter_context(Connection(server, unfinished)) for _ in range(count)]

        assert_serves(server)
        # What any of the first three sends is over 150 MiB.
        assert memory(server, "VmHWM") - before < 100 * MIB
        if unfinished:
            assert stalled[0].problem() == (408, "request_timeout")
        assert stalled[0].file.read() == b""
        assert "Traceback" not in server.output


def test_one_large_body_may_displace_a_crowd_of_small_stalled_requests(tmp_path, many_sockets):
    large = WEBHOOK + b"Content-Length: 1048576\r\n\r\n" + b" " * (MIB - 1)
    with ForkedServer(tmp_path) as server, ExitStack() as stack:
        server.start()
        small = [stack.enter_context(Connection(server, b"GET /hea")) for _ in range(1500)]
        assert_serves(server)
        for _ in range(40):
            stack.enter_context(Connection(server, large))

        assert {each.problem() for each in small} == {(408, "request_timeout")}
        assert_serves(server)
        assert "Traceback" not in server.output


@pytest.mark.parametrize(
    "unfinished",
    [
        b"GET /hea",
        WEBHOOK + b"Content-Length: 9\r\n\r\n{",
        SIGN_IN + b"Transfer-Encoding: chunked\r\n\r\n5\r\nkey",
    ],
)
def test_a_request_that_stalls_times_out(impatient, unfinished):
    with Connection(impatient, unfinished) as connection:
        assert connection.problem() == (408, "request_timeout")
        assert connection.file.read() == b""


def test_a_trickle_does_not_put_off_the_deadline(impatient):
    with Connection(impatient, WEBHOOK + b"Content-Length: 100\r\n\r\n") as connection:
        while not select.select([connection.socket], [], [], 0.3)[0]:
            connection.socket.sendall(b" ")

        assert connection.problem() == (408, "request_timeout")


def test_a_body_that_keeps_coming_may_outlast_the_timeout(impatient):
    with Connection(impatient, WEBHOOK + b"Content-Length: %d\r\n\r\n" % MIB) as connection:
        for _ in range(16):
            assert not select.select([connection.socket], [], [], 0.1)[0]
            connection.socket.sendall(b" " * 64 * KIB)

        assert connection.problem() == (401, "signature_missing")


def test_a_slow_answer_is_not_blamed_on_the_client(impatient):
    with Connection(impatient, payment(impatient, 1005) + HEALTH) as connection:
        assert [connection.answer()[0] for _ in range(2)] == [201, 200]


def test_a_connection_that_sends_no_request_is_closed(impatient):
    with Connection(impatient) as silent, Connection(impatient, HEALTH) as used:
        used.answer()
        used.socket.sendall(b"\r\n")

        assert (silent.file.read(), used.file.read()) == (b"", b"")


@on_linux
def test_a_client_that_stops_reading_is_cut_off(impatient):
    request = b"GET /schema/openapi.json HTTP/1.1\r\nHost: test\r\n\r\n"
    with Connection(impatient, request * 100) as connection:
        ends = f":{impatient.port:04X} 0100007F:{connection.socket.getsockname()[1]:04X} 01 "

        assert wait_until(lambda: ends not in Path("/proc/net/tcp").read_text())
    assert "Traceback" not in impatient.output
