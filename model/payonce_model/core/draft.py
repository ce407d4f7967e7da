"""How every decision is written down.

A decision is a pure function of a Draft. It reads what it needs and notes what follows: changed
records, postings, audit entries, events, cases, and at most one call to the provider. `finish`
turns that into a Change, which the service commits whole or not at all.

The model does no I/O. When a decision reads something that is not loaded, `Unloaded` stops it; the
service loads that and runs the decision again on a new Draft.

There are two ways to read. What `find` and `read` return must still be unchanged at the commit, so
a check cannot be separated from its act. What `get` returns need not be: a balance, for one, has
only to cover what is taken from it.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Generic, TypeAlias, TypeVar

from payonce_model.core.calls import Call, Notice, Outcome
from payonce_model.core.cases import SELF, Case, CaseKind, Resolution
from payonce_model.core.ledger import ROUTES, Movement, Posting
from payonce_model.core.money import Money
from payonce_model.core.policy import DEFAULT_ACCOUNT, Policy
from payonce_model.core.pools import FLOWS, Balance, Bucket, Flow, Portion, account
from payonce_model.core.provenance import Cause
from payonce_model.core.records import AuditEntry, AuditType, Record, Stored, derived_id, evolve
from payonce_model.core.refusals import NotFound, Refusal, illegal
from payonce_model.core.time import Instant
from payonce_model.lifecycles.case import CASE, RESOLVED

T = TypeVar("T")
S = TypeVar("S", bound=Stored)
R = TypeVar("R", bound=Record)

# A family and an id.
Key: TypeAlias = tuple[type, str]
# None where there is no such thing.
Loaded: TypeAlias = Mapping[Key, Any]


class Unloaded(Exception):
    def __init__(self, family: type, ids: list[str]) -> None:
        self.family = family
        self.ids = ids


@dataclass(frozen=True)
class Event:
    """Tells the merchant of one version of one object. A refund's subject is its payment."""

    type: str
    object: Any
    subject_id: str
    balance: Balance | None = None


@dataclass(frozen=True)
class Change(Generic[T]):
    """What a decision returned, and all that must be committed for that to be true."""

    result: T
    now: Instant
    # Those that are new or changed; then those that were only read, and must still be the same.
    records: Mapping[Key, Stored]
    guarded: tuple[Key, ...]
    increments: Mapping[str, Balance]
    audit: tuple[AuditEntry, ...]
    postings: tuple[Posting, ...]
    events: tuple[Event, ...]
    cases: tuple[Case, ...]
    resolutions: tuple[Resolution, ...]
    # Whoever commits this Change, and nobody else, then makes this call.
    call: Call | None
    # What came of a webhook, and of each unverified observation that a look-up has decided.
    outcomes: Mapping[Notice, Outcome]


class Work(Enum):
    """What payonce does unasked, and must sometimes not."""

    # Whatever is done only because a time has come: a renewal, an expiry, the end of a hold.
    DEADLINES = auto()
    # Sending a call, or giving up on one. Look-ups never wait.
    CALLS = auto()


class Draft:
    def __init__(self, loaded: Loaded, now: Instant, policy: Policy | None = None) -> None:
        self.loaded = loaded
        self.now = now
        self._policy = policy
        # The service sets these four before the decision runs.
        self.cause: Cause | None = None
        self.paused: frozenset[Work] = frozenset()
        self.first_version = 1
        # The provider accounts that have stopped answering.
        self.down: frozenset[str] = frozenset()
        self.records: dict[Key, Any] = {}
        self.increments: dict[str, Balance] = {}
        self.audit: list[AuditEntry] = []
        self.postings: list[Posting] = []
        self.events: list[Event] = []
        self.cases: list[Case] = []
        self.resolutions: list[Resolution] = []
        self.call: Call | None = None
        self.outcomes: dict[Notice, Outcome] = {}
        # A commit holds one call, and so changes at most one payment.
        self.payment_id: str | None = None

    @property
    def policy(self) -> Policy:
        assert self._policy, "this decision was run for the books alone, without a provider"
        return self._policy

    def finish(self, result: T) -> Change[T]:
        changed = {
            key: record
            for key, record in self.records.items()
            if record is not (before := self.loaded.get(key)) and record != before
        }
        # A commit that only adds to a trail depends on nothing, and so conflicts with nobody.
        acts = changed or self.postings or self.cases or self.resolutions
        return Change(
            result,
            self.now,
            changed,
            tuple(key for key in self.records if key not in changed) if acts else (),
            self.increments,
            tuple(self.audit),
            tuple(self.postings),
            tuple(self.events),
            tuple(self.cases),
            tuple(self.resolutions),
            self.call,
            self.outcomes,
        )

    @contextmanager
    def undone_if_it_fails(self) -> Iterator[None]:
        """For a step that may be refused halfway, in a decision that then goes on."""
        before = {name: copy(v) for name, v in vars(self).items() if isinstance(v, list | dict)}
        try:
            yield
        except (Refusal, NotFound):
            vars(self).update(before, loaded=self.loaded)
            raise

    def version_after(self, version: int) -> int:
        return version + 1 if version >= self.first_version else self.first_version

    # Reading.

    def need(self, family: type, ids: Iterable[str]) -> None:
        """Reading does this by itself. Naming many at once saves starting again for each."""
        keys = ((family, each) for each in ids)
        if missing := [k[1] for k in keys if k not in self.loaded and k not in self.records]:
            raise Unloaded(family, missing)

    def get(self, family: type[T], id: str) -> T | None:
        key = family, id
        try:
            value: T | None = self.records[key] if key in self.records else self.loaded[key]
        except KeyError:
            raise Unloaded(family, [id]) from None
        return value

    def find(self, kind: type[S], id: str) -> S | None:
        family = kind.family()
        if not isinstance(record := self.get(family, id), kind):
            return None
        self.records[family, id] = record
        return record

    def read(self, kind: type[S], id: str) -> S:
        if (record := self.find(kind, id)) is None:
            raise NotFound(kind.noun.replace("_", " "))
        return record

    # Changing a record. Each version has one audit entry and one event.

    def put(self, record: Stored) -> None:
        """For what has no version of its own, or has been announced already."""
        self.records[record.family(), record.id] = record

    def add(self, record: R, reason: str) -> R:
        assert record.lifecycle is None or record.state in record.lifecycle.entries
        self.note(record, AuditType.CREATED, reason, to_state=record.state)
        return self._announce(evolve(record, created_at=self.now), "created")

    def revise(self, record: R, reason: str, what: str = "updated", **fields: Any) -> R:
        assert "state" not in fields, "only a lifecycle changes a state"
        self.note(record, AuditType.UPDATED, reason)
        return self._announce(evolve(record, **fields), what)

    def fire(self, record: R, trigger: str, reason: str, **fields: Any) -> R:
        """Change `fields` and take the edge that `trigger` names. Refuses if there is none."""
        assert record.lifecycle
        assert record.state
        if not record.lifecycle.allows(trigger, record.state):
            detail = f"This {record.noun} is {record.state}, and that does not allow `{trigger}`."
            raise illegal(detail)
        candidate = evolve(record, **fields)
        after = record.lifecycle.fire(trigger, record.state, candidate)
        self.note(record, AuditType.TRANSITION, reason, from_state=record.state, to_state=after)
        return self._announce(evolve(candidate, state=after), after)

    def note(
        self,
        subject: Stored,
        type: AuditType,
        reason: str,
        object_id: str | None = None,
        from_state: str | None = None,
        to_state: str | None = None,
    ) -> None:
        about = object_id or subject.id
        self.audit.append(AuditEntry(type, about, reason, from_state, to_state, subject.id))

    def _announce(self, record: R, what: str) -> R:
        current = self.records.get((record.family(), record.id))
        assert record.version == (current.version if current else 0), "a stale copy was changed"
        record = evolve(record, version=self.version_after(record.version), updated_at=self.now)
        self.put(record)
        self.events.append(
            Event(f"{record.noun}.{what}", record, record.id, self.balance_of(record))
        )
        return record

    # Moving money at the provider, and within pools.

    def post(
        self,
        movement: Movement,
        money: Money,
        cause_id: str,
        provider_account: str = DEFAULT_ACCOUNT,
        payment_id: str | None = None,
        occurred_at: Instant | None = None,
    ) -> None:
        """`occurred_at` is by the provider's clock, which may run ahead of ours."""
        if money.amount:
            moved = *ROUTES[movement], money.amount, money.currency
            about = cause_id, self.now, provider_account, payment_id
            earlier = None if occurred_at is None else min(occurred_at, self.now)
            self.postings.append(Posting(movement, *moved, *about, earlier))

    def has_pool(self, pool_id: str) -> bool:
        """Of two decisions that both find no pool and both start it, one is decided again."""
        return self.get(Balance, pool_id) is not None or pool_id in self.increments

    def balance(self, pool_id: str) -> Balance:
        return (self.get(Balance, pool_id) or Balance()) + self.increments.get(pool_id, Balance())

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
        if FLOWS[flow][0] is Bucket.AVAILABLE:
            assert amount <= self.balance(pool_id).free, "use `take`"
        elif flow in (Flow.GRANT, Flow.OVERRUN):
            self.need(Balance, [pool_id])  # it may be the pool's first posting
        self.increments[pool_id] = self.increments.get(pool_id, Balance()).after(flow, amount)
        source, destination = (account(pool_id, bucket) for bucket in FLOWS[flow])
        made_at = self.now if at is None else at
        self.postings.append(
            Posting(flow, source, destination, amount, portion.unit, cause_id, made_at)
        )

    # Cases.

    def open_case(
        self, owner: Record, kind: CaseKind, summary: str, payment_id: str | None = None
    ) -> str:
        case_id = derived_id("case", owner.id, owner.version, kind)
        self.cases.append(Case(case_id, kind, owner.id, summary, payment_id))
        self.note(owner, AuditType.CASE_OPENED, f"{kind}: {summary}")
        return case_id

    def case_to_resolve(self, case_id: str) -> Case:
        if (case := self.get(Case, case_id)) is None:
            raise NotFound("case")
        if not CASE.allows("resolve", case.state):
            raise illegal("The case is not open.")
        return case

    def receive(self, owner: Stored, resolution: Resolution) -> None:
        """A person has resolved one of this record's cases."""
        self.resolutions.append(resolution)
        self.note(owner, AuditType.CASE_RESOLVED, resolution.for_trail)

    def open_standing_case(self, kind: CaseKind, subject: str, summary: str) -> None:
        """For an account's lasting trouble. It has no owner, and one of a kind is open at once."""
        case_id, case = self._latest_standing_case(kind)
        if case is None:
            self.cases.append(Case(case_id, kind, subject, summary))

    def close_standing_case(self, kind: CaseKind, note: str) -> None:
        case_id, case = self._latest_standing_case(kind)
        if case:
            self.close_case(case_id, note)

    def _latest_standing_case(self, kind: CaseKind) -> tuple[str, Case | None]:
        """Each takes its id from the last, so racing workers open one."""
        account = self._policy.account.name if self._policy else DEFAULT_ACCOUNT
        case_id = derived_id("case", kind, "" if account == DEFAULT_ACCOUNT else account)
        while (case := self.get(Case, case_id)) and case.state is RESOLVED:
            case_id = derived_id("case", kind, case_id)
        return case_id, case

    def close_case(self, case_id: str, note: str) -> None:
        """Its cause has gone. If a person has resolved it already, their note stands."""
        self.resolutions.append(Resolution(case_id, SELF, note, is_automatic=True))
