"""The provider's webhooks. An event's id is recorded in the same commit as its effect."""

from collections.abc import Mapping, Sequence

from payonce.database.port import Conflict, Write
from payonce.engine.loop import Engine, Errand
from payonce.engine.merchants import Merchant
from payonce.engine.rounds import Contended, Rounds
from payonce.providers.port import WebhookEvent
from payonce.store import receipts
from payonce.store.payments import charge_owner, load_payment
from payonce_model.instants import Instant
from payonce_model.payments.change import Change, Outcome
from payonce_model.payments.decide import decide
from payonce_model.payments.inputs import Notified
from payonce_model.payments.observations import Report
from payonce_model.payments.records import Payment


class _WebhookErrand(Errand):
    def __init__(self, merchant: Merchant, event: WebhookEvent, seen: Report) -> None:
        super().__init__(merchant, f"webhook:{event.id}")
        self._created_at = event.created_at
        self._seen = seen
        self.outcome = Outcome.NO_OP
        self._unclaimed_id: str | None = event.id

    def receipts(self, change: Change, now: Instant) -> Sequence[Write]:
        if self._unclaimed_id is None:
            return ()
        return [receipts.claim_event(self.merchant.id, self._unclaimed_id, self._created_at, now)]

    def committed(self, change: Change) -> None:
        self._unclaimed_id = None
        # A look-up that settles the event's doubt has the last word.
        self.outcome = dict(change.outcomes).get(self._seen, self.outcome)


async def receive_webhook(
    engine: Engine, merchant: Merchant, body: bytes, headers: Mapping[str, str]
) -> Outcome:
    event = await merchant.provider.read_webhook(body, headers, engine.clock())
    async for _ in Rounds():
        payment = event.seen and await _payment_for(engine, merchant, event.seen)
        if not payment or not event.seen:
            return await _set_aside(engine, merchant, event)
        now, errand = engine.clock(), _WebhookErrand(merchant, event, event.seen)
        change = decide(payment, Notified(event.seen), now, merchant.policy)
        if await engine.commit(errand, change, now):
            await engine.follow(errand, change)
            return errand.outcome
        if await receipts.has_event(engine.database, merchant.id, event.id):
            return Outcome.DUPLICATE
    raise Contended


async def _payment_for(engine: Engine, merchant: Merchant, seen: Report) -> Payment | None:
    payment_id = seen.payment_id
    if payment_id is None and seen.charge_id is not None:
        payment_id = await charge_owner(engine.database, merchant.id, seen.charge_id)
    return await load_payment(engine.database, merchant.id, payment_id) if payment_id else None


async def _set_aside(engine: Engine, merchant: Merchant, event: WebhookEvent) -> Outcome:
    try:
        await engine.database.write(
            [receipts.claim_event(merchant.id, event.id, None, engine.clock())]
        )
    except Conflict:
        return Outcome.DUPLICATE
    return Outcome.UNKNOWN_PAYMENT if event.seen or event.is_foreign else Outcome.UNHANDLED_TYPE
