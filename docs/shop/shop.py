"""A shop that sells a bag of coffee by a payment link, and a coffee club by subscription.

It keeps its orders and members in memory, and takes the customer's word for their name. Yours has
a database and a sign-in. To run it, see ../testing.md.
"""

import os
from collections.abc import Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from html import escape
from typing import Annotated
from uuid import UUID, uuid4

import uvicorn
from litestar import Litestar, MediaType, Request, Response, get, post
from litestar.datastructures import State
from litestar.exceptions import NotFoundException
from litestar.params import FromPath, URLEncodedBody
from litestar.response import Redirect
from msgspec import Meta, Struct

from payonce.client import AsyncClient, InvalidDelivery, OutcomeUnknown, verify_event
from payonce.client.errors import ReferenceInUse
from payonce.client.types import Subscription


@dataclass
class Shop:
    url: str
    payonce: AsyncClient
    webhook_secret: str = ""
    # A test that advances payonce's clock moves this one to match.
    now: Callable[[], datetime] = lambda: datetime.now(UTC)
    customers_by_order: dict[str, str] = field(default_factory=dict)
    shipped: list[str] = field(default_factory=list)
    subscriptions: dict[str, Subscription] = field(default_factory=dict)

    def membership_of(self, customer: str) -> Subscription | None:
        theirs = [each for each in self.subscriptions.values() if each.customer_id == customer]
        return max(theirs, key=lambda each: each.created_at, default=None)


class Purchase(Struct):
    # It is made when the form is drawn, so a double click or a reload sends the same one.
    id: UUID
    customer: Annotated[str, Meta(pattern=r"^[a-z0-9]{1,40}\Z")]


def page(body: str) -> str:
    return f'<!doctype html><html lang="en"><title>Coffee</title><main>{body}</main></html>'


@get("/", media_type=MediaType.HTML)
async def show_shop() -> str:
    return page(f"""
        <h1>Coffee</h1>
        <form method="post" action="/orders">
          <input type="hidden" name="id" value="{uuid4()}">
          <label>Your name <input name="customer" value="ada" pattern="[a-z0-9]+" required></label>
          <button>Buy a bag for $25</button>
          <button formaction="/members">Join the club: 14 days free, then $15 a month</button>
        </form>""")


@post("/orders")
async def buy(data: URLEncodedBody[Purchase], state: State) -> Redirect:
    shop, order_id = state.shop, str(data.id)
    shop.customers_by_order.setdefault(order_id, data.customer)
    link = await shop.payonce.payment_links.create(
        amount=2500,
        currency="USD",
        customer_id=shop.customers_by_order[order_id],
        description="A bag of coffee",
        reference=order_id,
        return_url=f"{shop.url}/orders/{order_id}",
        idempotency_key=order_id,
    )
    return Redirect(link.url, status_code=303)


@get("/orders/{order_id:str}", media_type=MediaType.HTML)
async def show_order(order_id: FromPath[str], state: State) -> str:
    # Anybody can open this address, so arriving here ships nothing.
    if order_id not in state.shop.customers_by_order:
        raise NotFoundException
    if order_id in state.shop.shipped:
        return page("Your coffee is on its way.")
    return page('<meta http-equiv="refresh" content="1">We are waiting for your payment.')


@post("/members")
async def join(data: URLEncodedBody[Purchase], state: State) -> Redirect:
    shop = state.shop
    try:
        subscription = await shop.payonce.subscriptions.create(
            customer_id=data.customer,
            amount=1500,
            currency="USD",
            interval="month",
            trial_days=14,
            # The key covers one form. This covers a second tab.
            reference=f"club:{data.customer}",
            idempotency_key=f"{data.id}:{data.customer}",
        )
        subscription_id = subscription.id
    except ReferenceInUse as refusal:
        subscription_id = refusal.subscription_id
    link = await shop.payonce.payment_links.create(
        subscription_id=subscription_id,
        return_url=f"{shop.url}/members/{data.customer}",
        idempotency_key=f"{data.id}:{subscription_id}",
    )
    return Redirect(link.url, status_code=303)


@get("/members/{customer:str}", media_type=MediaType.HTML)
async def show_member(customer: FromPath[str], state: State) -> str:
    membership = state.shop.membership_of(customer)
    until = membership and membership.access_until_at
    if until is None or until <= state.shop.now():
        return page(f"{escape(customer)} is not a member.")
    return page(f"{escape(customer)} is a member until {until:%d %B %Y}.")


@post("/webhooks", status_code=204)
async def receive_event(request: Request, state: State) -> None:
    """An event may come twice, and after a later one."""
    shop = state.shop
    event = verify_event(await request.body(), request.headers, shop.webhook_secret)
    if event.type == "payment_link.completed":
        order_id = event.data.reference
        if order_id in shop.customers_by_order and order_id not in shop.shipped:
            shop.shipped.append(order_id)
    elif isinstance(event.data, Subscription):
        known = shop.subscriptions.get(event.object_id)
        if known is None or known.version < event.version:
            shop.subscriptions[event.object_id] = event.data


def refuse_forgery(request: Request, error: InvalidDelivery) -> Response[str]:
    return Response("That is not from payonce.", status_code=400)


def ask_to_reload(request: Request, error: OutcomeUnknown) -> Response[str]:
    # A reload sends the same form, and so the same key.
    return Response(page("Please reload this page."), status_code=503, media_type=MediaType.HTML)


def create_app(shop: Shop) -> Litestar:
    @asynccontextmanager
    async def listening(app: Litestar):
        # A real shop registers its endpoint once, and keeps the secret with its settings.
        async with shop.payonce as payonce:
            endpoint = await payonce.endpoints.create(url=f"{shop.url}/webhooks")
            shop.webhook_secret = endpoint.secret
            yield
            await payonce.endpoints.delete(endpoint.id)

    return Litestar(
        [show_shop, buy, show_order, join, show_member, receive_event],
        lifespan=[listening],
        exception_handlers={InvalidDelivery: refuse_forgery, OutcomeUnknown: ask_to_reload},
        state=State({"shop": shop}),
        logging_config=None,
    )


if __name__ == "__main__":
    client = AsyncClient("http://127.0.0.1:3000", os.environ["KEY"])
    uvicorn.run(create_app(Shop("http://127.0.0.1:8000", client)), port=8000)
