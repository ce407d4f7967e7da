from datetime import datetime

import click

from payonce.cli.common import (
    current_settings,
    json_option,
    merchant_option,
    read_time,
    require_merchant,
    run,
)
from payonce.codec import to_text
from payonce.errors import CannotRun
from payonce.settlement import report_formats
from payonce.settlement.report import ClosingReport, closing_report
from payonce.wiring import open_store


@click.command()
@click.option("--from", "start", metavar="TIME", callback=read_time, help="When the period begins.")
@click.option("--to", "end", metavar="TIME", callback=read_time, help="When it ends.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@merchant_option
def report(
    start: datetime | None, end: datetime | None, as_json: bool, as_csv: bool, merchant_id: str
) -> None:
    """Print the closing report. Exits 1 if something is wrong, and not if it is only unproven."""
    if as_json and as_csv:
        raise CannotRun("Choose one of --json and --csv.")
    settings = current_settings()

    async def work() -> ClosingReport:
        async with open_store(settings) as database:
            await require_merchant(database, merchant_id)
            return await closing_report(database, merchant_id, start, end)

    result = run(work())
    if as_csv:
        click.echo(report_formats.as_csv(result), nl=False)
    else:
        click.echo(to_text(result) if as_json else report_formats.as_text(result))
    if result.has_faults:
        raise SystemExit(1)
