"""What a link's page tells its customer of the order, renewal or subscription that it is for."""

from dataclasses import replace

import pytest

from payonce_model.billing import renewing, subscriptions
from payonce_model.billing.records import Subscription
from payonce_model.collecting import links, owners
from payonce_model.collecting.owners import ShownCharge, ShownLine
from payonce_model.core.money import Money
from payonce_model.core.records import Record
from payonce_model.core.time import DAY, HOUR
from payonce_model.orders.records import Adjustment, AdjustmentKind
from tests.support.changes import NOW
from tests.support.club import PERIOD, PLAN, calendar
from tests.support.counter import Counter


class Trial(Counter):
    """A trial of an hour, without a card, and a link at which to save one."""

    def __init__(self):
        super().__init__()
        self.know()
        command = subscriptions.Subscribe("sub", "cus", PLAN, None, anchor_at=NOW + HOUR)
        self.do(subscriptions.create, command, calendar)
        self.new_link(subscription_id="sub", expires_at=NOW + 90 * DAY)

    def tick(self):
        self.do(lambda draft: renewing.tick(draft, draft.read(Subscription, "sub"), calendar))

    def save(self):
        self.hear_setup(self.submit().open_attempt_id, "succeeded")

    def cancel(self, at_period_end=False):
        self.do(subscriptions.cancel, "sub", calendar, at_period_end=at_period_end)

    def rewrite(self, **fields):
        self.stored[Record, "sub"] = replace(self["sub"], **fields)

    @property
    def shown(self):
        return self.do(owners.charge_of, self.link)


def test_an_orders_page_shows_its_lines_its_discount_and_each_kind_of_adjustment():
    shop = Counter()
    shop.promote(rate_off=100_000)
    added = [(AdjustmentKind.TAX, 70), (AdjustmentKind.TAX, 30), (AdjustmentKind.SHIPPING, 250)]
    order = replace(shop.order(code="SALE"), adjustments=tuple(Adjustment(*a) for a in added))
    shop.stored[Record, "ord"] = order
    link = shop.new_link(order_id="ord")

    assert shop.do(owners.lines_of, link) == [
        ShownLine("mug", 1000, 2),
        ShownLine("Discount", -100),
        ShownLine("Tax", 100),
        ShownLine("Shipping", 250),
    ]
    shop.stored[Record, "ord"] = replace(order, revision=2)
    assert shop.do(owners.lines_of, link) == []


def test_a_plain_links_page_shows_nothing_of_an_owner():
    shop = Counter()
    link = shop.new_link()
    asked = owners.lines_of, owners.charge_of, owners.is_paid, owners.is_being_paid

    assert [shop.do(each, link) for each in asked] == [[], None, False, False]


def test_saving_a_method_during_the_trial_charges_nothing():
    shop = Trial()
    assert (shop.shown, shop.do(owners.price_of, shop.link)) == (None, Money(1000, "USD"))
    shop.save()
    shop.now += HOUR
    shop.tick()

    assert (shop["sub"].payment_method, shop.shown) == (shop.link.saved_method_id, None)


@pytest.mark.parametrize("is_begun", [True, False])
def test_after_the_trial_the_form_gives_the_amount_and_the_receipt_whether_it_was_paid(is_begun):
    shop = Trial()
    shop.now += HOUR
    if is_begun:
        shop.tick()
    assert shop.shown == ShownCharge(1000, is_paid=False)
    shop.save()
    assert shop.shown == ShownCharge(1000, is_paid=False)

    shop.tick()
    shop.hear("captured")
    assert shop.shown == ShownCharge(1000, is_paid=True)


@pytest.mark.parametrize(
    ("fields", "amount"),
    [
        ({"next_plan": replace(PLAN, amount=2000)}, 2000),
        ({"credit": 300}, 700),
        ({"credit": 1000}, 0),
    ],
)
def test_the_amount_is_that_of_the_next_plan_less_any_credit(fields, amount):
    shop = Trial()
    shop.rewrite(**fields)
    shop.now += HOUR
    expected = ShownCharge(amount, is_paid=False) if amount else None
    assert shop.shown == expected

    shop.save()
    shop.tick()
    assert shop.shown == expected


@pytest.mark.parametrize("stopped", ["cancel_at", "ended_at", "paused_at"])
def test_no_charge_is_shown_for_a_period_that_will_not_begin(stopped):
    shop = Trial()
    shop.now += HOUR
    shop.rewrite(**{stopped: shop.now})

    assert shop.do(owners.due_renewal_id, shop["sub"]) is shop.shown is None


def test_a_cancellation_that_waits_does_not_hide_the_present_periods_charge():
    shop = Trial()
    shop.now += HOUR
    shop.cancel(at_period_end=True)

    assert shop.shown == ShownCharge(1000, is_paid=False)


@pytest.mark.parametrize("is_begun", [True, False])
def test_the_receipt_shows_no_charge_once_the_subscription_is_canceled(is_begun):
    shop = Trial()
    shop.now += HOUR
    shop.save()
    if is_begun:
        shop.tick()
        shop.hear("declined")
        shop.cancel()
    else:
        shop.rewrite(ended_at=shop.now)

    assert shop.shown is None


def test_the_receipt_does_not_call_a_period_paid_that_ended_unpaid():
    shop = Trial()
    shop.now += HOUR
    shop.save()
    shop.now += PERIOD
    shop.tick()

    assert shop.shown == ShownCharge(1000, is_paid=False)


def test_a_renewals_link_says_when_it_was_paid_some_other_way():
    shop = Trial()
    shop.now += HOUR
    shop.tick()
    link = shop.new_link(seed="renewal", renewal_id=shop["sub"].due_renewal_id, description="June")
    assert (link.description, shop.do(owners.is_paid, link)) == ("June", False)

    shop.do(subscriptions.replace_method, "sub", "pm", None, calendar)
    shop.hear("captured")
    assert shop.do(owners.is_paid, link)
    assert shop.do(links.read, link.id).expiry_reason == "not_payable"


def test_a_link_pays_a_period_that_is_unpaid():
    shop = Trial()
    shop.save()
    shop.now += HOUR + PERIOD
    shop.tick()
    shop.hear("captured")
    shop.new_link(seed="renewal", renewal_id=shop["sub"].renewal_id(1))

    assert (shop.submit("captured").state, shop["sub"].unpaid_periods) == ("completed", 0)


def test_a_subscriptions_link_shows_its_own_description_before_the_plans():
    link = Trial().new_link(seed="other", subscription_id="sub", description="Add a card")

    assert link.description == "Add a card"
