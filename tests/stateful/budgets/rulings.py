"""How each request must be answered, worked out from the manual and apart from the model."""

from collections import namedtuple
from fractions import Fraction

from payonce_model.core.time import DAY, HOUR

LIMIT = 10
# Tokyo's clocks never change, so its midnights need no calendar.
ZONE, OFFSET = "Asia/Tokyo", 9 * HOUR
STARTER_YEAR = 1970
PRICES = {STARTER_YEAR: "1", 2021: "0.7", 2022: "1.333333333"}
SKU, ILLEGAL, INVALID = "demo-call", "illegal_transition", "invalid_request"
FLAWS = ("unsigned", "tampered", "for_another_merchant", "not_effective", "repriced")

# The budget between two commits. `reported` has the quantity of each settled reservation.
Moment = namedtuple("Moment", "now day spent held year is_closed is_announced reported")
# The instance that was asked.
Server = namedtuple("Server", "skew is_trusting")


def day_of(instant):
    return (instant + OFFSET) // DAY


def room(moment, skew=0):
    """The period ends at midnight, whether or not a worker ran. Holds are carried over."""
    is_reset = not moment.is_closed and day_of(moment.now + skew) > moment.day
    return LIMIT - moment.held - (0 if is_reset else moment.spent)


def price(moment):
    return Fraction(PRICES[moment.year])


def reserve(moment, server, sku, quantity):
    yield ILLEGAL, moment.is_closed
    yield "catalog_untrusted", moment.year != STARTER_YEAR and not server.is_trusting
    yield INVALID, sku != SKU
    yield "budget_exhausted", quantity * price(moment) > room(moment, server.skew)


def settle(moment, server, reservation_id, sku, quantity):
    """Usage is taken whatever has become of the budget, the catalog or the reservation's time."""
    yield INVALID, sku not in (None, SKU)
    yield ILLEGAL, moment.reported.get(reservation_id, quantity) != quantity


def upload(moment, server, year, flaw):
    yield "catalog_untrusted", flaw != "unsigned" and not server.is_trusting
    yield f"catalog_{flaw}", flaw not in (None, "repriced")
    yield "catalog_outdated", year < moment.year or (year == moment.year and flaw == "repriced")


def close(moment, server):
    yield ILLEGAL, moment.is_closed
