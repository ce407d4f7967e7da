"""What a settlement file or a statement shows by itself."""

from collections import Counter, defaultdict
from datetime import datetime

from msgspec import Struct, field

from payonce.clock import to_datetime
from payonce.providers.port import LineKind, SettlementLine
from payonce.settlement.readers import adyen
from payonce.settlement.readers.files import BankEntry, Reading
from payonce_model.core.time import Instant

MAX_LISTED = 1000

_MOVES_THE_BALANCE_ON = (LineKind.PAYOUT, LineKind.PAYOUT_RETURN, LineKind.TRANSFER)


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

    @property
    def is_sound(self) -> bool:
        return self.closes is not False and not self.rows_not_adding_up


def inspect_reading(reading: Reading) -> Inspection:
    tally = _Tally(reading)
    for row in reading.rows:
        if isinstance(row, BankEntry):
            tally.add_entry(row)
        else:
            tally.add_line(row)
    return tally.finish()


class _Tally:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._result = Inspection(reading.format, can_be_matched=reading.can_be_matched)
        self._totals: defaultdict[str, Totals] = defaultdict(Totals)
        self._types: Counter[str] = Counter()
        self._unknown: set[str] = set()
        self._batches: Counter[tuple[str, str]] = Counter()
        self._paid_out: set[str | None] = set()
        self._period: tuple[Instant, Instant] | None = None

    def add_entry(self, entry: BankEntry) -> None:
        self._types["debit" if entry.amount < 0 else "credit"] += 1
        self._totals[entry.currency].net += entry.amount

    def add_line(self, line: SettlementLine) -> None:
        self._types[line.type] += 1
        totals = self._totals[line.currency]
        if line.kind not in _MOVES_THE_BALANCE_ON:
            totals.net += line.net
            totals.fee += line.fee
        if line.kind is LineKind.UNKNOWN:
            self._unknown.add(line.type)
        elif line.kind is LineKind.PAYOUT:
            self._paid_out.add(line.payout_id)
        if line.payout_id:
            self._batches[line.payout_id, line.currency] += line.net
        if line.earliest_at is not None and line.latest_at is not None:
            start, end = self._period or (line.earliest_at, line.latest_at)
            self._period = min(start, line.earliest_at), max(end, line.latest_at)
        if not line.adds_up:
            self._result.rows_not_adding_up += 1
            if self._result.rows_not_adding_up <= MAX_LISTED:
                self._result.lines_not_adding_up.append(line.number)

    def finish(self) -> Inspection:
        result, differences = self._result, self._differences()
        result.rows = self._types.total()
        result.totals = dict(sorted(self._totals.items()))
        result.types = dict(sorted(self._types.items()))
        if self._period:
            result.period_start, result.period_end = map(to_datetime, self._period)
        result.unknown_types = sorted(self._unknown)
        result.batches_not_closing = [
            OpenBatch(batch, code, left) for batch, code, left in differences if left
        ]
        if result.batches_not_closing:
            result.closes = False
            result.advice.append(
                "If the file is a part of a download, or its period begins inside a payout, "
                "download the whole."
            )
        elif differences and all(left is not None for _, _, left in differences):
            # A payout that no line names, such as a manual one, cannot be checked.
            result.closes = None if None in self._paid_out else True
        if self._reading.advice:
            result.advice.append(self._reading.advice)
        return result

    def _differences(self) -> list[tuple[str, str, int | None]]:
        """What each batch leaves over, or None where the file cannot show it."""
        if not self._reading.shows_payouts:
            return [
                (f"{balance.account}, line {balance.number}", balance.currency, balance.difference)
                for balance in self._reading.balances
            ]
        # A batch is a whole report. A payout in a history may lie after the period exported.
        is_whole = self._reading.format == adyen.LAYOUT.format
        return [
            (batch, code, left if is_whole or batch in self._paid_out else None)
            for (batch, code), left in sorted(self._batches.items())
        ]
