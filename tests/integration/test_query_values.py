"""A query value is never read as something that it does not say."""

import pytest


@pytest.mark.parametrize(
    "target",
    ["/payments?from=20300101", "/ledger/balances?as_of=2030", "/payments?state=null"],
)
def test_digits_are_not_a_time_and_null_is_not_a_missing_filter(world, target):
    assert world.get(target).status_code == 400
