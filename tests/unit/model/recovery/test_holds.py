"""How a hold begins, grows and ends."""

from dataclasses import replace

import pytest

from payonce_model.core import recovery
from payonce_model.core.provenance import Cause, Install, Provenance
from payonce_model.core.recovery import RebuiltKey, Sign
from payonce_model.core.time import HOUR, SECOND
from tests.support.changes import NOW
from tests.support.market import Market, refusal

INSTALL = Install(created_at=NOW - 100 * SECOND)
EARLIER = NOW - HOUR
FIRST_VERSION = 1_001_000


def notice(market, sign=Sign.BACKUP, since=EARLIER):
    return market.do(recovery.notice, INSTALL, sign, since)


def finish(market):
    return market.do(recovery.finish_catching_up, market["recovery"].lost_until_at, "it is read")


@pytest.fixture
def market():
    return Market()


def test_a_restore_is_caught_up_with_held_and_resumed(market):
    assert not market.do(recovery.is_holding)
    market.do(recovery.require_no_hold)

    noticed = notice(market)
    assert (noticed.state, noticed.sign, noticed.is_elsewhere) == ("catching_up", "backup", False)
    assert (noticed.lost_from_at, noticed.lost_until_at) == (EARLIER, NOW)
    assert noticed.first_version == market.draft.first_version == FIRST_VERSION
    assert market.open_cases == {noticed.case_id: "database_restored"}
    assert ". Renewals and wallet" in market.draft.cases[0].summary
    assert refusal(market.do, recovery.require_no_hold) == "recovery_hold"
    with pytest.raises(Exception, match="still catching up"):
        market.do(recovery.resume)

    assert finish(market).state == finish(market).state == "held"
    ended = market.do(recovery.resume)
    assert (ended.state, ended.first_version, market.cases) == ("normal", FIRST_VERSION, [])
    assert {ended.sign, ended.lost_from_at, ended.lost_until_at, ended.case_id} == {None}
    with pytest.raises(Exception, match="all is normal"):
        market.do(recovery.resume)


def test_a_hold_that_is_asked_for_needs_no_catching_up(market):
    held = market.do(recovery.hold, INSTALL, EARLIER)

    assert (held.state, held.sign, held.lost_from_at) == ("held", "requested", EARLIER)
    assert (market.do(recovery.hold, INSTALL, EARLIER), market.events) == (held, [])


def test_a_wrong_clock_lowers_no_version_and_loses_no_future(market):
    market.now = INSTALL.created_at - SECOND
    first = notice(market, since=NOW)
    assert (first.first_version, first.lost_from_at) == (1_000_000, market.now)

    market.now = NOW
    notice(market)
    market.now -= 50 * SECOND
    assert notice(market).first_version == FIRST_VERSION


def test_more_lost_objects_are_the_same_restore(market):
    first = notice(market)
    market.now += SECOND

    assert notice(market, Sign.PROVIDER) == first
    assert market.draft.first_version == FIRST_VERSION


@pytest.mark.parametrize("state", ["catching_up", "held"])
def test_a_backup_of_a_hold_is_a_further_restore(market, state):
    first = notice(market)
    market.now += SECOND
    if state == "held":
        finish(market)
        again = market.do(recovery.hold, INSTALL, NOW)
    else:
        again = notice(market)

    assert (again.state, again.lost_from_at, again.lost_until_at) == (state, EARLIER, NOW + SECOND)
    assert (again.first_version, again.is_elsewhere) == (FIRST_VERSION + 10, False)
    assert market.do(recovery.finish_catching_up, first.lost_until_at, "too early") == again


def test_a_restore_during_a_hold_has_one_case_for_both_spans(market):
    first = notice(market)
    finish(market)

    second = notice(market, Sign.PROVIDER, since=NOW)

    assert (second.state, second.lost_from_at) == ("catching_up", EARLIER)
    assert list(market.open_cases) == [second.case_id] != [first.case_id]


@pytest.mark.parametrize("signs", [(Sign.ELSEWHERE, Sign.BACKUP), (Sign.BACKUP, Sign.ELSEWHERE)])
def test_a_database_is_elsewhere_until_it_is_resumed(market, signs):
    for sign in signs:
        notice(market, sign)
    finish(market)

    assert notice(market).is_elsewhere
    assert "expiries, deliveries" in market.draft.cases[0].summary
    finish(market)
    assert not market.do(recovery.resume).is_elsewhere


def test_a_copys_work_is_one_case_and_is_rebuilt_only_during_a_hold(market):
    here = Provenance("", "")
    copy = replace(here, site_id="staging")

    assert market.do(recovery.notice_missing, copy, EARLIER) is False
    assert market.cases == ["copy_at_work"]
    assert not market.do(recovery.notice_missing, copy, EARLIER)
    assert market.draft.cases == []

    assert market.do(recovery.notice_missing, here, EARLIER)
    assert market["recovery"].sign == "provider"
    assert market.do(recovery.notice_missing, copy, EARLIER)


def test_only_this_installs_work_is_ours(market):
    tags = Provenance("", "staging"), Provenance("another", ""), None

    assert [market.do(recovery.is_ours, each) for each in tags] == [True, False, False]


def test_a_key_is_rebuilt_only_for_a_clients_request(market):
    market.do(recovery.rebuild_key, None, "pay_1", "ref_1")
    market.do(recovery.rebuild_key, Cause("key", "body"), "pay_2", "ref_2")

    assert market.all(RebuiltKey) == [RebuiltKey("key", "body", "pay_2", "ref_2")]


def test_without_a_restore_no_checkout_asks_whether_it_was_paid_before(market):
    market.do(recovery.require_not_paid_before, "ord")

    assert market.draft.loaded == {}
