"""The base of the API's controllers, and the dependencies that their handlers can name.

A request passes its route's guard, then `ApiRequest.validate`, then the dependencies. Beside
Litestar's own options, a route may declare:

- `needs_key=True`, if it moves or holds money. On any other POST the Idempotency-Key is optional.
- `refusals`, the codes of its 409s.
- `raw_body`, the media type of a body that it reads by itself.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from time import perf_counter
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar, cast

import msgspec
from litestar import Controller, MediaType, Response
from litestar.datastructures import State
from litestar.di import NamedDependency, Provide
from litestar.handlers import BaseRouteHandler, HTTPRouteHandler
from litestar.params import SkipValidation
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from payonce.clock import random_ids
from payonce.codec import encode
from payonce.errors import Problem
from payonce.kernel.execute import Kernel
from payonce.kernel.idempotency import Caller, IdempotencyKey, Reply, answer, run_once
from payonce.logs import log_request
from payonce.web.admission import Heavy, Traffic
from payonce.web.console import actions
from payonce.web.openapi import ERROR_RESPONSES, ApiOperation
from payonce.web.problems import PROBLEM_JSON
from payonce.web.request import MAX_BODY_BYTES, ApiRequest
from payonce_model.core.draft import Draft
from payonce_model.core.records import Record
from payonce_model.core.refusals import Refusal

P = ParamSpec("P")
T = TypeVar("T")

Provided: TypeAlias = NamedDependency[SkipValidation[T]]
KernelDep: TypeAlias = Provided[Kernel]
CallerDep: TypeAlias = Provided[Caller]
# Waits for the merchant's turn at heavy work.
Turn: TypeAlias = Provided[Callable[[Heavy], AbstractAsyncContextManager[None]]]
# For `params`: the whole query, as a struct.
Query: TypeAlias = Provided[T]

_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def respond(reply: Reply) -> Response[Any]:
    """A reply is encoded already, so that a replay is the same bytes."""
    return Response(
        reply.body,
        status_code=reply.status,
        media_type=PROBLEM_JSON if reply.status >= 400 else MediaType.JSON,
        headers={"idempotent-replayed": "true"} if reply.replayed else None,
    )


@contextmanager
def admit(request: ApiRequest) -> Iterator[Caller]:
    """Holds a place while the handler runs, and gives the caller with their Idempotency-Key."""
    caller = request.user
    if key := request.idempotency_key:
        # The path as routed, so that a stray slash does not make a key new.
        path = "/".join(filter(None, request.scope["path"].split("/")))
        fingerprint = sha256(_encode_sorted([request.data, request.params])).hexdigest()
        makes_one = request.route_handler.status_code == 201
        subject_id = None if makes_one else next(iter(request.path_params.values()), None)
        keyed = IdempotencyKey(key, f"POST /{path}", fingerprint, subject_id)
        caller = Caller(caller.merchant, caller.actor, keyed)
    admission = request.app.state["service"].admission
    with admission.place(Traffic.of(request.method), caller.merchant.id):
        yield caller


async def _provide_kernel(state: State) -> Any:
    return state["service"].kernel


async def _provide_caller(request: ApiRequest, kernel: KernelDep) -> AsyncIterator[Caller]:
    """A dependency that comes after this one must not raise, or Litestar would not close it.

    It names `kernel` to come after that, since independent dependencies cost a task each.
    """
    with ExitStack() as stack:
        try:
            caller = stack.enter_context(admit(request))
        except Problem:
            await request.app.state["service"].admission.pace_refusal()
            raise
        yield caller


async def _provide_params(request: ApiRequest, caller: CallerDep) -> Any:
    return request.params


async def _provide_turn(state: State, caller: CallerDep) -> Any:
    return partial(state["service"].admission.turn, merchant_id=caller.merchant.id)


@dataclass(frozen=True, slots=True)
class _Runner:
    request: ApiRequest
    kernel: KernelDep
    caller: CallerDep


class _Decide(_Runner):
    """Runs a decision of the model, and commits the Idempotency-Key with its change."""

    async def __call__(
        self,
        decision: Callable[Concatenate[Draft, P], Record | Refusal],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Response[Any]:
        def bound(draft: Draft) -> Record | Refusal:
            return decision(draft, *args, **kwargs)

        status = self.request.route_handler.status_code
        return respond(await answer(self.kernel, self.caller, bound, status))


class _Once(_Runner):
    """Claims the Idempotency-Key before work that moves no money, and stores its result after."""

    async def __call__(
        self, work: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Response[T]:
        async def reply() -> Reply:
            result = await work(*args, **kwargs)
            return Reply(self.request.route_handler.status_code, encode(result))

        return respond(await run_once(self.kernel, self.caller, reply))


Decide: TypeAlias = Provided[_Decide]
Once: TypeAlias = Provided[_Once]


async def record_action(kernel: Kernel, caller: Caller, object_id: str, action: str) -> None:
    """Which API key acted. Call it before the work, so that no crash leaves that unknown."""
    await actions.record_action(
        kernel.database,
        caller.merchant.id,
        object_id=object_id,
        form_key=random_ids(kernel.clock)("act"),
        action=action,
        actor=caller.actor,
        created_at=kernel.clock(),
    )


def _measure_and_log(app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        started, method = perf_counter(), str(scope.get("method"))

        def observe(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                labels = method, scope["path_template"], message["status"]
                seconds, caller = perf_counter() - started, scope.get("user")
                if caller:
                    latency = scope["litestar_app"].state["latency"]
                    latency.observe(caller.merchant.id, *labels, seconds)
                is_replay = b"idempotent-replayed" in dict(message["headers"])
                if method in ("POST", "DELETE") and not is_replay:
                    who = (caller.merchant.id, caller.actor) if caller else (None, None)
                    log_request(*labels, seconds, *who)
            return send(message)

        await app(scope, receive, observe)

    return serve


DEPENDENCIES = {
    "kernel": Provide(_provide_kernel),
    "caller": Provide(_provide_caller),
    "params": Provide(_provide_params),
    "turn": Provide(_provide_turn),
    "decide": Provide(_Decide, sync_to_thread=False),
    "once": Provide(_Once, sync_to_thread=False),
}


class ApiController(Controller):
    request_class = ApiRequest
    request_max_body_size = MAX_BODY_BYTES
    before_request = cast(Any, ApiRequest.validate)
    middleware = (_measure_and_log,)
    dependencies = DEPENDENCIES
    include_in_schema = True

    def get_route_handlers(self) -> list[BaseRouteHandler]:
        handlers = super().get_route_handlers()
        for handler in cast(list[HTTPRouteHandler], handlers):
            handler.responses = ERROR_RESPONSES
            handler.operation_class = cast(Any, partial(ApiOperation, handler))
        return handlers
