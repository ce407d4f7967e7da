from payonce.api.exchange import Exchange
from payonce.api.operations import route
from payonce.api.shapes import Period
from payonce.engine.admission import Heavy
from payonce.reconciliation.closing import ClosingReport, closing_report
from payonce.reconciliation.closing_formats import as_csv
from payonce.store.accounts import Role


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
