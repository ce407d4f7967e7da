from datetime import datetime

import click

from payonce.cli.common import (
    account_option,
    account_settings,
    current_settings,
    merchant_option,
    read_time,
    require_merchant,
    run,
)
from payonce.clock import to_instant
from payonce.errors import CannotRun
from payonce.providers.port import IncompleteListing
from payonce.recovery.importing import Import, Progress
from payonce.wiring import open_service
from payonce_model.core.time import in_words


@click.command("import")
@click.option(
    "--from",
    "start",
    required=True,
    metavar="TIME",
    callback=read_time,
    help="The earliest charge.",
)
@merchant_option
@account_option
def importing(start: datetime, merchant_id: str, account: str) -> None:
    """Take in the account's earlier charges. Each comes once, with its refunds and disputes."""
    settings = current_settings()
    account_settings(settings, merchant_id, account)

    async def work() -> Progress:
        async with open_service(settings, background=False) as service:
            await require_merchant(service.database, merchant_id)
            merchant = (await service.merchants.get(merchant_id)).at(account)
            return await Import(service.kernel, merchant, to_instant(start), _show).run()

    try:
        done = run(work())
    except IncompleteListing as error:
        raise CannotRun(
            f"The import stopped: {error}. What it took in stays, and the same command goes on."
        ) from None
    click.echo(
        f"Imported {done.imported:,} of {done.listed:,} charges. The others were here already, "
        "or have taken no money."
    )


def _show(progress: Progress) -> None:
    if progress.reached_at:
        counts = f"{progress.listed:,} read, {progress.imported:,} imported"
        click.echo(f"{counts}, back to {in_words(progress.reached_at)}", err=True)
