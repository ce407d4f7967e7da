from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import Progress

from payonce.books.report_formats import describe_payout, printable
from payonce.cli.common import (
    collect_less_garbage,
    current_settings,
    json_option,
    merchant_option,
    open_kernel,
    read_time,
    run,
)
from payonce.cli.inspect import layout_option
from payonce.clock import system_clock
from payonce.codec import to_text
from payonce.errors import CannotRun, Problem
from payonce.settings import Settings
from payonce.settlement import run as runs
from payonce.settlement.accounts import require_account
from payonce.settlement.layouts import saved_layouts
from payonce.settlement.loading import open_files
from payonce.settlement.look_ups import Disagreements, looking_up
from payonce.settlement.pulling import pullable, reconcile_with_provider
from payonce.settlement.readers import Described
from payonce.settlement.readers.files import MAX_FILE_BYTES, Source
from payonce.settlement.results import Discrepancy, Run, Watcher
from payonce.wiring import open_service
from payonce_model.lifecycles.reconciliation_run import NEEDS_CONFIRMATION

MAX_PRINTED = 100

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("files", nargs=-1, type=_FILE)
@click.option("--provider", "pulls", is_flag=True, help="Pull the lines from the provider's API.")
@click.option(
    "--account",
    help="Which provider account.  [default: the one that FILES are of; with --provider, each]",
)
@click.option("--from", "start", metavar="TIME", callback=read_time, help="When the period begins.")
@click.option("--to", "end", metavar="TIME", callback=read_time, help="When the files were cut.")
@click.option(
    "--lag-hours",
    type=click.IntRange(0, runs.MAX_LAG_HOURS),
    default=runs.DEFAULT_LAG_HOURS,
    show_default=True,
    help="What happened this close to --to is not yet missing.",
)
@click.option("--books", type=_FILE, help="Your own CSV of payments, in place of the database.")
@click.option("--accept", is_flag=True, help="Post files that would wait for confirmation.")
@layout_option
@json_option
@merchant_option
def reconcile(
    files: Sequence[Path],
    pulls: bool,
    account: str | None,
    start: datetime | None,
    end: datetime | None,
    lag_hours: int,
    books: Path | None,
    accept: bool,
    layouts: Sequence[Described],
    as_json: bool,
    merchant_id: str,
) -> None:
    """Reconcile settlement FILES and bank statements. Exits 1 if a person is needed."""
    if pulls == bool(files) or (pulls and books):
        raise CannotRun("Give FILES, or else --provider without FILES and --books.")
    if books and account:
        raise CannotRun("The books have no provider accounts: leave out --account.")
    if books and (start or end):
        raise CannotRun(
            "The books have no dates: export the period, and leave out --from and --to."
        )

    settings = None if books else current_settings()
    zone = settings.time_zone_of(merchant_id) if settings else None

    async def work(stack: ExitStack) -> list[Run | Problem]:
        sources = [_open(path, stack) for path in files]
        watch = stack.enter_context(_showing_progress())
        if books:
            listings, source = await open_files(sources, zone, layouts), _open(books, stack)
            return [await runs.reconcile_with_books(source, listings, system_clock(), watch)]
        assert settings
        options: dict[str, Any] = {"start": start, "end": end, "lag_hours": lag_hours}
        options |= {"watch": watch, "accepted_by": "payonce reconcile --accept" if accept else None}
        async with open_kernel(settings, merchant_id) as kernel:
            if pulls:
                return await _pull(settings, merchant_id, account, options)
            saved = await saved_layouts(kernel, merchant_id)
            listings = await open_files(sources, zone, [*layouts, *saved])
            options["look_up"] = partial(_look_up, settings, merchant_id)
            options["provider_account"] = account
            return [await runs.reconcile(kernel, merchant_id, listings, **options)]

    collect_less_garbage()
    try:
        with ExitStack() as stack:
            outcomes = run(work(stack))
    except OSError as error:
        raise CannotRun(str(error)) from error
    results = [each for each in outcomes if isinstance(each, Run)]
    is_named = len(outcomes) > 1 or (settings and len(settings.accounts(merchant_id)) > 1)
    for number, result in enumerate(results):
        if is_named and result.provider_account and not as_json:
            click.echo("\n" * bool(number) + f"Account {result.provider_account}\n")
        click.echo(to_text(result) if as_json else _as_text(result))
    if failures := [each.detail for each in outcomes if isinstance(each, Problem)]:
        raise CannotRun(" ".join(failures))
    if any(each.exception_count or each.state is NEEDS_CONFIRMATION for each in results):
        raise SystemExit(1)


async def _pull(
    settings: Settings, merchant_id: str, account: str | None, options: dict[str, Any]
) -> list[Run | Problem]:
    """One account's outage does not keep the others from being pulled."""
    outcomes: list[Run | Problem] = []
    async with open_service(settings, background=False) as service:
        merchant = await service.merchants.get(merchant_id)
        await require_account(service.kernel.database, merchant_id, account)
        chosen = pullable(merchant, account) or [merchant]
        for each in chosen:
            try:
                outcomes.append(await reconcile_with_provider(service.kernel, each, **options))
            except Problem as problem:
                if len(chosen) == 1:
                    raise
                detail = f"The account {each.account_name}: {problem.detail}"
                outcomes.append(Problem(problem.status, problem.code, detail))
    return outcomes


async def _look_up(settings: Settings, merchant_id: str, found: Disagreements) -> bool:
    """Files can be reconciled without the provider's settings, so their lack stops nothing."""
    try:
        async with open_service(settings, background=False, examines=True) as service:
            return await looking_up(service.kernel, await service.merchants.get(merchant_id))(found)
    except CannotRun as error:
        click.echo(f"No payment was looked up. {error}", err=True)
        return False


@contextmanager
def _showing_progress() -> Iterator[Watcher]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("reading", total=None)

        def show(run: Run) -> None:
            if step := run.progress:
                label = f"{step.stage}: {step.rows_done:,} rows"
                bar.update(task, description=label, completed=step.rows_done, total=step.rows_total)

        yield show


def _open(path: Path, stack: ExitStack) -> Source:
    name = click.format_filename(path)
    if path.stat().st_size > MAX_FILE_BYTES:
        raise CannotRun(f"{name} is over the limit of {MAX_FILE_BYTES} bytes. Split it.")
    return Source(name, stack.enter_context(path.open("rb")))


def _as_text(result: Run) -> str:
    blocks = [_describe(discrepancy) for discrepancy in result.exceptions[:MAX_PRINTED]]
    if unprinted := result.exception_count - len(blocks):
        blocks.append([f"And {unprinted} more: see --json."])
    blocks += [describe_payout(payout) for payout in result.payouts]
    blocks += [[remark] for remark in result.remarks]
    counts = {
        **{str(kind): n for kind, n in result.summary.items() if n or kind == "matched"},
        **{f"{kind} lines": count for kind, count in result.other_lines.items()},
        **({"not yet due": result.not_yet_due} if result.not_yet_due else {}),
        "exceptions": result.exception_count,
    }
    blocks.append([f"{name:<20}{count:>9}" for name, count in counts.items()])
    if result.state is NEEDS_CONFIRMATION:
        waiting = f"Run {result.id} needs confirmation. Nothing was posted, and no case is open."
        advice = (
            "If the files are yours, run this again with --accept, or confirm it in the console."
        )
        blocks.append([waiting, *result.doubts, advice])
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks)


def _describe(found: Discrepancy) -> list[str]:
    place = f" in {found.file}, line {found.line}" if found.line else ""
    ours, theirs = found.ours or "nothing", found.theirs or "nothing"
    return [f"{found.kind}{place}", f"  ours    {ours}", f"  theirs  {theirs}"]
