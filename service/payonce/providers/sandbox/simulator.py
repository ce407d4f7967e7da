"""The sandbox itself: it takes requests, keeps its books, and sends webhooks when they are due."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from typing import Protocol, TypeAlias, TypeVar

from payonce.background import TaskPool
from payonce.clock import Clock
from payonce.db.paging import Page
from payonce.db.port import Conflict
from payonce.errors import Problem, not_found
from payonce.providers import signatures
from payonce.providers.port import SettlementLine
from payonce.providers.sandbox import actions, exports, treasury
from payonce.providers.sandbox.actions import (
    Play,
    SandboxCalls,
    SandboxChargeView,
    SandboxObject,
    charge_view,
)
from payonce.providers.sandbox.charges import Clerk, Mishap, Notify, SandboxCharge
from payonce.providers.sandbox.store import Filed, SandboxStore
from payonce.providers.sandbox.treasury import Entry, PayoutTerms, SandboxPayout
from payonce_model.core.calls import Observation, OperationKind, Request
from payonce_model.core.time import Duration
from payonce_spec.provider import Books, Impossible, payment_id_of

T = TypeVar("T")

# Merchant, body, signature; answers whether the webhook was accepted.
Deliver: TypeAlias = Callable[[str, bytes, str], Awaitable[bool]]

TIMERS_AT_ONCE = 512


class Sandbox(Protocol):
    """The simulator, in this process or in another."""

    async def send(
        self, merchant_id: str, request: Request, patience: Duration
    ) -> Observation | Mishap: ...

    async def look_up(
        self, merchant_id: str, payment_id: str, charge_ids: tuple[str, ...]
    ) -> tuple[Observation, ...]: ...

    async def secrets(self, merchant_id: str) -> Sequence[str]: ...

    async def charges(
        self, merchant_id: str, payment_id: str | None, limit: int, starting_after: str | None
    ) -> Page[SandboxChargeView]: ...

    async def calls(self, merchant_id: str, payment_id: str) -> Page[SandboxCalls]: ...

    async def settlement(self, merchant_id: str) -> str: ...

    async def play(self, merchant_id: str, object_id: str, play: Play) -> SandboxObject: ...

    async def lines(self, merchant_id: str) -> list[SettlementLine]: ...

    async def payouts(self, merchant_id: str) -> Page[SandboxPayout]: ...

    async def pay_out(self, merchant_id: str, terms: PayoutTerms) -> Page[SandboxPayout]: ...

    async def return_payout(self, merchant_id: str, payout_id: str) -> SandboxPayout: ...

    async def bank_statement(self, merchant_id: str) -> str: ...


class Simulator:
    def __init__(
        self,
        shelf: SandboxStore,
        clock: Clock,
        configured_secrets: Callable[[str], Sequence[str]],
        deliver: Deliver | None,
    ) -> None:
        self._shelf = shelf
        self._clock = clock
        self._configured_secrets = configured_secrets
        self._deliver = deliver
        self.pool = TaskPool(TIMERS_AT_ONCE)

    async def send(
        self, merchant_id: str, request: Request, patience: Duration
    ) -> Observation | Mishap:
        payment_id, blank = request.payment_id, None
        if request.kind is OperationKind.CHARGE:
            # Most are the first that we hear of their payment. If not, the write finds out.
            blank = Filed(merchant_id, 0, SandboxCharge(Books(payment_id)))
        return await self._edit(merchant_id, payment_id, lambda c: c.take(request, patience), blank)

    async def look_up(
        self, merchant_id: str, payment_id: str, charge_ids: tuple[str, ...]
    ) -> tuple[Observation, ...]:
        listing = list((await self._current(merchant_id, payment_id)).books.listing)
        for charge_id in charge_ids:
            if (owner := payment_id_of(charge_id)) != payment_id:
                books = (await self._current(merchant_id, owner)).books
                listing += [seen for seen in books.listing if seen.charge_id == charge_id]
        return tuple(listing)

    async def secrets(self, merchant_id: str) -> Sequence[str]:
        return self._configured_secrets(merchant_id) or [await self._shelf.secret(merchant_id)]

    async def charges(
        self, merchant_id: str, payment_id: str | None, limit: int, starting_after: str | None
    ) -> Page[SandboxChargeView]:
        found: list[SandboxChargeView] = []
        start = payment_id or (starting_after and payment_id_of(starting_after))
        async with aclosing(self._shelf.scan(merchant_id, start, only=bool(payment_id))) as scan:
            async for dossier in scan:
                found += map(charge_view, reversed(dossier.books.charges))
                if starting_after in (ids := [charge.id for charge in found]):
                    found = found[ids.index(starting_after) + 1 :]
                if len(found) > limit:
                    break
        return Page(found[:limit], len(found) > limit)

    async def calls(self, merchant_id: str, payment_id: str) -> Page[SandboxCalls]:
        keys = (await self._shelf.read(merchant_id, payment_id)).keys
        return Page([SandboxCalls(key, use.kind, use.calls) for key, use in keys.items()], False)

    async def settlement(self, merchant_id: str) -> str:
        # No cell needs quoting: each is an id that we made, a number or a fixed word.
        lines = ["charge_id,payment_id,amount,currency,status"]
        async for dossier in self._shelf.scan(merchant_id):
            lines += [
                f"{c.id},{c.payment_id},{c.amount_captured},{c.currency},{c.status}"
                for c in map(charge_view, dossier.books.charges)
                if c.amount_captured
            ]
        return "\n".join(lines) + "\n"

    async def play(self, merchant_id: str, object_id: str, play: Play) -> SandboxObject:
        def perform(clerk: Clerk) -> SandboxObject:
            for seen in clerk.dossier.books.listing:
                if seen.subject == object_id:
                    return actions.perform(clerk, seen, play)
            raise not_found("object in the sandbox's books")

        try:
            return await self._edit(merchant_id, payment_id_of(object_id), perform)
        except Impossible as error:
            raise Problem(409, "illegal_transition", str(error)) from None

    async def lines(self, merchant_id: str) -> list[SettlementLine]:
        return await self._lines(merchant_id, await self._shelf.journal(merchant_id))

    async def payouts(self, merchant_id: str) -> Page[SandboxPayout]:
        return Page(treasury.payouts(await self._shelf.journal(merchant_id))[::-1], False)

    async def pay_out(self, merchant_id: str, terms: PayoutTerms) -> Page[SandboxPayout]:
        while True:
            journal = await self._shelf.journal(merchant_id)
            lines = await self._lines(merchant_id, journal)
            entry = treasury.pay_out(lines, terms, len(journal), self._clock())
            with suppress(Conflict):
                if entry.lines:
                    await self._shelf.append(merchant_id, len(journal), entry)
                return Page(treasury.payouts([entry]), False)

    async def return_payout(self, merchant_id: str, payout_id: str) -> SandboxPayout:
        while True:
            journal = await self._shelf.journal(merchant_id)
            entry = treasury.bounce(journal, payout_id, self._clock())
            with suppress(Conflict):
                await self._shelf.append(merchant_id, len(journal), entry)
                return treasury.payouts([entry])[0]

    async def bank_statement(self, merchant_id: str) -> str:
        return exports.bank_statement(await self._shelf.journal(merchant_id), self._clock())

    async def _lines(self, merchant_id: str, journal: Sequence[Entry]) -> list[SettlementLine]:
        """The journal was read first, so the scan finds every line that its payouts carried."""
        scan = self._shelf.scan(merchant_id)
        found = [line async for dossier in scan for line in treasury.lines_of(dossier)]
        return treasury.all_lines(found, journal)

    async def run_once(self) -> None:
        if room := self.pool.room("timers"):
            for filed in await self._shelf.claim_due(room):
                self.pool.start("timers", filed.dossier.books.payment_id, self._attend(filed))

    async def _attend(self, filed: Filed) -> None:
        now, merchant_id, timers = self._clock(), filed.merchant_id, filed.dossier.timers
        results = {}
        for body in [t.body for t in timers if isinstance(t, Notify) and t.at <= now]:
            signature = signatures.sign(body.encode(), await self.secrets(merchant_id), now)
            deliver = self._deliver
            results[body] = not deliver or await deliver(merchant_id, body.encode(), signature)
        payment_id = filed.dossier.books.payment_id
        await self._edit(
            merchant_id, payment_id, lambda clerk: clerk.webhooks_tried(results), filed
        )

    async def _current(self, merchant_id: str, payment_id: str) -> SandboxCharge:
        """With what is overdue carried out, so that no answer depends on when we last polled."""
        dossier = await self._shelf.read(merchant_id, payment_id)
        now = self._clock()
        if any(timer.at <= now and not isinstance(timer, Notify) for timer in dossier.timers):
            return await self._edit(merchant_id, payment_id, lambda clerk: clerk.dossier)
        return dossier

    async def _edit(
        self,
        merchant_id: str,
        payment_id: str,
        work: Callable[[Clerk], T],
        known: Filed | None = None,
    ) -> T:
        def with_clerk(dossier: SandboxCharge) -> T:
            clerk = Clerk(dossier, self._clock(), sends_webhooks=self._deliver is not None)
            clerk.run_timers()
            return work(clerk)

        return await self._shelf.edit(merchant_id, payment_id, with_clerk, known)
