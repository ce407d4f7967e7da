"""Money that moved at the provider and that no payment, refund or dispute here accounts for."""

from dataclasses import replace

from payonce_model.ledger import Movement
from payonce_model.money import Money
from payonce_model.payments.draft import Draft
from payonce_model.payments.objections import Objection
from payonce_model.payments.observations import Observation
from payonce_model.payments.records import Payment, Suspense


def held_for(payment: Payment, subject: str) -> Suspense | None:
    return next((held for held in payment.suspense if held.subject == subject), None)


def book(draft: Draft, seen: Observation, objection: Objection, *, listed: bool) -> None:
    """Both totals only rise, so an old observation cannot undo a newer one."""
    before = held_for(draft.payment, seen.subject)
    if before and not before.listed and listed:
        release(draft, seen.subject)
        before = None
    if before and (not listed or before.currency != seen.currency):
        return
    if not objection.received and not objection.returned:
        return
    before = before or Suspense(seen.subject, seen.currency, listed=listed)
    after = replace(
        before,
        received=max(before.received, objection.received),
        returned=max(before.returned, objection.returned),
    )
    _post(draft, after, after.received - before.received, after.returned - before.returned)
    others = (held for held in draft.payment.suspense if held.subject != seen.subject)
    draft.update(suspense=tuple(sorted((*others, after), key=lambda held: held.subject)))


def release(draft: Draft, subject: str) -> None:
    """The money is explained after all, or never existed."""
    if held := held_for(draft.payment, subject):
        _post(draft, held, held.returned, held.received)
        draft.update(suspense=tuple(s for s in draft.payment.suspense if s is not held))


def _post(draft: Draft, held: Suspense, inward: int, outward: int) -> None:
    draft.post(Movement.SUSPENSE_IN, Money(inward, held.currency), held.subject)
    draft.post(Movement.SUSPENSE_OUT, Money(outward, held.currency), held.subject)
