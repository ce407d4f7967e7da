import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from payonce.cli.common import current_settings, merchant_option, run
from payonce.clock import system_clock, to_datetime
from payonce.codec import is_name
from payonce.db.port import Database
from payonce.errors import CannotRun
from payonce.kernel import api_keys
from payonce.kernel.api_keys import ApiKey, Role, create_key, find_key, revoke_key
from payonce.kernel.binding import bind_merchant, providers_in_use
from payonce.settings import Settings, how_to_name_provider
from payonce.storage import open_store


@click.group()
def keys() -> None:
    """Create, list, rename and revoke API keys."""


async def issue_key(
    database: Database,
    settings: Settings,
    merchant_id: str,
    role: Role,
    key_id: str | None = None,
    name: str | None = None,
) -> str:
    merchant, now = settings.merchant(merchant_id), system_clock()
    await bind_merchant(database, merchant_id, merchant, now)
    return await create_key(database, merchant_id, merchant.mode, role, now, key_id, name)


async def refuse_unasked_sandbox(database: Database, settings: Settings, merchant_id: str) -> None:
    """Beside real merchants, a mistyped name would give a key whose payments only seem to pay."""
    if settings.merchant(merchant_id).named_provider:
        return
    configured = {merchant.provider for merchant in settings.merchants.values()}
    if real := (configured | await providers_in_use(database)) - {"sandbox"}:
        raise CannotRun(
            f"This install takes payments through {min(real)}, and no provider is named for the "
            f"merchant {merchant_id}. Name another with `keys create --merchant`, or "
            f"{how_to_name_provider(merchant_id)}: "
            '"sandbox" makes a test merchant.'
        )


def _checked_name(_context: object, _parameter: object, typed: str | None) -> str | None:
    if typed is not None and not is_name(typed.strip()):
        raise click.BadParameter("a name is one line of 1 to 255 characters.")
    return typed and typed.strip()


async def _require_key(database: Database, merchant_id: str, id_or_secret: str) -> ApiKey:
    by_id = {known.id: known for known in await api_keys.list_keys(database, merchant_id)}
    found = by_id.get(id_or_secret) or await find_key(database, id_or_secret)
    if found is None:
        raise CannotRun(f"The merchant {merchant_id} has no such key. See `keys list`.")
    return found


@keys.command()
@merchant_option
@click.option(
    "--role", type=click.Choice([r.value for r in Role]), default="admin", show_default=True
)
@click.option("--name", callback=_checked_name, help="Whose it is. It signs what they do.")
def create(merchant_id: str, role: str, name: str | None) -> None:
    """Print a new key. It is not stored, so it cannot be shown again."""
    settings = current_settings(creates_database=True)

    async def work() -> str:
        async with open_store(settings) as database:
            await refuse_unasked_sandbox(database, settings, merchant_id)
            return await issue_key(database, settings, merchant_id, Role(role), name=name)

    click.echo(run(work()))


@keys.command("list")
@merchant_option
def list_keys(merchant_id: str) -> None:
    """Show a merchant's keys, by id and last characters."""
    settings = current_settings()

    async def work() -> list[ApiKey]:
        async with open_store(settings) as database:
            return await api_keys.list_keys(database, merchant_id)

    table = Table("Id", "Key", "Role", "Created", "Revoked", "Name", box=None, pad_edge=False)
    # A long name wraps, so that no id is cut short.
    for column in table.columns[:-1]:
        column.no_wrap = True
    for key in run(work()):
        days = [
            f"{to_datetime(at):%Y-%m-%d}" if at else "" for at in (key.created_at, key.revoked_at)
        ]
        table.add_row(key.id, key.hint, key.role, *days, Text(key.name or ""))
    Console().print(table)


@keys.command()
@merchant_option
@click.argument("key")
@click.argument("name", callback=_checked_name)
def rename(merchant_id: str, key: str, name: str) -> None:
    """Name KEY, given by its id or whole. What it has signed keeps the name of that time."""
    settings = current_settings()

    async def work() -> ApiKey:
        async with open_store(settings) as database:
            found = await _require_key(database, merchant_id, key)
            await api_keys.rename_key(database, found, name)
            return found

    renamed = run(work())
    click.echo(f"Renamed {renamed.id} of the merchant {renamed.merchant_id}.")


@keys.command()
@merchant_option
@click.argument("key")
def revoke(merchant_id: str, key: str) -> None:
    """Revoke KEY, given by its id or whole. It stops working at once."""
    settings = current_settings()

    async def work() -> ApiKey:
        async with open_store(settings) as database:
            found = await _require_key(database, merchant_id, key)
            await revoke_key(database, found, system_clock())
            return found

    revoked = run(work())
    click.echo(f"Revoked {revoked.id} of the merchant {revoked.merchant_id}.")
