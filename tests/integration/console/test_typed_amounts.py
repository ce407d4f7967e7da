"""An amount that a person types is never guessed at."""

import pytest

from payonce.errors import Problem
from payonce.web.console.forms import typed_amount
from tests.support.console import signed_in
from tests.support.processes import run_payonce


@pytest.fixture
def world(quiet_world):
    return quiet_world


@pytest.mark.parametrize("verb", ["refund", "capture"])
@pytest.mark.parametrize(
    ("currency", "typed", "advice"),
    [
        ("JPY", "1.000", "write 1000 if the mark stands between thousands, or 1 if"),
        ("EUR", "1.000", "write 1000 if the mark stands between thousands, or 1.00 if"),
        ("EUR", "2.500", "write 2500 if the mark stands between thousands, or 2.50 if"),
        ("USD", "1,000", "write 1000 if the mark stands between thousands, or 1.00 if"),
        ("KWD", "1,000", "write 1000 if the mark stands between thousands, or 1.000 if"),
        ("JPY", "1.500", "write 1500 if the mark stands between thousands; JPY has 0 decimals"),
    ],
)
def test_a_mark_that_may_be_between_thousands_moves_nothing(world, verb, currency, typed, advice):
    payment = world.pay(
        500_000, currency=currency, capture="manual" if verb == "capture" else "automatic"
    )
    page = signed_in(world).act(payment, verb, amount=typed)
    assert f"Nothing was done. {typed} {currency} is ambiguous: {advice}" in page
    assert world.reload(payment)["version"] == payment["version"]


@pytest.mark.parametrize(
    ("currency", "typed", "refunded"),
    [("JPY", "1000", 1000), ("EUR", "1,00", 100), ("EUR", "0.500", 50), ("KWD", "1.000", 1000)],
)
def test_a_clear_amount_is_refunded(world, currency, typed, refunded):
    payment = world.pay(500_000, currency=currency)
    signed_in(world).act(payment, "refund", amount=typed)
    assert [charge["amount_refunded"] for charge in world.charges(payment)] == [refunded]


@pytest.mark.parametrize(
    ("typed", "cents"),
    [
        *((each, 1250) for each in ("12.50", "12,50", "12,5")),
        *((each, 123450) for each in ("1,234.50", "1.234,50", "1 234,50", "1'234.5", "1234,500")),
        *((each, 50) for each in (",5", ".50", "0,500")),
        ("1 000", 100_000),
        ("1.234.567", 123_456_700),
        ("1,23,456.70", 12_345_670),
    ],
)
def test_either_mark_may_stand_before_the_decimals(typed, cents):
    assert typed_amount(typed, "EUR") == cents


@pytest.mark.parametrize(
    "typed",
    ["1,2,3", "1.234.50", "1,23.45", "12 50", "1,234.567", "1.234,567.8", "1e3", "12,", "٣"],
)
def test_marks_that_fit_no_way_of_writing_are_refused(typed):
    with pytest.raises(Problem):
        typed_amount(typed, "EUR")


def test_an_ambiguous_risk_limit_stops_a_command(tmp_path):
    result = run_payonce(tmp_path, "keys", "create", risk_amount_limits="JPY=300.000")
    assert result.returncode == 2
    assert "PAYONCE_RISK_AMOUNT_LIMITS" in result.stderr
    assert "300.000 JPY is ambiguous: write 300000" in result.stderr
