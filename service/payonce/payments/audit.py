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
from payonce_model.core.ledger import ROUTES, Account, Movement
from payonce_model.core.records import AuditType
from payonce_model.core.time import HOUR, Instant
from payonce_model.lifecycles.dispute import LOST, OPEN
from payonce_model.lifecycles.refund import RETURNED, SUCCEEDED
from payonce_model.payments.editor import Child
from payonce_model.payments.records import Dispute, Payment, Refund
from payonce_model.payments.schedule import due_at
from payonce_spec.describing import describe_ledger, describe_payment
from payonce_spec.invariants import broken_by
from payonce_spec.invariants.books import (
    Announcement,
    Feed,
    Posting,
    balances_implied,
    balances_posted,
)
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
    yield from _routes(rows)
    yield from _accounts(payment, rows)
    yield from _causes(payment, rows)


def _routes(rows: Sequence[Row]) -> Iterator[Finding]:
    for row in rows:
        route, expected = (row["source"], row["destination"]), ROUTES.get(row["movement"])
        if route != expected:
            about, right = f"route of {row['movement']}", expected and ">".join(expected)
            yield Finding("posting_is_sound", posting_id(row), about, ">".join(route), right)
        if row["amount"] <= 0:
            yield Finding("posting_is_sound", posting_id(row), "amount", row["amount"], "above 0")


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


def _causes(payment: Payment, rows: Sequence[Row]) -> Iterator[Finding]:
    """The payment's totals can be right while a posting names the wrong refund or dispute."""
    moved: Counter[tuple[str, str]] = Counter()
    held: Counter[tuple[str, str]] = Counter()
    for row in rows:
        moved[row["cause_id"], row["movement"]] += row["amount"]
        held[row["cause_id"], row["source"]] -= row["amount"]
        held[row["cause_id"], row["destination"]] += row["amount"]
    figures = [(payment.id, "captured", payment.amount_captured, -held[payment.id, Account.SALES])]
    for refund in payment.refunds:
        paid_out = moved[refund.id, Movement.REFUND] + moved[refund.id, Movement.REFUND_REPAID]
        came_back = moved[refund.id, Movement.REFUND_RETURNED]
        was_paid = refund.state in (SUCCEEDED, RETURNED)
        figures += [
            (refund.id, "paid out", refund.amount if was_paid else 0, paid_out),
            (refund.id, "came back", refund.amount if refund.state is RETURNED else 0, came_back),
        ]
    for dispute in payment.disputes:
        for state, account in ((OPEN, Account.DISPUTED), (LOST, Account.CHARGEBACKS)):
            amount = dispute.amount if dispute.state is state else 0
            figures.append((dispute.id, account, amount, held[dispute.id, account]))
    for object_id, about, stored, posted in figures:
        if stored != posted:
            yield Finding("postings_name_their_cause", object_id, about, stored, posted)


BELONGINGS = (schema.refunds, schema.disputes, schema.postings, schema.cases)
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


async def check(scope: Scope) -> AsyncIterator[Finding]:
    async for row, family in scope.families(schema.payments, schema.journal, *BELONGINGS):
        try:
            payment = decode_record(row["record"], Payment)
            ours = describe_payment(payment)
            entries, events = scope.history(family[schema.journal])
            scope.implied.update(implied_by(payment))
            for findings in (
                violations(ours.id, ours, _amounts(ours)),
                _columns(payment, row),
                _schedule(payment, ours, row["due_at"], scope.now),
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


def _cases(
    payment: Payment, rows: Sequence[Row], entries: Sequence[AuditEntryView]
) -> Iterator[Finding]:
    unmatched = {row["id"]: row for row in rows}
    for case in payment.cases:
        case_id, state = case.case_id, "resolved" if case.resolved else "open"
        if (row := unmatched.pop(case_id, None)) is None:
            yield Finding("cases_match", case_id, "its row", None, f"one for {payment.id}")
            continue
        expected = {"kind": case.kind, "subject": case.subject, "state": state}
        yield from differences("cases_match", case_id, {n: row[n] for n in expected}, expected)
    # A payment forgets a case only when it resolves it.
    for entry in entries:
        row = unmatched.get(entry.object_id)
        if entry.type == AuditType.CASE_OPENED and row and row["state"] != "resolved":
            yield Finding("cases_match", row["id"], "state", row["state"], "resolved")
