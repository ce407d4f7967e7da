"""The routes of reconciliation runs, payouts and the closing report."""

from functools import partial
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import asdict

from payonce.db.paging import Page
from payonce.fields import Name
from payonce.kernel.api_keys import Role
from payonce.kernel.execute import CommandContext
from payonce.settlement import history, payout_queries, run
from payonce.settlement.loading import open_files
from payonce.settlement.payout_queries import PayoutView
from payonce.settlement.payouts import confirm_credit, read_payout
from payonce.settlement.proofs import PayoutDetail
from payonce.settlement.readers.files import MAX_FILE_BYTES, Source
from payonce.settlement.report import ClosingReport, closing_report
from payonce.settlement.report_formats import as_csv
from payonce.settlement.results import Run
from payonce.settlement.run import reconcile_with_provider
from payonce.web.admission import Heavy
from payonce.web.exchange import Exchange
from payonce.web.operations import KeyUse, route
from payonce.web.schemas import ListQuery, Period, Strict
from payonce_model.lifecycles.payout import PayoutState


class RunQuery(Period):
    lag_hours: Annotated[int, Meta(ge=0, le=run.MAX_LAG_HOURS)] = run.DEFAULT_LAG_HOURS


def _terms(exchange: Exchange) -> dict[str, Any]:
    on_start = partial(exchange.record_action, action="Started")
    return asdict(exchange.query(RunQuery)) | {"on_start": on_start}


@route(
    "POST",
    "/reconciliation",
    role=Role.FINANCE,
    raw_body="text/csv",
    is_upload=True,
    max_body_bytes=MAX_FILE_BYTES,
    query=RunQuery,
    key=KeyUse.AROUND,
    returns=Run,
)
async def reconcile(exchange: Exchange) -> Run:
    """Reconcile a settlement file or bank statement. A broken one is 400 `malformed_settlement`."""
    async with exchange.turn(Heavy.RECONCILIATION):
        return await run.reconcile(
            exchange.kernel,
            exchange.merchant_id,
            await open_files([Source(None, exchange.upload)]),
            **_terms(exchange),
        )


@route(
    "POST",
    "/reconciliation/provider",
    role=Role.FINANCE,
    body=Strict,
    query=RunQuery,
    key=KeyUse.AROUND,
    returns=Run,
)
async def reconcile_from_provider(exchange: Exchange) -> Run:
    """Reconcile a period's lines from the provider's API. An incomplete listing is a 503."""
    async with exchange.turn(Heavy.RECONCILIATION):
        return await reconcile_with_provider(
            exchange.kernel,
            exchange.merchant_id,
            await exchange.caller.merchant.checked_provider(),
            **_terms(exchange),
        )


@route("GET", "/reconciliation", role=Role.SUPPORT, query=ListQuery, returns=Page[Run])
async def list_runs(exchange: Exchange) -> Page[Run]:
    """List runs, newest first, with their progress and without their exceptions."""
    window, now = exchange.query(ListQuery).window(), exchange.kernel.clock()
    return await history.list_runs(exchange.database, exchange.merchant_id, window, now)


@route("GET", "/reconciliation/{run_id}", role=Role.SUPPORT, returns=Run)
async def get_run(exchange: Exchange) -> Run:
    """Read a run."""
    run_id, now = exchange.path("run_id"), exchange.kernel.clock()
    return await history.read_run(exchange.database, exchange.merchant_id, run_id, now)


class PayoutQuery(ListQuery):
    state: PayoutState | None = None
    payment_id: Name | None = None


class BankConfirmation(Strict):
    bank_entry_id: Name
    name: Name


@route("GET", "/payouts", role=Role.SUPPORT, query=PayoutQuery, returns=Page[PayoutView])
async def list_payouts(exchange: Exchange) -> Page[PayoutView]:
    """List payouts, newest first. `payment_id` finds the one that lists a payment's capture."""
    query = exchange.query(PayoutQuery)
    return await payout_queries.list_payouts(
        exchange.database, exchange.merchant_id, query.window(), **query.filters()
    )


@route("GET", "/payouts/{payout_id}", role=Role.SUPPORT, returns=PayoutDetail)
async def get_payout(exchange: Exchange) -> PayoutDetail:
    """Read a payout, with its three proofs."""
    return await read_payout(exchange.database, exchange.merchant_id, exchange.path("payout_id"))


@route(
    "POST",
    "/payouts/{payout_id}/confirm",
    role=Role.FINANCE,
    body=BankConfirmation,
    key=KeyUse.AROUND,
    returns=PayoutDetail,
    refusals=("illegal_transition",),
)
async def confirm_payout(exchange: Exchange) -> PayoutDetail:
    """Confirm, in your name, that a bank entry of the same amount is this payout."""
    body = exchange.body(BankConfirmation)
    payout = await read_payout(exchange.database, exchange.merchant_id, exchange.path("payout_id"))
    await exchange.record_action(payout.id, "Confirmation sent")
    return await confirm_credit(
        exchange.kernel,
        CommandContext(exchange.merchant_id, exchange.caller.actor),
        payout.id,
        body.bank_entry_id,
        body.name,
    )


@route("GET", "/report", role=Role.SUPPORT, query=Period, returns=ClosingReport)
async def get_report(exchange: Exchange) -> ClosingReport:
    """The closing report: for each currency, what closes and what is still unproven."""
    return await _report(exchange)


@route("GET", "/report.csv", role=Role.SUPPORT, query=Period, returns=str, media_type="text/csv")
async def get_report_as_csv(exchange: Exchange) -> str:
    """The closing report, for a spreadsheet."""
    return as_csv(await _report(exchange))


async def _report(exchange: Exchange) -> ClosingReport:
    period = exchange.query(Period)
    async with exchange.turn(Heavy.REPORT):
        return await closing_report(
            exchange.database, exchange.merchant_id, period.start, period.end
        )
