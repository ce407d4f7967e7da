"""The model and the reference provider, over numbered values. Both are pure, so each question is
put to them once."""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from payonce_model.core.calls import Answer, Call, ChargeStatus, Done, Request, Send
from payonce_model.core.cases import Resolution
from payonce_model.core.draft import Change
from payonce_model.core.policy import Traits
from payonce_model.core.records import AuditType
from payonce_model.core.refusals import Refusal
from payonce_model.core.time import Duration
from payonce_model.payments.inputs import Answered, Input, Notified
from payonce_model.payments.records import Payment, PaymentParams
from payonce_model.payments.schedule import due_at
from payonce_spec import deciding, provider
from payonce_spec.explore.abstraction import NOW, Numbered, Numbering, rebased, small_policy
from payonce_spec.explore.oracle import Breach, Oracle
from payonce_spec.explore.scenarios import AMOUNT, PAYMENT_ID, Happening, Scenario
from payonce_spec.invariants.books import Posting
from payonce_spec.provider import Books, Impossible, Verdict


@dataclass(frozen=True, slots=True)
class Record:
    payment: Payment
    balances: tuple[Posting, ...]


class Decision(NamedTuple):
    record: Numbered[Record]
    call: Numbered[Call] | None
    remarks: tuple[str, ...] = ()
    breach: Breach | None = None


class Effect(NamedTuple):
    books: Numbered[Books]
    webhooks: frozenset[Numbered[Notified]]


class Merchant:
    def __init__(self, traits: Traits, oracle: Oracle, number: Numbering) -> None:
        self._policy = small_policy(traits)
        self._oracle = oracle
        self._number = number
        self.decide = cache(self._decide)
        self.later = cache(self._later)
        self.due_at = cache(self._due_at)
        self.keys = cache(self._keys)
        self.resolutions = cache(self._resolutions)

    def open(self, scenario: Scenario) -> Decision:
        params = PaymentParams(AMOUNT, "USD", "cus_1", capture=scenario.capture)
        change = deciding.open_payment(PAYMENT_ID, params, NOW, self._policy)
        return self._commit(None, (), change)

    def _decide(self, record: Numbered[Record], input: Numbered[Input]) -> Decision | None:
        payment = record.value.payment
        try:
            change = deciding.decide(payment, input.value, NOW, self._policy)
        except Refusal:
            return None
        except Exception as error:
            # In production this record could never be advanced again by this input.
            statement = f"The model decides or refuses, but it raised {error!r}."
            return Decision(record, None, breach=Breach("model_never_raises", statement))
        return self._commit(payment, record.value.balances, change)

    def _commit(
        self, before: Payment | None, balances: tuple[Posting, ...], change: Change[Payment]
    ) -> Decision:
        balances, breach = self._oracle.judge_change(before, balances, change)
        remarks = (
            *(
                f"{entry.object_id} is now {entry.to_state}"
                for entry in change.audit
                if entry.type is AuditType.TRANSITION
            ),
            *(f"a case opens: {case.kind}" for case in change.cases),
        )
        record = self._number(Record(rebased(change.result), balances))
        call: Numbered[Call] | None = self._number(change.call) if change.call else None
        return Decision(record, call, remarks, breach)

    def _later(self, record: Numbered[Record], elapsed: Duration) -> Numbered[Record]:
        return self._number(replace(record.value, payment=rebased(record.value.payment, elapsed)))

    def _due_at(self, record: Numbered[Record]) -> int | None:
        return due_at(record.value.payment)

    def _keys(self, record: Numbered[Record]) -> tuple[str, ...]:
        return tuple(operation.key for operation in record.value.payment.operations)

    def _resolutions(self, record: Numbered[Record]) -> list[Numbered[Input]]:
        cases = (case for case in record.value.payment.cases if not case.resolved)
        return [self._number(Resolution(c.case_id, "finance", c.kind)) for c in cases]


class Provider:
    def __init__(self, traits: Traits, scenario: Scenario, number: Numbering) -> None:
        self._traits = traits
        self._verdicts = scenario.verdicts
        self._number = number
        self.serve = cache(self._serve)
        self.answered = cache(self._answered)
        self.undergo = cache(self._undergo)
        self.keep_keys = cache(self._keep_keys)

    def _serve(
        self, books: Numbered[Books], call: Numbered[Call], verdicts: tuple[Verdict, ...] = ()
    ) -> list[tuple[Effect, Numbered[Answered]]]:
        """Each thing that the call can do on arrival, with its true answer."""
        if isinstance(call.value, Send):
            outcomes = self._receive(books.value, call.value.request, verdicts or self._verdicts)
        else:
            outcomes = [(books.value, Done(books.value.listing))]
        return [
            (self._effect(books.value, after), self._answered(call, answer))
            for after, answer in outcomes
        ]

    def _receive(
        self, books: Books, request: Request, verdicts: tuple[Verdict, ...]
    ) -> list[tuple[Books, Done]]:
        outcomes = (provider.receive(books, request, v, self._traits) for v in verdicts)
        return [(after, Done((seen,))) for after, seen in dict.fromkeys(outcomes)]

    def _answered(self, call: Numbered[Call], answer: Answer) -> Numbered[Answered]:
        return self._number(Answered(call.value, answer))

    def _undergo(self, books: Numbered[Books], happening: Numbered[Happening]) -> list[Effect]:
        effects = []
        for seen in books.value.listing:
            if isinstance(seen, happening.value.kind):
                try:
                    after = happening.value.change(books.value, seen.subject, self._traits)
                except Impossible:
                    continue
                effects.append(self._effect(books.value, after))
        return effects

    def _keep_keys(self, books: Numbered[Books], keys: tuple[str, ...]) -> Numbered[Books]:
        replies = tuple((key, reply) for key, reply in books.value.replies if key in keys)
        return self._number(replace(books.value, replies=replies))

    def _effect(self, before: Books, after: Books) -> Effect:
        news = list(provider.news(before, after))
        if any(seen.status == "succeeded" for seen in news):
            in_full = (c for c in after.charges if 0 < c.amount_refunded == c.amount_captured)
            news += [replace(charge, status=ChargeStatus.REFUNDED) for charge in in_full]
        return Effect(self._number(after), frozenset(self._number(Notified(seen)) for seen in news))
