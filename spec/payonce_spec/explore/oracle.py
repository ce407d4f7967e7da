"""Puts what the search sees to the spec's invariants, and remembers what was reached."""

from collections.abc import Iterable
from dataclasses import dataclass

from payonce_model.core.draft import Change
from payonce_model.core.policy import Traits
from payonce_model.core.records import AuditType
from payonce_model.payments.records import Payment
from payonce_spec.describing import describe_books, describe_ledger, describe_payment
from payonce_spec.invariants import broken_by
from payonce_spec.invariants.books import Posting, balances_posted
from payonce_spec.invariants.money import Standing
from payonce_spec.invariants.progress import Alarms, Rest, Step
from payonce_spec.provider import Books

# Balances are carried as postings from here. They sum to zero, so it never holds anything.
_BROUGHT_FORWARD = "brought_forward"


@dataclass(frozen=True, slots=True)
class Breach:
    name: str
    statement: str


class Oracle:
    def __init__(self, traits: Traits) -> None:
        self.premises: set[str] = set()
        self.edges: set[tuple[str, str, str]] = set()
        self._traits = traits

    def judge_change(
        self, before: Payment | None, balances: tuple[Posting, ...], change: Change[Payment]
    ) -> tuple[tuple[Posting, ...], Breach | None]:
        """The balances after the change, and the first invariant that it breaks."""
        posted = (Posting(p.source, p.destination, p.amount, p.currency) for p in change.postings)
        ledger = describe_ledger(change.result, (*balances, *posted))
        lifecycles = {part.id: lifecycle for lifecycle, part in ledger.ours.objects}
        self.edges.update(
            (lifecycles[entry.object_id], str(entry.from_state), str(entry.to_state))
            for entry in change.audit
            if entry.type is AuditType.TRANSITION
        )
        steps = [Step(describe_payment(before), ledger.ours)] if before else []
        alarms = Alarms(frozenset(case.kind for case in change.cases), was_lied_to=False)
        if change.postings:
            balances = tuple(
                Posting(_BROUGHT_FORWARD, account, amount, currency)
                for (account, currency), amount in sorted(balances_posted(ledger).items())
            )
        return balances, self._first_breach((*steps, ledger.ours, ledger, alarms))

    def judge_standing(self, payment: Payment, books: Books) -> Breach | None:
        standing = Standing(describe_payment(payment), describe_books(books, self._traits))
        return self._first_breach([standing])

    def judge_rest(self, payment: Payment) -> Breach | None:
        cases = frozenset(case.subject for case in payment.cases if not case.resolved)
        return self._first_breach([Rest(describe_payment(payment), cases)])

    def _first_breach(self, subjects: Iterable[object]) -> Breach | None:
        for subject in subjects:
            for invariant in broken_by(subject, self.premises):
                return Breach(invariant.name, invariant.statement)
        return None
