"""Whatever is unfinished or owed is in somebody's hands: the worker's, or a person's."""

from collections import Counter
from dataclasses import dataclass

from payonce_spec.invariants.checking import invariant
from payonce_spec.invariants.predictions import Prediction
from payonce_spec.invariants.records import Ours

HOUR = 3600 * 1000
DAY = 24 * HOUR
# A worker's claim puts a due time off by seconds; the rest allows for clocks that differ.
LONGEST_CLAIM = HOUR
RESEND_WINDOW = HOUR // 4
# By the reason for which a payment is given up, or the object that is overdue.
DEADLINES = {
    "authentication_abandoned": HOUR,
    "pending_too_long": 14 * DAY,
    # Unless all four attempts have been made.
    "provider_unavailable": RESEND_WINDOW,
    "refund": 14 * DAY,
    "dispute": 120 * DAY,
}


@dataclass(frozen=True, slots=True)
class Schedule:
    ours: Ours
    now: int
    # When its record says that its next step is, and when its row tells the worker that it is.
    planned_at: int | None
    due_at: int | None
    # Where nothing can be looked up, what is overdue is left to a person. These are its ids.
    overdue: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class CaseCopies:
    """A case's kind, subject and state, in the list of cases and in its payment's record."""

    listed: tuple[str, str, str] | None
    remembered: tuple[str, str, str] | None


@dataclass(frozen=True, slots=True)
class Obligations:
    """A payment after a commit."""

    ours: Ours
    prediction: Prediction


@dataclass(frozen=True, slots=True)
class Expiry:
    deadline: str
    # An upper bound, in milliseconds, on how long it had waited.
    waited: int


@dataclass(frozen=True, slots=True)
class Resend:
    key: str
    # At least this long after its first attempt or, for a charge, after its payment's making.
    waited: int


@dataclass(frozen=True, slots=True)
class KeptEvent:
    """A verified webhook that could not be applied when it came, once the faults have stopped."""

    is_unread: bool
    times_in_trail: int
    # It was still kept when the faults stopped, and by then it could be read and matched.
    is_applicable: bool
    # From its first arrival. None if the inbox has not given it up.
    given_up_after: int | None


@invariant(Schedule, when=lambda s: s.planned_at is not None or s.ours.unfinished - s.overdue)
def work_is_due(schedule: Schedule) -> bool:
    """Whatever is unfinished has a next step, and the worker will find it."""
    if schedule.planned_at is None or schedule.due_at is None:
        return False
    return schedule.due_at <= max(schedule.planned_at, schedule.now + LONGEST_CLAIM)


@invariant(CaseCopies, when=lambda copies: True)
def cases_match(copies: CaseCopies) -> bool:
    """A payment and the list of cases agree. A payment forgets a case only once it is resolved."""
    if copies.listed and copies.remembered is None:
        return copies.listed[2] == "resolved"
    return copies.listed == copies.remembered


@invariant(Obligations, when=lambda o: any(r.state == "returned" for r in o.ours.refunds))
def what_is_owed_is_a_case(obligations: Obligations) -> bool:
    """Open cases state exactly what the customer is owed, each for a refund that came back."""
    prediction = obligations.prediction
    cases = [case for case in prediction.open_cases.values() if case.kind == "refund_returned"]
    returned = {r.id: r.amount for r in obligations.ours.refunds if r.state == "returned"}
    return sum(case.amount for case in cases) == prediction.owed and all(
        0 < case.amount <= returned.get(case.subject, 0) for case in cases
    )


@invariant(Obligations, when=lambda obligations: obligations.prediction.open_cases)
def an_open_case_has_a_cause(obligations: Obligations) -> bool:
    """No cause has two open cases, and a case for what is stuck or overdue closes when it ends."""
    cases = obligations.prediction.open_cases.values()
    waiting = {case.subject for case in cases if case.kind in ("stuck_operation", "overdue")}
    causes = Counter((case.kind, case.subject) for case in cases)
    return waiting <= obligations.ours.unfinished and max(causes.values()) == 1


@invariant(Expiry, when=lambda expiry: True)
def nothing_expires_early(expiry: Expiry) -> bool:
    """No payment is given up, and no refund or dispute called overdue, before its deadline."""
    return expiry.waited >= DEADLINES[expiry.deadline]


@invariant(Resend, when=lambda resend: resend.waited > 0)
def nothing_is_sent_late(resend: Resend) -> bool:
    """No call is sent again after 15 minutes, so nobody is charged hours after they have left."""
    return resend.waited < RESEND_WINDOW


@invariant(KeptEvent, when=lambda event: True)
def a_kept_event_is_applied(event: KeptEvent) -> bool:
    """An event that could not be read or matched is applied once it can be. It is given up only
    after three days if it is unread, or an hour if it is unmatched."""
    if event.times_in_trail or event.is_applicable:
        return event.times_in_trail == 1
    lifetime = 3 * DAY if event.is_unread else HOUR
    return event.given_up_after is not None and event.given_up_after >= lifetime
