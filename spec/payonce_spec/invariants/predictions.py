"""What the API must answer and show for one payment, worked out from the manual.

A Prediction is told only that things happened: a refund of 40 came back, a dispute was lost. It
keeps its own totals, by the rules of docs/books.md. Whether those things did happen is for the
invariants that compare us with the provider. Payments that belong to an order or a renewal have
further rules, and are not covered.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from payonce_spec.invariants.clients import ACCEPTED, Codes, answers_allowed
from payonce_spec.invariants.records import Ours

ILLEGAL, EXCEEDS = "illegal_transition", "refund_exceeds_payment"


@dataclass(frozen=True, slots=True)
class Command:
    name: str
    amount: int | None = None
    # The refund to reissue, or the case to resolve.
    target: str = ""
    paid_elsewhere: bool = False


@dataclass(frozen=True, slots=True)
class Refund:
    state: str
    amount: int
    origin: str
    reissue_of: str | None
    paid_elsewhere: int = 0


@dataclass(frozen=True, slots=True)
class Dispute:
    state: str
    amount: int
    # Once it is lost: the refunds made before that, and how much it has paid in place of them.
    earlier_refunds: frozenset[str] = frozenset()
    debt_paid: int = 0


@dataclass(frozen=True, slots=True)
class OpenCase:
    kind: str
    subject: str
    # What its summary says is owed.
    amount: int = 0


@dataclass(frozen=True, slots=True)
class Prediction:
    captured: int = 0
    refunded: int = 0
    refunds: Mapping[str, Refund] = field(default_factory=dict)
    disputes: Mapping[str, Dispute] = field(default_factory=dict)
    open_cases: Mapping[str, OpenCase] = field(default_factory=dict)
    # The customer was sent to 3-D Secure, and nobody has confirmed since.
    is_expected_back: bool = False
    was_confirmed: bool = False

    # What is shown.

    def amounts(self) -> dict[str, int]:
        return {
            "amount_captured": self.captured,
            "amount_refunded": self.refunded,
            "amount_refundable": self.refundable,
            "amount_owed": self.owed,
            "amount_paid_elsewhere": self.paid_elsewhere,
            "amount_disputed": self._disputed("open"),
            "amount_charged_back": self._disputed("lost"),
        }

    @property
    def paid_elsewhere(self) -> int:
        return sum(refund.paid_elsewhere for refund in self.refunds.values())

    @property
    def owed(self) -> int:
        return max(0, min(self._unpaid, self._kept))

    @property
    def refundable(self) -> int:
        # The part of a chargeback or a reissue that pays a debt does not lower it again.
        charged_back = self._disputed("lost") - self._paid_by_chargebacks
        reissuing = max(0, self._pending("reissue") - self._unpaid)
        reserved = self._pending("api", "provider") + reissuing
        return max(0, self.captured - self.refunded - charged_back - reserved)

    def _disputed(self, state: str) -> int:
        return sum(each.amount for each in self.disputes.values() if each.state == state)

    def _pending(self, *origins: str) -> int:
        refunds = self.refunds.values()
        return sum(r.amount for r in refunds if r.state == "pending" and r.origin in origins)

    @property
    def _received(self) -> int:
        """By refunds that stayed with the customer, and by other means."""
        paid = sum(each.amount for each in self.refunds.values() if each.state == "succeeded")
        return paid + self.paid_elsewhere

    @property
    def _kept(self) -> int:
        return self.captured - self._received - self._disputed("lost")

    @property
    def _shortfall(self) -> int:
        return max(0, self.refunded - self._received)

    @property
    def _paid_by_chargebacks(self) -> int:
        paid = sum(each.debt_paid for each in self.disputes.values() if each.state == "lost")
        return min(paid, self._shortfall)

    @property
    def _unpaid(self) -> int:
        return self._shortfall - self._paid_by_chargebacks

    # What is answered.

    def answers(self, command: Command, ours: Ours) -> Codes:
        if command.name == "confirm":
            return self._confirm_answers(ours)
        if command.name == "reissue":
            return frozenset({self._reissue_answer(command)})
        if command.name == "resolve":
            return frozenset({self._resolve_answer(command)})
        return answers_allowed(command.name, command.amount, ours)

    def is_done_already(self, command: Command, ours: Ours) -> bool:
        """Such a command may be accepted without changing the payment."""
        if command.name == "confirm":
            return not self.is_expected_back
        return command.name == "sync" or command.name == ours.pending_action == "cancel"

    def amount_of(self, command: Command) -> int:
        """What a refund or a reissue sends, or what a resolution says was paid elsewhere."""
        if command.name == "refund":
            return command.amount or self.refundable
        if command.name == "reissue":
            most = self._unreplaced(command.target)
        else:
            case = self.open_cases[command.target]
            most = case.amount - self._reissued(case.subject, "pending")
        not_on_its_way = self._unpaid - self._pending("reissue", "provider")
        return min(most, not_on_its_way, self._kept - self._pending("api", "reissue", "provider"))

    def _confirm_answers(self, ours: Ours) -> Codes:
        if ours.pending_action == "cancel" or ours.is_ended:
            return frozenset({ILLEGAL})
        if self.is_expected_back:
            return ACCEPTED
        # A second confirm joins the first, for as long as the provider has not answered that.
        may_join = self.was_confirmed and ours.state == "processing"
        return frozenset({ILLEGAL, None} if may_join else {ILLEGAL})

    def _reissue_answer(self, command: Command) -> str | None:
        if self.refunds[command.target].state != "returned" or not self._unreplaced(command.target):
            return ILLEGAL
        if self._disputed("open"):
            return "payment_disputed"
        return None if self.amount_of(command) > 0 else EXCEEDS

    def _resolve_answer(self, command: Command) -> str | None:
        if (case := self.open_cases.get(command.target)) is None:
            return ILLEGAL
        if not command.paid_elsewhere:
            return None
        if case.kind != "refund_returned":
            return "invalid_request"
        return None if self.amount_of(command) > 0 else EXCEEDS

    def _reissued(self, refund_id: str, *states: str) -> int:
        refunds = self.refunds.values()
        return sum(r.amount for r in refunds if r.reissue_of == refund_id and r.state in states)

    def _unreplaced(self, refund_id: str) -> int:
        refund = self.refunds[refund_id]
        reissued = self._reissued(refund_id, "pending", "succeeded", "returned")
        return refund.amount - refund.paid_elsewhere - reissued

    # What happens.

    def after_command(self, command: Command) -> "Prediction":
        """For the effects of an accepted command that no event tells of."""
        if command.name == "confirm":
            return replace(self, is_expected_back=False, was_confirmed=True)
        if command.paid_elsewhere:
            refund_id = self.open_cases[command.target].subject
            paid = self.refunds[refund_id].paid_elsewhere + self.amount_of(command)
            return self._with(refund_id, replace(self.refunds[refund_id], paid_elsewhere=paid))
        return self

    def after_event(self, event_type: str, data: Mapping[str, Any]) -> "Prediction":
        object_id, state, amount = data["id"], data["state"], data["amount"]
        match event_type.split("."):
            case ["payment", "succeeded"]:
                return replace(self, captured=data["amount_captured"])
            case ["payment", "requires_action"]:
                return replace(self, is_expected_back=True)
            case ["refund", "created"]:
                return self._with(
                    object_id, Refund(state, amount, data["origin"], data["reissue_of"])
                )
            case ["refund", "succeeded"]:
                return self._refund_succeeded(object_id)
            case ["refund", "returned"]:
                return self._refund_returned(object_id)
            case ["refund", _]:
                return self._with(object_id, replace(self.refunds[object_id], state=state))
            case ["dispute", "lost"]:
                paid = min(amount, self._unpaid)
                return self._with(object_id, Dispute(state, amount, frozenset(self.refunds), paid))
            case ["dispute", _] if state != "lost":
                return self._with(object_id, Dispute(state, amount))
        return self

    def _refund_succeeded(self, refund_id: str) -> "Prediction":
        refund = self.refunds[refund_id]
        # A new refund is a further sum. A reissue replaces its refund, whatever happened meanwhile.
        debt = {"api": 0, "provider": self._unpaid, "reissue": self._shortfall}[refund.origin]
        refunded = min(self.captured, self.refunded + max(0, refund.amount - debt))
        return replace(self._with(refund_id, replace(refund, state="succeeded")), refunded=refunded)

    def _refund_returned(self, refund_id: str) -> "Prediction":
        """A dispute that was lost after the refund was made has paid it."""
        refund = self.refunds[refund_id]
        after, left = self._with(refund_id, replace(refund, state="returned")), refund.amount
        for dispute_id, dispute in self.disputes.items():
            if refund_id in dispute.earlier_refunds:
                part = min(left, dispute.amount - dispute.debt_paid, after._unpaid)
                after = after._with(
                    dispute_id, replace(dispute, debt_paid=dispute.debt_paid + part)
                )
                left -= part
        return after

    def _with(self, id: str, part: Refund | Dispute) -> "Prediction":
        if isinstance(part, Refund):
            return replace(self, refunds={**self.refunds, id: part})
        return replace(self, disputes={**self.disputes, id: part})
