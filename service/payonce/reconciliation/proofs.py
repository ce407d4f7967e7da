"""A payout's three proofs. Each stands alone, and one that could not be observed is `unproven`."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from payonce.clock import to_datetime
from payonce.reconciliation.settlement import LineKind
from payonce.store.payouts import BankEntryView, PayoutView, Tally, payout_view
from payonce_model.instants import DAY
from payonce_model.lifecycles.payout import PAID
from payonce_model.payouts import Payout

OF_PAYMENTS = (
    LineKind.CAPTURE,
    LineKind.REFUNDED_CAPTURE,
    LineKind.REFUND,
    LineKind.REFUND_RETURN,
    LineKind.CHARGEBACK,
    LineKind.CHARGEBACK_REVERSAL,
)
# A day before allows for any time zone; ten after, for a slow transfer across holidays.
DAYS_BEFORE, DAYS_AFTER = 1, 10
# Anything shorter could turn up in another transfer's text by chance.
SHORTEST_REFERENCE = 10
_ADYEN_TOKEN = re.compile(r"TX[0-9]+XT")

Status = Literal["proven", "failed", "unproven"]


class LinesProof(Struct):
    """Its lines add up to it."""

    status: Status
    lines: int
    total: int
    unexplained: int
    by_kind: dict[str, int]


class PaymentsProof(Struct):
    """Each capture, refund and chargeback among its lines is one of ours, and agrees."""

    status: Status
    lines: int
    matched: int


class BankProof(Struct):
    """The bank credited it. `entries` holds its entry, or those that may be."""

    status: Literal["proven", "confirmed", "suggested", "failed", "unproven"]
    entries: list[BankEntryView]


class Proofs(Struct):
    lines: LinesProof
    payments: PaymentsProof
    bank: BankProof


class PayoutDetail(PayoutView):
    proofs: Proofs
    is_reconciled: bool


def detail(payout: Payout, tallies: Sequence[Tally], bank: BankProof) -> PayoutDetail:
    proofs = Proofs(_lines(payout, tallies), _payments(tallies), bank)
    is_reconciled = (
        payout.state is PAID
        and proofs.lines.status == "proven"
        and proofs.payments.matched == proofs.payments.lines
        and bank.status in ("proven", "confirmed")
    )
    return PayoutDetail(**asdict(payout_view(payout)), proofs=proofs, is_reconciled=is_reconciled)


def _lines(payout: Payout, tallies: Sequence[Tally]) -> LinesProof:
    by_kind: Counter[str] = Counter()
    for tally in tallies:
        by_kind[tally.kind] += tally.net
    # A batch can be paid in several payouts, and each can carry a fee.
    paid = -by_kind.pop(LineKind.PAYOUT, -payout.money.amount)
    count = sum(tally.lines for tally in tallies if tally.kind != LineKind.PAYOUT)
    total = by_kind.total()
    return LinesProof(_status(count, total == paid), count, total, total - paid, dict(by_kind))


def _payments(tallies: Sequence[Tally]) -> PaymentsProof:
    own = [tally for tally in tallies if tally.kind in OF_PAYMENTS]
    count = sum(tally.lines for tally in own)
    matched = sum(tally.lines for tally in own if tally.verdict == "matched")
    return PaymentsProof(_status(count, matched == count), count, matched)


def _status(observed: int, holds: bool) -> Status:
    return "unproven" if not observed else "proven" if holds else "failed"


def references(payout: Payout, *, has_own_text: bool) -> list[str]:
    """Texts, in lower case, that only this payout's transfer would carry."""
    found = [payout.provider_payout_id]
    if (text := payout.bank_text) and has_own_text:
        # Words alone are a descriptor, which the provider's next payout will share.
        found += _ADYEN_TOKEN.findall(text) or ([text] if re.search("[0-9]{6}", text) else [])
    return [text.lower() for text in found if len(text) >= SHORTEST_REFERENCE]


def bank_days(payout: Payout) -> tuple[str, str]:
    paid_at = payout.created_at if payout.paid_at is None else payout.paid_at
    first, last = (to_datetime(paid_at + days * DAY) for days in (-DAYS_BEFORE, DAYS_AFTER))
    return first.date().isoformat(), last.date().isoformat()


def bank_proof(payout: Payout, texts: Sequence[str], free: Sequence[BankEntryView]) -> BankProof:
    """For a payout that has no entry yet."""
    if payout.state is not PAID:
        return BankProof("unproven", [])
    money = payout.money.amount, payout.money.currency
    if quoting := [entry for entry in free if _quotes(entry, texts)]:
        agrees = [(entry.amount, entry.currency) for entry in quoting] == [money]
        return BankProof("proven" if agrees else "failed", quoting)
    first, last = bank_days(payout)
    alike = [e for e in free if (e.amount, e.currency) == money and first <= e.booked_on <= last]
    return BankProof("suggested" if alike else "unproven", alike)


def _quotes(entry: BankEntryView, texts: Sequence[str]) -> bool:
    # Numbered references share their beginnings: 1000000001 is not in 10000000012.
    patterns = (re.escape(text) + ("(?![0-9])" if text[-1].isdigit() else "") for text in texts)
    return any(re.search(pattern, entry.text.lower()) for pattern in patterns)
