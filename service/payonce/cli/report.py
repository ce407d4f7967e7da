from datetime import datetime

import click

from payonce.cli.common import current_settings, json_option, merchant_option, run
from payonce.cli.reconcile import read_time
from payonce.codec import to_text
from payonce.errors import CannotRun, Problem
from payonce.reconciliation import closing_formats
from payonce.reconciliation.closing import ClosingReport, closing_report
from payonce.store import accounts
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
            if not await accounts.merchant_exists(database, merchant_id):
                raise CannotRun(f"The database has no merchant {merchant_id}. See --merchant.")
            return await closing_report(database, merchant_id, start, end)

    try:
        result = run(work())
    except Problem as error:
        raise CannotRun(str(error)) from error
    if as_csv:
        click.echo(closing_formats.as_csv(result), nl=False)
    else:
        click.echo(to_text(result) if as_json else closing_formats.as_text(result))
    if result.has_faults:
        raise SystemExit(1)
