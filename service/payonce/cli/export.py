from datetime import datetime
from typing import get_args

import click

from payonce.books.export import Export, Format, Grouping, chosen_names
from payonce.cli.common import current_settings, merchant_option, read_time, require_merchant, run
from payonce.features import new_kernel
from payonce.periods import Period
from payonce.sandbox.clock import install_clock
from payonce.settlement.accounts import require_account
from payonce.storage import open_store
from payonce_model.books.journal import account_names


@click.command()
@click.option("--format", type=click.Choice(get_args(Format)), default="csv", show_default=True)
@click.option("--from", "start", metavar="DAY", callback=read_time, help="First day, or a time.")
@click.option("--to", "end", metavar="DAY", callback=read_time, help="Last day, or a time.")
@click.option(
    "--by",
    type=click.Choice(get_args(Grouping)),
    default="posting",
    show_default=True,
    help="An entry for each posting, or each day's sums.",
)
@click.option("--accounts", default="", metavar="NAMES", help="Your names, as sales=4000,bank=1200")
@click.option("--account", help="Which provider account.  [default: all]")
@merchant_option
def export(
    format: Format,
    start: datetime | None,
    end: datetime | None,
    by: Grouping,
    accounts: str,
    account: str | None,
    merchant_id: str,
) -> None:
    """Print the journal, for an accountant."""
    settings = current_settings()

    async def work() -> None:
        period = Period.between(start, end, settings.time_zone_of(merchant_id))
        names = chosen_names(account_names(settings.merchant(merchant_id).account_names), accounts)
        async with open_store(settings) as database:
            await require_merchant(database, merchant_id)
            await require_account(database, merchant_id, account)
            journal = Export(merchant_id, period, format, by, names, account)
            async for text in journal.text(
                new_kernel(database, settings, await install_clock(database))
            ):
                # As bytes, so that the file is UTF-8 whatever the terminal's encoding is.
                click.echo(text.encode(), nl=False)

    run(work())
