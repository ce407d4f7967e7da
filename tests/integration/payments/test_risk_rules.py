"""Risk rules refuse a payment before the provider hears of it."""

import pytest

VELOCITY, AMOUNT_LIMIT = "risk_declined:velocity", "risk_declined:amount_limit"


def attempts(world, count, amount=1000):
    return [world.pay(amount, customer_id="cus")["failure_reason"] for _ in range(count)]


@pytest.mark.parametrize(
    ("currency", "limit"),
    [("USD", 10_000), ("EUR", 10_000), ("GBP", 10_000), ("SGD", 15_000), ("INR", 800_000)],
)
def test_the_default_amount_limits(world, currency, limit):
    over = world.pay(limit * 100 + 1, currency=currency)

    assert world.pay(limit * 100, currency=currency)["state"] == "succeeded"
    assert (over["state"], over["failure_reason"]) == ("failed", AMOUNT_LIMIT)
    assert world.items("/sandbox/calls", payment_id=over["id"]) == []


def test_amount_limits_are_set_in_major_units_beside_the_defaults(make_world):
    world = make_world(risk_amount_limits="USD=25.00,JPY=3000,EUR=off")
    refused = [("USD", 2501), ("JPY", 3001), ("GBP", 10**7)]
    allowed = [("USD", 2500), ("JPY", 3000), ("EUR", 10**7)]
    reasons = [world.pay(n, currency=code)["failure_reason"] for code, n in refused + allowed]

    assert reasons == [AMOUNT_LIMIT] * 3 + [None] * 3


@pytest.mark.parametrize(
    ("settings", "paid"), [({}, 5), ({"risk_max_attempts": 2}, 2), ({"risk_max_attempts": 0}, 20)]
)
def test_the_attempt_limit_is_exact_under_twenty_payments_at_once(make_world, settings, paid):
    world = make_world(**settings)
    body = world.payment_body()
    responses = world.finish(*(world.begin("POST", "/payments", body) for _ in range(20)))
    reasons = [response.json()["failure_reason"] for response in responses]

    assert (reasons.count(None), reasons.count(VELOCITY)) == (paid, 20 - paid)
    assert len(world.items("/sandbox/charges")) == paid
    assert world.pay(customer_id="another")["state"] == "succeeded"


def test_declines_count_as_attempts_and_amount_refusals_do_not(world):
    assert attempts(world, 6, amount=10**7) == [AMOUNT_LIMIT] * 6
    assert attempts(world, 6, amount=1002) == ["insufficient_funds"] * 5 + [VELOCITY]


@pytest.mark.parametrize(("settings", "window"), [({}, 600), ({"risk_window": 60}, 60)])
def test_refusals_do_not_prolong_the_window(make_world, settings, window):
    world = make_world(**settings)
    attempts(world, 5)
    world.jump(window - 5)
    assert attempts(world, 5) == [VELOCITY] * 5

    world.jump(5)
    assert attempts(world, 6) == [None] * 5 + [VELOCITY]
