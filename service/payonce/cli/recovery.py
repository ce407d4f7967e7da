from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import click

from payonce.cli.common import ACTOR, current_settings, json_option, require_merchant, run
from payonce.codec import to_text
from payonce.errors import CannotRun, Problem
from payonce.kernel.binding import list_merchants
from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchant
from payonce.recovery import holding, signs
from payonce.recovery.kinds import recovery_view
from payonce.settings import Settings
from payonce.wiring import open_service
from payonce_model.core.recovery import SAYINGS, TO_CHECK, Recovery
from payonce_model.core.time import in_words
from payonce_model.lifecycles.recovery import CATCHING_UP, HELD, NORMAL

merchant_option = click.option("--merchant", "merchant_id", help="Only this one. [default: all]")


@click.group()
def recovery() -> None:
    """See, begin or end the hold that follows a restore."""


@recovery.command()
@merchant_option
@json_option
def status(merchant_id: str | None, as_json: bool) -> None:
    """Say whether the database has gone back in time, and what to check. Changes nothing."""
    settings = current_settings()

    async def work() -> dict[str, Recovery]:
        async with _opened(settings, merchant_id, examines=False) as (kernel, merchants):
            shown = await signs.signs_in(kernel.database, settings.database_url, kernel.clock())
            return {each.id: await holding.status(kernel, each, shown) for each in merchants}

    _show(run(work()), as_json)


@recovery.command()
@merchant_option
@json_option
def hold(merchant_id: str | None, as_json: bool) -> None:
    """Stop renewals and wallet spending. Run it after any restore, before you start payonce."""
    settings = current_settings()

    async def work() -> dict[str, Recovery]:
        async with _opened(settings, merchant_id) as (kernel, merchants):
            return {each.id: await holding.hold(kernel, each, ACTOR) for each in merchants}

    _show(run(work()), as_json)


@recovery.command()
@merchant_option
@json_option
@click.option("--force", is_flag=True, help="Even if the provider's listings cannot be read.")
def resume(merchant_id: str | None, as_json: bool, force: bool) -> None:
    """End the hold, once you have done again what `status` lists. It catches up first."""
    settings = current_settings()

    async def work() -> dict[str, Recovery]:
        async with _opened(settings, merchant_id) as (kernel, merchants):
            if not as_json and any(each.gate.is_holding for each in merchants):
                click.echo(
                    "Ending the hold. You should have done again, from the time that was lost:"
                )
                click.echo("\n".join(f"  - {item}" for item in TO_CHECK))
            try:
                return {
                    m.id: await holding.resume(kernel, m, ACTOR, force=force) for m in merchants
                }
            except Problem as problem:
                raise CannotRun(
                    f"{problem.detail} Try again. With --force the hold ends anyway, and a payment "
                    "that was lost can be made twice."
                ) from None

    _show(run(work()), as_json)


@asynccontextmanager
async def _opened(
    settings: Settings, merchant_id: str | None, *, examines: bool = True
) -> AsyncIterator[tuple[Kernel, list[Merchant]]]:
    async with open_service(settings, background=False, examines=examines) as service:
        if merchant_id:
            await require_merchant(service.database, merchant_id)
        names = [merchant_id] if merchant_id else await list_merchants(service.database)
        yield service.kernel, [await service.merchants.get(name) for name in names]


def _show(records: dict[str, Recovery], as_json: bool) -> None:
    states = {record.state for record in records.values()}
    state = next((each for each in (CATCHING_UP, HELD) if each in states), NORMAL)
    if as_json:
        views = {name: recovery_view(record) for name, record in records.items()}
        click.echo(to_text({"state": state, "merchants": views}))
        return
    for name, record in records.items():
        click.echo(f"{name}: {record.state}")
        if record.sign and record.lost_from_at and record.lost_until_at:
            span = f"{in_words(record.lost_from_at)} and {in_words(record.lost_until_at)}"
            click.echo(f"  {SAYINGS[record.sign]}. What was done between {span} may be missing.")
    if state is not NORMAL:
        click.echo("Payments and refunds are rebuilt from the provider. Do again, from that time:")
        click.echo("\n".join(f"  - {item}" for item in TO_CHECK))
        click.echo("Renewals and wallet spending wait until `payonce recovery resume`.")
