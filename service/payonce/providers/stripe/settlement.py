"""Balance transactions as settlement lines, under the ids that Stripe's files give them."""

from collections.abc import AsyncIterator

from payonce.providers.lines import LineKind, SettlementLine
from payonce.providers.stripe.categories import KINDS
from payonce.providers.stripe.listings import BalanceTransaction, Listings
from payonce_model.instants import Instant


async def settlement_lines(
    listings: Listings, start: Instant | None, end: Instant
) -> AsyncIterator[SettlementLine]:
    # A transaction does not name its payout, so each payout is asked for its transactions.
    carried: set[str] = set()
    bank_texts: dict[str | None, str | None] = {}
    async for payout in listings.payouts(start, end):
        bank_texts[payout.id] = payout.trace_id or payout.statement_descriptor
        if payout.can_be_itemized:
            async for transaction in listings.payout_transactions(payout.id):
                if transaction.id not in carried:
                    carried.add(transaction.id)
                    yield _line(transaction, payout.id, bank_texts.get(transaction.source_id))
    async for transaction in listings.balance_transactions(start, end):
        if transaction.id not in carried:
            yield _line(transaction, None, bank_texts.get(transaction.source_id))


def _line(item: BalanceTransaction, payout_id: str | None, bank_text: str | None) -> SettlementLine:
    kind = KINDS.get(item.reporting_category, LineKind.UNKNOWN)
    is_capture, paid = kind is LineKind.CAPTURE, item.converted_from
    return SettlementLine(
        number=0,
        id=item.id,
        kind=kind,
        type=item.reporting_category,
        currency=item.currency,
        gross=item.amount,
        fee=item.fee,
        net=item.net,
        amount=paid.amount if paid else None,
        amount_currency=paid.currency if paid else None,
        charge_id=item.intent_id,
        settlement_charge_id=item.source_id if is_capture else item.charge_id,
        source_id=None if is_capture else item.source_id,
        payout_id=payout_id,
        bank_text=bank_text if kind is LineKind.PAYOUT else None,
        earliest_at=item.created_at,
        latest_at=item.created_at,
        adds_up=item.amount - item.fee == item.net,
    )
