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
from payonce.recovery.catch_up import CatchUp, CatchUpContext, doubt_open_payments, finish_restore
from payonce_model.core import recovery
from payonce_model.core.recovery import Recovery
from payonce_model.lifecycles.recovery import CATCHING_UP, NORMAL


async def hold(kernel: Kernel, merchant: Merchant, actor: str) -> Recovery:
    database = kernel.database
    since = await signs.last_commit_at(database, merchant.id)
    holding = partial(recovery.hold, install=merchant.policy.install, since=since)
    record = await kernel.execute(CommandContext(merchant.id, actor), holding)
    # Where no listing shows the restore, nothing else would stop open payments from going on.
    for account in merchant.accounts.values():
        await doubt_open_payments(kernel, account)
    # A running worker then makes a pass at once.
    is_ours = catch_ups.c.merchant_id == merchant.id
    await database.change(update(catch_ups).where(is_ours).values(due_at=0))
    return record


async def resume(kernel: Kernel, merchant: Merchant, actor: str, *, force: bool) -> Recovery:
    """It catches up first, since no worker may be running. `force` goes on even if it cannot."""
    if (await load_recovery(kernel.database, merchant)).state is NORMAL:
        return merchant.gate.recovery
    accounts = merchant.accounts.values()
    for account in accounts:
        try:
            await _catch_up(kernel, account)
        except IncompleteListing as error:
            if not force:
                detail = f"{merchant.id} could not catch up with {account.policy.account}: {error}."
                raise Problem(503, "unavailable", detail) from None
    record = await load_recovery(kernel.database, merchant)
    for account in accounts:
        if account.gate.is_catching_up:
            await _go_on_unread(kernel, account, actor, record, force=force)
    if (await load_recovery(kernel.database, merchant)).state is not NORMAL:
        await kernel.execute(CatchUpContext(merchant, actor), recovery.resume)
    return await load_recovery(kernel.database, merchant)


async def _go_on_unread(
    kernel: Kernel, account: Merchant, actor: str, record: Recovery, *, force: bool
) -> None:
    if not force:
        # A later account's listing has shown a restore, so this one is read again.
        await _catch_up(kernel, account)
        return
    await doubt_open_payments(kernel, account)
    reason = "a person went on without the provider's listings"
    giving_up = partial(recovery.finish_catching_up, noticed_at=record.lost_until_at, reason=reason)
    await kernel.execute(CatchUpContext(account, actor), giving_up)


async def _catch_up(kernel: Kernel, account: Merchant) -> None:
    since = await signs.listed_until(kernel.database, account.id, account.account_name)
    catch_up = CatchUp(kernel, account, since)
    await catch_up.read_all()
    if account.gate.is_catching_up:
        await finish_restore(kernel, account, catch_up)


async def status(kernel: Kernel, merchant: Merchant, shown: list[recovery.Sign]) -> Recovery:
    """`shown` are the signs that the database bears, which no worker has acted on yet."""
    record = await load_recovery(kernel.database, merchant)
    if not shown or record.state is CATCHING_UP:
        return record
    since = await signs.last_commit_at(kernel.database, merchant.id)
    is_elsewhere = record.is_elsewhere or recovery.Sign.ELSEWHERE in shown
    lost = {"lost_from_at": since, "lost_until_at": kernel.clock()}
    return replace(record, state=CATCHING_UP, sign=shown[0], is_elsewhere=is_elsewhere, **lost)  # type: ignore[arg-type]
