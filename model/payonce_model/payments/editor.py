"""One payment, as a decision changes it. Whatever follows from that is written on the Draft.

A payment differs from other records in having parts, its refunds and disputes, and much that a
merchant never sees. So it is edited in place, and gets a new version only for what shows.
"""

from dataclasses import dataclass
from typing import Any, TypeVar

from payonce_model.core.cases import SELF, Case, CaseKind, Resolution
from payonce_model.core.draft import Draft, Event
from payonce_model.core.ledger import Movement
from payonce_model.core.money import Money
from payonce_model.core.records import AuditType, derived_id, evolve
from payonce_model.core.time import Instant
from payonce_model.lifecycles import DISPUTE, PAYMENT, REFUND
from payonce_model.lifecycles.charge_attempt import CHARGE_ATTEMPT, ENDED
from payonce_model.payments.records import CaseRef, ChargeAttempt, Dispute, Payment, Refund

Child = TypeVar("Child", bound=Refund | Dispute)

# A payment's last attempt ends with it, if not before.
_ATTEMPT_TRIGGERS = {"capture": "capture", "fail": "end", "cancel": "end"}
_ENDED_ALREADY = {("fail", ENDED), ("cancel", ENDED)}


@dataclass(frozen=True)
class _RefundFacts:
    may_move_money: bool


class PaymentEditor:
    def __init__(self, draft: Draft, payment: Payment, one_event: str | None = None) -> None:
        """With `one_event`, each object is announced once, at the end, under that name."""
        assert draft.payment_id is None, "a commit changes one payment, once"
        draft.payment_id = payment.id
        self.draft = draft
        self._one_event = one_event
        self.now = draft.now
        self.policy = draft.policy.at(payment.account.name)
        self.payment = self._announced = payment
        # While an observation is being applied: when the provider says that its money moved.
        self.occurred_at: Instant | None = None

    def update(self, **fields: Any) -> None:
        assert "state" not in fields, "only a lifecycle changes a state"
        self.payment = evolve(self.payment, **fields)

    def update_attempt(self, **fields: Any) -> None:
        assert "state" not in fields, "only a lifecycle changes a state"
        self._replace_attempt(**fields)

    def _replace_attempt(self, **fields: Any) -> None:
        *earlier, last = self.payment.attempts
        self.update(attempts=(*earlier, evolve(last, **fields)))

    def end_attempt(self, reason: str) -> None:
        """The payment goes on. The guard sees the operations, which are then dropped."""
        state = CHARGE_ATTEMPT.fire("end", self.payment.attempts[-1].state, self.payment)
        self._replace_attempt(state=state, failure_reason=reason)
        self.update(operations=())

    def add_attempt(self, account: str) -> None:
        assert self.payment.is_between_attempts
        self.policy = self.policy.at(account)
        self.update(attempts=(*self.payment.attempts, ChargeAttempt(self.policy.account)))

    def fire(self, trigger: str, reason: str, **fields: Any) -> None:
        """Change `fields` and take the edge that `trigger` names, if its guard then holds."""
        before = self.payment.state
        candidate = evolve(self.payment, **fields) if fields else self.payment
        after = PAYMENT.fire(trigger, before, candidate)
        self.payment = candidate
        attempt = candidate.attempts[-1]
        if trigger in _ATTEMPT_TRIGGERS and (trigger, attempt.state) not in _ENDED_ALREADY:
            self._replace_attempt(
                state=CHARGE_ATTEMPT.fire(_ATTEMPT_TRIGGERS[trigger], attempt.state, candidate)
            )
        self.note(AuditType.TRANSITION, reason, from_state=before, to_state=after)
        self.announce(after, state=after)

    def announce(self, what: str, **fields: Any) -> None:
        if self._one_event:
            self.payment = evolve(self.payment, **fields)
            return
        if (had := self._announced.method) and had != self.payment.method:
            self.update(
                earlier_methods=(*self.payment.earlier_methods, (self.payment.version, had))
            )
        version = self.draft.version_after(self.payment.version)
        self.payment = evolve(self.payment, version=version, updated_at=self.now, **fields)
        self._announced = self.payment
        self.draft.events.append(Event(f"payment.{what}", self.payment, self.payment.id))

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
        return self.revise(evolve(child, state=after, **fields), after)

    def revise(self, child: Child, what: str = "updated") -> Child:
        if self._one_event:
            self.keep(child)
            return child
        child = evolve(child, version=self.draft.version_after(child.version), updated_at=self.now)
        self.keep(child)
        self.draft.events.append(Event(f"{child.noun}.{what}", child, self.payment.id))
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
        self.draft.note(self.payment, type, reason, object_id, from_state, to_state)

    def post(
        self, movement: Movement, money: Money, cause_id: str, account: str | None = None
    ) -> None:
        about = cause_id, account or self.payment.account.name, self.payment.id, self.occurred_at
        self.draft.post(movement, money, *about)

    def open_case(
        self,
        kind: CaseKind,
        subject: str,
        summary: str,
        amount: int | None = None,
        failed_at: Instant | None = None,
    ) -> None:
        payment = self.payment
        if payment.case(kind, subject):
            return
        case_id = derived_id("case", payment.id, kind, subject, payment.cases_opened)
        case = CaseRef(case_id, kind, subject, amount=amount, failed_at=failed_at)
        self.update(cases=(*payment.cases, case), cases_opened=payment.cases_opened + 1)
        self.draft.cases.append(Case(case_id, kind, subject, summary, payment.id))
        self.note(AuditType.CASE_OPENED, f"{kind}: {summary}", case_id)

    def close_case(self, kind: CaseKind, subject: str, note: str) -> None:
        """The cause has gone, so nobody need look, and the same cause may open a new case."""
        if case := self.payment.case(kind, subject):
            self.update(cases=tuple(c for c in self.payment.cases if c is not case))
            if not case.resolved:
                self.record(Resolution(case.case_id, SELF, note, is_automatic=True))

    def record(self, resolution: Resolution) -> None:
        self.draft.resolutions.append(resolution)
        self.note(AuditType.CASE_RESOLVED, resolution.for_trail, resolution.case_id)

    def finish(self) -> Payment:
        if what := self._one_event:
            self._one_event = None
            for child in self.payment.refunds + self.payment.disputes:
                self.revise(child, what)
            self.announce(what)
        if self.payment is not self._announced and _shown(self.payment) != _shown(self._announced):
            self.announce("updated")
        self.draft.put(self.payment)
        return self.payment


def _with(children: tuple[Child, ...], child: Child) -> tuple[Child, ...]:
    if all(other.id != child.id for other in children):
        return (*children, child)
    return tuple(child if other.id == child.id else other for other in children)


def _shown(payment: Payment) -> tuple[object, ...]:
    """What a merchant sees of a payment that can change while its state does not."""
    return (
        [(each.state, each.charge_id) for each in payment.attempts],
        payment.settlement_id,
        payment.failure_reason,
        payment.next_action,
        payment.pending_action,
        payment.fee,
        payment.method,
        payment.amount_refunded,
        payment.amount_refundable,
        payment.amount_owed,
        payment.debt,
        payment.amount_cleared,
        payment.amount_paid_elsewhere,
        payment.amount_disputed,
        payment.amount_charged_back,
        [(refund.id, refund.state) for refund in payment.refunds[-1:]],
    )
