"""A customer's standing across features: what their wallets paid, and who owes whom."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from payonce.clock import to_datetime
from payonce.db.paging import Window
from payonce.kernel import records
from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchant
from payonce.payments import charged, queries
from payonce.payments.charged import ChargeSummary, Purchase, WalletPayment
from payonce.web.console.handlers import link
from payonce_model.billing.records import Renewal, Subscription
from payonce_model.core.records import Record
from payonce_model.lifecycles.renewal import DUE, UNPAID
from payonce_model.orders.records import Order
from payonce_model.orders.wallets import EntryType, Wallet, WalletEntry
from payonce_model.payments.records import Payment

R = TypeVar("R", bound=Record)

# Each takes a query of its own.
MAX_WALLETS = 500

_CAME_BACK = "A refund came back from their bank."


class Debt(NamedTuple):
    amount: int
    currency: str
    reason: str
    # The page on which it is settled.
    id: str
    address: str


async def history(kernel: Kernel, merchant: Merchant, kind: type[R], customer: str) -> list[R]:
    """Newest first, and as many as are read of their payments."""
    return await _latest(kernel, merchant, kind, queries.MAX_HISTORY, customer_id=customer)


async def _latest(
    kernel: Kernel, merchant: Merchant, kind: type[R], limit: int, **wanted: object
) -> list[R]:
    page = await records.list_records(kernel, merchant.id, kind, Window(limit), **wanted)
    return [each for each in page.data if isinstance(each, kind)]


async def summarize_charges(kernel: Kernel, merchant: Merchant, customer: str) -> ChargeSummary:
    orders = await history(kernel, merchant, Order, customer)
    entries: list[WalletEntry] = []
    for wallet in await _latest(kernel, merchant, Wallet, MAX_WALLETS, customer_id=customer):
        if room := queries.MAX_HISTORY - len(entries):
            entries += await _latest(kernel, merchant, WalletEntry, room, parent_id=wallet.id)
    by_wallet = [*_paid_orders(orders), *_spends(entries)]
    return await charged.summarize_charges(kernel, merchant, customer, by_wallet)


def _paid_orders(orders: Sequence[Order]) -> Iterator[WalletPayment]:
    """Those that a card paid alone are here too, since one may look like a wallet's."""
    for order in orders:
        if order.paid_at is not None:
            due_back = sum(tender.returned for tender in order.tenders)
            purchase = Purchase(
                order.id,
                link(f"/commerce/orders/{order.id}"),
                order.total,
                order.currency,
                to_datetime(order.paid_at),
                order.state,
                is_given_back=max(due_back, order.amount_repaid) >= order.total,
                payment_id=order.card.payment_id if order.card and order.card_amount else None,
            )
            yield WalletPayment(purchase, order.total - order.card_amount, order.given_to_wallets)


def _spends(entries: Sequence[WalletEntry]) -> Iterator[WalletPayment]:
    for entry in entries:
        if entry.type is EntryType.SPEND:
            address = link(f"/commerce/wallets/{entry.parent_id}")
            about = entry.amount, entry.currency, to_datetime(entry.created_at)
            purchase = Purchase(entry.id, address, *about, "spent", entry.reference)
            yield WalletPayment(purchase, entry.amount, 0)


async def owed_to(kernel: Kernel, merchant: Merchant, customer: str) -> list[Debt]:
    debts: dict[str, Debt] = {}
    for each in charged.customer_ids(merchant, customer):
        for line in await queries.history(kernel.database, merchant.id, each):
            if line.amount_owed and (paid := await kernel.load(merchant.id, Payment, line.id)).debt:
                address = link(f"/payments/{paid.id}")
                debts[paid.id] = Debt(paid.debt, paid.currency, _CAME_BACK, paid.id, address)
    for order in await history(kernel, merchant, Order, customer):
        if order.card and order.amount_owed:
            # Its payment's debt is the same money, since any refund counts toward a return.
            known = debts.get(order.card.payment_id)
            if not known or known.amount < order.amount_owed:
                address = link(f"/commerce/orders/{order.id}")
                about = order.amount_owed, order.currency, _why_unpaid(order), order.id, address
                debts[order.card.payment_id] = Debt(*about)
    return list(debts.values())


def _why_unpaid(order: Order) -> str:
    assert order.card
    if order.case_id:
        return "The refund for a return or cancellation failed."
    if order.card.is_disputed:
        return "The refund for a return or cancellation waits for a dispute to end."
    if order.card.bounced:
        return _CAME_BACK
    return "The refund for a return or cancellation is not confirmed yet."


async def owed_by(kernel: Kernel, merchant: Merchant, customer: str) -> list[Debt]:
    plans = {each.id: each for each in await history(kernel, merchant, Subscription, customer)}
    debts = []
    for renewal in await history(kernel, merchant, Renewal, customer):
        plan = plans.get(renewal.parent_id)
        # A signup that has never been paid has had nothing, and lapses without a debt.
        if renewal.state is UNPAID or (renewal.state is DUE and not (plan and plan.is_signup)):
            standing = "is unpaid" if renewal.state is UNPAID else "is due"
            reason = f"Period {renewal.period} {standing}."
            debts.append(_of_plan(renewal.parent_id, renewal.amount, renewal.currency, reason))
    reason = "It was too little to charge, and is added to the next renewal."
    return debts + [
        _of_plan(each.id, -each.credit, each.plan.currency, reason)
        for each in plans.values()
        if each.credit < 0 and not each.ended_at
    ]


async def credit_of(kernel: Kernel, merchant: Merchant, customer: str) -> list[Debt]:
    reason = "It pays later renewals, and is never paid out."
    return [
        _of_plan(each.id, each.credit, each.plan.currency, reason)
        for each in await history(kernel, merchant, Subscription, customer)
        if each.credit > 0 and not each.ended_at
    ]


def _of_plan(id: str, amount: int, currency: str, reason: str) -> Debt:
    return Debt(amount, currency, reason, id, link(f"/commerce/subscriptions/{id}"))
