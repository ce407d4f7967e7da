"""The one loop through which everything changes.

    load → decide → commit → call the provider
      ↑                             │
      └── its answer is decided on ─┘

A request, a webhook, the scheduler and a reconciliation run all give `Kernel.execute` a decision:
a pure function of a Draft. The kernel loads whatever that asks for, lets the records that depend
on what it changed follow in the same Draft, and commits the resulting Change in one write. If
somebody else wrote first, nothing is written and the decision runs again.

No transaction is open during a provider call, and no call is made before the commit that records
it. A crash at any point therefore leaves work that the scheduler finds due, and takes up here.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from functools import partial
from random import uniform
from typing import Any, TypeAlias, TypeVar

import structlog
from structlog.contextvars import bind_contextvars

from payonce.clock import Clock, NewId
from payonce.db.port import Conflict, Database, Unavailable, Write
from payonce.errors import Problem, invalid_request, not_found
from payonce.kernel.commit import writes_of
from payonce.kernel.journal import Journal
from payonce.kernel.kinds import Kinds
from payonce.kernel.merchants import Merchant
from payonce.kernel.receipts import ReplayCounts
from payonce.kernel.stores import Rows
from payonce_model.core.calls import Answer, Call, NotProcessed, Send
from payonce_model.core.draft import Change, Draft, Unloaded, Work
from payonce_model.core.provenance import Cause
from payonce_model.core.records import Record, Stored
from payonce_model.core.recovery import RECOVERY_ID, Recovery
from payonce_model.core.refusals import Invalid, NotFound, Refusal
from payonce_model.core.time import SECOND, Instant
from payonce_model.payments.decide import decide, report_account_fault
from payonce_model.payments.inputs import Answered, Input, Tick
from payonce_model.payments.records import Payment

T = TypeVar("T")
S = TypeVar("S", bound=Stored)
Decision: TypeAlias = Callable[[Draft], T]

# Most conflicts have one rival, which is gone by the time that we have loaded again.
PROMPT_TRIES = 3
FIRST_PAUSE_SECONDS = 0.01
LONGEST_PAUSE_SECONDS = 2.0
# About half a minute of losing.
MAX_TRIES = 40
# How often a request looks again at an attempt that another worker is making for it.
POLL_INTERVAL = 50

# After a restore, positions jump as versions do, so that no id of a lost row is given again.
POSITIONS_A_VERSION = 1000
_RECOVERY = Record, RECOVERY_ID

log = structlog.get_logger()


class CommandContext:
    """Who a decision is run for. A subclass adds a key or a webhook's id to its commits."""

    # A client is waiting for it.
    is_asked = False
    # Only catching up goes on while the merchant's gate is closed.
    is_gated = True

    def __init__(self, merchant: Merchant | str, actor: str) -> None:
        """Work on the books alone calls no provider, and needs only the merchant's id."""
        self.merchant = None if isinstance(merchant, str) else merchant
        self.merchant_id = merchant if isinstance(merchant, str) else merchant.id
        self.actor = actor
        # A payment whose next step is worth waiting for, and when that is due.
        self.awaited: tuple[str, Instant] | None = None
        self.cause: Cause | None = None

    def paused(self, now: Instant) -> frozenset[Work]:
        return (
            self.merchant.gate.paused(now, is_asked=self.is_asked) if self.merchant else frozenset()
        )

    async def before(self, *, is_retry: bool) -> None:
        """Raises if somebody else has done this work already."""

    def receipts(self, draft: Draft, result: Any) -> Sequence[Write]:
        """What must be committed with this decision, or not at all. It may read the Draft."""
        return ()

    def committed(self, change: Change[Any]) -> None:
        pass


class ConflictRetry:
    """Each try has one winner, so a crowd that never paused would do work that grows with the
    square of its size. Random pauses spread it out, across workers too.
    """

    def __init__(self) -> None:
        self._tries = 0

    async def wait(self) -> bool:
        """Until the next try. Returns whether there has been one before."""
        if self._tries == MAX_TRIES:
            raise Unavailable("too many writers are competing for one record")
        if self._tries >= PROMPT_TRIES:
            longest = FIRST_PAUSE_SECONDS * 2 ** (self._tries - PROMPT_TRIES)
            await asyncio.sleep(uniform(0, min(longest, LONGEST_PAUSE_SECONDS)))
        self._tries += 1
        return self._tries > 1


@dataclass(frozen=True, slots=True)
class Kernel:
    database: Database
    clock: Clock
    new_id: NewId
    kinds: Kinds
    # Of a merchant, by its id.
    time_zone: Callable[[str], tzinfo] = lambda merchant_id: UTC
    shares_account: Callable[[str], bool] = lambda merchant_id: False
    replays: ReplayCounts = field(default_factory=ReplayCounts)

    async def execute(
        self, context: CommandContext, decision: Decision[T], rows: Rows | None = None
    ) -> T:
        """Returns what the decision returned, once there is no call to make or to wait for.

        `rows` holds whatever the caller has loaded already.
        """
        rows = rows or self.rows(context.merchant_id)
        change: Change[Any] = await self._commit(context, decision, rows)
        result: T = change.result
        step: Input
        while True:
            if call := change.call:
                payment_id, step = call.payment_id, Answered(call, await self._call(context, call))
            elif context.awaited:
                (payment_id, due_at), step = context.awaited, Tick()
                await asyncio.sleep(max(min(due_at - self.clock(), POLL_INTERVAL), 1) / SECOND)
            else:
                return result
            # Reuse our copy. An answer always rewrites it, so if it is stale the commit conflicts.
            if isinstance(call, Send):
                rows.keep_only((Payment, payment_id), change.records[Payment, payment_id])
            else:
                rows.clear()
            change = await self._commit(context, partial(decide, id=payment_id, input=step), rows)

    def rows(self, merchant_id: str) -> Rows:
        return Rows(self.database, merchant_id, self.kinds.stores)

    def journal(self, merchant_id: str) -> Journal:
        return Journal(self.database, self.kinds, merchant_id)

    async def find(self, merchant_id: str, family: type[T], id: str) -> T | None:
        """To show, and not to decide on."""
        found = await self.kinds.stores[family].load(self.database, merchant_id, [id])
        return found[id].value if found else None

    async def load(self, merchant_id: str, kind: type[S], id: str) -> S:
        record: object = await self.find(merchant_id, kind.family(), id)
        if not isinstance(record, kind):
            raise not_found(kind.noun.replace("_", " "))
        return record

    async def _commit(
        self, context: CommandContext, decision: Decision[T], rows: Rows
    ) -> Change[T]:
        retry = ConflictRetry()
        while True:
            if is_retry := await retry.wait():
                rows.clear()
            await context.before(is_retry=is_retry)
            gate = context.merchant.gate if context.merchant and context.is_gated else None
            if gate and not gate.is_open and await self._rests_on_provider(context, decision, rows):
                await gate.wait()
                continue
            change, receipts = await self._decide(context, decision, rows)
            time_zone = self.time_zone(context.merchant_id)
            writes = [*receipts, *writes_of(change, context.actor, rows, self.kinds, time_zone)]
            if isinstance(recovery := change.records.get(_RECOVERY), Recovery):
                await self.database.skip_to(recovery.first_version * POSITIONS_A_VERSION)
            with suppress(Conflict):
                if writes:
                    await self.database.write(writes)
                if isinstance(recovery, Recovery) and context.merchant:
                    context.merchant.gate.follow(recovery)
                context.committed(change)
                return change

    async def _rests_on_provider(
        self, context: CommandContext, decision: Decision[T], rows: Rows
    ) -> bool:
        """Whether catching up could change this decision. What is missing may yet be rebuilt."""
        try:
            change, _ = await self._decide(context, decision, rows)
        except Refusal:
            return any(family is Payment for family, _ in rows.loaded) or _RECOVERY in rows.loaded
        except Problem as problem:
            return problem.status == 404
        return any(family is Payment for family, _ in change.records) or _RECOVERY in rows.loaded

    async def _decide(
        self, context: CommandContext, decision: Decision[T], rows: Rows
    ) -> tuple[Change[T], Sequence[Write]]:
        """Writes nothing. Each round loads more, or follows a commit that somebody else made."""
        policy = context.merchant.policy if context.merchant else None
        while True:
            draft = Draft(rows.loaded, self.clock(), policy)
            draft.cause, draft.paused = context.cause, context.paused(draft.now)
            if context.merchant:
                draft.first_version = context.merchant.gate.recovery.first_version
            elif recovery := rows.loaded.get(_RECOVERY):
                draft.first_version = recovery.first_version
            try:
                result = decision(draft)
                if draft.events and not context.merchant:
                    # With no gate to ask, the record says where versions go on from.
                    draft.need(Record, [RECOVERY_ID])
                self.kinds.let_dependents_follow(draft)
                receipts = context.receipts(draft, result)
            except Unloaded as wanted:
                await rows.load(wanted.family, wanted.ids)
            except NotFound as error:
                raise not_found(error.noun) from None
            except Invalid as error:
                raise invalid_request(str(error)) from None
            except Exception:
                # Reads come one by one, so a rival's commit may have fallen between two of them.
                if await rows.are_consistent():
                    raise
                rows.clear()
            else:
                if draft.payment_id:
                    bind_contextvars(payment_id=draft.payment_id)
                return draft.finish(result), receipts

    async def _call(self, context: CommandContext, call: Call) -> Answer:
        merchant = context.merchant
        assert merchant
        answer = await merchant.call(call, call.deadline_at - self.clock())
        if isinstance(answer, NotProcessed) and answer.is_account_fault:
            reporting = partial(report_account_fault, reason=answer.reason)
            await self.execute(CommandContext(merchant, context.actor), reporting)
        return answer
