"""A change of plan that charged is rebuilt from its charge, and is not charged again."""

from tests.support.books import DAY
from tests.support.restoring import lost, resume
from tests.support.shopping import made
from tests.support.subscribing import ask, open_cases, renewals, standing, subscribe

TERMS = ("state", "amount", "interval", "period", "period_ends_at", "access_until_at", "credit")


def test_a_lost_proration_brings_back_its_plan(shop):
    plan = subscribe(shop, amount=700, interval="week", **shop.saved_method)
    path, body = f"/subscriptions/{plan['id']}/change", {"amount": 1400, "when": "now"}
    shop.jump(2 * DAY)
    with lost(shop):
        made(shop.post(path, body, key="k"), 200)
        before = standing(shop, plan, *TERMS)

    resume(shop)

    assert standing(shop, plan, *TERMS) == before
    assert [made(shop.post(path, body, key=key), 200)["amount"] for key in "kl"] == [1400] * 2
    shop.jump(5 * DAY)
    shop.advance(2)
    assert (shop.taken(), open_cases(shop)) == ([700, 500, 1400], [])


def test_a_lost_downgrade_and_a_lost_resumption_come_back_with_the_next_charge(sandbox_shop):
    shop = sandbox_shop
    lowered, paused = (subscribe(shop, amount=1400, interval="week") for _ in range(2))
    ask(shop, paused, "pause")
    with lost(shop):
        shop.jump(2 * DAY)
        ask(shop, lowered, "change", amount=700, when="now")
        shop.jump(6 * DAY)
        ask(shop, paused, "resume")
        before = [standing(shop, each, *TERMS) for each in (lowered, paused)]
        assert renewals(shop, lowered, "price") == [1400, -500, 700]

    resume(shop)

    assert [standing(shop, each, *TERMS) for each in (lowered, paused)] == before
    assert renewals(shop, lowered, "amount") == [1400, 0, 200]
    assert renewals(shop, lowered, "price") == [1400, -500, 700]
    assert (shop.taken(), open_cases(shop)) == ([1400, 1400, 200, 1400], [])


def test_a_lost_decline_that_needs_the_customer_is_not_retried(sandbox_shop, monkeypatch):
    # The sandbox declines for only this reason.
    monkeypatch.setattr("payonce_model.payments.declines.FINAL_REASONS", {"insufficient_funds"})
    plan = subscribe(sandbox_shop, sandbox_shop.declining_method, trial_days=1)
    with lost(sandbox_shop):
        sandbox_shop.jump(DAY)

    resume(sandbox_shop)

    assert standing(sandbox_shop, plan, "state", "needs_customer") == ("past_due", True)
    assert len(sandbox_shop.items("/sandbox/charges")) == 1
