from dataclasses import asdict

import click

from payonce.audit.run import Summary, audit_database
from payonce.cli.common import current_settings, inert, json_option, run
from payonce.codec import to_text
from payonce.kernel.audit import Finding
from payonce.payments.ledger import Equation
from payonce.sandbox.clock import install_clock
from payonce.settings import DEFAULT_MERCHANT, check_merchant_id
from payonce.storage import open_store
from payonce_model.core.money import Money


@click.command()
@json_option
@click.option(
    "--merchant",
    "merchant_id",
    callback=lambda context, option, value: None if value is None else check_merchant_id(value),
    help="Whose data to check.  [default: every merchant's]",
)
@click.option("--account", help="Which of the merchant's provider accounts.  [default: all]")
def audit(as_json: bool, account: str | None, merchant_id: str | None) -> None:
    """Check every invariant on the database, and close its books. Exits 1 on a finding."""
    settings = current_settings()
    if account:
        merchant_id = merchant_id or DEFAULT_MERCHANT
    printer = _JsonPrinter() if as_json else _TextPrinter()

    async def work() -> list[Summary]:
        async with open_store(settings) as database:
            clock = await install_clock(database)
            return await audit_database(database, merchant_id, clock(), printer.finding, account)

    summaries = run(work())
    count = sum(summary.findings for summary in summaries)
    printer.end(summaries, count)
    if count:
        raise SystemExit(1)


class _JsonPrinter:
    """Writes one document piece by piece, so that no number of findings fills the memory."""

    OPENING = '{"findings":['

    def __init__(self) -> None:
        self._before_next = self.OPENING

    def finding(self, merchant_id: str, finding: Finding) -> None:
        fields = {"merchant_id": merchant_id, **asdict(finding)}
        click.echo(self._before_next + to_text(fields), nl=False)
        self._before_next = ","

    def end(self, summaries: list[Summary], count: int) -> None:
        opening = "" if count else self.OPENING
        click.echo(f'{opening}],"merchants":{to_text(summaries)},"ok":{to_text(not count)}}}')


class _TextPrinter:
    def finding(self, merchant_id: str, finding: Finding) -> None:
        _say(f"{finding.object_id} ({merchant_id}) fails {finding.check}: {finding.about}")
        for label, value in (("stored", finding.stored), ("expected", finding.expected)):
            _say(f"  {label:<9} {'nothing' if value is None else value}")
        _say("")

    def end(self, summaries: list[Summary], count: int) -> None:
        for summary in summaries:
            checked = ", ".join(f"{name} {rows}" for name, rows in summary.checked.items())
            _say(f"{summary.merchant_id}: {checked or 'nothing to check'}")
            for closing in summary.equations:
                _say(f"  {closing.currency} {'closes' if closing.closes else 'DOES NOT CLOSE'}")
                _say_equation("payments", closing.from_payments)
                _say_equation("ledger", closing.from_ledger)
        _say(f"Findings: {count}." if count else "No findings.")


def _say_equation(source: str, equation: Equation) -> None:
    def shown(name: str) -> str:
        money = str(Money(getattr(equation, name), equation.currency))
        return f"{name.replace('_', ' ')} {money.removesuffix(f' {equation.currency}')}"

    terms = " - ".join(map(shown, ("captured", "refunded", "charged_back")))
    terms += f" + {shown('cleared')}" if equation.cleared else ""
    _say(f"    {source:<9} {terms} = {shown('net')}")
    _say(f"    {'':<9} apart: {', '.join(map(shown, ('disputed', 'owed', 'fees', 'suspense')))}")


def _say(line: str) -> None:
    click.echo(inert(line))
