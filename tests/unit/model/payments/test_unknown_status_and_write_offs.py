"""A call cannot be written off while the provider lists something that we cannot read."""

from payonce_model.core.calls import Unrecognized
from payonce_model.core.cases import Resolution
from payonce_model.core.time import DAY
from payonce_model.payments.inputs import RequestRefund
from tests.support.story import PAID, Story, refund

FROZEN = Unrecognized("pay_1", "pi_1", "re_1", "refund re_1 is 'frozen'")


def stuck_refund():
    story = Story(PAID)
    story.take(RequestRefund("ref_1", 300))
    story.answer(FROZEN)
    story.run(DAY, PAID, FROZEN)
    return story


def resolve(story, kind):
    case = next(case for case in story.payment.cases if case.kind == kind)
    story.take(Resolution(case.case_id, "finance", "checked"))
    story.run(DAY, PAID, FROZEN)


def cases(story):
    return sorted((case.kind, case.resolved) for case in story.payment.cases)


def test_a_resolved_unknown_status_stays_resolved_while_the_stuck_call_has_its_case():
    story = stuck_refund()

    resolve(story, "unknown_status")

    assert cases(story) == [("stuck_operation", False), ("unknown_status", True)]


def test_once_both_are_resolved_the_unknown_status_gets_one_further_case():
    story = stuck_refund()

    resolve(story, "unknown_status")
    resolve(story, "stuck_operation")

    assert cases(story) == [("stuck_operation", True), ("unknown_status", False)]
    assert len([case for case in story.all("cases") if case.kind == "unknown_status"]) == 2
    assert story.payment.refunds[0].state == "pending"


def test_a_resolved_unknown_status_stays_resolved_if_no_call_waits_on_it():
    story = Story(PAID)
    story.notify(FROZEN)

    resolve(story, "unknown_status")

    assert cases(story) == [("unknown_status", True)]


def test_a_refund_that_is_listed_for_another_amount_is_not_reported_as_stuck_again():
    story = Story(PAID)
    story.take(RequestRefund("ref_1", 300))
    story.run(2 * DAY, PAID)

    story.resolve()
    story.run(15 * DAY, PAID, refund("succeeded", 200))

    assert (story.open_cases, story.payment.refunds[0].state) == (["amount_mismatch"], "pending")
