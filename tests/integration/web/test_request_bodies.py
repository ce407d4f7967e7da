"""A body arrives whole or the request does nothing, on a real server's own HTTP parser."""

import json
import socket
from contextlib import ExitStack
from http.client import HTTPResponse
from uuid import uuid4

import pytest

from payonce.web.admission import MAX_IN_FLIGHT
from tests.support.processes import ForkedServer

PART = b'{"amount":300}'
UPGRADE = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ForkedServer(tmp_path_factory.mktemp("bodies")) as process:
        process.start()
        yield process


def authorize(server):
    body = {"amount": 1000, "currency": "USD", "customer_id": uuid4().hex, "capture": "manual"}
    reply = server.client.post("/payments", json=body, headers={"Idempotency-Key": uuid4().hex})
    return f"/payments/{reply.raise_for_status().json()['id']}"


def begin(server, path, fields, body):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    head = (
        f"POST {path} HTTP/1.1\r\nHost: test\r\nIdempotency-Key: {uuid4().hex}\r\n"
        f"Authorization: {server.client.headers['Authorization']}\r\n{fields}\r\n"
    )
    connection.sendall(head.encode() + body)
    return connection


def post(server, path, fields, body):
    with begin(server, path, fields, body) as connection, HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read())


@pytest.mark.parametrize(
    ("framing", "body"),
    [
        (f"Content-Length: {len(PART)}", PART),
        ("Transfer-Encoding: chunked", b"%x\r\n%b\r\n0\r\n\r\n" % (len(PART), PART)),
    ],
)
def test_an_offer_of_http2_does_not_turn_a_partial_capture_into_a_full_one(server, framing, body):
    path = authorize(server)

    status, payment = post(server, f"{path}/capture", f"{UPGRADE}{framing}\r\n", body)

    assert (status, payment["amount_captured"]) == (200, 300)


def test_an_offer_of_http2_does_no_harm_without_a_body(server):
    fields = f"{UPGRADE}Content-Length: 0\r\n"

    assert post(server, f"{authorize(server)}/capture", fields, b"")[1]["amount_captured"] == 1000


def test_a_length_may_have_any_number_of_leading_zeros(server):
    fields = f"Content-Length: {len(PART):05000}\r\n"

    assert post(server, f"{authorize(server)}/capture", fields, PART)[1]["amount_captured"] == 300


@pytest.mark.parametrize("path", ["/payments", "/reconciliation"])
def test_bodies_that_stall_keep_nobody_else_out(server, path):
    fields = "Content-Length: 100\r\nExpect: 100-continue\r\n"
    with ExitStack() as stalled:
        for _ in range(MAX_IN_FLIGHT):
            connection = stalled.enter_context(begin(server, path, fields, b""))
            assert connection.recv(100).startswith(b"HTTP/1.1 100")

        assert server.client.get(authorize(server)).json()["state"] == "authorized"


def test_a_load_balancer_may_probe_with_head(server):
    reply = server.client.request("HEAD", "/health")

    assert (reply.status_code, reply.content) == (200, b"")
