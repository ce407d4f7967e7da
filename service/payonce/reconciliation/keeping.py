"""Putting a run's lines and entries on record. A line with postings of its own is marked as due."""

from payonce.database.port import Database
from payonce.reconciliation.results import OnProgress, Progress
from payonce.reconciliation.terms import CHARGE, HAS_POSTINGS, IS_KEPT, NAMES_OUR_CHARGE
from payonce.reconciliation.worksheet import Worksheet
from payonce.store import bank_entries, settlement_lines
from payonce.store.settlement_lines import DUE
from payonce_model.instants import Instant

# In the order of the store's key, so that each write touches few pages. Sorting the rows is
# quicker than fetching each through an index.
_LINES = f"""SELECT id, l.kind, type, l.currency, fee, net,
    iif(t.charge_id NOT NULL AND {NAMES_OUR_CHARGE}, t.charge_id, {CHARGE}),
    source_id, part_id, payout_id, bank_text, earliest_at, is_itemized,
    coalesce(e.kind, 'matched'), iif(is_itemized AND {HAS_POSTINGS}, '{DUE}', NULL)
    FROM lines l NOT INDEXED CROSS JOIN files USING (file)
    LEFT JOIN ties t ON t.line = l.line LEFT JOIN exceptions e ON e.line = l.line
    WHERE {IS_KEPT} ORDER BY id"""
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
        await settlement_lines.keep_lines(database, merchant_id, lines, now)
        await tell(Progress("storing", done := done + len(lines[0]), total))
    # An entry for a batch of transfers can have megabytes of text, so each of those goes alone.
    for length, most in ((f"<= {_LONG_TEXT}", None), (f"> {_LONG_TEXT}", 1)):
        async for entries in sheet.batches(_ENTRIES.format(length), most):
            await bank_entries.keep_entries(database, merchant_id, entries)
