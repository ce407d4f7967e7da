"""The exports of Stripe's Dashboard that list payments or payouts, and not the balance.

A payment's row lacks the id of its balance transaction, so it is compared and posts nothing.
"""

from collections import Counter
from collections.abc import Iterator
from datetime import tzinfo

from payonce.providers.port import LineKind, SettlementLine
from payonce.providers.stripe.objects import PAYMENT_ID
from payonce.settlement.readers.cells import ANYWHERE, IN_UTC, NamedRow, Times, named_rows
from payonce.settlement.readers.files import BEFORE_AMOUNT, STAND_IN, Reading, in_blocks
from payonce.settlement.readers.stripe import CHARGES, kind_of
from payonce.settlement.readers.table import Layout, Table, column_key
from payonce_model.settlement.matching import OF_PAYMENTS

_OUR_ID = f"{PAYMENT_ID} (metadata)"
_CREATED = {"Created": ("Created (UTC)", "Created date (UTC)", "Created date")}
_CONVERTED = ("Converted Amount", "Converted Currency")

PAYMENTS = Layout(
    "stripe_payments",
    "Stripe's payments export",
    ("id", "Amount", "Amount Refunded", "Currency", "Status"),
    {**_CREATED, "Taxes On Fee": ("Tax",)},
)
PAYOUTS = Layout(
    "stripe_payouts",
    "Stripe's payouts export",
    ("id", "Amount", "Currency", "Arrival Date", "Status"),
    {**_CREATED, "Arrival Date": ("Arrival Date (UTC)",)},
)
ONE_PAYOUT = Layout(
    "stripe_payout",
    "Stripe's export of one payout",
    ("Type", "ID", "Amount", "Currency", "Converted Amount", "Fees", "Net"),
    _CREATED,
)

_PAID = frozenset(
    {"paid", "succeeded", "refunded", "partiallyrefunded", "partialrefund", "refundpending"}
)
_UNPAID = (
    *("failed", "cancel", "pending", "processing", "incomplete", "requires"),
    *("uncaptured", "blocked", "expired"),
)
_SENT, _RETURNED = ("paid", "pending", "intransit"), ("failed", "canceled")
_FOR_MORE = "export the balance history"


class _Created:
    def __init__(self, table: Table, zone: tzinfo | None, column: str = "Created") -> None:
        self._times, self._column = Times(table, column, zone), column
        self._offsets = IN_UTC if "utc" in table.header.title(column).lower() else ANYWHERE

    def of(self, line: SettlementLine, row: NamedRow) -> SettlementLine:
        earliest, latest = self._times.read(row.texts[self._column], row.number, self._offsets)
        return line._replace(earliest_at=earliest, latest_at=latest)


def _reading(table: Table, lines: Iterator[SettlementLine], advice: str) -> Reading:
    name = table.header.layout.format
    return Reading(name, in_blocks(lines), advice=advice, provider="stripe", is_itemized=False)


def read_payments(table: Table, zone: tzinfo | None) -> Reading:
    skipped: Counter[str] = Counter()
    advice = (
        "This export proves each payment's amount, and whether it was refunded in full. It cannot "
        "prove single refunds, disputes, fees or payouts, and it posts nothing: "
        f"for those, {_FOR_MORE}."
    )
    return _reading(table, _payments(table, zone, skipped), advice)._replace(skipped=skipped)


def _payments(table: Table, zone: tzinfo | None, skipped: Counter[str]) -> Iterator[SettlementLine]:
    money = ("Amount", "Amount Refunded", "Converted Amount Refunded", "Fee", "Taxes On Fee")
    others = ("id", "Currency", "Status", "Captured", "Created", "PaymentIntent ID", _OUR_ID)
    created = _Created(table, zone)
    for row in named_rows(table, (*money, *_CONVERTED, *others), money):
        status, captured = column_key(row.id("Status")), row.texts["Captured"].lower()
        if status.startswith(_UNPAID) or (captured == "false" and status in _PAID):
            skipped["not captured"] += 1
        else:
            yield created.of(_payment(row, status in _PAID or captured == "true"), row)


def _payment(row: NamedRow, is_paid: bool) -> SettlementLine:
    paid_code = code = row.currency("Currency")
    paid, refunded = row.amount("Amount", code), row.amount_or_zero("Amount Refunded", code)
    gross = paid - refunded
    if row.texts["Converted Amount"]:
        code = row.currency("Converted Currency")
        gross = row.amount("Converted Amount", code)
        # Without its converted figure, a refund can be taken off only in the same currency.
        has_figure = row.texts["Converted Amount Refunded"] or (refunded and code != paid_code)
        gross -= row.amount("Converted Amount Refunded", code) if has_figure else refunded
    fee = row.amount_or_zero("Fee", code) + row.amount_or_zero("Taxes On Fee", code)
    kind = LineKind.REFUNDED_CAPTURE if refunded >= paid > 0 else LineKind.CAPTURE
    own = row.id("id")
    is_intent = own.startswith("pi_")
    return SettlementLine(
        row.number,
        own,
        kind if is_paid else LineKind.UNKNOWN,
        row.id("Status").lower(),
        code,
        gross,
        fee,
        gross - fee,
        paid,
        paid_code,
        charge_id=own if is_intent else row.optional_id("PaymentIntent ID"),
        settlement_charge_id=None if is_intent else own,
        payment_id=row.optional_id(_OUR_ID),
    )


def read_payouts(table: Table, zone: tzinfo | None) -> Reading:
    advice = (
        "This export proves each payout's amount, and a bank statement can then prove its arrival. "
        f"It cannot prove which payments a payout holds: for that, {_FOR_MORE}."
    )
    return _reading(table, _payouts(table, zone), advice)._replace(is_itemized=True)


def _payouts(table: Table, zone: tzinfo | None) -> Iterator[SettlementLine]:
    day = "Created" if table.header.has("Created") else "Arrival Date"
    ids = ("id", "Balance Transaction", "Failure Balance Transaction")
    columns = (*ids, "Amount", "Currency", "Status", "Trace ID", "Statement Descriptor", day)
    created = _Created(table, zone, day)
    for row in named_rows(table, columns, ["Amount"]):
        code, own, status = row.currency("Currency"), row.id("id"), row.id("Status").lower()
        if column_key(status) not in _SENT + _RETURNED:
            raise row.unexpected("Status", "paid, pending, in transit, failed or canceled")
        amount, text = (
            row.amount("Amount", code),
            row.text("Trace ID") or row.text("Statement Descriptor"),
        )
        # The balance lists a payout that failed as money out, and then as money back.
        movements = [(LineKind.PAYOUT, -amount, ids[1]), (LineKind.PAYOUT_RETURN, amount, ids[2])]
        for kind, net, column in movements[: 2 if column_key(status) in _RETURNED else 1]:
            line_id = row.optional_id(column) or f"{STAND_IN}{kind}/{own}"
            line = SettlementLine(row.number, line_id, kind, status, code, net, 0, net, None, None)
            yield created.of(line._replace(source_id=own, bank_text=text), row)


def read_one_payout(table: Table, zone: tzinfo | None) -> Reading:
    advice = (
        "This export proves the payments and refunds that it lists. No column names their payout, "
        f"so it cannot prove that, and it posts nothing: for both, {_FOR_MORE}."
    )
    return _reading(table, _in_one_payout(table, zone), advice)


def _in_one_payout(table: Table, zone: tzinfo | None) -> Iterator[SettlementLine]:
    columns = (*ONE_PAYOUT.required, "Converted Currency", "Created", "Description", _OUR_ID)
    created = _Created(table, zone)
    seen: Counter[str] = Counter()
    for row in named_rows(table, columns, ("Converted Amount", "Fees", "Net")):
        paid_code, word, source = row.currency("Currency"), row.id("Type"), row.optional_id("ID")
        code = row.currency("Converted Currency") if row.texts["Converted Currency"] else paid_code
        gross, fee = row.amount("Converted Amount", code), row.amount_or_zero("Fees", code)
        net, kind = (
            row.amount("Net", code),
            kind_of(word, source or "", gross, row.texts["Description"]),
        )
        is_charge = bool(source and source.startswith(CHARGES))
        # A charge can have many refunds, and an older export names only the charge on each.
        is_own = source and (kind is LineKind.CAPTURE or (kind in OF_PAYMENTS and not is_charge))
        line_id = f"{source or ''}/{kind}"
        if not is_own:
            line_id += f"{BEFORE_AMOUNT}{net}"
            seen[line_id] += 1
            line_id += f"/{seen[line_id]}"
        line = SettlementLine(
            row.number,
            line_id,
            kind,
            word.lower(),
            code,
            gross,
            fee,
            net,
            abs(row.amount("Amount", paid_code)),
            paid_code,
            settlement_charge_id=source if is_charge else None,
            source_id=None if is_charge else source,
            payment_id=row.optional_id(_OUR_ID),
            adds_up=gross - fee == net,
        )
        yield created.of(line, row)
