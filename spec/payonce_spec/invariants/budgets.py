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


@dataclass(frozen=True, slots=True)
class Catalogs:
    """When each of one merchant's catalogs took effect."""

    current: tuple[int, ...]
    superseded: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Expiry:
    expires_at: int
    expired_at: int


@dataclass(frozen=True, slots=True)
class PeriodStart:
    """Of a daily budget, with the local midnight before its latest event."""

    started_at: int
    midnight_at: int


@dataclass(frozen=True, slots=True)
class Exhaustion:
    """A `budget_exhausted` answer."""

    # At each instant when its estimate did not fit: whether there had been a `budget.exhausted`
    # event since the last admission or reset.
    was_announced: tuple[bool, ...]


@dataclass(frozen=True, slots=True)
class RefusalEvent:
    """A `budget.exhausted` event that a refusal caused."""

    # By another such event, with no admission or reset since.
    was_announced: bool


@dataclass(frozen=True, slots=True)
class Admissions:
    """The reservations that clients were told of under one key, and those of them that exist."""

    told_ids: frozenset[str]
    stored_ids: frozenset[str]


@dataclass(frozen=True, slots=True)
class Report:
    """Usage that was accepted."""

    quantity: int
    unit_price: Fraction
    booked_quantity: int | None
    told_charge: Fraction


@dataclass(frozen=True, slots=True)
class Idle:
    """A budget whose worker has run since its last reservation was to expire."""

    held: Fraction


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


@invariant(Catalogs, when=lambda catalogs: catalogs.current or catalogs.superseded)
def catalogs_only_get_newer(catalogs: Catalogs) -> bool:
    """One catalog is current, and it took effect after each one that has been superseded."""
    current = catalogs.current
    return len(current) == 1 and all(each < current[0] for each in catalogs.superseded)


@invariant(Expiry, when=lambda expiry: True)
def no_reservation_expires_early(expiry: Expiry) -> bool:
    """A reservation keeps its estimate until its `expires_at`, unless it is settled."""
    return expiry.expires_at <= expiry.expired_at


@invariant(PeriodStart, when=lambda start: True)
def a_period_begins_at_midnight(start: PeriodStart) -> bool:
    """Whatever first touches a daily budget after local midnight finds it in the new period."""
    return start.started_at == start.midnight_at


@invariant(Exhaustion, when=lambda exhaustion: True)
def a_refusal_is_announced(exhaustion: Exhaustion) -> bool:
    """No reservation is refused for lack of room without a `budget.exhausted` event."""
    return any(exhaustion.was_announced)


@invariant(RefusalEvent, when=lambda event: True)
def a_run_of_refusals_is_one_event(event: RefusalEvent) -> bool:
    """After one `budget.exhausted` event, refusals make no other until an admission or a reset."""
    return not event.was_announced


@invariant(Admissions, when=lambda admissions: admissions.told_ids)
def a_key_reserves_once(admissions: Admissions) -> bool:
    """Every admission under one key names the same reservation, and it exists."""
    return len(admissions.told_ids) == 1 and admissions.told_ids == admissions.stored_ids


@invariant(Report, when=lambda report: True)
def a_settlement_is_as_told(report: Report) -> bool:
    """Usage that is accepted is booked as reported, at the price of its reservation."""
    is_priced = report.told_charge == report.quantity * report.unit_price
    return is_priced and report.booked_quantity == report.quantity


@invariant(Idle, when=lambda idle: True)
def every_hold_ends(idle: Idle) -> bool:
    """In the end every reservation has been settled or has expired."""
    return idle.held == 0
