"""The loop that every change goes through, for a request, a webhook or the recovery worker.

    load → decide → commit → call the provider → its answer is the next input

No transaction is open during a call, and no call is made before the commit that records it.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from random import uniform
from typing import Self, TypeAlias

import structlog
from structlog.contextvars import bind_contextvars

from payonce.cases.queries import open_unless_open
from payonce.clock import Clock, NewId
from payonce.db.port import Conflict, Database, Unavailable, Write
from payonce.errors import not_found
from payonce.kernel.commit import writes_of
from payonce.kernel.merchants import Merchant
from payonce.kernel.receipts import Replays
from payonce.payments.queries import load_payment
from payonce.settlement import fees
from payonce_model.core.calls import Answer, Call, NotProcessed, Send, Unknown
from payonce_model.core.cases import CaseKind
from payonce_model.core.time import SECOND, Instant
from payonce_model.payments.change import Change
from payonce_model.payments.decide import decide
from payonce_model.payments.inputs import Answered, Input, Tick
from payonce_model.payments.records import Payment
from payonce_model.payments.schedule import due_at

# How often a request looks again at an attempt that another worker is making for it.
WATCH_INTERVAL = 50

log = structlog.get_logger()


class CommandContext:
    """Who the loop runs for. A subclass adds a key or a webhook's id to its commits."""

    def __init__(self, merchant: Merchant, actor: str) -> None:
        self.merchant = merchant
        self.actor = actor
        self.is_waiting = False

    def receipts(self, change: Change, now: Instant) -> Sequence[Write]:
        """What must be committed with this Change, or not at all."""
        return ()

    def committed(self, change: Change) -> None:
        pass


# What a payment's owner writes, in the same commit, when the payment becomes this.
Follower: TypeAlias = Callable[["Kernel", CommandContext, Payment], Awaitable[Sequence[Write]]]


@dataclass(frozen=True, slots=True)
class Kernel:
    database: Database
    clock: Clock
    new_id: NewId
    replays: Replays = field(default_factory=Replays)
    follower: Follower | None = None

    async def load(self, merchant: Merchant, payment_id: str) -> Payment:
        payment = await load_payment(self.database, merchant.id, payment_id)
        if payment is None:
            raise not_found("payment")
        return payment

    async def commit(
        self, context: CommandContext, change: Change, now: Instant, owners: Sequence[Write] = ()
    ) -> bool:
        """False if somebody else wrote first, in which case nothing was written.

        `owners` are the writes of the payment's owner, if it was the owner that made this Change.
        """
        if change.payment.terms.owner_id and change.events and not owners:
            assert self.follower, "this payment has an owner, and the kernel has no follower"
            owners = await self.follower(self, context, change.payment)
        writes = [
            *context.receipts(change, now),
            *writes_of(context.merchant.id, change, context.actor, now, self.new_id),
            *await fees.following(self.database, context.merchant.id, change, now),
            *owners,
        ]
        try:
            if writes:
                await self.database.write(writes)
        except Conflict:
            return False
        context.committed(change)
        bind_contextvars(payment_id=change.payment.id)
        return True

    async def apply(
        self, context: CommandContext, payment_id: str, input: Input, known: Payment | None = None
    ) -> Change:
        """Load, decide and commit, again until no rival has written first."""
        async for _ in ConflictRetry():
            payment = known or await self.load(context.merchant, payment_id)
            now = self.clock()
            change = decide(payment, input, now, context.merchant.policy)
            if await self.commit(context, change, now):
                return change
            known = None
        raise Contended

    async def follow(self, context: CommandContext, change: Change) -> Change:
        """Carry on from a committed Change until there is no call to make or to wait for."""
        while True:
            payment, call = change.payment, change.call
            if call:
                answer = await self._call(context.merchant, call)
                if isinstance(answer, NotProcessed) and answer.is_account_fault:
                    await self._report_account_fault(context.merchant, answer.reason)
                # The answer to a send always rewrites the payment, so a stale copy is found out.
                known = payment if isinstance(call, Send) else None
                change = await self.apply(context, payment.id, Answered(call, answer), known)
            elif context.is_waiting:
                pause = min((due_at(payment) or 0) - self.clock(), WATCH_INTERVAL)
                await asyncio.sleep(max(pause, 1) / SECOND)
                change = await self.apply(context, payment.id, Tick())
            else:
                return change

    async def _report_account_fault(self, merchant: Merchant, reason: str) -> None:
        summary = (
            f"Calls to {merchant.provider_name} fail because of this merchant's account, and no "
            f"customer is at fault: {reason}. Put that right, then resolve this case."
        )
        kind, subject = CaseKind.PROVIDER_ACCOUNT, merchant.provider_name
        await open_unless_open(self.database, merchant.id, kind, subject, summary, self.clock())

    async def _call(self, merchant: Merchant, call: Call) -> Answer:
        time_left = min(merchant.call_timeout, call.deadline_at - self.clock())
        if time_left <= 0:
            return NotProcessed("its deadline passed before it could be sent")
        try:
            async with asyncio.timeout(time_left / SECOND):
                if mismatch := await merchant.account.mismatch():
                    return NotProcessed(mismatch, is_account_fault=True)
                if isinstance(call, Send):
                    return await merchant.provider.send(call.request)
                return await merchant.provider.look_up(call.payment_id, call.charge_ids)
        except TimeoutError:
            return Unknown("the provider did not answer in time")
        except Exception as error:
            # Only the type is kept: an exception's text may quote a request, and so a secret.
            log.warning("provider_call_failed", merchant=merchant.id, error=type(error).__name__)
            return Unknown(f"the call raised {type(error).__name__}")


# Trying again after another writer was first.


# Most conflicts have one rival, which is gone by the time that we have loaded again.
PROMPT_ROUNDS = 3
FIRST_PAUSE_SECONDS = 0.01
LONGEST_PAUSE_SECONDS = 2.0
# About half a minute of losing.
MAX_ROUNDS = 40


class Contended(Unavailable):
    def __init__(self) -> None:
        super().__init__("too many writers are competing for one record")


class ConflictRetry:
    """For `async for`. Each round has one winner, so a crowd that never paused would do work that
    grows with the square of its size. Random pauses spread it out, across workers too.
    """

    def __init__(self) -> None:
        self._begun = 0

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> None:
        if self._begun == MAX_ROUNDS:
            raise StopAsyncIteration
        if self._begun >= PROMPT_ROUNDS:
            longest = FIRST_PAUSE_SECONDS * 2 ** (self._begun - PROMPT_ROUNDS)
            await asyncio.sleep(uniform(0, min(longest, LONGEST_PAUSE_SECONDS)))
        self._begun += 1
