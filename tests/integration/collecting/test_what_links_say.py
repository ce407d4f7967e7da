"""A link's page tells the truth about a subscription's money."""

import pytest

from tests.support.paying import Tab, link_for
from tests.support.subscribing import DECLINES, PAYS, after_a_trial, ask, renewals, taken


def test_saving_a_method_after_a_trial_says_what_is_charged(world):
    plan = after_a_trial(world, None)
    link = link_for(world, subscription_id=plan["id"])
    tab = Tab(world, link)
    assert tab.says("$15.00 is due, and will be charged")
    assert not tab.pay().says("Nothing was charged")
    world.jump(5)
    assert Tab(world, link).says("$15.00 was due, and has been charged")
    assert taken(world) == [1500]


def test_a_link_that_timed_out_says_that_its_renewal_is_paid(world):
    plan = after_a_trial(world, DECLINES)
    link = link_for(world, renewal_id=renewals(world, plan, "id")[0])
    ask(world, plan, "payment-method", payment_method=PAYS)
    world.jump(2 * 86400)
    tab = Tab(world, link)
    assert tab.says("has been paid some other way.")
    assert not tab.says("new link")


@pytest.mark.parametrize("url", ["https://[x", "https://shop.example:port/"])
def test_a_malformed_return_url_is_refused(world, url):
    body = {"customer_id": "ada", "save_method": True, "return_url": url}
    assert world.post("/payment-links", body).status_code == 400
