"""What a payment does while work is paused, and after a clock that ran fast."""

import pytest

from payonce_model.core.draft import Work
from payonce_model.core.time import DAY
from payonce_model.payments.schedule import Action, next_step
from tests.support.changes import POLICY
from tests.support.story import Story, charge


@pytest.mark.parametrize(
    ("paused", "action"),
    [((), Action.FENCE), ((Work.CALLS,), Action.FENCE), ((Work.DEADLINES,), Action.LOOK_UP)],
)
def test_a_paused_deadline_waits_and_look_ups_go_on(paused, action):
    story = Story(charge("requires_action"))

    assert next_step(story.payment, story.now + DAY, frozenset(paused)).action is action


@pytest.mark.parametrize(
    ("story", "wait", "action"),
    [
        (Story(), POLICY.attempt_span, Action.EXPIRE_ATTEMPT),
        (Story(charge("pending")), POLICY.first_look_up, Action.LOOK_UP),
    ],
)
def test_a_short_wait_that_a_fast_clock_set_over_a_day_ahead_is_over(story, wait, action):
    a_day_before = story.now + wait - DAY

    assert next_step(story.payment, a_day_before) is None
    assert next_step(story.payment, a_day_before - 1).action is action
