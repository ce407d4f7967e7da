"""Finding our captures, refunds and chargebacks that no line lists."""

from collections.abc import AsyncIterator

from sqlalchemy import ClauseElement, ColumnElement, and_, case, exists, func, or_, select

from payonce.clock import to_instant
from payonce.codec import decode
from payonce.db.paging import matching
from payonce.db.port import Database, Row
from payonce.db.schema import cases, payments, postings
from payonce.db.schema import reconciliation_runs as runs
from payonce.db.schema import settlement_lines as lines
from payonce.settlement.accounts import accounts_of
from payonce.settlement.queries import REVERSAL_LINE_FOR, is_payment_of, last_posted_at, within
from payonce.settlement.results import (
    EXCEPTIONS_AT_ONCE,
    Discrepancy,
    FileRead,
    MovementView,
    Run,
    RunFiles,
)
from payonce.settlement.worksheet import IS_CAPTURE, Worksheet
from payonce_model.core.ledger import Movement
from payonce_model.core.time import HOUR, Instant
from payonce_model.lifecycles.reconciliation_run import FINISHED
from payonce_model.settlement.matching import Verdict

_UNLISTED_BOOK_ROWS = f"""
    WITH listed AS (SELECT book FROM matches JOIN lines l USING (line) WHERE {IS_CAPTURE})
    SELECT number, reference, provider_id, amount, currency,
        provider_id IN (SELECT b.provider_id FROM books b WHERE b.line IN listed)
    FROM books WHERE line NOT IN listed ORDER BY line"""


async def in_database(
    sheet: Worksheet, database: Database, merchant_id: str, run: Run
) -> AsyncIterator[list[Discrepancy]]:
    """Gives those that the provider has had time to list. The rest are counted on the run."""
    if not lists_payments(run.files):
        return
    lag, account = run.lag_hours * HOUR, sheet.account
    since, gaps = await _times_to_search(database, merchant_id, account, run)
    is_alone = len(await accounts_of(database, merchant_id)) == 1
    start = min([since, *(first for first, _ in gaps)]) if run.start else None
    captures = _unlisted_captures(merchant_id, account, start, run.cut_at, is_alone=is_alone)
    searches = [(captures, run.cut_at)]
    ((itemized, last_at),) = await sheet.query("SELECT count(*), max(earliest_at) FROM itemized")
    # Without `to`, the files were cut no earlier than their last line.
    if itemized and (last := run.cut_at or last_at):
        searches.append((_unlisted_reversals(merchant_id, account, start, last), last))
    due: list[Discrepancy] = []
    seen = 0
    for query, cut_at in searches:
        async with database.snapshot() as snapshot:
            async for row in snapshot.stream(query):
                # The caller saves the run's progress at each batch, even an empty one.
                if (seen := seen + 1) % EXCEPTIONS_AT_ONCE == 0:
                    yield due
                    due = []
                at = row["at"]
                if run.start and at < since and not any(first <= at < end for first, end in gaps):
                    continue
                if cut_at is None or at < cut_at - lag:
                    due.append(_missing(row))
                else:
                    run.not_yet_due += 1
    yield due


async def in_books(sheet: Worksheet, file: str | None) -> AsyncIterator[Discrepancy]:
    """The books have no dates, so every row that no line matched is missing, or is a repeat."""
    async for columns in sheet.batches(_UNLISTED_BOOK_ROWS):
        for number, reference, charge, amount, currency, is_repeat in zip(*columns, strict=True):
            verdict = Verdict.DUPLICATE if is_repeat else Verdict.MISSING_AT_PROVIDER
            ours = MovementView(reference, charge, amount, currency, f"line {number}")
            yield Discrepancy(
                verdict, reference, charge, ours, None, file, number, charge or reference
            )


def lists_payments(files: list[FileRead]) -> bool:
    """A bank statement alone says nothing of what the provider lists."""
    return any(file.lists_payments for file in files)


async def _times_to_search(
    database: Database, merchant_id: str, account: str, run: Run
) -> tuple[Instant, list[tuple[Instant, Instant]]]:
    """A run searches from the first time given, and also in the earlier periods given.

    Each run leaves the end of its period, which is not yet due, for a later run to search.
    """
    if run.start is None:
        return 0, []
    since = start = to_instant(run.start)
    gaps: list[tuple[Instant, Instant]] = []
    query = select(*runs.c["start_at", "end_at", "record"]).where(
        *matching(runs, merchant_id=merchant_id, provider_account=account, state=FINISHED.value),
        runs.c.end_at.is_not(None),
    )
    for row in await database.query(query.order_by(runs.c.position)):
        earlier, began, ended = (
            decode(row["record"], RunFiles),
            row["start_at"] or 0,
            row["end_at"],
        )
        since = min(since, max(began, start - run.lag_hours * HOUR))
        if ended <= start and lists_payments(earlier.files):
            due = ended - earlier.lag_hours * HOUR
            gaps = [(max(first, due), last) for first, last in gaps if last > due]
            gaps.append((max(began, due), ended))
    return since, gaps


def _missing(row: Row) -> Discrepancy:
    """The row has the case's subject, and then the fields of our movement."""
    ours = MovementView(row[1], row[2], int(row[3]), row[4], row[5])
    return Discrepancy(Verdict.MISSING_AT_PROVIDER, row[1], row[2], ours, None, None, None, row[0])


def _has_line(column: str, *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    same = lines.c.merchant_id == payments.c.merchant_id, lines.c.charge_id == payments.c[column]
    is_there = lines.c.provider_account == payments.c.provider_account
    return exists().where(*same, is_there, *conditions).correlate_except(lines)


# Both kinds of capture, in one probe of the index.
_OF_CAPTURE = lines.c.kind.endswith("capture")
# A line that came before the payment knew its charge is stored under the id that the file gave.
_IS_LISTED = or_(
    _has_line("provider_charge_id", _OF_CAPTURE), _has_line("settlement_id", _OF_CAPTURE)
)
_LINE_SUBJECT = lines.c.kind + ":" + lines.c.part_id


def _unlisted_captures(
    merchant_id: str, account: str, start: Instant | None, end: Instant | None, *, is_alone: bool
) -> ClauseElement:
    when = last_posted_at(Movement.CAPTURE)
    # Two indexes in one order, merged, rule out most payments without reading them.
    charge = payments.c.provider_charge_id
    ours = select(charge).where(payments.c.merchant_id == merchant_id, charge.is_not(None))
    listed = select(lines.c.charge_id).where(
        lines.c.merchant_id == merchant_id, lines.c.charge_id.is_not(None), _OF_CAPTURE
    )
    if not is_alone:
        listed = listed.where(lines.c.provider_account == account)  # the index lacks it
    unlisted = ours.correlate(None).except_(listed).order_by(charge.name)
    query = select(
        payments.c.id.label("subject"),
        *payments.c["id", "provider_charge_id", "amount_captured", "currency", "state"],
        when.label("at"),
    ).where(payments.c.merchant_id == merchant_id, payments.c.amount_captured > 0, ~_IS_LISTED)
    query = query.where(charge.in_(unlisted), payments.c.provider_account == account)
    query = query.where(*within(when, start, end))
    # With `+ 0`, SQLite sorts these few rows, and does not walk the whole index of positions.
    return query.order_by(payments.c.position + 0)


def _unlisted_reversals(
    merchant_id: str, account: str, start: Instant | None, end: Instant
) -> ClauseElement:
    """Refunds and chargebacks, and the returns of their money."""
    kind = case(REVERSAL_LINE_FOR, value=postings.c.movement)
    subject = kind + ":" + postings.c.cause_id
    # One refund is two postings when it also pays off what was owed.
    listed = _has_line("provider_charge_id", subject == _LINE_SUBJECT)
    own = (
        select(
            subject.label("subject"),
            *payments.c["id", "provider_charge_id"],
            *postings.c["amount", "currency", "created_at"],
            kind.label("kind"),
        )
        .join_from(postings, payments, is_payment_of(postings))
        .where(
            postings.c.merchant_id == merchant_id,
            postings.c.movement.in_(REVERSAL_LINE_FOR),
            ~listed,
        )
        .where(postings.c.provider_account == account, *within(postings.c.created_at, start, end))
        .subquery()
    )
    ids, words = own.c["subject", "id", "provider_charge_id"], own.c["currency", "kind"]
    at = func.max(own.c.created_at).label("at")
    return select(*ids, func.sum(own.c.amount), *words, at).group_by(*ids, *words)


def is_listed_now() -> ColumnElement[bool]:
    """Selects the cases about something missing that a stored line lists."""
    is_listed = or_(
        and_(cases.c.subject == payments.c.id, _IS_LISTED),
        _has_line("provider_charge_id", cases.c.subject == _LINE_SUBJECT),
    )
    return exists().where(is_payment_of(cases), is_listed).correlate(cases)
