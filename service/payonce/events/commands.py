"""What a merchant asks of the outbox."""

import secrets
from base64 import b64encode
from contextlib import suppress
from functools import partial

from payonce.clock import to_datetime
from payonce.codec import encode
from payonce.db.port import Conflict
from payonce.errors import Problem, found, invalid_request
from payonce.events import deliveries, endpoints
from payonce.events.deliveries import Delivery, DeliveryView
from payonce.events.endpoints import RegisteredEndpoint
from payonce.events.guard import AddressGuard, NotAllowed
from payonce.kernel.execute import ConflictRetry, Kernel
from payonce.kernel.idempotency import Caller, Reply, binding_key, earlier_reply

MAX_ENDPOINTS = 16
SECRET_BYTES = 32


async def register_endpoint(
    kernel: Kernel,
    guard: AddressGuard,
    caller: Caller,
    url: str,
    description: str | None,
    event_types: list[str] | None,
) -> Reply:
    if earlier := await earlier_reply(kernel, caller, partial(_show, kernel, caller)):
        return earlier
    try:
        await guard.check(url)
    except NotAllowed as reason:
        raise invalid_request(f"Events cannot be sent to this `url`: {reason}.") from None
    now, secret = kernel.clock(), f"whsec_{b64encode(secrets.token_bytes(SECRET_BYTES)).decode()}"
    endpoint = RegisteredEndpoint(
        kernel.new_id("ep"),
        url,
        description,
        event_types,
        "enabled",
        None,
        to_datetime(now),
        secret,
    )
    reply = Reply(201, encode(endpoint))
    database, merchant_id = kernel.database, caller.merchant.id
    retry = ConflictRetry()
    while True:
        await retry.wait()
        slot = await _free_slot(kernel, merchant_id)
        insert = endpoints.registering(
            merchant_id, endpoint, slot, await database.horizon(merchant_id)
        )
        with suppress(Conflict):
            # The key is committed with the endpoint, so no crash or retry can register it twice.
            await database.write([insert, *binding_key(caller, endpoint.id, reply, now)])
            return reply
        if earlier := await earlier_reply(kernel, caller, partial(_show, kernel, caller)):
            return earlier


async def _free_slot(kernel: Kernel, merchant_id: str) -> int:
    free = set(range(MAX_ENDPOINTS)) - await endpoints.taken_slots(kernel.database, merchant_id)
    if not free:
        detail = f"A merchant may have {MAX_ENDPOINTS} endpoints. Delete one first."
        raise Problem(409, "too_many_endpoints", detail)
    return min(free)


async def _show(kernel: Kernel, caller: Caller, endpoint_id: str) -> bytes:
    """Once the stored reply is pruned. The secret is not shown again."""
    endpoint = await endpoints.find_endpoint(
        kernel.database, caller.merchant.id, endpoint_id, even_deleted=True
    )
    return encode(found(endpoint, "endpoint"))


async def load_delivery(kernel: Kernel, merchant_id: str, delivery_id: str) -> DeliveryView:
    delivery = await deliveries.find_delivery(kernel.database, merchant_id, delivery_id)
    return found(delivery, "delivery")


async def resend(kernel: Kernel, merchant_id: str, delivery_id: str) -> DeliveryView:
    old = await load_delivery(kernel, merchant_id, delivery_id)
    if await endpoints.find_endpoint(kernel.database, merchant_id, old.endpoint_id) is None:
        raise Problem(409, "endpoint_deleted", "This delivery's endpoint has been deleted.")
    now = kernel.clock()
    new = Delivery(kernel.new_id("dlv"), now, old.event_id)
    await kernel.database.write([deliveries.queueing(merchant_id, old.endpoint_id, [new], now)])
    return await load_delivery(kernel, merchant_id, new.id)
