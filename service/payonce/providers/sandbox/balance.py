"""The merchant's balance at the sandbox, and its payouts. No I/O.

A payment's lines are derived from its history, so taking a payment writes nothing here.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Annotated, Literal

from msgspec import Meta, Struct

from payonce.errors import illegal_transition, not_found
from payonce.fields import CurrencyText, Name, Total
from payonce.providers.port import LineKind, SettlementLine
from payonce.providers.sandbox.charges import SandboxCharge
from payonce_model.core.calls import ChargeSeen, DisputeSeen, Observation, RefundSeen
from payonce_model.core.money import EXPONENTS, MAX_AMOUNT, Money, currency_code
from payonce_model.core.time import Instant
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.refund import RefundState

# The types in Stripe's balance history, the format that the sandbox exports.
TYPES = {
    LineKind.CAPTURE: "charge",
    LineKind.REFUND: "refund",
    LineKind.REFUND_RETURN: "refund_failure",
    LineKind.CHARGEBACK: "adjustment",
    LineKind.CHARGEBACK_REVERSAL: "adjustment",
    LineKind.FEE: "stripe_fee",
    LineKind.RESERVE: "reserved_funds",
    LineKind.ADJUSTMENT: "adjustment",
    LineKind.PAYOUT: "payout",
    LineKind.PAYOUT_RETURN: "payout_failure",
}


class PayoutTerms(Struct, forbid_unknown_fields=True):
    """The amounts apply to each currency that is paid out."""

    fee: Total = 0
    reserve: Total = 0  # held back until the next payout
    quoted: bool = True  # whether the bank's entry quotes the payout's id
    debit: bool = False  # whether a negative balance is drawn from the bank


class Conversion(Struct, forbid_unknown_fields=True):
    """From now on, money in `currency` settles in another. One unit of it is worth `rate`."""

    currency: CurrencyText
    settlement_currency: CurrencyText
    rate: Annotated[str, Meta(pattern=r"^(?=.*[1-9])[0-9]{1,6}(\.[0-9]{1,12})?$", max_length=19)]

    def __post_init__(self) -> None:
        self.currency = currency_code(self.currency)
        self.settlement_currency = currency_code(self.settlement_currency)

    def apply(self, line: SettlementLine) -> SettlementLine:
        to = self.settlement_currency
        if to == line.currency:
            return line
        rate = Fraction(self.rate) * Fraction(10) ** (EXPONENTS[to] - EXPONENTS[line.currency])
        gross, fee = round(line.gross * rate), round(line.fee * rate)
        return line._replace(currency=to, gross=gross, fee=fee, net=gross - fee)


class OtherActivity(Struct, forbid_unknown_fields=True):
    """A movement that payonce did not cause. `amount` is negative if the money leaves."""

    kind: Literal["capture", "refund", "chargeback", "adjustment"]
    amount: Annotated[int, Meta(ge=-MAX_AMOUNT, le=MAX_AMOUNT)]
    currency: CurrencyText
    fee: Total = 0
    install_id: Name | None = None  # as if another install of payonce had tagged it

    def __post_init__(self) -> None:
        self.currency = currency_code(self.currency)


class SandboxLine(Struct):
    id: str
    net: int
    currency: str


class SandboxBalance(Struct):
    amount: int
    currency: str


class SandboxPayout(Struct):
    id: str
    status: Literal["paid", "returned"]
    amount: int
    currency: str


class JournalEntry(Struct):
    """One entry in a merchant's journal: a round of payouts, or another event."""

    lines: list[SettlementLine] = []
    # The payout that carried each line, by the line's id.
    carried: dict[str, str] = {}
    quoted: bool = True
    # A conversion applies from its time, but not to the lines that this same instant already had.
    conversion: Conversion | None = None
    since: Instant = 0
    earlier: list[str] = []


def payment_lines(charge: SandboxCharge) -> Iterator[SettlementLine]:
    withdrawn: set[str] = set()
    for at, seen in charge.history:
        if movement := _movement(seen, seen.subject in withdrawn):
            kind, gross, fee = movement
            withdrawn.add(seen.subject)
            tags = charge.tags.get(seen.charge_id or "")
            yield _line(kind, seen.subject, seen.currency, gross, at, fee)._replace(
                amount=abs(gross),
                amount_currency=seen.currency,
                charge_id=seen.charge_id,
                payment_id=seen.payment_id,
                install_id=tags.provenance.install_id if tags and tags.provenance else None,
            )


def _movement(seen: Observation, has_moved_money: bool) -> tuple[LineKind, int, int] | None:
    match seen:
        case ChargeSeen(amount_captured=int(captured), fee=fee) if captured:
            return LineKind.CAPTURE, captured, fee.amount if fee else 0
        case RefundSeen(status=RefundState.SUCCEEDED):
            return LineKind.REFUND, -seen.amount, 0
        case RefundSeen(status=RefundState.RETURNED):
            return LineKind.REFUND_RETURN, seen.amount, 0
        case DisputeSeen(status=DisputeState.OPEN, fee=fee):
            return LineKind.CHARGEBACK, -seen.amount, fee.amount if fee else 0
        # An inquiry that is won took nothing.
        case DisputeSeen(status=DisputeState.WON | DisputeState.OVERTURNED) if has_moved_money:
            return LineKind.CHARGEBACK_REVERSAL, seen.amount, 0
    return None


def all_lines(
    of_payments: Iterable[SettlementLine], journal: Sequence[JournalEntry]
) -> list[SettlementLine]:
    """Oldest first, each with the payout that carried it."""
    carried = {line: payout for entry in journal for line, payout in entry.carried.items()}
    rates = [entry for entry in reversed(journal) if entry.conversion]
    lines = [_settled(line, rates) for line in of_payments]
    lines += (line for entry in journal for line in entry.lines)
    lines.sort(key=lambda line: line.earliest_at or 0)
    return [line._replace(payout_id=carried.get(line.id)) for line in lines]


def _settled(line: SettlementLine, rates: Sequence[JournalEntry]) -> SettlementLine:
    for entry in rates:
        is_later = (line.earliest_at or 0) >= entry.since and line.id not in entry.earlier
        if is_later and entry.conversion and entry.conversion.currency == line.currency:
            return entry.conversion.apply(line)
    return line


def convert(lines: Sequence[SettlementLine], conversion: Conversion, now: Instant) -> JournalEntry:
    earlier = [line.id for line in lines if (line.earliest_at or 0) >= now]
    return JournalEntry(conversion=conversion, since=now, earlier=earlier)


def other_activity(activity: OtherActivity, number: int, now: Instant) -> JournalEntry:
    kind = LineKind(activity.kind)
    prefix = {"capture": "ch", "refund": "re", "chargeback": "dp"}.get(kind, "adj")
    subject = f"{prefix}_other_{now}_{number}"
    line = _line(kind, subject, activity.currency, activity.amount, now, activity.fee)
    charge_id = subject if kind is LineKind.CAPTURE else None
    return JournalEntry([line._replace(charge_id=charge_id, install_id=activity.install_id)])


def totals(lines: Iterable[SettlementLine]) -> list[Money]:
    nets: Counter[str] = Counter()
    for line in lines:
        nets[line.currency] += line.net
    return [Money(net, currency) for currency, net in sorted(nets.items())]


def in_period(
    lines: Sequence[SettlementLine], start: Instant | None, end: Instant
) -> list[SettlementLine]:
    """A period's lines, with all those of its payouts."""
    own = [line for line in lines if (start or 0) <= (line.earliest_at or 0) < end]
    ids = {line.id for line in own}
    payouts = {line.source_id for line in own if line.kind is LineKind.PAYOUT}
    return [line for line in lines if line.id in ids or line.payout_id in payouts]


def pay_out(
    lines: Sequence[SettlementLine], terms: PayoutTerms, number: int, now: Instant
) -> JournalEntry:
    """A currency that would be paid nothing waits for a later round, as does a debt by default."""
    entry = JournalEntry(quoted=terms.quoted)
    for currency in sorted({line.currency for line in lines}):
        payout_id = f"po_{now}_{number}_{currency.lower()}"
        own = [line for line in lines if line.currency == currency]
        held = -sum(line.net for line in own if line.kind is LineKind.RESERVE)
        changes = ((LineKind.FEE, -terms.fee), (LineKind.RESERVE, held - terms.reserve))
        new = [_line(kind, payout_id, currency, gross, now) for kind, gross in changes if gross]
        carried = [line for line in own if line.payout_id is None] + new
        amount = sum(line.net for line in carried)
        if amount > 0 or (amount and terms.debit):
            payout = _line(LineKind.PAYOUT, payout_id, currency, -amount, now)
            entry.lines += [*new, payout]
            entry.carried |= {line.id: payout_id for line in (*carried, payout)}
    return entry


def return_payout(journal: Sequence[JournalEntry], payout_id: str, now: Instant) -> JournalEntry:
    """The money is back in the balance, and goes out with the next payout."""
    payout = next((each for each in payouts(journal) if each.id == payout_id), None)
    if payout is None:
        raise not_found("payout in the sandbox's books")
    if payout.status == "returned":
        raise illegal_transition("The payout has been returned already.")
    return JournalEntry(
        [_line(LineKind.PAYOUT_RETURN, payout_id, payout.currency, payout.amount, now)]
    )


def payouts(journal: Sequence[JournalEntry]) -> list[SandboxPayout]:
    found = {}
    for line in (line for entry in journal for line in entry.lines):
        if line.source_id and line.kind in (LineKind.PAYOUT, LineKind.PAYOUT_RETURN):
            is_paid = line.kind is LineKind.PAYOUT
            amount = -line.net if is_paid else line.net
            found[line.source_id] = SandboxPayout(
                line.source_id, "paid" if is_paid else "returned", amount, line.currency
            )
    return list(found.values())


def _line(
    kind: LineKind, subject: str, currency: str, gross: int, at: Instant, fee: int = 0
) -> SettlementLine:
    has_source = kind not in (LineKind.CAPTURE, LineKind.FEE, LineKind.RESERVE, LineKind.ADJUSTMENT)
    return SettlementLine(
        number=0,
        id=f"txn_{subject}_{kind}",
        kind=kind,
        type=TYPES[kind],
        currency=currency,
        gross=gross,
        fee=fee,
        net=gross - fee,
        amount=None,
        amount_currency=None,
        source_id=subject if has_source else None,
        earliest_at=at,
        latest_at=at,
    )
