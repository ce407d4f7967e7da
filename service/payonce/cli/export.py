from datetime import datetime
from typing import get_args

import click

from payonce.books.export import Export, Format, Grouping, chosen_names
from payonce.cli.common import (
    any_account_option,
    current_settings,
    from_option,
    merchant_option,
    open_kernel,
    run,
    to_option,
)
from payonce.periods import Period
from payonce.settlement.accounts import require_account
from payonce_model.books.journal import account_names


@click.command()
@click.option("--format", type=click.Choice(get_args(Format)), default="csv", show_default=True)
@from_option
@to_option
@click.option(
    "--by",
    type=click.Choice(get_args(Grouping)),
    default="posting",
    show_default=True,
    help="An entry for each posting, or each day's sums.",
)
@click.option("--accounts", default="", metavar="NAMES", help="Your names, as sales=4000,bank=1200")
@any_account_option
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
        async with open_kernel(settings, merchant_id) as kernel:
            await require_account(kernel.database, merchant_id, account)
            journal = Export(merchant_id, period, format, by, names, account)
            async for text in journal.text(kernel):
                # As bytes, so that the file is UTF-8 whatever the terminal's encoding is.
                click.echo(text.encode(), nl=False)

    run(work())
