"""The closing report for a terminal, for a spreadsheet and as JSON."""

import csv
import io
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial
from itertools import chain, islice
from tempfile import SpooledTemporaryFile
from typing import IO

from msgspec.structs import replace

from payonce.books.export import major
from payonce.books.locks import LockView
from payonce.books.report import closing_report
from payonce.books.schemas import ClosingReport, CurrencyReport, Sale
from payonce.codec import decode, encode, to_text
from payonce.db.port import Unavailable
from payonce.kernel.execute import Kernel
from payonce.periods import Period, local_minute
from payonce.settlement.proofs import PayoutDetail
from payonce_model.core.money import Money
from payonce_model.core.policy import DEFAULT_ACCOUNT

LISTINGS_SHOWN = 10
CHUNK_BYTES, CHUNK_ROWS = 1 << 16, 500

# A section, a name, a count and an amount.
_Figure = tuple[str, str, int | None, int | None]
# A currency, and the same.
_Row = tuple[str, str, str, int | None, str]


def printable(text: str) -> str:
    """A file's text must not steer the terminal."""
    return "".join(each if each.isprintable() else "\N{REPLACEMENT CHARACTER}" for each in text)


def describe_payout(payout: PayoutDetail) -> list[str]:
    lines, payments, bank = payout.proofs.lines, payout.proofs.payments, payout.proofs.bank
    amount, total, gap = (
        Money(each, payout.currency) for each in (payout.amount, lines.total, lines.unexplained)
    )
    verdict = "reconciled" if payout.is_reconciled else "not reconciled"
    unexplained = f"; {gap} unexplained" if lines.unexplained else ""
    entries = ", ".join(f"{entry.booked_on} ({entry.id})" for entry in bank.entries)
    at = "" if payout.provider_account == DEFAULT_ACCOUNT else f" of {payout.provider_account}"
    return [
        f"Payout {payout.provider_payout_id}{at}, {amount}, {payout.state}: {verdict}",
        f"  lines     {lines.status:<10} {lines.lines} come to {total}{unexplained}",
        f"  payments  {payments.status:<10} {payments.matched} of {payments.lines} matched",
        f"  bank      {bank.status:<10} {entries}".rstrip(),
    ]


def headline(report: ClosingReport) -> str:
    count = len(report.to_do)
    left = {0: "nothing is", 1: "1 thing is"}.get(count, f"{count} things are")
    return f"{report.status.capitalize()}: {left} left to do."


def describe_lock(lock: LockView, zone: tzinfo) -> str:
    who = (
        f"{lock.name}, through {lock.actor}" if lock.name not in (None, lock.actor) else lock.actor
    )
    return f"Locked through {lock.through} by {who}, at {local_minute(lock.created_at, zone)}."


def as_text(report: ClosingReport, zone: tzinfo) -> str:
    blocks = [[text for _, text in _answer(report, zone)]]
    blocks += [list(_currency_as_text(each)) for each in report.currencies]
    blocks.append([f"{section}: {name}" for section, name in _notes(report, zone)])
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block)


def _currency_as_text(report: CurrencyReport) -> Iterator[str]:
    yield f"{report.currency}: {_verdict(report)}"
    shown = None
    for section, name, count, amount in _figures(report):
        if section != shown:
            yield f"  {(shown := section).capitalize()}"
        counted = "" if count is None else count
        yield f"    {name:<32}{counted:>9}{_major(amount, report.currency):>18}".rstrip()
    for payout in report.payouts:
        yield from (f"  {line}" for line in describe_payout(payout))
    for sale in report.sales:
        settled = sale.settled and Money(sale.settled.gross, sale.settled.currency)
        captured = Money(sale.captured, report.currency)
        yield f"  {_describe_sale(sale)}: {captured}{f', settled as {settled}' if settled else ''}"
    if report.sales_omitted:
        yield f"  The CSV and the JSON list {len(report.sales) + report.sales_omitted} sales."
    yield from (f"  Unproven: {sentence}" for sentence in report.unproven)


@dataclass(frozen=True, slots=True)
class WholeReport:
    """A report with all its sales, which wait in a temporary file for each currency."""

    report: ClosingReport
    _zone: tzinfo
    _sales: defaultdict[str, IO[bytes]]

    @classmethod
    async def of(
        cls, kernel: Kernel, merchant_id: str, period: Period, account: str | None = None
    ) -> "WholeReport":
        files: defaultdict[str, IO[bytes]] = defaultdict(partial(SpooledTemporaryFile, CHUNK_BYTES))

        def keep(currency: str, sale: Sale) -> None:
            try:
                files[currency].write(encode(sale) + b"\n")
            except OSError as error:
                raise Unavailable(f"in the temporary directory: {error}") from error

        report = await closing_report(kernel, merchant_id, period, keep, account)
        return cls(report, period.zone, files)

    async def as_json(self) -> AsyncIterator[str]:
        bare = [replace(each, sales=[], sales_omitted=0) for each in self.report.currencies]
        # Inside a string the quotes would be escaped, so only the field itself reads like this.
        first, *rest = to_text(replace(self.report, currencies=bare)).split('"sales":[]')
        yield first
        for report, after in zip(bare, rest, strict=True):
            yield '"sales":['
            for number, lines in enumerate(self._lines(report.currency)):
                yield ("," if number else "") + b",".join(map(bytes.rstrip, lines)).decode()
            yield f"]{after}"

    async def as_csv(self) -> AsyncIterator[str]:
        """Every cell that holds outside text begins with words of ours, so none is a formula."""
        rows: Iterator[Iterable[object]] = chain(
            [("currency", "section", "item", "count", "amount")], self._rows()
        )
        while some := list(islice(rows, CHUNK_ROWS)):
            output = io.StringIO()
            csv.writer(output).writerows(some)
            yield output.getvalue()

    def _lines(self, currency: str) -> Iterator[list[bytes]]:
        with self._sales[currency] as file:
            file.seek(0)
            while lines := file.readlines(CHUNK_BYTES):
                yield lines

    def _rows(self) -> Iterator[_Row]:
        answer = _answer(self.report, self._zone)
        yield from (("", section, text, None, "") for section, text in answer)
        for each in self.report.currencies:
            code = each.currency
            yield code, "equation", _verdict(each), None, ""
            yield from ((code, *figure[:3], _major(figure[3], code)) for figure in _figures(each))
            for payout in each.payouts:
                heading, *proofs = (" ".join(line.split()) for line in describe_payout(payout))
                text = f"{heading}. {'. '.join(proofs)}"
                yield code, "payout", text, None, major(payout.amount, code)
            for line in chain.from_iterable(self._lines(code)):
                text = _describe_sale(sale := decode(line, Sale))
                yield code, "sale", text, None, major(sale.captured, code)
                if settled := sale.settled:
                    gross = major(settled.gross, settled.currency)
                    yield settled.currency, "settled", text, None, gross
            yield from ((code, "unproven", sentence, None, "") for sentence in each.unproven)
        notes = _notes(self.report, self._zone)
        yield from (("", name.lower(), text, None, "") for name, text in notes)


def _answer(report: ClosingReport, zone: tzinfo) -> Iterator[tuple[str, str]]:
    yield "period", f"Period: {report.period}"
    if report.provider_account:
        yield "account", f"Provider account: {report.provider_account}"
    yield "status", headline(report)
    if report.lock:
        yield "lock", describe_lock(report.lock, zone)
    yield from (("to do", f"To do: {sentence}") for sentence in report.to_do)


def _describe_sale(sale: Sale) -> str:
    payout = f"payout {sale.provider_payout_id}" if sale.payout_id else "no payout"
    return f"Sale {sale.owner_id}, payment {sale.payment_id}, {payout}"


def _verdict(report: CurrencyReport) -> str:
    return "the books close" if report.closes else "the books do not close; run payonce audit"


def _figures(report: CurrencyReport) -> Iterator[_Figure]:
    cleared = ["cleared"] if report.equation.cleared else []
    for name in ("captured", "refunded", "charged_back", *cleared, "net"):
        yield "equation", name, None, getattr(report.equation, name)
    for name in ("disputed", "owed", "fees", "suspense"):
        yield "apart", name, None, getattr(report.equation, name)
    if (differing := report.fee_differences).count:
        yield "apart", "fee_differences, within fees", differing.count, differing.amount
    yield "apart", "reserved", None, report.reserved
    yield "apart", "paid_out", None, report.paid_out
    yield "apart", "unknown_outcomes", report.unknown_outcomes, None
    for kind, join in report.joins.items():
        yield "joins", f"{kind} verified", join.verified.count, join.verified.amount
        yield "joins", f"{kind} unverified", join.unverified.count, join.unverified.amount
    yield from (("accounts", name, None, amount) for name, amount in report.accounts.items())
    for late in report.late:
        yield "late", f"{late.movement} of {late.belongs_to}", late.count, late.amount


def _notes(report: ClosingReport, zone: tzinfo) -> Iterator[tuple[str, str]]:
    for check in report.provider_balances:
        stated, opening, difference = (
            Money(each, check.currency) for each in (check.stated, check.opening, check.difference)
        )
        verdict = f"the books differ by {difference}" if check.difference else "the books agree"
        if check.is_out_of_date:
            verdict = "the comparison is out of date"
        when = local_minute(check.compared_at, zone)
        text = f"account {check.provider_account} held {stated} at {when}, and {verdict}"
        yield "Balance", text + (f", given an opening {opening}" if check.opening else "")
    for each in report.listings[:LISTINGS_SHOWN]:
        extent = "complete" if each.is_complete else "not known to be complete"
        rows = "1 row" if each.rows == 1 else f"{each.rows} rows"
        what = f"{each.format} from {each.name or 'an upload'}, {rows}"
        yield "Listing", f"read {local_minute(each.read_at, zone)}, {what}, {extent}"
    if earlier := report.listings[LISTINGS_SHOWN:]:
        first = earlier[-1].read_at.astimezone(zone).date()
        yield "Listing", f"{len(earlier)} more, back to {first}; see the JSON"
    for cases in report.open_cases:
        since = cases.oldest_at.astimezone(zone).date()
        yield "Open cases", f"{cases.kind}: {cases.count}, since {since}"
    yield from (("Unproven", sentence) for sentence in report.unproven)


def _major(amount: int | None, currency: str) -> str:
    return "" if amount is None else major(amount, currency)
