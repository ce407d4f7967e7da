"""Where events may go. The network is a stub, so even a broken guard would reach nothing."""

import asyncio
import socket
import threading
from contextlib import ExitStack, closing

import pytest

from payonce.errors import CannotRun
from payonce.events.deliveries import Result
from payonce.events.guard import AddressGuard, NotAllowed
from payonce.events.sender import LIFETIME_SECONDS
from payonce.settings import load_settings
from tests.support.receivers import PUBLIC, StubNetwork, answering, sending_on
from tests.support.virtual_time import VirtualLoop

URL = "https://shop.example/hook"
PROXY = "http://proxy.internal:3128"
direct_and_proxied = pytest.mark.parametrize("proxy_url", [None, PROXY])
NOT_PUBLIC = [
    *("0.0.0.0", "127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.0.1", "169.254.1.1"),
    *("100.64.0.1", "192.0.0.100", "198.18.0.1", "224.0.0.1", "240.0.0.1", "255.255.255.255"),
    *("::", "::1", "fe80::1%eth0", "fc00::1", "fec0::1", "ff0e::1", "2001:db8::1", "::10.0.0.1"),
    *("::ffff:10.0.0.1", "::ffff:0:10.0.0.1", "64:ff9b::10.0.0.1", "64:ff9b:1::1"),
    *("2002:a00:1::", "2001:0:a00:1::"),
]


@pytest.fixture
def network(monkeypatch):
    return StubNetwork(monkeypatch)


@pytest.fixture
def loop():
    with closing(VirtualLoop()) as loop:
        yield loop


@pytest.fixture
def guarded(loop, network):
    """Gives a check of a URL as at registration, and an attempt to send to it."""

    def make(allowed_hosts="", proxy_url=None):
        guard = AddressGuard(allowing(allowed_hosts), proxy_url)
        send = stack.enter_context(sending_on(loop, guard))
        return lambda url: loop.run_until_complete(guard.check(url)), send

    with ExitStack() as stack:
        yield make


def allowing(hosts):
    return load_settings({"PAYONCE_ENDPOINT_ALLOWED_HOSTS": hosts}).endpoint_allowed_hosts


@direct_and_proxied
@pytest.mark.parametrize("address", NOT_PUBLIC)
def test_one_address_that_is_not_public_stops_registration_and_sending(
    guarded, network, address, proxy_url
):
    check, send = guarded(proxy_url=proxy_url)
    check(URL)
    network.names["shop.example"] = [PUBLIC, address]

    assert send(URL) == Result(None, "not_allowed")
    with pytest.raises(NotAllowed):
        check(URL)
    assert network.dialled == []


@direct_and_proxied
@pytest.mark.parametrize(
    "host",
    [
        *(f"[{address}]" if ":" in address else address for address in NOT_PUBLIC),
        *("127.1", "2130706433", "0x7f000001", "0X7F.0.0.1", "0177.0.0.1", "127.0.0.1.", "0"),
        *("127.0.0.01", "10.0x1", "%31%30.0.0.1", "10\u30020\u30020\u30021", "\uff11\uff10.0.0.1"),
        *("[::FFFF:a00:1]", "[0:0:0:0:0:0:0:1]", "[10.0.0.1]", "10.0.0.1\\.shop.example"),
    ],
)
def test_a_private_address_is_refused_however_it_is_spelled(guarded, network, host, proxy_url):
    check, send = guarded(proxy_url=proxy_url)

    assert send(f"https://{host}/") == Result(None, "not_allowed")
    with pytest.raises(NotAllowed):
        check(f"https://{host}/")
    assert network.dialled == []


@pytest.mark.parametrize(
    "host", ["localhost", "db", "db.", "a.localhost", "nas.local", "a.b.internal."]
)
def test_a_local_name_is_not_left_for_a_proxy_to_resolve(guarded, network, host):
    network.names.default_factory = list
    check, send = guarded(proxy_url=PROXY)

    assert send(f"https://{host}/") == Result(None, "not_allowed")
    with pytest.raises(NotAllowed):
        check(f"https://{host}/")
    assert network.dialled == []


def test_a_name_server_that_hangs_does_not_keep_an_attempt_from_the_proxy(loop, guarded, network):
    _, send = guarded(proxy_url="http://10.0.0.9:3128")
    network.answers["shop.example:443"] = answering(502)
    loop.run_in_executor = lambda *look_up: loop.create_future()

    assert send(URL) == Result(None, "connection_failed")
    assert network.dialled == [("10.0.0.9", 3128)]


@pytest.mark.parametrize(
    ("host", "address"), [(PUBLIC, PUBLIC), ("[2606:2800::1]", "2606:2800::1")]
)
def test_a_public_literal_address_is_dialled(guarded, network, host, address):
    check, send = guarded()
    check(f"https://{host}")

    assert send(f"https://{host}") == Result(200, None)
    assert (network.dialled, network.received[0].target) == ([(address, 443)], "/")


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("/a%2Fb%7e?sp=%2Fx%3A&sig=a%2Bb+c%3D",) * 2,
        ("/caf\u00e9 x?a[]=1#top", "/caf%C3%A9%20x?a[]=1"),
    ],
)
def test_a_path_and_query_keep_their_own_escapes(guarded, network, written, sent):
    _, send = guarded()
    send(f"https://shop.example{written}")

    assert network.received[0].target == sent


@pytest.mark.parametrize(
    "url",
    [
        *("http://shop.example", "ftp://shop.example", "shop.example", "https://", "https://[::1"),
        *("https://me:pw@shop.example", "https://me@shop.example", "https://shop..example"),
        *("https://shop.example:0", "https://shop.example:65536", "https://shop.example:x"),
        *("http://localhost:8001", "http://localhost.shop.example:8000", "https://gone.example"),
    ],
)
def test_urls_that_are_refused(guarded, network, url):
    network.names["gone.example"] = []
    check, _ = guarded("localhost:8000")

    with pytest.raises(NotAllowed):
        check(url)


@pytest.mark.parametrize("address", [PUBLIC, "2606:2800::1", f"64:ff9b::{PUBLIC}"])
def test_the_address_that_was_checked_is_dialled_under_the_urls_name(guarded, network, address):
    network.names["xn--bcher-kva.example"] = ["93.184.216.35", address]
    network.unreachable = {"93.184.216.35"}
    _, send = guarded()
    result = send("https://Bücher.example:8443/a?b=c")
    (request,) = network.received

    assert result == Result(200, None)
    assert network.looked_up == [request.server_name] == ["xn--bcher-kva.example"]
    assert network.dialled[-1] == (address, 8443)
    assert (request.headers["Host"], request.target) == ("xn--bcher-kva.example:8443", "/a?b=c")


@pytest.mark.parametrize(
    "url",
    ["http://LOCALHOST:8000", "http://[::1]:9", "http://[fd00:0::1]", "https://shop.internal"],
)
def test_an_allowed_host_may_be_http_or_private(guarded, network, url):
    network.names.default_factory = lambda: ["127.0.0.1"]
    check, send = guarded("localhost:8000, [::1], [fd00:0::1], Shop.Internal:443")
    check(url)

    assert send(url) == Result(200, None)


@pytest.mark.parametrize(
    "hosts", ["*", "*.internal", "http://localhost", "10.0.0.0/8", "a:70000", "[:]"]
)
def test_a_setting_that_could_never_match_is_refused(hosts):
    with pytest.raises(CannotRun, match="PAYONCE_ENDPOINT_ALLOWED_HOSTS"):
        AddressGuard(allowing(hosts))


def test_a_busy_endpoints_name_is_checked_again_when_its_connection_grows_old(
    loop, guarded, network
):
    (_, send), results = guarded(), []
    send(URL)
    network.names["shop.example"] = ["10.0.0.1"]
    for _ in range(LIFETIME_SECONDS + 2):
        loop.run_until_complete(asyncio.sleep(1))
        results.append(send(URL))

    assert (results[0], results[-1]) == (Result(200, None), Result(None, "not_allowed"))
    assert network.dialled == [(PUBLIC, 443)]


def test_a_redirect_is_a_failure(guarded, network):
    network.answers["/hook"] = answering(307, "Location: https://other.example/")
    _, send = guarded()

    assert send(URL) == Result(307, "bad_status")
    assert len(network.dialled) == 1


def test_a_look_up_that_hangs_holds_one_thread_and_none_of_the_loops(monkeypatch):
    release, asked = threading.Event(), []

    def getaddrinfo(host, *arguments, **options):
        asked.append((host, threading.current_thread().name.partition("_")[0]))
        if host == "slow.example":
            release.wait(60)
            raise socket.gaierror
        return [(0, 0, 0, "", (PUBLIC, 0))]

    async def scenario(guard):
        slow = [asyncio.create_task(guard.addresses("slow.example", 443)) for _ in range(100)]
        await asyncio.sleep(0)
        quick = await guard.addresses("quick.example", 443)
        release.set()
        return quick, await asyncio.gather(*slow)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    with closing(AddressGuard()) as guard:
        assert asyncio.run(scenario(guard)) == ([PUBLIC], [[]] * 100)
    assert sorted(asked) == [("quick.example", "resolver"), ("slow.example", "resolver")]
