"""Stripe's balance transactions as settlement lines, under the ids that its files give them."""

from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import stripe
from msgspec import Struct

from payonce.providers.port import (
    IncompleteListing,
    LineKind,
    ListingForbidden,
    SettlementLine,
    UnfitAmount,
)
from payonce.providers.stripe.amounts import from_stripe
from payonce.providers.stripe.classification import describe
from payonce.providers.stripe.objects import (
    KINDS,
    MERCHANT_ID,
    MINIMUM_BALANCE,
    Id,
    Object,
    Word,
)
from payonce.providers.stripe.provenance import INSTALL
from payonce.providers.stripe.transport import Transport
from payonce_model.core.money import Money
from payonce_model.core.time import SECOND, Instant


class _Trace(Struct):
    value: str | None = None  # the bank's reference


class _Payout(Object):
    automatic: bool
    reconciliation_status: Word
    statement_descriptor: str | None = None
    trace_id: _Trace | None = None

    @property
    def can_be_itemized(self) -> bool:
        return self.automatic and self.reconciliation_status == "completed"

    @property
    def bank_text(self) -> str | None:
        return (self.trace_id.value if self.trace_id else None) or self.statement_descriptor


class _Source(Object):
    """A charge, refund, dispute, payout or other object; never an intent. Each has other fields."""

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
    type: Word | None = None
    source: _Source | Id | None = None


class _Funds(Struct):
    amount: int
    currency: Word


class _Balance(Struct):
    available: list[_Funds]
    pending: list[_Funds]


async def balances(transport: Transport) -> list[Money]:
    """A transaction is listed while its money is still pending, so that counts too."""
    with _as_incomplete("balances"):
        stated = await transport.get("balance", _Balance)
    totals: Counter[str] = Counter()
    for funds in stated.available + stated.pending:
        # The lines in such a currency are unreadable too, and each is an exception.
        with suppress(UnfitAmount):
            money = from_stripe(funds.amount, funds.currency)
            totals[money.currency] += money.amount
    return [Money(amount, currency) for currency, amount in sorted(totals.items())]


async def settlement_lines(
    transport: Transport, start: Instant | None, end: Instant
) -> AsyncIterator[SettlementLine]:
    """The period includes its start and not its end."""
    # Stripe's times are whole seconds, so rounding both bounds up selects the same ones.
    bounds = {"gte": start, "lt": end}
    period = {name: -(-at // SECOND) for name, at in bounds.items() if at is not None}
    bank_texts: dict[str | None, str | None] = {}
    paid_out: set[str] = set()

    async def new_lines(payout_id: str | None, **filters: Any) -> AsyncIterator[SettlementLine]:
        with _as_incomplete("balance transactions"):
            async for item in transport.each(
                "balance_transactions", _Transaction, expand=["data.source"], **filters
            ):
                if item.id not in paid_out:
                    yield _line(item, payout_id, bank_texts)

    # A transaction does not name its payout, so each payout is asked for its transactions.
    with _as_incomplete("payouts"):
        async for payout in transport.each("payouts", _Payout, created=period):
            bank_texts[payout.id] = payout.bank_text
            if payout.can_be_itemized:
                async for line in new_lines(payout.id, payout=payout.id):
                    paid_out.add(line.id)
                    yield line
    async for line in new_lines(None, created=period):
        yield line


@contextmanager
def _as_incomplete(noun: str) -> Iterator[None]:
    try:
        yield
    except IncompleteListing:
        raise
    except Exception as error:
        cause = describe(error)
        kind = ListingForbidden if isinstance(error, stripe.PermissionError) else IncompleteListing
        raise kind(f"Stripe's {noun} could not all be read: {cause}.") from None


def _line(
    item: _Transaction, payout_id: str | None, bank_texts: dict[str | None, str | None]
) -> SettlementLine:
    try:
        gross, fee, net = (from_stripe(n, item.currency) for n in (item.amount, item.fee, item.net))
    except UnfitAmount:
        listed = f"a {item.reporting_category} with a net of {item.net} in {item.currency}"
        nothing = item.currency.upper(), 0, 0, 0, None, None
        return SettlementLine(0, item.id, LineKind.UNREADABLE, listed, *nothing)
    word = item.type if item.type in MINIMUM_BALANCE else item.reporting_category
    kind = KINDS.get(word or "", LineKind.UNKNOWN)
    line = SettlementLine(
        number=0,
        id=item.id,
        kind=kind,
        type=item.reporting_category,
        currency=gross.currency,
        gross=gross.amount,
        fee=fee.amount,
        net=net.amount,
        amount=None,
        amount_currency=None,
        payout_id=payout_id,
        earliest_at=item.created * SECOND,
        latest_at=item.created * SECOND,
        adds_up=item.amount - item.fee == item.net,
    )
    if item.source is None:
        return line
    source = _Source(id=item.source) if isinstance(item.source, str) else item.source
    is_charge = kind is LineKind.CAPTURE or source.id.startswith(("ch_", "py_"))
    paid = _converted_from(item, source)
    return line._replace(
        amount=paid.amount if paid else None,
        amount_currency=paid.currency if paid else None,
        charge_id=source.payment_intent,
        settlement_charge_id=source.id if is_charge else source.charge,
        source_id=None if is_charge else source.id,
        bank_text=bank_texts.get(source.id) if kind is LineKind.PAYOUT else None,
        install_id=source.tag(INSTALL),
        merchant_id=source.tag(MERCHANT_ID),
    )


def _converted_from(item: _Transaction, source: _Source) -> Money | None:
    """What the customer paid or got back, if that was in another currency."""
    amount = source.amount_captured or source.amount
    if amount is None or source.currency is None or source.currency == item.currency:
        return None
    # The capture's own line already leaves out what was released.
    is_release = item.reporting_category == "partial_capture_reversal"
    try:
        return from_stripe(0 if is_release else amount, source.currency)
    except UnfitAmount:
        return None  # no payment of ours is in such a currency
