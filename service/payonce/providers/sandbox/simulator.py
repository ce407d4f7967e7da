"""The sandbox in this process: it answers calls from its store, and sends its webhooks."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from typing import TypeAlias, TypeVar

from payonce.background import TaskPool
from payonce.clock import Clock, shiftable
from payonce.db.paging import Page
from payonce.db.port import Conflict
from payonce.errors import Problem, illegal_transition, not_found
from payonce.providers import signatures
from payonce.providers.port import Listing, ListQuery, SettlementLine
from payonce.providers.sandbox import actions, balance, exports
from payonce.providers.sandbox.actions import (
    SandboxAction,
    SandboxCalls,
    SandboxChargeView,
    SandboxObject,
    charge_view,
)
from payonce.providers.sandbox.balance import (
    Conversion,
    JournalEntry,
    OtherActivity,
    PayoutTerms,
    SandboxLine,
    SandboxPayout,
)
from payonce.providers.sandbox.charges import ChargeEditor, NoReply, SandboxCharge, Webhook
from payonce.providers.sandbox.remote import RemoteSandbox, SandboxPage, Timers
from payonce.providers.sandbox.store import SandboxStore, StoredCharge
from payonce_model.core.calls import DisputeSeen, Observation, OperationKind, RefundSeen, Request
from payonce_model.core.time import Duration
from payonce_spec.provider import Impossible, payment_id_of

T = TypeVar("T")

# Takes a merchant's id, a body and a signature. Returns whether the webhook was accepted.
Deliver: TypeAlias = Callable[[str, bytes, str], Awaitable[bool]]

TIMERS_AT_ONCE = 512
PAGE_SIZE = 100
_LISTED = {Listing.REFUNDS: RefundSeen, Listing.DISPUTES: DisputeSeen}


class Simulator:
    def __init__(
        self,
        store: SandboxStore,
        clock: Clock,
        configured_secrets: Callable[[str], Sequence[str]],
        deliver: Deliver | None,
    ) -> None:
        self._store = store
        self._clock = shiftable(clock)
        self._configured_secrets = configured_secrets
        self._deliver = deliver
        self.pool = TaskPool(TIMERS_AT_ONCE)
        self._claiming = asyncio.Lock()

    async def send(
        self, merchant_id: str, request: Request, timeout: Duration
    ) -> Observation | NoReply:
        payment_id = request.payment_id
        # A charge is usually a payment's first call, so we load only if the save conflicts.
        is_charge = request.kind is OperationKind.CHARGE
        new = StoredCharge.new(merchant_id, payment_id) if is_charge else None
        return await self._edit(merchant_id, payment_id, lambda e: e.handle(request, timeout), new)

    async def look_up(
        self, merchant_id: str, payment_id: str, charge_ids: tuple[str, ...]
    ) -> tuple[Observation, ...]:
        listing = list((await self._current(merchant_id, payment_id)).listing)
        for charge_id in charge_ids:
            if (owner := payment_id_of(charge_id)) != payment_id:
                books = await self._current(merchant_id, owner)
                listing += [seen for seen in books.listing if seen.charge_id == charge_id]
        return tuple(listing)

    async def list_page(self, merchant_id: str, listing: Listing, query: ListQuery) -> SandboxPage:
        """Its lists of refunds and of disputes go by each payment's latest change to either."""
        time = "created_at" if listing is Listing.CHARGES else "revised_at"
        before = None if query.until is None else (query.until + 1, "")
        if query.starting_after:
            instant, _, payment_id = query.starting_after.partition(":")
            before = int(instant), payment_id
        found = await self._store.page(merchant_id, time, before, PAGE_SIZE, max(1, query.since))
        page = SandboxPage()
        for _, charge in found:
            if listing is Listing.CHARGES:
                page.charges += charge.listed_charges()
            else:
                page.others += [seen for seen in charge.listing if type(seen) is _LISTED[listing]]
        if len(found) == PAGE_SIZE:
            page.next = f"{found[-1][0]}:{found[-1][1].books.payment_id}"
        return page

    async def list_charge(self, merchant_id: str, charge_id: str) -> SandboxPage:
        return SandboxPage(
            (await self._current(merchant_id, payment_id_of(charge_id))).listed_charges()
        )

    async def forget(self, merchant_id: str, payment_ids: Sequence[str]) -> None:
        for stored in await self._store.find_all(merchant_id, payment_ids):
            payment_id = stored.charge.books.payment_id
            await self._edit(merchant_id, payment_id, ChargeEditor.forget_customer, stored)
        if not await self._store.empty_log():
            raise Problem(503, "unavailable", "The sandbox's books are being read.")

    async def secrets(self, merchant_id: str) -> Sequence[str]:
        return self._configured_secrets(merchant_id) or [await self._store.secret(merchant_id)]

    async def charges(
        self, merchant_id: str, payment_id: str | None, limit: int, starting_after: str | None
    ) -> Page[SandboxChargeView]:
        found: list[SandboxChargeView] = []
        start = payment_id or (starting_after and payment_id_of(starting_after))
        async with aclosing(self._store.scan(merchant_id, start, only=bool(payment_id))) as scan:
            async for charge in scan:
                found += map(charge_view, reversed(charge.books.charges))
                if starting_after in (ids := [view.id for view in found]):
                    found = found[ids.index(starting_after) + 1 :]
                if len(found) > limit:
                    break
        return Page(found[:limit], len(found) > limit)

    async def calls(self, merchant_id: str, payment_id: str) -> Page[SandboxCalls]:
        keys = (await self._store.load(merchant_id, payment_id)).charge.keys
        return Page([SandboxCalls(key, use.kind, use.calls) for key, use in keys.items()], False)

    async def settlement(self, merchant_id: str) -> str:
        # No cell needs quoting: each is an id that we made, a number or a fixed word.
        lines = ["charge_id,payment_id,amount,currency,status"]
        async for charge in self._store.scan(merchant_id):
            lines += [
                f"{c.id},{c.payment_id},{c.amount_captured},{c.currency},{c.status}"
                for c in map(charge_view, charge.books.charges)
                if c.amount_captured
            ]
        return "\n".join(lines) + "\n"

    async def perform(
        self, merchant_id: str, object_id: str, action: SandboxAction
    ) -> SandboxObject:
        def work(editor: ChargeEditor) -> SandboxObject:
            for seen in editor.charge.books.listing:
                if seen.subject == object_id:
                    return actions.perform(editor, seen, action)
            raise not_found("object in the sandbox's books")

        try:
            return await self._edit(merchant_id, payment_id_of(object_id), work)
        except Impossible as error:
            raise illegal_transition(str(error)) from None

    async def lines(self, merchant_id: str) -> list[SettlementLine]:
        return await self._lines(merchant_id, await self._store.journal(merchant_id))

    async def payouts(self, merchant_id: str) -> Page[SandboxPayout]:
        return Page(balance.payouts(await self._store.journal(merchant_id))[::-1], False)

    async def pay_out(self, merchant_id: str, terms: PayoutTerms) -> Page[SandboxPayout]:
        async def make(journal: Sequence[JournalEntry]) -> JournalEntry:
            lines = await self._lines(merchant_id, journal)
            return balance.pay_out(lines, terms, len(journal), self._clock())

        return Page(balance.payouts([await self._append(merchant_id, make)]), False)

    async def return_payout(self, merchant_id: str, payout_id: str) -> SandboxPayout:
        async def make(journal: Sequence[JournalEntry]) -> JournalEntry:
            return balance.return_payout(journal, payout_id, self._clock())

        return balance.payouts([await self._append(merchant_id, make)])[0]

    async def convert(self, merchant_id: str, conversion: Conversion) -> Conversion:
        async def make(journal: Sequence[JournalEntry]) -> JournalEntry:
            lines = await self._lines(merchant_id, journal)
            return balance.convert(lines, conversion, self._clock())

        await self._append(merchant_id, make)
        return conversion

    async def carry(self, merchant_id: str, activity: OtherActivity) -> SandboxLine:
        async def make(journal: Sequence[JournalEntry]) -> JournalEntry:
            return balance.other_activity(activity, len(journal), self._clock())

        (line,) = (await self._append(merchant_id, make)).lines
        return SandboxLine(line.id, line.net, line.currency)

    async def _append(
        self, merchant_id: str, make: Callable[[Sequence[JournalEntry]], Awaitable[JournalEntry]]
    ) -> JournalEntry:
        """Makes the entry again if another worker has added one first."""
        while True:
            journal = await self._store.journal(merchant_id)
            entry = await make(journal)
            with suppress(Conflict):
                if entry.lines or entry.conversion:
                    await self._store.append(merchant_id, len(journal), entry)
                return entry

    async def bank_statement(self, merchant_id: str) -> str:
        return exports.bank_statement(await self._store.journal(merchant_id), self._clock())

    async def _lines(
        self, merchant_id: str, journal: Sequence[JournalEntry]
    ) -> list[SettlementLine]:
        """Read the journal first, so that this scan finds every line that its payouts carried."""
        scan = self._store.scan(merchant_id)
        found = [line async for charge in scan for line in balance.payment_lines(charge)]
        return balance.all_lines(found, journal)

    async def set_clock(self, offset: Duration) -> Duration:
        """It never goes back. Returns how far it is ahead."""
        self._clock.raise_offset(await self._store.raise_clock_offset(offset))
        return self._clock.offset

    async def run_timers(self) -> Timers:
        """Those that are due, to their end."""
        before = self.pool.started.total()
        await self.run_once()
        await self.pool.drain()
        return Timers(self.pool.started.total() > before, await self._store.first_due_at())

    async def run_once(self) -> None:
        # So that `run_timers` finds in the pool whatever a poll has claimed.
        async with self._claiming:
            room = self.pool.room("timers")
            for stored in await self._store.claim_due(room) if room else ():
                self.pool.start("timers", stored.charge.books.payment_id, self._run_timers(stored))

    async def _run_timers(self, stored: StoredCharge) -> None:
        now, merchant_id, timers = self._clock(), stored.merchant_id, stored.charge.timers
        results = {}
        for body in [t.body for t in timers if isinstance(t, Webhook) and t.at <= now]:
            secrets = await self.secrets(merchant_id)
            signature = signatures.sign(body.encode(), secrets, self._clock.real())
            deliver = self._deliver
            results[body] = not deliver or await deliver(merchant_id, body.encode(), signature)
        payment_id = stored.charge.books.payment_id
        await self._edit(merchant_id, payment_id, lambda e: e.record_deliveries(results), stored)

    async def _current(self, merchant_id: str, payment_id: str) -> SandboxCharge:
        """Runs overdue timers first, so that no answer depends on when the poller last ran."""
        charge = (await self._store.load(merchant_id, payment_id)).charge
        if charge.overdue(self._clock()):
            return await self._edit(merchant_id, payment_id, lambda editor: editor.charge)
        return charge

    async def _edit(
        self,
        merchant_id: str,
        payment_id: str,
        work: Callable[[ChargeEditor], T],
        known: StoredCharge | None = None,
    ) -> T:
        """Runs `work` and saves its changes, again if another worker saved first."""
        while True:
            stored, known = known or await self._store.load(merchant_id, payment_id), None
            editor = ChargeEditor(stored.charge, self._clock(), sends_webhooks=bool(self._deliver))
            editor.run_timers()
            result = work(editor)
            with suppress(Conflict):
                await self._store.save(stored)
                return result


# In this process or in another. Both have the same methods for answering calls.
Sandbox: TypeAlias = Simulator | RemoteSandbox
