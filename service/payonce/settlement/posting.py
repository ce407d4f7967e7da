"""Storing a run's lines, and posting those that no payment has posted."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from payonce.db.port import Database, Row, Values, Write
from payonce.db.schema import settlement_lines
from payonce.kernel.execute import CommandContext, Kernel
from payonce.kernel.stores import TableReader, Versioned
from payonce.providers.port import LineKind
from payonce.settlement.payout_queries import keep_entries
from payonce.settlement.queries import DONE, DUE, REFUSED, claiming, due_lines, store_lines
from payonce.settlement.results import OnProgress, Progress
from payonce.settlement.worksheet import (
    CHARGE,
    HAS_POSTINGS,
    IS_STORED,
    NAMES_OUR_CHARGE,
    Worksheet,
)
from payonce_model.core.draft import Change, Draft
from payonce_model.core.money import Money
from payonce_model.core.refusals import Refusal
from payonce_model.core.time import Instant
from payonce_model.settlement.payouts import (
    Payout,
    PayoutSeen,
    UnpostedLine,
    observe,
    payout_id,
    post_line,
)

# Putting a run's lines and entries on record. A line with postings of its own is marked as due.


# In the order of the store's key, so that each write touches few pages. Sorting the rows is
# quicker than fetching each through an index.
_LINES = f"""SELECT id, l.kind, type, l.currency, fee, net,
    iif(m.charge_id NOT NULL AND {NAMES_OUR_CHARGE}, m.charge_id, {CHARGE}),
    source_id, part_id, payout_id, bank_text, earliest_at, is_itemized,
    coalesce(e.kind, 'matched'), iif(is_itemized AND {HAS_POSTINGS}, '{DUE}', NULL),
    nullif(l.amount, abs(net + fee)), nullif(amount_currency, l.currency), NULL, NULL, NULL, NULL
    FROM lines l NOT INDEXED CROSS JOIN files USING (file)
    LEFT JOIN matches m ON m.line = l.line LEFT JOIN exceptions e ON e.line = l.line
    WHERE {IS_STORED} ORDER BY id"""
_ENTRIES = """SELECT id, account, currency, amount, booked_on, text, NULL FROM entries
    WHERE amount <> 0 AND length(text) {} GROUP BY id"""
_LONG_TEXT = 2000


async def keep(
    sheet: Worksheet,
    database: Database,
    merchant_id: str,
    now: Instant,
    total: int,
    tell: OnProgress,
) -> None:
    done = 0
    async for lines in sheet.batches(_LINES):
        await store_lines(database, merchant_id, lines, now)
        await tell(Progress("storing", done := done + len(lines[0]), total))
    # An entry for a batch of transfers can have megabytes of text, so each of those goes alone.
    for length, most in ((f"<= {_LONG_TEXT}", None), (f"> {_LONG_TEXT}", 1)):
        async for entries in sheet.batches(_ENTRIES.format(length), most):
            await keep_entries(database, merchant_id, entries)


# Posting the lines that no payment has posted.
#
# A line is stored first, marked as due. Its postings are committed with the removal of that mark,
# so runs may race or crash: whichever comes next posts what is still due, and nothing twice.


RECONCILIATION = "reconciliation"
LINES_PER_POSTING_WRITE = 100
OF_PAYOUTS = (LineKind.PAYOUT, LineKind.PAYOUT_RETURN)

_PAYOUT_LINES = """
    SELECT line, kind, source_id, net, fee, currency, payout_id, bank_text, earliest_at
    FROM itemized WHERE kind IN ('payout', 'payout_return') ORDER BY kind, line"""
_AS_STORED = ("kind", "source_id", "net", "fee", "currency", "batch", "bank_text", "occurred_at")


async def post_due(kernel: Kernel, merchant_id: str, on_progress: OnProgress) -> None:
    def post(draft: Draft) -> None:
        draft.need(UnpostedLine, ids)
        lines = filter(None, (draft.get(UnpostedLine, each) for each in ids))
        named = (line.payout.provider_payout_id for line in lines if line.payout)
        draft.need(Payout, [payout_id(merchant_id, each) for each in named])
        for each in ids:
            post_line(draft, merchant_id, each)

    done = 0
    while ids := await due_lines(kernel.database, merchant_id, LINES_PER_POSTING_WRITE):
        await kernel.execute(CommandContext(merchant_id, RECONCILIATION), post)
        await on_progress(Progress("closing", done := done + len(ids), None))


async def add_bank_texts(sheet: Worksheet, kernel: Kernel, merchant_id: str) -> None:
    """A payout's line is posted once, and a later copy of it may say what the bank will show."""

    def describe(draft: Draft, seen: PayoutSeen) -> None:
        if payout := draft.find(Payout, payout_id(merchant_id, seen.provider_payout_id)):
            observe(draft, payout.id, seen)

    context = CommandContext(merchant_id, RECONCILIATION)
    for _, seen in await payouts_seen(sheet):
        if seen.bank_text:
            with suppress(Refusal):
                await kernel.execute(context, partial(describe, seen=seen))


async def payouts_seen(sheet: Worksheet) -> list[tuple[int, PayoutSeen]]:
    """Each after its line."""
    rows = await sheet.query(_PAYOUT_LINES)
    return [(line, _seen(dict(zip(_AS_STORED, cells, strict=True)))) for line, *cells in rows]


def _seen(line: Row | Values) -> PayoutSeen:
    money = Money(abs(line["net"] + line["fee"]), line["currency"])
    if line["kind"] == LineKind.PAYOUT_RETURN:
        return PayoutSeen(line["source_id"], money, is_returned=True)
    about = line["batch"], line["bank_text"], line["occurred_at"]
    return PayoutSeen(line["source_id"], money, False, *about)


def _unposted(line: Row) -> UnpostedLine:
    fee = -line["net"] if line["kind"] == LineKind.FEE else line["fee"]
    return UnpostedLine(
        id=line["id"],
        currency=line["currency"],
        fee=fee,
        reserved=-line["net"] - fee if line["kind"] == LineKind.RESERVE else 0,
        payout=_seen(line) if line["kind"] in OF_PAYOUTS else None,
    )


class _UnpostedLines(TableReader[UnpostedLine]):
    def writes(
        self, merchant_id: str, value: UnpostedLine, loaded: Versioned | None, change: Change[Any]
    ) -> Iterable[Write]:
        return [claiming(merchant_id, value.id, DONE if value.is_posted else REFUSED)]


UNPOSTED_LINES = _UnpostedLines(
    settlement_lines, _unposted, "id", settlement_lines.c.posting == DUE
)
