"""A fee that is missing at capture, and a status that the adapter does not know."""

from dataclasses import replace

import pytest

from payonce_model.effects import Resolution
from payonce_model.instants import DAY
from payonce_model.money import Money
from payonce_model.payments.calls import Done, LookUp, Send, Unknown
from payonce_model.payments.decide import decide
from payonce_model.payments.inputs import Answered, Notified, RequestRefund, Sync, Tick
from payonce_model.payments.observations import ChargeSeen, ChargeStatus, Unrecognized
from payonce_model.payments.schedule import due_at
from tests.support.changes import NOW, POLICY, creating

NO_FEE = ChargeSeen("pay_1", "pi_1", ChargeStatus.CAPTURED, 1000, "USD", 1000, settlement_id="ch_1")
PAID = replace(NO_FEE, fee=Money(55, "EUR"))
FROZEN = Unrecognized("pay_1", "pi_1", "pi_1", "intent pi_1 is 'frozen'")


class Story:
    def __init__(self, *first_reply):
        self.now, self.change = NOW, creating("pay_1")
        self.postings, self.cases = [], []
        self.answer(*first_reply)

    @property
    def payment(self):
        return self.change.payment

    def take(self, input):
        self.change = decide(self.payment, input, self.now, POLICY)
        self.postings += [(p.movement, p.amount, p.currency) for p in self.change.postings]
        self.cases += [case.kind for case in self.change.cases]

    def answer(self, *reports):
        self.take(Answered(self.change.call, Done(reports)))

    def run(self, duration, *listing):
        """Every look-up gives this listing, and no send is answered. Returns how many were made."""
        end, look_ups = self.now + duration, 0
        while self.change.call or (due_at(self.payment) or end) < end:
            if isinstance(self.change.call, LookUp):
                look_ups += 1
                self.answer(*listing)
            elif isinstance(self.change.call, Send):
                self.take(Answered(self.change.call, Unknown("no answer")))
            else:
                self.now = max(self.now, due_at(self.payment))
                self.take(Tick())
        self.now = end
        return look_ups


def test_a_late_fee_is_looked_up_and_booked_once_in_its_own_currency():
    story = Story(NO_FEE)
    story.run(DAY, NO_FEE)

    assert story.run(DAY, PAID) == 1
    assert story.postings == [("capture", 1000, "USD"), ("fee", 55, "EUR")]
    assert (story.payment.settlement_id, due_at(story.payment)) == ("ch_1", None)


def test_a_fee_that_never_comes_is_given_up():
    story = Story(NO_FEE)

    assert 10 < story.run(4 * DAY, NO_FEE) < 30
    assert (due_at(story.payment), story.cases) == (None, [])


def test_a_fee_that_came_with_the_capture_needs_no_look_up():
    assert due_at(Story(PAID).payment) is None


def test_a_strange_reply_opens_a_case_that_an_intelligible_look_up_closes():
    story = Story(FROZEN)
    assert (story.payment.state, story.cases, story.postings) == (
        "processing",
        ["unknown_status"],
        [],
    )

    story.run(DAY, PAID)
    assert (story.payment.state, story.payment.concerns) == ("succeeded", ())


def test_a_charge_in_a_strange_status_is_neither_sent_again_nor_fenced():
    story = Story(FROZEN)
    story.run(7 * DAY, FROZEN)
    (charge,) = story.payment.operations

    assert (charge.attempts, story.payment.stop) == (1, None)
    assert [concern.kind for concern in story.payment.concerns] == ["unknown_status"]


@pytest.mark.parametrize("by_webhook", [True, False])
def test_strange_news_of_a_paid_payment_opens_one_case_and_is_watched(by_webhook):
    story = Story(PAID)
    before = story.payment
    story.take(Notified(FROZEN) if by_webhook else Sync())
    assert story.cases == ["unknown_status"] * by_webhook

    assert story.run(DAY, FROZEN) > 1
    assert story.cases == ["unknown_status"]
    assert (story.payment.state, story.payment.version) == (before.state, before.version)


def test_a_listing_with_something_strange_in_it_writes_nothing_off():
    story = Story(PAID)
    story.take(RequestRefund("ref_1", 300))
    strange = Unrecognized("pay_1", "pi_1", "re_1", "refund re_1 is 'frozen'")
    story.run(2 * DAY, PAID, strange)
    for concern in story.payment.concerns:
        story.take(Resolution(concern.case_id, "finance", "checked"))
        story.run(DAY, PAID, strange)
    assert (story.payment.refunds[0].state, story.payment.amount_refundable) == ("pending", 700)

    story.run(DAY, PAID)
    assert story.payment.refunds[0].failure_reason == "written_off"
