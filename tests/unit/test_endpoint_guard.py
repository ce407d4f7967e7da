"""Where events may go. The network is a stub, so even a broken guard would reach nothing."""

import asyncio
import socket
import threading
from contextlib import closing

import pytest

from payonce.engine.outbox.courier import Courier
from payonce.engine.outbox.guard import NotAllowed
from payonce.engine.outbox.network import Network
from payonce.engine.outbox.pool import LIFETIME_SECONDS
from payonce.errors import CannotRun
from payonce.settings import load_settings
from payonce.store.deliveries import Result
from tests.support.receivers import PUBLIC, StubNetwork, answering
from tests.support.virtual_time import VirtualLoop

URL = "https://shop.example/hook"
NOT_PUBLIC = [
    *("0.0.0.0", "127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.0.1", "169.254.1.1"),
    *("100.64.0.1", "192.0.0.100", "198.18.0.1", "224.0.0.1", "240.0.0.1", "255.255.255.255"),
    *("::", "::1", "fe80::1%eth0", "fc00::1", "fec0::1", "ff0e::1", "2001:db8::1", "::10.0.0.1"),
    *("::ffff:10.0.0.1", "::ffff:0:10.0.0.1", "64:ff9b::10.0.0.1", "64:ff9b:1::1"),
    *("2002:a00:1::", "2001:0:a00:1::"),
]


@pytest.fixture
def network():
    return StubNetwork()


@pytest.fixture
def run():
    with closing(VirtualLoop()) as loop:
        yield loop.run_until_complete


def allowing(hosts):
    return load_settings({"PAYONCE_ENDPOINT_ALLOWED_HOSTS": hosts}).endpoint_allowed_hosts


@pytest.mark.parametrize("address", NOT_PUBLIC)
def test_one_address_that_is_not_public_stops_registration_and_sending(run, network, address):
    courier = Courier(network=network)
    run(courier.check(URL))
    network.names["shop.example"] = [PUBLIC, address]

    assert run(courier.post(URL, {}, b"{}")) == Result(None, "not_allowed")
    with pytest.raises(NotAllowed):
        run(courier.check(URL))
    assert network.dialled == []


@pytest.mark.parametrize(
    "url",
    [
        *("http://shop.example", "ftp://shop.example", "shop.example", "https://", "https://[::1"),
        *("https://me:pw@shop.example", "https://me@shop.example", "https://shop..example"),
        *("https://shop.example:0", "https://shop.example:65536", "https://shop.example:x"),
        *("http://localhost:8001", "http://localhost.shop.example:8000", "https://gone.example"),
    ],
)
def test_urls_that_are_refused(run, network, url):
    network.names["gone.example"] = []

    with pytest.raises(NotAllowed):
        run(Courier(allowing("localhost:8000"), network).check(url))


@pytest.mark.parametrize("address", [PUBLIC, "2606:2800::1", f"64:ff9b::{PUBLIC}"])
def test_the_address_that_was_checked_is_dialled_under_the_urls_name(run, network, address):
    network.names["xn--bcher-kva.example"] = ["93.184.216.35", address]
    network.unreachable = {"93.184.216.35"}
    result = run(Courier(network=network).post("https://Bücher.example:8443/a?b=c", {}, b"{}"))
    (request,) = network.received

    assert result == Result(200, None)
    assert network.looked_up == [request.server_name] == ["xn--bcher-kva.example"]
    assert network.dialled[-1] == (address, 8443)
    assert (request.headers["Host"], request.target) == ("xn--bcher-kva.example:8443", "/a?b=c")


@pytest.mark.parametrize(
    "url", ["http://LOCALHOST:8000", "http://[::1]:9", "https://shop.internal"]
)
def test_an_allowed_host_may_be_http_or_private(run, network, url):
    network.names.default_factory = lambda: ["127.0.0.1"]
    courier = Courier(allowing("localhost:8000, [::1], Shop.Internal:443"), network)
    run(courier.check(url))

    assert run(courier.post(url, {}, b"{}")) == Result(200, None)


@pytest.mark.parametrize("hosts", ["*", "*.internal", "http://localhost", "10.0.0.0/8", "a:70000"])
def test_a_setting_that_could_never_match_is_refused(hosts):
    with pytest.raises(CannotRun, match="PAYONCE_ENDPOINT_ALLOWED_HOSTS"):
        allowing(hosts)


def test_a_busy_endpoints_name_is_checked_again_when_its_connection_grows_old(run, network):
    courier, results = Courier(network=network), []
    run(courier.post(URL, {}, b"{}"))
    network.names["shop.example"] = ["10.0.0.1"]
    for _ in range(LIFETIME_SECONDS + 2):
        run(asyncio.sleep(1))
        results.append(run(courier.post(URL, {}, b"{}")))

    assert (results[0], results[-1]) == (Result(200, None), Result(None, "not_allowed"))
    assert network.dialled == [(PUBLIC, 443)]


def test_a_redirect_is_a_failure(run, network):
    network.answers["/hook"] = answering(307, "Location: https://other.example/")

    assert run(Courier(network=network).post(URL, {}, b"{}")) == Result(307, "bad_status")
    assert len(network.dialled) == 1


def test_a_look_up_that_hangs_holds_one_thread_and_none_of_the_loops(monkeypatch):
    release, asked = threading.Event(), []

    def getaddrinfo(host, *arguments, **options):
        asked.append((host, threading.current_thread().name.partition("_")[0]))
        if host == "slow.example":
            release.wait(60)
            raise socket.gaierror
        return [(0, 0, 0, "", (PUBLIC, 0))]

    async def scenario(network):
        slow = [asyncio.create_task(network.resolve("slow.example")) for _ in range(100)]
        await asyncio.sleep(0)
        quick = await network.resolve("quick.example")
        release.set()
        return quick, await asyncio.gather(*slow)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    with closing(Network()) as network:
        assert asyncio.run(scenario(network)) == ([PUBLIC], [[]] * 100)
    assert sorted(asked) == [("quick.example", "resolver"), ("slow.example", "resolver")]
