"""What the kernel knows of each kind of record. Each feature lists its own, in its `kinds.py`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import Any, Generic, TypeAlias, TypeVar

from msgspec import Struct
from sqlalchemy import literal_column

from payonce.clock import to_datetime
from payonce.db import schema
from payonce.kernel.stores import BALANCES, CASES, RecordStore, Store, decode_record
from payonce_model.core.cases import Case
from payonce_model.core.draft import Draft, Work
from payonce_model.core.pools import Balance
from payonce_model.core.records import Record
from payonce_model.payments.records import Payment

T = TypeVar("T")
R = TypeVar("R", bound=Record)
View = TypeVar("View", bound=Struct)

# A decision that is run on a record in the commit of each visible change to it.
Follower: TypeAlias = tuple[type, Callable[[Draft, Any], object]]

PERSONAL = frozenset({"customer_id", "description", "metadata"})
_CHANGING = ("state", "due_at", "parent_id", "customer_id")


class RecordView(Struct):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True, slots=True)
class Kind(Generic[T]):
    record: type[T]
    # Add a field only at a view's end: the journal stores its values without their names.
    show: Callable[..., Struct]
    # Besides `created`, and those that are named for the states that its lifecycle leads to.
    events: Sequence[str] = ("updated",)
    # Once `due_at` has passed. It must clear that, or set a later one.
    tick: Callable[[Draft, T], object] | None = None
    # For a tick that calls no provider: nobody is shown the record while it is overdue.
    ticks_when_read: bool = False
    # False for a tick that carries on what was asked for, and so need not wait for a true clock.
    tick_is_deadline: bool = True
    # Its tick does nothing during the hold after a restore, so the scheduler does not claim it.
    waits_in_hold: bool = False
    # For a refund or a dispute, which is stored inside its payment.
    part_of: type | None = None
    # Fields of its view that are kept out of the journal. Once set, each must never change,
    # unless `as_of` gives the record with those of an earlier version.
    personal: frozenset[str] = PERSONAL
    as_of: Callable[[T, int], T] | None = None
    # Lists that usually have one item, which the view's other fields imply. The journal leaves
    # that item out, and each function makes it again from a getter of those fields.
    implied: Mapping[str, Callable[[Callable[[str], Any]], object]] = field(default_factory=dict)

    @property
    def noun(self) -> str:
        noun: str = self.record.noun  # type: ignore[attr-defined]
        return noun

    @property
    def family(self) -> type:
        """Of the record whose row holds it, and whose journal tells of it."""
        family: type = self.part_of or self.record.family()  # type: ignore[attr-defined]
        return family

    @property
    def view(self) -> type[Struct]:
        view: type[Struct] = self.show.__annotations__["return"]
        return view

    def view_of(self, record: T, balance: Balance | None = None) -> Struct:
        """A record with a pool is shown with its balance."""
        is_record = isinstance(record, Record)
        return self.show(record, balance or Balance()) if is_record else self.show(record)


def shaped(view: type[View], record: object, **given: Any) -> View:
    """A view whose fields are the record's own, but for those given."""
    names, times = _layout(view)
    values = [given[name] if name in given else getattr(record, name) for name in names]
    for place in times:
        if values[place] is not None:
            values[place] = to_datetime(values[place])
    return view(*values)


@cache
def _layout(view: type[Struct]) -> tuple[tuple[str, ...], list[int]]:
    names = view.__struct_fields__
    return names, [place for place, name in enumerate(names) if name.endswith("_at")]


def owned_by(owner: type[R], follow: Callable[[Draft, R, Payment], object]) -> Follower:
    """A payment's owner follows it. It cannot command it there: to do so it makes itself due."""

    def follower(draft: Draft, payment: Payment) -> None:
        owner_id = payment.params.owner_id
        # A decision that has read the owner follows the payment by itself.
        if (
            owner_id
            and (Record, owner_id) not in draft.records
            and (found := draft.find(owner, owner_id))
        ):
            follow(draft, found, payment)

    return Payment, follower


@dataclass(frozen=True, slots=True)
class Feature:
    kinds: Sequence[Kind[Any]] = ()
    # For what its decisions read or write outside the table of records.
    stores: Mapping[type, Store] = field(default_factory=dict)
    followers: Sequence[Follower] = ()


class Kinds:
    """Every feature's, together."""

    def __init__(self, features: Iterable[Feature]) -> None:
        self._kinds: dict[str, Kind[Any]] = {}
        self._followers_of: dict[type, list[Callable[[Draft, Any], object]]] = {}
        self.stores: dict[type, Store] = {}
        for feature in features:
            self._kinds |= {kind.noun: kind for kind in feature.kinds}
            for followed, follow in feature.followers:
                self._followers_of.setdefault(followed, []).append(follow)
            self.stores |= feature.stores
        self.records: RecordStore[Record] = RecordStore(
            schema.records,
            lambda row: decode_record(row["record"], self[row["kind"]].record),
            lambda record: (
                {"kind": record.noun}
                | {name: getattr(record, name) for name in ("created_at", *_CHANGING)}
            ),
            _CHANGING,
            # The scheduler's note of which account it waits for holds only until it changes.
            provider_account=literal_column("''"),
        )
        self.stores |= {Record: self.records, Balance: BALANCES, Case: CASES}
        self._ranks = {family: rank for rank, family in enumerate(self.stores)}

    def __getitem__(self, noun: str) -> Kind[Any]:
        return self._kinds[noun]

    @property
    def event_types(self) -> list[str]:
        types = []
        for kind in self._kinds.values():
            lifecycle = getattr(kind.record, "lifecycle", None)
            reached = {edge.dest for edge in lifecycle.edges} if lifecycle else set()
            states = [state for state in lifecycle.states if state in reached] if lifecycle else []
            types += [f"{kind.noun}.{what}" for what in ("created", *states, *kind.events)]
        return types

    def waiting(self, paused: frozenset[Work], *, is_holding: bool) -> tuple[str, ...]:
        """The kinds of record that are not told of the time for now."""
        return tuple(
            noun
            for noun, kind in self._kinds.items()
            if (Work.DEADLINES if kind.tick_is_deadline else Work.CALLS) in paused
            or (is_holding and kind.waits_in_hold)
        )

    def lock_rank(self, family: type) -> int:
        return self._ranks[family]

    def let_dependents_follow(self, draft: Draft) -> None:
        """In the same Draft, so that no crash can leave a paid payment with an unpaid order."""
        told: set[str] = set()
        # The list grows as followers announce changes of their own.
        for event in draft.events:
            if event.subject_id not in told:
                told.add(event.subject_id)
                key = self[event.object.noun].family, event.subject_id
                for follow in self._followers_of.get(type(draft.records[key]), ()):
                    follow(draft, draft.records[key])
