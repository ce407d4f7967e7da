"""Paying the card back for an order's returns and cancellation.

The order keeps the total that is due to the card. Whenever that is above what the payment has
given back or has on its way, one refund is started for the difference. If the refund fails, the
difference has an open case until it is paid.
"""

from collections.abc import Sequence
from itertools import count

from payonce_model.core.cases import CaseKind
from payonce_model.core.draft import Draft
from payonce_model.core.money import Money
from payonce_model.core.records import Record, derived_id, evolve
from payonce_model.core.refusals import Refusal, illegal
from payonce_model.lifecycles.refund import FAILED, RETURNED, SUCCEEDED
from payonce_model.orders import tenders
from payonce_model.orders.allocation import fill_from_last
from payonce_model.orders.records import Card, Order, Repaying
from payonce_model.payments.decide import decide
from payonce_model.payments.inputs import RefundedElsewhere, RequestRefund
from payonce_model.payments.records import Payment, RefundOrigin


def card_of(order: Order, payment: Payment) -> Card:
    return Card(
        payment.id,
        payment.state,
        payment.failure_reason,
        payment.is_open,
        is_disputed=payment.amount_disputed > 0,
        paid_back=payment.amount_captured - payment.amount_kept,
        covered=payment.amount_captured - payment.amount_refundable,
        failed_refunds=sum(r.state is FAILED and r.id in order.refund_ids for r in payment.refunds),
        bounced=payment.amount_outstanding,
        bounced_ids=_bounced_ids(payment),
        undecided=payment.amount_disputed + payment.amount_reserved(*RefundOrigin),
    )


def _bounced_ids(payment: Payment) -> tuple[str, ...]:
    """The refunds that came back, and that nothing has made good: no reissue, nor a reissue of
    that, nor a payment made some other way."""
    made_good: set[str | None] = {r.id for r in payment.refunds if r.paid_elsewhere == r.amount}
    for refund in reversed(payment.refunds):
        if refund.state is SUCCEEDED or refund.id in made_good:
            made_good.add(refund.reissue_of)
    return tuple(r.id for r in payment.refunds if r.state is RETURNED and r.id not in made_good)


def _waiting(draft: Draft, order: Order) -> list[Repaying]:
    draft.need(Record, order.waiting_ids)
    return [draft.read(Repaying, each) for each in order.waiting_ids]


def _debts(order: Order, waiting: Sequence[Repaying]) -> tuple[list[int], list[int]]:
    """What each is owed because its own refund came back, and what it is owed otherwise.

    Together they are the order's `amount_owed`. Money that reaches the card pays the oldest first.
    """
    if (card := order.card) is None:
        return [0] * len(waiting), [0] * len(waiting)
    limits = [each.to_card if each.refund_id in card.bounced_ids else 0 for each in waiting]
    own = fill_from_last(min(card.bounced, order.amount_owed), limits)
    rest = [each.to_card - part for each, part in zip(waiting, own, strict=True)]
    return own, fill_from_last(order.amount_owed - sum(own), rest)


def review(draft: Draft, order: Order) -> Order:
    """Complete what no longer waits, and be due for as long as a refund should start."""
    order = _repay_wallets(draft, order)
    waiting, waiting_ids = _waiting(draft, order), []
    for each, bounced, unpaid in zip(waiting, *_debts(order, waiting), strict=True):
        owed = bounced + unpaid
        if owed or order.is_holding:
            waiting_ids.append(each.id)
        elif each.completed_at is None:
            reason = "nothing more is owed"
            each = draft.fire(each, "complete", reason, amount_owed=0, completed_at=draft.now)
        if owed != each.amount_owed:
            draft.revise(each, f"the card is owed {Money(owed, order.currency)}", amount_owed=owed)
    if order.case_id and not order.left_to_refund:
        draft.close_case(order.case_id, "Another refund covers what was owed.")
    elif order.case_id and order.case_amount != order.left_to_refund:
        # A new case and not a new summary, so that nobody confirms an amount that they never saw.
        owed_now = Money(order.left_to_refund, order.currency)
        draft.close_case(order.case_id, f"{owed_now} is owed now, and a further case says so.")
        order = stall(draft, order, "an earlier refund failed", "updated")
    reviewed = evolve(
        order,
        waiting_ids=tuple(waiting_ids),
        case_id=order.case_id if order.left_to_refund else None,
        due_at=(order.due_at or draft.now) if _should_refund(order) else None,
    )
    return order if reviewed == order else draft.revise(reviewed, "what it waits for changed")


def _repay_wallets(draft: Draft, order: Order) -> Order:
    """What was withheld is paid once the card has less back, as when a dispute is won."""
    order, repayments = tenders.release_withheld(draft, order)
    if not repayments:
        return order
    reason = "what was withheld from its wallets was repaid"
    latest = draft.read(Repaying, order.repaying_ids[-1])
    draft.revise(latest, reason, repayments=(*latest.repayments, *repayments))
    return draft.revise(order, reason)


def _should_refund(order: Order) -> bool:
    """While a dispute holds the money it waits: losing that pays the customer back too."""
    is_disputed = order.card is not None and order.card.is_disputed
    return order.left_to_refund > 0 and not is_disputed and not order.case_id


def pursue(draft: Draft, order: Order) -> Order:
    """Start the refund that is owed. Its id is the next of the order's own, in the same commit."""
    if not _should_refund(order):
        return review(draft, order)
    assert order.card
    before, amount = draft.read(Payment, order.card.payment_id), order.left_to_refund
    # One that was rebuilt after a restore has an id that the order does not remember.
    ids = (derived_id("ref", order.id, number) for number in count(len(order.refund_ids)))
    refund_id = next(each for each in ids if not before.refund(each))
    try:
        payment = decide(
            draft, order.card.payment_id, RequestRefund(refund_id, amount, is_by_owner=True)
        )
    except Refusal as refusal:
        return review(draft, stall(draft, order, f"it was refused as {refusal.code}"))
    reason = f"{refund_id} was started, for {Money(amount, order.currency)}"
    waiting = _waiting(draft, order)
    _, unpaid = _debts(order, waiting)
    for each, part in zip(waiting, fill_from_last(amount, unpaid), strict=True):
        if part:
            draft.revise(each, reason, refund_id=refund_id)
    refund_ids, card = (*order.refund_ids, refund_id), card_of(order, payment)
    return review(draft, draft.revise(order, reason, refund_ids=refund_ids, card=card, due_at=None))


def retry_refund(draft: Draft, order_id: str) -> Order:
    order = draft.read(Order, order_id)
    if not order.case_id:
        raise illegal(
            "This order has no failed refund to try again. "
            "One that came back from the bank is sent again on its payment's page, "
            "or by POST /refunds/{id}/reissue."
        )
    draft.close_case(order.case_id, "The refund was asked for again.")
    return pursue(draft, draft.revise(order, "its refund was asked for again", case_id=None))


def after_resolution(draft: Draft, order: Order, *, paid_elsewhere: bool) -> Order:
    """A person has resolved the order's case. That sends nothing, so the debt needs another."""
    if not paid_elsewhere:
        return stall(draft, order, "resolving its last case did not pay it", "updated")
    assert order.card
    amount = order.left_to_refund
    card = card_of(order, decide(draft, order.card.payment_id, RefundedElsewhere(amount)))
    reason = f"{Money(amount, order.currency)} was paid back another way"
    return review(draft, draft.revise(order, reason, card=card, case_id=None))


def stall(draft: Draft, order: Order, cause: str, event: str = "refund_failed") -> Order:
    amount = order.left_to_refund
    summary = (
        f"{Money(amount, order.currency)} is owed to the card, and {cause}. "
        f"Retry it on the order's page, or by POST /orders/{order.id}/retry-refund. "
        "If you have paid it another way, resolve this case as `paid_elsewhere`."
    )
    payment_id = order.card.payment_id if order.card else None
    case_id = draft.open_case(order, CaseKind.ORDER_REFUND_FAILED, summary, payment_id)
    return draft.revise(order, cause, event, case_id=case_id, case_amount=amount, due_at=None)
