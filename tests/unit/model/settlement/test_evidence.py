from dataclasses import replace

import pytest

from payonce_model.core.calls import NotProcessed
from payonce_model.core.draft import Draft
from payonce_model.core.money import Money
from payonce_model.payments.inputs import RequestRefund
from payonce_model.payments.records import Payment
from payonce_model.settlement.evidence import LineSeen, as_reported, hear_line
from payonce_model.settlement.matching import at_account, provider_ids, records_of
from tests.support.changes import NOW, POLICY
from tests.support.story import PAID, Story, charge, dispute, refund

UNSEEN = replace(POLICY, traits=replace(POLICY.traits, can_look_up=False))


def told(kind, amount, source_id=None, **fields):
    return LineSeen(kind, Money(amount, "USD"), "pi_1", source_id, occurred_at=7, **fields)


def refunding():
    """Its refund is sent, and not answered."""
    story = Story(PAID)
    story.take(RequestRefund("ref_1", 300))
    return story.payment


@pytest.mark.parametrize(
    ("line", "seen"),
    [
        (told("capture", 600), charge("captured", amount=0, amount_captured=600)),
        (told("refund", 300, "re_1"), refund("succeeded", refund_id=None)),
        (told("refund_return", 300, "re_1"), refund("returned", refund_id=None)),
        (told("chargeback", 400, "dp_1"), dispute("open")),
        (told("chargeback", 400, "dp_1", is_final=True), dispute("lost")),
        (told("chargeback_reversal", 400, "dp_1"), dispute("won")),
    ],
)
def test_a_line_says_what_its_webhook_would_have(line, seen):
    reported = as_reported(Story(PAID).payment, line)
    assert (reported, reported.occurred_at) == (seen, 7)


@pytest.mark.parametrize("line", [told("refund", 300), told("capture_failure", 1000, "x")])
def test_a_line_without_its_own_id_or_of_another_kind_says_nothing(line):
    assert as_reported(Story(PAID).payment, line) is None


def test_a_refund_that_may_be_ours_is_taken_only_by_its_reference():
    line = told("refund", 300, "re_1", reference="pay_1")
    assert as_reported(refunding(), line) is None
    assert as_reported(refunding(), replace(line, reference="pay_1.ref_1")) == refund("succeeded")


def test_a_refund_whose_id_we_know_is_taken_though_another_is_not_answered():
    story = Story(PAID)
    story.take(RequestRefund("ref_1", 300))
    story.answer(refund("succeeded"))
    story.take(RequestRefund("ref_2", 300))

    reported = as_reported(story.payment, told("refund_return", 300, "re_1"))
    assert reported == refund("returned", refund_id=None)


@pytest.mark.parametrize("is_taken_up", [True, False])
def test_a_line_with_another_id_is_not_a_refund_of_ours_that_was_answered(is_taken_up):
    story = Story(PAID)
    story.take(RequestRefund("ref_1", 300))
    if is_taken_up:
        story.answer(refund("pending"))
    else:
        story.meet(NotProcessed("refused", "amount_too_small"))

    reported = as_reported(story.payment, told("refund", 300, "re_2"))
    assert reported == refund("succeeded", number=2, refund_id=None)


@pytest.mark.parametrize(("source_id", "posted"), [("re_1", ["refund"]), (None, [])])
def test_a_line_that_says_enough_moves_the_payments_money(source_id, posted):
    draft = Draft({(Payment, "pay_1"): Story(PAID, policy=UNSEEN).payment}, NOW, UNSEEN)
    hear_line(draft, "pay_1", told("refund", 1000, source_id))
    assert ([each.movement for each in draft.postings], draft.cases) == (posted, [])


def test_a_further_accounts_ids_begin_with_its_name():
    backup = replace(POLICY, account=replace(POLICY.account, name="backup"))
    ids = provider_ids(records_of(Story(PAID, policy=backup).payment))
    assert (ids, at_account("default", "pi_1")) == (("backup:pi_1", "backup:ch_1"), "pi_1")
