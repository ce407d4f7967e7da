"""Ordinary use of the clients, against the real service."""

import asyncio
import io
import os
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pytest
import trustme

from payonce.client import AsyncClient, Client, NoAnswer, StillPending, errors, types
from tests.support.front import Front, lost_reply

ORDER = {"amount": 1000, "currency": "USD", "customer_id": "cus_1"}


def test_a_payment_is_taken_and_refunded(client):
    payment = client.payments.create(**ORDER, capture="manual", metadata={"order": "1"})
    captured = client.payments.capture(payment.id, amount=800)
    refund = client.refunds.create(payment_id=payment.id, amount=300, reason="goodwill")

    assert (payment.state, payment.metadata) == ("authorized", {"order": "1"})
    assert payment.created_at.tzinfo is UTC
    assert captured.amount_captured == 800
    assert client.refunds.wait(refund.id).state == "succeeded"
    assert client.payments.get(payment.id).latest_refund.amount == 300
    assert client.ledger.get_balances(payment_id=payment.id).data[0].currency == "USD"


def test_each_call_has_its_own_key_unless_one_is_given(blocking):
    first, second = (blocking.payments.create(**ORDER) for _ in range(2))
    third, again = (blocking.payments.create(**ORDER, idempotency_key="k") for _ in range(2))

    assert len({first.id, second.id, third.id}) == 3
    assert again == third
    assert (third.last_response.replayed, again.last_response.replayed) == (False, True)
    assert third.last_response.request_id != again.last_response.request_id
    assert [each.id for each in blocking.payments.list(idempotency_key="k")] == [third.id]
    for key in ("", "two words", "é", "k" * 256, 17):
        with pytest.raises(ValueError, match="idempotency_key"):
            blocking.payments.create(**ORDER, idempotency_key=key)


def test_a_refusal_is_raised_as_the_class_of_its_code(connect, client, front):
    first = client.payments.create(**ORDER, reference="order-1", idempotency_key="k")

    with pytest.raises(errors.ReferenceInUse) as taken:
        client.payments.create(**ORDER, reference="order-1")
    with pytest.raises(errors.IdempotencyKeyReused):
        client.payments.create(**ORDER, idempotency_key="k")
    with pytest.raises(errors.InvalidRequest, match="amount"):
        client.payments.create(**ORDER | {"amount": 10.5})
    with pytest.raises(errors.Unauthorized):
        connect(key="wrong").payments.get(first.id)

    assert (taken.value.status, taken.value.code) == (409, "reference_in_use")
    assert taken.value.payment_id == first.id
    assert taken.value.request_id
    assert len(front.seen) == 5


def test_wait_returns_once_the_payment_is_not_processing(client, front):
    pending = client.payments.create(**ORDER | {"amount": 1005})

    with pytest.raises(StillPending) as raised:
        client.payments.wait(pending.id, timeout=0)

    assert raised.value.latest.state == "processing"
    assert client.payments.wait(pending.id).state == "succeeded"


def test_a_list_asks_for_each_page_as_it_is_needed(client, front, world):
    made = [world.pay(customer_id="c")["id"] for _ in range(5)]
    world.pay()

    payments = client.payments.list(customer_id="c", limit=2)
    first = next(payments)

    assert len(front.seen) == 1
    assert [first.id, *(payment.id for payment in payments)] == made[::-1]
    assert len(front.seen) == 3


def test_text_and_times_reach_the_server_as_they_were_given(client, world):
    name = "a+b &state=failed#é/%41?"
    payment = client.payments.create(**ORDER | {"customer_id": name})
    world.pay()
    east = payment.created_at.astimezone(timezone(timedelta(hours=5, minutes=30)))

    def found(**filters):
        return [each.id for each in client.payments.list(customer_id=name, **filters)]

    assert found() == found(from_=east) == found(to=east.astimezone(UTC).date()) == [payment.id]
    assert found(to=east) == found(to=date(2020, 1, 1)) == []
    with pytest.raises(errors.InvalidRequest, match="timezone"):
        found(from_=datetime(2027, 1, 1))  # noqa: DTZ001


def test_an_id_cannot_lead_to_another_route(client, front, world):
    real = world.pay()["id"]

    for text in ("", ".", "..", f"{real}/events", "../refunds", None):
        with pytest.raises(ValueError, match="`payment_id` is not an id"):
            client.payments.get(text)
    assert not front.seen
    for text in (f"{real}?", f"{real}#", f"{real} ", f"{real}%2Fevents", "%2e%2e", "é\r\n"):
        with pytest.raises(errors.NotFound):
            client.payments.get(text)


def test_a_field_that_is_left_out_differs_from_none(blocking):
    blocking.products.create(sku="tea", price=1000, currency="USD")
    promotion = blocking.promotions.create(code="SOME", percent_off=Decimal("12.1"))
    lines = [{"sku": "tea", "quantity": 1}]
    order = blocking.orders.create(customer_id="c", lines=lines, promotion_code="SOME")

    assert promotion.percent_off == Decimal("12.1")
    assert blocking.orders.edit(order.id, lines=[{"sku": "tea", "quantity": 2}]).discount == 242
    assert blocking.orders.edit(order.id, promotion_code=None).discount == 0


class Pipe(io.BytesIO):
    def seekable(self):
        return False


def test_a_file_is_sent_whole_on_each_attempt(client, front, world, tmp_path, monkeypatch):
    monkeypatch.setattr("payonce.client.calls.CHUNK_BYTES", 16)
    world.pay()
    content = client.sandbox.get_settlement().encode()
    (path := tmp_path / "settlement.csv").write_bytes(content)
    opened = io.BytesIO(b"skipped" + content)
    opened.seek(len(b"skipped"))

    for file in (content, path, opened, opened, Pipe(content)):
        front.faults.append(lost_reply)
        run = client.reconciliation.create(file, lag_hours=0, idempotency_key="day-1")
        assert isinstance(run, types.ReconciliationRun)
        assert (run.summary["matched"], run.lag_hours) == (1, 0)

    assert {seen.body for seen in front.seen[1:]} == {content}
    for text in (str(path), io.StringIO("id")):
        with pytest.raises(TypeError, match="Path"):
            client.reconciliation.create(text)
    with pytest.raises(FileNotFoundError):
        client.reconciliation.create(tmp_path / "absent.csv")
    with pytest.raises(errors.MalformedSettlement):
        client.reconciliation.create(b"nonsense")


def test_a_prefix_a_proxy_and_a_key_from_a_file_are_accepted(connect, front, world):
    # The front plays the proxy, and the service behind it.
    connect(proxy=front.url.replace("//", "//me:p%40ss@"), key=f"{world.key}\n").health.get()
    with pytest.raises(errors.NotFound):
        connect(f"{front.url}/pay-api/").health.get()

    proxied, prefixed = front.seen
    assert (proxied.target, prefixed.target) == (f"{front.url}/health", "/pay-api/health")
    assert proxied.headers["proxy-authorization"] == "Basic bWU6cEBzcw=="


def test_a_certificate_is_checked_against_the_given_authority(connect, world):
    authority, trusting = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trusting)
    serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(serving)

    with closing(Front(world, serving)) as secure:
        assert connect(secure.url, ssl_context=trusting).health.get().status == "ok"
        with pytest.raises(NoAnswer, match="CERTIFICATE_VERIFY_FAILED"):
            connect(secure.url, retry_for=0).health.get()


def test_a_connection_is_used_again_until_the_client_is_closed(client, front):
    client.health.get()
    client.health.get()
    client.close()
    client.health.get()

    first, second, third = (seen.port for seen in front.seen)
    assert first == second != third


def test_threads_share_a_client(blocking):
    def pay(amount):
        return blocking.payments.create(**ORDER | {"amount": amount}).amount

    amounts = range(100, 2500, 100)
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(pay, amounts)) == list(amounts)


def test_a_forked_process_opens_its_own_connection(front, world, monkeypatch):
    with Client(front.url, world.key) as client:
        client.health.get()
        child = os.getpid() + 1
        monkeypatch.setattr(os, "getpid", lambda: child)
        client.health.get()

    assert len({seen.port for seen in front.seen}) == 2


def test_an_async_client_serves_many_tasks_and_one_loop_after_another(front, world):
    client, amounts = AsyncClient(front.url, world.key), range(100, 1100, 100)

    async def pay():
        async with client:
            calls = (client.payments.create(**ORDER | {"amount": each}) for each in amounts)
            return [payment.amount for payment in await asyncio.gather(*calls)]

    assert asyncio.run(pay()) == asyncio.run(pay()) == list(amounts)
