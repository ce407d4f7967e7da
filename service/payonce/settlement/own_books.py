"""A run against the merchant's own list of payments. It needs no database and keeps nothing."""

from collections import Counter
from collections.abc import AsyncIterator, Sequence

from payonce.clock import to_datetime
from payonce.settlement import batches, matching, payouts, proofs
from payonce.settlement.loading import Listing, load, naming
from payonce.settlement.payout_queries import BankEntryView, Tally
from payonce.settlement.posting import payouts_seen
from payonce.settlement.readers.books import read_books
from payonce.settlement.readers.files import Source, in_blocks
from payonce.settlement.results import Discrepancy, Kind, Progress, Run, Side
from payonce.settlement.run import Watcher
from payonce.settlement.worksheet import (
    ALONE,
    AMOUNT,
    CHARGE,
    CURRENCY,
    IS_CAPTURE,
    IS_KEPT,
    IS_OF_PAYMENT,
    IS_PART,
    IS_REPEAT,
    IS_UNTIED,
    Worksheet,
    open_worksheet,
)
from payonce_model.core.refusals import Refusal
from payonce_model.core.time import Instant
from payonce_model.settlement.payouts import Payout, observe

_SHARED = "SELECT reference FROM books WHERE reference NOT NULL GROUP BY 1 HAVING count(*) > 1"
_TIE = f"""INSERT OR IGNORE INTO ties (line, payment_id, charge_id, state, currency, amount, book)
    SELECT l.line, b.reference, b.provider_id, 'line ' || b.number, b.currency, b.amount, b.line
    FROM lines l CROSS JOIN books b WHERE {IS_OF_PAYMENT} AND {IS_UNTIED}"""
_TIE_ALL = f"""
CREATE INDEX books_by_id ON books (provider_id);
CREATE INDEX books_by_reference ON books (reference);
{_TIE} AND b.provider_id = l.charge_id;
{_TIE} AND b.provider_id = l.settlement_charge_id;
{_TIE} AND b.reference = coalesce(l.reference, l.payment_id) AND b.reference NOT IN ({_SHARED})
"""
# Adyen can capture one payment in parts, each with its own reference. Together they are one charge.
_CAPTURED_IN_PARTS = f"""CREATE TABLE partial AS SELECT line, first FROM (
    SELECT line, t.amount, min(line) OVER own AS first, sum({AMOUNT}) OVER own AS total,
        min({AMOUNT}) OVER own AS least, count(*) OVER own AS parts
    FROM lines l JOIN ties t USING (line)
    WHERE {IS_CAPTURE} AND source_id NOT NULL AND NOT {IS_REPEAT}
    WINDOW own AS (PARTITION BY book, {CHARGE}, {CURRENCY})
) WHERE parts > 1 AND least > 0 AND total = amount"""
# The books hold payments alone, so a refund or chargeback can only be checked to fit its payment.
_VERDICT = f"""CASE
    WHEN {IS_REPEAT} THEN 'duplicate'
    WHEN NOT {IS_OF_PAYMENT} THEN CASE {ALONE} END
    WHEN t.line IS NULL THEN iif(
        coalesce(l.reference, l.payment_id) IN ({_SHARED}), 'ambiguous_reference', 'unknown_to_us')
    WHEN t.charge_id NOT IN ({CHARGE}, coalesce(l.settlement_charge_id, '')) THEN 'id_mismatch'
    WHEN {CURRENCY} <> t.currency THEN 'currency_mismatch'
    WHEN iif({IS_CAPTURE}, {AMOUNT} <> t.amount AND l.line NOT IN (SELECT line FROM partial),
        {AMOUNT} NOT BETWEEN 0 AND t.amount) THEN 'amount_mismatch'
    {ALONE}
END"""
# Two charges that only a reference ties to one row, in a format of any kind.
_SECOND_CHARGES = f"""INSERT INTO exceptions (line, kind) SELECT line, 'duplicate' FROM (
    SELECT line, row_number() OVER (PARTITION BY book ORDER BY line) AS copy
    FROM lines l JOIN ties USING (line)
    WHERE {IS_CAPTURE} AND line NOT IN (SELECT line FROM exceptions)
        AND line NOT IN (SELECT line FROM partial WHERE line <> first)
) WHERE copy > 1"""
# Refunds must fit their payment together, less those that came back; and so must chargebacks.
_BEYOND_THE_PAYMENT = f"""INSERT INTO exceptions (line, kind) SELECT line, 'amount_mismatch' FROM (
    SELECT line, is_taken, paid,
        sum(money * is_taken) OVER (own ORDER BY line) - sum(money * NOT is_taken) OVER own AS taken
    FROM (
        SELECT line, book, t.amount AS paid, {AMOUNT} AS money, l.kind LIKE 'refund%' AS is_refund,
            l.kind IN ('refund', 'chargeback') AS is_taken
        FROM lines l JOIN ties t USING (line)
        WHERE {IS_PART} AND line NOT IN (SELECT line FROM exceptions)
    ) WINDOW own AS (PARTITION BY book, is_refund)
) WHERE is_taken AND taken > paid"""
_UNLISTED = """SELECT number, reference, provider_id, amount, currency,
    coalesce(provider_id IN (SELECT b.provider_id FROM books b WHERE b.line IN listed), false)
    FROM books WHERE line NOT IN listed ORDER BY line"""
_LISTED = (
    f"CREATE TABLE listed AS SELECT book FROM ties JOIN lines l USING (line) WHERE {IS_CAPTURE}"
)
_TALLIES = f"""SELECT payout_id, currency, l.kind, coalesce(e.kind, 'matched'), count(*), sum(net)
    FROM lines l LEFT JOIN exceptions e USING (line) WHERE payout_id NOT NULL
    AND {IS_KEPT} GROUP BY 1, 2, 3, 4"""
_ENTRIES = """SELECT id, account, amount, currency, booked_on, text FROM entries
    WHERE amount < 0 OR amount = ? OR amount > 0 AND booked_on BETWEEN ? AND ? GROUP BY id"""


async def reconcile_with_books(
    books: Source, listings: Sequence[Listing], now: Instant, watch: Watcher = lambda run: None
) -> Run:
    run = Run(None, None, None, 0, to_datetime(now), to_datetime(now))

    async def tell(progress: Progress) -> None:
        run.progress = progress
        watch(run)

    with open_worksheet() as sheet:
        with naming(books.name):
            blocks = in_blocks(read_books(books.content))
            while await sheet.add_some(0, blocks):
                pass
        run.files = await load(sheet, listings, tell)
        await sheet.script(f"{_TIE_ALL};{_CAPTURED_IN_PARTS}")
        await matching.record_verdicts(sheet, _VERDICT)
        await sheet.script(f"{_SECOND_CHARGES};{_BEYOND_THE_PAYMENT};{_LISTED}")
        of_payouts = []
        async for payout in _prove(sheet, await _payouts(sheet, now)):
            of_payouts += payouts.discrepancies(payout)
            run.payouts.append(proofs.brief(payout))
        await matching.count_sound_lines(sheet, run)
        async for found in matching.exceptions(sheet, run):
            for each in found:
                run.add(each)
        for each in of_payouts:
            run.add(each)
        for each in batches.review(run, await batches.in_files(sheet, run)):
            run.add(each)
        await _add_unlisted(sheet, run, books.name)
    run.state, run.progress = "finished", None
    return run


async def _add_unlisted(sheet: Worksheet, run: Run, file: str | None) -> None:
    async for columns in sheet.batches(_UNLISTED):
        for number, reference, provider_id, amount, currency, is_repeat in zip(
            *columns, strict=True
        ):
            kind = Kind.DUPLICATE if is_repeat else Kind.MISSING_AT_PROVIDER
            ours = Side(reference, provider_id, amount, currency, f"line {number}")
            subject = provider_id or reference
            run.add(Discrepancy(kind, reference, provider_id, ours, None, file, number, subject))


async def _payouts(sheet: Worksheet, now: Instant) -> list[Payout]:
    known: dict[str, Payout] = {}
    for line, seen in await payouts_seen(sheet):
        name = seen.provider_payout_id
        try:
            for step in observe(name, known.get(name), seen, now):
                known[name] = step.payout
        except Refusal:
            await matching.mark(sheet, [line], Kind.AMOUNT_MISMATCH)
    return list(known.values())


async def _prove(sheet: Worksheet, known: Sequence[Payout]) -> AsyncIterator[proofs.PayoutDetail]:
    tallies: dict[tuple[str | None, str], list[Tally]] = {}
    for batch, currency, *tally in await sheet.query(_TALLIES):
        tallies.setdefault((batch, currency), []).append(Tally(*tally))
    uses = Counter(payout.bank_text for payout in known)
    taken: set[str] = set()
    for payout in known:
        rows = await sheet.query(_ENTRIES, payout.money.amount, *proofs.bank_days(payout))
        free = [BankEntryView(*row) for row in rows if row[0] not in taken]
        texts = proofs.references(payout, has_own_text=uses[payout.bank_text] == 1)
        bank = proofs.bank_proof(payout, texts, free)
        if bank.status == "proven":
            taken.add(bank.entries[0].id)
        own = tallies.get((payout.batch, payout.money.currency), [])
        yield proofs.detail(payout, own, bank)
