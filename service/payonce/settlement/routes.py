"""The routes of reconciliation runs and payouts."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from hashlib import sha256
from tempfile import TemporaryFile
from typing import Annotated, Any

from litestar import Response, get, post
from litestar.di import Provide
from litestar.params import FromPath, JSONBody
from msgspec import Meta
from msgspec.structs import asdict

from payonce.clock import to_datetime
from payonce.db.paging import Page
from payonce.db.port import Unavailable
from payonce.fields import Name, Prose
from payonce.kernel.api_keys import signer
from payonce.kernel.execute import CommandContext, Kernel
from payonce.kernel.idempotency import Caller
from payonce.settlement import history, payouts, run, withdrawal
from payonce.settlement.layouts import saved_layouts
from payonce.settlement.loading import open_files
from payonce.settlement.look_ups import looking_up
from payonce.settlement.payment_lines import LineView, lines_of
from payonce.settlement.payouts import confirm_credit, read_payout
from payonce.settlement.proofs import ListedPayout, PayoutDetail
from payonce.settlement.pulling import one_to_pull, reconcile_with_provider
from payonce.settlement.readers.files import MAX_FILE_BYTES, Source
from payonce.settlement.results import Run, Signature
from payonce.web.admission import Heavy
from payonce.web.controller import (
    ApiController,
    CallerDep,
    KernelDep,
    Once,
    Query,
    Turn,
    admit,
    record_action,
)
from payonce.web.guards import finance, support
from payonce.web.problems import ILLEGAL
from payonce.web.request import ApiRequest
from payonce.web.schemas import ListQuery, Period, Strict
from payonce_model.lifecycles.payout import PayoutState
from payonce_model.payments.records import Payment


class RunQuery(Period):
    lag_hours: Annotated[int, Meta(ge=0, le=run.MAX_LAG_HOURS)] = run.DEFAULT_LAG_HOURS
    provider_account: Name | None = None


class RunListQuery(ListQuery):
    provider_account: Name | None = None


class PayoutQuery(ListQuery):
    state: PayoutState | None = None
    payment_id: Name | None = None
    provider_account: Name | None = None


class BankConfirmation(Strict):
    bank_entry_id: Name
    name: Name | None = None


class Reason(Strict):
    """Who and why. Without a `name`, the API key's is used."""

    name: Name | None = None
    note: Prose | None = None

    async def signed(self, kernel: Kernel, caller: Caller) -> Signature:
        name = self.name or await signer(kernel.database, caller.merchant.id, caller.actor)
        return Signature(name, self.note, to_datetime(kernel.clock()))


async def _receive_upload(request: ApiRequest) -> AsyncIterator[Caller]:
    """Keeps the body on disk before admitting the caller, so that a slow upload holds no place."""
    try:
        with TemporaryFile() as file:
            digest = sha256()
            async for chunk in request.stream():
                digest.update(chunk)
                await asyncio.to_thread(file.write, chunk)
            file.seek(0)
            # The digest stands for the body in the key's fingerprint.
            request.data, request.state.upload = digest.hexdigest(), file
            with admit(request) as caller:
                yield caller
    except OSError as error:
        raise Unavailable(f"in the temporary directory: {error}") from error


class SettlementController(ApiController):
    tags = ("Reconciliation",)

    @post(
        "/reconciliation",
        guards=[finance],
        status_code=200,
        raw_body="text/csv",
        request_max_body_size=MAX_FILE_BYTES,
        dependencies={"caller": Provide(_receive_upload)},
    )
    async def reconcile(
        self,
        request: ApiRequest,
        params: Query[RunQuery],
        kernel: KernelDep,
        caller: CallerDep,
        turn: Turn,
        once: Once,
    ) -> Response[Run]:
        """Reconcile a settlement file or bank statement. A bad one is `malformed_settlement`."""

        async def work() -> Run:
            async with turn(Heavy.RECONCILIATION):
                zone = kernel.time_zone(caller.merchant.id)
                layouts = await saved_layouts(kernel, caller.merchant.id)
                files = await open_files([Source(None, request.state.upload)], zone, layouts)
                options = _run_options(kernel, caller, params)
                return await run.reconcile(kernel, caller.merchant.id, files, **options)

        return await once(work)

    @post("/reconciliation/provider", guards=[finance], status_code=200)
    async def reconcile_from_provider(
        self, params: Query[RunQuery], kernel: KernelDep, caller: CallerDep, turn: Turn, once: Once
    ) -> Response[Run]:
        """Reconcile a period's lines from one account's API. An incomplete listing is a 503."""

        async def work() -> Run:
            async with turn(Heavy.RECONCILIATION):
                at = one_to_pull(caller.merchant, params.provider_account)
                return await reconcile_with_provider(
                    kernel, at, **_run_options(kernel, caller, params)
                )

        return await once(work)

    @get("/reconciliation", guards=[support])
    async def list_runs(
        self, params: Query[RunListQuery], kernel: KernelDep, caller: CallerDep
    ) -> Page[Run]:
        """List runs, newest first, with their progress and without their exceptions."""
        ours, account = (kernel.database, caller.merchant.id), params.provider_account
        return await history.list_runs(*ours, params.window(), kernel.clock(), account)

    @get("/reconciliation/{run_id:str}", guards=[support])
    async def get_run(self, run_id: FromPath[str], kernel: KernelDep, caller: CallerDep) -> Run:
        """Read a run."""
        return await history.read_run(kernel.database, caller.merchant.id, run_id, kernel.clock())

    @post(
        "/reconciliation/{run_id:str}/confirm",
        guards=[finance],
        status_code=200,
        refusals=[ILLEGAL],
    )
    async def confirm_run(
        self,
        run_id: FromPath[str],
        data: JSONBody[Reason],
        kernel: KernelDep,
        caller: CallerDep,
        turn: Turn,
        once: Once,
    ) -> Response[Run]:
        """Post a run that waits in `needs_confirmation`: its files are yours."""

        async def work() -> Run:
            async with turn(Heavy.RECONCILIATION):
                await _record_on_run(kernel, caller, run_id, "Confirmation sent")
                signature = await data.signed(kernel, caller)
                look_up = looking_up(kernel, caller.merchant)
                return await run.confirm(
                    kernel, caller.merchant.id, run_id, signature, look_up=look_up
                )

        return await once(work)

    @post(
        "/reconciliation/{run_id:str}/withdraw",
        guards=[finance],
        status_code=200,
        refusals=[ILLEGAL],
    )
    async def withdraw_run(
        self,
        run_id: FromPath[str],
        data: JSONBody[Reason],
        kernel: KernelDep,
        caller: CallerDep,
        turn: Turn,
        once: Once,
    ) -> Response[Run]:
        """Reverse the lines that only this run lists, and close their cases."""

        async def work() -> Run:
            async with turn(Heavy.RECONCILIATION):
                await _record_on_run(kernel, caller, run_id, "Withdrawal sent")
                context = CommandContext(caller.merchant.id, caller.actor)
                signature = await data.signed(kernel, caller)
                return await withdrawal.withdraw(kernel, context, run_id, signature)

        return await once(work)

    @get("/payments/{payment_id:str}/settlement-lines", guards=[support])
    async def list_settlement_lines(
        self, payment_id: FromPath[str], kernel: KernelDep, caller: CallerDep
    ) -> Page[LineView]:
        """The provider's lines for a payment: what each movement settled as, and at what rate."""
        payment = await kernel.load(caller.merchant.id, Payment, payment_id)
        return Page(await lines_of(kernel.database, caller.merchant.id, payment), False)

    @get("/payouts", guards=[support])
    async def list_payouts(
        self, params: Query[PayoutQuery], kernel: KernelDep, caller: CallerDep
    ) -> Page[ListedPayout]:
        """List payouts, newest first. `payment_id` finds the one that lists a payment's capture."""
        return await payouts.list_payouts(
            kernel.database, caller.merchant.id, params.window(), **params.filters()
        )

    @get("/payouts/{payout_id:str}", guards=[support])
    async def get_payout(
        self, payout_id: FromPath[str], kernel: KernelDep, caller: CallerDep
    ) -> PayoutDetail:
        """Read a payout, with its three proofs."""
        return await read_payout(kernel.database, caller.merchant.id, payout_id)

    @post("/payouts/{payout_id:str}/confirm", guards=[finance], status_code=200, refusals=[ILLEGAL])
    async def confirm_payout(
        self,
        payout_id: FromPath[str],
        data: JSONBody[BankConfirmation],
        kernel: KernelDep,
        caller: CallerDep,
        once: Once,
    ) -> Response[PayoutDetail]:
        """Confirm, in your name, that a bank entry of the same amount is this payout."""

        async def work() -> PayoutDetail:
            payout = await read_payout(kernel.database, caller.merchant.id, payout_id)
            await record_action(kernel, caller, payout.id, "Confirmation sent")
            context = CommandContext(caller.merchant, caller.actor)
            name = data.name or await signer(kernel.database, caller.merchant.id, caller.actor)
            return await confirm_credit(kernel, context, payout.id, data.bank_entry_id, name)

        return await once(work)

    @post("/payouts/{payout_id:str}/unmatch", guards=[finance], status_code=200, refusals=[ILLEGAL])
    async def unmatch_payout(
        self,
        payout_id: FromPath[str],
        data: JSONBody[Reason],
        kernel: KernelDep,
        caller: CallerDep,
        once: Once,
    ) -> Response[PayoutDetail]:
        """Untie a payout from a bank entry that is not its own. Then confirm the right one."""

        async def work() -> PayoutDetail:
            payout = await read_payout(kernel.database, caller.merchant.id, payout_id)
            await record_action(kernel, caller, payout.id, "Correction sent")
            context = CommandContext(caller.merchant, caller.actor)
            name = (await data.signed(kernel, caller)).name
            return await payouts.unmatch_credit(kernel, context, payout.id, name, data.note)

        return await once(work)


async def _record_on_run(kernel: Kernel, caller: Caller, run_id: str, action: str) -> None:
    await history.require_run(kernel.database, caller.merchant.id, run_id)
    await record_action(kernel, caller, run_id, action)


def _run_options(kernel: Kernel, caller: Caller, params: RunQuery) -> dict[str, Any]:
    on_start = partial(record_action, kernel, caller, action="Started")
    return asdict(params) | {"on_start": on_start, "look_up": looking_up(kernel, caller.merchant)}
