"""Discounts, returns and split tenders add up.

A product of two free integers is beyond the solver, so in each contract the amount is free and
what divides it is bounded.
"""

from payonce_model.commerce.allocation import WHOLE, allocate, at_rate, value_of_units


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
