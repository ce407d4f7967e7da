"""PayPal's objects, in the model's terms.

A charge is an order. Once that is COMPLETED its status says no more, and may even hide a decline:
its authorizations and captures show what became of the money.

PayPal can show one loss twice, as a dispute and as a refund. `history` reports it once.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

from payonce.providers.paypal import tags
from payonce.providers.paypal.classification import Inconsistent, decline_of
from payonce.providers.paypal.objects import (
    Dispute,
    DisputePage,
    EventPage,
    Movement,
    Order,
    Transaction,
    instant,
)
from payonce.providers.paypal.transport import (
    AUTHORIZATIONS,
    CAPTURES,
    DISPUTES,
    EVENTS,
    ORDERS,
    PayPalError,
    Transport,
    path_of,
    timestamp,
)
from payonce_model.core.calls import (
    ChargeSeen,
    ChargeStatus,
    DisputeSeen,
    MethodDetails,
    NextAction,
    RefundSeen,
    Report,
    Unrecognized,
)
from payonce_model.core.money import Money
from payonce_model.core.time import DAY, HOUR, MINUTE, SECOND, Instant
from payonce_model.lifecycles.dispute import INQUIRY, LOST, OPEN, WON, DisputeState
from payonce_model.lifecycles.refund import FAILED, PENDING, SUCCEEDED

# A capture's statuses.
GIVEN_BACK = ("PARTIALLY_REFUNDED", "REFUNDED", "REVERSED")
PAID = ("COMPLETED", *GIVEN_BACK)
UNPAID = ("DECLINED", "FAILED")
# For these reasons a capture that has paid goes back to PENDING.
AFTER_PAYING = ("BUYER_COMPLAINT", "CHARGEBACK", "REFUNDED")
# Of an order's authorizations, the one whose status comes first here speaks for it.
AUTHORIZATION_STATUSES = {
    "CREATED": ChargeStatus.AUTHORIZED,
    "PENDING": ChargeStatus.PENDING,
    # These two are read only when the capture has failed, and are then reported with its reason.
    "PARTIALLY_CAPTURED": ChargeStatus.AUTHORIZED,
    "CAPTURED": ChargeStatus.AUTHORIZED,
    "VOIDED": ChargeStatus.CANCELED,
    "EXPIRED": ChargeStatus.CANCELED,
    "DENIED": ChargeStatus.DECLINED,
}
STANDING = ("CREATED", "PENDING", "PARTIALLY_CAPTURED")
REFUND_STATUSES = {
    "PENDING": PENDING,
    "COMPLETED": SUCCEEDED,
    # The model reads either as `returned` if it had succeeded.
    "FAILED": FAILED,
    "CANCELLED": FAILED,
}
UNRESOLVED = (
    "OPEN",
    "OTHER",
    "UNDER_REVIEW",
    "WAITING_FOR_BUYER_RESPONSE",
    "WAITING_FOR_SELLER_RESPONSE",
)
# Whether the seller pays. With a payout, PayPal pays the buyer itself.
OUTCOMES = {
    "RESOLVED_BUYER_FAVOUR": True,
    "ACCEPTED": True,
    "RESOLVED_SELLER_FAVOUR": False,
    "RESOLVED_WITH_PAYOUT": False,
    "CANCELED_BY_BUYER": False,
    "DENIED": False,
    "NONE": False,
}
REFUNDED, REVERSED = "PAYMENT.CAPTURE.REFUNDED", "PAYMENT.CAPTURE.REVERSED"
DISPUTES_AT_ONCE, EVENTS_AT_ONCE = 50, 300
# How long a reversal waits for its dispute to be listed.
DISPUTE_DELAY = HOUR
# How far apart PayPal may date a reversal and the debit that it stands for.
SAME_MOVEMENT = HOUR
# PayPal lists a dispute for 180 days after its last change.
DISPUTE_REACH = 179 * DAY


def redirect_to(url: str | None) -> NextAction | None:
    """It becomes a link on our payment page, so it must be a web address."""
    is_page = (url or "").startswith(("https://", "http://"))
    return NextAction("redirect_to_url", url) if is_page else None


def paid_captures(order: Order) -> list[Transaction]:
    return [
        each
        for each in order.payments.captures
        if each.status in PAID
        or (each.status == "PENDING" and each.status_details.reason in AFTER_PAYING)
    ]


def of_order(order: Order, merchant_id: str) -> ChargeSeen | Unrecognized:
    holds, captures = order.payments.authorizations, order.payments.captures
    if not (amount := order.unit.amount or next((each.amount for each in holds), None)):
        raise Inconsistent(f"order {order.id} has no amount")
    payment_id, asked = tags.of_order(order.unit, merchant_id).payment_id, amount.money
    seen = ChargeSeen(payment_id, order.id, ChargeStatus.PENDING, asked.amount, asked.currency)
    for noun, items, known in (
        ("capture", captures, (*PAID, *UNPAID, "PENDING")),
        ("authorization", holds, AUTHORIZATION_STATUSES),
    ):
        if odd := next((each for each in items if each.status not in known), None):
            saying = f"{noun} {odd.id} of order {order.id} is {odd.status}"
            return Unrecognized(payment_id, order.id, order.id, saying)
    if paid_captures(order):
        return _captured(replace(seen, method=_method(order)), order)
    if any(each.status == "PENDING" for each in captures):
        return seen
    if holds:
        return _held(replace(seen, method=_method(order)), order)
    if captures:
        return _declined(seen, ChargeStatus.DECLINED, captures[-1])
    if order.status == "APPROVED":
        return replace(seen, status=ChargeStatus.REQUIRES_ACTION, is_approved=True)
    if order.status in ("CREATED", "PAYER_ACTION_REQUIRED"):
        action = redirect_to(order.link("payer-action", "approve"))
        return replace(seen, status=ChargeStatus.REQUIRES_ACTION, next_action=action)
    if order.status == "VOIDED":
        return replace(seen, status=ChargeStatus.CANCELED)
    if order.status == "COMPLETED":
        raise Inconsistent(f"order {order.id} is COMPLETED, and lists no payment")
    return Unrecognized(payment_id, order.id, order.id, f"order {order.id} is {order.status}")


def _captured(seen: ChargeSeen, order: Order) -> ChargeSeen:
    captures = paid_captures(order)
    if any(each.amount.money.currency != seen.currency for each in captures):
        raise Inconsistent(f"order {order.id} was captured in another currency")
    given = (each.seller_receivable_breakdown.paypal_fee for each in captures)
    fees = [fee.money for fee in given if fee]
    has_fee = len(fees) == len(captures) and len({fee.currency for fee in fees}) == 1
    # Once it has been refunded, its last change is no longer the time at which it was paid.
    first = captures[0]
    paid_at = first.update_time if first.status == "COMPLETED" else None
    return replace(
        seen,
        status=ChargeStatus.CAPTURED,
        amount_captured=_total(captures),
        amount_refunded=_total([r for r in order.payments.refunds if r.status == "COMPLETED"]),
        fee=Money(sum(fee.amount for fee in fees), fees[0].currency) if has_fee else None,
        settlement_id=first.id,
        occurred_at=instant(paid_at or first.create_time),
    )


def _held(seen: ChargeSeen, order: Order) -> ChargeSeen:
    ranks, failed = list(AUTHORIZATION_STATUSES), order.payments.captures
    hold = min(order.payments.authorizations, key=lambda each: ranks.index(each.status))
    status, held = AUTHORIZATION_STATUSES[hold.status], hold.amount.money
    seen = replace(seen, amount=held.amount, currency=held.currency)
    if failed:
        return _declined(seen, status, failed[-1])
    if hold.status.endswith("CAPTURED"):
        raise Inconsistent(f"order {order.id} is captured, and lists no capture")
    if status is ChargeStatus.DECLINED:
        return _declined(seen, status, hold)
    return replace(seen, status=status)


def _declined(seen: ChargeSeen, status: ChargeStatus, transaction: Transaction) -> ChargeSeen:
    reason, advice = decline_of(transaction)
    return replace(seen, status=status, failure_reason=reason, advice=advice)


def _method(order: Order) -> MethodDetails | None:
    for kind, source in order.payment_source.items():
        brand = source.brand and source.brand.lower()
        return MethodDetails(kind, brand, source.last_digits, token=source.attributes.vault.id)
    return None


def _total(transactions: Sequence[Transaction]) -> int:
    return sum(each.amount.money.amount for each in transactions)


def of_refund(refund: Transaction, order_id: str, payment_id: str | None) -> Report:
    if (status := REFUND_STATUSES.get(refund.status)) is None:
        saying = f"refund {refund.id} is {refund.status}"
        return Unrecognized(payment_id, order_id, refund.id, saying)
    (refund_id, provenance), money = tags.of_refund(refund), refund.amount.money
    moved_at = instant(refund.update_time or refund.create_time)
    return RefundSeen(
        *(payment_id, order_id, refund.id, refund_id, status, money.amount, money.currency),
        failure_reason=f"refund_{refund.status.lower()}" if status is FAILED else None,
        sequence=(moved_at if status is FAILED else instant(refund.create_time)) or 0,
        occurred_at=moved_at,
        provenance=provenance,
    )


async def read_order(transport: Transport, order_id: str | None) -> Order:
    return await transport.get(path_of(ORDERS, order_id), Order)


async def order_of(transport: Transport, path: str) -> Order | None:
    """Of an authorization or a capture. None if PayPal gives no order that one payment could be."""
    transaction = await transport.find(path, Transaction)
    # A capture need not name its order, and then its authorization does.
    hold_id = transaction and not transaction.order_id and transaction.parent_in(AUTHORIZATIONS)
    if hold_id:
        transaction = await transport.find(path_of(AUTHORIZATIONS, hold_id), Transaction)
    return await find_order(transport, transaction.order_id) if transaction else None


async def order_of_capture(transport: Transport, capture_id: str | None) -> Order | None:
    return await order_of(transport, path_of(CAPTURES, capture_id)) if capture_id else None


async def find_order(transport: Transport, order_id: str | None) -> Order | None:
    """None also for another merchant's, and for one that pays several sellers."""
    order = await transport.find(path_of(ORDERS, order_id), Order) if order_id else None
    if order is None or len(order.purchase_units) > 1:
        return None
    whose = tags.of_order(order.unit, transport.account.merchant_id).merchant_id
    return None if whose == tags.ANOTHER_MERCHANT else order


async def history(transport: Transport, order: Order) -> list[Report]:
    """The charge, and then all its refunds and disputes."""
    charge = of_order(order, transport.account.merchant_id)
    if not isinstance(charge, ChargeSeen) or not charge.is_captured:
        return [charge]
    captures = paid_captures(order)
    disputes = [each for capture in captures for each in await _disputes_of(transport, capture)]
    refunds = list(order.payments.refunds)
    now = await transport.now()
    forgotten_at = now - DISPUTE_REACH
    changed = (each for each in captures if not _is_before(forgotten_at, each))
    if not (refunds or disputes) and any(each.status in GIVEN_BACK for each in changed):
        raise Inconsistent(f"order {order.id} has been refunded, and lists no refund")
    if charge.payment_id:
        # An old one may be the reversal of a dispute that is no longer listed. Both were booked.
        refunds = [r for r in refunds if tags.of_refund(r)[0] or not _is_before(forgotten_at, r)]
    unclaimed = [each for each in refunds if each.status == "COMPLETED"]
    reports: list[Report] = []
    for dispute in sorted(disputes, key=lambda each: instant(each.create_time) or 0):
        seen = _of_dispute(dispute, order.id, charge.payment_id)
        if isinstance(seen, DisputeSeen):
            twins = _refunds_like(dispute, seen, unclaimed)
            if reversal := await _reversal_among(transport, twins, dispute, seen):
                unclaimed.remove(reversal)
                refunds.remove(reversal)
                seen = replace(seen, reversal_id=reversal.id)
            elif twins and seen.status is LOST and _is_settled_by_refund(dispute):
                unclaimed.remove(twins[0])
                seen = replace(seen, status=WON)
        reports.append(seen)
    for refund in unclaimed:
        is_new = not tags.of_refund(refund)[0] and not _is_before(now - DISPUTE_DELAY, refund)
        if is_new and await _was_announced(transport, refund, REVERSED):
            raise Inconsistent(f"no dispute explains the reversal {refund.id} yet")
    paid_back = _total([each for each in refunds if each.status == "COMPLETED"])
    return [
        replace(charge, amount_refunded=paid_back),
        *(of_refund(refund, order.id, charge.payment_id) for refund in refunds),
        *reports,
    ]


def _is_before(at: Instant, transaction: Transaction) -> bool:
    return (instant(transaction.update_time or transaction.create_time) or at) < at


async def _disputes_of(transport: Transport, capture: Transaction) -> list[Dispute]:
    query = {"disputed_transaction_id": capture.id, "page_size": DISPUTES_AT_ONCE}
    page = await transport.get(DISPUTES, DisputePage, query)
    ids, queries = [item.dispute_id for item in page.items], set()
    while following := page.next_query:
        if following in queries:
            raise Inconsistent("PayPal's pages of disputes repeat")
        queries.add(following)
        page = await transport.get(DISPUTES, DisputePage, following)
        ids += (item.dispute_id for item in page.items)
    return [await transport.get(path_of(DISPUTES, each), Dispute) for each in dict.fromkeys(ids)]


def _of_dispute(dispute: Dispute, order_id: str, payment_id: str | None) -> Report:
    """It has no fee: PayPal lists each as a settlement line of its own, which posts it."""
    outcome = dispute.dispute_outcome
    if (status := _state_of(dispute)) is None:
        words = " ".join(filter(None, (dispute.status, outcome.outcome_code)))
        saying = f"dispute {dispute.dispute_id} is {words}"
        return Unrecognized(payment_id, order_id, dispute.dispute_id, saying)
    lost = outcome.amount_refunded if status is LOST else None
    money = (lost or dispute.dispute_amount).money
    moved_at = (instant(each.initiated_time) or 0 for each in dispute.money_movements)
    return DisputeSeen(
        *(payment_id, order_id, dispute.dispute_id, status, money.amount, money.currency),
        reason=dispute.reason and dispute.reason.lower(),
        occurred_at=max(moved_at, default=None) or None,
        evidence_due_at=instant(dispute.seller_response_due_date),
    )


def _state_of(dispute: Dispute) -> DisputeState | None:
    """By the money, where PayPal lists it.

    A case that PayPal decides itself only puts money on hold. That is a reserve, which its
    settlement line posts, so such a case is an inquiry until money is taken.
    """
    is_debited = _is_debited(dispute)
    if dispute.status in UNRESOLVED:
        is_chargeback = _is_escalated(dispute) and dispute.dispute_channel != "INTERNAL"
        return OPEN if (is_chargeback if is_debited is None else is_debited) else INQUIRY
    seller_pays = OUTCOMES.get(dispute.dispute_outcome.outcome_code or "")
    if dispute.status != "RESOLVED" or seller_pays is None:
        return None
    if is_debited and not seller_pays:
        return OPEN  # until the money is back
    return LOST if seller_pays and is_debited is not False else WON


def _settlements(dispute: Dispute) -> list[Movement]:
    ours = "SELLER", "DISPUTE_SETTLEMENT"
    return [each for each in dispute.money_movements if (each.affected_party, each.reason) == ours]


def _is_debited(dispute: Dispute) -> bool | None:
    """None if no movement of the disputed money is listed."""
    debits = [
        abs(each.amount.money.amount) * (1 if each.type == "DEBIT" else -1)
        for each in _settlements(dispute)
        if each.amount
    ]
    return sum(debits) > 0 if debits else None


def _is_escalated(dispute: Dispute) -> bool:
    return dispute.dispute_life_cycle_stage != "INQUIRY"


def _refunds_like(
    dispute: Dispute, seen: DisputeSeen, refunds: list[Transaction]
) -> list[Transaction]:
    """Those that may be the same money: of the dispute's amount, and made while it lasted."""
    began_at, changed_at = instant(dispute.create_time) or 0, instant(dispute.update_time)
    ended_at = changed_at + SAME_MOVEMENT if changed_at and dispute.status == "RESOLVED" else inf
    return [
        each
        for each in refunds
        if each.amount.money == Money(seen.amount, seen.currency)
        and began_at <= (instant(each.create_time) or began_at) <= ended_at
    ]


async def _reversal_among(
    transport: Transport, twins: list[Transaction], dispute: Dispute, seen: DisputeSeen
) -> Transaction | None:
    """With no debit to go by, only its event tells a refund on the website from a reversal."""
    may_be_sellers = _is_debited(dispute) is None and _is_settled_by_refund(dispute)
    for refund in (each for each in twins if _is_reversal(each, dispute, seen)):
        if not (may_be_sellers and await _was_announced(transport, refund, REFUNDED)):
            return refund
    return None


async def _was_announced(transport: Transport, refund: Transaction, event_type: str) -> bool:
    """False proves nothing: the list of events is short-lived, and may be behind or closed."""
    if (made_at := instant(refund.create_time)) is None:
        return False
    query = {
        "event_type": event_type,
        "start_time": timestamp(made_at - MINUTE),
        "end_time": timestamp(min(made_at + SAME_MOVEMENT, await transport.now() + SECOND)),
        "page_size": EVENTS_AT_ONCE,
    }
    try:
        page = await transport.get(EVENTS, EventPage, query)
    except PayPalError as error:
        if not 400 <= error.status < 500 or error.retry_after:
            raise
        return False
    return any((e.event_type, e.resource.get("id")) == (event_type, refund.id) for e in page.events)


def _is_reversal(refund: Transaction, dispute: Dispute, seen: DisputeSeen) -> bool:
    """Whether PayPal made this refund to take the dispute's money."""
    if tags.of_refund(refund)[0] or not _is_escalated(dispute):
        return False
    debits = (each for each in _settlements(dispute) if each.type == "DEBIT")
    times = [at for each in debits if (at := instant(each.initiated_time))]
    if times and (made_at := instant(refund.create_time)):
        return any(abs(made_at - at) <= SAME_MOVEMENT for at in times)
    return seen.status is not WON


def _is_settled_by_refund(dispute: Dispute) -> bool:
    """Whether a refund by the seller can be what ended it for the buyer."""
    is_paypals = dispute.dispute_channel == "INTERNAL" and not _is_debited(dispute)
    return is_paypals or not _is_escalated(dispute)
