"""Much work due at once: it goes at the provider's pace, and holds up nothing else.

The accounts are in test mode, where background work may make 18 of Stripe's 25 requests a second.
"""

from contextlib import ExitStack
from functools import partial

import pytest

from payonce.kernel import scheduler
from tests.benchmarks.backlog import HOUR, Shop
from tests.support import shopping
from tests.support.stripe_world import PAYS
from tests.support.subscribing import PLAN

pytestmark = pytest.mark.sqlite


@pytest.fixture
def open_shop(tmp_path):
    with ExitStack() as stack:
        yield partial(Shop, stack, tmp_path, livemode=False)


@pytest.fixture
def little_room(monkeypatch):
    """So that a few renewals are a backlog."""
    monkeypatch.setattr("payonce.wiring.DUE_RECORDS", scheduler.DUE_RECORDS._replace(at_once=3))


def test_renewals_drain_at_the_allowed_rate_and_none_is_claimed_twice(open_shop):
    shop = open_shop()
    shop.subscribe(64)
    shop.world.loop.seconds += HOUR
    drained = shop.drain(lambda: shop.renewed() >= 64)

    # Two requests each, with one shopper's two in each second. The last outwaits its claim.
    assert drained.seconds in (8, 9)
    assert (drained.refused, drained.failed, drained.taken_twice) == (0, 0, 0)
    assert max(drained.waits) == pytest.approx(0.8)
    assert shop.renewed() == 64


@pytest.mark.usefixtures("little_room")
def test_a_silent_account_holds_up_no_renewal_at_another(open_shop):
    shop = open_shop(has_backup=True)
    shop.subscribe(8)
    shop.subscribe(5, "backup", HOUR + 1)
    shop.accounts["default"].is_silent = True
    shop.world.loop.seconds += HOUR
    drained = shop.drain(lambda: shop.renewed("backup") >= 5, shoppers_at="backup")

    assert (drained.seconds < 6, drained.failed) == (True, 0)
    shop.accounts["default"].is_silent = False
    shop.drain(lambda: shop.renewed() >= 8, shoppers_at="backup")
    assert (shop.renewed(), shop.renewed("backup")) == (8, 5)
    shopping.assert_audited(shop.world)


def test_a_renewal_waits_only_for_its_own_accounts_rate_limit(open_shop):
    shop = open_shop(has_backup=True)
    shop.subscribe(3, "backup")
    shop.world.loop.seconds += HOUR - 1
    shop.world.loop.call_soon(shop.world.provider()._transport.background.back_off, 60)

    assert shop.drain(lambda: shop.renewed("backup") >= 3, shoppers_at="backup").seconds < 5


@pytest.mark.usefixtures("little_room")
def test_what_falls_due_during_a_backlog_does_not_wait_for_it(open_shop):
    shop = open_shop()
    world = shop.world
    shop.subscribe(30)
    late = PLAN | {"amount": 700, "anchor_at": shopping.in_seconds(world, HOUR + 1)}
    customer = shop.accounts["default"].books.add("customer")["id"]
    shop.make("/subscriptions", [late | {"payment_method": PAYS, "provider_customer_id": customer}])
    wallet = shopping.wallet(world, 500, expires_at=shopping.in_seconds(world, HOUR + 1))
    world.loop.seconds += HOUR
    shop.drain(lambda: shop.accounts["default"].charged[700])

    assert shop.renewed() < 15
    assert world.items("/events", type="wallet.expired")[0]["object_id"] == wallet["id"]
