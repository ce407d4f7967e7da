"""What a settlement file or a statement shows by itself."""

from collections import Counter, defaultdict
from datetime import datetime

from msgspec import Struct, field

from payonce.clock import to_datetime
from payonce.providers.port import LineKind
from payonce.settlement.readers import adyen
from payonce.settlement.readers.files import BankEntry, Reading
from payonce_model.settlement.matching import OF_PAYOUTS

MAX_LISTED = 1000

# These move money that other lines have already counted. Their fees are new.
_NOT_IN_TOTALS = (LineKind.PAYOUT, LineKind.PAYOUT_RETURN, LineKind.TRANSFER)


class Totals(Struct):
    net: int = 0
    fee: int = 0


class OpenBatch(Struct):
    """A batch, payout or statement whose rows leave `difference` over."""

    id: str
    currency: str
    difference: int


class Inspection(Struct):
    format: str
    rows: int = 0
    closes: bool | None = None
    totals: dict[str, Totals] = field(default_factory=dict)
    types: dict[str, int] = field(default_factory=dict)
    unknown_types: list[str] = field(default_factory=list)
    rows_not_adding_up: int = 0
    lines_not_adding_up: list[int] = field(default_factory=list)  # the first MAX_LISTED
    batches_not_closing: list[OpenBatch] = field(default_factory=list)
    # The widest period that the rows' times allow.
    period_start: datetime | None = None
    period_end: datetime | None = None
    can_be_matched: bool = True
    advice: list[str] = field(default_factory=list)
    # By currency: what went to the bank, less what came back. It is not in `totals`.
    paid_out: dict[str, int] = field(default_factory=dict)

    @property
    def adds_up(self) -> bool:
        return self.closes is not False and not self.rows_not_adding_up


def inspect_reading(reading: Reading) -> Inspection:
    result = Inspection(reading.format, can_be_matched=reading.can_be_matched)
    totals: defaultdict[str, Totals] = defaultdict(Totals)
    types: Counter[str] = Counter()
    batches: Counter[tuple[str, str]] = Counter()
    period: list[int] = []
    unknown_types, paid_out = set(), set()
    last_number = 0
    for row in reading.rows:
        total = totals[row.currency]
        if isinstance(row, BankEntry):
            types["debit" if row.amount < 0 else "credit"] += 1
            total.net += row.amount
            continue
        # One row can give two lines: a payout, and its return.
        types[row.type] += row.number != last_number
        last_number = row.number
        if row.kind not in _NOT_IN_TOTALS:
            total.net += row.net
        else:
            total.net -= row.fee
        total.fee += row.fee
        if row.kind in OF_PAYOUTS:
            sent = result.paid_out.get(row.currency, 0)
            result.paid_out[row.currency] = sent - row.net - row.fee
        if row.kind is LineKind.UNKNOWN:
            unknown_types.add(row.type)
        elif row.kind is LineKind.PAYOUT:
            paid_out.add(row.payout_id)
        if row.payout_id:
            batches[row.payout_id, row.currency] += row.net
        if row.earliest_at is not None and row.latest_at is not None:
            period = [min([row.earliest_at, *period]), max([row.latest_at, *period])]
        if not row.adds_up:
            result.rows_not_adding_up += 1
            if result.rows_not_adding_up <= MAX_LISTED:
                result.lines_not_adding_up.append(row.number)
    types.update(reading.skipped)
    result.rows, result.unknown_types = types.total(), sorted(unknown_types)
    result.totals, result.types = dict(sorted(totals.items())), dict(sorted(types.items()))
    if period:
        result.period_start, result.period_end = map(to_datetime, period)
    _check_closing(result, reading, batches, paid_out)
    result.advice += reading.remarks
    return result


def _check_closing(
    result: Inspection, reading: Reading, nets: Counter[tuple[str, str]], paid_out: set[str | None]
) -> None:
    # What each statement or batch leaves over, or None where the file cannot show it.
    left = [(f"{b.account}, line {b.number}", b.currency, b.difference) for b in reading.balances]
    if reading.shows_payouts:
        # An Adyen report is a whole batch. A payout in a history may lie after the period exported.
        is_whole = reading.format == adyen.LAYOUT.format
        left = [
            (batch, code, net if is_whole or batch in paid_out else None)
            for (batch, code), net in sorted(nets.items())
        ]
    result.batches_not_closing = [OpenBatch(name, code, net) for name, code, net in left if net]
    if result.batches_not_closing:
        result.closes = False
        result.advice.append(
            "If the file is a part of a download, or its period begins inside a payout, "
            "download the whole."
        )
    # A payout that no line names, such as a manual one, cannot be checked.
    elif left and all(net is not None for _, _, net in left) and None not in paid_out:
        result.closes = None if reading.gaps else True
