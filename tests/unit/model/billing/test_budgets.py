"""Reserving and settling at the edges of a budget, and the catalog that prices it."""

from dataclasses import replace

import pytest

from payonce_model.billing import budgets, catalogs, nanos, reservations
from payonce_model.billing.budgets import Budget, BudgetPeriod, Reset
from payonce_model.billing.catalogs import Document, Rate, Trust
from payonce_model.billing.nanos import UNIT
from payonce_model.core.refusals import Refusal
from payonce_model.core.time import DAY, HOUR
from tests.support.changes import NOW
from tests.support.market import Market, refusal

CATALOG = Document("m", NOW, (Rate("token", "USD", UNIT // 2),), "key", "good")
TRUST = Trust("m", {"key": "finance"}, lambda document: document.signature == "good", None)


def calendar(now, reset, time_zone):
    start = now - (now - NOW) % DAY
    return start, start + DAY


class Meter(Market):
    """Ten cents a day, and a token costs half a cent."""

    def __init__(self, reset=Reset.DAY):
        super().__init__()
        self.do(catalogs.install, CATALOG, TRUST)
        budget = Budget(id="bud", customer_id="cus", limit=10, currency="USD", reset=reset)
        self.do(budgets.create, budget, TRUST, calendar)

    def reserve(self, tokens, id="res", sku="token", lifetime=HOUR, trust=TRUST):
        asked = reservations.Estimate(sku, tokens, lifetime)
        return self.do(reservations.reserve, "bud", id, asked, trust, calendar)

    def settle(self, tokens, id="res", sku=None):
        return self.do(reservations.settle, id, sku, tokens, calendar)

    @property
    def pool(self):
        return self.balance(self["bud"].pool_id)


def test_estimates_fit_up_to_the_limit_and_a_run_of_refusals_is_one_event():
    meter = Meter()
    assert meter.reserve(19).customer_id == "cus"
    assert (meter.pool, meter["bud"].remaining) == ((1, 9, 0), UNIT // 2)
    for events in (["budget.exhausted"], []):
        assert (meter.reserve(2, "more").code, meter.events) == ("budget_exhausted", events)

    meter.reserve(1, "last")
    assert (meter.pool, meter["bud"].exhausted_by) == ((0, 10, 0), None)


@pytest.mark.parametrize(
    ("used", "pool", "left"),
    [(0, (10, 0, 0), 20), (19, (1, 0, 9), 1), (20, (0, 0, 10), 0), (25, (0, 0, 12), 0)],
)
def test_usage_is_booked_in_full_and_once(used, pool, left):
    meter = Meter()
    assert meter.reserve(5).charge == 0
    settled = meter.settle(used)
    assert ("budget.exhausted" in meter.events) == (not left)
    assert meter["bud"].exhausted_by == (None if left else "settlement")
    assert (settled.settled_at, settled.due_at) == (NOW, None)

    assert meter.settle(used, sku="token") == settled
    with pytest.raises(Refusal, match=f"settled already, for {used}") as refused:
        meter.settle(used + 1)
    assert refused.value.code == "illegal_transition"
    assert refusal(meter.settle, used, sku="image") == "Invalid"
    assert (meter.pool, meter["bud"].remaining) == (pool, left * UNIT // 2)
    assert isinstance(meter.reserve(0, "free"), reservations.Reservation) == bool(left)


def test_spent_money_counts_against_the_next_estimate_and_exhaustion_is_told_once():
    meter = Meter()
    for name in ("res", "second", "third"):
        meter.reserve(1, name)
    meter.settle(10)
    assert meter.reserve(9, "more").code == "budget_exhausted"

    meter.settle(10, "second")
    meter.settle(1, "third")
    assert "budget.exhausted" not in meter.events


def test_a_periods_usage_is_bounded():
    meter = Meter()
    meter.reserve(1)

    assert refusal(meter.settle, 2 * reservations.MAX_SPENT + 2) == "Invalid"
    assert meter.settle(2 * reservations.MAX_SPENT).state == "settled"


def test_usage_reported_after_its_hold_expired_is_booked_all_the_same():
    meter = Meter()
    assert meter.reserve(4).expires_at == NOW + HOUR
    meter.now += HOUR
    meter.settle(6)

    assert (meter.events[1], meter.pool) == ("reservation.expired", (7, 0, 3))
    assert (meter["bud"].reserved, meter.draft.events[1].object.due_at) == (0, None)


def test_a_reset_forgets_what_was_spent_and_carries_what_is_held():
    meter = Meter()
    meter.reserve(4, lifetime=2 * DAY)
    meter.reserve(1, "spent")
    meter.settle(20, "spent")
    meter.now += DAY
    budget = meter.do(budgets.read, "bud", calendar)
    (ended,) = meter.all(BudgetPeriod)

    assert (ended.parent_id, ended.spent, ended.ended_at) == ("bud", 10 * UNIT, NOW + DAY)
    assert meter.balance(ended.pool_id) == (2, 0, 10)
    assert (meter.pool, budget.spent, budget.exhausted_by) == ((8, 2, 0), 0, None)
    assert (meter.settle(2).period_id, meter.pool) == (budget.period_id, (9, 0, 1))


def test_a_change_of_calendar_does_not_reopen_a_period():
    meter = Meter()
    meter.now += DAY
    budget = meter.do(budgets.read, "bud", lambda *_: (NOW, NOW + DAY + HOUR))

    assert budget.period_started_at == NOW + DAY


@pytest.mark.parametrize("reset", [None, Reset.DAY])
def test_a_closed_budget_settles_but_admits_nothing_and_never_resets(reset):
    meter = Meter(reset)
    meter.reserve(2)
    assert meter.do(budgets.close, "bud", calendar).due_at is None

    assert refusal(meter.reserve, 1, "more") == "illegal_transition"
    assert meter.settle(2).charge == UNIT


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"signature": None}, "catalog_unsigned"),
        ({"public_key": None}, "catalog_unsigned"),
        ({"public_key": "other"}, "catalog_untrusted"),
        ({"signature": "bad"}, "catalog_tampered"),
        ({"merchant": "other"}, "catalog_for_another_merchant"),
        ({"effective_at": NOW + 1}, "catalog_not_effective"),
        ({"rates": ()}, "catalog_outdated"),
    ],
)
def test_each_refusal_of_a_catalog_has_its_own_code(fields, code):
    assert refusal(Meter().do, catalogs.install, replace(CATALOG, **fields), TRUST) == code


def test_the_newest_catalog_prices_while_its_key_is_trusted():
    meter = Meter()
    old = meter.do(catalogs.install, CATALOG, TRUST)
    meter.now += 1
    newer = replace(CATALOG, effective_at=meter.now, rates=(Rate("token", "USD", 7),))
    meter.do(catalogs.install, newer, TRUST)

    assert (meter[old.id].state, meter.reserve(1).unit_price) == ("superseded", 7)
    assert refusal(meter.reserve, 1, sku="image") == "Invalid"
    assert refusal(meter.reserve, 1, trust=replace(TRUST, names_by_key={})) == "catalog_untrusted"


def test_the_starter_catalog_stands_in_only_until_there_is_another():
    trust = replace(TRUST, starter=replace(CATALOG, merchant="sandbox", public_key="other"))
    market, meter = Market(), Meter()
    assert refusal(market.do, catalogs.quote, trust, "token", "USD") == "catalog_missing"

    for each, approver in ((market, "starter"), (meter, "finance")):
        each.do(catalogs.install_starter, trust)
        assert each.do(catalogs.quote, trust, "token", "USD")[0].approved_by == approver


def test_what_is_signed_is_compact_utf_8():
    signed = replace(CATALOG, merchant="café", effective_at=1).canonical

    assert signed.decode() == '["payonce-catalog-1","café",1,"key",[["token","USD","0.5"]]]'


@pytest.mark.parametrize(
    ("text", "amount", "dollars", "yen"),
    [("0.000000001", 1, "0.00000000001", "0.000000001"), ("120", 120 * UNIT, "1.20", "120")],
)
def test_fractions_of_a_minor_unit_are_written_exactly(text, amount, dollars, yen):
    assert (nanos.from_text(text), nanos.to_text(amount)) == (amount, text)
    assert (nanos.to_major(text, "USD"), nanos.to_major(text, "JPY")) == (dollars, yen)
    with pytest.raises(ValueError, match="not an amount"):
        nanos.from_text(f"-{text}")


def test_a_reservation_is_due_when_it_expires():
    assert Meter().reserve(1).due_at == NOW + HOUR


def test_a_merchant_without_a_starter_catalog_gets_none():
    market = Market()
    market.do(catalogs.install_starter, TRUST)

    assert market.stored == {}


def test_late_usage_is_added_to_a_closed_budgets_last_period():
    meter = Meter()
    meter.reserve(2)
    meter.reserve(2, "unused")
    meter.do(budgets.close, "bud", calendar)
    meter.settle(0, "unused")
    meter.settle(2)

    assert [(period.spent, period.version) for period in meter.all(BudgetPeriod)] == [(UNIT, 2)]


def test_a_new_budget_brings_the_starter_catalog():
    market, budget = Market(), Budget(id="bud", limit=1, currency="USD")
    market.do(budgets.create, budget, replace(TRUST, starter=CATALOG), calendar)

    assert "catalog.created" in market.events
