"""What the commands share."""

import asyncio
import gc
import os
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

import click
import msgspec

from payonce.cli.printing import inert as inert
from payonce.cli.printing import json_option as json_option
from payonce.db.migrate import require_data
from payonce.db.opening import check_database
from payonce.db.port import Database, Unavailable
from payonce.errors import CannotRun, Problem
from payonce.fields import Time
from payonce.kernel.binding import merchant_exists
from payonce.logs import configure_logging
from payonce.periods import bound_of, plain_date
from payonce.sandbox.clock import install_clock
from payonce.settings import (
    DEFAULT_MERCHANT,
    AccountSettings,
    Settings,
    check_merchant_id,
    load_settings,
)
from payonce.storage import open_store
from payonce_model.core.policy import DEFAULT_ACCOUNT

if TYPE_CHECKING:
    from payonce.kernel.execute import Kernel

T = TypeVar("T")

# Who the audit trail says has acted.
ACTOR = "command-line"

account_option = click.option(
    "--account",
    default=DEFAULT_ACCOUNT,
    show_default=True,
    help="Which of the merchant's provider accounts.",
)
any_account_option = click.option("--account", help="Which provider account.  [default: all]")
merchant_option = click.option(
    "--merchant",
    "merchant_id",
    default=DEFAULT_MERCHANT,
    show_default=True,
    is_eager=True,  # `read_time` needs it
    callback=lambda context, option, value: check_merchant_id(value),
    help="Whose data to use.",
)


def read_time(context: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    """For `--from` and `--to`. A plain date is that whole day of the merchant's."""
    if day := plain_date(text or ""):
        zone = load_settings(os.environ).time_zone_of(context.params["merchant_id"])
        return bound_of(day, "to" if "--to" in option.opts else "from", zone)
    try:
        return None if text is None else msgspec.convert(text, Time)
    except msgspec.ValidationError:
        example = "write a day, 2027-01-15, or a time with its offset: 2027-01-15T00:00:00Z"
        raise click.BadParameter(example) from None


from_option = click.option(
    "--from", "start", metavar="DAY", callback=read_time, help="First day, or a time."
)
to_option = click.option(
    "--to", "end", metavar="DAY", callback=read_time, help="Last day, or a time."
)


def current_settings(*, creates_database: bool = False) -> Settings:
    """A command that needs existing data must not make a database, or report on an empty one."""
    configure_logging()
    settings = load_settings(os.environ)
    if not creates_database:
        run(check_database(settings.database_url, require_data))
    return settings


def run(work: Coroutine[Any, Any, T]) -> T:
    try:
        return asyncio.run(work)
    except Unavailable as error:
        raise CannotRun(f"The database is not available: {error}") from error
    except Problem as error:
        raise CannotRun(str(error)) from error


async def require_merchant(database: Database, merchant_id: str) -> None:
    if not await merchant_exists(database, merchant_id):
        raise CannotRun(f"The database has no merchant {merchant_id}. See --merchant.")


@asynccontextmanager
async def open_kernel(settings: Settings, merchant_id: str) -> AsyncIterator["Kernel"]:
    """For a command about one merchant that calls no provider."""
    # Imported here, so that `keys` does not wait for every feature.
    from payonce.features import new_kernel

    async with open_store(settings) as database:
        await require_merchant(database, merchant_id)
        yield new_kernel(database, settings, await install_clock(database))


def collect_less_garbage() -> None:
    """Imported objects live as long as the process, and our work makes few reference cycles."""
    gc.freeze()
    gc.set_threshold(100_000, 20, 20)


def account_settings(settings: Settings, merchant_id: str, account: str) -> AccountSettings:
    if account not in (accounts := settings.accounts(merchant_id)):
        raise CannotRun(f"{merchant_id} has no account {account!r}, only {', '.join(accounts)}.")
    return accounts[account]
