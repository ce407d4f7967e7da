from collections.abc import Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import click
import msgspec

from payonce.cli.common import current_settings, json_option, merchant_option, run
from payonce.clock import system_clock
from payonce.codec import to_text
from payonce.errors import CannotRun, Problem
from payonce.fields import Time
from payonce.reconciliation.lines import MAX_FILE_BYTES, Source
from payonce.reconciliation.report import Discrepancy, Run, Side
from payonce.reconciliation.run import reconcile_files
from payonce.store import accounts
from payonce.wiring import open_store
from payonce_model.money import Money

MAX_PRINTED = 100


def _time(context: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    try:
        return None if text is None else msgspec.convert(text, Time)
    except msgspec.ValidationError:
        raise click.BadParameter("write a time with its offset: 2027-01-15T00:00:00Z") from None


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--from", "start", metavar="TIME", callback=_time, help="When the period begins.")
@click.option("--to", "end", metavar="TIME", callback=_time, help="When the files were cut.")
@json_option
@merchant_option
def reconcile(
    files: Sequence[Path],
    start: datetime | None,
    end: datetime | None,
    as_json: bool,
    merchant_id: str,
) -> None:
    """Compare settlement FILES with our payments. Exits 1 if there is an exception."""
    settings = current_settings()

    async def work(sources: Sequence[Source]) -> Run:
        async with open_store(settings) as database:
            if not await accounts.merchant_exists(database, merchant_id):
                raise CannotRun(f"The database has no merchant {merchant_id}. See --merchant.")
            return await reconcile_files(
                database, merchant_id, sources, start=start, end=end, now=system_clock()
            )

    try:
        with ExitStack() as stack:
            result = run(work([_open(path, stack) for path in files]))
    except (Problem, OSError) as error:
        raise CannotRun(str(error)) from error
    click.echo(to_text(result) if as_json else _as_text(result))
    if result.exceptions:
        raise SystemExit(1)


def _open(path: Path, stack: ExitStack) -> Source:
    name = click.format_filename(path)
    if path.stat().st_size > MAX_FILE_BYTES:
        raise CannotRun(f"{name} is over the limit of {MAX_FILE_BYTES} bytes. Split it.")
    return Source(name, stack.enter_context(path.open("rb")))


def _as_text(result: Run) -> str:
    blocks = [_describe(discrepancy) for discrepancy in result.exceptions[:MAX_PRINTED]]
    if unprinted := len(result.exceptions) + result.exceptions_omitted - len(blocks):
        blocks.append(f"And {unprinted} more: see --json.")
    blocks.append("\n".join(f"{kind:<20}{count:>9}" for kind, count in result.summary.items()))
    return "\n\n".join(blocks)


def _describe(found: Discrepancy) -> str:
    place = f" in {found.file}, line {found.line}" if found.line else ""
    return f"{found.kind}{place}\n  ours    {_side(found.ours)}\n  theirs  {_side(found.theirs)}"


def _side(side: Side | None) -> str:
    if side is None:
        return "nothing"
    money = Money(side.amount, side.currency)
    return f"{side.payment_id or '-'}  {side.charge_id or '-'}  {money}  {side.status}"
