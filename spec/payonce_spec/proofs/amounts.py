"""Arithmetic on money. Amounts are unbounded; lists must be bounded to be exhausted."""

from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.lifecycles.refund import RefundState
from payonce_model.money import EXPONENTS, split_units
from payonce_model.payments.records import Dispute, Payment, Refund, RefundOrigin, Terms
from payonce_model.payments.refunds import split_refund

LARGEST_EXPONENT = max(EXPONENTS.values())


def splitting_units_loses_nothing(amount: int, exponent: int) -> bool:
    """In every currency, an amount's whole and minor units add up to it again, without its sign.

    pre: 0 <= exponent <= LARGEST_EXPONENT
    post: _
    """
    whole, minor = split_units(amount, exponent)
    scale: int = 10**exponent
    return whole * scale + minor == abs(amount) and 0 <= minor < scale


def splitting_a_refund_loses_nothing(amount: int, owed: int, room: int, repays_first: bool) -> bool:
    """A refund repays at most what is owed and counts at most what is left of the capture. The
    parts add up to all of it that fits, and the part that goes first takes all that it can.

    pre: amount > 0 and owed >= 0 and room >= 0
    post: _
    """
    repaid, counted = split_refund(amount, owed, room, repays_first)
    return (
        0 <= repaid <= owed
        and 0 <= counted <= room
        and repaid + counted == min(amount, owed + room)
        and (repaid == min(amount, owed) if repays_first else counted == min(amount, room))
    )


def _paid(
    captured: int,
    refunded: int,
    refunds: tuple[Refund, ...] = (),
    disputes: tuple[Dispute, ...] = (),
) -> Payment:
    return Payment(
        "payment",
        Terms(captured, "USD", "customer"),
        PaymentState.SUCCEEDED,
        created_at=0,
        updated_at=0,
        amount_captured=captured,
        amount_refunded=refunded,
        refunds=refunds,
        disputes=disputes,
    )


def _refund(state: RefundState, amount: int, origin: RefundOrigin = RefundOrigin.API) -> Refund:
    return Refund("refund", "payment", state, amount, "USD", origin, 0, 0)


def _dispute(state: DisputeState, amount: int) -> Dispute:
    return Dispute("dispute", "payment", state, amount, "USD", "theirs", 0, 0)


def net_counts_only_lost_disputes(
    captured: int, refunded: int, first: tuple[DisputeState, int], second: tuple[DisputeState, int]
) -> bool:
    """With two disputes in any states, net = captured - refunded - the disputes that are lost.

    post: _
    """
    payment = _paid(captured, refunded, disputes=(_dispute(*first), _dispute(*second)))
    lost = sum(amount for state, amount in (first, second) if state.value == "lost")
    return payment.net == captured - refunded - lost


def what_is_not_paid_back_is_owed(
    captured: int, refunded: int, first: tuple[RefundState, int], second: tuple[RefundState, int]
) -> bool:
    """With two refunds in any states, refunded = the refunds that succeeded + what is owed.

    post: _
    """
    payment = _paid(captured, refunded, refunds=(_refund(*first), _refund(*second)))
    paid = sum(amount for state, amount in (first, second) if state.value == "succeeded")
    return refunded == paid + payment.amount_owed


def pending_refunds_are_not_offered_again(
    captured: int, refunded: int, lost: int, refund: tuple[RefundState, int, RefundOrigin]
) -> bool:
    """With a lost dispute and a refund in any state, what is refundable is net less that refund if
    it is pending (a reissue, only beyond what is owed), and is never negative.

    pre: 0 < refund[1] and 0 <= refunded
    pre: refund[0].value != "succeeded" or refund[1] <= refunded
    post: _
    """
    state, amount, origin = refund
    payment = _paid(captured, refunded, (_refund(*refund),), (_dispute(DisputeState.LOST, lost),))
    reserved = amount if state.value == "pending" else 0
    if origin.value == "reissue":
        reserved = max(0, reserved - refunded)
    return payment.amount_refundable == max(0, captured - refunded - lost - reserved)
