"""Storing a run's lines, and having the model post what their payments have not.

A line is stored first, marked as due if it may have postings of its own. They are committed with
the removal of that mark, so runs may race or crash: whichever comes next posts what is still due.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from sqlalchemy import bindparam, exists, func, or_, select

from payonce.db.bulk import Columns, Given
from payonce.db.port import Database, Row, Statement
from payonce.db.schema import disputes, fee_differences, payments, refunds, settlement_lines
from payonce.kernel.execute import CommandContext, Kernel
from payonce.settlement import fees
from payonce.settlement.matching import ask_about, mark
from payonce.settlement.payout_queries import keep_entries
from payonce.settlement.queries import DUE, UNEXPLAINED, Turns, line_ids, store_lines
from payonce.settlement.results import Count, OnProgress, Progress
from payonce.settlement.worksheet import (
    CHARGE,
    IS_STORED,
    NAMES_OUR_CHARGE,
    OUTDATED,
    Worksheet,
)
from payonce_model.settlement import accounting
from payonce_model.settlement.lines import UNCHECKABLE, Restatement, StoredLine, Version, weigh
from payonce_model.settlement.matching import OF_PAYOUTS, SOUND, Verdict
from payonce_model.settlement.payouts import PayoutSeen

RECONCILIATION = "reconciliation"
LINES_PER_COMMIT = 200

_given, _stored = Given(), settlement_lines.c
_IS_THIS_LINE = (_stored.merchant_id == bindparam("merchant")) & (_stored.id == _given.text(1))
# Null where they are the line's own, as they mostly are.
_AMOUNT = "nullif(l.amount, abs(net + fee))"
_CURRENCY = "nullif(amount_currency, l.currency)"

# Comparing a run's lines with those on record. Each query here is given these columns.

_FIGURES = f"line, id, l.kind, l.currency, fee, net, {_AMOUNT}"
_IS_RESTATED = _stored.id.is_not(None) & or_(
    _stored.kind != _given.text(2),
    _stored.currency != _given.text(3),
    _stored.fee != _given.number(4),
    _stored.net != _given.number(5),
    _given.number(6) != func.coalesce(_stored.amount, -1),
)
_WITH_CAPTURES = f"""SELECT {_FIGURES}, iif(l.kind = 'capture', m.payment_id, NULL)
    FROM itemized l LEFT JOIN matches m USING (line)"""
_FEE_MAY_DIFFER = _given.text(7).is_not(None) & fees.may_differ(
    _given.text(7), _given.text(3), _given.number(4)
)
_HAS_MORE = _stored.amount.is_not(None) | _stored.amount_currency.is_not(None)
_NOTABLE = Statement(
    select(_given.number(0), _IS_RESTATED, _FEE_MAY_DIFFER, *_stored["amount", "amount_currency"])
    .outerjoin_from(_given.table, settlement_lines, _IS_THIS_LINE)
    .where(_given.by_key(), _IS_RESTATED | _HAS_MORE | _FEE_MAY_DIFFER)
)
_FILL_IN = """UPDATE lines SET amount = known.amount, amount_currency = known.currency FROM known
    WHERE lines.line = known.line AND lines.amount IS NULL"""
_VERSIONS = f"""SELECT line, id, l.kind, type, l.currency, fee, net, {_AMOUNT}, {_CURRENCY},
    coalesce(nullif(e.kind, '{OUTDATED}'), 'matched')
    FROM restated CROSS JOIN lines l USING (line) LEFT JOIN exceptions e USING (line)
    WHERE {IS_STORED}"""


async def compare_with_stored(sheet: Worksheet, database: Database, merchant_id: str) -> None:
    """Notes the lines that are on record with other figures, and the fees that may differ.

    A line that lacks the customer's amount takes it from an earlier file.
    """
    async for batch in sheet.batches(_WITH_CAPTURES):
        rows = await ask_about(sheet, database, merchant_id, _NOTABLE, batch)
        for into, chosen in (
            ("restated", [(row[0],) for row in rows if row[1]]),
            ("due", [(row[0],) for row in rows if row[2]]),
            ("known", [(row[0], row[3], row[4]) for row in rows if _adds_to(row)]),
        ):
            if chosen:
                await sheet.add(into, list(zip(*chosen, strict=True)))
    await sheet.query(_FILL_IN)


def _adds_to(row: Row) -> bool:
    return not row[1] and (row[3] is not None or row[4] is not None)


async def set_outdated_aside(sheet: Worksheet, kernel: Kernel, merchant_id: str) -> None:
    """For files. A line that a later file has corrected is judged no more."""
    async for batch in sheet.batches(_VERSIONS, LINES_PER_COMMIT):
        told = _versions(batch, ())
        found = await kernel.kinds.stores[StoredLine].load(kernel.database, merchant_id, [*told])
        for line, line_id in zip(batch[0], batch[1], strict=True):
            outcome = line_id in found and weigh(found[line_id].value, told[line_id], is_live=False)
            if outcome is Restatement.IS_OUTDATED:
                await sheet.query("REPLACE INTO exceptions VALUES (?, ?, true)", line, OUTDATED)


def _versions(batch: Columns, runs: tuple[str, ...]) -> dict[str, Version]:
    names = ("kind", "type", "currency", "fee", "net", "amount", "amount_currency")
    return {
        line_id: Version(
            **dict(zip(names, cells, strict=True)), verdict=Verdict(verdict), runs=runs
        )
        for _, line_id, *cells, verdict in zip(*batch, strict=True)
    }


# Storing them.

# A matched capture or refund is all posted by its payment, unless its money differs in some way.
_MARK_DUE = """INSERT OR IGNORE INTO due
    SELECT line FROM itemized l LEFT JOIN matches m USING (line)
    WHERE line IN (SELECT line FROM exceptions) OR l.kind NOT IN ('capture', 'refund')
        OR m.currency <> l.currency OR m.amount <> abs(net + fee)
        OR l.kind = 'refund' AND (fee <> 0 OR m.state = 'failed')"""
# In the order of the store's key, so that each write touches few pages. Sorting the rows is
# quicker than fetching each through an index.
_LINES = f"""SELECT id, l.kind, type, l.currency, fee, net,
    iif(m.charge_id NOT NULL AND (e.line IS NULL OR {NAMES_OUR_CHARGE}), m.charge_id, {CHARGE}),
    source_id, part_id, payout_id, bank_text, earliest_at, is_itemized,
    coalesce(e.kind, 'matched'), iif(is_itemized AND l.line IN due, '{DUE}', NULL),
    iif(is_itemized, {_AMOUNT}, NULL), iif(is_itemized, {_CURRENCY}, NULL),
    iif(e.line NOT NULL AND l.line IN (SELECT line FROM ownership WHERE is_ours), 1, NULL)
    FROM lines l NOT INDEXED CROSS JOIN files USING (file)
    LEFT JOIN matches m ON m.line = l.line LEFT JOIN exceptions e ON e.line = l.line
    WHERE {IS_STORED} AND e.kind IS NOT '{OUTDATED}' ORDER BY id"""
_ENTRIES = """SELECT id, account, currency, amount, booked_on, text FROM entries
    WHERE amount <> 0 AND length(text) {} GROUP BY id"""
_LONG_TEXT = 2000


async def keep(
    sheet: Worksheet, kernel: Kernel, turns: Turns, run_mark: str, on_progress: OnProgress
) -> None:
    """Raises Conflict if another run has stored lines since `turns` was read."""
    await sheet.query(_MARK_DUE)
    done, total, now = 0, await sheet.count("lines"), kernel.clock()
    async for lines in sheet.batches(_LINES):
        await store_lines(kernel.database, turns, sheet.account, lines, run_mark, now)
        await on_progress(Progress("storing", done := done + len(lines[0]), total))
    # An entry for a batch of transfers can have megabytes of text, so each of those goes alone.
    for length, most in ((f"<= {_LONG_TEXT}", None), (f"> {_LONG_TEXT}", 1)):
        async for entries in sheet.batches(_ENTRIES.format(length), most):
            await keep_entries(kernel.database, turns.merchant_id, entries, run_mark)


async def restate(
    sheet: Worksheet, kernel: Kernel, merchant_id: str, run_mark: str, *, is_live: bool
) -> None:
    async for batch in sheet.batches(_VERSIONS, LINES_PER_COMMIT):
        decision = partial(accounting.restate, told=_versions(batch, (run_mark,)), is_live=is_live)
        await kernel.execute(CommandContext(merchant_id, RECONCILIATION), decision)


# Posting them.


def _is_known(*columns: Any, as_id: Any) -> Any:
    """At any account. The model tells them apart."""
    return or_(
        *(
            exists().where(column.table.c.merchant_id == _stored.merchant_id, column == as_id)
            for column in columns
        )
    )


_MAY_BE_EXPLAINED = (_stored.posting == UNEXPLAINED) & or_(
    _is_known(payments.c.provider_charge_id, payments.c.settlement_id, as_id=_stored.charge_id),
    _is_known(refunds.c.provider_id, disputes.c.provider_id, as_id=_stored.source_id),
)


async def post_due(
    kernel: Kernel, context: CommandContext, on_batch: Callable[[int], Awaitable[None]]
) -> None:
    """Posts every line that is due, and looks again at those that a payment may explain by now."""
    done = 0
    for condition in (_MAY_BE_EXPLAINED, _stored.posting == DUE):
        ours = kernel.database, context.merchant_id
        async for ids in line_ids(*ours, condition, LINES_PER_COMMIT):
            await kernel.execute(context, partial(accounting.account_for, line_ids=ids))
            await on_batch(done := done + len(ids))


# Reading back what the model made of them.

_AGREEING_AND_DUE = f"""SELECT {_FIGURES} FROM due CROSS JOIN lines l USING (line)
    WHERE line NOT IN (SELECT line FROM exceptions)"""
_AS_POSTED = Statement(
    select(_given.number(0), _IS_RESTATED, *_stored["kind", "verdict", "currency"])
    .add_columns(fee_differences.c.amount)
    .join_from(_given.table, settlement_lines, _IS_THIS_LINE)
    .outerjoin(fee_differences, fees.IS_ITS_DIFFERENCE)
    .where(_given.by_key())
)


async def read_back(sheet: Worksheet, database: Database, merchant_id: str) -> dict[str, Count]:
    """Marks the lines that contradict others on record. Gives the fee differences, by currency."""
    differences: dict[str, Count] = {}
    async for batch in sheet.batches(_AGREEING_AND_DUE):
        rows = await ask_about(sheet, database, merchant_id, _AS_POSTED, batch)
        for line, is_restated, kind, verdict, currency, difference in rows:
            if is_restated and kind in UNCHECKABLE:
                await mark(sheet, [line], Verdict.AMOUNT_MISMATCH)
            elif not is_restated and verdict not in SOUND:
                await mark(sheet, [line], Verdict(verdict))
            elif not is_restated and difference:
                differences.setdefault(currency, Count()).add(difference)
    return differences


_OF_A_PAYOUT = ("id", "kind", "type", "currency", "fee", "net", "source_id", "bank_text")
_PAYOUT_LINES = f"""SELECT line, payout_id, earliest_at, {", ".join(_OF_A_PAYOUT)}
    FROM itemized WHERE kind IN {OF_PAYOUTS} ORDER BY kind, line"""


async def payouts_seen(sheet: Worksheet) -> list[tuple[int, PayoutSeen]]:
    """Each after its line, for a run that stores nothing."""
    found = []
    for line, batch, at, *cells in await sheet.query(_PAYOUT_LINES):
        own = dict(zip(_OF_A_PAYOUT, cells, strict=True))
        listed = StoredLine(merchant_id="", batch=batch, occurred_at=at, **own)
        found.append((line, accounting.seen_in(listed)))
    return found
