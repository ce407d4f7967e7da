"""Payouts and balance transactions, in ISO 4217 minor units of the settlement currency.

Each listing is newest first and holds one page in memory. It runs to its end or raises
IncompleteListing, so nothing may be concluded from it before it has ended.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from payonce.providers.port import IncompleteListing
from payonce.providers.stripe.amounts import UnfitAmount, from_stripe
from payonce.providers.stripe.classification import describe
from payonce.providers.stripe.objects import Id, Object, Word
from payonce.providers.stripe.reading import path_of
from payonce.providers.stripe.transport import Transport
from payonce_model.instants import SECOND, Instant
from payonce_model.money import Money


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
