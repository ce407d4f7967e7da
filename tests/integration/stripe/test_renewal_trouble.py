"""Many renewals meet a rate limit, or an account that cannot charge."""

from datetime import UTC, datetime

from tests.support.books import DAY
from tests.support.loopback import Reply
from tests.support.stripe_double.books import ApiError
from tests.support.stripe_double.double import ALWAYS
from tests.support.stripe_world import PAYS


def subscribe(shop, count):
    """Each is first charged in a day's time."""
    anchor_at = datetime.fromtimestamp(shop.loop.now() / 1000 + DAY, UTC).isoformat()
    plan = {"amount": 900, "currency": "USD", "interval": "month", "anchor_at": anchor_at}
    method = {"payment_method": PAYS, "provider_customer_id": "cus_1"}
    for number in range(count):
        body = plan | method | {"customer_id": f"c{number}"}
        shop.post("/subscriptions", body).raise_for_status()


def standing(shop):
    return {(each["state"], each["declines"]) for each in shop.items("/subscriptions")}


def refusals(shop, payment):
    trail = shop.items(f"/payments/{payment['id']}/events")
    return sum(entry["type"] == "attempt_not_processed" for entry in trail)


def test_renewals_that_fall_due_together_leave_room_for_shoppers(shop, stripe):
    subscribe(shop, 60)
    stripe.requests_per_second = 25
    shop.loop.seconds += DAY
    paid = []
    for _ in range(16):
        shop.advance(0.5)
        paid.append(shop.pay())
    shop.advance(30)

    assert {(payment["state"], refusals(shop, payment)) for payment in paid} == {("succeeded", 0)}
    assert standing(shop) == {("active", 0)}
    assert len(shop.items("/payments")) == 76


def test_a_shoppers_retry_outlasts_the_second_in_which_the_limit_was_reached(shop, stripe):
    shop.pay()
    stripe.requests_per_second = 4
    paid = [shop.pay() for _ in range(4)]

    assert {payment["state"] for payment in paid} == {"succeeded"}
    assert any(refusals(shop, payment) for payment in paid)


def test_an_account_that_cannot_charge_is_an_outage_with_one_case(shop, stripe):
    def not_activated(stripe, call):
        return Reply(400, ApiError("Not activated.", "testmode_charges_only").body)

    subscribe(shop, 3)
    stripe.fail("intent.create", not_activated, times=ALWAYS)
    for _ in range(9):
        shop.jump(DAY)
        shop.advance(3)
    (case,) = shop.items("/cases")
    assert (case["kind"], case["state"]) == ("provider_account", "open")
    assert "testmode_charges_only" in case["summary"]
    assert standing(shop) == {("pending", 0)}

    shop.post(f"/cases/{case['id']}/resolve", {"name": "ops", "note": "too soon"})
    shop.jump(DAY)
    shop.advance(3)
    assert [each["state"] for each in shop.items("/cases")] == ["open", "resolved"]

    stripe.recover()
    shop.jump(DAY)
    shop.advance(3)
    assert standing(shop) == {("active", 0)}
