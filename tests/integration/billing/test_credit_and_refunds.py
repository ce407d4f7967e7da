"""Credit comes only from money that the merchant has kept."""

import pytest

from tests.support.books import refund
from tests.support.shopping import assert_audited, check_out, order, product
from tests.support.subscribing import ask, paying, renewals, standing, subscribe


@pytest.fixture
def world(world):
    yield world
    assert_audited(world)


def give_back(world, plan, period, amount):
    refund(world, paying(world, plan, period), amount)


@pytest.mark.parametrize("refunded", [39900, 10000])
@pytest.mark.parametrize("is_refund_first", [True, False])
def test_a_refunded_upgrade_does_not_become_credit(world, refunded, is_refund_first):
    plan = subscribe(world, amount=3100)
    world.jump(10 * 86400)
    ask(world, plan, "change", amount=62000, when="now")
    if is_refund_first:
        give_back(world, plan, 2, refunded)
    ask(world, plan, "change", amount=3100, when="now")
    if not is_refund_first:
        give_back(world, plan, 2, refunded)
    assert standing(world, plan, "credit") == (39900 - refunded,)


def test_a_small_upgrade_does_not_turn_a_refunded_year_into_credit(world):
    plan = subscribe(world, amount=36500, interval="year")
    ask(world, plan, "change", amount=36600, when="now")
    give_back(world, plan, 1, 36500)
    assert ask(world, plan, "change", amount=3100, interval="month", when="now")["credit"] == 0


def test_an_order_gives_no_more_credit_than_it_paid(world):
    bought = check_out(world, order(world, product(world), customer_id="ada"))
    plan = subscribe(world, amount=900_000, order_id=bought["id"])
    assert ask(world, plan, "change", amount=100, when="now")["credit"] == bought["total"] - 100


def test_a_refund_leaves_the_prices_of_prorations_alone(world):
    plan = subscribe(world, amount=36500, interval="year")
    ask(world, plan, "change", amount=36400, when="now")
    ask(world, plan, "change", amount=3100, interval="month", when="now")
    give_back(world, plan, 1, 36500)
    assert renewals(world, plan, "price") == [36500, -100, -33300]
    assert standing(world, plan, "credit") == (0,)
