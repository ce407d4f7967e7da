"""A payout's three proofs. Each stands alone, and one that could not be observed is `unproven`."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from payonce.clock import to_datetime
from payonce.providers.port import LineKind
from payonce.settlement.payout_queries import BankEntryView, PayoutView, Tally, payout_view
from payonce_model.core.time import DAY
from payonce_model.lifecycles.payout import PAID
from payonce_model.settlement.matching import OF_PAYMENTS, SOUND
from payonce_model.settlement.payouts import Payout

# A day before allows for any time zone; ten after, for a slow transfer across holidays.
DAYS_BEFORE, DAYS_AFTER = 1, 10
# Anything shorter could turn up inside another transfer's text by chance.
SHORTEST_REFERENCE = 10
# A short id with a prefix, such as po_1, is still a reference where it stands as a whole word.
_PREFIXED = re.compile(r"[A-Za-z]+_[A-Za-z0-9_]+")
_ADYEN_TOKEN = re.compile(r"TX[0-9]+XT")
# A run holds all of its payouts at once, and every entry can be a candidate for each of them.
BRIEF_ENTRIES, BRIEF_CHARACTERS = 10, 300

Status = Literal["proven", "failed", "unproven"]
BankStatus = Literal["proven", "confirmed", "suggested", "failed", "unproven"]


class LinesProof(Struct):
    """Its lines add up to it."""

    status: Status
    lines: int
    total: int
    unexplained: int
    by_kind: dict[str, int]


class PaymentsProof(Struct):
    """Each capture, refund and chargeback among its lines agrees with ours, or is external."""

    status: Status
    lines: int
    matched: int


class BankProof(Struct):
    """The bank credited it. `entries` holds its entry, or those that may be."""

    status: BankStatus
    entries: list[BankEntryView]


class Proofs(Struct):
    lines: LinesProof
    payments: PaymentsProof
    bank: BankProof


class CorrectionView(Struct):
    """A bank entry that a person untied from the payout."""

    bank_entry_id: str
    name: str
    note: str | None
    at: datetime


class ListedPayout(PayoutView, kw_only=True):
    bank_status: BankStatus


class PayoutDetail(PayoutView, kw_only=True):
    proofs: Proofs
    is_reconciled: bool
    corrections: list[CorrectionView] = field(default_factory=list)


def detail(payout: Payout, tallies: Sequence[Tally], bank: BankProof) -> PayoutDetail:
    proofs = Proofs(_lines(payout, tallies), _payments(tallies), bank)
    is_reconciled = (
        payout.state is PAID
        and proofs.lines.status == "proven"
        and proofs.payments.matched == proofs.payments.lines
        and bank.status in ("proven", "confirmed")
    )
    corrections = [
        CorrectionView(each.entry_id, each.name, each.note, to_datetime(each.made_at))
        for each in payout.corrections
    ]
    return PayoutDetail(
        **asdict(payout_view(payout)),
        proofs=proofs,
        is_reconciled=is_reconciled,
        corrections=corrections,
    )


def brief(payout: PayoutDetail) -> PayoutDetail:
    """The payout as a run lists it, with its bank entries cut short."""
    bank = payout.proofs.bank
    entries = [replace(e, text=e.text[:BRIEF_CHARACTERS]) for e in bank.entries[:BRIEF_ENTRIES]]
    return replace(payout, proofs=replace(payout.proofs, bank=BankProof(bank.status, entries)))


def _lines(payout: Payout, tallies: Sequence[Tally]) -> LinesProof:
    by_kind: Counter[str] = Counter()
    for tally in tallies:
        by_kind[tally.kind] += tally.net
    paid, count = payout.money.amount, sum(tally.lines for tally in tallies)
    # Its own line is no part of the sum, but its fee is, and so is any other payout in its batch.
    if LineKind.PAYOUT in by_kind:
        count -= 1
        if rest := by_kind.pop(LineKind.PAYOUT) + paid:
            by_kind[LineKind.PAYOUT] = rest
    total = by_kind.total()
    return LinesProof(_status(count, total == paid), count, total, total - paid, dict(by_kind))


def _payments(tallies: Sequence[Tally]) -> PaymentsProof:
    own = [tally for tally in tallies if tally.kind in OF_PAYMENTS and tally.verdict != "external"]
    count = sum(tally.lines for tally in own)
    matched = sum(tally.lines for tally in own if tally.verdict in SOUND)
    return PaymentsProof(_status(count, matched == count), count, matched)


def _status(observed: int, holds: bool) -> Status:
    return "unproven" if not observed else "proven" if holds else "failed"


def references(payout: Payout, *, has_own_text: bool) -> list[str]:
    """Texts, in lower case, that only this payout's transfer would carry."""
    found = [payout.provider_payout_id]
    if (text := payout.bank_text) and has_own_text:
        # Words alone are a descriptor, which the provider's next payout will share.
        found += _ADYEN_TOKEN.findall(text) or ([text] if re.search("[0-9]{6}", text) else [])
    return [
        text.lower()
        for text in found
        if len(text) >= SHORTEST_REFERENCE or _PREFIXED.fullmatch(text)
    ]


def bank_days(payout: Payout) -> tuple[str, str]:
    paid_at = payout.created_at if payout.paid_at is None else payout.paid_at
    first, last = (to_datetime(paid_at + days * DAY) for days in (-DAYS_BEFORE, DAYS_AFTER))
    return first.date().isoformat(), last.date().isoformat()


def bank_proof(payout: Payout, texts: Sequence[str], free: Sequence[BankEntryView]) -> BankProof:
    """For a payout that has no entry yet. `free` are the entries that no payout has."""
    if payout.state is not PAID:
        return BankProof("unproven", [])
    money = payout.money.amount, payout.money.currency
    if quoting := [entry for entry in free if quotes(entry, texts)]:
        quoting.sort(key=lambda entry: (entry.amount, entry.currency) != money)
        return BankProof("proven" if _is_credited(payout, quoting) else "failed", quoting)
    first, last = bank_days(payout)
    alike = [e for e in free if (e.amount, e.currency) == money and first <= e.booked_on <= last]
    return BankProof("suggested" if alike else "unproven", alike)


def standing_proof(
    payout: Payout, own: BankEntryView, texts: Sequence[str], free: Sequence[BankEntryView]
) -> BankProof:
    """For a payout that has its entry, which the bank may since have taken back or repeated."""
    entries = [own, *(entry for entry in free if quotes(entry, texts))]
    if not _is_credited(payout, entries):
        return BankProof("failed", entries)
    is_confirmed = payout.credit and payout.credit.confirmed_by
    return BankProof("confirmed" if is_confirmed else "proven", entries)


def _is_credited(payout: Payout, entries: Sequence[BankEntryView]) -> bool:
    """The first entry is its credit, and the rest cancel out, as a reversal and a new credit do."""
    is_same_currency = all(entry.currency == payout.money.currency for entry in entries)
    total = sum(entry.amount for entry in entries)
    return is_same_currency and entries[0].amount == total == payout.money.amount


def quotes(entry: BankEntryView, texts: Sequence[str]) -> bool:
    return any(re.search(_pattern(text), entry.text.lower()) for text in texts)


def _pattern(text: str) -> str:
    if len(text) < SHORTEST_REFERENCE:
        return rf"(?<!\w)(?<!\w[-.]){re.escape(text)}(?![-.]?\w)"
    # Numbered references share their beginnings: 1000000001 is not in 10000000012.
    return re.escape(text) + ("(?![0-9])" if text[-1].isdigit() else "")
