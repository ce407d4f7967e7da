"""What a person does about a restore: see where it stands, begin a hold, and end one."""

from dataclasses import replace
from functools import partial

from sqlalchemy import update

from payonce.db.schema import catch_ups
from payonce.errors import Problem
from payonce.kernel.execute import CommandContext, Kernel
from payonce.kernel.merchants import Merchant, load_recovery
from payonce.providers.port import IncompleteListing
from payonce.recovery import signs
from payonce.recovery.catch_up import CatchUp, CatchUpContext, finish_restore
from payonce_model.core import recovery
from payonce_model.core.recovery import Recovery
from payonce_model.lifecycles.recovery import CATCHING_UP, HELD


async def hold(kernel: Kernel, merchant: Merchant, actor: str) -> Recovery:
    database = kernel.database
    since = await signs.last_commit_at(database, merchant.id)
    holding = partial(recovery.hold, install=merchant.policy.install, since=since)
    record = await kernel.execute(CommandContext(merchant.id, actor), holding)
    # A running worker then makes a pass at once.
    is_ours = catch_ups.c.merchant_id == merchant.id
    await database.change(update(catch_ups).where(is_ours).values(due_at=0))
    return record


async def resume(kernel: Kernel, merchant: Merchant, actor: str, *, force: bool) -> Recovery:
    """It catches up first, since no worker may be running. `force` goes on even if it cannot."""
    if (record := await load_recovery(kernel.database, merchant)).state in (CATCHING_UP, HELD):
        try:
            await _catch_up(kernel, merchant)
        except IncompleteListing as error:
            if not force:
                detail = f"{merchant.id} could not catch up with its provider: {error}."
                raise Problem(503, "unavailable", detail) from None
        record = await load_recovery(kernel.database, merchant)
    context = CatchUpContext(merchant, actor)
    if record.state is CATCHING_UP:
        reason = "a person went on without the provider's listings"
        giving_up = partial(recovery.finish_catching_up, noticed_at=record.lost_until_at)
        await kernel.execute(context, partial(giving_up, reason=reason))
    if record.state in (CATCHING_UP, HELD):
        await kernel.execute(context, recovery.resume)
    return await load_recovery(kernel.database, merchant)


async def _catch_up(kernel: Kernel, merchant: Merchant) -> None:
    catch_up = CatchUp(kernel, merchant, await signs.listed_until(kernel.database, merchant.id))
    await catch_up.read_all()
    if merchant.gate.recovery.state is CATCHING_UP:
        await finish_restore(kernel, merchant, catch_up)


async def status(kernel: Kernel, merchant: Merchant, shown: list[recovery.Sign]) -> Recovery:
    """`shown` are the signs that the database bears, which no worker has acted on yet."""
    record = await load_recovery(kernel.database, merchant)
    if not shown or record.state is CATCHING_UP:
        return record
    since = await signs.last_commit_at(kernel.database, merchant.id)
    is_elsewhere = record.is_elsewhere or recovery.Sign.ELSEWHERE in shown
    lost = {"lost_from_at": since, "lost_until_at": kernel.clock()}
    return replace(record, state=CATCHING_UP, sign=shown[0], is_elsewhere=is_elsewhere, **lost)  # type: ignore[arg-type]
