"""Pages name the person who acted, and say what to do after a refusal."""

import pytest

from payonce.books import day_pages
from payonce.kernel.api_keys import find_key, rename_key
from payonce_model.erasure.obstacles import ObstacleReason
from tests.support import settlements, shopping
from tests.support.console import is_review, signed_in, text_of


def name_key(world, secret, name):
    database = world.service.database
    world.run(rename_key(database, world.run(find_key(database, secret)), name))


def named(world, name):
    person = signed_in(world)
    name_key(world, person.key, name)
    return person


def test_timelines_and_warnings_name_a_key_that_has_a_name(shop):
    name_key(shop, shop.key, "The <b>shop")
    ada, bob = named(shop, "Ada"), signed_in(shop)
    page = f"/payments/{shop.pay()['id']}"
    order = shopping.order(shop, shopping.product(shop))
    review = bob.review(page, "refund", amount="1")
    ada.do(page, "refund", amount="2")

    warning = bob.send(review)
    assert "Console, Ada" in text_of(warning)
    timeline = text_of(bob.send(warning))
    assert all(each in timeline for each in ("API, The <b>shop", "Console, Ada", "Console, key_"))
    assert "API, The &lt;b&gt;shop" in bob.get(f"/commerce/orders/{order['id']}").text


def test_an_outdated_close_makes_one_report_for_its_check_and_its_new_review(shop, monkeypatch):
    day = settlements.today(shop)
    shop.pay()
    shop.jump(2 * 86400)
    ada, reports, report_through = named(shop, "Ada"), [], day_pages.report_through
    review = ada.open(f"/calendar/{day}", "close")

    async def counted(*arguments):
        reports.append(arguments)
        return await report_through(*arguments)

    monkeypatch.setattr(day_pages, "report_through", counted)
    again = ada.send(review, agreed="of an earlier review")

    assert (again.status_code, is_review(again), len(reports)) == (409, True, 1)
    assert f"Closed through {day} by Ada · Console," in text_of(ada.send(again))


def test_a_refused_erasure_links_each_obstacle_and_says_what_to_do(shop):
    wallet, admin = shopping.wallet(shop, 500, customer_id="ada"), signed_in(shop)
    shown = admin.open("/customer?id=ada", "erase")

    assert "Pay the customer its balance" in text_of(shown)
    assert f'href="/console/search?q={wallet["id"]}"' in shown.text
    assert admin.get("/search", q=wallet["id"]).url.path.endswith(f"/wallets/{wallet['id']}")


@pytest.mark.parametrize("reason", ObstacleReason)
def test_every_obstacle_has_its_advice(shop, monkeypatch, reason):
    monkeypatch.setattr("payonce_model.erasure.obstacles._of_payment", lambda payment: reason)
    shop.pay(customer_id="ada")

    assert "What to do first" in text_of(signed_in(shop).open("/customer?id=ada", "erase"))


@pytest.mark.parametrize(
    ("currency", "typed"), [("JPY", "10,00"), ("JPY", "1,000.00"), ("USD", "1,0000")]
)
def test_a_slip_in_thousands_is_not_taken_for_decimals(shop, currency, typed):
    payment = shop.pay(500_000, currency=currency)

    assert "has more decimals than" in signed_in(shop).act(payment, "refund", amount=typed)
    assert shop.reload(payment)["amount_refunded"] == 0
