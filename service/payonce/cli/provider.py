from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from tempfile import TemporaryDirectory

import click

from payonce.cli.common import (
    account_option,
    account_settings,
    current_settings,
    json_option,
    merchant_option,
    run,
)
from payonce.cli.provider_check import check_provider, passed
from payonce.clock import system_clock
from payonce.codec import to_text
from payonce.db.opening import parse_url
from payonce.errors import CannotRun
from payonce.providers.port import Check, Connected, Provider
from payonce.providers.sandbox.remote import RemoteSandbox
from payonce.providers.sandbox.simulator import Sandbox
from payonce.settings import Mode, Settings
from payonce.wiring import open_simulator, provider_for, sandbox_client
from payonce_model.core.policy import DEFAULT_ACCOUNT
from payonce_model.core.time import SECOND

SANDBOX_MERCHANT = "provider-check"


@click.group()
def provider() -> None:
    """Check a merchant's payment provider."""


@provider.command()
@click.option("--journey", is_flag=True, help="Also charge, refund and check out with test money.")
@click.option("--payment-method", help="What the journey charges, in place of a test card.")
@json_option
@merchant_option
@account_option
def check(
    journey: bool, payment_method: str | None, as_json: bool, merchant_id: str, account: str
) -> None:
    """Check credentials, mode and capabilities. Exits 1 unless every step passes."""
    # It does not open the merchant's database, so there need not be one yet.
    settings = current_settings(creates_database=True)
    if merchant_id not in settings.merchants:
        click.echo(f"{merchant_id} is not configured, so its provider is the sandbox.", err=True)
    merchant = account_settings(settings, merchant_id, account)
    if journey and merchant.mode is Mode.LIVE:
        raise CannotRun("--journey moves money, so it is refused with a live key. Use a test key.")

    async def work() -> list[Check]:
        async with _open_provider(settings, merchant_id, account) as adapter:
            return await check_provider(
                settings.as_only_account(merchant_id, account),
                merchant_id,
                adapter,
                system_clock,
                journey=journey,
                payment_method=payment_method,
            )

    checks = run(work())
    ok = all(map(passed, checks))
    if as_json:
        about = {"merchant_id": merchant_id, "provider": merchant.provider, "mode": merchant.mode}
        click.echo(to_text({**about, "checks": checks, "ok": ok}))
    else:
        click.echo(f"{merchant_id}: {merchant.provider}, {merchant.mode} mode")
        width = max(len(each.name) for each in checks)
        for each in checks:
            click.echo(f"  {each.result:<11}  {each.name:<{width}}  {each.detail}")
        click.echo(f"{sum(map(passed, checks))} of {len(checks)} passed.")
    if not ok:
        raise SystemExit(1)


@asynccontextmanager
async def _open_provider(
    settings: Settings, merchant_id: str, account: str
) -> AsyncIterator[Provider]:
    """A sandbox is checked under another merchant, to keep test charges out of the real books."""
    merchant = settings.accounts(merchant_id)[account]
    async with AsyncExitStack() as stack:
        sandbox: Sandbox
        if settings.sandbox_url:
            client = await stack.enter_async_context(
                sandbox_client(settings.sandbox_url, merchant.call_timeout / SECOND)
            )
            sandbox = RemoteSandbox(client)
        else:
            books_url = parse_url(f"sqlite:///{stack.enter_context(TemporaryDirectory())}/books.db")
            sandbox = await stack.enter_async_context(
                open_simulator(settings, books_url, None, system_clock)
            )
        name = SANDBOX_MERCHANT if merchant.provider == "sandbox" else merchant_id
        adapter = provider_for(sandbox, settings.proxy_url, name, DEFAULT_ACCOUNT, merchant)
        if isinstance(adapter, Connected):
            stack.push_async_callback(adapter.close)
        yield adapter
