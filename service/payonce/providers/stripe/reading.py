"""Reading objects as they are now, at our own API version."""

from urllib.parse import quote

from payonce.providers.stripe import observations
from payonce.providers.stripe.objects import Dated, Dispute, Intent, Refund
from payonce.providers.stripe.transport import Transport
from payonce_model.payments.observations import ChargeSeen, Report

WITH_FEE = ["latest_charge.balance_transaction"]


def path_of(collection: str, object_id: str | None) -> str:
    assert object_id, "a two-step charge has its id before anything else is asked of it"
    return f"{collection}/{quote(object_id, safe='')}"


async def read_intent(transport: Transport, intent_id: str | None, *, urgent: bool) -> Intent:
    path = path_of("payment_intents", intent_id)
    return await transport.get(path, Intent, urgent=urgent, expand=WITH_FEE)


async def with_refunds_and_disputes(transport: Transport, intent: Intent) -> list[Report]:
    seen = observations.of_intent(intent)
    found = [seen]
    if isinstance(seen, ChargeSeen) and not seen.is_captured:
        return found
    refunds = transport.each("refunds", Refund, payment_intent=intent.id)
    # Oldest first, as they happened.
    found += reversed(
        [await _placed_in_time(transport, refund, intent.id) async for refund in refunds]
    )
    disputes = transport.each("disputes", Dispute, payment_intent=intent.id)
    found += reversed([observations.of_dispute(dispute, intent.id) async for dispute in disputes])
    return found


async def _placed_in_time(transport: Transport, refund: Refund, intent_id: str) -> Report:
    """Only the transaction that brought a failed refund's money back says when it failed."""
    if refund.failure_balance_transaction is None:
        return observations.of_refund(refund, intent_id)
    path = path_of("balance_transactions", refund.failure_balance_transaction)
    return observations.of_refund(refund, intent_id, (await transport.get(path, Dated)).created)
