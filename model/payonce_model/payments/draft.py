"""A Change being put together. It lives for one decision, so deciding stays pure."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

from payonce_model.effects import AuditEntry, AuditType, Case, CaseKind, Resolution
from payonce_model.evolving import evolve
from payonce_model.identifiers import derived_id
from payonce_model.instants import Instant
from payonce_model.ledger import ROUTES, Movement, Posting
from payonce_model.lifecycles import DISPUTE, PAYMENT, REFUND
from payonce_model.money import Money
from payonce_model.payments.calls import Call
from payonce_model.payments.change import Change, Event, Outcome
from payonce_model.payments.observations import Report
from payonce_model.payments.policy import Policy
from payonce_model.payments.records import Concern, Dispute, Payment, Refund
from payonce_model.risk import Customer

Child = TypeVar("Child", bound=Refund | Dispute)

SELF = "payonce"


@dataclass(frozen=True, slots=True)
class _RefundFacts:
    may_move_money: bool


class Draft:
    def __init__(self, payment: Payment, now: Instant, policy: Policy) -> None:
        self.payment = payment
        self.now = now
        self.policy = policy
        self.customer: Customer | None = None
        self.call: Call | None = None
        self.outcomes: dict[Report, Outcome] = {}
        self.events: list[Event] = []
        self._loaded = payment
        self._announced = payment
        self._audit: list[AuditEntry] = []
        self._postings: list[Posting] = []
        self._cases: list[Case] = []
        self._resolutions: list[Resolution] = []

    def update(self, **fields: Any) -> None:
        assert "state" not in fields, "only a lifecycle changes a state"
        self.payment = evolve(self.payment, **fields)

    def fire(self, trigger: str, reason: str, **fields: Any) -> None:
        """Change `fields` and take the edge that `trigger` names, if its guard then holds."""
        before = self.payment.state
        candidate = evolve(self.payment, **fields) if fields else self.payment
        after = PAYMENT.fire(trigger, before, candidate)
        self.payment = candidate
        self.note(AuditType.TRANSITION, reason, from_state=before, to_state=after)
        self.announce(after, state=after)

    def announce(self, what: str, **fields: Any) -> None:
        version = self.payment.version + 1
        self.payment = evolve(self.payment, version=version, updated_at=self.now, **fields)
        self._announced = self.payment
        self.events.append(Event(f"payment.{what}", self.payment))

    def add(self, child: Child, reason: str) -> Child:
        self.note(AuditType.CREATED, reason, child.id, to_state=child.state)
        return self.revise(child, "created")

    def advance(self, child: Child, trigger: str, reason: str, **fields: Any) -> Child:
        """`fire`, for a refund or a dispute."""
        after: Any
        if isinstance(child, Refund):
            operation = self.payment.operation_by_key(child.id)
            facts = _RefundFacts(bool(operation and operation.may_take_effect))
            after = REFUND.fire(trigger, child.state, facts)
        else:
            after = DISPUTE.fire(trigger, child.state, child)
        self.note(AuditType.TRANSITION, reason, child.id, child.state, after)
        return self.revise(replace(child, state=after, **fields), after)

    def revise(self, child: Child, what: str = "updated") -> Child:
        child = replace(child, version=child.version + 1, updated_at=self.now)
        self.keep(child)
        self.events.append(Event(f"{type(child).__name__.lower()}.{what}", child))
        return child

    def keep(self, child: Refund | Dispute) -> None:
        """Store a refund or dispute without telling the merchant."""
        if isinstance(child, Refund):
            self.update(refunds=_with(self.payment.refunds, child))
        else:
            self.update(disputes=_with(self.payment.disputes, child))

    def note(
        self,
        type: AuditType,
        reason: str,
        object_id: str | None = None,
        from_state: str | None = None,
        to_state: str | None = None,
    ) -> None:
        entry = AuditEntry(type, object_id or self.payment.id, reason, from_state, to_state)
        self._audit.append(entry)

    def post(self, movement: Movement, money: Money, cause_id: str) -> None:
        if money.amount:
            source, destination = ROUTES[movement]
            self._postings.append(
                Posting(movement, source, destination, money.amount, money.currency, cause_id)
            )

    def open_case(
        self, kind: CaseKind, subject: str, summary: str, amount: int | None = None
    ) -> None:
        payment = self.payment
        if payment.concern(kind, subject):
            return
        case_id = derived_id("case", payment.id, payment.revision, kind, subject)
        self.update(concerns=(*payment.concerns, Concern(case_id, kind, subject, amount=amount)))
        self._cases.append(Case(case_id, kind, subject, summary))
        self.note(AuditType.CASE_OPENED, f"{kind}: {summary}", case_id)

    def close_case(self, kind: CaseKind, subject: str, note: str) -> None:
        """The cause has gone, so nobody need look, and the same cause may open a new case."""
        if concern := self.payment.concern(kind, subject):
            self.update(concerns=tuple(c for c in self.payment.concerns if c is not concern))
            if not concern.resolved:
                self.record(Resolution(concern.case_id, SELF, note))

    def record(self, resolution: Resolution) -> None:
        self._resolutions.append(resolution)
        self.note(
            AuditType.CASE_RESOLVED, f"{resolution.name}: {resolution.note}", resolution.case_id
        )

    def finish(self) -> Change:
        if self.payment is not self._announced and _shown(self.payment) != _shown(self._announced):
            self.announce("updated")
        rewrites = self.payment is not self._loaded and self.payment != self._loaded
        if rewrites:
            self.update(revision=self._loaded.revision + 1)
        return Change(
            self.payment,
            rewrites,
            self.customer,
            tuple(self._audit),
            tuple(self._postings),
            tuple(self.events),
            tuple(self._cases),
            tuple(self._resolutions),
            self.call,
            tuple(self.outcomes.items()),
        )


def _with(children: tuple[Child, ...], child: Child) -> tuple[Child, ...]:
    if all(other.id != child.id for other in children):
        return (*children, child)
    return tuple(child if other.id == child.id else other for other in children)


def _shown(payment: Payment) -> tuple[object, ...]:
    """What a merchant sees of a payment that can change while its state does not."""
    return (
        payment.provider_charge_id,
        payment.settlement_id,
        payment.failure_reason,
        payment.next_action,
        payment.pending_action,
        payment.fee,
        payment.amount_refunded,
        payment.amount_refundable,
        payment.amount_owed,
        payment.debt,
        payment.amount_paid_elsewhere,
        payment.amount_disputed,
        payment.amount_charged_back,
        [(refund.id, refund.state) for refund in payment.refunds[-1:]],
    )
