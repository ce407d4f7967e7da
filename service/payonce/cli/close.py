from datetime import datetime

import click
import msgspec

from payonce.books.closing import Closing, close_through
from payonce.books.report_formats import describe_lock
from payonce.cli.common import (
    current_settings,
    inert,
    json_option,
    merchant_option,
    require_merchant,
    run,
)
from payonce.codec import to_text
from payonce.errors import CannotRun
from payonce.features import new_kernel
from payonce.fields import Name
from payonce.kernel.execute import CommandContext
from payonce.sandbox.clock import install_clock
from payonce.storage import open_store


@click.command()
@click.option(
    "--through",
    required=True,
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="DAY",
    help="The last day to lock, as 2027-01-31.",
)
@click.option("--name", envvar="USER", help="Who closes the books.  [default: $USER]")
@json_option
@merchant_option
def close(through: datetime, name: str | None, as_json: bool, merchant_id: str) -> None:
    """Lock the books through a day that has ended, for good."""
    try:
        msgspec.convert(name, Name | None)
    except msgspec.ValidationError:
        raise CannotRun("--name takes one line of 1 to 255 characters.") from None
    settings = current_settings()

    async def work() -> Closing:
        async with open_store(settings) as database:
            await require_merchant(database, merchant_id)
            context = CommandContext(merchant_id, "the command line")
            return await close_through(
                new_kernel(database, settings, await install_clock(database)),
                context,
                through.date(),
                name,
            )

    closing = run(work())
    locked = describe_lock(closing, settings.time_zone_of(merchant_id))
    lines = [locked, *(f"To do: {sentence}" for sentence in closing.to_do)]
    click.echo(to_text(closing) if as_json else "\n".join(map(inert, lines)))
