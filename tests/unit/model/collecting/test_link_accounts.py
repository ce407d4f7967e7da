"""What a link remembers of the provider accounts at which it was tried."""

from dataclasses import replace

import pytest

from payonce_model.collecting import links, owners
from payonce_model.core.amount_limits import AmountLimits, strictest
from payonce_model.core.calls import NotProcessed
from payonce_model.core.money import Money
from payonce_model.core.policy import ProviderAccount
from payonce_model.payments.decide import decide
from payonce_model.payments.inputs import Answered
from tests.support.counter import Counter


def test_outages_are_kept_with_the_latest_last_and_use_no_attempt():
    counter = Counter()
    version = counter.new_link().version
    for name in ("eu", "us", "eu", "eu"):
        counter.policy = replace(counter.policy, account=ProviderAccount(name=name))
        counter.do(links.note_outage, counter.link_id)

    link = counter.link
    assert (link.failed_accounts, link.attempts, link.version) == (("us", "eu"), 0, version)


@pytest.mark.parametrize(
    ("reason", "failed"), [("processing_error", ("default",)), ("card_declined", ())]
)
def test_only_a_technical_failure_counts_against_an_account(reason, failed):
    counter = Counter()
    counter.know()
    counter.new_link(amount=None, currency=None)
    counter.hear_setup(counter.submit().open_attempt_id, "declined", failure_reason=reason)

    assert counter.link.failed_accounts == failed


def test_a_link_that_only_saves_has_no_price():
    counter = Counter()

    assert counter.do(owners.price_of, counter.new_link()) == Money(1000, "USD")
    assert counter.do(owners.price_of, counter.new_link(seed="other", amount=None)) is None


def test_an_amount_within_the_strictest_limits_fits_each_account():
    assert strictest([AmountLimits(50, 4), AmountLimits(30, 10)]) == AmountLimits(50, 20)


@pytest.mark.parametrize(("tried", "failovers"), [("eu", ()), ("us", (("eu", "us"),))])
def test_an_attempt_at_another_account_just_after_an_outage_is_one_failover(tried, failovers):
    counter = Counter()
    counter.new_link()
    for name in ("asia", "uk", "eu"):
        counter.policy = replace(counter.policy, account=ProviderAccount(name=name))
        counter.do(links.note_outage, counter.link_id)
    counter.policy = replace(counter.policy, account=ProviderAccount(name=tried))
    counter.submit()
    assert [each.type for each in counter.draft.audit].count("failed_over") == len(failovers)

    counter.do(decide, counter.latest.id, Answered(counter.call, NotProcessed("no", "declined")))
    assert (counter.submit().attempts, counter.link.failovers) == (2, failovers)
