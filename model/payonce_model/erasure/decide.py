"""Erasing a customer, a batch of records at a time.

How it is safe. All of the customer's records are checked before any is changed. Each is checked
again in the commit that rewrites it, and one on which money has begun to move meanwhile is left
until that has ended. A record that is made meanwhile is a new customer's, unless it comes from one
that is erased, as a payment does from its order or its saved method.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from payonce_model.billing.records import Subscription, reference_id_of
from payonce_model.core import recovery
from payonce_model.core.draft import Draft
from payonce_model.core.pools import Balance
from payonce_model.core.records import AuditType, Record
from payonce_model.core.refusals import PassingRefusal, RefusalCode
from payonce_model.erasure.obstacles import Obstacle, obstacle_in
from payonce_model.erasure.records import Erasure
from payonce_model.erasure.rewriting import erased_payment, erased_record, hidden
from payonce_model.orders.records import Approval
from payonce_model.orders.wallets import Wallet
from payonce_model.payments.decide import ReferenceHolder
from payonce_model.payments.methods import SavedMethod
from payonce_model.payments.records import Payment

NAMED_IN_WORDS = 5


@dataclass(frozen=True)
class Belonging:
    """A payment or a record that has the customer's id, or whose order or wallet has."""

    noun: str
    id: str
    position: int

    @property
    def family(self) -> type:
        return Payment if self.noun == Payment.noun else Record


@dataclass(frozen=True)
class Progress:
    has_changed: bool
    waiting_for: tuple[str, ...]


class NotErasable(PassingRefusal):
    def __init__(self, obstacles: Sequence[Obstacle]) -> None:
        named = [str(each) for each in obstacles[:NAMED_IN_WORDS]]
        if more := len(obstacles) - len(named):
            named.append(f"and {more} more")
        detail = f"This customer cannot be erased yet: {'; '.join(named)}."
        super().__init__(RefusalCode.CUSTOMER_NOT_ERASABLE, detail)
        self.obstacles = obstacles


def obstacles_in(draft: Draft, batch: Sequence[Belonging]) -> list[Obstacle]:
    if recovery.is_holding(draft):
        raise PassingRefusal(
            RefusalCode.RECOVERY_HOLD,
            "The database was restored, so what this customer has and owes may be out of date. "
            "Nobody is erased until `payonce recovery resume`.",
        )
    return [found for each in _load(draft, batch) if (found := obstacle_in(draft, each))]


def begin(draft: Draft, erasure: Erasure, first: Sequence[Belonging]) -> Erasure:
    """Most customers have only one batch, and so are checked and rewritten in one commit."""
    if begun := draft.find(Erasure, erasure.id):
        return begun
    if obstacles := obstacles_in(draft, first):
        raise NotErasable(obstacles)
    erasure = draft.add(erasure, "on request")
    rewrite(draft, erasure, first)
    return erasure


def rewrite(draft: Draft, erasure: Erasure, batch: Sequence[Belonging]) -> Progress:
    """A record comes after those that it comes from. Doing a batch again changes nothing."""
    _load_related(draft, _load(draft, batch))
    has_changed, waiting_for, tombstone = False, [], erasure.tombstone
    for each in batch:
        record: Payment | Record = draft.read(each.family, each.id)
        if _customer_of(record) != tombstone:
            if not _is_theirs(draft, erasure, record, each.position):
                continue
            if obstacle_in(draft, record):
                waiting_for.append(record.id)
                continue
        erased = (
            erased_payment(draft, record, tombstone)
            if isinstance(record, Payment)
            else erased_record(draft, record, tombstone)
        )
        if erased != record:
            draft.put(erased)
            draft.note(erased, AuditType.UPDATED, f"personal data was erased by {erasure.id}")
            has_changed = True
    return Progress(has_changed, tuple(waiting_for))


def conclude(draft: Draft, id: str, records: Sequence[str], methods: Sequence[str]) -> Erasure:
    """Of what it waits for: `records` are not rewritten yet, and `methods` not detached."""
    erasure, waiting_for = draft.read(Erasure, id), (*records, *methods)
    if erasure.completed_at is not None:
        return erasure
    if not waiting_for:
        done = {"customer_id": None, "waiting_for": (), "completed_at": draft.now}
        return draft.revise(erasure, "nothing is left", "completed", **done)
    if waiting_for == erasure.waiting_for:
        return erasure
    whose = erasure.customer_id if records else erasure.tombstone
    return draft.revise(erasure, "it has to wait", customer_id=whose, waiting_for=waiting_for)


def _load(draft: Draft, batch: Sequence[Belonging]) -> list[Payment | Record]:
    for family in (Payment, Record):
        draft.need(family, (each.id for each in batch if each.family is family))
    draft.need(Balance, (each.id for each in batch if each.noun == Wallet.noun))
    return [draft.read(each.family, each.id) for each in batch]


def _load_related(draft: Draft, records: Sequence[Payment | Record]) -> None:
    """All at once, since the decision starts again for each read that is not loaded."""
    for family in (Payment, Record):
        draft.need(family, {each for r in records for kind, each in _origins(r) if kind is family})
    of_plans = (each.reference for each in records if isinstance(each, Subscription))
    draft.need(Record, {reference_id_of(each) for each in of_plans if each})
    of_payments = (each.params.reference for each in records if isinstance(each, Payment))
    draft.need(ReferenceHolder, {hidden(draft, each) for each in of_payments if each})


def _customer_of(record: Payment | Record | None) -> str | None:
    if isinstance(record, Payment):
        return record.params.customer_id
    return record.customer_id if record else None


def _origins(record: Payment | Record) -> list[tuple[type, str]]:
    if isinstance(record, Payment):
        params = record.params
        named = params.owner_id, params.link_id, params.saved_method_id
        return [(Record, each) for each in named if each]
    if isinstance(record, SavedMethod) and record.payment_id:
        return [(Payment, record.payment_id)]
    return [(Record, record.parent_id)] if record.parent_id else []


def _is_theirs(draft: Draft, erasure: Erasure, record: Payment | Record, position: int) -> bool:
    # An approval must always name the same customer as its order, so it waits when that does.
    stands_alone = _customer_of(record) and not isinstance(record, Approval)
    if stands_alone and position <= erasure.last_position:
        return True
    return any(_customer_of(draft.get(*key)) == erasure.tombstone for key in _origins(record))
