import click

from payonce.cli.common import (
    ACTOR,
    current_settings,
    inert,
    json_option,
    merchant_option,
    require_merchant,
    run,
)
from payonce.codec import is_name, to_text
from payonce.erasure.erasing import erase_customer
from payonce.erasure.kinds import erasure_view
from payonce.errors import Problem
from payonce.kernel.idempotency import problem_body
from payonce.wiring import open_service
from payonce_model.erasure.records import Erasure


@click.command()
@click.argument("customer_id")
@merchant_option
@json_option
@click.option("--yes", is_flag=True, help="Do not ask first.")
def erase(customer_id: str, merchant_id: str, as_json: bool, yes: bool) -> None:
    """Remove a customer's personal data for good. Exits 1 if it is refused, or has to wait."""
    if not is_name(customer_id):
        raise click.BadParameter("it has 1 to 255 characters", param_hint="CUSTOMER_ID")
    settings = current_settings()
    if not yes:
        click.confirm(f"Erase {inert(customer_id)}? This cannot be undone.", abort=True, err=True)

    async def work() -> Erasure | Problem:
        async with open_service(settings, background=False, examines=True) as service:
            await require_merchant(service.database, merchant_id)
            merchant = await service.merchants.get(merchant_id)
            try:
                return await erase_customer(service.kernel, merchant, ACTOR, customer_id)
            except Problem as problem:
                if problem.status != 409:
                    raise
                return problem

    result = run(work())
    if isinstance(result, Problem):
        click.echo(problem_body(result) if as_json else result.detail)
    else:
        click.echo(to_text(erasure_view(result)) if as_json else _in_words(result))
    if isinstance(result, Problem) or result.waiting_for:
        raise click.exceptions.Exit(1)


def _in_words(erasure: Erasure) -> str:
    if erasure.waiting_for:
        waits = f"It waits for {', '.join(erasure.waiting_for)}"
        return f"{erasure.id} has begun. {waits}, and the service then finishes it."
    return f"Erased. Their records belong to {erasure.tombstone}."
