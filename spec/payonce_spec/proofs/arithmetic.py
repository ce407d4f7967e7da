"""Contracts about arithmetic: amounts, allocations, metered usage and pauses.

Amounts are unbounded. Lists must be bounded, or the solver could not try every path. So must
whatever multiplies or divides an amount, since it cannot solve a product of two free integers.
"""

from payonce_model.billing.nanos import UNIT, fits, units_crossed, whole
from payonce_model.core.money import EXPONENTS, split_units
from payonce_model.core.policy import JITTER_STEPS, backoff
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.lifecycles.refund import RefundState
from payonce_model.orders.allocation import WHOLE, allocate, at_rate, value_of_units
from payonce_model.payments.records import Dispute, Payment, PaymentParams, Refund, RefundOrigin
from payonce_model.payments.refunds import split_refund

LARGEST_EXPONENT = max(EXPONENTS.values())
# CrossHair tries each power in turn, so they need a bound. The policy stops at 4 attempts.
MOST_ATTEMPTS = 10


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
        PaymentParams(captured, "USD", "customer"),
        PaymentState.SUCCEEDED,
        created_at=0,
        updated_at=0,
        attempts=(),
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


def _concrete(number: int, most: int) -> int:
    """The same number, as one path for each of its values."""
    return next(each for each in range(most + 1) if each == number)


def allocated_parts_add_up(amount: int, first: int, second: int, third: int) -> bool:
    """Any amount, allocated by three weights of 0 to 3, gives parts that add up to it exactly,
    none of them negative.

    pre: amount >= 0
    pre: 0 <= first <= 3 and 0 <= second <= 3 and 0 <= third <= 3 and first + second + third > 0
    post: _
    """
    parts = allocate(amount, [_concrete(weight, 3) for weight in (first, second, third)])
    return sum(parts) == amount and all(part >= 0 for part in parts)


def no_tender_gets_back_more_than_it_paid(amount: int, wallet: int, card: int) -> bool:
    """Of a return within what two tenders of up to 7 paid, neither gets more than it paid.

    pre: 0 <= wallet <= 7 and 0 <= card <= 7 and 0 <= amount <= wallet + card
    post: _
    """
    to_wallet, to_card = allocate(amount, [_concrete(wallet, 7), _concrete(card, 7)])
    return 0 <= to_wallet <= wallet and 0 <= to_card <= card and to_wallet + to_card == amount


def units_returned_one_by_one_add_up(total: int, quantity: int) -> bool:
    """Up to 12 units of a line of any total, returned one by one, come to that total, and each is
    within one minor unit of an equal share.

    pre: total >= 0 and 1 <= quantity <= 12
    post: _
    """
    count = _concrete(quantity, 12)
    values = [value_of_units(total, count, before, 1) for before in range(count)]
    least = total // count
    return sum(values) == total and all(least <= value <= least + 1 for value in values)


def a_percentage_rounds_to_the_nearest_unit(amount: int, eighths: int) -> bool:
    """Each multiple of 12.5% of any amount is within half a minor unit of exact, and within the
    amount.

    pre: amount >= 0 and 0 <= eighths <= 8
    post: _
    """
    rate = _concrete(eighths, 8) * WHOLE // 8
    part = at_rate(amount, rate)
    return 0 <= part <= amount and -WHOLE < 2 * (part * WHOLE - amount * rate) <= WHOLE


def a_charge_keeps_the_ledger_within_a_unit(ledger: int, total: int, charge: int) -> bool:
    """A ledger that is less than one minor unit behind an exact total still is after any charge,
    so no number of charges makes it drift.

    pre: total >= 0 and charge >= 0 and 0 <= total - ledger * UNIT < UNIT
    post: _
    """
    posted = units_crossed(total, charge)
    return posted >= 0 and 0 <= total + charge - (ledger + posted) * UNIT < UNIT


def holds_released_in_any_order_leave_nothing(others: int, first: int, second: int) -> bool:
    """Two fractional holds, released in the order in which they were placed, give the ledger back
    exactly what they took.

    pre: others >= 0 and first >= 0 and second >= 0
    post: _
    """
    held = units_crossed(others, first) + units_crossed(others + first, second)
    return held == units_crossed(others + second, first) + units_crossed(others, second)


def an_estimate_that_fits_is_covered(limit: int, spent: int, reserved: int, estimate: int) -> bool:
    """An estimate that a budget admits never takes its integer ledger past the limit.

    pre: min(spent, reserved, estimate) >= 0
    post: _
    """
    posted = whole(spent) + whole(reserved) + units_crossed(reserved, estimate)
    return posted <= limit or not fits(limit, spent, reserved, estimate)


def _ceiling(base: int, attempts: int) -> int:
    return base if attempts == 1 else 2 * _ceiling(base, attempts - 1)


def pauses_stay_under_a_doubling_ceiling(base: int, attempts: int, draw: int) -> bool:
    """For any base and up to 10 attempts, a pause is at least 0 and below a ceiling that starts at
    the base and doubles with each attempt.

    pre: base > 0 and 1 <= attempts <= MOST_ATTEMPTS and 0 <= draw < JITTER_STEPS
    post: _
    """
    ceiling = _ceiling(base, attempts)
    return 0 <= backoff(base, attempts, draw) < ceiling


def pauses_cover_the_whole_range(base: int, attempts: int, draw: int) -> bool:
    """For any base and up to 10 attempts, draw n pauses for n/1024 of the ceiling, rounded down, so
    the draws spread evenly from 0 to the ceiling.

    pre: base > 0 and 1 <= attempts <= MOST_ATTEMPTS and 0 <= draw < JITTER_STEPS
    post: _
    """
    ceiling = _ceiling(base, attempts)
    return 0 <= ceiling * draw - backoff(base, attempts, draw) * JITTER_STEPS < JITTER_STEPS
