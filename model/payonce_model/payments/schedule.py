"""What a payment is waiting for, and when it stops waiting.

The request handler and the recovery worker both take their next step from here.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from payonce_model.core.cases import CaseKind
from payonce_model.core.draft import Work
from payonce_model.core.time import DAY, Instant
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.provider_call import Phase
from payonce_model.lifecycles.refund import RefundState
from payonce_model.payments.records import Payment


class Action(Enum):
    EXPIRE_ATTEMPT = auto()
    ESCALATE_OPERATION = auto()
    FENCE = auto()
    MOVE_ON = auto()
    ESCALATE_OVERDUE = auto()
    ESCALATE_UNVERIFIED = auto()
    LOOK_UP = auto()
    SEND = auto()
    RELEASE = auto()


@dataclass(frozen=True)
class DueAction:
    action: Action
    subject: str


_WORK = {
    Action.FENCE: Work.DEADLINES,
    Action.ESCALATE_OVERDUE: Work.DEADLINES,
    Action.EXPIRE_ATTEMPT: Work.CALLS,
    Action.ESCALATE_OPERATION: Work.CALLS,
    Action.MOVE_ON: Work.CALLS,
    Action.SEND: Work.CALLS,
    Action.RELEASE: Work.CALLS,
}
# No look-up or attempt's deadline is ever this far off, unless a fast clock set it.
FURTHEST = DAY


def agenda(payment: Payment) -> Iterator[tuple[Instant | None, Action, str]]:
    """In order of urgency. Deadlines come first, and we ask before we send again."""
    for operation in payment.operations:
        if operation.phase is Phase.SENT:
            yield operation.due_at, Action.EXPIRE_ATTEMPT, operation.key
        elif operation.phase is Phase.PARKED:
            yield operation.due_at, Action.ESCALATE_OPERATION, operation.key
    if payment.fence_at is not None:
        action = Action.MOVE_ON if payment.is_between_attempts else Action.FENCE
        yield payment.fence_at, action, payment.id
    for child in payment.refunds + payment.disputes:
        yield child.overdue_at, Action.ESCALATE_OVERDUE, child.id
    for each in payment.unverified:
        yield each.overdue_at, Action.ESCALATE_UNVERIFIED, each.seen.subject
    yield payment.look_up_at, Action.LOOK_UP, payment.id
    for operation in payment.operations:
        if operation.phase is Phase.WAITING:
            yield operation.due_at, Action.SEND, operation.key
    for release in payment.releases:
        yield release.due_at, Action.RELEASE, release.charge_id


def next_step(
    payment: Payment, now: Instant, paused: frozenset[Work] = frozenset()
) -> DueAction | None:
    for when, action, subject in agenda(payment):
        if when is None or (paused and _WORK.get(action) in paused):
            continue
        is_misdated = when > now + FURTHEST and action in (Action.LOOK_UP, Action.EXPIRE_ATTEMPT)
        if when <= now or is_misdated:
            return DueAction(action, subject)
    return None


def due_at(payment: Payment) -> Instant | None:
    return min((when for when, _, _ in agenda(payment) if when is not None), default=None)


def needs_polling(payment: Payment) -> bool:
    """Whether the provider knows, or will know, something that we have yet to learn."""
    return (
        (payment.is_open and payment.provider_charge_id is not None)
        or bool(payment.unverified)
        or payment.fee_wanted_until_at is not None
        or any(c.kind is CaseKind.UNKNOWN_STATUS and not c.resolved for c in payment.cases)
        or any(op.unknown or op.phase is Phase.PARKED for op in payment.operations)
        or any(r.state is RefundState.PENDING and r.provider_refund_id for r in payment.refunds)
        or any(d.state in (DisputeState.INQUIRY, DisputeState.OPEN) for d in payment.disputes)
        or any(held.received != held.returned and not held.account for held in payment.suspense)
    )


def awaits_answer(payment: Payment, subject: str) -> bool:
    """Whether a client who asked about `subject` should wait. Nobody waits on an unknown."""
    operations = [op for op in payment.operations if op.subject == subject]
    return any(not op.unknown and op.phase is not Phase.PARKED for op in operations)
