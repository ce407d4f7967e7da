"""All that must be checked of one commerce record. `payonce audit` and the stateful machines each
load the records in their own way, and both ask here what to pass to `check`."""

from collections.abc import Collection, Container, Iterable, Iterator, Sequence

from payonce_model.billing.records import Renewal, Subscription
from payonce_model.core.pools import Balance
from payonce_model.core.records import Record
from payonce_model.orders.promotions import Promotion
from payonce_model.orders.records import Order
from payonce_model.orders.wallets import Wallet
from payonce_model.payments.records import Payment
from payonce_spec.describing import describe_order, describe_returned_refunds
from payonce_spec.invariants.books import Posting
from payonce_spec.invariants.orders import Sale
from payonce_spec.invariants.pools import Redemptions, StoredValue
from payonce_spec.invariants.repayments import Debt, Owed, Purchase
from payonce_spec.invariants.subscriptions import Attempts


def of_order(
    order: Order,
    children: Sequence[Record],
    payment: Payment | None,
    postings: Iterable[Posting],
    open_case_ids: Collection[str],
    *,
    is_payment_due: bool = False,
) -> tuple[Sale, Purchase, Owed]:
    """`open_case_ids` must hold those of the order and those of its payment."""
    sale = describe_order(order, children, payment, postings, {*open_case_ids})
    by_wallets = sale.wallet_amount if sale.was_paid else 0
    purchase = purchase_of(payment, by_wallets, sale.given_to_wallets)
    returned = describe_returned_refunds(payment, open_case_ids) if payment else ()
    for_returned = sum(each.in_open_cases for each in returned if isinstance(each, Debt))
    owed = Owed(
        order.id,
        amount=max(0, sale.owed_to_card - sale.card_has_back("succeeded")),
        pending=sale.card_has_back("pending") - sale.card_has_back(),
        in_open_cases=sale.in_open_case + for_returned,
        is_due=sale.is_due or is_payment_due,
        is_held=purchase.disputed > 0,
    )
    return sale, purchase, owed


def purchase_of(payment: Payment | None, by_wallets: int = 0, to_wallets: int = 0) -> Purchase:
    if payment is None:
        return Purchase(by_wallets, to_wallets=to_wallets)
    live = [each for each in payment.refunds if each.state in ("pending", "succeeded")]
    return Purchase(
        by_wallets + payment.amount_captured,
        refunded=sum(each.amount for each in live if each.origin != "provider"),
        to_wallets=to_wallets,
        paid_elsewhere=payment.amount_paid_elsewhere,
        refunded_at_provider=sum(each.amount for each in live if each.origin == "provider"),
        charged_back=payment.amount_charged_back,
        disputed=payment.amount_disputed,
    )


def of_renewal(
    renewal: Renewal,
    subscription: Subscription,
    payments: Sequence[Payment],
    open_case_ids: Container[str | None],
) -> Iterator[Attempts | Owed | Purchase]:
    yield Attempts(renewal.attempts, len(payments))
    yield from (purchase_of(each) for each in payments if each.refunds)
    if renewal.state not in ("due", "unpaid"):
        return
    # Only the present period is charged unasked. A failed signup is due to be waived.
    is_present = renewal.state == "due"
    wakes_at, wanted_at = subscription.due_at, subscription.lapse_at or subscription.retry_at
    is_scheduled = wakes_at is not None and wanted_at is not None and wakes_at <= wanted_at
    yield Owed(
        renewal.id,
        renewal.amount,
        pending=sum(each.amount for each in payments if each.is_open),
        in_open_cases=renewal.amount if renewal.case_id in open_case_ids else 0,
        is_due=renewal.due_at is not None or (is_present and is_scheduled),
        is_held=is_present and bool(subscription.attempt or subscription.disputed_payment_ids),
    )


def redeems(order: Order) -> bool:
    """Whether it counts as a use of its promotion."""
    return order.is_holding or (order.paid_at is not None and order.state != "canceled")


def of_promotion(promotion: Promotion, uses: Balance, customer_ids: Iterable[str]) -> Redemptions:
    caps = promotion.max_redemptions, promotion.max_per_customer
    return Redemptions(*caps, tuple(customer_ids), uses.spent + uses.held)


def of_wallet(wallet: Wallet, balance: Balance) -> StoredValue:
    """As of its expiry or its last change: whoever reads an overdue one expires it first."""
    at = wallet.expires_at if wallet.state == "expired" else wallet.updated_at
    return StoredValue(wallet.state, balance.available, wallet.expires_at, at or 0)
