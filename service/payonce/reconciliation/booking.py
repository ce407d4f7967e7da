"""Posting the lines that no payment has posted.

A line is kept first, marked as due. Its postings then go in one write with the removal of that
mark, so runs may race or crash: whichever comes next posts what is still due, and nothing twice.
"""

from contextlib import suppress

from payonce.database.port import Conflict, Database, Row, Values, Write
from payonce.reconciliation.results import OnProgress, Progress
from payonce.reconciliation.settlement import LineKind
from payonce.reconciliation.worksheet import Worksheet
from payonce.store import payouts, settlement_lines
from payonce.store.settlement_lines import REFUSED, claiming
from payonce_model.effects import Refusal
from payonce_model.instants import Instant
from payonce_model.money import Money
from payonce_model.payouts import PayoutSeen, charges, observe, payout_id

LINES_PER_POSTING_WRITE = 100
OF_PAYOUTS = (LineKind.PAYOUT, LineKind.PAYOUT_RETURN)

_PAYOUT_LINES = """
    SELECT line, kind, source_id, net, fee, currency, payout_id, bank_text, earliest_at
    FROM itemized WHERE kind IN ('payout', 'payout_return') ORDER BY kind, line"""
_AS_STORED = ("kind", "source_id", "net", "fee", "currency", "batch", "bank_text", "occurred_at")


async def post_due(database: Database, merchant_id: str, now: Instant, tell: OnProgress) -> None:
    done = 0
    while due := await settlement_lines.due_lines(database, merchant_id, LINES_PER_POSTING_WRITE):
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
        if seen.bank_text and (payout := await payouts.find_payout(database, merchant_id, own_id)):
            with suppress(Refusal, Conflict):
                for step in observe(own_id, payout, seen, now):
                    await database.write([*payouts.writes_of(merchant_id, step, now)])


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
    return [claiming(merchant_id, line["id"]), *payouts.posting(merchant_id, postings, now)]


async def _paying_out(database: Database, merchant_id: str, line: Row, now: Instant) -> list[Write]:
    seen = _seen(line)
    own_id = payout_id(merchant_id, seen.provider_payout_id)
    try:
        steps = observe(own_id, await payouts.find_payout(database, merchant_id, own_id), seen, now)
    except Refusal:
        return [claiming(merchant_id, line["id"], REFUSED)]
    writes = [write for step in steps for write in payouts.writes_of(merchant_id, step, now)]
    return _charging(merchant_id, line, now) + writes
