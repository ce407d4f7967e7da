"""A refund's reason, and a dispute's deadline."""

from dataclasses import replace

from payonce_model.core.calls import RefundReason
from payonce_model.payments.inputs import RequestRefund
from tests.support.story import PAID, Story, dispute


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
