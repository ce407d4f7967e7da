"""A refund's reason, and a dispute's deadline."""

from dataclasses import replace

from payonce_model.core.calls import RefundReason
from payonce_model.payments.inputs import Reissue, RequestRefund
from tests.support.story import PAID, Story, dispute, refund


def test_a_refund_keeps_its_reason_and_sends_it():
    story = Story(PAID)

    story.take(RequestRefund("ref_1", 100, reason=RefundReason.DUPLICATE))

    assert story.payment.refunds[0].reason == story.change.call.request.refund_reason == "duplicate"


def test_a_disputes_deadline_only_moves_later_and_each_move_is_announced():
    story, shown = Story(PAID), []

    for due_at in (None, 5, 5, 3, None, 6):
        story.look_up(PAID, replace(dispute("open"), evidence_due_at=due_at))
        (held,) = story.payment.disputes
        shown.append((held.evidence_due_at, held.version))

    assert shown == [(None, 2), *[(5, 3)] * 4, (6, 4)]


def test_a_new_dispute_has_its_deadline_in_its_first_event():
    story = Story(PAID)

    story.look_up(PAID, dispute("open", evidence_due_at=5))

    first = story.change.events[0]
    assert (first.type, first.object.evidence_due_at) == ("dispute.created", 5)


def test_a_reissue_has_the_reason_of_the_refund_that_came_back():
    story = Story(PAID)
    story.take(RequestRefund("ref_1", 300, reason=RefundReason.DUPLICATE))
    story.answer(refund("returned"))

    story.take(Reissue("ref_2", "ref_1"))

    assert story.sent[-1].refund_reason == "duplicate"
