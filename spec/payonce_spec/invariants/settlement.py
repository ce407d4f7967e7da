"""Payouts and the provider's lines, against their postings, their events and the bank."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from payonce_spec.invariants.books import Announcement, Posting
from payonce_spec.invariants.checking import invariant
from payonce_spec.invariants.stages import BEGINNINGS, is_move


@dataclass(frozen=True, slots=True)
class PaidOut:
    id: str
    state: str
    version: int
    amount: int
    currency: str
    postings: tuple[Posting, ...]
    events: tuple[Announcement, ...]
    is_credited: bool = False
    # The amount and currency on the statement, for the entry that it is tied to.
    bank_entry: tuple[int, str] | None = None


@invariant(PaidOut, when=lambda payout: True)
def a_payout_is_posted_once(payout: PaidOut) -> bool:
    """A payout has one posting of its amount to the bank and, if it was returned, one back."""
    out = Posting("provider", "bank", payout.amount, payout.currency)
    back = Posting("bank", "provider", payout.amount, payout.currency)
    return payout.postings == ((out, back) if payout.state == "returned" else (out,))


@invariant(PaidOut, when=lambda payout: True)
def a_payout_only_goes_forward(payout: PaidOut) -> bool:
    """Each version of a payout has one event, and their states follow legal moves to its own."""
    states = [event.state for event in payout.events]
    return (
        [event.version for event in payout.events] == list(range(1, payout.version + 1))
        and states[0] in BEGINNINGS["payout"]
        and states[-1] == payout.state
        and all(a == b or is_move("payout", a, b) for a, b in pairwise(states))
    )


@invariant(PaidOut, when=lambda payout: payout.is_credited)
def the_bank_credited_the_same_money(payout: PaidOut) -> bool:
    """A payout is tied only to a bank entry of its own amount and currency."""
    return payout.bank_entry == (payout.amount, payout.currency)


@dataclass(frozen=True, slots=True)
class Difference:
    """What is on record as posted because a line's `fee` is not the one that was booked."""

    amount: int
    currency: str
    fee: int


@dataclass(frozen=True, slots=True)
class Listed:
    id: str
    kind: str
    currency: str
    fee: int
    net: int
    # A line that no payment posts is kept first and posted afterwards.
    is_posted: bool
    # Those that name the line as their cause.
    postings: tuple[Posting, ...]
    difference: Difference | None = None
    # Where it has a difference: the postings of its capture or dispute, in order.
    booked: tuple[Posting, ...] = ()


def charges_implied(line: Listed) -> Counter[tuple[str, str]]:
    """What the line must have put in each account, by account and currency."""
    implied: Counter[tuple[str, str]] = Counter()
    if line.is_posted:
        implied["fees", line.currency] = -line.net if line.kind == "fee" else line.fee
        implied["reserve", line.currency] = -line.net - line.fee if line.kind == "reserve" else 0
    if line.difference:
        implied["fees", line.difference.currency] += line.difference.amount
    return implied


def _into(account: str, postings: Iterable[Posting], currency: str) -> list[int]:
    return [
        each.amount if each.destination == account else -each.amount
        for each in postings
        if account in (each.source, each.destination) and each.currency == currency
    ]


def _is_as_implied(line: Listed, account: str) -> bool:
    implied = charges_implied(line)
    currencies = {code for _, code in implied} | {each.currency for each in line.postings}
    return all(
        sum(_into(account, line.postings, code)) == implied[account, code] for code in currencies
    )


@invariant(Listed, when=lambda line: not line.difference and (line.is_posted or line.postings))
def a_lines_fee_is_posted_once(line: Listed) -> bool:
    """A fee that stands alone, or is charged on a refund or payout, is in `fees` exactly once."""
    return _is_as_implied(line, "fees")


@invariant(Listed, when=lambda line: line.kind == "reserve" or line.postings)
def a_reserve_is_posted_once(line: Listed) -> bool:
    """What a line holds back or releases moves `reserve` exactly once, and no other line does."""
    return _is_as_implied(line, "reserve")


@invariant(Listed, when=lambda line: line.difference)
def a_fee_difference_is_posted_once(line: Listed) -> bool:
    """The postings for a line's fee difference come to the difference on record."""
    return _is_as_implied(line, "fees")


@invariant(Listed, when=lambda line: line.difference and line.difference.amount)
def a_fee_is_counted_once(line: Listed) -> bool:
    """What a capture or dispute booked and the difference make the line's fee, in either order."""
    assert line.difference
    fees = _into("fees", line.booked, line.difference.currency)
    # A dispute's first fee is for its chargeback. Once it is won, the rest are for its reversal.
    is_won = any(
        each.source in ("disputed", "chargebacks") and each.destination == "provider"
        for each in line.booked
    )
    if line.kind == "chargeback_reversal":
        fees = fees[1:]
    elif is_won:
        fees = fees[:1]
    return sum(fees) + line.difference.amount == line.difference.fee
