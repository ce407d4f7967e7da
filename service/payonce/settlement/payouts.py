"""Proving the payouts that are on record, and tying them to the bank."""

from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import asdict

from payonce.codec import to_text
from payonce.db import schema
from payonce.db.paging import Page, Window
from payonce.db.port import Database
from payonce.errors import found, refusals_as_problems
from payonce.kernel.execute import CommandContext, Kernel
from payonce.settlement import payout_queries, proofs
from payonce.settlement.cases import open_subjects
from payonce.settlement.payout_queries import (
    BankEntryView,
    find_entry,
    find_payout,
    free_entries,
    payout_view,
    payouts_where,
)
from payonce.settlement.posting import RECONCILIATION
from payonce.settlement.proofs import BankProof, ListedPayout, PayoutDetail
from payonce.settlement.results import Discrepancy, MovementView
from payonce.settlement.worksheet import Worksheet
from payonce_model.core.cases import CaseKind
from payonce_model.core.money import Money
from payonce_model.core.refusals import Refusal
from payonce_model.lifecycles.payout import PAID, RETURNED
from payonce_model.settlement.matching import Verdict
from payonce_model.settlement.payouts import Credit, Payout, match_to_bank, unmatch

# As bytes, because one rare character would make a string of them all four times as large.
_TEXTS = "SELECT CAST(lower(text) AS BLOB) FROM entries WHERE amount <> 0"


async def read_payout(database: Database, merchant_id: str, payout_id: str) -> PayoutDetail:
    return await prove(database, merchant_id, await _load(database, merchant_id, payout_id))


async def prove(database: Database, merchant_id: str, payout: Payout) -> PayoutDetail:
    tallies = await payout_queries.tallies(database, merchant_id, payout)
    return proofs.detail(payout, tallies, await bank_proof_of(database, merchant_id, payout))


async def confirm_credit(
    kernel: Kernel, context: CommandContext, payout_id: str, entry_id: str, name: str
) -> PayoutDetail:
    database, merchant_id = kernel.database, context.merchant_id
    await _load(database, merchant_id, payout_id)
    entry = found(await find_entry(database, merchant_id, entry_id), "bank entry")
    with refusals_as_problems():
        await _credit(kernel, context, payout_id, entry, name)
    return await read_payout(database, merchant_id, payout_id)


async def unmatch_credit(
    kernel: Kernel, context: CommandContext, payout_id: str, name: str, note: str | None
) -> PayoutDetail:
    """The entry is free for another payout, and this one takes any other that proves it."""
    with refusals_as_problems():
        payout = await kernel.execute(context, partial(unmatch, id=payout_id, name=name, note=note))
    return await tie_to_bank(kernel, context, payout)


async def list_payouts(
    database: Database, merchant_id: str, window: Window, **wanted: Any
) -> Page[ListedPayout]:
    """An entry's id does not show that the money is in the bank, which may have taken it back."""
    page = await payout_queries.list_payouts(database, merchant_id, window, **wanted)
    listed = [
        ListedPayout(
            **asdict(payout_view(each)),
            bank_status=(await bank_proof_of(database, merchant_id, each)).status,
        )
        for each in page.data
    ]
    return Page(listed, page.has_more)


async def review(sheet: Worksheet, kernel: Kernel, merchant_id: str) -> AsyncIterator[PayoutDetail]:
    """The payouts that a run's lines name, and those that its statements say something about."""
    database, context = kernel.database, CommandContext(merchant_id, RECONCILIATION)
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
    entry_ids = {row[0] for row in await sheet.query("SELECT id FROM entries WHERE amount <> 0")}
    written = b"\n".join(text for (text,) in await sheet.query(_TEXTS))
    # A new credit can make good a reversal, whichever entry the payout has.
    in_doubt = await open_subjects(database, merchant_id, CaseKind.PAYOUT_MISMATCH)
    for payout in on_record:
        is_its_name = bool({payout.batch, payout.provider_payout_id} & named)
        # Another account's payout of the same id may explain an entry that seemed to be this one's.
        is_named = is_its_name and (
            payout.provider_account == sheet.account or payout.id in in_doubt
        )
        may_be_shown = payout.credit.entry_id in entry_ids if payout.credit else bool(entry_ids)
        texts = proofs.references(payout, has_own_text=True)
        is_quoted = any(text.encode() in written for text in texts)
        if is_named or may_be_shown or is_quoted or payout.id in in_doubt:
            bank = await _tie(kernel, context, payout)
            if is_named or any(entry.id in entry_ids for entry in bank.entries):
                yield await read_payout(database, merchant_id, payout.id)


async def tie_to_bank(kernel: Kernel, context: CommandContext, payout: Payout) -> PayoutDetail:
    await _tie(kernel, context, payout)
    return await read_payout(kernel.database, context.merchant_id, payout.id)


async def _tie(kernel: Kernel, context: CommandContext, payout: Payout) -> BankProof:
    """Gives it the entry that proves it, if it has none yet."""
    bank = await bank_proof_of(kernel.database, context.merchant_id, payout)
    if bank.status == "proven" and payout.credit is None:
        with suppress(Refusal):
            await _credit(kernel, context, payout.id, bank.entries[0], None)
    return bank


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


async def bank_proof_of(database: Database, merchant_id: str, payout: Payout) -> BankProof:
    entry = None
    if credit := payout.credit:
        entry = await find_entry(database, merchant_id, credit.entry_id)
        if entry is None or payout.state is not PAID:
            return BankProof("unproven", [entry] if entry else [])
    has_own_text = False
    if payout.bank_text:
        same_text = schema.payouts.c.bank_text == payout.bank_text
        has_own_text = len(await payouts_where(database, merchant_id, same_text)) == 1
    texts, (since, _) = (
        proofs.references(payout, has_own_text=has_own_text),
        proofs.bank_days(payout),
    )
    free = await free_entries(database, merchant_id, payout.money.amount, texts, since)
    free = [each for each in free if not payout.has_rejected(each.id)]
    if namesakes := await _namesakes(database, merchant_id, payout):
        # Only the amount tells their entries apart. If that is the same too, a person must.
        theirs = {(abs(each.money.amount), each.money.currency) for each in namesakes}
        if (abs(payout.money.amount), payout.money.currency) in theirs:
            texts = [each for each in texts if each != payout.provider_payout_id.lower()]
        else:
            free = [each for each in free if (abs(each.amount), each.currency) not in theirs]
    if entry:
        return proofs.standing_proof(payout, entry, texts, free)
    return proofs.bank_proof(payout, texts, free)


async def _namesakes(database: Database, merchant_id: str, payout: Payout) -> list[Payout]:
    """Those of other accounts to which their providers gave the same id."""
    is_elsewhere = schema.payouts.c.provider_account != payout.provider_account
    named = f'"provider_payout_id":{to_text(payout.provider_payout_id)}'
    has_id = schema.payouts.c.record.contains(named, autoescape=True)
    return await payouts_where(database, merchant_id, is_elsewhere, has_id)


async def _credit(
    kernel: Kernel, context: CommandContext, payout_id: str, entry: BankEntryView, name: str | None
) -> None:
    credit = Credit(entry.id, Money(entry.amount, entry.currency), name)
    await kernel.execute(context, partial(match_to_bank, id=payout_id, credit=credit))
