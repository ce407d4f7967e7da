"""An erasure that comes between any two steps of saving a method."""

import asyncio

import pytest

from payonce.providers.sandbox.vault import SandboxVault
from tests.support import paying
from tests.support.erasing import erase, erasing
from tests.support.shopping import made

SAVING = {"customer_id": "ada", "payment_method": "pm_sandbox_normal"}


def erased_meanwhile(world, commits, begin):
    """The answer to a request that stood still before one of its commits, while ada was erased."""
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
    request = begin()
    world.run(asyncio.wait_for(reached.wait(), 5))
    assert erasing(world).status_code in (200, 409)
    resumed.set()
    return world.run(request)


@pytest.fixture
def detached(shop, monkeypatch):
    made(shop.post("/payment-methods", SAVING | {"payment_method": "pm_old"}))
    tokens = []

    async def detach(self, key, token):
        tokens.append(token)

    monkeypatch.setattr(SandboxVault, "detach", detach)
    return tokens


def test_a_method_that_comes_just_after_is_a_new_customers(shop, detached):
    old = paying.methods_of(shop)[0]
    answer = erased_meanwhile(shop, 0, lambda: shop.begin("POST", "/payment-methods", SAVING))

    new = made(answer)
    assert (new["state"], new["customer_id"], detached) == ("active", "ada", ["pm_old"])
    assert new["provider_customer_id"] != old["provider_customer_id"]


def test_one_that_the_provider_was_saving_is_detached_again(shop, detached):
    answer = erased_meanwhile(shop, 1, lambda: shop.begin("POST", "/payment-methods", SAVING))

    assert (made(answer)["state"], detached) == ("failed", ["pm_old", "pm_sandbox_normal"])


@pytest.mark.parametrize("commits", [0, 1])
def test_a_link_that_saves_one_ends_with_nothing_saved(shop, detached, commits):
    tab = paying.Tab(shop, paying.link_for(shop, customer_id="ada", save_method=True))
    answer = erased_meanwhile(shop, commits, lambda: tab.begin("pay", "pm_sandbox_normal"))

    assert answer.status_code < 400
    erase(shop)
    assert shop.items("/payment-methods") == []


@pytest.mark.parametrize(("commits", "state", "charges"), [(0, "failed", 0), (1, "succeeded", 1)])
def test_a_payment_that_saves_one_does_both_or_neither(shop, detached, commits, state, charges):
    body = SAVING | {"amount": 1000, "currency": "USD", "save_method": True}
    answer = erased_meanwhile(shop, commits, lambda: shop.begin("POST", "/payments", body))

    paid = made(answer)
    assert (paid["state"], len(shop.charges(paid))) == (state, charges)
    assert bool(paid["saved_method_id"]) == bool(charges)
