import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import click
import msgspec

from payonce.cli.printing import inert, json_option
from payonce.errors import CannotRun
from payonce.settlement.inspection import Inspection, inspect_reading
from payonce.settlement.readers import Described, open_reading
from payonce.settlement.readers.files import Malformed
from payonce.settlement.readers.layouts import MAX_LAYOUT_BYTES, parse_layout
from payonce_model.core.money import Money

MAX_PRINTED = 20

_CLOSES = {True: "yes", False: "no", None: "the file cannot show it"}


def _zone(context: click.Context, option: click.Parameter, name: str | None) -> ZoneInfo | None:
    try:
        return None if name is None else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise click.BadParameter("write an IANA name such as Europe/Zurich") from None


def _layouts(
    context: click.Context, option: click.Parameter, paths: Sequence[Path]
) -> list[Described]:
    described = []
    for path in paths:
        try:
            with path.open("rb") as file:
                described.append(Described(parse_layout(file.read(MAX_LAYOUT_BYTES + 1))))
        except (ValueError, OSError) as error:
            raise click.BadParameter(inert(f"{path} cannot be used: {error}")) from None
    return described


layout_option = click.option(
    "--layout",
    "layouts",
    multiple=True,
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_layouts,
    help="A TOML file that describes a CSV's columns. It may be given several times.",
)


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--timezone", "zone", metavar="ZONE", callback=_zone, help="For times that state no zone."
)
@layout_option
@json_option
def inspect(file: Path, zone: ZoneInfo | None, layouts: Sequence[Described], as_json: bool) -> None:
    """Read a settlement FILE or bank statement. Exits 1 if it does not add up."""
    try:
        with file.open("rb") as content:
            result = inspect_reading(open_reading(content, zone, described=layouts))
    except Malformed as error:
        place = f"line {error.line}" + (f", column {error.column}" if error.column else "")
        raise CannotRun(inert(f"In {file}, {place}: {error.cause}.")) from error
    except OSError as error:
        raise CannotRun(inert(f"{file} cannot be read: {error}")) from error
    if as_json:
        # Unlike msgspec, `json` escapes every character that a terminal could act on.
        click.echo(json.dumps(msgspec.to_builtins(result)))
    else:
        click.echo("\n".join(inert(f"{label:<19}{text}") for label, text in _facts(result)))
    if not result.adds_up:
        raise SystemExit(1)


def _facts(result: Inspection) -> Iterator[tuple[str, object]]:
    yield "Format", result.format
    yield "Rows", result.rows
    for word, count in result.types.items():
        yield "", f"{count} {word}" + (" (unknown type)" if word in result.unknown_types else "")
    for code, totals in result.totals.items():
        yield "Total", f"net {Money(totals.net, code)}, fees {Money(totals.fee, code)}"
    for code, amount in result.paid_out.items():
        yield "Paid out", Money(amount, code)
    if result.period_start and result.period_end:
        yield (
            "Period",
            f"{result.period_start:%Y-%m-%d %H:%M} to {result.period_end:%Y-%m-%d %H:%M} UTC",
        )
    yield "Closes", _CLOSES[result.closes]
    for batch in result.batches_not_closing:
        yield "Does not close", f"{batch.id} is off by {Money(batch.difference, batch.currency)}"
    if result.rows_not_adding_up:
        lines = ", ".join(map(str, result.lines_not_adding_up[:MAX_PRINTED]))
        more = ", ..." if result.rows_not_adding_up > MAX_PRINTED else ""
        yield "Rows that are off", f"{result.rows_not_adding_up}, on lines {lines}{more}"
    for advice in result.advice:
        yield "Advice", advice
