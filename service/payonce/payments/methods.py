"""The provider's part in saving and removing a method. These calls move no money.

Each has a key that follows from its record, so a repeat after a crash or a restore is the same
call. What a request leaves unfinished, `MethodKeeper` finishes.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from payonce.background import TaskPool, Timer
from payonce.db.paging import Window
from payonce.errors import invalid_request
from payonce.kernel.execute import CommandContext, Decision, Kernel
from payonce.kernel.idempotency import Caller, Reply, answer
from payonce.kernel.merchants import Merchant, Merchants
from payonce.kernel.receipts import find_key
from payonce.kernel.records import list_records
from payonce.providers.vault import SetupRequest, Vault, VaultUnavailable
from payonce_model.core.calls import SetupSeen, SetupStatus
from payonce_model.core.draft import Draft
from payonce_model.core.time import HOUR, MINUTE, SECOND, Instant
from payonce_model.lifecycles.saved_method import FAILED, PENDING, REMOVING
from payonce_model.payments import methods
from payonce_model.payments.methods import SavedMethod

T = TypeVar("T")

SWEEP_EVERY = MINUTE
# A request that races another for one key is told to wait, and the other is done in a moment.
TRIES = 3
PAUSE_SECONDS = 0.3


def vault_of(merchant: Merchant) -> Vault:
    if not isinstance(merchant.provider, Vault):
        raise invalid_request(f"{merchant.provider_name} cannot save payment methods.")
    return merchant.provider


async def _ask(merchant: Merchant, call: Callable[[], Awaitable[T]]) -> T:
    await merchant.checked_provider()
    try:
        async with asyncio.timeout(merchant.call_timeout / SECOND):
            for _ in range(TRIES - 1):
                with suppress(VaultUnavailable):
                    return await call()
                await asyncio.sleep(PAUSE_SECONDS)
            return await call()
    except TimeoutError:
        raise VaultUnavailable("it did not answer in time") from None


async def prepare_to_save(kernel: Kernel, caller: Caller, customer_id: str) -> None:
    """Not for a request that is only repeated: its customer may have been erased since."""
    if (key := caller.idempotency_key) and (cause := caller.cause):
        named = caller.merchant.id, key.key, key.scope
        if await find_key(kernel.database, *named, kernel.clock(), cause.key):
            return
    await ensure_provider_customer(kernel, caller.merchant, caller.actor, customer_id)


async def begin_saving(
    kernel: Kernel, caller: Caller, customer_id: str, decision: Decision[SavedMethod]
) -> Reply:
    """If an erasure comes between the two steps, they are taken again, for a new customer."""
    for _ in range(TRIES):
        await prepare_to_save(kernel, caller, customer_id)
        if (reply := await answer(kernel, caller, decision, 201)).status != 409:
            break
    return reply


async def ensure_provider_customer(
    kernel: Kernel, merchant: Merchant, actor: str, customer_id: str
) -> None:
    def key_if_missing(draft: Draft) -> str | None:
        is_there = methods.find_provider_customer(draft, customer_id)
        return None if is_there else methods.provider_customer_key(draft, customer_id)

    context, vault = CommandContext(merchant, actor), vault_of(merchant)
    if key := await kernel.execute(context, key_if_missing):
        theirs = await _ask(merchant, partial(vault.create_customer, key))
        keeping = partial(methods.keep_provider_customer, customer_id=customer_id, theirs=theirs)
        await kernel.execute(context, keeping)


async def carry_on(
    kernel: Kernel,
    merchant: Merchant,
    actor: str,
    method: SavedMethod,
    *,
    is_back: bool = False,
    action_result: str | None = None,
) -> SavedMethod:
    """Makes the call that the method is waiting for, if any. If that fails, it goes on waiting."""
    merchant = merchant.at(method.provider_account)
    context, vault = CommandContext(merchant, actor), vault_of(merchant)
    if method.state is PENDING:
        request = SetupRequest(
            method.id, method.provider_customer_id, method.token, method.return_url, action_result
        )
        call = partial(vault.set_up, request)
        can_read = merchant.policy.traits.can_look_up
        if method.setup_id and can_read:
            call = partial(vault.read_setup, method.setup_id, is_back=is_back)
        seen: SetupSeen | None = None
        # Where a setup cannot be read, only what the browser brings back takes it further.
        if can_read or action_result or not method.setup_id:
            with suppress(VaultUnavailable):
                seen = await _ask(merchant, call)
        method = await kernel.execute(context, partial(methods.hear_setup, id=method.id, seen=seen))
        is_saved = seen and seen.status is SetupStatus.SUCCEEDED
        # It was removed or erased while the provider was saving it.
        if method.state is FAILED and is_saved and seen and seen.method and seen.method.token:
            with suppress(VaultUnavailable):
                detaching = partial(vault.detach, f"{method.id}:detach", seen.method.token)
                await _ask(merchant, detaching)
        return method
    if method.state is REMOVING:
        with suppress(VaultUnavailable):
            await _ask(merchant, partial(vault.detach, f"{method.id}:detach", method.token))
            return await kernel.execute(context, partial(methods.note_detached, id=method.id))
    return method


class MethodKeeper:
    """Follows setups that no browser came back from, and removals that the provider missed."""

    def __init__(self, kernel: Kernel, merchants: Merchants) -> None:
        self._kernel, self._merchants = kernel, merchants
        self._timer = Timer(SWEEP_EVERY, kernel.clock())
        self._swept_at: Instant = 0
        self.pool = TaskPool(1)

    async def run_once(self) -> None:
        now = self._kernel.clock()
        if not self._timer.is_due(now):
            return
        is_new_hour = now // HOUR != self._swept_at // HOUR
        self._swept_at = now
        self._timer.set(now)
        for merchant in self._merchants.known:
            if self.pool.room(merchant.id) and not self._merchants.is_elsewhere(merchant.id):
                # What has waited for hours is a bank's slow check, and providers ration reads.
                since = None if is_new_hour else now - 2 * HOUR
                self.pool.start(merchant.id, "saved methods", self._sweep(merchant, since))

    async def _sweep(self, merchant: Merchant, since: Instant | None) -> None:
        for state, start in ((PENDING, since), (REMOVING, None)):
            after, has_more = None, True
            while has_more:
                window = Window(100, after, start)
                page = await list_records(
                    self._kernel, merchant.id, SavedMethod, window, state=state
                )
                for method in page.data:
                    assert isinstance(method, SavedMethod)
                    await carry_on(self._kernel, merchant, "recovery", method)
                    after = method.id
                has_more = page.has_more
