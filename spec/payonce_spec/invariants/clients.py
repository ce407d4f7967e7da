"""What clients and the provider were told."""

from dataclasses import dataclass, replace
from typing import TypeAlias

from payonce_spec.invariants.checking import invariant
from payonce_spec.invariants.records import Ours, total

# The codes with which a request may be answered. None stands for acceptance.
Codes: TypeAlias = frozenset[str | None]
ACCEPTED: Codes = frozenset({None})


@dataclass(frozen=True, slots=True)
class Told:
    """One response."""

    status: int
    code: str | None = None
    object_id: str | None = None
    state: str | None = None
    body: bytes = b""
    replayed: bool = False


@dataclass(frozen=True, slots=True)
class Exchange:
    request_body: str
    told: Told
    # Any counter that puts sendings and answers in order.
    sent_at: int
    answered_at: int


@dataclass(frozen=True, slots=True)
class KeyHistory:
    """All that came of one idempotency key on one path."""

    exchanges: tuple[Exchange, ...]
    objects_made: frozenset[str]


@dataclass(frozen=True, slots=True)
class Retry:
    """A request repeated after the faults have stopped."""

    told: Told


@dataclass(frozen=True, slots=True)
class Ruling:
    """A command's response, and every form that its payment had while the command ran."""

    command: str
    amount: int | None
    told: Told
    payment_meanwhile: tuple[Ours, ...]


@dataclass(frozen=True, slots=True)
class Clash:
    """A new payment was refused for its reference."""

    reference: str
    holder_meanwhile: tuple[Ours, ...]
    holder_has_same_key: bool


@dataclass(frozen=True, slots=True)
class Delivery:
    """All that came of one webhook event."""

    responses: tuple[Told, ...]  # `code` holds the outcome
    times_in_trail: int
    is_forged: bool = False
    # It names the payment's own charge, with another amount or currency.
    has_wrong_amount: bool = False
    # It says that a charge took money for a payment, and the provider lists no such charge.
    names_unlisted_charge: bool = False
    opened_case: bool = False
    # It names no payment, so it may have been kept until its charge was known.
    may_be_kept: bool = False


@invariant(Told, when=lambda told: True)
def no_server_error(told: Told) -> bool:
    """No request gets a 5xx, but for a 503 while the database is away."""
    return told.status < 500 or told.code == "unavailable"


@invariant(KeyHistory, when=lambda history: len(history.exchanges) > 1 and history.objects_made)
def one_object_per_key(history: KeyHistory) -> bool:
    """A key makes at most one payment or refund, and only for the body that it came with."""
    accepted = {e.request_body for e in history.exchanges if e.told.status < 300}
    return len(history.objects_made) == 1 and len(accepted) <= 1


@invariant(KeyHistory, when=lambda history: any(e.told.replayed for e in history.exchanges))
def replays_agree(history: KeyHistory) -> bool:
    """Once a request has succeeded, each repeat of it gets the same status and bytes."""
    return all(
        later.told == replace(first.told, replayed=True)
        if later.request_body == first.request_body
        else later.told.code == "idempotency_key_reused"
        for first in history.exchanges
        for later in history.exchanges
        if first.told.status < 300 and not first.told.replayed
        if later.sent_at > first.answered_at and later.told.status != 503
    )


@invariant(Retry, when=lambda retry: True)
def no_key_is_stuck(retry: Retry) -> bool:
    """Once the faults stop, no key is still in progress."""
    return retry.told.code not in ("request_in_progress", "unavailable")


def answers_allowed(command: str, amount: int | None, ours: Ours) -> Codes:
    """As far as the payment alone says. `predictions.py` also knows its history."""
    return frozenset(_answers_allowed(command, amount, ours))


def _answers_allowed(command: str, amount: int | None, ours: Ours) -> set[str | None]:
    if command == "cancel":
        return {"illegal_transition" if ours.is_paid or ours.is_ended else None}
    if command == "capture":
        if ours.state != "authorized" or ours.pending_action:
            return {"illegal_transition"}
        return {"capture_exceeds_authorization" if (amount or 0) > ours.amount else None}
    if command == "refund":
        if not ours.is_paid or (amount is None and ours.state == "refunded"):
            return {"illegal_transition"}
        if total(ours.disputes, "open"):
            return {"payment_disputed"}
        fits = 0 < (amount or ours.amount_refundable) <= ours.amount_refundable
        return {None if fits else "refund_exceeds_payment"}
    if command == "confirm":
        if ours.pending_action == "cancel":
            return {"illegal_transition"}
        # Otherwise it turns on whether the customer is expected back, which is not shown.
        return {None} if ours.state == "requires_action" else {None, "illegal_transition"}
    if command == "reissue":
        refusals: set[str | None] = {"illegal_transition", "payment_disputed"}
        return refusals | {"refund_exceeds_payment"} | ({None} if ours.amount_owed else set())
    return {None}


@invariant(Ruling, when=lambda ruling: ruling.told.status >= 400)
def refusals_are_justified(ruling: Ruling) -> bool:
    """A command is refused only for a reason that was true of its payment while it ran."""
    return _is_allowed(ruling)


@invariant(Ruling, when=lambda ruling: ruling.told.status < 400)
def acceptances_are_justified(ruling: Ruling) -> bool:
    """A command is accepted only if its payment allowed it at some instant while it ran."""
    return _is_allowed(ruling)


def _is_allowed(ruling: Ruling) -> bool:
    return any(
        ruling.told.code in _answers_allowed(ruling.command, ruling.amount, ours)
        for ours in ruling.payment_meanwhile
    )


@invariant(Clash, when=lambda clash: True)
def clashes_are_real(clash: Clash) -> bool:
    """`reference_in_use` names another request's payment, which held the reference at the time."""
    return not clash.holder_has_same_key and any(
        ours.reference == clash.reference and not ours.is_ended for ours in clash.holder_meanwhile
    )


@invariant(Delivery, when=lambda d: not d.is_forged and len(d.responses) > 0)
def event_has_effect_once(delivery: Delivery) -> bool:
    """However often an event is delivered, it is acted on once: never twice, and never lost."""
    outcomes = [told.code for told in delivery.responses if told.status == 200]
    without_effect = ("duplicate", "unknown_payment") if delivery.may_be_kept else ("duplicate",)
    firsts = [outcome for outcome in outcomes if outcome not in without_effect]
    expected = (1,) if (firsts if delivery.may_be_kept else outcomes) else (0, 1)
    return len(firsts) <= 1 and delivery.times_in_trail in expected


@invariant(Delivery, when=lambda delivery: delivery.is_forged and delivery.responses)
def forged_event_has_no_effect(delivery: Delivery) -> bool:
    """A webhook with a wrong, old or missing signature is refused and leaves no trace."""
    return delivery.times_in_trail == 0 and all(told.status == 401 for told in delivery.responses)


@invariant(Delivery, when=lambda delivery: delivery.has_wrong_amount and delivery.responses)
def wrong_amount_is_noticed(delivery: Delivery) -> bool:
    """A well-signed event about our charge, with another amount or currency, is told so."""
    answers = ("amount_mismatch", "conflict", "duplicate", "unavailable")
    return all(told.code in answers for told in delivery.responses)


@invariant(Delivery, when=lambda d: d.names_unlisted_charge and d.times_in_trail)
def unexplained_charge_is_a_case(delivery: Delivery) -> bool:
    """A well-signed event that tells of money under a charge that is not ours opens a case."""
    return delivery.opened_case
