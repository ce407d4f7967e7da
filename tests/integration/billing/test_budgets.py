"""Usage budgets, as a merchant meets them."""

import json
from contextlib import closing
from datetime import datetime

import pytest

from payonce.billing.calendar import period_around
from payonce.billing.schemas import BudgetView
from payonce.clock import to_instant
from payonce.db.sqlite import connect
from payonce.events.feed import EVENT_TYPES
from payonce_model.billing import nanos
from payonce_model.billing.budgets import Reset
from payonce_model.core.money import MAX_AMOUNT
from payonce_spec.invariants import budgets
from payonce_spec.invariants.checking import defined_in
from tests.support.books import audit, refusal
from tests.support.metering import budget, figures, reserve, reserving, settle
from tests.support.shopping import invalid, made, race


def at(text):
    return to_instant(datetime.fromisoformat(text))


def set_clock(world, text):
    """No worker runs meanwhile."""
    world.loop.seconds += (at(text) - world.loop.now()) / 1000


def exhaustions(world):
    return [e["data"]["exhausted_by"] for e in world.items("/events", type="budget.exhausted")]


@pytest.mark.each_database
def test_of_five_calls_at_forty_cents_on_a_dollar_two_run(shop):
    dollar = budget(shop, 100)

    answers = race(shop, *[("POST", *reserving(dollar, 40))] * 5)

    assert sorted(answer.status_code for answer in answers) == [201, 201, 409, 409, 409]
    assert {refusal(a) for a in answers if a.status_code == 409} == {"budget_exhausted"}
    assert figures(shop, dollar) == (0, 80)
    assert exhaustions(shop) == ["reservation"]


def test_a_monthly_budget_resets_at_midnight_in_tokyo(shop):
    set_clock(shop, "2027-07-31T14:59:59.999Z")
    monthly = budget(shop, reset="month", time_zone="Asia/Tokyo")
    early, late = reserve(shop, monthly, 70), reserve(shop, monthly, 30)
    made(settle(shop, early, 70), 200)
    assert monthly["resets_at"] == "2027-07-31T15:00:00Z"
    assert refusal(shop.post(*reserving(monthly, 1))) == "budget_exhausted"

    set_clock(shop, "2027-07-31T15:00:00Z")

    reserve(shop, monthly, 70)
    assert figures(shop, monthly, "spent", "reserved", "resets_at") == (
        0,
        100,
        "2027-08-31T15:00:00Z",
    )
    made(settle(shop, late, 25), 200)
    assert figures(shop, monthly) == (25, 70)
    (july,) = shop.items(f"/budgets/{monthly['id']}/periods")
    assert (july["spent"], july["ended_at"]) == (70, "2027-07-31T15:00:00Z")
    postings = shop.items(f"/budget-periods/{july['id']}/postings")
    assert [p["amount"] for p in postings if p["movement"] == "spend"] == [70]
    assert {event["type"] for event in shop.items("/events")} <= set(EVENT_TYPES)


@pytest.mark.parametrize(
    ("now", "reset", "zone", "start", "end"),
    [
        ("2027-03-14T12:00Z", "day", "America/New_York", "2027-03-14T05:00Z", "2027-03-15T04:00Z"),
        # Havana skips one midnight, and repeats another.
        ("2024-03-10T05:00Z", "day", "America/Havana", "2024-03-10T05:00Z", "2024-03-11T04:00Z"),
        ("2024-11-03T05:30Z", "day", "America/Havana", "2024-11-03T04:00Z", "2024-11-04T05:00Z"),
        ("2027-01-03T23:59Z", "week", "UTC", "2026-12-28T00:00Z", "2027-01-04T00:00Z"),
        ("2028-02-29T12:00Z", "month", "Asia/Kolkata", "2028-01-31T18:30Z", "2028-02-29T18:30Z"),
    ],
)
def test_a_period_runs_between_local_midnights(now, reset, zone, start, end):
    assert period_around(at(now), Reset(reset), zone) == (at(start), at(end))


def test_an_overrun_is_booked_in_full_and_once(shop):
    dollar = budget(shop)
    call = reserve(shop, dollar, 10)

    first, again = (made(settle(shop, call, 250), 200) for _ in range(2))

    assert first == again
    assert (first["sku"], first["reported_quantity"], first["charge_exact"]) == (
        "demo-call",
        250,
        "250",
    )
    assert shop.get(f"/catalogs/{first['catalog_id']}").json()["digest"] == first["catalog_digest"]
    assert refusal(settle(shop, call, 1)) == "illegal_transition"
    assert refusal(shop.post(*reserving(dollar, 1))) == "budget_exhausted"
    assert figures(shop, dollar) == (250, 0)
    assert exhaustions(shop) == ["settlement"]


def test_an_expired_reservation_is_no_usage_until_some_is_reported(shop):
    dollar = budget(shop)
    call = reserve(shop, dollar, 100, expires_in=5)

    shop.jump(5)

    assert figures(shop, dollar) == (0, 0)
    made(shop.post(f"/budgets/{dollar['id']}/close"), 200)
    assert refusal(shop.post(*reserving(dollar, 1))) == "illegal_transition"
    assert made(settle(shop, call, 30), 200)["state"] == "settled"
    assert figures(shop, dollar) == (30, 0)


@pytest.mark.parametrize("fields", [{}, {"reset": "month"}])
def test_a_closed_budgets_last_period_is_listed_and_takes_late_usage(shop, fields):
    dollar = budget(shop, **fields)
    early, late, _ = (reserve(shop, dollar, 20) for _ in range(3))
    made(settle(shop, early, 7), 200)
    here = f"/budgets/{dollar['id']}"

    made(shop.post(f"{here}/close"), 200)
    assert [period["spent"] for period in shop.items(f"{here}/periods")] == [7]
    made(settle(shop, late, 5), 200)

    assert [period["spent"] for period in shop.items(f"{here}/periods")] == [12]
    assert "budget_period.updated" in [event["type"] for event in shop.items("/events")]


@pytest.mark.each_database
def test_the_largest_budget_keeps_its_smallest_fraction(shop):
    largest = budget(shop, MAX_AMOUNT)
    calls = reserve(shop, largest, MAX_AMOUNT - 1), reserve(shop, largest, 1, sku="demo-token")

    for call in calls:
        made(settle(shop, call, call["quantity"]), 200)

    assert figures(shop, largest, "spent", "spent_exact") == (MAX_AMOUNT - 1, "999999999998.0003")
    json.loads(shop.get("/events").text, parse_float=pytest.fail)


def test_a_million_tiny_charges_do_not_drift():
    price, total, ledger = nanos.from_text("0.000300001"), 0, 0

    for _ in range(1_000_000):
        ledger += nanos.units_crossed(total, price)
        total += price

    assert (ledger, nanos.to_text(total)) == (300, "300.001")


def test_a_fraction_is_shown_in_major_units_with_every_digit():
    given = [("0.5", "USD"), ("100", "USD"), ("12.25", "JPY"), ("12", "JPY"), ("1.5", "KWD")]

    assert [nanos.to_major(*each) for each in given] == ["0.005", "1.00", "12.25", "12", "0.0015"]


def test_bad_input_is_named_and_changes_nothing(shop):
    dollar = budget(shop)
    call = reserve(shop, dollar, 1)
    terms = {"limit": 1, "currency": "USD"}

    assert "IANA" in invalid(shop.post("/budgets", terms | {"time_zone": "../etc/passwd"}))
    assert "no price for gpu in USD" in invalid(shop.post(*reserving(dollar, 1, sku="gpu")))
    assert "quantity" in invalid(settle(shop, call, 1.5))
    assert "is for demo-call" in invalid(settle(shop, call, 1, sku="demo-token"))
    assert shop.post(*reserving(dollar, 1), api_key=shop.new_key("other")).status_code == 404
    assert figures(shop, dollar) == (0, 1)


def changing(kind, path, value):
    return (
        f"UPDATE records SET record = json_set(record, '$.{path}', {value}) WHERE kind = '{kind}'"
    )


# Where a stored event has its limit: after its type, in the order of the view.
LIMIT = 1 + BudgetView.__struct_fields__.index("limit")
DAMAGE = {
    "spent_is_the_usage_reported": changing("budget", "spent", 1),
    "reserved_is_the_estimates_held": changing("budget", "reserved", 1),
    "the_ledger_is_within_a_unit": "UPDATE balances SET spent = spent - 1",
    "no_reservation_passes_the_limit": (
        f"UPDATE journal SET events = json_set(events, '$[0][{LIMIT}]', 1)"
        " WHERE events LIKE '[[\"budget.%'"
    ),
    "exhaustion_is_announced": "UPDATE journal SET events = replace(events, '.exh', '.')",
    "usage_is_priced_by_a_signed_catalog": changing("catalog", "document.effective_at", 1),
    "catalogs_only_get_newer": changing("catalog", "state", "'superseded'"),
    "no_reservation_expires_early": changing("reservation", "state", "'expired'"),
}


def test_every_invariant_that_a_database_can_show_has_its_damage():
    stored = (budgets.Tally, budgets.Step, budgets.Priced, budgets.Catalogs, budgets.Expiry)
    assert {each.name for each in defined_in(budgets) if each.subject in stored} == set(DAMAGE)


@pytest.mark.sqlite
@pytest.mark.parametrize("name", DAMAGE)
def test_the_audit_names_the_damage(world, name):
    made(settle(world, reserve(world, budget(world), 10), 150), 200)
    assert audit(world)[0] == []

    with closing(connect(world.service.database.path)) as live:
        triggers = live.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'")
        for (trigger,) in triggers.fetchall():
            live.execute(f"DROP TRIGGER {trigger}")
        live.execute(DAMAGE[name])

    assert name in {finding.check for finding in audit(world)[0]}
