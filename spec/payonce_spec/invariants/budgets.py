"""Usage budgets against their reservations, their ledger and their catalogs.

Exact amounts are fractions of a minor unit.
"""

from dataclasses import dataclass
from fractions import Fraction

from payonce_spec.invariants.checking import invariant


@dataclass(frozen=True, slots=True)
class Tally:
    """One period of a budget: as it is shown, as its reservations add up, and as it is posted."""

    spent: Fraction
    reserved: Fraction
    charges_settled: Fraction
    estimates_held: Fraction
    ledger_spent: int
    ledger_held: int


@dataclass(frozen=True, slots=True)
class Step:
    """A budget's event, beside the one before it."""

    type: str
    limit: int
    spent_before: Fraction
    spent: Fraction
    reserved_before: Fraction
    reserved: Fraction


@dataclass(frozen=True, slots=True)
class Priced:
    """A reservation, and what the catalog that it names says of its SKU."""

    unit_price: Fraction
    digest: str
    catalog_price: Fraction | None
    catalog_digest: str | None
    catalog_is_authentic: bool


@invariant(Tally, when=lambda tally: tally.spent or tally.charges_settled)
def spent_is_the_usage_reported(tally: Tally) -> bool:
    """A period has spent exactly the charges settled in it: each once, in full, and no other."""
    return tally.spent == tally.charges_settled


@invariant(Tally, when=lambda tally: tally.reserved or tally.estimates_held)
def reserved_is_the_estimates_held(tally: Tally) -> bool:
    """A budget has reserved exactly the estimates that are neither settled nor expired."""
    return tally.reserved == tally.estimates_held


@invariant(
    Tally,
    when=lambda tally: tally.spent or tally.reserved or tally.ledger_spent or tally.ledger_held,
)
def the_ledger_is_within_a_unit(tally: Tally) -> bool:
    """A period's ledger is never ahead of its exact figures, nor a whole minor unit behind."""
    return 0 <= tally.spent - tally.ledger_spent < 1 and 0 <= tally.reserved - tally.ledger_held < 1


@invariant(Step, when=lambda step: step.reserved > step.reserved_before)
def no_reservation_passes_the_limit(step: Step) -> bool:
    """An estimate is admitted only if it fits beside all that is spent and reserved."""
    return step.spent + step.reserved <= step.limit


@invariant(Step, when=lambda step: step.spent_before < step.limit <= step.spent)
def exhaustion_is_announced(step: Step) -> bool:
    """The settlement that takes a budget to its limit is a `budget.exhausted` event."""
    return step.type == "budget.exhausted"


@invariant(Priced, when=lambda priced: True)
def usage_is_priced_by_a_signed_catalog(priced: Priced) -> bool:
    """A reservation has the price in the catalog that it names, which is as it was signed."""
    signed = priced.catalog_price, priced.catalog_digest
    return priced.catalog_is_authentic and (priced.unit_price, priced.digest) == signed
