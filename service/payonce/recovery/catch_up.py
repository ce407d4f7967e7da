"""Reading a provider's listings, and giving each object to the model.

The model's `recovery/catching_up.py` says what becomes of each. Reading one twice changes nothing,
so a pass that is cut short is simply made again.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import methodcaller

from sqlalchemy import select

from payonce.billing.calendar import period_end
from payonce.db.schema import payments
from payonce.kernel.execute import CommandContext, Kernel
from payonce.kernel.merchants import Merchant, load_recovery
from payonce.providers.port import (
    IncompleteListing,
    ListedPage,
    Listing,
    ListingForbidden,
    ListQuery,
    Lists,
)
from payonce_model.core.calls import DisputeSeen, ListedCharge, RefundSeen, Report
from payonce_model.core.draft import Work
from payonce_model.core.recovery import finish_catching_up
from payonce_model.core.refusals import Refusal
from payonce_model.core.time import MINUTE, SECOND, Instant
from payonce_model.lifecycles.payment import AUTHORIZED, PROCESSING, REQUIRES_ACTION
from payonce_model.payments.decide import decide, payment_of
from payonce_model.payments.inputs import Cancel, Restored
from payonce_model.payments.records import Payment
from payonce_model.recovery.catching_up import Finding, InTheWay, look_at, rebuild

# An object can appear in a listing a little after the time that it bears.
OVERLAP = 2 * MINUTE
# On a shared account, how far the first look goes to find something of ours.
FIRST_LOOK_PAGES = 10
# Each such batch costs one reading of all customer ids.
REBUILT_AT_ONCE = 5000


class CatchUpContext(CommandContext):
    """It works behind the gate, so it sends nothing and ends nothing by a deadline."""

    is_gated = False

    def __init__(self, merchant: Merchant, actor: str = "catch-up") -> None:
        super().__init__(merchant, actor)

    def paused(self, now: Instant) -> frozenset[Work]:
        return frozenset(Work)


class _FencingContext(CommandContext):
    is_gated = False


async def _nothing() -> None:
    pass


class CatchUp:
    """One pass, for one provider account. `since` is when the database was last known whole."""

    def __init__(
        self,
        kernel: Kernel,
        merchant: Merchant,
        since: Instant,
        after_page: Callable[[], Awaitable[None]] = _nothing,
    ) -> None:
        self._kernel, self._merchant, self._after_page = kernel, merchant, after_page
        self._context = CatchUpContext(merchant)
        self._since = since
        self._lost: list[ListedCharge] = []
        self.rebuilt = 0
        # By the provider's clock where it says, since that is what its listings go by.
        self.began_at: Instant | None = None
        self.refusals: dict[Listing, str] = {}

    async def look_at_newest(self) -> None:
        """Whatever was lost is newer than all that was kept, so the first pages show it."""
        for listing in (Listing.CHARGES, Listing.REFUNDS):
            pages = 0
            async for page in self.pages(listing, self._recent()):
                findings, pages = await self.take(page.items), pages + 1
                if self._merchant.gate.is_catching_up:
                    return
                is_whole = Finding.KNOWN in findings or pages >= FIRST_LOOK_PAGES
                if is_whole and findings <= {Finding.KNOWN, Finding.FOREIGN}:
                    break
            await self.rebuild_lost()

    async def read_all(self) -> None:
        is_restored = self._merchant.gate.is_catching_up
        query = replace(self._recent(), with_fees=is_restored)
        # Charges come first, so that a lost payment is there for its refunds.
        for listing in Listing:
            async for page in self.pages(listing, query):
                await self.take(page.items)
                if len(self._lost) >= REBUILT_AT_ONCE:
                    await self.rebuild_lost()
            await self.rebuild_lost()
        if is_restored:
            await self._read_holds()

    def _recent(self) -> ListQuery:
        return ListQuery(min(self._since, self._kernel.clock()) - OVERLAP)

    async def pages(self, listing: Listing, query: ListQuery) -> AsyncIterator[ListedPage]:
        """Newest first. A listing that the key may not read is noted, and left out."""
        provider = self._merchant.provider
        while isinstance(provider, Lists) or provider.traits.is_listed:
            asked_at = self._kernel.clock()
            try:
                page = await self._ask(methodcaller("list_page", listing, query))
            except ListingForbidden as refusal:
                self.refusals[listing] = str(refusal)
                return
            if page.provider_time is not None:
                self._merchant.gate.note_provider_time(page.provider_time)
            self.began_at = self.began_at or page.provider_time or asked_at
            yield page
            await self._after_page()
            if page.next is None:
                return
            query = replace(query, starting_after=page.next)

    async def _ask(self, question: Callable[[Lists], Awaitable[ListedPage]]) -> ListedPage:
        provider = self._merchant.provider
        if mismatch := await self._merchant.account.mismatch():
            raise ListingForbidden(mismatch)
        if not isinstance(provider, Lists):
            raise ListingForbidden("this provider has no listings")
        try:
            async with asyncio.timeout(self._merchant.call_timeout / SECOND):
                return await question(provider)
        except TimeoutError:
            raise IncompleteListing("the provider did not answer in time") from None

    async def take(self, items: Sequence[ListedCharge | Report]) -> set[Finding]:
        kernel, rows, findings = self._kernel, self._kernel.rows(self._merchant.id), set()
        reports = [item.seen if isinstance(item, ListedCharge) else item for item in items]
        if named := list({seen.payment_id for seen in reports if seen.payment_id}):
            await rows.load(Payment, named)
        # What is missing comes first, so that versions have jumped before any news is applied.
        order = sorted(
            range(len(items) - 1, -1, -1),
            key=lambda place: bool(rows.loaded.get((Payment, reports[place].payment_id or ""))),
        )
        for item in (items[place] for place in order):
            decision = partial(look_at, item=item, since=self._since)
            findings.add(finding := await kernel.execute(self._context, decision, rows))
            if finding is Finding.LOST:
                assert isinstance(item, ListedCharge)
                self._lost.append(item)
            elif finding is Finding.NEWS:
                rows.clear()
                await self._require_answer(item)
        if findings - {Finding.KNOWN, Finding.FOREIGN}:
            # Another worker may have noticed the restore first.
            await load_recovery(kernel.database, self._merchant)
        return findings

    async def _require_answer(self, item: ListedCharge | Report) -> None:
        """A lost refund is rebuilt by a look-up, so the gate must not open on one that failed."""
        if isinstance(item, RefundSeen | DisputeSeen):
            payment = await self._kernel.execute(self._context, partial(payment_of, seen=item))
            if payment and any(each.seen == item for each in payment.unverified):
                raise IncompleteListing(f"the look-up of {payment.id} has not been answered")

    async def _read_holds(self) -> None:
        """A hold that is older than the listings may have been captured in the time lost."""
        query = select(payments.c.provider_charge_id).where(
            payments.c.merchant_id == self._merchant.id,
            payments.c.state == AUTHORIZED.value,
            payments.c.provider_account == self._merchant.account_name,
        )
        for (charge_id,) in await self._kernel.database.query(query):
            with suppress(ListingForbidden):
                page = await self._ask(methodcaller("list_charge", charge_id))
                await self.take(page.items)
            await self._after_page()

    async def rebuild_lost(self) -> None:
        lost, self._lost = sorted(self._lost, key=lambda listed: listed.created_at), []
        digests = {listed.provenance.customer for listed in lost if listed.provenance}
        customers = await self._customers(digests) if lost else {}
        for listed in lost:
            assert listed.provenance
            await self._rebuild(listed, customers.get(listed.provenance.customer))
            self.rebuilt += 1
            await self._after_page()

    async def _rebuild(self, listed: ListedCharge, customer_id: str | None) -> None:
        tried: set[str] = set()
        may_wait = True
        while True:
            decision = partial(
                rebuild,
                listed=listed,
                customer_id=customer_id,
                calendar=period_end,
                may_wait=may_wait,
            )
            try:
                return await self._kernel.execute(self._context, decision)
            except InTheWay as rival:
                if may_wait := rival.payment_id not in tried:
                    tried.add(rival.payment_id)
                    with suppress(Refusal):
                        await self._kernel.execute(
                            _FencingContext(self._merchant, self._context.actor),
                            partial(decide, id=rival.payment_id, input=Cancel()),
                        )

    async def _customers(self, digests: set[str | None]) -> dict[str | None, str]:
        """The provider has only a digest of each, so we try every customer that we know."""
        digest = self._merchant.policy.install.digest
        found: dict[str | None, str] = {}
        query = select(payments.c.customer_id).where(payments.c.merchant_id == self._merchant.id)
        async with self._kernel.database.snapshot() as snapshot:
            async for (customer_id,) in snapshot.stream(query.distinct()):
                if (each := digest("customer", customer_id)) in digests:
                    found[each] = customer_id
        return found


async def finish_restore(
    kernel: Kernel,
    merchant: Merchant,
    first: CatchUp,
    keep_alive: Callable[[], Awaitable[None]] = _nothing,
) -> None:
    """After the first pass. A request from before the restore may still be on its way."""
    noticed = merchant.gate.recovery
    span = merchant.policy.attempt_span
    left = min(span, (noticed.lost_until_at or 0) + span - kernel.clock())
    for _ in range(0, left, SECOND):
        await asyncio.sleep(1)
        await keep_alive()
    second = CatchUp(kernel, merchant, first.began_at or kernel.clock(), keep_alive)
    await second.read_all()
    for listing in (Listing.CHARGES, Listing.REFUNDS):
        if refusal := first.refusals.get(listing):
            raise IncompleteListing(refusal)
    await doubt_open_payments(kernel, merchant, keep_alive)
    reason = f"payments rebuilt from the provider: {first.rebuilt + second.rebuilt}"
    finishing = partial(finish_catching_up, noticed_at=noticed.lost_until_at, reason=reason)
    await kernel.execute(CatchUpContext(merchant), finishing)
    await load_recovery(kernel.database, merchant)


async def doubt_open_payments(
    kernel: Kernel, merchant: Merchant, keep_alive: Callable[[], Awaitable[None]] = _nothing
) -> None:
    """Those that may have gone further, at this account, than any listing will show."""
    if merchant.policy.traits.is_listed:
        return
    query = select(payments.c.id).where(
        payments.c.merchant_id == merchant.id,
        payments.c.state.in_([state.value for state in (PROCESSING, REQUIRES_ACTION, AUTHORIZED)]),
    )
    for (payment_id,) in await kernel.database.query(query):
        doubting = partial(decide, id=payment_id, input=Restored())
        await kernel.execute(CatchUpContext(merchant), doubting)
        await keep_alive()
