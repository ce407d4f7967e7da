"""The one way in which commerce records change.

    decide, loading what the decision asks for → commit → follow its payment, if it changed one

Requests come in through `requests.py`, time through `tick`, and payments through `follow_payment`.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from payonce.commerce.kinds import KINDS
from payonce.commerce.reading import load_balance, load_record
from payonce.commerce.writing import writes_of
from payonce.database.port import Conflict, Write
from payonce.engine.loop import Engine, Errand
from payonce.engine.merchants import Merchant
from payonce.engine.requests import customer_to_charge
from payonce.engine.rounds import Contended, Rounds
from payonce.errors import invalid_request, not_found
from payonce_model.commerce.draft import Draft, Loaded, Unloaded
from payonce_model.commerce.pools import Balance
from payonce_model.commerce.records import Invalid, NotFound, Record
from payonce_model.payments.records import Payment
from payonce_model.risk import Customer

T = TypeVar("T")

Decision: TypeAlias = Callable[[Draft], T]


async def decide(
    engine: Engine, merchant: Merchant, decision: Decision[T], changing: Payment | None = None
) -> tuple[Draft, T]:
    """Writes nothing. Each round loads more, or follows a commit that somebody else made.

    `changing` is a payment as the same commit will store it.
    """
    known: dict[tuple[type, str], Any] = {(Payment, changing.id): changing} if changing else {}
    loaded = dict(known)
    while True:
        draft = Draft(loaded, engine.clock(), merchant.policy, merchant.risk)
        try:
            result = decision(draft)
            _tell_dependents(draft)
            return draft, result
        except Unloaded as wanted:
            for each in wanted.ids:
                loaded[wanted.source, each] = await _load(engine, merchant, wanted.source, each)
        except NotFound as error:
            raise not_found(error.noun) from None
        except Invalid as error:
            raise invalid_request(str(error)) from None
        except Exception:
            # Reads come one by one, so a rival's commit may have fallen between two of them.
            if await _is_current(engine, merchant, loaded):
                raise
            loaded = dict(known)


def _tell_dependents(draft: Draft) -> None:
    for record_id in dict.fromkeys(event.record.id for event in draft.events):
        record = draft.records[record_id]
        if on_change := KINDS[record.noun].on_change:
            on_change(draft, record)


async def _is_current(engine: Engine, merchant: Merchant, loaded: Loaded) -> bool:
    for (source, each), value in loaded.items():
        if source is Record and value != await _load(engine, merchant, source, each):
            return False
    return True


async def _load(engine: Engine, merchant: Merchant, source: type, id: str) -> object:
    if source is Payment:
        return await engine.load(merchant, id)
    if source is Customer:
        return await customer_to_charge(engine, merchant, id)
    load = load_balance if source is Balance else load_record
    return await load(engine.database, merchant.id, id)


async def commit(engine: Engine, errand: Errand, draft: Draft, *receipts: Write) -> bool:
    """False if somebody else wrote first, in which case nothing was written."""
    writes = list(writes_of(errand.merchant.id, draft, errand.actor, engine.new_id))
    if draft.payment_change:
        assert not receipts, "with a payment, they are the errand's"
        assert writes, "a payment is changed by its owner"
        return await engine.commit(errand, draft.payment_change, draft.now, writes)
    try:
        if receipts or writes:
            await engine.database.write([*receipts, *writes])
    except Conflict:
        return False
    return True


async def apply(engine: Engine, errand: Errand, decision: Decision[T]) -> T:
    async for _ in Rounds():
        draft, result = await decide(engine, errand.merchant, decision)
        if await commit(engine, errand, draft):
            if draft.payment_change:
                await engine.follow(errand, draft.payment_change)
            return result
    raise Contended


async def tick(engine: Engine, errand: Errand, record_id: str) -> Record:
    def decision(draft: Draft) -> Record:
        record = draft.read(Record, record_id)
        if record.is_due(draft.now) and (on_time := KINDS[record.noun].tick):
            on_time(draft, record)
        return draft.read(Record, record_id)

    return await apply(engine, errand, decision)


async def follow_payment(engine: Engine, errand: Errand, payment: Payment) -> Sequence[Write]:
    """The engine's Follower: what the payment's owner writes in the payment's own commit."""

    def decision(draft: Draft) -> None:
        assert payment.terms.owner_id
        owner = draft.read(Record, payment.terms.owner_id)
        if follow := KINDS[owner.noun].follow:
            follow(draft, owner, payment)

    draft, _ = await decide(engine, errand.merchant, decision, payment)
    assert draft.payment_change is None
    return list(writes_of(errand.merchant.id, draft, errand.actor, engine.new_id))
