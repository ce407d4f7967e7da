"""What the provider's word about a refund does. Refunds are matched by id, never by amount.

`amount_refunded` never falls. A refund that comes back from the bank stays in it and becomes
`amount_owed`, which the next reissue, or refund made at the provider, pays off first.
"""

from payonce_model.core import recovery
from payonce_model.core.calls import Outcome, RefundSeen
from payonce_model.core.cases import CaseKind
from payonce_model.core.ledger import Movement
from payonce_model.core.money import Money
from payonce_model.core.records import AuditType, derived_id, evolve
from payonce_model.lifecycles import PAYMENT, REFUND
from payonce_model.lifecycles.refund import FAILED, PENDING, RETURNED, SUCCEEDED
from payonce_model.payments import debts, operations, polling
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.records import Mismatch, Payment, Refund, RefundOrigin, other_amount


def new(editor: PaymentEditor, refund_id: str, amount: int, origin: RefundOrigin) -> Refund:
    payment, now = editor.payment, editor.now
    return Refund(refund_id, payment.id, PENDING, amount, payment.currency, origin, now, now)


def _find(payment: Payment, seen: RefundSeen) -> Refund | None:
    for refund in payment.refunds:
        if refund.provider_refund_id == seen.provider_refund_id:
            return refund
    ours = payment.refund(seen.refund_id)
    return ours if ours and ours.provider_refund_id is None else None


def may_be_unanswered(editor: PaymentEditor, seen: RefundSeen) -> bool:
    """It names no refund of ours, and may be one whose provider's id we have yet to learn."""
    if seen.refund_id or _find(editor.payment, seen):
        return False
    sent = (each for each in editor.payment.operations if each.may_take_effect)
    return any(each.request.refund_id and each.request.amount == seen.amount for each in sent)


def mismatch(editor: PaymentEditor, seen: RefundSeen) -> Mismatch | None:
    payment = editor.payment
    refund = _find(payment, seen)
    booked = refund is not None and refund.state in (SUCCEEDED, RETURNED)
    paid_out = seen.amount if seen.status in (SUCCEEDED, RETURNED) and not booked else 0
    came_back = paid_out if seen.status is RETURNED else 0
    expected = Money(refund.amount if refund else seen.amount, payment.currency)
    if expected != Money(seen.amount, seen.currency) or seen.amount <= 0:
        return other_amount(expected, came_back, paid_out)
    if refund and refund.state is FAILED and (paid_out or _is_under_way(refund, seen)):
        return Mismatch(CaseKind.CONTRADICTION, "it has failed here", came_back, paid_out)
    if payment.amount_paid_back + paid_out - came_back > payment.amount_captured:
        reason = "refunds would exceed the capture"
        return Mismatch(CaseKind.CONTRADICTION, reason, came_back, paid_out)
    return None


def _is_under_way(failed: Refund, seen: RefundSeen) -> bool:
    """Pending is old news only of a refund that the provider has named, and so failed itself."""
    return seen.status is PENDING and failed.provider_refund_id is None


def is_checkable(payment: Payment, seen: RefundSeen) -> bool:
    refund = _find(payment, seen)
    if refund is None or refund.provider_refund_id is None:
        return False
    # After a success, "failed" is a return or else old news, and only the provider knows which.
    return (refund.state, seen.status) != (SUCCEEDED, FAILED)


def apply(editor: PaymentEditor, seen: RefundSeen, because: str) -> Outcome:
    known = _find(editor.payment, seen)
    refund = _adopt(editor, known, seen, because)
    # Some providers have one word for a refund that never left and one that came back.
    status = RETURNED if seen.status is FAILED and refund.state in (SUCCEEDED, RETURNED) else None
    status = status or seen.status
    if REFUND.stage(status) < REFUND.stage(refund.state):
        editor.note(AuditType.TRANSITION_IGNORED, because, refund.id, refund.state)
        return Outcome.IGNORED_OUT_OF_ORDER
    if refund.state is PENDING and status is FAILED:
        refund = fail(editor, refund, seen.failure_reason or "rejected", because)
    elif refund.state is PENDING and status is not PENDING:
        refund = _succeed(editor, refund, because, bounces=status is RETURNED)
    elif refund.state is SUCCEEDED and status is RETURNED:
        refund = _bounce(editor, refund, because)
    if refund.state is RETURNED and (known is None or known.state is not RETURNED):
        debts.count_earlier_chargebacks(editor, refund)
    return Outcome.NO_OP if refund == known else Outcome.APPLIED


def _adopt(editor: PaymentEditor, refund: Refund | None, seen: RefundSeen, because: str) -> Refund:
    """Tie the provider's id to a refund of ours, or record one that was made without us."""
    if refund and refund.provider_refund_id:
        return refund
    payment = editor.payment
    is_new = refund is None
    refund = refund or _rebuilt(editor, seen)
    if refund is None:
        refund_id = derived_id("ref", payment.id, seen.provider_refund_id)
        refund = new(editor, refund_id, seen.amount, RefundOrigin.PROVIDER)
        if payment.refund(seen.refund_id):
            summary = f"The provider made refund {seen.refund_id} twice: {seen}."
            editor.open_case(CaseKind.CONTRADICTION, seen.subject, summary)
    waits = seen.status is PENDING
    overdue_at = editor.now + editor.policy.pending_timeout if waits else None
    refund = evolve(refund, provider_refund_id=seen.provider_refund_id, overdue_at=overdue_at)
    operations.settle(editor, refund.id)
    editor.close_case(CaseKind.STUCK_OPERATION, refund.id, "The provider has the refund.")
    if waits:
        polling.look_soon(editor)
    if is_new:
        return editor.add(refund, because)
    # Otherwise the transition that follows tells the merchant.
    return editor.revise(refund) if waits or refund.state is not PENDING else refund


def _rebuilt(editor: PaymentEditor, seen: RefundSeen) -> Refund | None:
    """A refund that this install asked for and the payment lacks: the database has gone back."""
    draft, payment, provenance = editor.draft, editor.payment, seen.provenance
    is_missing = seen.refund_id and not payment.refund(seen.refund_id)
    if not (provenance and seen.refund_id and is_missing and recovery.is_ours(draft, provenance)):
        return None
    recovery.notice_missing(draft, provenance, payment.updated_at)
    is_owned = payment.params.owner_id is not None
    recovery.rebuild_key(draft, provenance.cause, payment.id, seen.refund_id)
    if payment.refund(provenance.parent_id):
        reissue = new(editor, seen.refund_id, seen.amount, RefundOrigin.REISSUE)
        return evolve(reissue, reissue_of=provenance.parent_id)
    refund = new(editor, seen.refund_id, seen.amount, RefundOrigin.API)
    return evolve(refund, pays_debt=is_owned and debts.unreserved(payment) > 0)


def fail(editor: PaymentEditor, refund: Refund, reason: str, because: str) -> Refund:
    editor.close_case(CaseKind.OVERDUE, refund.id, "The refund failed.")
    return editor.advance(refund, "fail", because, failure_reason=reason, overdue_at=None)


def split_refund(amount: int, owed: int, room: int, repays_first: bool) -> tuple[int, int]:
    """How much of a refund pays off what is owed, and how much counts against the capture."""
    repaid = min(amount, owed) if repays_first else min(max(0, amount - room), owed)
    return repaid, min(amount - repaid, room)


def _succeed(
    editor: PaymentEditor, refund: Refund, because: str, *, bounces: bool = False
) -> Refund:
    payment = editor.payment
    room = payment.amount_captured - payment.amount_refunded
    # A reissue replaces its refund even if a chargeback paid that while it was on its way.
    owed = payment.amount_not_resent if refund.reissue_of else payment.amount_outstanding
    _, counted = split_refund(refund.amount, owed, room, refund.repays_first)
    refund = editor.advance(refund, "succeed", because, overdue_at=None)
    editor.close_case(CaseKind.OVERDUE, refund.id, "The refund succeeded.")
    editor.post(Movement.REFUND, Money(counted, refund.currency), refund.id)
    # Beyond what is owed only when it has come back already, and another has taken its place.
    editor.post(Movement.REFUND_REPAID, Money(refund.amount - counted, refund.currency), refund.id)
    refunded = payment.amount_refunded + counted
    if bounces:
        refund = _bounce(editor, refund, because)
    trigger = "refund_all" if refunded == payment.amount_captured else "refund_part"
    if PAYMENT.allows(trigger, payment.state):
        editor.fire(trigger, because, amount_refunded=refunded)
    else:
        editor.update(amount_refunded=refunded)
    return refund


def _bounce(editor: PaymentEditor, refund: Refund, because: str) -> Refund:
    editor.post(Movement.REFUND_RETURNED, Money(refund.amount, refund.currency), refund.id)
    return editor.advance(refund, "bounce", because)


def book_unnamed(editor: PaymentEditor, because: str) -> None:
    """The provider signed "refunded in full", and its listing names no refund that explains it."""
    payment = editor.payment
    left = payment.amount_captured - payment.amount_refunded
    if left and all(refund.state in (SUCCEEDED, FAILED) for refund in payment.refunds):
        refund = new(editor, derived_id("ref", payment.id), left, RefundOrigin.PROVIDER)
        _succeed(editor, editor.add(refund, because), because)
