"""`payonce_server`, as an application's tests use it."""

import asyncio
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest

from payonce.client import Client, OutcomeUnknown, verify_event
from tests.support.accounts import config_with

ORDER = {"amount": 2500, "currency": "USD", "customer_id": "ada"}
PLAN = ORDER | {"interval": "month", "payment_method": "pm_sandbox_normal"}


@pytest.fixture
def receiver(payonce_server):
    """It verifies each delivery as an application does, by the real time."""
    state = SimpleNamespace(events=[], handle=lambda event: 200)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            state.events.append(event := verify_event(body, self.headers, endpoint.secret))
            self.send_response(state.handle(event))
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            endpoint = payonce_server.client.endpoints.create(url=url)
            yield state
        finally:
            server.shutdown()


def pay_with_retries(server, new_key):
    """An application with a retry loop of its own."""
    headers = {"Authorization": f"Bearer {server.api_key}"}
    with httpx.Client(base_url=server.url, headers=headers, trust_env=False, verify=False) as api:
        for attempt in range(3):
            try:
                return api.post(
                    "/payments", json=ORDER, headers={"Idempotency-Key": new_key(attempt)}
                )
            except httpx.TransportError:
                continue
    raise AssertionError("no attempt was answered")


def test_an_application_that_retries_under_a_new_key_is_caught(payonce_server):
    payonce_server.lose_reply()

    pay_with_retries(payonce_server, lambda attempt: f"try-{attempt}")

    with pytest.raises(AssertionError, match="Nothing tells these 2 charges apart") as failure:
        payonce_server.assert_no_double_charge()
    for payment in payonce_server.client.payments.list():
        assert f"{payment.id}: 25.00 USD from 'ada'" in str(failure.value)


def test_one_that_retries_under_the_same_key_passes(payonce_server):
    payonce_server.lose_reply("/payments", times=2)

    answer = pay_with_retries(payonce_server, lambda attempt: "order-1")

    assert answer.headers["idempotent-replayed"] == "true"
    payonce_server.assert_no_double_charge()


def test_a_lost_reply_took_effect_and_only_its_route_loses_one(payonce_server):
    payonce_server.lose_reply("/payments/*/refund")
    with Client(payonce_server.url, payonce_server.api_key, retry_for=0) as client:
        payment = client.payments.create(**ORDER)
        with pytest.raises(AssertionError, match="has not shown what a lost reply does"):
            payonce_server.assert_no_double_charge()

        with pytest.raises(OutcomeUnknown):
            client.payments.refund(payment.id)

        assert client.payments.get(payment.id).amount_refunded == 2500


def test_a_handler_that_charges_on_every_delivery_is_caught(payonce_server, receiver):
    client = payonce_server.client

    def charge_for_shipping(event):
        if event.type == "payment.succeeded" and event.data.amount == 2500:
            client.payments.create(**ORDER | {"amount": 500}, metadata={"order_id": "ship-1"})
        return 200

    receiver.handle = charge_for_shipping
    payonce_server.repeat_deliveries(3)
    client.payments.create(**ORDER)

    with pytest.raises(AssertionError, match="The order 'ship-1' was charged 3 times"):
        payonce_server.assert_no_double_charge()


def test_reordered_events_arrive_newest_first_and_a_refused_one_is_retried(
    payonce_server, receiver
):
    receiver.handle = lambda event: 500 if len(receiver.events) == 1 else 200
    payonce_server.reorder_deliveries()
    payonce_server.client.subscriptions.create(**PLAN)
    signup = [event.id for event in payonce_server.client.events.list()]

    payonce_server.advance(days=50)

    renewal = [each.id for each in payonce_server.client.events.list() if each.id not in signup]
    assert len(renewal) > 1
    assert [event.id for event in receiver.events] == [*signup, signup[0], *renewal]


def pay(**fields):
    return lambda server: server.client.payments.create(**ORDER | fields)


def subscribe(**fields):
    return lambda server: server.client.subscriptions.create(**PLAN | fields)


def cancel(server):
    (subscription,) = server.client.subscriptions.list()
    server.client.subscriptions.cancel(subscription.id, when="now")


def wait(server):
    server.advance(days=35)


DOUBLE = {
    "a hold beside a charge": [pay(capture="manual"), pay()],
    "one still pending": [pay(), pay(payment_method="pm_sandbox_pending")],
    "only one has a reference": [pay(reference="a"), pay()],
    "a reference for each attempt": [
        pay(reference=f"7-{attempt}", metadata={"order_id": "7"}) for attempt in (1, 2)
    ],
    "two signups": [subscribe(), subscribe()],
}
SINGLE = {
    "other references": [pay(reference="a"), pay(reference="b")],
    "other customers, amounts or goods": [
        *(pay(description="tea"), pay(description="coffee")),
        *(pay(customer_id="bob"), pay(amount=100)),
    ],
    "a decline first": [pay(payment_method="pm_sandbox_decline"), pay()],
    "two plans, renewed": [subscribe(reference="a"), subscribe(reference="b"), wait, pay()],
    "a signup after canceling": [subscribe(), cancel, subscribe()],
}


@pytest.mark.parametrize("steps", DOUBLE.values(), ids=DOUBLE)
def test_these_are_double_charges(payonce_server, steps):
    for step in steps:
        step(payonce_server)

    with pytest.raises(AssertionError, match=r"2 (charges|times)"):
        payonce_server.assert_no_double_charge()


@pytest.mark.parametrize("steps", SINGLE.values(), ids=SINGLE)
def test_these_are_not(payonce_server, steps):
    for step in steps:
        step(payonce_server)

    payonce_server.assert_no_double_charge()


def test_charges_at_all_accounts_are_counted_and_a_failover_is_one(
    request, payonce_settings, tmp_path
):
    payonce_settings["PAYONCE_CONFIG"] = config_with(tmp_path, backup={})
    server = request.getfixturevalue("payonce_server")
    backup = {"provider_account": "backup", "payment_method": "pm_sandbox_normal"}
    moved = server.client.payments.create(
        **ORDER, payment_method="pm_sandbox_down", fallbacks=[backup]
    )

    server.assert_no_double_charge()
    assert server.client.payments.get(moved.id).provider_account == "backup"

    server.client.payments.create(**ORDER)
    with pytest.raises(AssertionError, match="2 charges"):
        server.assert_no_double_charge()


def test_a_test_may_say_what_an_order_is(payonce_server):
    for cart in ("a", "b"):
        payonce_server.client.payments.create(**ORDER, metadata={"cart": cart, "day": "monday"})

    payonce_server.assert_no_double_charge(lambda payment: payment.metadata["cart"])
    with pytest.raises(AssertionError, match="'monday' was charged 2 times"):
        payonce_server.assert_no_double_charge(lambda payment: payment.metadata["day"])


@pytest.mark.parametrize("turn", [1, 2])
def test_nothing_is_left_from_an_earlier_test(payonce_server, turn):
    assert list(payonce_server.client.payments.list()) == []
    assert payonce_server.advance() - datetime.now(UTC) < timedelta(minutes=1)
    assert not payonce_server.client.payments.create(
        **ORDER, idempotency_key="k"
    ).last_response.replayed

    payonce_server.advance(days=turn)
    payonce_server.lose_reply(times=100)


def test_it_works_inside_an_event_loop(payonce_server):
    async def work():
        async with payonce_server.async_client() as client:
            subscription = await client.subscriptions.create(**PLAN, trial_days=7)
            payonce_server.advance(days=6)
            assert (await client.subscriptions.get(subscription.id)).state == "pending"
            await asyncio.to_thread(payonce_server.advance, days=1)
            assert (await client.subscriptions.get(subscription.id)).state == "active"

    asyncio.run(work())


@pytest.mark.parametrize("payonce_settings", [{"PAYONCE_RISK_AMOUNT_LIMITS": "USD=10.00"}])
def test_a_test_may_give_settings(payonce_server):
    assert payonce_server.client.payments.create(**ORDER).state == "failed"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"PAYONCE_DATABASE_URL": "sqlite:///mine.db"}, "PAYONCE_DATABASE_URL cannot be set"),
        ({"PAYONCE_TIME_ZONE": "Mars"}, "not a time zone"),
        (
            {
                "PAYONCE_PROVIDER": "stripe",
                "PAYONCE_STRIPE_API_KEY": "sk_test_1",
                "PAYONCE_STRIPE_API_BASE": "http://127.0.0.1:9",
                "PAYONCE_WEBHOOK_SECRET": "whsec_1",
            },
            "Every account must be a sandbox",
        ),
    ],
)
def test_settings_that_it_cannot_have_are_refused(request, payonce_settings, settings, words):
    payonce_settings.update(settings)

    with pytest.raises(ValueError, match=words):
        request.getfixturevalue("payonce_server")


def test_bad_arguments_are_refused(payonce_server):
    link = payonce_server.client.payment_links.create(**ORDER)

    with pytest.raises(ValueError, match="cannot go back"):
        payonce_server.advance(seconds=-0.5)
    with pytest.raises(ValueError, match="whole number"):
        payonce_server.repeat_deliveries(0)
    with pytest.raises(ValueError, match="like /payments"):
        payonce_server.lose_reply(f"{payonce_server.url}/payments")
    with pytest.raises(ValueError, match="no payment link"):
        payonce_server.pay_link(f"{payonce_server.url}/pay/nothing")
    with pytest.raises(ValueError, match="declines"):
        payonce_server.pay_link(link.url, "declines")
    assert payonce_server.pay_link(link.url).state == "completed"
