"""The one way in which commerce records change.

    decide, loading what the decision asks for → commit → follow its payment, if it changed one

Requests come in through `requests.py`, time through `tick`, and payments through `follow_payment`.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from payonce.db.port import Conflict, Write
from payonce.errors import invalid_request, not_found
from payonce.features import KINDS
from payonce.kernel.execute import CommandContext, ConflictRetry, Contended, Kernel
from payonce.kernel.merchants import Merchant
from payonce.kernel.reading import load_balance, load_record
from payonce.kernel.writing import writes_of
from payonce.payments.commands import customer_to_charge
from payonce_model.core.draft import Draft, Loaded, Unloaded
from payonce_model.core.pools import Balance
from payonce_model.core.records import Record
from payonce_model.core.refusals import Invalid, NotFound
from payonce_model.payments.records import Payment
from payonce_model.payments.risk import Customer

T = TypeVar("T")

Decision: TypeAlias = Callable[[Draft], T]


async def decide(
    kernel: Kernel, merchant: Merchant, decision: Decision[T], changing: Payment | None = None
) -> tuple[Draft, T]:
    """Writes nothing. Each round loads more, or follows a commit that somebody else made.

    `changing` is a payment as the same commit will store it.
    """
    known: dict[tuple[type, str], Any] = {(Payment, changing.id): changing} if changing else {}
    loaded = dict(known)
    while True:
        draft = Draft(loaded, kernel.clock(), merchant.policy, merchant.risk)
        try:
            result = decision(draft)
            _tell_dependents(draft)
            return draft, result
        except Unloaded as wanted:
            for each in wanted.ids:
                loaded[wanted.source, each] = await _load(kernel, merchant, wanted.source, each)
        except NotFound as error:
            raise not_found(error.noun) from None
        except Invalid as error:
            raise invalid_request(str(error)) from None
        except Exception:
            # Reads come one by one, so a rival's commit may have fallen between two of them.
            if await _is_current(kernel, merchant, loaded):
                raise
            loaded = dict(known)


def _tell_dependents(draft: Draft) -> None:
    for record_id in dict.fromkeys(event.record.id for event in draft.events):
        record = draft.records[record_id]
        if on_change := KINDS[record.noun].on_change:
            on_change(draft, record)


async def _is_current(kernel: Kernel, merchant: Merchant, loaded: Loaded) -> bool:
    for (source, each), value in loaded.items():
        if source is Record and value != await _load(kernel, merchant, source, each):
            return False
    return True


async def _load(kernel: Kernel, merchant: Merchant, source: type, id: str) -> object:
    if source is Payment:
        return await kernel.load(merchant, id)
    if source is Customer:
        return await customer_to_charge(kernel, merchant, id)
    load = load_balance if source is Balance else load_record
    return await load(kernel.database, merchant.id, id)


async def commit(kernel: Kernel, context: CommandContext, draft: Draft, *receipts: Write) -> bool:
    """False if somebody else wrote first, in which case nothing was written."""
    writes = list(writes_of(context.merchant.id, draft, context.actor, kernel.new_id))
    if draft.payment_change:
        assert not receipts, "with a payment, they are the context's"
        assert writes, "a payment is changed by its owner"
        return await kernel.commit(context, draft.payment_change, draft.now, writes)
    try:
        if receipts or writes:
            await kernel.database.write([*receipts, *writes])
    except Conflict:
        return False
    return True


async def apply(kernel: Kernel, context: CommandContext, decision: Decision[T]) -> T:
    async for _ in ConflictRetry():
        draft, result = await decide(kernel, context.merchant, decision)
        if await commit(kernel, context, draft):
            if draft.payment_change:
                await kernel.follow(context, draft.payment_change)
            return result
    raise Contended


async def tick(kernel: Kernel, context: CommandContext, record_id: str) -> Record:
    def decision(draft: Draft) -> Record:
        record = draft.read(Record, record_id)
        if record.is_due(draft.now) and (on_time := KINDS[record.noun].tick):
            on_time(draft, record)
        return draft.read(Record, record_id)

    return await apply(kernel, context, decision)


async def follow_payment(
    kernel: Kernel, context: CommandContext, payment: Payment
) -> Sequence[Write]:
    """The kernel's Follower: what the payment's owner writes in the payment's own commit."""

    def decision(draft: Draft) -> None:
        assert payment.terms.owner_id
        owner = draft.read(Record, payment.terms.owner_id)
        if follow := KINDS[owner.noun].follow:
            follow(draft, owner, payment)

    draft, _ = await decide(kernel, context.merchant, decision, payment)
    assert draft.payment_change is None
    return list(writes_of(context.merchant.id, draft, context.actor, kernel.new_id))
