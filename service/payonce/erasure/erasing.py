"""An erasure from its request to its end. Every step is safe to take again, and by two at once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from sqlalchemy import func, select

from payonce.background import TaskPool, Timer
from payonce.db.paging import matching
from payonce.db.schema import merchants as merchant_rows
from payonce.db.schema import records
from payonce.erasure.belongings import BATCH, belongings_of, in_batches
from payonce.erasure.traces import erase_traces, forget_attempts
from payonce.errors import Problem, found
from payonce.kernel.execute import CommandContext, Kernel
from payonce.kernel.merchants import Merchant, Merchants
from payonce.kernel.stores import decode_record
from payonce.payments import methods
from payonce.payments.charged import customer_ids
from payonce.providers.port import Forgetting
from payonce_model.core.records import Record
from payonce_model.core.refusals import Refusal
from payonce_model.core.time import MINUTE
from payonce_model.erasure import decide
from payonce_model.erasure.decide import Belonging, NotErasable
from payonce_model.erasure.obstacles import Obstacle
from payonce_model.erasure.records import Erasure, erasure_id
from payonce_model.lifecycles.saved_method import REMOVING
from payonce_model.payments.methods import SavedMethod
from payonce_model.payments.records import Payment

MAX_LISTED = 100
SWEEP_EVERY = MINUTE


async def erase_customer(
    kernel: Kernel, merchant: Merchant, actor: str, customer_id: str
) -> Erasure:
    """With nothing new to erase, it answers with the customer's latest erasure."""
    latest, next_id = await _latest(kernel, merchant, customer_id)
    if latest and latest.completed_at is None:
        latest = await carry_on(kernel, merchant, actor, latest)
        if latest.has_records_left:
            return latest
    if not (belongings := await survey(kernel, merchant, customer_id)):
        # A rival may have begun since the first look.
        latest = found((await _latest(kernel, merchant, customer_id))[0], "customer")
        return latest if latest.id != next_id else await carry_on(kernel, merchant, actor, latest)
    last_position = max(each.position for each in belongings)
    new = Erasure(id=next_id, customer_id=customer_id, last_position=last_position)
    beginning = partial(decide.begin, erasure=new, first=next(in_batches(belongings)))
    with _refusing():
        erasure = await kernel.execute(CommandContext(merchant, actor), beginning)
    return await carry_on(kernel, merchant, actor, erasure)


async def survey(kernel: Kernel, merchant: Merchant, customer_id: str) -> list[Belonging]:
    """What an erasure would rewrite, or its refusal. Changes nothing."""
    ids, context = customer_ids(merchant, customer_id), CommandContext(merchant, "erasure")
    belongings = await belongings_of(kernel.database, merchant.id, ids)
    obstacles: list[Obstacle] = []
    with _refusing():
        for batch in in_batches(belongings):
            obstacles += await kernel.execute(context, partial(decide.obstacles_in, batch=batch))
        if obstacles:
            raise NotErasable(obstacles)
    return belongings


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        obstacles = refusal.obstacles[:MAX_LISTED] if isinstance(refusal, NotErasable) else []
        raise Problem(409, refusal.code, refusal.detail, obstacles=obstacles) from None


async def _latest(
    kernel: Kernel, merchant: Merchant, customer_id: str
) -> tuple[Erasure | None, str]:
    """With the id of the next."""
    latest, number = None, 0
    while True:
        next_id = erasure_id(merchant.policy.install, customer_id, number)
        if not isinstance(record := await kernel.find(merchant.id, Record, next_id), Erasure):
            return latest, next_id
        latest, number = record, number + 1


async def carry_on(kernel: Kernel, merchant: Merchant, actor: str, erasure: Erasure) -> Erasure:
    context, ours = CommandContext(merchant, actor), (kernel.database, merchant.id)
    waiting: list[str] = []
    if erasure.customer_id and erasure.has_records_left:
        ids, has_changed = customer_ids(merchant, erasure.customer_id), True
        # Until a record is rewritten, a request can make another from it.
        while has_changed:
            belongings = await belongings_of(*ours, ids, erasure.tombstone)
            has_changed, waiting = await _rewrite(kernel, context, erasure, belongings)
        if not waiting:
            await forget_attempts(*ours, ids)
    erased = await belongings_of(*ours, [erasure.tombstone])
    await erase_traces(kernel.database, merchant, [each.id for each in erased])
    saved = [each for each in erased if each.noun == SavedMethod.noun]
    attached = [each.id for each in saved if not await _detach(kernel, merchant, actor, each.id)]
    await _rewrite(kernel, context, erasure, saved)
    remembered = await _forget(merchant, [each.id for each in erased if each.family is Payment])
    left = erasure.id, waiting[:MAX_LISTED], (attached + remembered)[:MAX_LISTED]
    erasure = await kernel.execute(context, lambda draft: decide.conclude(draft, *left))
    await kernel.database.empty_log()
    return erasure


async def _rewrite(
    kernel: Kernel, context: CommandContext, erasure: Erasure, belongings: Sequence[Belonging]
) -> tuple[bool, list[str]]:
    steps = [
        await kernel.execute(context, partial(decide.rewrite, erasure=erasure, batch=batch))
        for batch in in_batches(belongings)
    ]
    return any(s.has_changed for s in steps), [w for s in steps for w in s.waiting_for]


async def _detach(kernel: Kernel, merchant: Merchant, actor: str, method_id: str) -> bool:
    method = await kernel.load(merchant.id, SavedMethod, method_id)
    if method.state is REMOVING:
        method = await methods.carry_on(kernel, merchant, actor, method)
    return method.state is not REMOVING


async def _forget(merchant: Merchant, payment_ids: list[str]) -> list[str]:
    """At every account, since any may have had an attempt. Returns those that are left."""
    providers = [each.provider for each in merchant.accounts.values()]
    for first in range(0, len(payment_ids), BATCH):
        try:
            for provider in providers:
                if isinstance(provider, Forgetting):
                    await provider.forget(payment_ids[first : first + BATCH])
        except Problem:
            return payment_ids[first:]
    return []


# For each merchant: how many erasures it has, and how many of them are not complete.
_COUNTS = (
    select(records.c.merchant_id, func.count(), func.count(records.c.customer_id))
    .where(records.c.merchant_id.in_(select(merchant_rows.c.merchant_id)))
    .where(records.c.kind == Erasure.noun)
    .group_by(records.c.merchant_id)
)


class ErasureKeeper:
    """Finishes what a crash cut short, or what had to wait."""

    def __init__(self, kernel: Kernel, merchants: Merchants) -> None:
        self._kernel, self._merchants = kernel, merchants
        self._timer = Timer(SWEEP_EVERY, kernel.clock())
        # How many were complete when this worker last emptied the log.
        self._completed = 0
        self.pool = TaskPool(1)

    async def run_once(self) -> None:
        database, now = self._kernel.database, self._kernel.clock()
        if not self._timer.is_due(now):
            return
        self._timer.set(now)
        completed = 0
        for merchant_id, count, unfinished in await database.query(_COUNTS):
            completed += count - unfinished
            is_here = not self._merchants.is_elsewhere(merchant_id)
            if unfinished and is_here and self.pool.room(merchant_id):
                self.pool.start(merchant_id, "erasures", self._finish(merchant_id))
        # A crash, or a long read, may have kept an erasure from emptying it.
        if completed != self._completed and await database.empty_log():
            self._completed = completed

    async def _finish(self, merchant_id: str) -> None:
        kernel, merchant = self._kernel, await self._merchants.get(merchant_id)
        ours = matching(records, merchant_id=merchant_id, kind=Erasure.noun)
        query = select(records).where(*ours, records.c.customer_id.is_not(None))
        for row in await kernel.database.query(query):
            await carry_on(kernel, merchant, "recovery", decode_record(row["record"], Erasure))
