"""Budgets and catalogs, as support sees them."""

from tests.support.books import DAY
from tests.support.console import signed_in
from tests.support.metering import TRUSTED, budget, reserve, settle, sign, unsigned


def test_a_budget_shows_its_exact_usage_and_the_catalog_behind_it(make_world):
    world = make_world(catalog_keys=TRUSTED)
    prices = [{"sku": "<i>token</i>", "currency": "USD", "unit_price": "0.0003"}]
    catalog = world.post("/catalogs", sign(unsigned() | {"prices": prices})).json()
    daily = budget(world, reset="day", customer_id="ada")
    settle(world, reserve(world, daily, 10, sku="<i>token</i>"), 7)
    world.jump(DAY)
    call = reserve(world, daily, 10, sku="<i>token</i>")
    settle(world, call, 500_001)
    person, here = signed_in(world, "support"), f"/commerce/budgets/{daily['id']}"

    said = person.read(here)
    for text in ("$1.50 spent of $1.00 exhausted", "1.500003 USD", "0.000021 USD", "<i>token</i>"):
        assert text in said
    assert person.get("/search", q=call["id"]).url.path == f"/console{here}"
    for path in ("/customer?id=ada", "/commerce/budgets"):
        assert f'href="/console{here}"' in person.get(path).text
    assert signed_in(world, merchant="other").get(here).status_code == 404
    priced = f"/commerce/catalogs/{catalog['id']}"
    assert "current finance" in person.read("/commerce/catalogs")
    assert "<i>token</i> 0.000003 USD" in person.read(priced)
    assert "admits no spend" not in person.read(priced)

    world.stop()
    del world.environ["PAYONCE_CATALOG_KEYS"]
    world.start()

    assert "It admits no spend" in signed_in(world, "support").read(priced)
