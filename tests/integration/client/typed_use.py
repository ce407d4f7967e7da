"""What mypy makes of the client. `make lint` checks this file, and nothing runs it.

Each `type: ignore` is a mistake that mypy must find: an unused one is an error.
"""

from collections.abc import AsyncIterator, Iterator
from typing import assert_type

from payonce.client import AsyncClient, Client, verify_event
from payonce.client.types import Event, Payment, Refund, RefundEvent


def blocking(client: Client) -> None:
    payment = client.payments.create(amount=1, currency="USD", customer_id="c")
    assert_type(client.payments.wait(payment.id), Payment)
    assert_type(client.refunds.list(state="pending"), Iterator[Refund])
    client.orders.create(customer_id="c", lines=[{"sku": "tea", "quantity": 1}])
    client.orders.create(customer_id="c", lines=[{"sku": "tea"}])  # type: ignore[typeddict-item]
    client.payments.create(amount=1, currency="USD")  # type: ignore[call-arg]
    client.payments.capture("id", amount=1.5)  # type: ignore[arg-type]
    print(payment.state == "suceeded")  # type: ignore[comparison-overlap]


async def awaiting(client: AsyncClient) -> None:
    assert_type(await client.payments.get("id"), Payment)
    assert_type(client.events.follow(), AsyncIterator[Event])
    client.payments.get("id")  # type: ignore[unused-coroutine]


def receive(body: bytes, headers: dict[str, str]) -> None:
    event = verify_event(body, headers, "secret")
    if isinstance(event, RefundEvent):
        assert_type(event.data, Refund)
    if event.type == "payment.succeeded":
        print(event.data.amount_captured)
        print(event.data.sku)  # type: ignore[attr-defined]
