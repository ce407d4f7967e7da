"""The loop that every change goes through, for a request, a webhook or the recovery worker.

    load → decide → commit → call the provider → its answer is the next input

No transaction is open during a call, and no call is made before the commit that records it.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import structlog
from structlog.contextvars import bind_contextvars

from payonce.clock import Clock
from payonce.database.port import Conflict, Database, Write
from payonce.engine.merchants import Merchant
from payonce.engine.rounds import Contended, Rounds
from payonce.errors import not_found
from payonce.identifiers import NewId
from payonce.store import cases, fees
from payonce.store.changes import writes_of
from payonce.store.payments import load_payment
from payonce.store.receipts import Replays
from payonce_model.effects import CaseKind
from payonce_model.instants import SECOND, Instant
from payonce_model.payments.calls import Answer, Call, NotProcessed, Send, Unknown
from payonce_model.payments.change import Change
from payonce_model.payments.decide import decide
from payonce_model.payments.inputs import Answered, Input, Tick
from payonce_model.payments.records import Payment
from payonce_model.payments.schedule import due_at

# How often a request looks again at an attempt that another worker is making for it.
WATCH_INTERVAL = 50

log = structlog.get_logger()


class Errand:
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
Follower: TypeAlias = Callable[["Engine", Errand, Payment], Awaitable[Sequence[Write]]]


@dataclass(frozen=True, slots=True)
class Engine:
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
        self, errand: Errand, change: Change, now: Instant, owners: Sequence[Write] = ()
    ) -> bool:
        """False if somebody else wrote first, in which case nothing was written.

        `owners` are the writes of the payment's owner, if it was the owner that made this Change.
        """
        if change.payment.terms.owner_id and change.events and not owners:
            assert self.follower, "this payment has an owner, and the engine has no follower"
            owners = await self.follower(self, errand, change.payment)
        writes = [
            *errand.receipts(change, now),
            *writes_of(errand.merchant.id, change, errand.actor, now, self.new_id),
            *await fees.following(self.database, errand.merchant.id, change, now),
            *owners,
        ]
        try:
            if writes:
                await self.database.write(writes)
        except Conflict:
            return False
        errand.committed(change)
        bind_contextvars(payment_id=change.payment.id)
        return True

    async def apply(
        self, errand: Errand, payment_id: str, input: Input, known: Payment | None = None
    ) -> Change:
        """Load, decide and commit, again until no rival has written first."""
        async for _ in Rounds():
            payment = known or await self.load(errand.merchant, payment_id)
            now = self.clock()
            change = decide(payment, input, now, errand.merchant.policy)
            if await self.commit(errand, change, now):
                return change
            known = None
        raise Contended

    async def follow(self, errand: Errand, change: Change) -> Change:
        """Carry on from a committed Change until there is no call to make or to wait for."""
        while True:
            payment, call = change.payment, change.call
            if call:
                answer = await self._call(errand.merchant, call)
                if isinstance(answer, NotProcessed) and answer.is_account_fault:
                    await self._report_account_fault(errand.merchant, answer.reason)
                # The answer to a send always rewrites the payment, so a stale copy is found out.
                known = payment if isinstance(call, Send) else None
                change = await self.apply(errand, payment.id, Answered(call, answer), known)
            elif errand.is_waiting:
                pause = min((due_at(payment) or 0) - self.clock(), WATCH_INTERVAL)
                await asyncio.sleep(max(pause, 1) / SECOND)
                change = await self.apply(errand, payment.id, Tick())
            else:
                return change

    async def _report_account_fault(self, merchant: Merchant, reason: str) -> None:
        summary = (
            f"Calls to {merchant.provider_name} fail because of this merchant's account, and no "
            f"customer is at fault: {reason}. Put that right, then resolve this case."
        )
        kind, subject = CaseKind.PROVIDER_ACCOUNT, merchant.provider_name
        await cases.open_unless_open(
            self.database, merchant.id, kind, subject, summary, self.clock()
        )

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
