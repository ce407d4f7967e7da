"""Storing a run's lines, and posting those that no payment has posted."""

from contextlib import suppress

from payonce.db.port import Conflict, Database, Row, Values, Write
from payonce.providers.port import LineKind
from payonce.settlement import payout_queries
from payonce.settlement.payout_queries import find_payout, keep_entries, writes_of
from payonce.settlement.queries import DUE, REFUSED, claiming, due_lines, store_lines
from payonce.settlement.results import OnProgress, Progress
from payonce.settlement.worksheet import (
    CHARGE,
    HAS_POSTINGS,
    IS_STORED,
    NAMES_OUR_CHARGE,
    Worksheet,
)
from payonce_model.core.money import Money
from payonce_model.core.refusals import Refusal
from payonce_model.core.time import Instant
from payonce_model.settlement.payouts import PayoutSeen, charges, observe, payout_id

# Putting a run's lines and entries on record. A line with postings of its own is marked as due.


# In the order of the store's key, so that each write touches few pages. Sorting the rows is
# quicker than fetching each through an index.
_LINES = f"""SELECT id, l.kind, type, l.currency, fee, net,
    iif(m.charge_id NOT NULL AND {NAMES_OUR_CHARGE}, m.charge_id, {CHARGE}),
    source_id, part_id, payout_id, bank_text, earliest_at, is_itemized,
    coalesce(e.kind, 'matched'), iif(is_itemized AND {HAS_POSTINGS}, '{DUE}', NULL)
    FROM lines l NOT INDEXED CROSS JOIN files USING (file)
    LEFT JOIN matches m ON m.line = l.line LEFT JOIN exceptions e ON e.line = l.line
    WHERE {IS_STORED} ORDER BY id"""
_ENTRIES = """SELECT id, account, currency, amount, booked_on, text FROM entries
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
# A line is kept first, marked as due. Its postings then go in one write with the removal of that
# mark, so runs may race or crash: whichever comes next posts what is still due, and nothing twice.


LINES_PER_POSTING_WRITE = 100
OF_PAYOUTS = (LineKind.PAYOUT, LineKind.PAYOUT_RETURN)

_PAYOUT_LINES = """
    SELECT line, kind, source_id, net, fee, currency, payout_id, bank_text, earliest_at
    FROM itemized WHERE kind IN ('payout', 'payout_return') ORDER BY kind, line"""
_AS_STORED = ("kind", "source_id", "net", "fee", "currency", "batch", "bank_text", "occurred_at")


async def post_due(database: Database, merchant_id: str, now: Instant, tell: OnProgress) -> None:
    done = 0
    while due := await due_lines(database, merchant_id, LINES_PER_POSTING_WRITE):
        # Another run has posted some of them. What it left is still due.
        with suppress(Conflict):
            plain = [line for line in due if line["kind"] not in OF_PAYOUTS]
            if writes := [write for line in plain for write in _charging(merchant_id, line, now)]:
                await database.write(writes)
            for line in due:
                if line["kind"] in OF_PAYOUTS:
                    await database.write(await _paying_out(database, merchant_id, line, now))
        await tell(Progress("closing", done := done + len(due), None))


async def add_bank_texts(
    sheet: Worksheet, database: Database, merchant_id: str, now: Instant
) -> None:
    """A payout's line is posted once, and a later telling of it may say what the bank will show."""
    for _, seen in await payouts_seen(sheet):
        own_id = payout_id(merchant_id, seen.provider_payout_id)
        if seen.bank_text and (payout := await find_payout(database, merchant_id, own_id)):
            with suppress(Refusal, Conflict):
                for step in observe(own_id, payout, seen, now):
                    await database.write([*writes_of(merchant_id, step, now)])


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


def _charging(merchant_id: str, line: Row, now: Instant) -> list[Write]:
    fee = -line["net"] if line["kind"] == LineKind.FEE else line["fee"]
    reserved = -line["net"] - fee if line["kind"] == LineKind.RESERVE else 0
    postings = charges(fee, reserved, line["currency"], line["id"])
    return [claiming(merchant_id, line["id"]), *payout_queries.posting(merchant_id, postings, now)]


async def _paying_out(database: Database, merchant_id: str, line: Row, now: Instant) -> list[Write]:
    seen = _seen(line)
    own_id = payout_id(merchant_id, seen.provider_payout_id)
    try:
        steps = observe(own_id, await find_payout(database, merchant_id, own_id), seen, now)
    except Refusal:
        return [claiming(merchant_id, line["id"], REFUSED)]
    writes = [write for step in steps for write in writes_of(merchant_id, step, now)]
    return _charging(merchant_id, line, now) + writes
