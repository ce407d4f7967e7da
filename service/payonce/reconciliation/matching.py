"""The verdict on one line. Ids find the payment; amounts are only ever compared."""

from payonce.reconciliation.lines import REFUNDED, Line
from payonce.reconciliation.report import Kind
from payonce.reconciliation.worksheet import Entry
from payonce.store.settlements import Booked
from payonce_model.instants import Instant
from payonce_model.lifecycles.payment import PaymentState


def judge(entry: Entry, ours: Booked | None, cut_at: Instant | None) -> Kind:
    """`ours` is the payment that has the line's charge or, if none has, the one that it names."""
    line = entry.line
    if ours and line.payment_id not in (None, ours.payment_id):
        return Kind.ID_MISMATCH
    if entry.is_repeat:
        return Kind.DUPLICATE
    if ours is None:
        return Kind.UNKNOWN_TO_US
    if line.charge_id != ours.charge_id:
        if entry.has_sibling:
            return Kind.DUPLICATE
        return Kind.ID_MISMATCH if ours.charge_id else Kind.STATUS_MISMATCH
    return _compare(line, ours, cut_at)


def _compare(line: Line, ours: Booked, cut_at: Instant | None) -> Kind:
    if line.currency != ours.currency:
        return Kind.CURRENCY_MISMATCH
    if not ours.amount_captured:
        return Kind.STATUS_MISMATCH
    if line.amount != ours.amount_captured:
        return Kind.AMOUNT_MISMATCH
    return Kind.MATCHED if _status_agrees(line, ours, cut_at) else Kind.STATUS_MISMATCH


def _status_agrees(line: Line, ours: Booked, cut_at: Instant | None) -> bool:
    if line.status == REFUNDED:
        return ours.state == PaymentState.REFUNDED
    # A refund that the bank sent back leaves the money with the provider again.
    if ours.refunded_at is None or ours.amount_owed:
        return True
    # The file cannot show a refund made after it was cut, and only `to` says when that was.
    return cut_at is None or ours.refunded_at >= cut_at
