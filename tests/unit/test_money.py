from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from payonce_model.core.money import EXPONENTS, MAX_AMOUNT, Money, currency_code


@given(st.integers(-MAX_AMOUNT, MAX_AMOUNT))
def test_an_amount_survives_being_written_and_read_in_every_currency(amount):
    for currency, exponent in EXPONENTS.items():
        money = Money(amount, currency)
        assert Money.from_major(money.major, currency.lower()) == money
        assert Decimal(money.major).scaleb(exponent) == amount


@pytest.mark.parametrize(
    ("amount", "text"),
    [(5, "0.05 USD"), (-5, "-0.05 EUR"), (500, "500 JPY"), (1, "0.001 KWD"), (1, "0.0001 CLF")],
)
def test_each_currency_has_its_own_decimals(amount, text):
    assert str(Money(amount, text[-3:])) == text


@pytest.mark.parametrize("text", ["1.005", "1e3", "1,000", "NaN", "", " 1", "1\n", "1_0", "\u0661"])
def test_nothing_is_rounded_or_guessed(text):
    with pytest.raises(ValueError, match="decimal"):
        Money.from_major(text, "USD")


@pytest.mark.parametrize("text", ["ZZZ", "XAU", "XXX", "u\u017fd", ""])
def test_a_currency_needs_a_code_and_a_minor_unit(text):
    with pytest.raises(ValueError, match="ISO 4217"):
        currency_code(text)
