import pytest
from hypothesis import given
from hypothesis import strategies as st

from payonce.providers.port import UnfitAmount
from payonce.providers.stripe.amounts import (
    DECIMALS,
    MINIMUM_CHARGES,
    SAFE_CHARGES,
    from_stripe,
    to_stripe,
)
from payonce_model.core.money import Money


@pytest.mark.parametrize(
    ("major", "currency", "sent"),
    [
        ("100", "JPY", 100),
        ("18.600", "KWD", 18600),
        ("1000", "ISK", 100000),
        ("5000.00", "MGA", 5000),
        ("10.45", "HUF", 1045),
        ("9999999999.99", "IDR", 999999999999),
    ],
)
def test_amounts_both_ways(major, currency, sent):
    money = Money.from_major(major, currency)

    assert to_stripe(money) == sent
    assert from_stripe(sent, currency.lower()) == money


@pytest.mark.parametrize(
    ("major", "currency", "limit"),
    [
        ("18.601", "KWD", "multiples of 0.010 KWD"),
        ("5000.50", "MGA", "multiples of 1.00 MGA"),
        ("10000000000", "ISK", "at most 9999999999 ISK"),
        ("5000", "UGX", "UGX is refused"),
        ("5.000", "IQD", "does not take IQD"),
    ],
)
def test_a_refusal_names_the_limit(major, currency, limit):
    with pytest.raises(UnfitAmount, match=limit):
        to_stripe(Money.from_major(major, currency))


def test_a_fraction_of_a_minor_unit_is_not_rounded():
    with pytest.raises(UnfitAmount):
        from_stripe(100050, "isk")


@given(st.sampled_from(sorted(DECIMALS)), st.integers(1, 9999))
def test_what_is_sent_comes_back_the_same(currency, hundreds):
    money = Money(hundreds * 100, currency)

    assert from_stripe(to_stripe(money), currency) == money


def test_every_currency_has_a_safe_charge_above_stripes_own_minimum():
    assert [c for c in DECIMALS if SAFE_CHARGES.get(c, 0) <= MINIMUM_CHARGES.get(c, 0)] == []
