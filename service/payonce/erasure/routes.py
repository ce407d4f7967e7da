"""The route that erases a customer."""

from typing import Any
from urllib.parse import unquote

from litestar import Response, post
from litestar.params import FromPath
from msgspec.structs import replace

from payonce.codec import encode
from payonce.erasure.erasing import erase_customer
from payonce.erasure.kinds import ErasureView, erasure_view
from payonce.kernel.idempotency import Caller, IdempotencyKey, Reply, run_once
from payonce.web.controller import ApiController, CallerDep, KernelDep, respond
from payonce.web.guards import admin


class ErasureController(ApiController):
    tags = ("Erasure",)

    @post(
        "/customers/{customer_id:str}/erase",
        guards=[admin],
        status_code=200,
        refusals=["customer_not_erasable", "recovery_hold"],
    )
    async def erase_customer(
        self, customer_id: FromPath[str], kernel: KernelDep, caller: CallerDep
    ) -> Response[ErasureView]:
        """Remove a customer's personal data for good, and detach their saved methods."""

        async def work() -> Reply:
            whose = caller.merchant, caller.actor, unquote(customer_id)
            return Reply(200, encode(erasure_view(await erase_customer(kernel, *whose))))

        response: Response[Any] = respond(await run_once(kernel, _with_hidden_key(caller), work))
        return response


def _with_hidden_key(caller: Caller) -> Caller:
    """Its scope holds the customer's id, and the key itself may."""
    if (cause := caller.cause) is None:
        return caller
    key = IdempotencyKey(cause.key, "POST /customers/{customer_id}/erase", cause.request)
    return replace(caller, idempotency_key=key)
