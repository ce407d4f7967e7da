"""Payouts and the provider's lines, against their postings, their events and the bank."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise

from payonce_spec.invariants.books import Announcement, Posting
from payonce_spec.invariants.checking import invariant
from payonce_spec.invariants.stages import BEGINNINGS, are_all_versions, is_move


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
    """A payout has one posting of its amount to the bank, or from it if it is negative. A return
    adds one back, and a withdrawal reverses whatever it had.
    """
    ends = ("provider", "bank") if payout.amount > 0 else ("bank", "provider")
    out = Posting(ends[0], ends[1], abs(payout.amount), payout.currency)
    back = Posting(ends[1], ends[0], abs(payout.amount), payout.currency)
    if payout.state == "withdrawn":
        return payout.postings in ((out, back), (out, back, back, out))
    return payout.postings == ((out, back) if payout.state == "returned" else (out,))


@invariant(PaidOut, when=lambda payout: True)
def a_payout_only_goes_forward(payout: PaidOut) -> bool:
    """Each version of a payout has one event, and their states follow legal moves to its own."""
    states = [event.state for event in payout.events]
    return (
        are_all_versions([event.version for event in payout.events], payout.version)
        and states[0] in BEGINNINGS["payout"]
        and states[-1] == payout.state
        and all(a == b or is_move("payout", a, b) for a, b in pairwise(states))
    )


@invariant(PaidOut, when=lambda payout: payout.is_credited)
def the_bank_credited_the_same_money(payout: PaidOut) -> bool:
    """A payout is tied only to a bank entry of its own amount and currency."""
    return payout.bank_entry == (payout.amount, payout.currency)


@dataclass(frozen=True, slots=True)
class BankMatch:
    """A payout, and what the bank's statements say of it."""

    is_tied: bool
    is_confirmed: bool
    # Whether its own entry quotes its reference, and whether an entry that could be its own does.
    entry_quotes_it: bool
    could_be_proven: bool = False


@invariant(BankMatch, when=lambda match: match.is_tied and not match.is_confirmed)
def only_a_reference_proves_a_credit(match: BankMatch) -> bool:
    """Unless a person confirmed it, a payout's entry quotes its reference."""
    return match.entry_quotes_it


@invariant(BankMatch, when=lambda match: match.could_be_proven)
def a_quoted_payout_is_proven(match: BankMatch) -> bool:
    """Once the day's files are in, a payout that the bank quotes is tied to an entry."""
    return match.is_tied


# Lines.

# By account and currency.
Balances = Counter[tuple[str, str]]

_SOUND = ("matched", "external", "pending")
_BOOKED_WITH_FEES = ("capture", "chargeback", "chargeback_reversal")
# The two ends of the postings by which a payment books each kind of movement.
_ROUTES = {
    "capture": {("sales", "provider")},
    "refund": {("provider", "refunds"), ("provider", "refunds_owed")},
    "refund_return": {("refunds_owed", "provider")},
    "chargeback": {("provider", "disputed")},
    "chargeback_reversal": {("disputed", "provider"), ("chargebacks", "provider")},
}


def balances_of(postings: Iterable[Posting]) -> Balances:
    balances: Balances = Counter()
    for each in postings:
        balances[each.source, each.currency] -= each.amount
        balances[each.destination, each.currency] += each.amount
    return balances


def _held(account: str, postings: Iterable[Posting]) -> Counter[str]:
    """By currency. Counters are equal if they differ only in zeros."""
    balances = balances_of(postings)
    return Counter({code: total for (name, code), total in balances.items() if name == account})


@dataclass(frozen=True, slots=True)
class Listed:
    """A line of the provider's balance, once its postings are up to date."""

    id: str
    kind: str
    currency: str
    fee: int
    net: int
    verdict: str
    # Those that name the line as their cause.
    postings: tuple[Posting, ...]
    # All those of its capture, refund, dispute or payout, in order.
    booked: tuple[Posting, ...] = ()
    has_case: bool = False
    # Whether a payment has posted a movement of one of the provider's objects that it names.
    is_known: bool = False
    # As on record, in its own currency.
    fee_difference: int = 0


def _booked_for(line: Listed) -> list[Posting]:
    """The part of `booked` that is for this line's kind of movement."""
    if line.kind in ("payout", "payout_return"):
        return list(line.booked[:1] if line.kind == "payout" else line.booked[1:2])

    def of_kind(kind: str) -> list[Posting]:
        return [e for e in line.booked if (e.source, e.destination) in _ROUTES.get(kind, ())]

    fees = [each for each in line.booked if "fees" in (each.source, each.destination)]
    # A dispute's first fee is for its chargeback. Once it is won, the rest are for its reversal.
    own = 1 if of_kind("chargeback_reversal") else len(fees)
    return of_kind(line.kind) + (fees[own:] if line.kind == "chargeback_reversal" else fees[:own])


@invariant(Listed, when=lambda line: line.verdict == "matched" and line.kind in _BOOKED_WITH_FEES)
def a_fee_is_counted_once(line: Listed) -> bool:
    """What a capture or dispute booked and what its line adds make the line's fee."""
    fees = _held("fees", [*_booked_for(line), *line.postings])
    return fees == Counter({line.currency: line.fee})


@invariant(
    Listed, when=lambda line: line.verdict != "matched" or line.kind not in _BOOKED_WITH_FEES
)
def a_lines_fee_is_posted_once(line: Listed) -> bool:
    """Any other matched line puts its own fee in `fees` once. A line that is not matched, never."""
    fee = -line.net if line.kind == "fee" else line.fee
    return _held("fees", line.postings) == Counter(
        {line.currency: fee * (line.verdict == "matched")}
    )


@invariant(Listed, when=lambda line: line.kind in _BOOKED_WITH_FEES)
def a_fee_difference_is_posted_once(line: Listed) -> bool:
    """The postings for a line's fee difference come to the difference on record."""
    return _held("fees", line.postings)[line.currency] == line.fee_difference


@invariant(Listed, when=lambda line: line.kind == "reserve" or line.postings)
def a_reserve_is_posted_once(line: Listed) -> bool:
    """What a line holds back or releases moves `reserve` exactly once, and no other line does."""
    is_reserve = (line.kind, line.verdict) == ("reserve", "matched")
    held = Counter({line.currency: (-line.net - line.fee) * is_reserve})
    return _held("reserve", line.postings) == held


@invariant(Listed, when=lambda line: line.postings)
def money_goes_where_its_verdict_says(line: Listed) -> bool:
    """Only other people's money is in `external`, and only a disagreement's is in `suspense`."""
    allowed = {
        "matched": {"fees", "reserve", "conversion", "adjustments", "in_transit"},
        "pending": {"in_transit"},
        "external": {"external"},
        "unknown_to_us": {"external", "suspense"},
    }.get(line.verdict, {"suspense"})
    if (line.kind, line.verdict) == ("adjustment", "matched"):
        allowed |= {"external", "suspense"}  # the release of a hold follows its capture
    used = {account for (account, _), total in balances_of(line.postings).items() if total}
    return used <= {"provider", *allowed}


@invariant(Listed, when=lambda line: line.verdict not in _SOUND)
def a_disagreement_has_a_case(line: Listed) -> bool:
    """A person has been told of every line that is an exception."""
    return line.has_case


@invariant(Listed, when=lambda line: line.is_known)
def a_payment_takes_over_its_lines(line: Listed) -> bool:
    """From the commit in which a payment posts a movement, its line counts as ours."""
    return line.verdict not in ("external", "unknown_to_us")


@dataclass(frozen=True, slots=True)
class ListedMovement:
    """The lines that list one movement. There is one, unless the provider has repeated itself."""

    lines: tuple[Listed, ...]


@invariant(ListedMovement, when=lambda movement: True)
def lines_account_for_their_whole_net(movement: ListedMovement) -> bool:
    """With what their payment or payout posted, lines have moved `provider` by exactly their net.

    So `provider` is the provider's own balance, apart from movements that it has not listed yet.
    """
    own = [each for line in movement.lines for each in line.postings]
    # A duplicate is a further movement. If only duplicates list it, it is not listed yet.
    first = next((line for line in movement.lines if line.verdict != "duplicate"), None)
    nets: Counter[str] = Counter()
    for line in movement.lines:
        nets[line.currency] += line.net
    return _held("provider", [*own, *(_booked_for(first) if first else ())]) == nets


@invariant(ListedMovement, when=lambda movement: len(movement.lines) > 1)
def a_movement_is_matched_once(movement: ListedMovement) -> bool:
    """Of several lines for one capture, refund, chargeback or payout, at most one is matched."""
    return sum(line.verdict == "matched" for line in movement.lines) <= 1


@dataclass(frozen=True, slots=True)
class Withdrawn:
    """The postings of a line that is no longer on record."""

    postings: tuple[Posting, ...]


@invariant(Withdrawn, when=lambda line: line.postings)
def a_withdrawn_line_leaves_nothing(line: Withdrawn) -> bool:
    """A line goes only with the reversal of all that it posted."""
    return not any(balances_of(line.postings).values())


# What only a simulation can see, since it knows the provider's side and sees every commit.


@dataclass(frozen=True, slots=True)
class Reconciling:
    """The books between two steps of a day's work."""

    # The kinds of request that have written a payment so far.
    payment_writers: frozenset[str] = frozenset()
    # The kind, subject and cause of each case.
    cases: tuple[tuple[str, str, str], ...] = ()
    # Of the lines that the provider knows to be somebody else's.
    strangers_verdicts: tuple[str, ...] = ()
    # For each posting of a line: when it says that the money moved, and when the line does.
    times: tuple[tuple[int, int], ...] = ()
    # How many lines and cases have come of unconfirmed files, if there are such files.
    unconfirmed: int | None = None
    # Lines that stood for their provider's latest figures, and have gone back to earlier ones.
    reverted: tuple[str, ...] | None = None
    # Lines that a standing run listed, and that are not on record.
    lost: tuple[str, ...] | None = None
    # For each lock: the balances of the days before it when it was made, and now.
    locked: tuple[tuple[Balances, Balances], ...] = ()


@invariant(Reconciling, when=lambda books: books.payment_writers)
def a_payment_is_left_alone(books: Reconciling) -> bool:
    """No run, confirmation or withdrawal writes a payment."""
    return books.payment_writers <= {"trade", "sync"}


@invariant(Reconciling, when=lambda books: books.cases)
def a_case_is_raised_once(books: Reconciling) -> bool:
    """However many runs find an exception, it has one case."""
    return len(set(books.cases)) == len(books.cases)


@invariant(Reconciling, when=lambda books: books.strangers_verdicts)
def a_stranger_is_never_matched(books: Reconciling) -> bool:
    """Somebody else's line matches nothing of ours, whatever its amount."""
    return set(books.strangers_verdicts) <= {"unknown_to_us", "external"}


@invariant(Reconciling, when=lambda books: books.times)
def a_line_is_posted_when_its_money_moved(books: Reconciling) -> bool:
    """A line's postings, and their reversals, carry the line's own time."""
    return all(posted == listed for posted, listed in books.times)


@invariant(Reconciling, when=lambda books: books.unconfirmed is not None)
def a_doubtful_file_posts_nothing(books: Reconciling) -> bool:
    """A file that matches nothing of ours leaves no line and no case until a person confirms it."""
    return not books.unconfirmed


@invariant(Reconciling, when=lambda books: books.reverted is not None)
def an_old_file_undoes_no_correction(books: Reconciling) -> bool:
    """Figures that a later file replaced do not come back when their file is read again."""
    return not books.reverted


@invariant(Reconciling, when=lambda books: books.lost is not None)
def a_standing_run_keeps_its_lines(books: Reconciling) -> bool:
    """Withdrawing one run removes no line that another lists."""
    return not books.lost


@invariant(Reconciling, when=lambda books: books.locked)
def nothing_is_posted_into_a_locked_day(books: Reconciling) -> bool:
    """Late lines, corrections and withdrawals leave a locked period's balances as they were."""
    return all(then == now for then, now in books.locked)


@dataclass(frozen=True, slots=True)
class ClosedDay:
    """Once the provider's whole listing is in, and every wrong file is withdrawn."""

    ours: Mapping[tuple[str, str], int]
    theirs: Mapping[tuple[str, str], int]
    # The subjects of the cases that are open, and of those that the provider's own books call for.
    open_cases: frozenset[str]
    true_exceptions: frozenset[str]


@invariant(ClosedDay, when=lambda day: True)
def balances_equal_the_providers(day: ClosedDay) -> bool:
    """Every account, in every currency, holds what the provider's own books imply."""
    return Counter(day.ours) == Counter(day.theirs)


@invariant(ClosedDay, when=lambda day: True)
def only_true_exceptions_stay_open(day: ClosedDay) -> bool:
    """A case is open for whatever needs a person, and for nothing else."""
    return day.open_cases == day.true_exceptions
