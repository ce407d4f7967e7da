"""Proving the payouts that are on record, and tying them to the bank."""

from collections.abc import AsyncIterator
from contextlib import suppress

from payonce.cases.queries import open_subjects
from payonce.db import schema
from payonce.db.port import Conflict, Database
from payonce.errors import Problem, found
from payonce.settlement import payout_queries, proofs
from payonce.settlement.payout_queries import (
    BankEntryView,
    find_entry,
    find_payout,
    free_entries,
    payouts_where,
    writes_of,
)
from payonce.settlement.proofs import BankProof, PayoutDetail
from payonce.settlement.results import Discrepancy, MovementView
from payonce.settlement.worksheet import Worksheet
from payonce_model.core.cases import CaseKind
from payonce_model.core.money import Money
from payonce_model.core.refusals import Refusal, RefusalCode
from payonce_model.core.time import Instant
from payonce_model.lifecycles.payout import PAID, RETURNED
from payonce_model.settlement.matching import Verdict
from payonce_model.settlement.payouts import Credit, Payout, tie_to_bank

# As bytes, because one rare character would make a string of them all four times as large.
_DEBITS = "SELECT id, CAST(lower(text) AS BLOB) FROM entries WHERE amount < 0"


async def read_payout(database: Database, merchant_id: str, payout_id: str) -> PayoutDetail:
    return await prove(database, merchant_id, await _load(database, merchant_id, payout_id))


async def prove(database: Database, merchant_id: str, payout: Payout) -> PayoutDetail:
    tallies = await payout_queries.tallies(database, merchant_id, payout)
    return proofs.detail(payout, tallies, await _bank(database, merchant_id, payout))


async def confirm_credit(
    database: Database, merchant_id: str, payout_id: str, entry_id: str, name: str, now: Instant
) -> PayoutDetail:
    payout = await _load(database, merchant_id, payout_id)
    entry = found(await find_entry(database, merchant_id, entry_id), "bank entry")
    try:
        await _credit(database, merchant_id, payout, entry, name, now)
    except Refusal as refusal:
        raise Problem(409, refusal.code, refusal.detail) from None
    except Conflict:
        detail = "The entry belongs to another payout, or this payout has just changed."
        raise Problem(409, RefusalCode.ILLEGAL_TRANSITION, detail) from None
    return await read_payout(database, merchant_id, payout_id)


async def review(
    sheet: Worksheet, database: Database, merchant_id: str, now: Instant
) -> AsyncIterator[PayoutDetail]:
    """The payouts that a run's lines name, and those that its statements say something about."""
    on_record = await payouts_where(database, merchant_id)
    if not on_record:
        return
    named = {
        name
        for (name,) in await sheet.query(
            "SELECT payout_id FROM itemized WHERE payout_id NOT NULL UNION"
            " SELECT source_id FROM itemized WHERE kind IN ('payout', 'payout_return')"
        )
    }
    entry_ids = {row[0] for row in await sheet.query("SELECT id FROM entries WHERE amount > 0")}
    debits = await sheet.query(_DEBITS)
    debited = b"\n".join(text for _, text in debits)
    entry_ids.update(entry_id for entry_id, _ in debits)
    # A new credit can make good a reversal, whichever entry the payout has.
    in_doubt = await open_subjects(database, merchant_id, CaseKind.PAYOUT_MISMATCH)
    for payout in on_record:
        is_named = bool({payout.batch, payout.provider_payout_id} & named)
        may_be_shown = payout.credit.entry_id in entry_ids if payout.credit else bool(entry_ids)
        may_be_reversed = any(
            t.encode() in debited for t in proofs.references(payout, has_own_text=True)
        )
        if is_named or may_be_shown or may_be_reversed or payout.id in in_doubt:
            bank = await _bank(database, merchant_id, payout)
            if bank.status == "proven" and payout.credit is None:
                with suppress(Conflict):
                    await _credit(database, merchant_id, payout, bank.entries[0], None, now)
            if is_named or any(entry.id in entry_ids for entry in bank.entries):
                yield await read_payout(database, merchant_id, payout.id)


def discrepancies(payout: PayoutDetail) -> list[Discrepancy]:
    def side(amount: int, status: str, currency: str = payout.currency) -> MovementView:
        return MovementView(None, payout.provider_payout_id, amount, currency, status)

    lines, bank, paid = payout.proofs.lines, payout.proofs.bank, side(payout.amount, payout.state)
    found: list[tuple[Verdict, MovementView | None, MovementView]] = []
    if lines.status == "failed":
        gap = Money(lines.unexplained, payout.currency)
        found.append((Verdict.PAYOUT_UNEXPLAINED, side(lines.total, f"{gap} unexplained"), paid))
    if bank.status == "failed":
        credited = sum(entry.amount for entry in bank.entries)
        at_bank = side(credited, "credited", bank.entries[0].currency)
        found.append((Verdict.BANK_MISMATCH, at_bank, paid))
    if payout.state is RETURNED:
        found.append((Verdict.PAYOUT_RETURNED, None, paid))
    return [
        Discrepancy(kind, None, None, ours, theirs, None, None, payout.id)
        for kind, ours, theirs in found
    ]


async def _load(database: Database, merchant_id: str, payout_id: str) -> Payout:
    return found(await find_payout(database, merchant_id, payout_id), "payout")


async def _bank(database: Database, merchant_id: str, payout: Payout) -> BankProof:
    entry = None
    if credit := payout.credit:
        entry = await find_entry(database, merchant_id, credit.entry_id)
        if entry is None or payout.state is not PAID:
            return BankProof("unproven", [entry] if entry else [])
    has_own_text = False
    if payout.bank_text:
        same_text = schema.payouts.c.bank_text == payout.bank_text
        has_own_text = len(await payouts_where(database, merchant_id, same_text)) == 1
    texts, days = proofs.references(payout, has_own_text=has_own_text), proofs.bank_days(payout)
    free = await free_entries(database, merchant_id, payout.money.amount, texts, days)
    if entry:
        return proofs.standing_proof(payout, entry, texts, free)
    return proofs.bank_proof(payout, texts, free)


async def _credit(
    database: Database,
    merchant_id: str,
    payout: Payout,
    entry: BankEntryView,
    name: str | None,
    now: Instant,
) -> None:
    step = tie_to_bank(payout, Credit(entry.id, Money(entry.amount, entry.currency), name), now)
    await database.write([*writes_of(merchant_id, step, now)])
