"""A loss that the provider shows as a refund and as a dispute is booked once."""

from dataclasses import replace

import pytest

from payonce_model.core.calls import RefundSeen
from payonce_model.lifecycles.refund import RefundState
from tests.support.story import PAID, Story, charge, dispute


@pytest.mark.parametrize(
    ("refund_state", "reversal_id", "said", "state", "taken"),
    [
        ("succeeded", "re_theirs", "open", "inquiry", 0),
        ("succeeded", "re_theirs", "lost", "won", 0),
        ("succeeded", "re_theirs", "won", "won", 0),
        ("succeeded", "re_other", "lost", "lost", 400),
        ("succeeded", None, "open", "open", 400),
        ("failed", "re_theirs", "lost", "lost", 400),
    ],
)
def test_a_dispute_takes_nothing_that_a_refund_has(refund_state, reversal_id, said, state, taken):
    story, seen = Story(PAID), replace(dispute(said), reversal_id=reversal_id)
    ids = seen.payment_id, seen.charge_id, "re_theirs", None
    story.look_up(PAID, RefundSeen(*ids, RefundState(refund_state), 400, "USD"))

    for _ in range(2):
        story.look_up(PAID, seen)
        story.notify(seen)

    payment = story.payment
    assert [each.state for each in payment.disputes] == [state]
    assert payment.amount_disputed + payment.amount_charged_back == taken
    assert payment.cases == ()


def test_a_refund_that_the_provider_never_named_is_no_disputes_reversal():
    story = Story(PAID)
    story.notify(charge("refunded"), PAID)

    story.look_up(dispute("open"))

    assert (story.payment.amount_refunded, story.payment.amount_disputed) == (1000, 400)
