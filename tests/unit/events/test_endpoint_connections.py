"""What endpoints answer, and when a connection is used again. The network is a stub."""

import asyncio
from contextlib import closing

import pytest

from payonce.events.deliveries import Result
from payonce.events.guard import AddressGuard
from payonce.events.sender import IDLE_SECONDS
from tests.support.receivers import PUBLIC, StubNetwork, answering, sending_on
from tests.support.virtual_time import VirtualLoop

URL = "https://shop.example/hook"
ATTEMPT_SECONDS = 10
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.fixture
def network(monkeypatch):
    return StubNetwork(monkeypatch)


@pytest.fixture
def loop():
    with closing(VirtualLoop()) as loop:
        yield loop
        loop.run_until_complete(asyncio.sleep(ATTEMPT_SECONDS))  # for the stub to end its replies


@pytest.fixture
def post(loop, network, monkeypatch):
    monkeypatch.setattr("aiohttp.connector.monotonic", loop.time)
    with sending_on(loop, AddressGuard()) as send:
        yield lambda url=URL: send(url)


def sending(*parts):
    async def answer():
        for part in parts:
            yield part
            await asyncio.sleep(0.01)

    return answer


@pytest.mark.parametrize(
    ("parts", "status", "is_used_again"),
    [
        ([OK], 200, True),
        ([bytes([byte]) for byte in OK], 200, True),
        ([b"HTTP/1.1 204 No Content\r\n\r\n"], 204, True),
        ([b"HTTP/1.1 500 Oops\r\nContent-Length: 2\r\n\r\n", b"no"], 500, True),
        ([CHUNKED, b"2\r\nok\r\n", b"0\r\n\r\n"], 200, True),
        ([b"HTTP/1.1 100 Continue\r\n\r\n", OK], 200, True),
        ([b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n"], 200, False),
        ([b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"], 200, False),
        ([b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort"], 200, False),
        ([b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort", b""], 200, False),
        ([b"HTTP/1.1 200 OK\nContent-Length: 0\n\n"], 200, True),
        ([b"HTTP/1.1 204 No Content\r\n\r\nstray"], 204, False),
        ([CHUNKED + b"not a chunk\r\n"], 200, False),
        ([CHUNKED, b"not a chunk\r\n"], 200, False),
        ([b"HTTP/1.1 500 Oops\r\nContent-Length: 0\r\n\r\n" + OK], 500, False),
        ([b"HTTP/1.1 500 Oops\r\nContent-Length: 0\r\n\r\n", OK], 500, False),
        ([b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n"], 101, False),
        ([b"220 mail.example ESMTP\r\n"], None, False),
    ],
)
def test_a_connection_is_used_again_only_after_one_whole_answer(
    loop, network, post, parts, status, is_used_again
):
    network.answers["/hook"] = sending(*parts)
    assert post().status == status
    loop.run_until_complete(asyncio.sleep(0.1))
    network.answers["/hook"] = answering(202)

    assert post() == Result(202, None)
    assert len(network.dialled) == (1 if is_used_again else 2)
    assert len(network.open) == 1


def test_a_connection_that_the_server_drops_as_it_is_used_again_costs_no_attempt(network, post):
    replies = iter([OK, b"", OK, b"", b""])
    network.answers["/hook"] = lambda: sending(next(replies))()

    assert [post().error for _ in range(3)] == [None, None, "connection_failed"]
    assert len(network.dialled) == 3


def test_an_answer_that_comes_too_late_is_not_taken_for_the_next(network, post):
    network.answers["/hook"] = answering(200, after=ATTEMPT_SECONDS + 1)
    assert post() == Result(None, "timeout")
    network.answers["/hook"] = answering(500, after=2)

    assert post() == Result(500, "bad_status")


def test_hosts_share_no_connection_and_idle_ones_are_closed(loop, network, post):
    post()
    post("https://other.example/hook")
    assert [request.server_name for request in network.received] == network.looked_up
    assert len(network.open) == 2

    loop.run_until_complete(asyncio.sleep(2 * IDLE_SECONDS))
    assert not network.open


@pytest.mark.parametrize(
    ("first", "rest", "pause", "expected"),
    [
        (b"HTTP/1.1 200 OK\r\n\r\n", b"x" * 60_000, 0, Result(200, None)),
        (CHUNKED, b"8000\r\n%b\r\n" % (b"x" * 0x8000), 0, Result(200, None)),
        (CHUNKED, b"1\r\nx\r\n", 1, Result(200, None)),
        (b"HTTP/1.1 200 OK\r\nX: ", b"x" * 60_000, 0, Result(None, "connection_failed")),
        (CONTINUE, CONTINUE * 2000, 0, Result(None, "connection_failed")),
        (OK, OK * 2000, 0, Result(200, None)),
        (b"HTTP/1.1 200 OK\r\nX: ", b"x", 1, Result(None, "timeout")),
    ],
    ids=[
        "body",
        "chunks",
        "slow chunks",
        "header",
        "interim answers",
        "unrequested answers",
        "trickle",
    ],
)
def test_an_endless_response_is_cut_short(loop, network, post, first, rest, pause, expected):
    reads = []

    async def answer():
        for _ in range(2 * ATTEMPT_SECONDS):
            await asyncio.sleep(pause)
            reads.append(rest if reads else first)
            yield reads[-1]

    network.answers["/hook"] = answer

    assert post() == expected
    loop.run_until_complete(asyncio.sleep(0.01))
    assert not network.open
    assert len(reads) <= ATTEMPT_SECONDS


def test_a_success_counts_however_large_or_undecodable_its_body_is(network, post):
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n"
    for size in (10, 10, 1_000_000):
        network.answers["/hook"] = sending(head % size + b"x" * size)
        assert post() == Result(200, None)

    assert len(network.dialled) == 1
    assert "Accept-Encoding" not in network.received[0].headers


def test_a_cookie_is_not_sent_back(network, post):
    network.answers["/hook"] = answering(200, "Set-Cookie: session=1")
    post()
    post()

    assert "Cookie" not in network.received[1].headers


def test_a_host_without_an_address_and_one_that_refuses_are_told_apart(network, post):
    network.names["gone.example"], network.unreachable = [], {PUBLIC}

    assert post("https://gone.example/").error == "name_not_resolved"
    assert post().error == "connection_failed"
    assert len(network.dialled) == 1
