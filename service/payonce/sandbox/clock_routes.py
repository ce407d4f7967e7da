"""The routes of the sandbox's clock, which is the whole install's."""

from datetime import datetime
from typing import Annotated

from litestar import Response, get, post
from litestar.datastructures import State
from litestar.params import JSONBody
from litestar.types import ASGIApp, Receive, Scope, Send
from msgspec import Meta, Struct

from payonce.clock import to_datetime, to_instant
from payonce.codec import encode
from payonce.db.schema import clocks
from payonce.kernel.execute import Kernel
from payonce.kernel.idempotency import Reply, binding_key, earlier_reply
from payonce.sandbox.clock import LONGEST_MOVE, SandboxClock, refusal
from payonce.web.controller import ApiController, CallerDep, KernelDep, respond
from payonce.web.guards import admin, support
from payonce.web.schemas import Strict
from payonce_model.core.time import SECOND, Duration


class AdvanceClock(Strict):
    advance_seconds: Annotated[int, Meta(ge=0, le=LONGEST_MOVE // SECOND)]


class ClockView(Struct):
    now: datetime
    seconds_ahead: int


def _clock_of(state: State) -> SandboxClock:
    clock: SandboxClock | None = state["service"].sandbox_clock
    if clock is None:
        raise refusal()
    return clock


def _view(kernel: Kernel, clock: SandboxClock, offset: Duration) -> ClockView:
    return ClockView(to_datetime(kernel.clock() - clock.offset + offset), offset // SECOND)


class ClockController(ApiController):
    tags = ("Sandbox",)

    @get("/sandbox/clock", guards=[support])
    async def get_sandbox_clock(
        self, state: State, kernel: KernelDep, caller: CallerDep
    ) -> ClockView:
        """The install's time, and how far that is ahead of the real one."""
        clock = _clock_of(state)
        return _view(kernel, clock, clock.offset)

    @post("/sandbox/clock", guards=[admin], status_code=200)
    async def advance_sandbox_clock(
        self, data: JSONBody[AdvanceClock], state: State, kernel: KernelDep, caller: CallerDep
    ) -> Response[ClockView]:
        """Move the install's clock forward, and answer once the work that fell due is done."""
        clock = _clock_of(state)

        async def as_it_is_now(_: str) -> bytes:
            return encode(_view(kernel, clock, clock.goal_after(0)))

        async with clock.moving():
            if reply := await earlier_reply(kernel, caller, as_it_is_now):
                # The first request may have been cut short.
                await clock.move_to(clock.goal_after(0))
                return respond(reply)
            goal = clock.goal_after(data.advance_seconds * SECOND)
            view = _view(kernel, clock, goal)
            reply = Reply(200, encode(view))
            # Bound for good, and dated at the goal, or its own move would expire it.
            await clock.move_to(goal, binding_key(caller, clocks.name, reply, to_instant(view.now)))
            return respond(reply)


def follow_clock(app: ASGIApp) -> ASGIApp:
    """Another worker may have moved it."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if clock := scope["litestar_app"].state["service"].sandbox_clock:
            await clock.before_request()
        await app(scope, receive, send)

    return serve
