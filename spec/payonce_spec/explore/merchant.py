"""The model, over a database of a few records. It is pure, so each question is put to it once."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from payonce_model.core.calls import Call
from payonce_model.core.cases import Resolution
from payonce_model.core.draft import Change, Draft, Key, Unloaded
from payonce_model.core.policy import Policy
from payonce_model.core.provenance import Cause
from payonce_model.core.records import AuditType
from payonce_model.core.refusals import Refusal
from payonce_model.core.time import Duration
from payonce_model.payments import decide as model
from payonce_model.payments.inputs import Answered, Notified, RequestRefund, Tick
from payonce_model.payments.records import Payment
from payonce_model.payments.risk import Customer
from payonce_model.payments.schedule import due_at
from payonce_spec.explore.abstraction import NOW, Numbered, Numbering, memoized, rebased
from payonce_spec.explore.events import For, Pay, Webhook
from payonce_spec.explore.oracle import Breach, Oracle

# No scenario comes near these. A model that passes one would keep the search from ending.
_MOST_PARTS, _MOST_ATTEMPTS = 16, 12
_GROWS = Breach("records_stay_small", "No list or count in a record grows without end.")
_DROPPED = Breach("webhooks_find_their_payment", "A webhook that names a payment is decided on.")


@dataclass(frozen=True, slots=True)
class Database:
    payments: tuple[Numbered[Payment], ...] = ()
    customers: tuple[Customer, ...] = ()
    # For the oracle, where there is a velocity rule: the age of each payment in its window.
    ages: tuple[tuple[str, Duration], ...] = ()
    # Where there is a restore: the Idempotency-Keys that are claimed or rebuilt.
    request_keys: frozenset[str] = frozenset()

    def payment(self, id: str) -> Numbered[Payment] | None:
        return next((each for each in self.payments if each.value.id == id), None)

    def load(self, family: type, id: str) -> object:
        """What the service's stores give."""
        payments = (each.value for each in self.payments)
        if family is model.ReferenceHolder:
            live = (p for p in payments if p.params.reference == id and not p.is_ended)
            return next((model.ReferenceHolder(p.id) for p in live), None)
        if family is model.ChargeOwner:
            owners = (p for p in payments if p.provider_charge_id == id)
            return next((model.ChargeOwner(p.id) for p in owners), None)
        stored = (*payments, *self.customers)
        return next((each for each in stored if type(each) is family and each.id == id), None)


class Decision(NamedTuple):
    database: Numbered[Database]
    # The provider keys that its records hold.
    keys: frozenset[str] = frozenset()
    call: Numbered[Call] | None = None
    remarks: tuple[str, ...] = ()
    breach: Breach | None = None


class Agenda(NamedTuple):
    is_waiting: bool  # for time to pass
    due: tuple[Numbered[For], ...]
    resolutions: tuple[Numbered[For], ...]


class Merchant:
    def __init__(self, policy: Policy, oracle: Oracle, number: Numbering) -> None:
        self._policy = policy
        self._oracle = oracle
        self._number = number

    @memoized
    def decide(self, database: Numbered[Database], input: Numbered[Any]) -> Decision | None:
        """None if it is rightly refused, is a replay, or is for a payment that does not exist."""
        before, asked = database.value, input.value
        if self._key_of(asked) in before.request_keys:
            return None
        if isinstance(asked, For) and not before.payment(asked.payment_id):
            return None
        try:
            change = self._run(before, asked)
        except Refusal as refusal:
            breach = self._judge(before, asked, None, refusal)
            remarks = (f"it gets {refusal.code}",)
            return Decision(database, remarks=remarks, breach=breach) if breach else None
        except Exception as error:
            # In production this record could never be advanced again by this input.
            statement = f"The model decides or refuses, but it raised {error!r}."
            return Decision(database, breach=Breach("model_never_raises", statement))
        if change.result is None:
            seen = asked.seen
            is_ours = seen.payment_id or before.load(model.ChargeOwner, seen.charge_id)
            return Decision(database, breach=_DROPPED) if is_ours else None
        return self._commit(database, asked, change)

    def _key_of(self, input: object) -> str | None:
        """As in the service, a request's key and the id that it makes follow from each other."""
        match input:
            case Pay(id) | For(_, RequestRefund(id)) if self._policy.install.id:
                return id
        return None

    def _run(self, database: Database, input: object) -> Change[Any]:
        """As the kernel does it: again, whenever it reads something that is not loaded."""
        loaded: dict[Key, Any] = {(Payment, p.value.id): p.value for p in database.payments}
        policy = self._policy.at(input.account) if isinstance(input, Webhook) else self._policy
        while True:
            draft = Draft(loaded, NOW, policy)
            if key := self._key_of(input):
                draft.cause = Cause(key, "its body")
            try:
                return draft.finish(_decision(draft, input))
            except Unloaded as missing:
                family = missing.family
                loaded |= {(family, each): database.load(family, each) for each in missing.ids}

    def _commit(
        self, database: Numbered[Database], input: object, change: Change[Payment]
    ) -> Decision:
        before, payment_id = database.value, change.result.id
        payments = {each.value.id: each for each in before.payments}
        customers = {each.id: each for each in before.customers}
        for record in change.records.values():
            if isinstance(record, Payment):
                payments[record.id] = self._number(rebased(record))
            elif isinstance(record, Customer):
                customers[record.id] = record
        is_counted = isinstance(input, Pay) and self._policy.risk.max_attempts
        ages = (*before.ages, (payment_id, 0)) if is_counted else before.ages
        key = self._key_of(input)
        keys = before.request_keys | {key} if key else before.request_keys
        after = self._number(
            Database(tuple(payments.values()), tuple(customers.values()), ages, keys)
        )
        breach = self._judge(before, input, payments[payment_id], change)
        return Decision(
            after,
            self._keys(after),
            self._number(change.call) if change.call else None,
            _remarks(change),
            breach or (_GROWS if _is_overgrown(change.result) else None),
        )

    def _judge(
        self,
        database: Database,
        input: Any,
        after: Numbered[Payment] | None,
        answer: Change[Payment] | Refusal,
    ) -> Breach | None:
        oracle = self._oracle
        if isinstance(input, Pay):
            if breach := oracle.judge_opening(
                input, database.payments, dict(database.ages), answer
            ):
                return breach
        elif isinstance(input, For) and not isinstance(input.input, Tick):
            before = database.payment(input.payment_id)
            assert before
            if breach := oracle.judge_command(input.input, before, after or before, answer):
                return breach
        if isinstance(answer, Refusal) or after is None:
            is_command = isinstance(input, Pay | For)
            return None if is_command else Breach("model_never_raises", f"It refused: {answer}")
        return oracle.judge_change(input, database.payment(after.value.id), after, answer)

    @memoized
    def later(self, database: Numbered[Database], elapsed: Duration) -> Numbered[Database]:
        before, window = database.value, self._policy.risk.window
        # A tick beyond the window, so that a rule that is wrong at its edge still shows.
        long_ago = NOW - window - 1
        customers = tuple(
            replace(
                customer,
                attempts=tuple(
                    replace(each, made_at=max(long_ago, each.made_at - elapsed))
                    for each in customer.attempts
                ),
            )
            for customer in before.customers
        )
        payments = tuple(self._number(rebased(each.value, elapsed)) for each in before.payments)
        ages = tuple((of, age + elapsed) for of, age in before.ages if age + elapsed < window)
        return self._number(Database(payments, customers, ages, before.request_keys))

    @memoized
    def agenda(self, database: Numbered[Database]) -> Agenda:
        payments = [each.value for each in database.value.payments]
        times = {payment.id: due_at(payment) for payment in payments}
        due = (For(of, Tick()) for of, at in times.items() if at is not None and at <= NOW)
        resolutions = (
            For(payment.id, Resolution(case.case_id, "finance", case.kind, paid_elsewhere))
            for payment in payments
            for case in payment.cases
            for paid_elsewhere in ((False, True) if case.kind == "refund_returned" else (False,))
            if not case.resolved
        )
        return Agenda(
            bool(database.value.ages) or any(at is not None for at in times.values()),
            tuple(map(self._number, due)),
            tuple(map(self._number, resolutions)),
        )

    @memoized
    def _keys(self, database: Numbered[Database]) -> frozenset[str]:
        keys = frozenset(op.key for p in database.value.payments for op in p.value.operations)
        return self._number(keys).value


def _decision(draft: Draft, input: object) -> Payment | None:
    match input:
        case Answered(call):
            return model.decide(draft, call.payment_id, input)
        case For(payment_id, command):
            return model.decide(draft, payment_id, command)
        case Notified(seen):
            return model.apply_webhook(draft, seen)
        case Pay(payment_id, params):
            return model.create_payment(draft, payment_id, params)
    raise TypeError(f"{input} is no input")


def _remarks(change: Change[Payment]) -> tuple[str, ...]:
    moves = (entry for entry in change.audit if entry.type is AuditType.TRANSITION)
    return (
        *(f"{entry.object_id} is now {entry.to_state}" for entry in moves),
        *(entry.reason for entry in change.audit if entry.type is AuditType.FAILED_OVER),
        *(f"a case opens: {case.kind}" for case in change.cases),
    )


def _is_overgrown(payment: Payment) -> bool:
    lists = payment.refunds, payment.disputes, payment.operations, payment.unverified, payment.cases
    return sum(map(len, (*lists, payment.releases))) > _MOST_PARTS or any(
        operation.attempts > _MOST_ATTEMPTS for operation in payment.operations
    )
