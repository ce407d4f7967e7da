"""The closing report for a terminal and for a spreadsheet."""

import csv
import io
from collections.abc import Iterator

from payonce.settlement.proofs import PayoutDetail
from payonce.settlement.report import ClosingReport, CurrencyReport, Sale
from payonce_model.core.money import EXPONENTS, Money

MAX_SALES_AS_TEXT = 50
LISTINGS_SHOWN = 10

# A section, a name, a count and an amount.
_Figure = tuple[str, str, int | None, int | None]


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
    return [
        f"Payout {payout.provider_payout_id}, {amount}, {payout.state}: {verdict}",
        f"  lines     {lines.status:<10} {lines.lines} come to {total}{unexplained}",
        f"  payments  {payments.status:<10} {payments.matched} of {payments.lines} matched",
        f"  bank      {bank.status:<10} {entries}".rstrip(),
    ]


def as_text(report: ClosingReport) -> str:
    blocks = [list(_currency_as_text(each)) for each in report.currencies]
    blocks.append([f"{section}: {name}" for section, name in _notes(report)])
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
    for sale in report.sales[:MAX_SALES_AS_TEXT]:
        yield f"  {_describe_sale(sale)}: {Money(sale.captured, report.currency)}"
    if len(report.sales) > MAX_SALES_AS_TEXT:
        yield f"  The CSV and the JSON list {len(report.sales)} sales."
    yield from (f"  {sentence}" for sentence in _omitted(report))
    yield from (f"  Unproven: {sentence}" for sentence in report.unproven)


def as_csv(report: ClosingReport) -> str:
    rows: list[tuple[str, str, str, int | None, str]] = []
    for each in report.currencies:
        code = each.currency
        rows.append((code, "equation", _verdict(each), None, ""))
        rows += [(code, *figure[:3], _major(figure[3], code)) for figure in _figures(each)]
        for payout in each.payouts:
            heading, *proofs = (" ".join(line.split()) for line in describe_payout(payout))
            text = f"{heading}. {'. '.join(proofs)}"
            rows.append((code, "payout", text, None, _major(payout.amount, code)))
        rows += [
            (code, "sale", _describe_sale(sale), None, _major(sale.captured, code))
            for sale in each.sales
        ]
        rows += [(code, "sale", sentence, each.sales_omitted, "") for sentence in _omitted(each)]
        rows += [(code, "unproven", sentence, None, "") for sentence in each.unproven]
    rows += [("", section.lower(), name, None, "") for section, name in _notes(report)]
    # Every cell that holds outside text begins with words of ours, so none can be a formula.
    output = io.StringIO()
    csv.writer(output).writerows([("currency", "section", "item", "count", "amount"), *rows])
    return output.getvalue()


def _describe_sale(sale: Sale) -> str:
    payout = f"payout {sale.provider_payout_id}" if sale.payout_id else "no payout"
    return f"Sale {sale.owner_id}, payment {sale.payment_id}, {payout}"


def _omitted(report: CurrencyReport) -> Iterator[str]:
    if report.sales_omitted:
        yield f"Later sales that are not listed: {report.sales_omitted}. Choose a shorter period."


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


def _notes(report: ClosingReport) -> Iterator[tuple[str, str]]:
    for each in report.listings[:LISTINGS_SHOWN]:
        extent = "complete" if each.is_complete else "not known to be complete"
        rows = "1 row" if each.rows == 1 else f"{each.rows} rows"
        what = f"{each.format} from {each.name or 'an upload'}, {rows}"
        yield "Listing", f"read {each.read_at:%Y-%m-%d %H:%M} UTC, {what}, {extent}"
    if earlier := report.listings[LISTINGS_SHOWN:]:
        yield (
            "Listing",
            f"{len(earlier)} more, back to {earlier[-1].read_at:%Y-%m-%d}; see the JSON",
        )
    for cases in report.open_cases:
        yield "Open cases", f"{cases.kind}: {cases.count}, since {cases.oldest_at:%Y-%m-%d}"
    yield from (("Unproven", sentence) for sentence in report.unproven)


def _major(amount: int | None, currency: str) -> str:
    if amount is None:
        return ""
    return Money(amount, currency).major if currency in EXPONENTS else str(amount)
