"""How a provider's line is matched to a record of ours, and the verdict on it.

Only ids match a line to a record. Amounts are compared afterwards, and never match anything. The
lines and the records are all of one provider account.

A run has up to millions of lines, so the service applies these rules in SQL. A property test
gives the same lines and records to that SQL and to `match`, and requires the same answers.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, TypeAlias

from payonce_model.core.money import Money
from payonce_model.core.policy import DEFAULT_ACCOUNT
from payonce_model.core.records import derived_id, evolve
from payonce_model.core.time import Instant
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.payments.records import Payment

# The kinds of line that belong to a payment.
CAPTURES = ("capture", "refunded_capture")
REFUNDS = ("refund", "refund_return")
CHARGEBACKS = ("chargeback", "chargeback_reversal")
OF_CHARGES = (*CAPTURES, "capture_failure")
OF_PAYMENTS = OF_CHARGES + REFUNDS + CHARGEBACKS
OF_PAYOUTS = ("payout", "payout_return")
OUTGOING = ("capture_failure", "refund", "chargeback")
# A provider lists a bank debit or a refund that fails as money one way, and then back.
UNDONE_BY = {"capture": "capture_failure", "refund": "refund_return"}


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
    UNREADABLE = "unreadable"
    CANNOT_BE_TIED = "cannot_be_tied"
    # Somebody else's, on the same account at the provider.
    EXTERNAL = "external"
    # Listed while its charge or refund is still pending, as it is in our record.
    PENDING = "pending"


# Every other verdict is an exception.
SOUND = (Verdict.MATCHED, Verdict.EXTERNAL, Verdict.PENDING)


@dataclass(frozen=True)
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
    is_ours: bool | None = None  # by the provider's tags, if it has any

    @property
    def charge(self) -> str | None:
        return self.charge_id or self.settlement_charge_id


@dataclass(frozen=True)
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
    asked: int | None = None  # of a payment whose charge is known to be pending, or has ended
    account: str = DEFAULT_ACCOUNT


# A kind of line, and the record that it is about. A provider lists each movement once.
Listed: TypeAlias = tuple[str, OurRecord]


def records_of(payment: Payment) -> tuple[OurRecord, ...]:
    """The payment's own comes first."""
    ids = payment.id, payment.provider_charge_id, payment.settlement_id
    is_known = not any(operation.unknown for operation in payment.operations)
    is_pending = payment.state is PaymentState.PROCESSING and is_known
    asked = payment.amount if is_pending or payment.is_ended else None
    money = payment.currency, payment.amount_captured
    records = (
        OurRecord("payment", payment.id, *money, *ids, state=payment.state, asked=asked),
        *(
            OurRecord("refund", r.id, r.currency, r.amount, *ids, r.provider_refund_id, r.state)
            for r in payment.refunds
        ),
        *(
            OurRecord("dispute", d.id, d.currency, d.amount, *ids, d.provider_dispute_id, d.state)
            for d in payment.disputes
        ),
    )
    return tuple(evolve(each, account=payment.account.name) for each in records)


def at_account(account: str, provider_id: str) -> str:
    """Two accounts may use one id. No account's name has a colon, so these never meet."""
    return provider_id if account == DEFAULT_ACCOUNT else f"{account}:{provider_id}"


def provider_ids(records: Sequence[OurRecord]) -> tuple[str, ...]:
    """Those under which a payment's lines may be stored. Its charge's comes first."""
    ids = ((r.account, e) for r in records for e in (r.charge_id, r.settlement_id, r.source_id))
    return tuple(dict.fromkeys(at_account(account, each) for account, each in ids if each))


def case_id(
    merchant_id: str, verdict: Verdict, subject: str, ours: Money | None, theirs: Money | None
) -> str:
    """Other money is another matter, even where a person has resolved the first."""
    money = [side and (side.amount, side.currency) for side in (ours, theirs)]
    return derived_id("case", merchant_id, verdict, subject, money)


def match(
    lines: Sequence[Line],
    records: Sequence[OurRecord],
    cut_at: Instant | None,
    earlier: Mapping[Listed, str],
    *,
    is_shared: bool = False,
) -> list[tuple[OurRecord | None, Verdict]]:
    """Each line's record and verdict. `earlier` has the ids of lines that earlier runs matched.

    `is_shared` says that other programs use the same account at the provider.
    """
    pairs = [(line, find(line, records)) for line in lines]
    known = {*earlier, *((line.kind, ours) for line, ours in pairs if ours)}
    verdicts = [
        _verdict(line, ours, pairs, known, cut_at)
        or _without_record(line, lines, records, is_shared=is_shared)
        for line, ours in pairs
    ]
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


def find(line: Line, records: Sequence[OurRecord]) -> OurRecord | None:
    """Tries the line's ids, the most trusted first."""
    if line.kind in OF_CHARGES:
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
    listed: Collection[Listed],
    cut_at: Instant | None,
) -> Verdict | None:
    """None for a payment's line that has no record."""
    if ours and ours.kind != "book_row" and line.payment_id not in (None, ours.payment_id):
        return Verdict.ID_MISMATCH
    if line.is_repeat:
        return Verdict.DUPLICATE
    if ours is None and line.kind in OF_PAYMENTS:
        return None
    mismatch = None
    if ours and ours.kind == "book_row":
        mismatch = _compare_with_books(line, ours, pairs)
    elif ours:
        is_undone = (UNDONE_BY.get(line.kind), ours) in listed
        mismatch = _compare_with_database(line, ours, pairs, cut_at, is_undone=is_undone)
    elif line.kind in ("unknown", "unreadable"):
        mismatch = Verdict.UNKNOWN_TYPE if line.kind == "unknown" else Verdict.UNREADABLE
    if not line.adds_up and mismatch in (None, Verdict.PENDING):
        return Verdict.DOES_NOT_ADD_UP
    return mismatch or Verdict.MATCHED


def _without_record(
    line: Line, lines: Sequence[Line], records: Sequence[OurRecord], *, is_shared: bool
) -> Verdict:
    if _has_shared_reference(line, records):
        return Verdict.AMBIGUOUS_REFERENCE
    if any(each.kind == "book_row" for each in records):
        # The books hold only payments, so a refund's or a dispute's own id ties it to nothing.
        is_named = line.kind in CAPTURES or line.charge or line.reference or line.payment_id
        return Verdict.UNKNOWN_TO_US if is_named else Verdict.CANNOT_BE_TIED
    payments = [each for each in records if each.kind == "payment"]
    if line.is_ours or find(evolve(line, kind="capture"), payments):
        return Verdict.UNKNOWN_TO_US
    # A dispute has no tags, but its charge does.
    same_charge = (each for each in lines if line.charge and each.charge == line.charge)
    is_foreign = any(each.is_ours is False for each in (line, *same_charge))
    return Verdict.EXTERNAL if is_foreign or is_shared else Verdict.UNKNOWN_TO_US


def _compare_with_database(
    line: Line, ours: OurRecord, pairs: _Pairs, cut_at: Instant | None, *, is_undone: bool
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
        # A bank debit is listed as soon as it begins.
        if not line.is_itemized or line.amount != ours.asked:
            return Verdict.STATUS_MISMATCH
        if ours.state == "processing":
            return Verdict.PENDING
        return None if is_undone or line.kind == "capture_failure" else Verdict.STATUS_MISMATCH
    if line.amount != ours.amount:
        return Verdict.AMOUNT_MISMATCH
    if (line.kind, ours.state) == ("refund", "pending"):
        return Verdict.PENDING
    agrees = _state_agrees(line, ours, cut_at, is_undone=is_undone)
    return None if agrees else Verdict.STATUS_MISMATCH


def _state_agrees(line: Line, ours: OurRecord, cut_at: Instant | None, *, is_undone: bool) -> bool:
    match line.kind:
        case "capture":
            # A plain row should say `refunded` if the refund came before its file was cut.
            if line.is_itemized or ours.refunded_at is None or cut_at is None:
                return True
            return ours.refunded_at >= cut_at
        case "refunded_capture":
            return ours.state == "refunded"
        case "refund":
            return ours.state != "failed" or is_undone
        case "capture_failure":
            return False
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
