"""What the commands share."""

import asyncio
import os
from collections.abc import Coroutine
from typing import Any, TypeVar

import click

from payonce.database.opening import require_existing
from payonce.database.port import Unavailable
from payonce.errors import CannotRun
from payonce.logs import configure_logging
from payonce.settings import DEFAULT_MERCHANT, Settings, check_merchant_id, load_settings

T = TypeVar("T")

merchant_option = click.option(
    "--merchant",
    "merchant_id",
    default=DEFAULT_MERCHANT,
    show_default=True,
    callback=lambda context, option, value: check_merchant_id(value),
    help="Whose data to use.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def current_settings(*, creates_database: bool = False) -> Settings:
    """A command that only reads must not report on an empty database that it has just made."""
    configure_logging()
    settings = load_settings(os.environ)
    if not creates_database:
        require_existing(settings.database_url)
    return settings


def run(work: Coroutine[Any, Any, T]) -> T:
    try:
        return asyncio.run(work)
    except Unavailable as error:
        raise CannotRun(f"The database is not available: {error}") from error
