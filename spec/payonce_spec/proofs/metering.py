"""Budgets: the steps of their machines, and their arithmetic in billionths of a minor unit."""

from payonce_model.commerce.nanos import UNIT, fits, units_crossed, whole
from payonce_model.lifecycles.budget import BUDGET, BudgetState
from payonce_model.lifecycles.catalog import CATALOG, CatalogState
from payonce_model.lifecycles.reservation import RESERVATION, ReservationState
from payonce_spec.proofs.steps import _after, _goes_forward  # noqa: F401 (the `pre:` lines)


def budget_steps_go_forward(state: BudgetState, trigger: int) -> bool:
    """Any step of a budget is a legal move, and keeps or raises its stage.

    pre: _after(BUDGET, state, trigger, None)
    post: _
    """
    return _goes_forward(BUDGET, state, trigger, None)


def reservation_steps_go_forward(state: ReservationState, trigger: int) -> bool:
    """Any step of a reservation is a legal move, and keeps or raises its stage.

    pre: _after(RESERVATION, state, trigger, None)
    post: _
    """
    return _goes_forward(RESERVATION, state, trigger, None)


def catalog_steps_go_forward(state: CatalogState, trigger: int) -> bool:
    """Any step of a catalog is a legal move, and keeps or raises its stage.

    pre: _after(CATALOG, state, trigger, None)
    post: _
    """
    return _goes_forward(CATALOG, state, trigger, None)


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
