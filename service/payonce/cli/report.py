from datetime import datetime

import click

from payonce.books.report import closing_report
from payonce.books.report_formats import WholeReport, as_text
from payonce.books.schemas import ClosingReport
from payonce.cli.common import (
    current_settings,
    json_option,
    merchant_option,
    read_time,
    require_merchant,
    run,
)
from payonce.errors import CannotRun
from payonce.features import new_kernel
from payonce.periods import Period
from payonce.sandbox.clock import install_clock
from payonce.storage import open_store


@click.command()
@click.option("--from", "start", metavar="DAY", callback=read_time, help="First day, or a time.")
@click.option("--to", "end", metavar="DAY", callback=read_time, help="Last day, or a time.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--account", help="Which provider account.  [default: all]")
@merchant_option
def report(
    start: datetime | None,
    end: datetime | None,
    as_json: bool,
    as_csv: bool,
    account: str | None,
    merchant_id: str,
) -> None:
    """Print the closing report. Exits 1 if something is wrong, and not if it is only unproven."""
    if as_json and as_csv:
        raise CannotRun("Choose one of --json and --csv.")
    settings = current_settings()

    async def work() -> ClosingReport:
        period = Period.between(start, end, settings.time_zone_of(merchant_id))
        async with open_store(settings) as database:
            await require_merchant(database, merchant_id)
            asked = (
                new_kernel(database, settings, await install_clock(database)),
                merchant_id,
                period,
            )
            if not as_json and not as_csv:
                made = await closing_report(*asked, account=account)
                click.echo(as_text(made, period.zone))
                return made
            whole = await WholeReport.of(*asked, account)
        async for text in whole.as_json() if as_json else whole.as_csv():
            click.echo(text.encode(), nl=False)
        click.echo(nl=as_json)
        return whole.report

    if run(work()).has_faults:
        raise SystemExit(1)
