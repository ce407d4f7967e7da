"""Why a customer cannot be erased yet: somebody may still need to know who they are."""

from dataclasses import dataclass
from enum import StrEnum

from payonce_model.billing.records import Renewal, Subscription
from payonce_model.billing.reservations import Reservation
from payonce_model.collecting.records import PaymentLink
from payonce_model.core.draft import Draft
from payonce_model.core.records import Record
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.lifecycles.refund import RefundState
from payonce_model.lifecycles.renewal import DUE, UNPAID
from payonce_model.lifecycles.reservation import HELD
from payonce_model.orders.records import Order
from payonce_model.orders.wallets import Wallet
from payonce_model.payments.records import Payment


class ObstacleReason(StrEnum):
    MONEY_IN_FLIGHT = "money_in_flight"
    HOLD_STANDING = "hold_standing"
    DISPUTE_OPEN = "dispute_open"
    OWED_TO_CUSTOMER = "owed_to_customer"
    OWED_BY_CUSTOMER = "owed_by_customer"
    WALLET_HAS_BALANCE = "wallet_has_balance"
    SUBSCRIPTION_LIVE = "subscription_live"


_SAYINGS = {
    ObstacleReason.MONEY_IN_FLIGHT: "has money in flight",
    ObstacleReason.HOLD_STANDING: "has a hold standing",
    ObstacleReason.DISPUTE_OPEN: "has an open dispute",
    ObstacleReason.OWED_TO_CUSTOMER: "owes the customer money",
    ObstacleReason.OWED_BY_CUSTOMER: "is unpaid, and must be collected or waived",
    ObstacleReason.WALLET_HAS_BALANCE: "has a balance",
    ObstacleReason.SUBSCRIPTION_LIVE: "is a live subscription",
}


@dataclass(frozen=True)
class Obstacle:
    id: str
    reason: ObstacleReason

    def __str__(self) -> str:
        return f"{self.id} {_SAYINGS[self.reason]}"


def obstacle_in(draft: Draft, record: Payment | Record) -> Obstacle | None:
    reason = _of_payment(record) if isinstance(record, Payment) else _of_record(draft, record)
    return Obstacle(record.id, reason) if reason else None


def _of_payment(payment: Payment) -> ObstacleReason | None:
    is_releasing = any(release.due_at is not None for release in payment.releases)
    if payment.state is PaymentState.AUTHORIZED or is_releasing:
        return ObstacleReason.HOLD_STANDING
    if any(d.state in (DisputeState.INQUIRY, DisputeState.OPEN) for d in payment.disputes):
        return ObstacleReason.DISPUTE_OPEN
    is_refunding = any(refund.state is RefundState.PENDING for refund in payment.refunds)
    if payment.is_open or payment.operations or payment.unverified or is_refunding:
        return ObstacleReason.MONEY_IN_FLIGHT
    # A second charge, say, that nobody has given back or decided to keep.
    undecided = {case.subject for case in payment.cases if not case.resolved}
    is_kept = any(s.received > s.returned and s.subject in undecided for s in payment.suspense)
    return ObstacleReason.OWED_TO_CUSTOMER if payment.debt or is_kept else None


def _of_record(draft: Draft, record: Record) -> ObstacleReason | None:
    match record:
        case Order() if record.amount_owed:
            return ObstacleReason.OWED_TO_CUSTOMER
        case Order() if record.is_holding:
            return ObstacleReason.MONEY_IN_FLIGHT
        case PaymentLink() if record.open_attempt_id:
            return ObstacleReason.MONEY_IN_FLIGHT
        case Subscription() if not record.ended_at or record.attempt:
            return ObstacleReason.SUBSCRIPTION_LIVE
        case Renewal() if record.state in (DUE, UNPAID):
            return ObstacleReason.OWED_BY_CUSTOMER
        case Reservation() if record.state is HELD:
            return ObstacleReason.HOLD_STANDING
        case Wallet() if (balance := draft.balance(record.id)).available or balance.held:
            return ObstacleReason.WALLET_HAS_BALANCE
    return None
