"""The provider's webhooks. An event's id is recorded in the same commit as its effect."""

from collections.abc import Mapping, Sequence

from payonce.db.port import Conflict, Write
from payonce.kernel import receipts
from payonce.kernel.execute import CommandContext, ConflictRetry, Contended, Kernel
from payonce.kernel.merchants import Merchant
from payonce.payments.queries import charge_owner, load_payment
from payonce.providers.port import WebhookEvent
from payonce_model.core.calls import Outcome, Report
from payonce_model.core.time import Instant
from payonce_model.payments.change import Change
from payonce_model.payments.decide import decide
from payonce_model.payments.inputs import Notified
from payonce_model.payments.records import Payment


class _WebhookContext(CommandContext):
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
    kernel: Kernel, merchant: Merchant, body: bytes, headers: Mapping[str, str]
) -> Outcome:
    event = await merchant.provider.read_webhook(body, headers, kernel.clock())
    async for _ in ConflictRetry():
        payment = event.seen and await _payment_for(kernel, merchant, event.seen)
        if not payment or not event.seen:
            return await _set_aside(kernel, merchant, event)
        now, context = kernel.clock(), _WebhookContext(merchant, event, event.seen)
        change = decide(payment, Notified(event.seen), now, merchant.policy)
        if await kernel.commit(context, change, now):
            await kernel.follow(context, change)
            return context.outcome
        if await receipts.has_event(kernel.database, merchant.id, event.id):
            return Outcome.DUPLICATE
    raise Contended


async def _payment_for(kernel: Kernel, merchant: Merchant, seen: Report) -> Payment | None:
    payment_id = seen.payment_id
    if payment_id is None and seen.charge_id is not None:
        payment_id = await charge_owner(kernel.database, merchant.id, seen.charge_id)
    return await load_payment(kernel.database, merchant.id, payment_id) if payment_id else None


async def _set_aside(kernel: Kernel, merchant: Merchant, event: WebhookEvent) -> Outcome:
    try:
        await kernel.database.write(
            [receipts.claim_event(merchant.id, event.id, None, kernel.clock())]
        )
    except Conflict:
        return Outcome.DUPLICATE
    return Outcome.UNKNOWN_PAYMENT if event.seen or event.is_foreign else Outcome.UNHANDLED_TYPE
