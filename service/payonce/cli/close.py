from datetime import datetime

import click

from payonce.books.closing import Closing, close_through
from payonce.books.report_formats import describe_lock
from payonce.cli.common import (
    current_settings,
    inert,
    json_option,
    merchant_option,
    open_kernel,
    run,
)
from payonce.codec import is_name, to_text
from payonce.errors import CannotRun
from payonce.kernel.execute import CommandContext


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
    if name is not None and not is_name(name):
        raise CannotRun("--name takes one line of 1 to 255 characters.")
    settings = current_settings()

    async def work() -> Closing:
        async with open_kernel(settings, merchant_id) as kernel:
            context = CommandContext(merchant_id, "the command line")
            return await close_through(kernel, context, through.date(), name)

    closing = run(work())
    locked = describe_lock(closing, settings.time_zone_of(merchant_id))
    lines = [locked, *(f"To do: {sentence}" for sentence in closing.to_do)]
    click.echo(to_text(closing) if as_json else "\n".join(map(inert, lines)))
