"""A query value is never read as something that it does not say."""

import pytest


@pytest.mark.parametrize(
    "target",
    ["/payments?from=20300101", "/ledger/balances?as_of=2030", "/payments?state=null"],
)
def test_digits_are_not_a_time_and_null_is_not_a_missing_filter(world, target):
    assert world.get(target).status_code == 400


@pytest.mark.parametrize("time", ["9999-12-31T23:59:59-10:00", "0001-01-01T00:00:00+10:00"])
def test_a_time_that_its_offset_carries_off_the_calendar_is_the_last_or_first(world, time):
    name = "expires_at" if time > "2" else "starts_at"
    promotion = world.post("/promotions", {"code": "X", "percent_off": 5, name: time})

    assert (promotion.status_code, promotion.json()[name][:10]) == (201, time[:10])
    for path in ("/payments", "/report"):
        assert world.get(path, **{"to" if time > "2" else "from": time}).status_code == 200
