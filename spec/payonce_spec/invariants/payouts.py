"""A payout, against its postings, its events and the bank."""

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
