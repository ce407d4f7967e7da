"""Each payment's record, against the spec and against the rows that were committed with it."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence

from msgspec import MsgspecError, Struct
from msgspec.structs import asdict

from payonce.audit import postings
from payonce.audit.findings import UNREADABLE, Finding, differences, unreadable, violations
from payonce.audit.scope import Scope
from payonce.codec import decode
from payonce.database.port import Row
from payonce.store import tables
from payonce.store.changes import PAYMENT_COLUMNS, child_columns
from payonce.views import view_of
from payonce_model.effects import AuditType
from payonce_model.instants import HOUR, Instant
from payonce_model.payments.draft import Child
from payonce_model.payments.records import Dispute, Payment, Refund
from payonce_model.payments.schedule import due_at
from payonce_spec.describing import describe_payment
from payonce_spec.invariants.books import Announcement, Feed
from payonce_spec.invariants.progress import Move, Trail
from payonce_spec.invariants.records import Ours

BELONGINGS = (
    tables.refunds,
    tables.disputes,
    tables.postings,
    tables.audit_entries,
    tables.events,
    tables.cases,
)
UNFINISHED = (
    "created",
    "processing",
    "requires_action",
    "authorized",
    "pending",
    "inquiry",
    "open",
)
# A worker's claim puts a due time off by seconds; the rest allows for clocks that differ.
LONGEST_CLAIM = HOUR


class _Announced(Struct):
    state: str


async def check(scope: Scope) -> AsyncIterator[Finding]:
    async for row, family in scope.families(tables.payments, "payment_id", *BELONGINGS):
        try:
            payment = decode(row["record"], Payment)
            ours, entries = describe_payment(payment), family[tables.audit_entries]
            scope.implied.update(postings.implied_by(payment))
            for findings in (
                violations(ours.id, ours, _amounts(ours)),
                _columns(payment, row),
                _schedule(payment, ours, row["due_at"], scope.now),
                postings.compare(payment, family[tables.postings]),
                _copies(payment.refunds, family[tables.refunds], Refund),
                _copies(payment.disputes, family[tables.disputes], Dispute),
                _cases(payment, family[tables.cases], entries),
                _trail(ours, entries),
                _feed(ours, family[tables.events]),
            ):
                for finding in findings:
                    yield finding
        except UNREADABLE as error:
            yield unreadable(row["id"], error, "its record, or a row that belongs to it")


def announcements(events: Iterable[Row]) -> tuple[Announcement, ...]:
    return tuple(
        Announcement(row["object_id"], row["version"], decode(row["data"], _Announced).state)
        for row in events
    )


def _amounts(ours: Ours) -> str:
    parts = "".join(f"; {p.id} {p.state} {p.amount}" for p in ours.refunds + ours.disputes)
    captured, refunded = ours.amount_captured, ours.amount_refunded
    return f"{ours.state}, amount {ours.amount}, captured {captured}, refunded {refunded}{parts}"


def _trail(ours: Ours, entries: Sequence[Row]) -> Iterator[Finding]:
    moves = tuple(
        Move(entry["object_id"], entry["from_state"], entry["to_state"])
        for entry in entries
        if entry["type"] in (AuditType.CREATED, AuditType.TRANSITION)
    )
    steps = [(move.object_id, f"{move.source or 'new'}>{move.dest}") for move in moves]
    yield from violations(ours.id, Trail(ours, moves), _histories(ours, steps))


def _feed(ours: Ours, rows: Sequence[Row]) -> Iterator[Finding]:
    events = announcements(rows)
    steps = [(event.object_id, f"v{event.version} {event.state}") for event in events]
    yield from violations(ours.id, Feed(ours, events), _histories(ours, steps))


def _histories(ours: Ours, steps: Sequence[tuple[str, str]]) -> str:
    labels = {part.id: f"v{part.version} {part.state}" for _, part in ours.objects}
    histories: dict[str, list[str]] = {object_id: [] for object_id in labels}
    for object_id, step in steps:
        histories.setdefault(object_id, []).append(step)
    return "; ".join(
        f"{object_id} is {labels.get(object_id, 'unknown')} after [{', '.join(history)}]"
        for object_id, history in histories.items()
    )


def _columns(payment: Payment, row: Row) -> Iterator[Finding]:
    names = ("id", "revision", "created_at", *PAYMENT_COLUMNS)
    terms = ("amount", "currency", "customer_id", "reference")
    expected = {name: getattr(payment, name) for name in names}
    expected |= {name: getattr(payment.terms, name) for name in terms}
    yield from differences("columns_match", row["id"], {n: row[n] for n in expected}, expected)


def _copies(children: Sequence[Child], rows: Sequence[Row], kind: type[Child]) -> Iterator[Finding]:
    unmatched = {row["id"]: row for row in rows}
    for child in children:
        if (row := unmatched.pop(child.id, None)) is None:
            yield Finding("copies_match", child.id, "its row", None, f"one for {child.payment_id}")
            continue
        expected = child_columns(child)
        yield from differences("columns_match", child.id, {n: row[n] for n in expected}, expected)
        try:
            copy = decode(row["record"], kind)
        except MsgspecError as error:
            yield unreadable(child.id, error)
            continue
        # A copy is rewritten only when what a merchant sees of it changes.
        shown = asdict(view_of(copy)), asdict(view_of(child))
        yield from differences("copies_match", child.id, *shown)
    for child_id, row in unmatched.items():
        yield Finding("copies_match", child_id, "its row", f"one for {row['payment_id']}", None)


def _schedule(
    payment: Payment, ours: Ours, stored: Instant | None, now: Instant
) -> Iterator[Finding]:
    planned = due_at(payment)
    if planned is None:
        for _, part in ours.objects:
            if part.state in UNFINISHED:
                yield Finding("work_is_due", part.id, f"next step while {part.state}", None, "one")
    elif stored is None or stored > max(planned, now + LONGEST_CLAIM):
        yield Finding("work_is_due", payment.id, "due_at", stored, planned)


def _cases(payment: Payment, rows: Sequence[Row], entries: Sequence[Row]) -> Iterator[Finding]:
    unmatched = {row["id"]: row for row in rows}
    for concern in payment.concerns:
        case_id, state = concern.case_id, "resolved" if concern.resolved else "open"
        if (row := unmatched.pop(case_id, None)) is None:
            yield Finding("cases_match", case_id, "its row", None, f"one for {payment.id}")
            continue
        expected = {"kind": concern.kind, "subject": concern.subject, "state": state}
        yield from differences("cases_match", case_id, {n: row[n] for n in expected}, expected)
    # A payment forgets a concern only when it resolves the case.
    for entry in entries:
        row = unmatched.get(entry["object_id"])
        if entry["type"] == AuditType.CASE_OPENED and row and row["state"] != "resolved":
            yield Finding("cases_match", row["id"], "state", row["state"], "resolved")
