"""Each payment's record, against the spec, its postings and the rows committed with it."""

from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence

from msgspec.structs import asdict

from payonce.db import schema
from payonce.db.port import Row
from payonce.kernel.audit import UNREADABLE, Finding, Scope, differences, unreadable, violations
from payonce.kernel.journal import AuditEntryView, StoredEvent
from payonce.kernel.stores import decode_record
from payonce.payments.kinds import part_columns, payment_columns
from payonce.payments.ledger import Totals
from payonce.payments.schemas import view_of
from payonce_model.core.records import AuditType
from payonce_model.payments.editor import Child
from payonce_model.payments.records import Dispute, Payment, Refund
from payonce_model.payments.schedule import due_at
from payonce_spec.describing import (
    describe_cases,
    describe_ledger,
    describe_overdue,
    describe_payment,
)
from payonce_spec.invariants import broken_by
from payonce_spec.invariants.books import (
    Announcement,
    Entry,
    Feed,
    Posting,
    balances_implied,
    balances_posted,
    causes,
)
from payonce_spec.invariants.obligations import CaseCopies, Schedule
from payonce_spec.invariants.progress import Move, Trail
from payonce_spec.invariants.records import Ours


def posting_id(row: Row) -> str:
    return f"pst_{row['position']}"


def described(rows: Iterable[Row]) -> tuple[Posting, ...]:
    return tuple(Posting(r["source"], r["destination"], r["amount"], r["currency"]) for r in rows)


def implied_by(payment: Payment) -> Totals:
    balances = balances_implied(describe_ledger(payment, ()))
    return Counter({(code, account): amount for (account, code), amount in balances.items()})


def compare(payment: Payment, rows: Sequence[Row]) -> Iterator[Finding]:
    entries = [
        Entry(row["movement"], row["cause_id"], posting)
        for row, posting in zip(rows, described(rows), strict=True)
    ]
    for row, entry in zip(rows, entries, strict=True):
        shown = f"{entry.movement} of {row['amount']}, {row['source']}>{row['destination']}"
        yield from violations(posting_id(row), entry, shown)
    yield from _accounts(payment, rows)
    for cause in causes(describe_payment(payment), entries):
        for invariant in broken_by(cause):
            yield Finding(invariant.name, cause.object_id, cause.about, cause.amount, cause.posted)


def _accounts(payment: Payment, rows: Sequence[Row]) -> Iterator[Finding]:
    ledger = describe_ledger(payment, described(rows))
    for invariant in broken_by(ledger):
        implied, posted = balances_implied(ledger), balances_posted(ledger)
        accounts = sorted({account for account, _ in implied.items() ^ posted.items()})
        for account in accounts:
            figures = implied.get(account, 0), posted.get(account, 0)
            yield Finding(invariant.name, payment.id, " in ".join(account), *figures)
        if not accounts:
            yield Finding(invariant.name, payment.id, "invariant", "broken", invariant.statement)


BELONGINGS = (schema.refunds, schema.disputes, schema.postings, schema.cases)


async def check(scope: Scope) -> AsyncIterator[Finding]:
    async for row, family in scope.families(schema.payments, schema.journal, *BELONGINGS):
        try:
            payment = decode_record(row["record"], Payment)
            ours = describe_payment(payment)
            entries, events = scope.history(family[schema.journal])
            overdue = describe_overdue(payment)
            scope.implied.update(implied_by(payment))
            for findings in (
                violations(ours.id, ours, _amounts(ours)),
                _columns(payment, row),
                _schedule(Schedule(ours, scope.now, due_at(payment), row["due_at"], overdue)),
                compare(payment, family[schema.postings]),
                _copies(payment.refunds, family[schema.refunds], Refund),
                _copies(payment.disputes, family[schema.disputes], Dispute),
                _cases(payment, family[schema.cases], entries),
                _trail(ours, entries),
                _feed(ours, events),
            ):
                for finding in findings:
                    yield finding
        except UNREADABLE as error:
            yield unreadable(row["id"], error, "its record, or a row that belongs to it")


def announcements(events: Iterable[StoredEvent]) -> tuple[Announcement, ...]:
    return tuple(Announcement(e.get("id"), e.get("version"), e.get("state")) for e in events)


def _amounts(ours: Ours) -> str:
    parts = "".join(f"; {p.id} {p.state} {p.amount}" for p in ours.refunds + ours.disputes)
    captured, refunded = ours.amount_captured, ours.amount_refunded
    return f"{ours.state}, amount {ours.amount}, captured {captured}, refunded {refunded}{parts}"


def _trail(ours: Ours, entries: Sequence[AuditEntryView]) -> Iterator[Finding]:
    moves = tuple(
        Move(entry.object_id, entry.from_state, str(entry.to_state))
        for entry in entries
        if entry.type in (AuditType.CREATED, AuditType.TRANSITION)
    )
    steps = [(move.object_id, f"{move.source or 'new'}>{move.dest}") for move in moves]
    yield from violations(ours.id, Trail(ours, moves), _histories(ours, steps))


def _feed(ours: Ours, stored: Sequence[StoredEvent]) -> Iterator[Finding]:
    events = announcements(stored)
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
    expected = {"id": payment.id} | payment_columns(payment)
    yield from differences("columns_match", row["id"], {n: row[n] for n in expected}, expected)


def _copies(children: Sequence[Child], rows: Sequence[Row], kind: type[Child]) -> Iterator[Finding]:
    unmatched = {row["id"]: row for row in rows}
    for child in children:
        if (row := unmatched.pop(child.id, None)) is None:
            yield Finding("copies_match", child.id, "its row", None, f"one for {child.payment_id}")
            continue
        expected = part_columns(child)
        yield from differences("columns_match", child.id, {n: row[n] for n in expected}, expected)
        try:
            copy = decode_record(row["record"], kind)
        except UNREADABLE as error:
            yield unreadable(child.id, error)
            continue
        # A copy is rewritten only when what a merchant sees of it changes.
        shown = asdict(view_of(copy)), asdict(view_of(child))
        yield from differences("copies_match", child.id, *shown)
    for child_id, row in unmatched.items():
        yield Finding("copies_match", child_id, "its row", f"one for {row['payment_id']}", None)


def _schedule(schedule: Schedule) -> Iterator[Finding]:
    for invariant in broken_by(schedule):
        if schedule.planned_at is not None:
            times = schedule.due_at, schedule.planned_at
            yield Finding(invariant.name, schedule.ours.id, "due_at", *times)
        else:
            for object_id in sorted(schedule.ours.unfinished):
                yield Finding(invariant.name, object_id, "next step", None, "one")


def _cases(
    payment: Payment, rows: Sequence[Row], entries: Sequence[AuditEntryView]
) -> Iterator[Finding]:
    """Only the cases that the payment opened: others, such as a settlement line's, name it too."""
    remembered = describe_cases(payment)
    listed = {row["id"]: (row["kind"], row["subject"], row["state"]) for row in rows}
    opened = (entry.object_id for entry in entries if entry.type == AuditType.CASE_OPENED)
    for case_id in dict.fromkeys((*remembered, *opened)):
        copies = CaseCopies(listed.get(case_id), remembered.get(case_id))
        for invariant in broken_by(copies):
            shown = (each and " ".join(each) for each in (copies.listed, copies.remembered))
            yield Finding(invariant.name, case_id, "its row", *shown)
