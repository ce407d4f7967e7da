"""How a provider's line is matched to a record of ours, and the verdict on it.

Only ids match a line to a record. Amounts are compared afterwards, and never match anything.

A run has up to millions of lines, so the service applies these rules in SQL. A property test
gives the same lines and records to that SQL and to `match`, and requires the same answers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, TypeAlias

from payonce_model.core.time import Instant

# The kinds of line that belong to a payment.
CAPTURES = ("capture", "refunded_capture")
REFUNDS = ("refund", "refund_return")
CHARGEBACKS = ("chargeback", "chargeback_reversal")
OF_PAYMENTS = CAPTURES + REFUNDS + CHARGEBACKS


class Verdict(StrEnum):
    MATCHED = "matched"
    AMOUNT_MISMATCH = "amount_mismatch"
    STATUS_MISMATCH = "status_mismatch"
    MISSING_AT_PROVIDER = "missing_at_provider"
    UNKNOWN_TO_US = "unknown_to_us"
    CURRENCY_MISMATCH = "currency_mismatch"
    DUPLICATE = "duplicate"
    ID_MISMATCH = "id_mismatch"
    AMBIGUOUS_REFERENCE = "ambiguous_reference"
    DOES_NOT_ADD_UP = "does_not_add_up"
    UNKNOWN_TYPE = "unknown_type"
    PAYOUT_UNEXPLAINED = "payout_unexplained"
    PAYOUT_RETURNED = "payout_returned"
    BANK_MISMATCH = "bank_mismatch"
    BATCH_DOES_NOT_CLOSE = "batch_does_not_close"


@dataclass(frozen=True, slots=True)
class Line:
    id: str
    kind: str
    currency: str
    amount: int  # negative if the money went the other way than `kind` says
    charge_id: str | None
    settlement_charge_id: str | None
    source_id: str | None  # the provider's id for a refund, a dispute or a partial capture
    payment_id: str | None
    reference: str | None
    adds_up: bool
    is_itemized: bool  # false in the plain format, which lists charges and not movements
    is_repeat: bool  # an earlier line of its file has its id

    @property
    def charge(self) -> str | None:
        return self.charge_id or self.settlement_charge_id


@dataclass(frozen=True, slots=True)
class OurRecord:
    """A payment, refund or dispute in the database, or a row of the merchant's own books."""

    kind: Literal["payment", "refund", "dispute", "book_row"]
    id: str
    currency: str
    amount: int  # of a payment, what it has captured
    payment_id: str | None  # of a book row, its reference
    charge_id: str | None
    settlement_id: str | None = None
    source_id: str | None = None
    state: str | None = None
    refunded_at: Instant | None = None  # when the whole payment had been given back


# A kind of line, and the record that it is about. A provider lists each movement once.
Listed: TypeAlias = tuple[str, OurRecord]


def match(
    lines: Sequence[Line],
    records: Sequence[OurRecord],
    cut_at: Instant | None,
    earlier: Mapping[Listed, str],
) -> list[tuple[OurRecord | None, Verdict]]:
    """Each line's record and verdict. `earlier` has the ids of lines that earlier runs matched."""
    pairs = [(line, _find(line, records)) for line in lines]
    verdicts = [_verdict(line, ours, pairs, records, cut_at) for line, ours in pairs]
    agreeing = {
        index: (line, ours)
        for index, (line, ours) in enumerate(pairs)
        if ours and verdicts[index] is Verdict.MATCHED
    }
    # A line that agrees with its record can still be one too many.
    listed: set[Listed] = set()
    for index, (line, ours) in agreeing.items():
        is_in_books = ours.kind == "book_row"
        movement = "capture" if line.kind in CAPTURES else line.kind, ours
        if is_in_books and line.kind not in CAPTURES:
            if _exceeds_payment(index, agreeing):
                verdicts[index] = Verdict.AMOUNT_MISMATCH
        elif (is_in_books or line.is_itemized) and line not in _parts(line, ours, pairs)[1:]:
            if movement in listed or earlier.get(movement, line.id) != line.id:
                verdicts[index] = Verdict.DUPLICATE
            else:
                listed.add(movement)
    return [(ours, verdict) for (_, ours), verdict in zip(pairs, verdicts, strict=True)]


_Pairs: TypeAlias = Sequence[tuple[Line, OurRecord | None]]


def _find(line: Line, records: Sequence[OurRecord]) -> OurRecord | None:
    """Tries the line's ids, the most trusted first."""
    if line.kind in CAPTURES:
        keys = [
            ("payment", "charge_id", line.charge_id),
            ("payment", "settlement_id", line.settlement_charge_id or line.charge_id),
            ("payment", "charge_id", line.settlement_charge_id),
            ("payment", "payment_id", line.payment_id),
        ]
    elif line.kind in OF_PAYMENTS:
        keys = [("refund" if line.kind in REFUNDS else "dispute", "source_id", line.source_id)]
    else:
        return None
    keys.append(("book_row", "charge_id", line.charge_id))
    keys.append(("book_row", "charge_id", line.settlement_charge_id))
    if not _has_shared_reference(line, records):
        keys.append(("book_row", "payment_id", line.reference or line.payment_id))
    for kind, name, value in keys:
        for record in records:
            if value and record.kind == kind and getattr(record, name) == value:
                return record
    return None


def _verdict(
    line: Line,
    ours: OurRecord | None,
    pairs: _Pairs,
    records: Sequence[OurRecord],
    cut_at: Instant | None,
) -> Verdict:
    if ours and ours.kind != "book_row" and line.payment_id not in (None, ours.payment_id):
        return Verdict.ID_MISMATCH
    if line.is_repeat:
        return Verdict.DUPLICATE
    if ours is None and line.kind in OF_PAYMENTS:
        is_ambiguous = _has_shared_reference(line, records)
        return Verdict.AMBIGUOUS_REFERENCE if is_ambiguous else Verdict.UNKNOWN_TO_US
    if ours and ours.kind == "book_row":
        if mismatch := _compare_with_books(line, ours, pairs):
            return mismatch
    elif ours and (mismatch := _compare_with_database(line, ours, pairs, cut_at)):
        return mismatch
    if line.kind == "unknown":
        return Verdict.UNKNOWN_TYPE
    return Verdict.MATCHED if line.adds_up else Verdict.DOES_NOT_ADD_UP


def _compare_with_database(
    line: Line, ours: OurRecord, pairs: _Pairs, cut_at: Instant | None
) -> Verdict | None:
    if not _names_our_charge(line, ours):
        captures = [other for other, _ in pairs if other.kind in CAPTURES and other.charge]
        charges = {other.charge for other in captures if other.payment_id == line.payment_id}
        if line.kind in CAPTURES and line.payment_id and len(charges) > 1:
            return Verdict.DUPLICATE  # the customer may have paid twice
        return Verdict.ID_MISMATCH if ours.charge_id else Verdict.STATUS_MISMATCH
    if line.currency != ours.currency:
        return Verdict.CURRENCY_MISMATCH
    if ours.amount == 0:
        return Verdict.STATUS_MISMATCH
    if line.amount != ours.amount:
        return Verdict.AMOUNT_MISMATCH
    return None if _state_agrees(line, ours, pairs, cut_at) else Verdict.STATUS_MISMATCH


def _state_agrees(line: Line, ours: OurRecord, pairs: _Pairs, cut_at: Instant | None) -> bool:
    match line.kind:
        case "capture":
            # A plain row should say `refunded` if the refund came before its file was cut.
            if line.is_itemized or ours.refunded_at is None or cut_at is None:
                return True
            return ours.refunded_at >= cut_at
        case "refunded_capture":
            return ours.state == "refunded"
        case "refund":
            # The provider lists a refund that failed as money out, and then as money back.
            returns = {other.source_id for other, _ in pairs if other.kind == "refund_return"}
            is_undone = ours.state == "failed" and line.source_id in returns
            return is_undone or ours.state in ("succeeded", "returned")
        case "refund_return":
            return ours.state in ("returned", "failed")
        case "chargeback":
            return ours.state != "inquiry"
    return ours.state in ("won", "overturned")


def _compare_with_books(line: Line, ours: OurRecord, pairs: _Pairs) -> Verdict | None:
    """The books hold only payments, so a refund or a chargeback has only to fit within its own."""
    if ours.charge_id and not _names_our_charge(line, ours):
        return Verdict.ID_MISMATCH
    if line.currency != ours.currency:
        return Verdict.CURRENCY_MISMATCH
    if line.kind in CAPTURES:
        fits = line.amount == ours.amount or line in _parts(line, ours, pairs)
    else:
        fits = 0 <= line.amount <= ours.amount
    return None if fits else Verdict.AMOUNT_MISMATCH


def _names_our_charge(line: Line, ours: OurRecord) -> bool:
    """True also of a line that names no charge."""
    return (
        line.charge in (None, ours.settlement_id)
        or (ours.charge_id is not None and line.charge_id == ours.charge_id)
        or line.settlement_charge_id in {ours.charge_id, ours.settlement_id} - {None}
    )


def _has_shared_reference(line: Line, records: Sequence[OurRecord]) -> bool:
    references = [each.payment_id for each in records if each.kind == "book_row"]
    reference = line.reference or line.payment_id
    return reference is not None and references.count(reference) > 1


def _parts(line: Line, ours: OurRecord, pairs: _Pairs) -> list[Line]:
    """Adyen can capture a payment in parts. Gives those of this charge, if they add up to it."""
    parts = [
        other
        for other, record in pairs
        if record == ours and other.kind in CAPTURES and other.source_id and not other.is_repeat
        if (other.charge, other.currency) == (line.charge, line.currency)
    ]
    amounts = [part.amount for part in parts]
    add_up = len(parts) > 1 and min(amounts) > 0 and sum(amounts) == ours.amount
    return parts if add_up else []


def _exceeds_payment(index: int, agreeing: Mapping[int, tuple[Line, OurRecord]]) -> bool:
    """Whether the refunds so far, less all that came back, exceed it. Likewise the chargebacks."""
    line, ours = agreeing[index]
    out, back = REFUNDS if line.kind in REFUNDS else CHARGEBACKS
    own = {place: other for place, (other, record) in agreeing.items() if record == ours}
    taken = sum(
        other.amount for place, other in own.items() if other.kind == out and place <= index
    )
    returned = sum(other.amount for other in own.values() if other.kind == back)
    return line.kind == out and taken - returned > ours.amount
