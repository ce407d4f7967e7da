"""Subscriptions in a database that the first release wrote, and its sandbox's books.

Each customer is named for what had befallen its subscription. That release had noticed none of
the refunds and disputes, and was going to retry each signup.
"""

import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.books import DAY
from tests.support.shopping import assert_audited
from tests.support.subscribing import PAYS, ask, open_cases, renewals, standing
from tests.support.world import World

ARCHIVE = Path(__file__).with_name("released_subscriptions.tar.gz")
STOPPED_AFTER_SECONDS = 172_931


class Upgraded(World):
    def start(self):
        self.loop.seconds = STOPPED_AFTER_SECONDS
        super().start()

    def plan(self, customer_id):
        (found,) = self.items("/subscriptions", customer_id=customer_id)
        return found

    def count_payments(self, customer_id):
        return len(self.items("/payments", customer_id=customer_id))

    def live_through(self, days):
        for seconds in (3600, DAY, days * DAY):
            self.jump(seconds)
            assert_audited(self)


@pytest.fixture
def old(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    with closing(Upgraded(f"sqlite:///{tmp_path}/payonce.db")) as world:
        assert_audited(world)
        yield world


@pytest.mark.parametrize("customer", ["declined_signup", "outage_signup", "daily_signup"])
def test_a_signup_that_waits_for_a_retry_ends_without_one(old, customer):
    plan, payments = old.plan(customer), old.count_payments(customer)
    old.live_through(days=5)

    assert standing(old, plan, "state", "unpaid_periods") == ("lapsed", 0)
    assert old.count_payments(customer) == payments
    assert set(renewals(old, plan, "state")) == {"waived"}
    assert "renewal_missed" not in open_cases(old)


@pytest.mark.parametrize("customer", ["declined_signup", "outage_signup"])
def test_such_a_signup_still_has_its_day_for_a_new_method(old, customer):
    old.jump(DAY / 2)

    assert ask(old, old.plan(customer), "payment-method", payment_method=PAYS)["state"] == "active"
    assert_audited(old)


@pytest.mark.parametrize("customer", ["charged_back", "order_canceled"])
def test_an_earlier_reversal_is_noticed_before_the_next_charge(old, customer):
    plan, payments = old.plan(customer), old.count_payments(customer)
    old.live_through(days=31)

    state, reason, case_id = standing(old, plan, "state", "end_reason", "case_id")
    assert (state, reason, old.count_payments(customer)) == ("canceled", "reversed", payments)
    assert old.get(f"/cases/{case_id}").json()["kind"] == "renewal_reversed"


def test_an_earlier_dispute_holds_billing_back_and_an_earlier_refund_does_not(old):
    old.live_through(days=31)

    assert renewals(old, old.plan("disputed"), "state") == ["paid", "due"]
    assert renewals(old, old.plan("refunded"), "state") == ["reversed", "paid"]
