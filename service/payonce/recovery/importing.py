"""Taking in the charges that an account had before payonce, with their refunds and disputes."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from sqlalchemy import delete

from payonce.db.paging import read_row
from payonce.db.port import Statement, inserting
from payonce.db.schema import catch_ups
from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchant
from payonce.providers.port import IncompleteListing, Listing, ListQuery
from payonce.recovery.catch_up import OVERLAP, CatchUp, CatchUpContext
from payonce_model.core.calls import Done, ListedCharge, LookUp, Report
from payonce_model.core.time import Instant
from payonce_model.recovery.catching_up import import_charge, is_importable

_NEW = inserting(catch_ups)
_SAVE_PLACE = Statement(
    _NEW.on_conflict_do_update(
        index_elements=catch_ups.primary_key,
        set_={"listed_until_at": _NEW.excluded.listed_until_at},
    )
)


@dataclass(slots=True)
class Progress:
    listed: int = 0
    imported: int = 0
    # Listings run backwards in time.
    reached_at: Instant | None = None


class Import:
    def __init__(
        self, kernel: Kernel, merchant: Merchant, since: Instant, show: Callable[[Progress], None]
    ) -> None:
        self._kernel, self._merchant, self._since, self._show = kernel, merchant, since, show
        self._context = CatchUpContext(merchant, "import")
        self._reader = CatchUp(kernel, merchant, since)
        # Its row holds how far back it has come and, in `due_at`, when it first began.
        self._key = {"merchant_id": merchant.id, "id": f"import:{merchant.account_name}:{since}"}
        self._progress = Progress()
        # The provider rations reads, and a look-up's time runs while it waits for its turn.
        self._look_ups = asyncio.Semaphore(2)

    async def run(self) -> Progress:
        database, since = self._kernel.database, self._since
        if place := await read_row(database, catch_ups, *self._key.values()):
            await self._take_charges(ListQuery(max(since, place["due_at"] - OVERLAP)))
        until = place["listed_until_at"] if place else None
        await self._take_charges(ListQuery(since, until), saves=True)
        # These may be of charges that an earlier import took in.
        for listing in (Listing.REFUNDS, Listing.DISPUTES):
            async for page in self._reader.pages(listing, ListQuery(since)):
                await self._reader.take(page.items)
        if self._reader.refusals:
            raise IncompleteListing("; ".join(sorted(set(self._reader.refusals.values()))))
        is_this = (catch_ups.c[name] == value for name, value in self._key.items())
        await database.change(delete(catch_ups).where(*is_this))
        return self._progress

    async def _take_charges(self, query: ListQuery, *, saves: bool = False) -> None:
        query = ListQuery(query.since, query.until, with_fees=True)
        async for page in self._reader.pages(Listing.CHARGES, query):
            charges = [item for item in page.items if isinstance(item, ListedCharge)]
            # This install's own are rebuilt instead, with their keys and owners.
            install_id = self._merchant.policy.install.id
            ours = [c for c in charges if c.provenance and c.provenance.install_id == install_id]
            await self._reader.take(ours)
            await self._reader.rebuild_lost()
            # Together, so that their commits share a flush.
            outcomes = await asyncio.gather(*map(self._take, charges), return_exceptions=True)
            for outcome in outcomes:
                if isinstance(outcome, BaseException):
                    raise outcome
            self._progress.listed += len(charges)
            if charges:
                self._progress.reached_at = reached_at = min(c.created_at for c in charges)
                place = {"listed_until_at": reached_at, "due_at": self._reader.began_at}
                if saves:
                    await self._kernel.database.write([(_SAVE_PLACE, self._key | place)])
            self._show(self._progress)

    async def _take(self, listed: ListedCharge) -> None:
        execute = partial(self._kernel.execute, self._context)
        history: tuple[Report, ...] = ()
        if listed.has_history and await execute(partial(is_importable, listed=listed)):
            history = await self._look_up(listed)
        if await execute(partial(import_charge, listed=listed, since=history)):
            self._progress.imported += 1

    async def _look_up(self, listed: ListedCharge) -> tuple[Report, ...]:
        call = LookUp(listed.seen.payment_id or "", (listed.seen.subject,), 0)
        async with self._look_ups:
            answer = await self._merchant.call(call, self._merchant.call_timeout)
        if not isinstance(answer, Done):
            raise IncompleteListing(f"{listed.seen.subject} could not be read: {answer.reason}")
        return answer.observations
