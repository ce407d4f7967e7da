"""A renewal whose amount the merchant's own limit refuses."""

from tests.support.shopping import assert_audited
from tests.support.subscribing import PAYS, open_cases, renewals, subscribe

HOUR, DAY = 3600, 86400


def limit_to(world, amount):
    world.stop()
    world.environ["PAYONCE_RISK_AMOUNT_LIMITS"] = f"USD={amount}"
    world.start()


def test_resolving_its_case_leaves_the_audit_clean_and_the_period_pursued(world):
    plan = subscribe(world, PAYS, interval="week")
    limit_to(world, "14.99")
    world.jump(7 * DAY)
    (case,) = world.items("/cases")
    resolution = {"name": "finance", "note": "The limit will be raised."}
    world.post(f"/cases/{case['id']}/resolve", resolution).raise_for_status()
    assert open_cases(world) == []
    assert_audited(world)

    for _ in range(2):
        world.jump(HOUR)
        assert open_cases(world) == ["renewal_missed"]

    limit_to(world, "15")
    world.jump(HOUR)
    assert (renewals(world, plan, "state"), open_cases(world)) == (["paid", "paid"], [])
    assert_audited(world)
