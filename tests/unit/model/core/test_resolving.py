"""A person resolves the case of an order or a renewal. That pays no debt."""

import pytest

from payonce_model.billing import resolving
from payonce_model.billing.records import Renewal
from payonce_model.core.cases import Case, CaseKind, Resolution
from payonce_model.core.draft import Draft
from payonce_model.lifecycles.case import RESOLVED
from tests.support.club import PERIOD, Club
from tests.support.market import Market, refusal
from tests.support.stall import Sale


def resolve(market, owner_id, case_id=None, **how):
    ((open_id, kind),) = market.open_cases.items()
    resolution = Resolution(case_id or open_id, "finance", "checked", **how)
    market.do(resolving.resolve, owner_id, kind, resolution)
    return open_id


def failed_refund():
    sale = Sale()
    sale.take_back(1)
    sale.refund("failed")
    return sale


def missed_period():
    club = Club("captured")
    club.tick(2 * PERIOD)
    return club, club.all(Renewal)[1].id


def test_only_an_open_case_can_be_resolved():
    market, case = Market(), Case("open", CaseKind.OVERDUE, "ref_1", "")
    market.stored[Case, "open"] = case
    market.stored[Case, "done"] = Case("done", CaseKind.OVERDUE, "ref_1", "", state=RESOLVED)

    assert market.do(Draft.case_to_resolve, "open") == case
    assert refusal(market.do, Draft.case_to_resolve, "done") == "illegal_transition"
    assert refusal(market.do, Draft.case_to_resolve, "other") == "NotFound"


@pytest.mark.parametrize("owing", [missed_period, lambda: (failed_refund(), "ord")])
def test_a_debt_that_still_stands_gets_a_further_case(owing):
    market, owner_id = owing()
    resolved = resolve(market, owner_id)

    assert list(market.open_cases) == [market[owner_id].case_id] != [resolved]
    assert market.draft.audit[0].reason == market.draft.resolutions[0].case_id
    assert refusal(resolve, market, owner_id, resolved) == "illegal_transition"


def test_a_failed_refund_that_was_paid_elsewhere_completes_its_return():
    sale = failed_refund()
    resolve(sale, "ord", paid_elsewhere=True)

    assert (sale.cases, sale["ord"].case_id, sale["ret"].state) == ([], None, "completed")
    assert (sale["ord"].amount_repaid, sale.payment.amount_refundable) == (500, 1500)
    assert [each.name for each in sale.draft.resolutions] == ["finance"]


def test_a_renewal_that_is_still_due_gets_its_next_case_from_its_next_refusal():
    club = Club.after_a_trial()
    club.refuse("amount_too_small")
    resolve(club, club.all(Renewal)[0].id)
    assert club.cases == []

    club.tick()
    club.refuse("amount_too_small")
    assert club.cases == ["renewal_missed"]


def test_a_case_that_is_about_no_debt_is_only_recorded():
    club = Club("captured")
    club.dispute("lost", 400)
    resolve(club, club.all(Renewal)[0].id)

    assert (club.cases, club.events) == ([], [])


@pytest.mark.parametrize(("period", "cases"), [(1, 0), (2, 1)])
def test_a_renewal_that_an_upgrade_made_due_gets_a_case_only_if_it_is_unpaid(period, cases):
    club, _ = missed_period()
    due = club.do(
        lambda draft: draft.revise(
            draft.read(Renewal, club.sub.renewal_id(period)), "an upgrade", due_at=club.now
        )
    )
    ticked = club.do(lambda draft: resolving.tick_renewal(draft, draft.read(Renewal, due.id)))

    assert (ticked.due_at, len(club.draft.cases)) == (None, cases)
