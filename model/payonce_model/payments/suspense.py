"""Money that moved at the provider and that no payment, refund or dispute here accounts for."""

from payonce_model.core.calls import Observation
from payonce_model.core.ledger import Movement
from payonce_model.core.money import Money
from payonce_model.core.records import evolve
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.records import Mismatch, Payment, Suspense


def held_for(payment: Payment, subject: str) -> Suspense | None:
    return next((held for held in payment.suspense if held.subject == subject), None)


def book(
    editor: PaymentEditor,
    seen: Observation,
    mismatch: Mismatch,
    *,
    listed: bool,
    account: str | None = None,
) -> None:
    """Both totals only rise, so an old observation cannot undo a newer one."""
    before = held_for(editor.payment, seen.subject)
    if before and not before.listed and listed:
        release(editor, seen.subject)
        before = None
    if before and (not listed or before.currency != seen.currency):
        return
    if not mismatch.received and not mismatch.returned:
        return
    before = before or Suspense(seen.subject, seen.currency, listed=listed, account=account)
    after = evolve(
        before,
        received=max(before.received, mismatch.received),
        returned=max(before.returned, mismatch.returned),
    )
    _post(editor, after, after.received - before.received, after.returned - before.returned)
    others = (held for held in editor.payment.suspense if held.subject != seen.subject)
    editor.update(suspense=tuple(sorted((*others, after), key=lambda held: held.subject)))


def release(editor: PaymentEditor, subject: str) -> None:
    """The money is explained after all, or never existed."""
    if held := held_for(editor.payment, subject):
        _post(editor, held, held.returned, held.received)
        editor.update(suspense=tuple(s for s in editor.payment.suspense if s is not held))


def _post(editor: PaymentEditor, held: Suspense, inward: int, outward: int) -> None:
    editor.post(Movement.SUSPENSE_IN, Money(inward, held.currency), held.subject, held.account)
    editor.post(Movement.SUSPENSE_OUT, Money(outward, held.currency), held.subject, held.account)
