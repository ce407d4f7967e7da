"""How much a customer is owed for refunds that came back, and what pays that."""

import pytest

from payonce_model.core.cases import Resolution
from payonce_model.core.refusals import Refusal
from payonce_model.payments import debts
from payonce_model.payments.inputs import RefundedElsewhere, Reissue, RequestRefund
from tests.support.story import PAID, Story, dispute, moved, refund, refunding

NOTHING_OWED = "refund_exceeds_payment"


def lost(amount, number=1):
    return dispute("lost", amount, provider_dispute_id=f"dp_{number}")


def hearing(*news):
    story = Story(PAID)
    for seen in news:
        story.now += 1
        story.look_up(PAID, seen)
    return story


def pay_elsewhere(story):
    story.take(Resolution(story.all("cases")[-1].id, "finance", "by wire", paid_elsewhere=True))


SENT, BACK = refund("succeeded"), refund("returned")
SECOND_SENT, SECOND_BACK = refund("succeeded", 100, 2), refund("returned", 100, 2)


@pytest.mark.parametrize(
    ("news", "debt"),
    [
        ([SENT, lost(100), BACK], 200),
        ([SENT, lost(400), BACK], 0),
        ([lost(400), SENT, BACK], 300),
        ([SENT, lost(300), dispute("overturned", 300), lost(300, 2), BACK], 0),
        ([SENT, SECOND_SENT, lost(350), BACK, SECOND_BACK], 50),
        ([SENT, lost(300), lost(300, 2), SECOND_BACK, BACK], 100),
        ([SENT, lost(600), SECOND_BACK, BACK, BACK], 100),
        ([SENT, lost(600), SECOND_BACK, SENT], 100),
    ],
)
def test_a_chargeback_pays_for_a_refund_that_was_made_before_it_was_lost(news, debt):
    story = hearing(*news)

    assert story.payment.debt == -story.balance("refunds_owed") == debt


def test_a_debt_leaves_the_books_with_a_chargeback_and_comes_back_with_its_overturn():
    story = hearing(BACK, lost(100))
    assert (story.balance("refunds_owed"), story.payment.amount_refundable) == (-200, 700)

    story.notify(dispute("overturned", 100))
    assert moved(story)[-1] == ("refund_owed_again", 100)
    assert story.balance("refunds_owed") == -300


def test_a_reissue_that_a_chargeback_overtakes_still_replaces_its_refund():
    story = refunding("returned")
    story.take(Reissue("ref_2", "ref_1"))
    story.answer(refund("pending", 300, 2))
    story.look_up(PAID, lost(300))
    story.notify(refund("succeeded", 300, 2))

    assert (story.payment.amount_refunded, story.payment.amount_owed) == (300, 0)


def test_money_that_names_no_refund_pays_the_debt_that_arose_first():
    story = hearing(SENT, SECOND_BACK, BACK, lost(150))

    assert [debts.by_refund(story.payment)[r.id] for r in story.payment.refunds] == [250, 0]


def test_a_debts_case_is_replaced_only_when_it_is_resolved_or_its_amount_changes():
    story = hearing(BACK, lost(100), BACK)
    assert (story.payment.cases_opened, story.payment.cases[0].amount) == (2, 200)
    assert [each.is_automatic for each in story.all("resolutions")] == [True]

    story.resolve()
    assert (story.payment.cases_opened, story.open_cases) == (3, ["refund_returned"])


def test_an_ordinary_refund_on_its_way_does_not_lessen_a_reissue():
    story = refunding("returned")
    story.take(RequestRefund("ref_2", 100))
    story.take(Reissue("ref_3", "ref_1"))

    assert story.payment.refund("ref_3").amount == 300


def test_reissues_never_give_the_customer_more_than_they_paid():
    story = hearing(lost(800), SENT, BACK)
    returned_id = story.payment.refunds[0].id
    story.take(Reissue("ref_2", returned_id))

    assert story.sent[-1].amount == 200
    assert story.refusal(Reissue("ref_3", returned_id)) == NOTHING_OWED


@pytest.mark.parametrize(
    ("returned", "asked", "sent", "owed"),
    [(0, None, 1000, 0), (1, 1, 1, 0), (300, 100, 100, 200), (300, None, 1000, 0)],
)
def test_a_direct_refund_of_an_orders_payment_pays_its_debt_first(returned, asked, sent, owed):
    story = Story(PAID, owner_id="ord")
    if returned:
        story.look_up(PAID, refund("returned", returned))
    story.take(RequestRefund("ref_2", asked))
    assert story.sent[-1].amount == sent

    story.answer(refund("succeeded", sent, 2))
    assert story.payment.amount_owed == owed


@pytest.mark.parametrize("amount", [1, 300])
def test_a_debt_that_was_paid_elsewhere_leaves_the_books_and_is_not_reissued(amount):
    story = refunding("returned", amount=amount)
    pay_elsewhere(story)
    payment = story.payment

    assert (payment.amount_paid_elsewhere, payment.amount_kept) == (amount, 1000 - amount)
    assert (story.balance("refunds_owed"), story.open_cases) == (0, [])
    assert "updated" in story.trail
    with pytest.raises(Refusal, match="paid elsewhere already"):
        story.take(Reissue("ref_2", "ref_1"))


def test_what_is_on_its_way_cannot_also_be_paid_elsewhere():
    story = hearing(SENT, SECOND_BACK, BACK)
    first, second = (each.id for each in story.payment.refunds)
    story.take(Reissue("ref_3", first))

    assert debts.unsent(story.payment) == {second: 100}
    with pytest.raises(Refusal, match="Nothing is owed"):
        pay_elsewhere(story)


def test_no_more_is_refunded_elsewhere_than_is_left_to_refund():
    story = Story(PAID)
    assert [story.refusal(RefundedElsewhere(n)) for n in (0, 1001)] == [NOTHING_OWED] * 2
    story.take(RefundedElsewhere(1))
    story.take(RefundedElsewhere(999))

    assert (story.payment.amount_paid_elsewhere, story.payment.amount_refundable) == (1000, 0)
    assert (story.trail, moved(story)) == (["updated"], [])


@pytest.mark.parametrize(("charged_back", "net"), [(100, -300), (300, -300), (400, -400)])
def test_net_does_not_lose_a_returned_refund_and_the_chargeback_that_paid_it(charged_back, net):
    payment = hearing(SENT, BACK, lost(charged_back)).payment

    assert payment.net - payment.amount_captured == net
