"""Checks that hold even if the decision before them was wrong, so each is asked directly."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from payonce_model.core.calls import Done, NotProcessed, Unknown, Unrecognized
from payonce_model.core.draft import Draft
from payonce_model.core.time import DAY, MINUTE
from payonce_model.lifecycles import payment
from payonce_model.lifecycles import payment as lifecycle
from payonce_model.lifecycles.lifecycle import IllegalTransition, Lifecycle
from payonce_model.payments import fencing
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.inputs import Answered, Cancel, RequestRefund, Sync
from payonce_model.payments.records import Stop
from tests.support.story import PAID, Story, charge, refunding
from tests.support.two_accounts import BLIND, HELD, capturing, paid

GUARDS = [
    "nothing_captured",
    "no_money_can_move",
    "captured_within_amount",
    "part_refunded",
    "all_refunded",
]


@pytest.mark.parametrize(
    ("captured", "refunded", "may_move_money", "holding"),
    [
        (0, 0, False, ["nothing_captured", "no_money_can_move"]),
        (0, 0, True, ["nothing_captured"]),
        (0, 1, False, []),
        (1, 0, False, ["captured_within_amount"]),
        (1, 1, False, ["all_refunded"]),
        (3, 0, False, ["captured_within_amount"]),
        (3, 1, False, ["part_refunded"]),
        (3, 3, False, ["all_refunded"]),
        (4, 0, False, []),
    ],
)
def test_the_guards_that_hold_for_a_payment_of_three(captured, refunded, may_move_money, holding):
    facts = SimpleNamespace(
        amount=3, amount_captured=captured, amount_refunded=refunded, may_move_money=may_move_money
    )

    assert [name for name in GUARDS if getattr(payment, name)(facts)] == holding


@pytest.mark.parametrize(
    ("answer", "may_move_money"),
    [(None, True), (Unknown("timeout"), True), (NotProcessed("503"), False)],
)
def test_a_payment_cannot_end_while_an_attempt_may_have_arrived(answer, may_move_money):
    story = Story()
    if answer:
        story.meet(answer)
    draft = PaymentEditor(Draft({}, story.now, story.policy), story.payment)

    assert story.payment.may_move_money == may_move_money
    if may_move_money:
        with pytest.raises(IllegalTransition):
            fencing.end(draft, Stop("fail", "too_soon"), "no evidence")
    else:
        fencing.end(draft, Stop("fail", "unavailable"), "nothing arrived")
        assert draft.payment.state == "failed"


def test_writing_off_a_fence_says_nothing_of_its_charge():
    story = Story()
    story.take(Cancel())
    fence = story.change.call.request.key
    story.take(Sync())
    story.take(Answered(replace(story.change.call, write_offs=(fence,)), Done(())))

    assert story.payment.is_open


def test_a_charge_that_the_provider_spoke_of_strangely_is_not_written_off_with_its_fence():
    story = Story()
    attempt = story.change.call
    story.take(Cancel())
    story.take(Answered(attempt, Done((Unrecognized("pay_1", "pi_1", "pi_1", "frozen"),))))
    story.run(20 * MINUTE)
    story.now += 2 * DAY
    story.resolve()
    assert story.open_cases == ["unknown_status"]
    story.answer()

    assert story.payment.is_open


def test_a_look_up_is_not_asked_to_write_off_money_that_the_provider_has_listed():
    story, stray = Story(PAID), charge("captured", charge_id="pi_2")
    story.notify(stray, PAID, stray)
    story.resolve()

    assert story.change.call.write_offs == ()


def test_the_table_that_the_proofs_read_has_every_trigger_of_the_machine():
    table = [{"trigger": "submit", "source": lifecycle.CREATED, "dest": lifecycle.PROCESSING}]
    stages = [[lifecycle.CREATED], [lifecycle.PROCESSING]]
    made = Lifecycle("sample", stages=stages, entries=stages[0], transitions=table)

    assert [row["trigger"] for row in made.transitions] == [edge.trigger for edge in made.edges]
    assert made.entries == [lifecycle.CREATED]


def test_a_hold_can_move_money_only_once_its_capture_may_have_arrived():
    turned_away = Story(HELD, policy=BLIND)
    turned_away.meet(NotProcessed("429", retry_after=MINUTE))

    stories = turned_away, capturing(), paid()

    assert [each.payment.may_move_money for each in stories] == [False, True, True]


def test_a_refunds_id_is_used_once():
    assert refunding("failed").refusal(RequestRefund("ref_1", 100)) == "illegal_transition"
