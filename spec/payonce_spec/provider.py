"""What we assume of a provider, as a program: its books for one payment, and how they change.

The sandbox, the stateful machines and the exhaustive search all run this one provider. It is
honest and unhelpful: a request under a key that it does not remember is a new request, so a
client that loses its key is charged twice. Faults belong to whoever carries its messages.

Its traits make it one of three kinds. With a fence it is like Stripe. Without one it is like PayPal
or, if it cannot be looked up either, like Adyen.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeVar

from payonce_model.core.calls import (
    CaptureMode,
    ChargeSeen,
    ChargeStatus,
    DisputeSeen,
    NextAction,
    Observation,
    OperationKind,
    RefundSeen,
    Request,
)
from payonce_model.core.money import Money
from payonce_model.core.policy import Traits
from payonce_model.core.records import evolve
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.refund import RefundState

FEE_PERCENT = 3
DISPUTE_FEE = 15_00

Seen = TypeVar("Seen", ChargeSeen, RefundSeen, DisputeSeen)

DISPUTE_MOVES = {
    DisputeState.INQUIRY: (DisputeState.OPEN, DisputeState.WON),
    DisputeState.OPEN: (DisputeState.WON, DisputeState.LOST),
    DisputeState.LOST: (DisputeState.OVERTURNED,),
}


class Verdict(StrEnum):
    """What the customer's bank says."""

    APPROVE = "approve"
    DECLINE = "decline"
    CHALLENGE = "challenge"
    DEFER = "defer"


class Failure(StrEnum):
    """What has become of a capture or a refund that failed after it was reported as made."""

    FOR_NOW = "for_now"
    REPAIRED = "repaired"
    FINAL = "final"


class Impossible(Exception):
    """The books are in no state for what was asked to happen to them."""


@dataclass(frozen=True)
class Books:
    payment_id: str
    capture: CaptureMode = CaptureMode.AUTOMATIC
    charges: tuple[ChargeSeen, ...] = ()
    refunds: tuple[RefundSeen, ...] = ()
    disputes: tuple[DisputeSeen, ...] = ()
    fenced: bool = False
    # The reply stored under each key, as it was then.
    replies: tuple[tuple[str, Observation], ...] = ()
    # Ends each id, to tell this account's objects from another's. It has no underscore.
    label: str = ""
    # Without a fence, by charge: each capture that is accepted and undecided, with its amount.
    capturing: tuple[tuple[str, int], ...] = ()
    refused_captures: tuple[str, ...] = ()
    # By the id of the charge or refund.
    failures: tuple[tuple[str, Failure], ...] = ()

    @property
    def listing(self) -> tuple[Observation, ...]:
        return (*self.charges, *self.refunds, *self.disputes)

    def charge(self, charge_id: str | None) -> ChargeSeen:
        return _find(self.charges, charge_id)

    def refundable(self, charge_id: str) -> int:
        disputes = [d for d in self.disputes if d.charge_id == charge_id]
        is_unpaid = dict(self.failures).get(charge_id) in (Failure.FOR_NOW, Failure.FINAL)
        if is_unpaid or any(dispute.status is DisputeState.OPEN for dispute in disputes):
            return 0
        lost = sum(d.amount for d in disputes if d.status is DisputeState.LOST)
        promised = _refunded(self, charge_id, RefundState.PENDING, RefundState.SUCCEEDED)
        return max(0, (self.charge(charge_id).amount_captured or 0) - promised - lost)


def payment_id_of(object_id: str) -> str:
    """The provider's ids spell out the payment that they belong to."""
    return "pay_" + object_id.partition("_")[2].rpartition("_")[0]


def news(before: Books, after: Books) -> tuple[Observation, ...]:
    """The objects that are new or have another status: one webhook each."""
    known = {(seen.subject, seen.status) for seen in before.listing}
    return tuple(seen for seen in after.listing if (seen.subject, seen.status) not in known)


# What a request does.


def receive(
    books: Books, request: Request, verdict: Verdict, traits: Traits
) -> tuple[Books, Observation]:
    for key, reply in books.replies:
        if key == request.key:
            return books, reply
    if traits.has_fence or request.kind is OperationKind.CHARGE:
        books = evolve(books, capture=request.capture)
    books, reply = _carry_out(books, request, verdict, traits)
    replies = sorted((*books.replies, (request.key, reply)), key=lambda stored: stored[0])
    return evolve(books, replies=tuple(replies)), reply


def _carry_out(
    books: Books, request: Request, verdict: Verdict, traits: Traits
) -> tuple[Books, Observation]:
    kind = request.kind
    if kind is OperationKind.REFUND:
        charge_id = books.charge(request.charge_id).subject
        return _refund(books, charge_id, request.amount, request.refund_id, verdict)
    if not traits.has_fence and kind is not OperationKind.CHARGE:
        # A challenge may come with no id. What the browser brings back then names its charge.
        charge = books.charge(request.charge_id) if request.charge_id else books.charges[0]
        books = _modify(books, charge, request, verdict, traits)
        return books, books.charge(charge.subject)
    if kind is OperationKind.CANCEL:
        return _cancel(books, request, traits)
    if request.charge_id is not None:
        charge = books.charge(request.charge_id)
    elif books.fenced:
        return books, _no_charge(request)
    else:
        charge_id = _next_id("ch", books, books.charges)
        status = ChargeStatus.CREATED
        charge = ChargeSeen(
            books.payment_id, charge_id, status, request.amount, request.currency, 0
        )
    if kind is OperationKind.CAPTURE and charge.status is ChargeStatus.AUTHORIZED:
        charge = _captured(charge, request.amount)
    elif (kind is OperationKind.CHARGE and _can_be_tried(charge, traits)) or (
        kind is OperationKind.CONFIRM and charge.status is ChargeStatus.REQUIRES_ACTION
    ):
        charge = _judged(books, charge, verdict)
    return _put(books, charge), charge


def _modify(
    books: Books, charge: ChargeSeen, request: Request, verdict: Verdict, traits: Traits
) -> Books:
    """Without a fence. A cancel ends a hold, and does nothing to a charge that is not one yet."""
    is_hold = charge.status is ChargeStatus.AUTHORIZED
    is_capturing = charge.subject in dict(books.capturing)
    match request.kind:
        case OperationKind.CONFIRM if charge.status is ChargeStatus.REQUIRES_ACTION:
            # PayPal refuses an order that its payer has not approved.
            if charge.is_approved or not traits.can_look_up:
                return _put(books, _judged(books, charge, verdict))
        case OperationKind.CAPTURE if is_hold and not is_capturing:
            books = evolve(books, capturing=(*books.capturing, (charge.subject, request.amount)))
            is_slow = verdict is Verdict.DEFER
            return books if is_slow else conclude_capture(books, charge.subject, verdict)
        case OperationKind.CAPTURE:
            return _refuse_capture(books, charge.subject)
        # Adyen works on what it has received in no promised order. PayPal never drops a capture.
        case OperationKind.CANCEL if is_hold and not (is_capturing and traits.can_look_up):
            if is_capturing:
                books = conclude_capture(books, charge.subject, Verdict.DECLINE)
            return _put(books, _now(charge, ChargeStatus.CANCELED))
    return books


def _refuse_capture(books: Books, charge_id: str) -> Books:
    return evolve(books, refused_captures=tuple(sorted({*books.refused_captures, charge_id})))


def can_take_money(books: Books, charge: ChargeSeen, traits: Traits) -> bool:
    """Without a fence, what can only become a hold takes nothing until we capture it."""
    if not traits.has_fence and books.capture is CaptureMode.MANUAL:
        return charge.subject in dict(books.capturing)
    return can_still_pay(charge, traits)


def _can_be_tried(charge: ChargeSeen, traits: Traits) -> bool:
    declined_for_now = charge.status is ChargeStatus.DECLINED and not traits.decline_is_final
    return charge.status is ChargeStatus.CREATED or declined_for_now


def can_still_pay(charge: ChargeSeen, traits: Traits) -> bool:
    waiting = (ChargeStatus.PENDING, ChargeStatus.REQUIRES_ACTION, ChargeStatus.AUTHORIZED)
    return charge.status in waiting or _can_be_tried(charge, traits)


def _judged(books: Books, charge: ChargeSeen, verdict: Verdict) -> ChargeSeen:
    match verdict:
        case Verdict.DECLINE:
            challenged = charge.status is ChargeStatus.REQUIRES_ACTION
            reason = "authentication_failed" if challenged else "insufficient_funds"
            return _now(charge, ChargeStatus.DECLINED, failure_reason=reason)
        case Verdict.CHALLENGE:
            action = NextAction("three_d_secure", f"/sandbox/charges/{charge.subject}/authenticate")
            return _now(charge, ChargeStatus.REQUIRES_ACTION, next_action=action)
        case Verdict.DEFER:
            return _now(charge, ChargeStatus.PENDING)
        case Verdict.APPROVE if books.capture is CaptureMode.MANUAL:
            return _now(charge, ChargeStatus.AUTHORIZED)
        case Verdict.APPROVE:
            return _captured(charge, charge.amount)


def _captured(charge: ChargeSeen, amount: int) -> ChargeSeen:
    fee = Money(amount * FEE_PERCENT // 100, charge.currency)
    return _now(charge, ChargeStatus.CAPTURED, amount_captured=amount, fee=fee)


def _now(charge: ChargeSeen, status: ChargeStatus, **fields: Any) -> ChargeSeen:
    cleared = {"failure_reason": None, "next_action": None, "is_approved": False}
    return evolve(charge, status=status, **cleared | fields)


def _cancel(books: Books, request: Request, traits: Traits) -> tuple[Books, Observation]:
    # With one step there may be no charge to cancel yet, so the payment itself is barred.
    books = evolve(books, fenced=not traits.two_step)
    for charge in books.charges:
        if request.charge_id in (None, charge.charge_id) and _can_be_canceled(charge, traits):
            books = _put(books, _now(charge, ChargeStatus.CANCELED))
    named = [c for c in books.charges if request.charge_id in (None, c.charge_id)]
    return books, max(named, key=lambda charge: charge.is_captured, default=_no_charge(request))


def _can_be_canceled(charge: ChargeSeen, traits: Traits) -> bool:
    """As at Stripe, a two-step charge that is with the bank cannot be called back."""
    is_with_bank = traits.two_step and charge.status is ChargeStatus.PENDING
    return can_still_pay(charge, traits) and not is_with_bank


def _no_charge(request: Request) -> ChargeSeen:
    status = ChargeStatus.CANCELED
    return ChargeSeen(request.payment_id, None, status, request.amount, request.currency, 0)


def _refund(
    books: Books, charge_id: str, amount: int, refund_id: str | None, verdict: Verdict
) -> tuple[Books, RefundSeen]:
    status, reason = RefundState.SUCCEEDED, None
    if amount > books.refundable(charge_id):
        status, reason = RefundState.FAILED, "not_refundable"
    elif verdict is Verdict.DECLINE:
        status, reason = RefundState.FAILED, "rejected"
    elif verdict is not Verdict.APPROVE:
        status = RefundState.PENDING
    provider_id = _next_id("re", books, books.refunds)
    currency = books.charge(charge_id).currency
    refund = RefundSeen(
        books.payment_id, charge_id, provider_id, refund_id, status, amount, currency, reason
    )
    refund = evolve(refund, sequence=2 * len(books.refunds))
    return _put(books, refund), refund


# What happens without a request.


def conclude_charge(books: Books, charge_id: str, verdict: Verdict, traits: Traits) -> Books:
    """The bank answers, the customer finishes 3-D Secure, or tries a declined charge again."""
    charge = books.charge(charge_id)
    waiting = charge.status in (ChargeStatus.PENDING, ChargeStatus.REQUIRES_ACTION)
    if not waiting and (charge.status is not ChargeStatus.DECLINED or traits.decline_is_final):
        raise Impossible(f"The {charge}.")
    return _put(books, _judged(books, charge, verdict))


def approve(books: Books, charge_id: str, traits: Traits) -> Books:
    """As at PayPal: the payer agrees, and nothing follows until the charge is confirmed."""
    charge = books.charge(charge_id)
    is_asked = charge.status is ChargeStatus.REQUIRES_ACTION and not charge.is_approved
    if traits.has_fence or not traits.can_look_up or not is_asked:
        raise Impossible(f"The {charge}.")
    return _put(books, evolve(charge, is_approved=True))


def conclude_capture(books: Books, charge_id: str, verdict: Verdict) -> Books:
    """A capture that is refused leaves its hold standing."""
    capturing = dict(books.capturing)
    if charge_id not in capturing:
        raise Impossible(f"No capture of {charge_id} is undecided.")
    amount = capturing.pop(charge_id)
    books = evolve(books, capturing=tuple(capturing.items()))
    if verdict is Verdict.DECLINE:
        return _refuse_capture(books, charge_id)
    return _put(books, _captured(books.charge(charge_id), amount))


def move_failure(books: Books, subject: str, failure: Failure) -> Books:
    """As at Adyen: a capture or refund fails days later, and is then repaired or given up."""
    seen = next(each for each in books.listing if each.subject == subject)
    failures = dict(books.failures)
    needed = None if failure is Failure.FOR_NOW else Failure.FOR_NOW
    is_made = seen.status in (ChargeStatus.CAPTURED, RefundState.SUCCEEDED)
    if not is_made or failures.get(subject) is not needed:
        raise Impossible(f"The {seen}.")
    if failure is Failure.FINAL and isinstance(seen, RefundSeen):
        books = move_refund(books, subject, RefundState.RETURNED)
    return evolve(books, failures=tuple(sorted((failures | {subject: failure}).items())))


def lapse(books: Books, charge_id: str) -> Books:
    charge = books.charge(charge_id)
    if charge.status is not ChargeStatus.AUTHORIZED or charge_id in dict(books.capturing):
        raise Impossible(f"The {charge}.")
    return _put(books, _now(charge, ChargeStatus.CANCELED, failure_reason="authorization_expired"))


def refund_directly(books: Books, charge_id: str, amount: int) -> Books:
    """Somebody refunds in the provider's dashboard."""
    if not 0 < amount <= books.refundable(charge_id):
        raise Impossible(f"{books.refundable(charge_id)} minor units can be refunded.")
    return _refund(books, charge_id, amount, None, Verdict.APPROVE)[0]


def move_refund(books: Books, provider_refund_id: str, status: RefundState) -> Books:
    refund = _find(books.refunds, provider_refund_id)
    needed = RefundState.SUCCEEDED if status is RefundState.RETURNED else RefundState.PENDING
    if refund.status is not needed or status is RefundState.PENDING:
        raise Impossible(f"The {refund}.")
    reason = "rejected" if status is RefundState.FAILED else None
    # After every refund made so far, and before the next.
    sequence = 2 * len(books.refunds) - 1 if status is RefundState.RETURNED else refund.sequence
    return _put(books, evolve(refund, status=status, failure_reason=reason, sequence=sequence))


def open_dispute(books: Books, charge_id: str, amount: int, *, inquiry: bool = False) -> Books:
    charge = books.charge(charge_id)
    if not charge.is_captured:
        raise Impossible(f"The {charge}.")
    dispute_id = _next_id("dp", books, books.disputes)
    status = DisputeState.INQUIRY
    books = _put(
        books,
        DisputeSeen(books.payment_id, charge_id, dispute_id, status, amount, charge.currency),
    )
    return books if inquiry else move_dispute(books, dispute_id, DisputeState.OPEN)


def move_dispute(books: Books, dispute_id: str, status: DisputeState) -> Books:
    dispute = _find(books.disputes, dispute_id)
    if status not in DISPUTE_MOVES.get(dispute.status, ()):
        raise Impossible(f"The {dispute}.")
    fee = Money(DISPUTE_FEE, dispute.currency) if status is DisputeState.OPEN else dispute.fee
    return _put(books, evolve(dispute, status=status, fee=fee))


def raise_dispute_fee(books: Books, dispute_id: str) -> Books:
    """As for answering a dispute, which some providers charge for."""
    dispute = _find(books.disputes, dispute_id)
    if dispute.status is not DisputeState.OPEN or dispute.fee is None:
        raise Impossible(f"The {dispute}.")
    fee = Money(dispute.fee.amount + DISPUTE_FEE, dispute.currency)
    return _put(books, evolve(dispute, fee=fee))


def win_dispute_and_fee(books: Books, dispute_id: str) -> Books:
    books = move_dispute(books, dispute_id, DisputeState.WON)
    dispute = _find(books.disputes, dispute_id)
    return _put(books, evolve(dispute, fee=Money(0, dispute.currency)))


def forget(books: Books, key: str) -> Books:
    return evolve(books, replies=tuple(stored for stored in books.replies if stored[0] != key))


# Mistakes. We assume that a provider makes none, but one must still be noticed and booked.


def repeat_charge(books: Books, charge_id: str) -> Books:
    charge = books.charge(charge_id)
    if not charge.is_captured:
        raise Impossible(f"The {charge}.")
    again = _next_id("ch", books, books.charges)
    return _put(books, evolve(charge, charge_id=again, amount_refunded=0))


def repeat_refund(books: Books, provider_refund_id: str) -> Books:
    refund = _find(books.refunds, provider_refund_id)
    if refund.status is not RefundState.SUCCEEDED:
        raise Impossible(f"The {refund}.")
    again = _next_id("re", books, books.refunds)
    return _put(books, evolve(refund, provider_refund_id=again, sequence=2 * len(books.refunds)))


def pay_failed_refund(books: Books, provider_refund_id: str) -> Books:
    refund = _find(books.refunds, provider_refund_id)
    if refund.status is not RefundState.FAILED:
        raise Impossible(f"The {refund}.")
    return _put(books, evolve(refund, status=RefundState.SUCCEEDED, failure_reason=None))


def _next_id(prefix: str, books: Books, existing: tuple[Observation, ...]) -> str:
    return f"{prefix}_{books.payment_id.removeprefix('pay_')}_{len(existing) + 1}{books.label}"


def _find(objects: tuple[Seen, ...], subject: str | None) -> Seen:
    for seen in objects:
        if seen.subject == subject:
            return seen
    raise Impossible(f"There is no {subject}.")


def _refunded(books: Books, charge_id: str, *statuses: RefundState) -> int:
    return sum(r.amount for r in books.refunds if r.charge_id == charge_id and r.status in statuses)


def _put(books: Books, seen: ChargeSeen | RefundSeen | DisputeSeen) -> Books:
    if isinstance(seen, ChargeSeen):
        return evolve(books, charges=_with(books.charges, seen))
    if isinstance(seen, DisputeSeen):
        return evolve(books, disputes=_with(books.disputes, seen))
    books = evolve(books, refunds=_with(books.refunds, seen))
    refunded = _refunded(books, seen.charge_id, RefundState.SUCCEEDED)
    return _put(books, evolve(books.charge(seen.charge_id), amount_refunded=refunded))


def _with(objects: tuple[Seen, ...], seen: Seen) -> tuple[Seen, ...]:
    by_subject = {other.subject: other for other in objects}
    by_subject[seen.subject] = seen
    return tuple(by_subject.values())
