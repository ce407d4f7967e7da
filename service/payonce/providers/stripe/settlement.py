"""Payouts and balance transactions, in ISO 4217 minor units of the settlement currency.

Each listing is newest first and holds one page in memory. It runs to its end or raises
IncompleteListing, so nothing may be concluded from it before it has ended.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from payonce.providers.port import IncompleteListing, LineKind, SettlementLine
from payonce.providers.stripe.amounts import UnfitAmount, from_stripe
from payonce.providers.stripe.classification import describe
from payonce.providers.stripe.objects import KINDS, Id, Object, Word
from payonce.providers.stripe.observations import path_of
from payonce.providers.stripe.transport import Transport
from payonce_model.core.money import Money
from payonce_model.core.time import SECOND, Instant


@dataclass(frozen=True, slots=True)
class Payout:
    id: str
    amount: int
    currency: str
    can_be_itemized: bool
    statement_descriptor: str | None
    trace_id: str | None  # the bank's reference


@dataclass(frozen=True, slots=True)
class BalanceTransaction:
    id: str
    reporting_category: str
    source_id: str | None  # a charge, refund, dispute or payout; never an intent
    amount: int
    fee: int
    net: int
    currency: str
    created_at: Instant
    intent_id: str | None
    charge_id: str | None  # of a refund or a dispute
    converted_from: Money | None  # what the customer saw, if that was another currency


class _Trace(Struct):
    value: str | None = None


class _Payout(Object):
    amount: int
    currency: Word
    automatic: bool
    reconciliation_status: Word
    statement_descriptor: str | None = None
    trace_id: _Trace | None = None


class _Source(Object):
    """It can be any of many kinds of object, and only a payment's have these fields."""

    amount: int | None = None
    amount_captured: int | None = None
    currency: Word | None = None
    payment_intent: Id | None = None
    charge: Id | None = None


class _Transaction(Object):
    reporting_category: Word
    amount: int
    fee: int
    net: int
    currency: Word
    created: int
    source: _Source | Id | None = None


class Listings:
    """A period includes its start and not its end."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def payouts(
        self, start: Instant | None = None, end: Instant | None = None
    ) -> AsyncIterator[Payout]:
        with _complete("payouts"):
            async for payout in self._transport.each("payouts", _Payout, **_period(start, end)):
                yield _payout(payout)

    def balance_transactions(
        self, start: Instant | None = None, end: Instant | None = None
    ) -> AsyncIterator[BalanceTransaction]:
        return self._transactions(_period(start, end))

    async def payout_transactions(self, payout_id: str) -> AsyncIterator[BalanceTransaction]:
        with _complete("payouts"):
            payout = _payout(await self._transport.get(path_of("payouts", payout_id), _Payout))
        if not payout.can_be_itemized:
            raise IncompleteListing(
                f"Stripe cannot itemize {payout.id}: it is manual, or not yet reconciled there."
            )
        async for transaction in self._transactions({"payout": payout.id}):
            yield transaction

    async def _transactions(self, filters: dict[str, Any]) -> AsyncIterator[BalanceTransaction]:
        with _complete("balance transactions"):
            async for item in self._transport.each(
                "balance_transactions", _Transaction, expand=["data.source"], **filters
            ):
                yield _transaction(item)


@contextmanager
def _complete(noun: str) -> Iterator[None]:
    try:
        yield
    except IncompleteListing:
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, UnfitAmount) else f"{describe(error)}."
        raise IncompleteListing(f"Stripe's {noun} could not all be read: {cause}") from None


def _period(start: Instant | None, end: Instant | None) -> dict[str, Any]:
    # Stripe's times are whole seconds, so rounding both bounds up selects the same ones.
    bounds = {"gte": start, "lt": end}
    return {"created": {name: -(-at // SECOND) for name, at in bounds.items() if at is not None}}


def _payout(item: _Payout) -> Payout:
    money = from_stripe(item.amount, item.currency)
    return Payout(
        item.id,
        money.amount,
        money.currency,
        item.automatic and item.reconciliation_status == "completed",
        item.statement_descriptor,
        item.trace_id.value if item.trace_id else None,
    )


def _transaction(item: _Transaction) -> BalanceTransaction:
    gross, fee, net = (from_stripe(n, item.currency) for n in (item.amount, item.fee, item.net))
    source = _Source(id=item.source) if isinstance(item.source, str) else item.source
    return BalanceTransaction(
        item.id,
        item.reporting_category,
        source.id if source else None,
        gross.amount,
        fee.amount,
        net.amount,
        gross.currency,
        item.created * SECOND,
        source.payment_intent if source else None,
        source.charge if source else None,
        _converted_from(item, source) if source else None,
    )


def _converted_from(item: _Transaction, source: _Source) -> Money | None:
    amount = source.amount if source.amount_captured is None else source.amount_captured
    if amount is None or source.currency is None or source.currency == item.currency:
        return None
    # The capture's own line already leaves out what was released.
    is_release = item.reporting_category == "partial_capture_reversal"
    return from_stripe(0 if is_release else amount, source.currency)


# Balance transactions as settlement lines, under the ids that Stripe's files give them.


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
