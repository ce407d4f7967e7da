"""Disputes. An open one is exposure, a lost one is loss, and its fee is neither."""

from payonce_model.core.calls import DisputeSeen, Outcome
from payonce_model.core.cases import CaseKind
from payonce_model.core.ledger import Movement
from payonce_model.core.money import Money
from payonce_model.core.records import AuditType, derived_id, evolve
from payonce_model.lifecycles.dispute import INQUIRY, LOST, OPEN, OVERTURNED, WON, DisputeState
from payonce_model.lifecycles.refund import SUCCEEDED
from payonce_model.payments import polling
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.records import Dispute, Mismatch, Payment, other_amount

# The next trigger on the way from where a dispute is to where the provider says it is.
TOWARDS: dict[tuple[DisputeState, DisputeState], str] = {
    (INQUIRY, OPEN): "escalate",
    (INQUIRY, WON): "drop",
    (INQUIRY, LOST): "escalate",
    (INQUIRY, OVERTURNED): "escalate",
    (OPEN, WON): "win",
    (OPEN, LOST): "lose",
    (OPEN, OVERTURNED): "lose",
    # Some providers say "won" again when they mean that a loss was overturned.
    (LOST, WON): "overturn",
    (LOST, OVERTURNED): "overturn",
}

MOVEMENTS = {
    "escalate": Movement.DISPUTE_OPENED,
    "win": Movement.DISPUTE_WON,
    "lose": Movement.DISPUTE_LOST,
    "overturn": Movement.DISPUTE_OVERTURNED,
}


def _find(payment: Payment, seen: DisputeSeen) -> Dispute | None:
    return next((d for d in payment.disputes if d.provider_dispute_id == seen.subject), None)


def _without_reversal(payment: Payment, seen: DisputeSeen) -> DisputeSeen:
    """If its money was booked as a refund before the dispute was known, it takes no more."""
    paid = (each.provider_refund_id for each in payment.refunds if each.state is SUCCEEDED)
    if seen.reversal_id is None or seen.reversal_id not in paid:
        return seen
    return evolve(seen, status={OPEN: INQUIRY, LOST: WON}.get(seen.status, seen.status))


def mismatch(editor: PaymentEditor, seen: DisputeSeen) -> Mismatch | None:
    payment = editor.payment
    seen = _without_reversal(payment, seen)
    dispute = _find(payment, seen)
    booked = dispute is not None and dispute.state in (OPEN, LOST)
    taken = seen.amount if seen.status in (OPEN, LOST) and not booked else 0
    # An inquiry has moved nothing, so it may become a dispute over another amount.
    amount = seen.amount
    if dispute and INQUIRY not in (dispute.state, seen.status):
        amount = dispute.amount
    expected = Money(amount, payment.currency)
    if expected != Money(seen.amount, seen.currency) or seen.amount <= 0:
        return other_amount(expected, returned=taken)
    if dispute and dispute.state is WON and seen.status is LOST and not seen.is_ruling:
        return Mismatch(CaseKind.CONTRADICTION, "it was won", returned=taken)
    return None


def is_checkable(payment: Payment, seen: DisputeSeen) -> bool:
    seen = _without_reversal(payment, seen)
    dispute = _find(payment, seen)
    # After a loss, "won" is an overturn or else old news, and only the provider knows which.
    if dispute is None or (dispute.state, seen.status) == (LOST, WON):
        return False
    return (dispute.amount, dispute.fee) == (seen.amount, seen.fee)


def apply(editor: PaymentEditor, seen: DisputeSeen, because: str) -> Outcome:
    seen = _without_reversal(editor.payment, seen)
    known = _find(editor.payment, seen)
    dispute = known or _begin(editor, seen, because)
    moves = (dispute.state, seen.status) in TOWARDS
    same = dispute.state is seen.status or {dispute.state, seen.status} == {WON, OVERTURNED}
    if not moves and not same:
        editor.note(AuditType.TRANSITION_IGNORED, because, dispute.id, dispute.state)
        return Outcome.IGNORED_OUT_OF_ORDER
    if moves:
        # Only an inquiry's amount can differ: any other has met a mismatch.
        dispute = evolve(dispute, amount=seen.amount)
    before = dispute
    # An appeal has a later deadline, so an earlier one is old news.
    if (seen.evidence_due_at or 0) > (dispute.evidence_due_at or 0):
        dispute = evolve(dispute, evidence_due_at=seen.evidence_due_at)
    if _has_newer_fee(dispute, seen, moves):
        dispute = _book_fee(editor, dispute, seen.fee)
    if dispute != before and not moves:
        dispute = editor.revise(dispute)
    while trigger := TOWARDS.get((dispute.state, seen.status)):
        overdue_at = dispute.overdue_at if trigger == "escalate" else None
        if trigger == "lose":
            payment = editor.payment
            debt_paid = min(dispute.amount, payment.amount_outstanding)
            dispute = evolve(dispute, earlier_refunds=len(payment.refunds), debt_paid=debt_paid)
        dispute = editor.advance(dispute, trigger, because, overdue_at=overdue_at)
        if trigger in MOVEMENTS:
            editor.post(MOVEMENTS[trigger], Money(dispute.amount, dispute.currency), dispute.id)
    if dispute == known:
        return Outcome.NO_OP
    if dispute.state not in (INQUIRY, OPEN):
        editor.close_case(CaseKind.OVERDUE, dispute.id, f"The dispute was {dispute.state}.")
    return Outcome.APPLIED


def _begin(editor: PaymentEditor, seen: DisputeSeen, because: str) -> Dispute:
    payment, now = editor.payment, editor.now
    dispute = Dispute(
        derived_id("dis", payment.id, seen.subject),
        payment.id,
        INQUIRY if seen.status is INQUIRY else OPEN,
        seen.amount,
        seen.currency,
        seen.subject,
        now,
        now,
        reason=seen.reason,
        overdue_at=now + editor.policy.dispute_timeout,
        evidence_due_at=seen.evidence_due_at,
    )
    if dispute.state is OPEN:
        editor.post(Movement.DISPUTE_OPENED, Money(seen.amount, seen.currency), dispute.id)
    polling.look_soon(editor)
    dispute = editor.add(_book_fee(editor, dispute, seen.fee), because)
    # Whoever listens for `dispute.open` must hear of it, with or without an inquiry before it.
    return editor.revise(dispute, OPEN) if dispute.state is OPEN else dispute


def _has_newer_fee(dispute: Dispute, seen: DisputeSeen, moves: bool) -> bool:
    """A fee falls only with a change of state; otherwise the lower figure is the older one."""
    if seen.fee is None or seen.fee == dispute.fee:
        return False
    return moves or dispute.fee is None or seen.fee.amount > dispute.fee.amount


def _book_fee(editor: PaymentEditor, dispute: Dispute, fee: Money | None) -> Dispute:
    # Taking back the old figure and booking the new one is right in any pair of currencies.
    if dispute.fee:
        editor.post(Movement.FEE_RETURNED, dispute.fee, dispute.id)
    if fee:
        editor.post(Movement.FEE, fee, dispute.id)
    return evolve(dispute, fee=fee)
