"""A commerce decision being put together. All of it is committed, or none.

A decision is a pure function of a Draft. It reads whatever it needs; where that is not loaded
yet, `Unloaded` stops it, the service loads it, and the decision starts again on a new Draft.
Every record that it reads must still be at that version when it is committed. A balance need
not be: it need only still cover what is taken from it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

from payonce_model.core.cases import SELF, Case, CaseKind, Resolution
from payonce_model.core.policy import Policy, RiskRules
from payonce_model.core.pools import ROUTES, Balance, Bucket, Flow, Portion, Transfer
from payonce_model.core.records import AuditEntry, AuditType, Record, derived_id
from payonce_model.core.refusals import NotFound, Refusal, illegal
from payonce_model.core.time import Instant
from payonce_model.payments.change import Change
from payonce_model.payments.decide import decide, open_payment
from payonce_model.payments.inputs import Command
from payonce_model.payments.records import Payment, PaymentParams
from payonce_model.payments.risk import Customer

R = TypeVar("R", bound=Record)

# By Record, Balance, Payment or Customer, and id. None where there is no such thing.
Loaded: TypeAlias = Mapping[tuple[type, str], Any]


class Unloaded(Exception):
    def __init__(self, source: type, ids: list[str]) -> None:
        self.source = source
        self.ids = ids


@dataclass(frozen=True, slots=True)
class Announcement:
    type: str
    record: Record
    balance: Balance


@dataclass(frozen=True, slots=True)
class RecordCase(Case):
    """It may name a payment, but it is its record's: that payment knows nothing of it."""

    payment_id: str | None


class Draft:
    def __init__(self, loaded: Loaded, now: Instant, policy: Policy, risk: RiskRules) -> None:
        self.loaded = loaded
        self.now = now
        self._policy = policy
        self.risk = risk
        self.records: dict[str, Record] = {}
        self.increments: dict[str, Balance] = {}
        self.transfers: list[Transfer] = []
        self.audit: list[AuditEntry] = []
        self.events: list[Announcement] = []
        self.cases: list[RecordCase] = []
        self.resolutions: list[Resolution] = []
        # A person's. Unlike the others, it is committed only if its case is still open.
        self.received: Resolution | None = None
        self.payment_change: Change | None = None

    def need(self, source: type, ids: Iterable[str]) -> None:
        """Reading does this by itself. Naming many at once saves starting again for each."""
        if missing := [each for each in ids if (source, each) not in self.loaded]:
            raise Unloaded(source, missing)

    def _get(self, source: type, id: str) -> Any:
        self.need(source, [id])
        return self.loaded[source, id]

    def find(self, kind: type[R], id: str) -> R | None:
        record = self.records.get(id) or self._get(Record, id)
        if not isinstance(record, kind):
            return None
        self.records[id] = record
        return record

    def read(self, kind: type[R], id: str) -> R:
        if (record := self.find(kind, id)) is None:
            raise NotFound(kind.noun.replace("_", " "))
        return record

    def add(self, record: R, reason: str) -> R:
        assert record.lifecycle is None or record.state in record.lifecycle.entries
        self.audit.append(AuditEntry(AuditType.CREATED, record.id, reason, None, record.state))
        return self._announce(replace(record, created_at=self.now), "created")

    def revise(self, record: R, reason: str, what: str = "updated", **fields: Any) -> R:
        assert "state" not in fields, "only a lifecycle changes a state"
        self.audit.append(AuditEntry(AuditType.UPDATED, record.id, reason))
        return self._announce(replace(record, **fields), what)

    def fire(self, record: R, trigger: str, reason: str, **fields: Any) -> R:
        """Change `fields` and take the edge that `trigger` names. Refuses if there is none."""
        assert record.lifecycle
        assert record.state
        if not record.lifecycle.allows(trigger, record.state):
            detail = f"This {record.noun} is {record.state}, and that does not allow `{trigger}`."
            raise illegal(detail)
        candidate = replace(record, **fields)
        after = record.lifecycle.fire(trigger, record.state, candidate)
        self.audit.append(AuditEntry(AuditType.TRANSITION, record.id, reason, record.state, after))
        return self._announce(replace(candidate, state=after), after)

    def _announce(self, record: R, what: str) -> R:
        current = self.records.get(record.id)
        assert record.version == (current.version if current else 0), "a stale copy was changed"
        record = replace(record, version=record.version + 1, updated_at=self.now)
        self.records[record.id] = record
        self.events.append(Announcement(f"{record.noun}.{what}", record, self.balance_of(record)))
        return record

    def has_pool(self, pool_id: str) -> bool:
        """Of two decisions that both find no pool and both start it, one is decided again."""
        return self._get(Balance, pool_id) is not None or pool_id in self.increments

    def balance(self, pool_id: str) -> Balance:
        balance: Balance = self._get(Balance, pool_id) or Balance()
        for transfer in self.transfers:
            if transfer.portion.pool_id == pool_id:
                balance = balance.after(transfer.flow, transfer.portion.amount)
        return balance

    def balance_of(self, record: Record) -> Balance:
        return self.balance(record.pool_id) if record.pool_id else Balance()

    def take(self, flow: Flow, portion: Portion, cause_id: str, otherwise: Refusal) -> None:
        """`move`, out of what is available, which may be too little."""
        if self.balance(portion.pool_id).free < portion.amount:
            raise otherwise
        self.move(flow, portion, cause_id)

    def move(self, flow: Flow, portion: Portion, cause_id: str, at: Instant | None = None) -> None:
        pool_id, amount = portion.pool_id, portion.amount
        assert amount >= 0
        if not amount:
            return
        if ROUTES[flow][0] is Bucket.AVAILABLE:
            assert amount <= self.balance(pool_id).free, "use `take`"
        elif flow in (Flow.GRANT, Flow.OVERRUN):
            self.need(Balance, [pool_id])  # it may be the pool's first posting
        self.increments[pool_id] = self.increments.get(pool_id, Balance()).after(flow, amount)
        self.transfers.append(Transfer(flow, portion, cause_id, self.now if at is None else at))

    def open_case(
        self, record: Record, kind: CaseKind, summary: str, payment_id: str | None = None
    ) -> str:
        case_id = derived_id("case", record.id, record.version, kind)
        self.cases.append(RecordCase(case_id, kind, record.id, summary, payment_id))
        self.audit.append(AuditEntry(AuditType.CASE_OPENED, record.id, f"{kind}: {summary}"))
        return case_id

    def close_case(self, case_id: str, note: str) -> None:
        self.resolutions.append(Resolution(case_id, SELF, note))

    def receive(self, record: Record, resolution: Resolution) -> None:
        self.received = resolution
        reason = f"{resolution.name}: {resolution.note}"
        self.audit.append(AuditEntry(AuditType.CASE_RESOLVED, record.id, reason))

    def charge(self, payment_id: str, terms: PaymentParams) -> Payment:
        """Open a payment in this commit. It may have failed already, on a risk rule."""
        customer = self._get(Customer, terms.customer_id)
        return self._with(
            open_payment(payment_id, terms, customer, self.risk, self.now, self._policy)
        )

    def command(self, payment_id: str, command: Command) -> Payment:
        return self._with(decide(self._get(Payment, payment_id), command, self.now, self._policy))

    def _with(self, change: Change) -> Payment:
        """Its owner is not told of this Change: the decision follows the payment by itself."""
        assert self.payment_change is None, "a commit holds one Change to one payment"
        self.payment_change = change
        return change.payment
