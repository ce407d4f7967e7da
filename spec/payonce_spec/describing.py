"""The model's records and the provider's books, as the plain records that invariants read."""

from collections.abc import Container, Iterable, Iterator, Sequence

from payonce_model.billing.records import Renewal, Subscription, SubscriptionReference
from payonce_model.core.policy import Traits
from payonce_model.core.records import Record
from payonce_model.core.time import MINUTE
from payonce_model.orders.products import ITEM, Price, Product
from payonce_model.orders.records import Approval, Cancellation, Fulfilment, Order, Return
from payonce_model.payments.records import Payment
from payonce_spec.invariants.books import Ledger, Posting
from payonce_spec.invariants.orders import Added, Approved, Claim, Repaid, Sale, SoldLine
from payonce_spec.invariants.pools import PriceHistory, PricePeriod
from payonce_spec.invariants.records import Charge, Ours, Part, TheirPart, Theirs
from payonce_spec.invariants.repayments import Debt, ReturnedRefund
from payonce_spec.invariants.subscriptions import Billed, FirstOrder, Period, Proceeds, Try
from payonce_spec.provider import Books, can_take_money


def describe_payment(payment: Payment) -> Ours:
    return Ours(
        id=payment.id,
        state=payment.state.value,
        amount=payment.amount,
        currency=payment.currency,
        reference=payment.params.reference,
        provider_charge_id=payment.provider_charge_id,
        pending_action=payment.pending_action and payment.pending_action.value,
        amount_captured=payment.amount_captured,
        amount_refunded=payment.amount_refunded,
        amount_refundable=payment.amount_refundable,
        amount_owed=payment.amount_owed,
        amount_disputed=payment.amount_disputed,
        amount_charged_back=payment.amount_charged_back,
        net=payment.net,
        refunds=tuple(
            Part(r.id, r.state.value, r.amount, r.provider_refund_id, r.version)
            for r in payment.refunds
        ),
        disputes=tuple(
            Part(d.id, d.state.value, d.amount, d.provider_dispute_id, d.version)
            for d in payment.disputes
        ),
        version=payment.version,
        amount_paid_elsewhere=payment.amount_paid_elsewhere,
        amount_cleared=payment.amount_cleared,
    )


def describe_ledger(payment: Payment, postings: Iterable[Posting]) -> Ledger:
    fees = (payment.fee, *(dispute.fee for dispute in payment.disputes))
    return Ledger(
        describe_payment(payment),
        tuple(postings),
        tuple((fee.currency, fee.amount) for fee in fees if fee),
        tuple((held.currency, held.received - held.returned) for held in payment.suspense),
    )


def describe_cases(payment: Payment) -> dict[str, tuple[str, str, str]]:
    return {
        case.case_id: (case.kind.value, case.subject, "resolved" if case.resolved else "open")
        for case in payment.cases
    }


def describe_overdue(payment: Payment) -> frozenset[str]:
    return frozenset(c.subject for c in payment.cases if c.kind == "overdue" and not c.resolved)


def describe_books(books: Books, traits: Traits) -> Theirs:
    return Theirs(
        tuple(
            Charge(c.subject, c.amount_captured or 0, can_take_money(books, c, traits))
            for c in books.charges
        ),
        tuple(TheirPart(r.subject, r.status.value, r.amount, r.refund_id) for r in books.refunds),
        tuple(TheirPart(d.subject, d.status.value, d.amount) for d in books.disputes),
    )


def describe_order(
    order: Order,
    children: Sequence[Record],
    payment: Payment | None,
    postings: Iterable[Posting],
    open_case_ids: Container[str | None],
) -> Sale:
    """`children` are the records whose parent it is; `postings` name it as their cause."""
    approvals = (c for c in children if isinstance(c, Approval) and c.id == order.approval_id)
    lines = {n.sku: SoldLine(n.quantity, n.unit_price, n.discount, n.returned) for n in order.lines}
    return Sale(
        id=order.id,
        state=order.state.value,
        customer_id=order.customer_id,
        revision=order.revision,
        currency=order.currency,
        total=order.total,
        was_paid=order.paid_at is not None,
        lines=tuple(lines.values()),
        claims=tuple(_claims(order)),
        card_amount=sum(tender.amount for tender in order.tenders if tender.wallet_id is None),
        approval=next(
            (Approved(a.customer_id, a.revision, a.total, a.state) for a in approvals), None
        ),
        payment=describe_payment(payment) if payment else None,
        own_refund_ids=order.refund_ids,
        repaid=tuple(_repaid(children)),
        fulfilment=next((c.state.value for c in children if isinstance(c, Fulfilment)), None),
        postings=tuple(postings),
        in_open_case=order.case_amount if order.case_id in open_case_ids else 0,
        is_due=order.due_at is not None,
        refunded_elsewhere=payment.refunded_elsewhere if payment else 0,
        adjustments=tuple(
            Added(a.kind, a.amount, lines.get(a.sku or "")) for a in order.adjustments
        ),
        allotted=sum(tender.returned for tender in order.tenders),
    )


def _claims(order: Order) -> Iterator[Claim]:
    if not order.is_holding and order.paid_at is None:
        return
    for line in order.lines:
        if line.stock_pool_id:
            yield Claim(line.stock_pool_id, ITEM, line.quantity, line.restocked)
    for use in order.uses:
        yield Claim(use.pool_id, use.unit, use.amount, 0)
    for tender in order.tenders:
        if tender.wallet_id:
            yield Claim(
                tender.wallet_id, order.currency, tender.amount, tender.returned - tender.withheld
            )


def _repaid(children: Sequence[Record]) -> Iterator[Repaid]:
    for child in children:
        if isinstance(child, Return) or (isinstance(child, Cancellation) and child.accepted_at):
            to_card = sum(each.amount for each in child.repayments if each.wallet_id is None)
            yield Repaid(child.state == "completed", child.amount - to_card, to_card)


def describe_prices(product: Product, children: Sequence[Record]) -> PriceHistory:
    prices = (child for child in children if isinstance(child, Price))
    periods = (PricePeriod(p.amount or 0, p.live_at, p.ended_at) for p in prices if p.live_at)
    return PriceHistory(product.price, tuple(periods))


def describe_subscription(
    subscription: Subscription,
    renewals: Iterable[tuple[Renewal, Sequence[Payment]]],
    case_ids: Container[str | None],
    order: Order | None,
    order_payment: Payment | None,
    reference: SubscriptionReference | None,
) -> Billed:
    attempt, holder_id = subscription.attempt, reference and reference.subscription_id
    prepaid_until_at = subscription.prepaid_until_at
    has_trial = subscription.anchor_at - subscription.created_at >= MINUTE
    has_trial &= prepaid_until_at != subscription.anchor_at
    periods = sorted(
        (_period(subscription, *pair, case_ids) for pair in renewals), key=lambda p: p.number
    )
    billed_from_at = subscription.anchor_at
    if subscription.parent_id:
        billed_from_at = periods[0].starts_at if periods else subscription.period_ends_at
        billed_from_at = prepaid_until_at or billed_from_at
    cycle_starts_at = subscription.cycle_starts_at or subscription.period_starts_at or 0
    return Billed(
        subscription.id,
        subscription.state,
        (subscription.plan.amount, subscription.plan.currency),
        billed_from_at,
        2 if subscription.parent_id else 1,
        subscription.period,
        subscription.paid_through_at,
        subscription.unpaid_periods,
        subscription.declines,
        is_waiting=attempt is not None,
        is_scheduled=subscription.due_at is not None,
        periods=tuple(periods),
        order=_order(subscription, order, order_payment) if order else None,
        began_as_signup=not (subscription.parent_id or has_trial or prepaid_until_at),
        end_reason=subscription.end_reason,
        has_case=subscription.case_id in case_ids,
        is_stopping_a_charge=attempt is not None and attempt.is_to_be_canceled,
        disputed_payment_ids=subscription.disputed_payment_ids,
        is_reviewed=subscription.reviewed_at is not None,
        holds_its_reference=holder_id == subscription.id if subscription.reference else None,
        retries=len(subscription.retry_days),
        was_left_to_customer=subscription.left_to_customer_at is not None,
        prepaid_until_at=prepaid_until_at,
        trial_ends_at=subscription.anchor_at if has_trial else None,
        access_until_at=subscription.access_until_at,
        is_changed=subscription.is_changed,
        credit=subscription.credit,
        cycle=(cycle_starts_at, subscription.period_ends_at),
        credit_withheld=subscription.credit_withheld,
    )


def _order(subscription: Subscription, order: Order, payment: Payment | None) -> FirstOrder:
    return FirstOrder(
        order.state,
        _proceeds(payment) if payment else None,
        sum(each.amount - each.returned for each in order.tenders if each.wallet_id),
        counts_as_paid=subscription.order_reversal_reason is None,
    )


def _period(
    subscription: Subscription,
    renewal: Renewal,
    payments: Sequence[Payment],
    case_ids: Container[str | None],
) -> Period:
    return Period(
        renewal.period,
        renewal.state,
        renewal.starts_at,
        renewal.ends_at,
        renewal.unpaid_reason,
        renewal.case_id in case_ids,
        renewal.reinstated_at is not None,
        tuple(_try(subscription, each) for each in payments),
        renewal.kind,
        renewal.price,
        renewal.amount,
        renewal.unused,
    )


def _try(subscription: Subscription, payment: Payment) -> Try:
    since = subscription.reviewed_at
    return Try(
        payment.created_at,
        (payment.amount, payment.currency),
        payment.is_paid,
        payment.is_open,
        payment.failure_reason,
        dict(payment.params.metadata).get("prompt"),
        _proceeds(payment),
        is_before_upgrade=since is None
        or (since != subscription.created_at and payment.created_at < since),
        saved_method=payment.params.payment_method if payment.params.off_session else None,
    )


def _proceeds(payment: Payment) -> Proceeds:
    return Proceeds(
        payment.id,
        payment.amount_captured,
        payment.amount_refunded + payment.refunded_elsewhere - payment.amount_recovered,
        payment.amount_charged_back,
        payment.amount_disputed,
    )


def describe_returned_refunds(
    payment: Payment, open_case_ids: Container[str], *, is_due: bool = False
) -> Iterator[Debt | ReturnedRefund]:
    received = payment.amount_paid_back + payment.amount_paid_elsewhere
    promised = payment.amount_refunded + payment.refunded_elsewhere - payment.amount_recovered
    most = payment.amount_captured - payment.amount_charged_back
    stated = sum(
        case.amount or payment.child(case.subject).amount
        for case in payment.cases
        if case.kind == "refund_returned" and case.case_id in open_case_ids
    )
    booked = payment.amount_owed - payment.amount_cleared
    yield Debt(max(0, min(promised, most) - received), stated, is_due, booked)
    for refund in payment.refunds:
        reissues = (r for r in payment.refunds if r.reissue_of == refund.id and r.state != "failed")
        yield ReturnedRefund(refund.amount, sum(r.amount for r in reissues), refund.paid_elsewhere)


def describe_unpaid_period(renewal: Renewal, open_case_ids: Container[str | None]) -> Debt:
    is_owed = renewal.state == "unpaid" and renewal.unpaid_reason in ("missed", "lapsed")
    amount = renewal.amount if is_owed else 0
    return Debt(amount, amount if renewal.case_id in open_case_ids else 0, bool(renewal.due_at))
