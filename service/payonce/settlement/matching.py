"""The matching rules in SQL. `payonce_model.settlement.matching` states them for one line.

First each line gets its row of `matches`, from the database or from the merchant's own books.
The same queries then judge it either way, and each verdict but `matched` goes into `exceptions`.
"""

from collections.abc import AsyncIterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

from sqlalchemy import Column, Text, bindparam, case, exists, or_, select

from payonce.codec import to_text
from payonce.db.bulk import Columns, Given, gathered, gathering, numbered
from payonce.db.port import Database, Row, Statement
from payonce.db.schema import cases, disputes, installs, payments, refunds, settlement_lines
from payonce.kernel.stores import decode_record
from payonce.settlement.queries import ASKED, is_payment_of, last_posted_at
from payonce.settlement.results import (
    EXCEPTIONS_AT_ONCE,
    Discrepancy,
    MovementView,
    OnProgress,
    Progress,
    Run,
)
from payonce.settlement.worksheet import (
    CHARGE,
    IS_CAPTURE,
    IS_OF_PAYMENT,
    NAMED_PAYMENT,
    NAMES_OUR_CHARGE,
    NO_EXCEPTIONS,
    Worksheet,
)
from payonce_model.core.cases import CaseKind
from payonce_model.core.ledger import Movement
from payonce_model.core.time import Instant
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.payments.records import Payment
from payonce_model.settlement.matching import (
    CHARGEBACKS,
    OF_CHARGES,
    OUTGOING,
    REFUNDS,
    UNDONE_BY,
    Verdict,
)

_IS_UNMATCHED = "l.line NOT IN (SELECT line FROM matches)"
_AGREES = "l.line NOT IN (SELECT line FROM exceptions)"
_IS_REPEAT = "l.line IN (SELECT line FROM repeats WHERE copy > 1)"
# Direction goes by the gross, because the net of a small capture is a debit if fees exceed it.
_GOES_BACKWARDS = f"iif(l.kind IN {OUTGOING}, l.gross > 0, l.gross < 0)"
_AMOUNT = f"(coalesce(l.amount, abs(l.gross)) * iif({_GOES_BACKWARDS}, -1, 1))"
_CURRENCY = "coalesce(l.amount_currency, l.currency)"
_REFERENCE = "coalesce(l.reference, l.payment_id)"
_SHARED_REFERENCES = """(SELECT reference FROM books
    WHERE reference NOT NULL GROUP BY 1 HAVING count(*) > 1)"""
_ACCOUNT = bindparam("account", type_=Text)
# In place of a payment's state, at an account that it has left.
FAILED_OVER = "failed_over"
_FOUND = "line, payment_id, charge_id, settlement_id, state, currency, amount"


def _look_up(key: Column[Any]) -> Statement:
    """For each given id that `key` has: its place in the list, and then its match's cells."""
    given, table = numbered("ids"), key.table
    ids = given.c.key, *payments.c["id", "provider_charge_id", "settlement_id"]
    found = given.join(table, key == given.c.value)
    if table is payments:
        # A refund that the bank sent back leaves the money with the provider again.
        is_refunded = (payments.c.state == PaymentState.REFUNDED.value) & (table.c.amount_owed == 0)
        refunded_at = case((is_refunded, last_posted_at(Movement.REFUND)))
        cells = *table.c["state", "currency", "amount_captured"], refunded_at
    else:
        found = found.join(payments, is_payment_of(table))
        cells = tuple(table.c["state", "currency", "amount", "id"])
    query = (
        gathering(*ids, *cells).select_from(found).where(payments.c.provider_account == _ACCOUNT)
    )
    return Statement(query.where(table.c.merchant_id == bindparam("merchant")))


class _Search(NamedTuple):
    kinds: tuple[str, ...]
    line_id: str
    look_up: Statement
    needs_same_charge: bool = False


_BY_ID, _BY_CHARGE = _look_up(payments.c.id), _look_up(payments.c.provider_charge_id)
# In order of trust. Each is tried on the lines that are still unmatched.
_SEARCHES = (
    # This matches nothing that the next would not. But our ids rise with time, as a file's lines
    # do, so it reads an index in order, where the next reads one at random.
    _Search(OF_CHARGES, "payment_id", _BY_ID, needs_same_charge=True),
    _Search(OF_CHARGES, "charge_id", _BY_CHARGE),
    _Search(
        OF_CHARGES, "coalesce(settlement_charge_id, charge_id)", _look_up(payments.c.settlement_id)
    ),
    _Search(OF_CHARGES, "settlement_charge_id", _BY_CHARGE),
    _Search(OF_CHARGES, "payment_id", _BY_ID),
    _Search(REFUNDS, "source_id", _look_up(refunds.c.provider_id)),
    _Search(CHARGEBACKS, "source_id", _look_up(disputes.c.provider_id)),
)

_MATCH_BOOKS = f"""INSERT OR IGNORE
    INTO matches (line, payment_id, charge_id, state, currency, amount, book)
    SELECT l.line, b.reference, b.provider_id, 'line ' || b.number, b.currency, b.amount, b.line
    FROM lines l CROSS JOIN books b WHERE {IS_OF_PAYMENT} AND {_IS_UNMATCHED}"""
_SEARCH_BOOKS = f"""
CREATE INDEX books_by_id ON books (provider_id);
CREATE INDEX books_by_reference ON books (reference);
{_MATCH_BOOKS} AND b.provider_id = l.charge_id;
{_MATCH_BOOKS} AND b.provider_id = l.settlement_charge_id;
{_MATCH_BOOKS} AND b.reference = {_REFERENCE} AND b.reference NOT IN {_SHARED_REFERENCES}"""

# Adyen can capture one payment in parts, each with its own reference. Together they are one charge.
_FIND_PARTIAL_CAPTURES = f"""INSERT INTO partial_captures SELECT line, line = first FROM (
    SELECT line, m.amount, min(line) OVER own AS first, sum({_AMOUNT}) OVER own AS total,
        min({_AMOUNT}) OVER own AS least, count(*) OVER own AS parts
    FROM lines l JOIN matches m USING (line)
    WHERE {IS_CAPTURE} AND source_id NOT NULL AND NOT {_IS_REPEAT}
    WINDOW own AS (PARTITION BY book, {CHARGE}, {_CURRENCY})
) WHERE parts > 1 AND least > 0 AND total = amount"""

_HAS_TWO_CHARGES = f"""l.payment_id IN (SELECT payment_id FROM lines l WHERE {IS_CAPTURE}
    GROUP BY payment_id HAVING min({CHARGE}) <> max({CHARGE}))"""
_STATE_AGREES = """CASE l.kind
    WHEN 'capture' THEN is_itemized OR NOT coalesce(m.refunded_at < ?, false)
    WHEN 'refunded_capture' THEN m.state = 'refunded'
    WHEN 'refund' THEN m.state IN ('succeeded', 'returned') OR m.state = 'failed' AND is_undone
    WHEN 'refund_return' THEN m.state IN ('returned', 'failed')
    WHEN 'chargeback' THEN m.state <> 'inquiry'
    WHEN 'chargeback_reversal' THEN m.state IN ('won', 'overturned')
END"""
_PENDING = "iif(l.adds_up, 'pending', NULL)"
_WITHOUT_RECORD = f"""CASE
    WHEN {_REFERENCE} IN {_SHARED_REFERENCES} THEN 'ambiguous_reference'
    WHEN NOT {IS_CAPTURE} AND coalesce({CHARGE}, {_REFERENCE}) IS NULL
        AND EXISTS (SELECT * FROM books) THEN 'cannot_be_tied'
    WHEN l.line IN (SELECT line FROM ownership WHERE NOT is_ours) THEN 'external'
    ELSE 'unknown_to_us'
END"""
_COMPARE_WITH_DATABASE = f"""CASE
    WHEN NOT {NAMES_OUR_CHARGE} THEN CASE
        WHEN {IS_CAPTURE} AND {_HAS_TWO_CHARGES} THEN 'duplicate'
        WHEN m.charge_id IS NULL THEN 'status_mismatch'
        ELSE 'id_mismatch' END
    WHEN {_CURRENCY} <> m.currency THEN 'currency_mismatch'
    WHEN m.amount = 0 THEN CASE
        WHEN {_AMOUNT} IS NOT asked THEN 'status_mismatch'
        WHEN m.state = 'processing' THEN {_PENDING}
        WHEN l.kind = 'capture' AND NOT is_undone THEN 'status_mismatch' END
    WHEN {_AMOUNT} <> m.amount THEN 'amount_mismatch'
    WHEN l.kind = 'refund' AND m.state = 'pending' THEN {_PENDING}
    WHEN NOT coalesce({_STATE_AGREES}, false) THEN 'status_mismatch'
END"""
_COMPARE_WITH_BOOKS = f"""CASE
    WHEN m.charge_id NOT NULL AND NOT {NAMES_OUR_CHARGE} THEN 'id_mismatch'
    WHEN {_CURRENCY} <> m.currency THEN 'currency_mismatch'
    WHEN iif({IS_CAPTURE},
        {_AMOUNT} <> m.amount AND l.line NOT IN (SELECT line FROM partial_captures),
        {_AMOUNT} NOT BETWEEN 0 AND m.amount) THEN 'amount_mismatch'
END"""
# Its parameter is the time at which the files were cut, if that is known.
_JUDGE = f"""INSERT INTO exceptions (line, kind) SELECT * FROM (
    SELECT l.line, coalesce(
        CASE
            WHEN book IS NULL AND l.payment_id <> m.payment_id THEN 'id_mismatch'
            WHEN {_IS_REPEAT} THEN 'duplicate'
            WHEN book NOT NULL THEN {_COMPARE_WITH_BOOKS}
            WHEN m.line NOT NULL THEN {_COMPARE_WITH_DATABASE}
            WHEN {IS_OF_PAYMENT} THEN {_WITHOUT_RECORD}
            WHEN l.kind = 'unreadable' THEN 'unreadable'
            WHEN l.kind = 'unknown' THEN 'unknown_type'
        END,
        iif(NOT l.adds_up, 'does_not_add_up', NULL)) AS verdict
    FROM lines l CROSS JOIN files USING (file) LEFT JOIN matches m ON m.line = l.line
) WHERE verdict NOT NULL"""

# Two lines with different ids can list one movement. In the database a plain row may repeat an
# itemized line. The books have no refunds or chargebacks, so there only captures can be counted.
_MARK_SECOND_LINES = f"""INSERT INTO exceptions (line, kind) SELECT line, 'duplicate' FROM (
    SELECT line, row_number() OVER (
        PARTITION BY m.payment_id, part_id, book, iif({IS_CAPTURE}, NULL, l.kind) ORDER BY line
    ) AS copy
    FROM files CROSS JOIN lines l ON line BETWEEN first AND last CROSS JOIN matches m USING (line)
    WHERE (is_itemized OR EXISTS (SELECT * FROM books)) AND (book IS NULL OR {IS_CAPTURE})
        AND {_AGREES} AND line NOT IN (SELECT line FROM partial_captures WHERE NOT is_first)
        AND (book NOT NULL OR m.payment_id IN (
            SELECT payment_id FROM matches GROUP BY 1 HAVING count(*) > 1))
) WHERE copy > 1"""
# Refunds must fit their payment together, less those that came back. So must chargebacks.
_MARK_BEYOND_PAYMENT = f"""INSERT INTO exceptions (line, kind) SELECT line, 'amount_mismatch' FROM (
    SELECT line, is_out, paid,
        sum(money * is_out) OVER (own ORDER BY line) - sum(money * NOT is_out) OVER own AS taken
    FROM (
        SELECT line, book, m.amount AS paid, {_AMOUNT} AS money, l.kind IN {REFUNDS} AS is_refund,
            l.kind IN ('refund', 'chargeback') AS is_out
        FROM lines l JOIN matches m USING (line)
        WHERE l.kind IN {REFUNDS + CHARGEBACKS} AND {_AGREES}
    ) WINDOW own AS (PARTITION BY book, is_refund)
) WHERE is_out AND taken > paid"""

# These compare a batch of the worksheet's lines, as `given`, with those of earlier runs.
_given, _stored = Given(), settlement_lines.c
_IS_OUR_LINE = _stored.merchant_id == bindparam("merchant"), _stored.provider_account == _ACCOUNT
_AGREEING_LINES = f"""SELECT line, id, l.kind, m.charge_id, part_id
    FROM itemized l CROSS JOIN matches m USING (line) WHERE {_AGREES}"""
_ANY_STORED = Statement(
    select(_stored.id).where(_stored.merchant_id == bindparam("merchant")).limit(1)
)
_UNDER_ANOTHER_ID = Statement(
    select(_given.number(0), _stored.verdict)
    .join_from(_given.table, settlement_lines, _stored.charge_id == _given.text(3))
    .where(
        *_IS_OUR_LINE,
        _stored.id != _given.text(1),
        _stored.kind == _given.text(2),
        _stored.part_id.is_not_distinct_from(_given.text(4)),
        _stored.is_itemized == 1,
    )
)
# Lines for a charge or a refund that has moved no money here, as when it is pending or has failed.
_UNPAID_LINES = f"""SELECT line, m.payment_id, m.charge_id, part_id,
    CASE l.kind {" ".join(f"WHEN '{kind}' THEN '{back}'" for kind, back in UNDONE_BY.items())} END
    FROM itemized l CROSS JOIN matches m USING (line) WHERE m.amount = 0 OR m.state = 'failed'"""
_IS_UNDONE = exists().where(
    *_IS_OUR_LINE,
    _stored.charge_id == _given.text(2),
    _stored.part_id.is_not_distinct_from(_given.text(3)),
    _stored.kind == _given.text(4),
    _stored.verdict == "matched",
)
_AS_ASKED = Statement(
    select(_given.number(0), ASKED, _IS_UNDONE.correlate_except(settlement_lines))
    .join_from(_given.table, payments, payments.c.id == _given.text(1))
    .where(payments.c.merchant_id == bindparam("merchant"), _given.by_key())
)
_NOTE_UNPAID = f"""UPDATE matches AS m
    SET asked = coalesce(m.asked, unpaid.asked), is_undone = unpaid.is_undone
    OR coalesce(part_id, payment_id) IN (
        SELECT coalesce(part_id, m.payment_id) FROM itemized l CROSS JOIN matches m USING (line)
        WHERE l.kind IN {(*UNDONE_BY.values(),)})
    FROM unpaid WHERE unpaid.line = m.line"""

# A line may be of an earlier attempt. Its tags name the payment, or a webhook has told of it.
_OF_NO_PAYMENT = f"""SELECT line, coalesce({NAMED_PAYMENT}, ''), coalesce({CHARGE}, '') FROM lines l
    WHERE kind IN {OF_CHARGES} AND {_IS_UNMATCHED}"""
_TOLD_OF = (
    select(cases.c.payment_id)
    .where(cases.c.merchant_id == bindparam("merchant"), cases.c.subject == _given.text(2))
    .where(cases.c.kind.concat("") == CaseKind.STRAY_CHARGE.value)
    .correlate_except(cases)
    .limit(1)
)
_MOVED_ON = [
    Statement(
        select(_given.number(0), payments.c.record)
        .join_from(_given.table, payments, payments.c.id == named)
        .where(payments.c.merchant_id == bindparam("merchant"), _given.by_key())
        .where(payments.c.provider_account != _ACCOUNT)
    )
    for named in (_given.text(1), _TOLD_OF.scalar_subquery())
]

_STRAYS = Statement(select(_given.number(0)).where(_TOLD_OF.exists()))

# Whose a line is, where it matches nothing. The parameters are our install's and merchant's ids.
_IS_STRAY = f"{IS_OF_PAYMENT} AND {_IS_UNMATCHED}"
_IS_FOREIGN = "(install_id NOT NULL AND install_id IS NOT ?1 OR merchant_id <> ?2)"
_OWN = f"""INSERT OR IGNORE INTO ownership SELECT line, true FROM itemized l
    WHERE install_id = ?1 AND coalesce(merchant_id = ?2, true) AND {_IS_STRAY}"""
_FOREIGN = f"""INSERT OR IGNORE INTO ownership SELECT line, false FROM lines l
    WHERE {_IS_STRAY} AND (?3 OR {_IS_FOREIGN}
        OR {CHARGE} IN (SELECT {CHARGE} FROM itemized l WHERE {_IS_FOREIGN}))"""
# A file has no tags, but an earlier pull may have read those of the line or of its charge.
_UNDECIDED = f"""SELECT line, id, {CHARGE} FROM lines l
    WHERE {_IS_STRAY} AND line NOT IN (SELECT line FROM ownership)"""
_WAS_FOREIGN = Statement(
    select(_given.number(0)).where(
        or_(
            *(
                exists()
                .where(*_IS_OUR_LINE, is_its)
                .where(_stored.verdict == "external")
                .correlate_except(settlement_lines)
                for is_its in (_stored.id == _given.text(1), _stored.charge_id == _given.text(2))
            )
        )
    )
)

_NEW_EXCEPTIONS = f"""SELECT e.kind, file, number, id, l.kind,
    iif(l.kind IN {REFUNDS + CHARGEBACKS}, source_id, NULL),
    l.payment_id, coalesce({CHARGE}, source_id),
    iif({IS_OF_PAYMENT}, {_AMOUNT}, net), iif({IS_OF_PAYMENT}, {_CURRENCY}, l.currency), type,
    m.payment_id, m.charge_id, m.amount, m.currency, m.state
    FROM exceptions e CROSS JOIN lines l USING (line) LEFT JOIN matches m ON m.line = e.line
    WHERE NOT is_reported AND e.kind NOT IN {NO_EXCEPTIONS} ORDER BY e.line"""


async def find_records(
    sheet: Worksheet,
    database: Database,
    merchant_id: str,
    on_progress: OnProgress,
    *,
    is_shared: bool = False,
) -> None:
    """Fills `matches` from the database, and `ownership` for the lines that are left."""
    done, total = 0, await sheet.count("lines")
    for search in _SEARCHES:
        into = f"matches ({_FOUND}, {'refunded_at' if search.kinds is OF_CHARGES else 'part_id'})"
        async for batch in sheet.batches(_unmatched(search, search.kinds)):
            done += await sheet.add(
                into, await _search(sheet, database, merchant_id, search, batch)
            )
            await on_progress(Progress("matching", done, total))
        if done == total:
            break
    else:
        await _find_earlier_attempts(sheet, database, merchant_id)
        await _find_owners(sheet, database, merchant_id, is_shared=is_shared)
    await sheet.query("CREATE TABLE unpaid (line INTEGER PRIMARY KEY, asked, is_undone)")
    async for batch in sheet.batches(_UNPAID_LINES):
        rows = await ask_about(sheet, database, merchant_id, _AS_ASKED, batch)
        await sheet.add_rows("unpaid", rows)
    await sheet.query(_NOTE_UNPAID)


def _unmatched(search: _Search, kinds: tuple[str, ...]) -> str:
    return f"""SELECT line, {search.line_id}, charge_id FROM lines l
        WHERE {_IS_UNMATCHED} AND {search.line_id} NOT NULL AND kind IN {kinds}"""


async def _find_earlier_attempts(sheet: Worksheet, database: Database, merchant_id: str) -> None:
    """Each stands as a payment that has failed: a charge that took money there is an exception."""
    async for batch in sheet.batches(_OF_NO_PAYMENT):
        for query in _MOVED_ON:
            found = []
            for line, record in await ask_about(sheet, database, merchant_id, query, batch):
                payment = decode_record(record, Payment)
                money = FAILED_OVER, payment.currency, 0, payment.amount
                found += [
                    (line, payment.id, each.charge_id, each.settlement_id, *money)
                    for each in payment.attempts
                    if each.account.name == sheet.account
                ]
            await sheet.add_rows(f"matches ({_FOUND}, asked)", found)
            await sheet.add_rows("ownership", [(each[0], True) for each in found])


async def _find_owners(
    sheet: Worksheet, database: Database, merchant_id: str, *, is_shared: bool
) -> None:
    async def note(lines: Sequence[int], *, is_ours: bool) -> None:
        await sheet.add("ownership", [lines, [is_ours] * len(lines)])

    # A refund or a dispute of one of our charges is ours, though we have not heard of it.
    for search in (each for each in _SEARCHES[1:] if each.kinds is OF_CHARGES):
        async for batch in sheet.batches(_unmatched(search, REFUNDS + CHARGEBACKS)):
            await note(
                (await _search(sheet, database, merchant_id, search, batch))[0], is_ours=True
            )
    # So is a stray charge, whose payment has put its money in suspense.
    async for batch in sheet.batches(_OF_NO_PAYMENT):
        rows = await ask_about(sheet, database, merchant_id, _STRAYS, batch)
        await note([row[0] for row in rows], is_ours=True)
    install_id = next((row[0] for row in await database.query(select(installs.c.id))), None)
    await sheet.query(_OWN, install_id, merchant_id)
    await sheet.query(_FOREIGN, install_id, merchant_id, is_shared)
    async for batch in sheet.batches(_UNDECIDED):
        rows = await ask_about(sheet, database, merchant_id, _WAS_FOREIGN, batch)
        await note([row[0] for row in rows], is_ours=False)


async def _search(
    sheet: Worksheet, database: Database, merchant_id: str, search: _Search, batch: Columns
) -> Columns:
    lines, ids, charges = batch
    values = {"merchant": merchant_id, "account": sheet.account, "ids": to_text(ids)}
    (row,) = await database.query(search.look_up, values)
    places, *ours = gathered(row)
    found = [[lines[place] for place in places], *ours]
    if not search.needs_same_charge:
        return found
    agree = [own and own == charges[place] for place, own in zip(places, ours[1], strict=True)]
    return found if all(agree) else [list(compress(cells, agree)) for cells in found]


async def judge(
    sheet: Worksheet, database: Database, merchant_id: str, cut_at: Instant | None
) -> None:
    await sheet.query(_JUDGE, cut_at)
    await judge_against_stored(sheet, database, merchant_id)
    await sheet.query(_MARK_SECOND_LINES)


async def forget_verdicts(sheet: Worksheet) -> None:
    """So that the lines can be matched and judged again."""
    tables = ("matches", "ownership", "restated", "known", "due", "exceptions")
    await sheet.query("DROP TABLE unpaid;" + "".join(f"DELETE FROM {name};" for name in tables))


async def judge_against_stored(sheet: Worksheet, database: Database, merchant_id: str) -> None:
    """A first import, which is often the largest, has nothing to be judged against."""
    if not await database.query(_ANY_STORED, {"merchant": merchant_id}):
        return
    async for batch in sheet.batches(_AGREEING_LINES):
        rows = await ask_about(sheet, database, merchant_id, _UNDER_ANOTHER_ID, batch)
        await mark(sheet, [row[0] for row in rows if row[1] == "matched"], Verdict.DUPLICATE)
        # A line that disagreed has stood for this movement so far, and must give way.
        await sheet.add("due", [[row[0] for row in rows]])


async def judge_against_books(sheet: Worksheet) -> None:
    await sheet.query(f"{_SEARCH_BOOKS}; {_FIND_PARTIAL_CAPTURES}")
    await sheet.query(_JUDGE, None)
    await sheet.query(f"{_MARK_SECOND_LINES}; {_MARK_BEYOND_PAYMENT}")


async def ask_about(
    sheet: Worksheet, database: Database, merchant_id: str, query: Statement, batch: Columns
) -> Sequence[Row]:
    ours = {"merchant": merchant_id, "account": sheet.account}
    return await database.query(query, Given.values(batch) | ours)


async def mark(sheet: Worksheet, lines: Sequence[int], verdict: Verdict) -> None:
    """A line that is already an exception keeps its first verdict."""
    await sheet.add("exceptions (line, kind)", [lines, [verdict] * len(lines)])


async def count_agreeing(sheet: Worksheet, run: Run) -> None:
    others = f"""SELECT kind, count(*) FROM lines l
        WHERE NOT {IS_OF_PAYMENT} AND {_AGREES} GROUP BY kind"""
    run.other_lines = dict(await sheet.query(others))
    agreeing = await sheet.count("lines") - await sheet.count("exceptions")
    run.summary[Verdict.MATCHED] = agreeing - sum(run.other_lines.values())
    apart = f"SELECT kind, count(*) FROM exceptions WHERE kind IN {NO_EXCEPTIONS} GROUP BY kind"
    run.other_lines |= dict(await sheet.query(apart))


async def new_exceptions(sheet: Worksheet, run: Run) -> AsyncIterator[list[Discrepancy]]:
    """Those that no earlier call has given, in the order of the files."""
    async for columns in sheet.batches(_NEW_EXCEPTIONS, EXCEPTIONS_AT_ONCE):
        yield [_discrepancy(row, run) for row in zip(*columns, strict=True)]
    await sheet.query("UPDATE exceptions SET is_reported = true")


def _discrepancy(row: Sequence[Any], run: Run) -> Discrepancy:
    verdict, file, number, line_id, line_kind, source_id = row[:6]
    theirs, ours = MovementView(*row[6:11]), MovementView(*row[11:]) if row[-1] else None
    ids = theirs.payment_id or (ours.payment_id if ours else None), theirs.charge_id
    where = run.files[file].name, number, line_id
    return Discrepancy(Verdict(verdict), *ids, ours, theirs, *where, None, line_kind, source_id)
