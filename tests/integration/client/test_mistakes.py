"""An outage, a gateway or a slip of the caller's gives an answer that cannot be misread."""

import math
from base64 import b64encode
from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook

from payonce.client import Client, InvalidDelivery, NoAnswer, StillPending, errors, verify_event
from tests.support.front import instead, lost_reply, lost_request, passed, problem
from tests.support.receivers import StubNetwork

SECRET = f"whsec_{b64encode(bytes(32)).decode()}"


@pytest.fixture
def pending(world):
    return world.pay(amount=1006)["id"]


def test_wait_outlasts_an_outage_that_is_longer_than_the_retries(connect, front, pending):
    front.faults += [passed, *[lost_request] * 8, problem(503, "unavailable")]

    assert connect(retry_for=1).payments.wait(pending).state == "succeeded"


def test_wait_ends_at_its_timeout_in_an_outage_and_says_still_pending(
    client, front, pending, pauses
):
    front.faults += [passed, *[problem(503, "unavailable")] * 100]

    with pytest.raises(StillPending) as raised:
        client.payments.wait(pending, timeout=3)

    assert raised.value.latest.state == "processing"
    assert isinstance(raised.value.__cause__, errors.Unavailable)
    assert sum(pauses) == pytest.approx(3)


def test_wait_ends_at_its_timeout_if_it_never_reaches_the_server(blocking, front, pending, pauses):
    front.faults += [lost_request] * 100

    with pytest.raises(NoAnswer):
        blocking.payments.wait(pending, timeout=3)

    assert sum(pauses) == pytest.approx(3)


def test_wait_honours_retry_after_and_stops_at_a_refusal(blocking, front, pending, pauses):
    busy = problem(429, "rate_limited", retry_after=7)
    front.faults += [passed, busy, problem(401, "unauthorized")]

    with pytest.raises(errors.Unauthorized):
        blocking.payments.wait(pending)

    assert pauses[-1] >= 7


def test_a_delete_whose_reply_is_lost_succeeds(blocking, front, world, monkeypatch):
    StubNetwork(monkeypatch)
    endpoint_id = world.post("/endpoints", {"url": "https://shop.example/hook"}).json()["id"]
    front.faults.append(lost_reply)

    assert blocking.endpoints.delete(endpoint_id).state == "deleted"

    assert len(front.seen) == 2
    with pytest.raises(errors.NotFound):
        blocking.endpoints.get(endpoint_id)


@pytest.mark.parametrize(
    "page", [{"html": "<p>Sign in"}, {"json": {"status": "ok"}}, {"content": b"\xff"}]
)
def test_a_gateways_page_is_not_taken_for_an_export(client, front, page):
    front.faults.append(instead(200, **page))

    assert client.books.export_csv().startswith('"date"')


@pytest.mark.parametrize(("method", "path"), [("post", "/payments"), ("GET", "/payments?limit=1")])
def test_a_request_that_would_be_garbled_is_not_sent(blocking, front, method, path):
    with pytest.raises(ValueError, match=r"`method`|`path`"):
        blocking.request(method, path)

    assert not front.seen


@pytest.mark.parametrize(
    "option", [{"timeout": math.inf}, {"proxy": "127.0.0.1:3128"}, {"proxy": "socks5://127.0.0.1"}]
)
def test_an_option_that_cannot_work_is_refused_at_once(option):
    with pytest.raises(ValueError, match=f"`{next(iter(option))}`"):
        Client("http://127.0.0.1:3000", "key", **option)


def signed(body):
    now = datetime.now(UTC)
    return {
        "webhook-id": "evt_1",
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(SECRET).sign("evt_1", now, body),
    }


@pytest.mark.parametrize("name", ["webhook-id", "webhook-timestamp", "webhook-signature"])
def test_a_header_that_is_not_text_is_an_invalid_delivery(name):
    with pytest.raises(InvalidDelivery):
        verify_event("{}", signed("{}") | {name: "v1,\udcff"}, SECRET)


@pytest.mark.parametrize("body", ["{}", "[]", "no JSON"])
def test_a_signed_body_that_is_no_event_is_an_invalid_delivery(body):
    with pytest.raises(InvalidDelivery):
        verify_event(body, signed(body), SECRET)


@pytest.mark.parametrize("secret", ["whsec_", SECRET.encode(), [SECRET, None]])
def test_an_unusable_secret_is_the_callers_error(secret):
    with pytest.raises(ValueError, match="`secret`"):
        verify_event("{}", signed("{}"), secret)
