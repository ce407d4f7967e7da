"""An erasure that takes many commits, against crashes, rivals and a provider that is down."""

import asyncio

import pytest

from payonce.erasure import belongings
from payonce.providers.sandbox.vault import SandboxVault
from payonce.providers.vault import VaultUnavailable
from tests.support import paying, shopping
from tests.support.erasing import erase, obstacles, path_of, places_of
from tests.support.shopping import assert_audited, made

ADA, TOKEN = "zqx-ada", "pm_sandbox_normal"


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(belongings, "BATCH", 1)


def paused_erasure(world, commits):
    """Returns the request, which has made so many commits, and what lets it go on."""
    database, write = world.service.database, world.service.database.write
    reached, resumed, left = asyncio.Event(), asyncio.Event(), [commits]

    async def counted(writes):
        if not left[0]:
            database.write = write
            reached.set()
            await resumed.wait()
        left[0] -= 1
        await write(writes)

    world.advance(2)
    database.write = counted
    request = world.begin("POST", path_of(ADA), key=None)
    world.run(asyncio.wait_for(reached.wait(), 5))
    return request, resumed.set


def history(world):
    world.pay(customer_id=ADA, reference="zqx-1", payment_method=TOKEN, save_method=True)
    order = shopping.order(world, shopping.product(world), customer_id=ADA)
    shopping.check_out(world, order)
    made(world.post(f"/orders/{order['id']}/ship", {"tracking": "zqx"}, key="zqx-key"), 200)


@pytest.mark.parametrize("commits", [1, 4, 7, 9])
def test_what_a_crash_cut_short_finishes_by_itself(shop, commits):
    history(shop)
    paused_erasure(shop, commits)
    shop.crash()
    shop.start()
    assert_audited(shop)
    shop.jump(61)

    assert len(shop.items("/events", type="erasure.completed")) == 1
    assert places_of(shop, "zqx", TOKEN) == set()


def test_repeating_it_after_a_crash_finishes_the_same_erasure(shop):
    history(shop)
    paused_erasure(shop, 3)
    shop.crash()
    shop.start()
    (begun,) = shop.items("/events", type="erasure.created")

    assert erase(shop, ADA)["id"] == begun["object_id"]
    assert places_of(shop, "zqx", TOKEN) == set()


def test_an_obstacle_in_the_last_batch_refuses_all(shop):
    first, last = shop.pay(customer_id=ADA), shop.pay(1003, customer_id=ADA)

    assert obstacles(shop, ADA) == {last["id"]: "money_in_flight"}
    assert shop.reload(first) == first


@pytest.mark.each_database
def test_requests_that_race_make_one_erasure(shop):
    history(shop)
    answers = shop.finish(*[shop.begin("POST", path_of(ADA)) for _ in range(3)])

    assert len({made(each, 200)["customer_id"] for each in answers}) == 1
    assert len(shop.items("/events", type="erasure.completed")) == 1
    assert places_of(shop, "zqx", TOKEN) == set()


def test_a_dispute_that_beats_the_first_commit_refuses_it(shop):
    paid = shop.pay(customer_id=ADA)
    request, resume = paused_erasure(shop, 0)
    shop.post(f"/sandbox/charges/{paid['provider_charge_id']}/dispute")
    shop.advance(1)
    resume()

    assert made(shop.run(request), 409)["obstacles"] == [
        {"id": paid["id"], "reason": "dispute_open"}
    ]
    assert shop.reload(paid)["customer_id"] == ADA


def test_a_payment_that_races_with_it_is_a_new_customers(shop):
    shop.pay(customer_id=ADA)
    request, resume = paused_erasure(shop, 0)
    racing = shop.pay(1003, customer_id=ADA, description="tea")
    resume()

    assert made(shop.run(request), 200)["completed_at"]
    assert shop.reload(racing) == racing


def test_one_that_races_with_the_old_customers_card_is_erased_once_it_ends(shop):
    saving = {"customer_id": ADA, "payment_method": TOKEN}
    method_id = made(shop.post("/payment-methods", saving))["id"]
    request, resume = paused_erasure(shop, 0)
    racing = shop.pay(customer_id=ADA, payment_method=method_id, capture="manual")
    resume()

    erasure = made(shop.run(request), 200)
    assert (erasure["waiting_for"], erasure["completed_at"]) == ([racing["id"]], None)
    assert shop.reload(racing)["customer_id"] == ADA
    made(shop.post(f"/payments/{racing['id']}/capture"), 200)
    shop.jump(61)
    assert shop.reload(racing)["customer_id"] == erasure["customer_id"]
    assert places_of(shop, "zqx", TOKEN) == set()


def test_a_checkout_that_races_with_it_is_erased_with_its_order(shop):
    shop.pay(customer_id=ADA)
    order = shopping.order(shop, shopping.product(shop), customer_id=ADA)
    request, resume = paused_erasure(shop, 1)
    assert shopping.check_out(shop, order)["state"] == "paid"
    resume()

    assert made(shop.run(request), 200)["completed_at"]
    assert places_of(shop, "zqx") == set()


def test_only_the_token_outlasts_it_while_the_provider_is_down(shop, monkeypatch):
    async def fail(self, key, token):
        raise VaultUnavailable("it is down")

    history(shop)
    (method,) = paying.methods_of(shop, ADA)
    with monkeypatch.context() as outage:
        outage.setattr(SandboxVault, "detach", fail)
        assert erase(shop, ADA)["waiting_for"] == [method["id"]]
        assert {word for _, word in places_of(shop, "zqx", TOKEN)} == {TOKEN}

    shop.jump(61)
    assert len(shop.items("/events", type="erasure.completed")) == 1
    assert places_of(shop, "zqx", TOKEN) == set()


@pytest.mark.sqlite
def test_a_log_that_a_long_read_held_is_emptied_afterwards(shop):
    shop.pay(customer_id=ADA)
    reading = shop.service.database.snapshot()
    shop.run(reading.__aenter__())
    erase(shop, ADA)
    assert places_of(shop, "zqx") == {("the file", "zqx")}

    shop.run(reading.__aexit__(None, None, None))
    shop.jump(61)
    assert places_of(shop, "zqx") == set()
