"""What a listing shows of a payment that had more than one account to try."""

from dataclasses import replace

import pytest

from payonce_model.core import recovery
from payonce_model.core.calls import ListedCharge
from payonce_model.core.provenance import Provenance
from payonce_model.core.recovery import Sign
from payonce_model.payments.decide import ReferenceHolder
from payonce_model.payments.records import Fallback, Payment
from payonce_model.recovery import catching_up
from payonce_model.recovery.catching_up import Finding, InTheWay
from tests.support.changes import NOW, POLICY
from tests.support.club import calendar
from tests.support.market import Market
from tests.support.story import PAID, Story, charge, refund
from tests.support.two_accounts import BLIND, HELD, OUTAGE, WithFallbacks, together

THREE = together(POLICY, POLICY, POLICY)
OURS = Provenance("", "", customer="c0ffee")
COPYS, STRANGERS = replace(OURS, site_id="staging"), Provenance("another", "")


def market_at(account, story=None):
    market = Market()
    market.policy = THREE.at(account)
    if story:
        market.stored[Payment, "pay_1"] = story.payment
    return market


def look_at(market, seen, provenance=OURS):
    return market.do(catching_up.look_at, ListedCharge(seen, NOW, provenance=provenance), NOW)


def moved_on():
    story = WithFallbacks(POLICY, POLICY, POLICY)
    story.meet(OUTAGE)
    return story


def test_catching_up_ends_when_every_account_has_been_read():
    market = market_at("default")
    market.do(recovery.notice, POLICY.install, Sign.BACKUP, NOW)

    def finish(account):
        market.policy = THREE.at(account)
        record = market.do(recovery.finish_catching_up, NOW, "it is read")
        return record.state, record.caught_up, market.events

    assert [finish(name) for name in ("third", "third", "default", "second")] == [
        ("catching_up", ("third",), ["recovery.updated"]),
        ("catching_up", ("third",), []),
        ("catching_up", ("default", "third"), ["recovery.updated"]),
        ("held", (), ["recovery.held"]),
    ]


def test_a_failover_that_the_database_lost_is_taken_up_and_not_made_again():
    market = market_at("second", WithFallbacks(POLICY, POLICY, POLICY))

    found = look_at(market, charge("pending"), replace(OURS, terms=("fallbacks=third",)))

    assert (found, market.cases) == (Finding.NEWS, ["database_restored"])
    assert [each.account.name for each in market.payment.attempts] == ["default", "second"]
    assert (market.payment.provider_charge_id, market.payment.charge_status) == ("pi_1", "pending")
    assert market.payment.params.fallbacks == (Fallback("third", "pm_third", is_lost=True),)
    assert market.change.call is None


@pytest.mark.parametrize(
    ("provenance", "finding", "cases"),
    [
        (COPYS, Finding.FOREIGN, ["copy_at_work"]),
        (STRANGERS, Finding.NEWS, ["stray_charge"]),
        (None, Finding.NEWS, ["stray_charge"]),
    ],
)
def test_somebody_elses_charge_at_a_fallback_is_no_failover(provenance, finding, cases):
    market = market_at("second", WithFallbacks(POLICY, POLICY, POLICY))

    assert (look_at(market, PAID, provenance), market.cases) == (finding, cases)
    assert market.stored[Payment, "pay_1"].account.name == "default"


@pytest.mark.parametrize(
    ("seen", "first", "cases", "releases"),
    [
        (HELD, Finding.NEWS, [], 1),
        (PAID, Finding.NEWS, ["stray_charge"], 0),
        (charge("declined"), Finding.KNOWN, [], 0),
    ],
)
def test_money_at_an_account_that_was_left_is_news_once(seen, first, cases, releases):
    market = market_at("default", moved_on())

    assert [look_at(market, seen), look_at(market, seen)] == [first, Finding.KNOWN]
    assert (market.cases, len(market.stored[Payment, "pay_1"].releases)) == (cases, releases)


def test_a_refund_at_an_account_that_was_left_is_left_to_its_charge():
    market = market_at("default", moved_on())

    assert market.do(catching_up.look_at, refund("succeeded"), NOW) is Finding.KNOWN


def rebuild_declined(market, *, made_at=NOW):
    """It could have gone on to `third`, and to an account that the merchant no longer has."""
    digest = POLICY.install.digest("reference", "r-1")
    provenance = replace(OURS, reference=digest, terms=("fallbacks=gone+third",))
    seen = charge("declined", payment_id="pay_2", failure_reason="processing_error")
    item = ListedCharge(seen, made_at, provenance=provenance, reference="r-1")
    market.do(catching_up.rebuild, item, "cus_1", calendar, may_wait=True)
    return market.payment


def test_a_lost_payment_that_was_declined_may_have_paid_at_its_fallback():
    market = market_at("default")
    market.policy = together(POLICY, POLICY, BLIND)

    payment = rebuild_declined(market)

    assert (payment.state, payment.account.name) == ("processing", "third")
    assert market.change.call is None


def test_it_had_ended_everywhere_only_if_a_later_payment_took_its_reference():
    market = market_at("default", Story(reference="r-1"))
    market.stored[ReferenceHolder, "r-1"] = ReferenceHolder("pay_1")

    with pytest.raises(InTheWay):
        rebuild_declined(market, made_at=NOW)
    payment = rebuild_declined(market, made_at=NOW - 1)

    assert (payment.state, payment.params.reference, market.cases) == ("failed", "r-1", [])
