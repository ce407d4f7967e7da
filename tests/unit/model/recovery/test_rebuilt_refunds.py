"""A refund that this install asked for, and that the database has lost."""

from dataclasses import replace

import pytest

from payonce_model.core.calls import Done
from payonce_model.core.provenance import Cause, Provenance
from payonce_model.core.recovery import RebuiltKey
from payonce_model.payments.decide import decide
from payonce_model.payments.inputs import Answered, RequestRefund, Sync
from payonce_model.payments.records import Payment
from tests.support.market import Market
from tests.support.story import PAID, Story, refund

OURS = Provenance("", "", Cause("key", "body"))


def look_up(story, *listing):
    market = Market()
    market.stored[Payment, "pay_1"] = story.payment
    market.open_cases = {case.id: case.kind for case in story.all("cases")}
    market.do(decide, "pay_1", Sync())
    market.do(decide, "pay_1", Answered(market.change.call, Done((PAID, *listing))))
    return market


def test_it_has_its_own_id_and_key_again_and_begins_a_hold():
    market = look_up(Story(PAID), refund("succeeded", provenance=OURS))

    (rebuilt,) = market.payment.refunds
    assert (rebuilt.id, rebuilt.origin, rebuilt.state) == ("ref_1", "api", "succeeded")
    assert market.all(RebuiltKey) == [RebuiltKey("key", "body", "pay_1", "ref_1")]
    assert market.cases == ["database_restored"]


@pytest.mark.parametrize(
    "fields", [{"provenance": Provenance("another", "")}, {"provenance": OURS, "refund_id": None}]
)
def test_anybody_elses_refund_was_made_at_the_provider(fields):
    market = look_up(Story(PAID), refund("succeeded", **fields))

    assert ([each.origin for each in market.payment.refunds], market.cases) == (["provider"], [])


def test_a_second_refund_under_an_id_that_we_hold_is_no_sign_of_a_restore():
    story = Story(PAID)
    story.take(RequestRefund("ref_1", 300))
    story.answer(refund("succeeded"))

    market = look_up(story, refund("succeeded", provider_refund_id="re_2", provenance=OURS))

    assert market.cases == ["contradiction"]


@pytest.mark.parametrize(
    ("owner_id", "first", "replaces", "origin", "pays_debt", "debt"),
    [
        (None, "returned", "ref_1", "reissue", False, 0),
        (None, "returned", None, "api", False, 1),
        ("ord", "returned", None, "api", True, 0),
        ("ord", "succeeded", None, "api", False, 0),
    ],
)
def test_it_pays_the_debt_that_it_was_sent_to_pay(
    owner_id, first, replaces, origin, pays_debt, debt
):
    story = Story(PAID, owner_id=owner_id)
    story.take(RequestRefund("ref_1", 1))
    story.answer(refund(first, 1))

    lost = refund("succeeded", 1, 2, provenance=replace(OURS, parent_id=replaces))
    payment = look_up(story, lost).payment

    rebuilt = payment.refund("ref_2")
    assert (rebuilt.origin, rebuilt.reissue_of, rebuilt.pays_debt) == (origin, replaces, pays_debt)
    assert payment.debt == debt
