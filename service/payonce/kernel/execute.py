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
from payonce.kernel.gate import Gate
from payonce.kernel.journal import Journal
from payonce.kernel.kinds import Kinds
from payonce.kernel.merchants import Merchant
from payonce.kernel.receipts import ReplayCounts
from payonce.kernel.stores import Rows
from payonce.kernel.turns import Queues, Turn
from payonce_model.core.calls import Answer, Call, NotProcessed, OperationKind, Send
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
_PAYING = OperationKind.CREATE, OperationKind.CHARGE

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


def _is_for_something(payment: Payment) -> bool:
    params = payment.params
    return bool(params.reference or params.owner_id or params.link_id)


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
    shares_account: Callable[..., bool] = lambda merchant_id, account=None: False
    replays: ReplayCounts = field(default_factory=ReplayCounts)
    _queues: Queues = field(default_factory=dict)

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
        retry, turn = ConflictRetry(), Turn(self._queues, context.merchant_id)
        while True:
            if is_retry := await retry.wait():
                rows.clear()
            await context.before(is_retry=is_retry)
            if gate := await self._closed_gate(context, decision, rows):
                await gate.wait()
                continue
            try:
                change, receipts = await self._decide(context, decision, rows, turn)
                turn.take(each for family, each in change.records if family is Record)
                await self._write(context, change, receipts, rows)
            except Conflict:
                continue
            finally:
                turn.end()
            context.committed(change)
            return change

    async def _write(
        self, context: CommandContext, change: Change[Any], receipts: Sequence[Write], rows: Rows
    ) -> None:
        time_zone = self.time_zone(context.merchant_id)
        writes = [*receipts, *writes_of(change, context.actor, rows, self.kinds, time_zone)]
        if isinstance(recovery := change.records.get(_RECOVERY), Recovery):
            await self.database.skip_to(recovery.first_version * POSITIONS_A_VERSION)
        if writes:
            await self.database.write(writes)
        if isinstance(recovery, Recovery) and context.merchant:
            context.merchant.follow(recovery)

    async def _closed_gate(
        self, context: CommandContext, decision: Decision[T], rows: Rows
    ) -> Gate | None:
        """One behind which catching up could change this decision."""
        if not (merchant := context.merchant) or not context.is_gated:
            return None
        accounts = merchant.accounts
        if not (closed := [name for name, each in accounts.items() if not each.gate.is_open]):
            return None
        payments: list[Any]
        try:
            change, _ = await self._decide(context, decision, rows)
            payments = [each for key, each in change.records.items() if key[0] is Payment]
            payments += [rows.loaded.get((Payment, each.id)) for each in payments]
        except Refusal:
            payments = [each for key, each in rows.loaded.items() if key[0] is Payment]
            if None in payments:
                return accounts[closed[0]].gate
        except Problem as problem:
            # What is missing may yet be rebuilt.
            return accounts[closed[0]].gate if problem.status == 404 else None
        is_holding = merchant.gate.is_holding
        named = {payment.account.name for payment in payments if payment}
        if is_holding or not context.is_asked:
            named.update(w.provider_account for p in payments if p for w in p.params.fallbacks)
        # What a new payment pays for may have been paid, in the time lost, at any account.
        is_claim = is_holding and None in payments and _is_for_something(payments[0])
        if is_claim or _RECOVERY in rows.loaded:
            named.update(closed)
        return next((accounts[name].gate for name in closed if name in named), None)

    async def _decide(
        self, context: CommandContext, decision: Decision[T], rows: Rows, turn: Turn | None = None
    ) -> tuple[Change[T], Sequence[Write]]:
        """Writes nothing. Each round loads more, or follows a commit that somebody else made."""
        policy = context.merchant.policy if context.merchant else None
        while True:
            draft = Draft(rows.loaded, self.clock(), policy)
            draft.cause, draft.paused = context.cause, context.paused(draft.now)
            if context.merchant:
                draft.first_version = context.merchant.gate.recovery.first_version
                if len(context.merchant.accounts) > 1:
                    draft.down = context.merchant.accounts_down(draft.now)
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
                if turn and wanted.family is Record and await turn.wait_for(wanted.ids):
                    # What it read before the wait may have been written with that record.
                    rows.clear()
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
        assert context.merchant
        merchant = context.merchant.at(call.account)
        answer = await merchant.call(call, call.deadline_at - self.clock())
        if isinstance(call, Send) and call.request.kind in _PAYING:
            merchant.outage.note(answer, self.clock())
        if isinstance(answer, NotProcessed) and answer.is_account_fault:
            reporting = partial(report_account_fault, reason=answer.reason)
            await self.execute(CommandContext(merchant, context.actor), reporting)
        return answer
