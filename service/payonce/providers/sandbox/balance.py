"""The merchant's balance at the sandbox, and its payouts. No I/O.

A payment's lines are derived from its history, so taking a payment writes nothing here.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from payonce.errors import Problem, not_found
from payonce.fields import Total
from payonce.providers.port import LineKind, SettlementLine
from payonce.providers.sandbox.charges import SandboxCharge
from payonce_model.core.calls import ChargeSeen, DisputeSeen, Observation, RefundSeen
from payonce_model.core.money import Money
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
    LineKind.PAYOUT: "payout",
    LineKind.PAYOUT_RETURN: "payout_failure",
}


class PayoutTerms(Struct, forbid_unknown_fields=True):
    """The amounts apply to each currency that is paid out."""

    fee: Total = 0
    reserve: Total = 0  # held back until the next payout
    quoted: bool = True  # whether the bank's entry quotes the payout's id


class SandboxPayout(Struct):
    id: str
    status: Literal["paid", "returned"]
    amount: int
    currency: str


class JournalEntry(Struct):
    """One entry in a merchant's payout journal: a round of payouts, or the return of one."""

    lines: list[SettlementLine] = []
    # The payout that carried each line, by the line's id.
    carried: dict[str, str] = {}
    quoted: bool = True


def payment_lines(charge: SandboxCharge) -> Iterator[SettlementLine]:
    withdrawn: set[str] = set()
    for at, seen in charge.history:
        if movement := _movement(seen, seen.subject in withdrawn):
            kind, gross, fee = movement
            withdrawn.add(seen.subject)
            yield _line(kind, seen.subject, seen.currency, gross, at, fee)._replace(
                amount=abs(gross),
                amount_currency=seen.currency,
                charge_id=seen.charge_id,
                payment_id=seen.payment_id,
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
    lines = [*of_payments, *(line for entry in journal for line in entry.lines)]
    lines.sort(key=lambda line: line.earliest_at or 0)
    return [line._replace(payout_id=carried.get(line.id)) for line in lines]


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
    """A currency that would be paid nothing, or less, waits for a later round."""
    entry = JournalEntry(quoted=terms.quoted)
    for currency in sorted({line.currency for line in lines}):
        payout_id = f"po_{now}_{number}_{currency.lower()}"
        own = [line for line in lines if line.currency == currency]
        held = -sum(line.net for line in own if line.kind is LineKind.RESERVE)
        changes = ((LineKind.FEE, -terms.fee), (LineKind.RESERVE, held - terms.reserve))
        new = [_line(kind, payout_id, currency, gross, now) for kind, gross in changes if gross]
        carried = [line for line in own if line.payout_id is None] + new
        if (amount := sum(line.net for line in carried)) > 0:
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
        raise Problem(409, "illegal_transition", "The payout has been returned already.")
    return JournalEntry(
        [_line(LineKind.PAYOUT_RETURN, payout_id, payout.currency, payout.amount, now)]
    )


def payouts(journal: Sequence[JournalEntry]) -> list[SandboxPayout]:
    found = {}
    for line in (line for entry in journal for line in entry.lines):
        if line.source_id and line.kind in (LineKind.PAYOUT, LineKind.PAYOUT_RETURN):
            found[line.source_id] = SandboxPayout(
                line.source_id, "paid" if line.net < 0 else "returned", abs(line.net), line.currency
            )
    return list(found.values())


def _line(
    kind: LineKind, subject: str, currency: str, gross: int, at: Instant, fee: int = 0
) -> SettlementLine:
    has_source = kind not in (LineKind.CAPTURE, LineKind.FEE, LineKind.RESERVE)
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
