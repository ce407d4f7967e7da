from datetime import datetime

import click

from payonce.books.report import closing_report
from payonce.books.report_formats import WholeReport, as_text
from payonce.books.schemas import ClosingReport
from payonce.cli.common import (
    any_account_option,
    current_settings,
    from_option,
    json_option,
    merchant_option,
    open_kernel,
    run,
    to_option,
)
from payonce.errors import CannotRun
from payonce.periods import Period


@click.command()
@from_option
@to_option
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@any_account_option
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
        async with open_kernel(settings, merchant_id) as kernel:
            asked = kernel, merchant_id, period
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
