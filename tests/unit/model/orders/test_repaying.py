"""What an order, its returns and its cancellation say that the card is still owed."""

import pytest

from payonce_model.orders.allocation import fill_from_last
from payonce_model.orders.records import Repaying
from payonce_model.payments import commands
from payonce_model.payments.inputs import Reissue, RequestRefund
from tests.support.stall import Sale
from tests.support.story import dispute, refund


def owed(sale):
    """By each return or cancellation, oldest first."""
    debts = [(each.state, each.amount_owed) for each in sale.all(Repaying)]
    assert sum(amount for _, amount in debts) == sale["ord"].amount_owed
    return debts


def report(sale, **statuses):
    """One listing of the payment's refunds, named as `first`, `second` and `third`."""
    named = zip(("first", "second", "third"), enumerate(sale.payment.refunds, 1), strict=False)
    sale.look_up(
        *(
            refund(statuses[name], ours.amount, number, payment_id=None, refund_id=ours.id)
            for name, (number, ours) in named
            if name in statuses
        )
    )


def reissue(sale, position, status):
    sale.tell(Reissue(f"ref_again_{position}", sale.payment.refunds[position].id))
    sale.refund(status)


def returned_twice():
    sale = Sale()
    for name in ("first", "second"):
        sale.take_back(1, name)
        sale.refund("succeeded")
    return sale


def test_an_amount_fills_the_last_limit_first():
    assert [fill_from_last(amount, [2, 3]) for amount in (1, 4, 9)] == [[0, 1], [1, 3], [2, 3]]


@pytest.mark.parametrize(("noun", "amount"), [("return", 400), ("cancellation", 1600)])
def test_what_the_bank_sends_back_is_owed_again_until_it_is_reissued(noun, amount):
    sale = Sale(wallet=400)
    sale.take_back(1) if noun == "return" else sale.cancel()
    told = [e.object.amount_owed for e in sale.draft.events if isinstance(e.object, Repaying)]
    assert told == [amount, amount]
    sale.refund("succeeded")
    assert (owed(sale), f"{noun}.updated" in sale.events) == ([("completed", 0)], False)

    report(sale, first="returned")
    assert (owed(sale), f"{noun}.updated" in sale.events) == ([("completed", amount)], True)
    assert (sale["ord"].due_at, sale.refunded) == (None, [amount])

    reissue(sale, 0, "pending")
    assert owed(sale) == [("completed", amount)]
    report(sale, second="succeeded")
    assert (owed(sale), sale["ord"].waiting_ids) == ([("completed", 0)], ())


@pytest.mark.parametrize(("which", "debts"), [("first", [500, 0]), ("second", [0, 500])])
def test_the_return_that_is_owed_for_is_the_one_whose_refund_came_back(which, debts):
    sale = returned_twice()
    report(sale, **{which: "returned"})

    assert owed(sale) == [("completed", debt) for debt in debts]


def test_a_refund_that_comes_back_as_another_arrives_is_owed_for_by_its_own_return():
    sale = Sale()
    sale.take_back(1, "first")
    sale.refund("succeeded")
    sale.take_back(1, "second")
    report(sale, first="returned", second="succeeded")

    assert owed(sale) == [("completed", 500), ("completed", 0)]


def test_an_earlier_return_still_waits_for_its_refund_when_a_later_ones_comes_back():
    sale = Sale()
    sale.take_back(1, "first")
    sale.take_back(1, "second")
    sale.refund("returned")

    assert owed(sale) == [("pending", 500), ("pending", 500)]


def test_a_later_return_does_not_wait_for_an_earlier_ones_reissue():
    sale = Sale()
    sale.take_back(1, "first")
    sale.refund("returned")
    sale.take_back(2, "second")
    assert (owed(sale), sale.refunded) == ([("pending", 500), ("pending", 1000)], [500, 1000])

    sale.refund("succeeded")
    assert owed(sale) == [("pending", 500), ("completed", 0)]
    reissue(sale, 0, "succeeded")
    assert owed(sale) == [("completed", 0), ("completed", 0)]


@pytest.mark.parametrize("reissues", [["succeeded"], ["returned", "succeeded"]])
def test_a_refund_that_was_made_good_is_not_blamed_when_another_comes_back(reissues):
    sale = returned_twice()
    report(sale, second="returned")
    for position, status in enumerate(reissues, 1):
        assert owed(sale) == [("completed", 0), ("completed", 500)]
        reissue(sale, position, status)
    report(sale, first="returned")

    assert owed(sale) == [("completed", 500), ("completed", 0)]


def test_a_reissue_that_comes_back_too_is_still_owed_for_by_the_same_return():
    sale = returned_twice()
    report(sale, first="returned")
    reissue(sale, 0, "returned")

    assert owed(sale) == [("completed", 500), ("completed", 0)]


def test_no_more_is_put_down_to_a_refund_than_came_back():
    sale = Sale()
    sale.tell(RequestRefund("ref_direct", 400))
    sale.refund("succeeded")
    sale.take_back(1, "first")
    sale.refund("returned")
    sale.take_back(1, "second")

    assert owed(sale) == [("pending", 100), ("pending", 500)]


def test_what_came_back_is_not_owed_once_the_customer_has_charged_it_back():
    sale = returned_twice()
    report(sale, first="returned")
    sale.dispute("lost", 1500)

    assert owed(sale) == [("completed", 0), ("completed", 0)]


def test_a_return_that_a_chargeback_paid_is_refunded_when_that_is_overturned():
    sale = Sale()
    sale.dispute("lost", 500)
    assert sale.take_back(1).state == "completed"

    sale.dispute("overturned", 500)
    assert owed(sale) == [("completed", 500)]
    sale.tick()
    sale.refund("succeeded")
    assert (owed(sale), sale["ret"].refund_id) == ([("completed", 0)], sale.payment.refunds[0].id)


def test_a_charge_that_beat_its_cancellation_is_owed_from_the_first_word_of_it():
    sale = Sale(status="pending")
    sale.cancel()
    sale.charge()

    assert [e.object.amount_owed for e in sale.draft.events if e.object.id == "can"] == [2000]


@pytest.mark.parametrize(("most", "event"), [(500, "order.updated"), (0, "order.refund_failed")])
def test_a_refund_that_falls_due_is_one_event_of_its_order(monkeypatch, most, event):
    monkeypatch.setattr(commands, "MAX_REFUNDS", most)
    sale = Sale()
    sale.dispute("open", 1)
    sale.take_back(1)
    sale.dispute("won", 1)
    sale.tick()

    assert [each for each in sale.events if each.startswith("order.")] == [event]


def test_an_order_with_many_returns_is_not_decided_again_for_each():
    def rounds(returns):
        sale = Sale()
        for number in range(returns):
            sale.take_back(1, f"ret_{number}")
        sale.rounds = 0
        sale.tick()
        return sale.rounds

    assert rounds(3) == rounds(1)


def test_returns_that_were_paid_are_not_read_again_while_the_card_keeps_its_money():
    sale = returned_twice()
    sale.dispute("open", 1)

    assert [name for _, name in sale.draft.records] == ["ord"]


def test_an_order_that_had_no_card_owes_it_nothing():
    sale = Sale(wallet=2000)
    sale.take_back(1)

    assert owed(sale) == [("completed", 0)]


@pytest.mark.parametrize(("own", "cases"), [("failed", ["order_refund_failed"]), (None, [])])
def test_a_direct_refund_that_fails_is_a_case_only_after_a_failure_of_the_orders_own(own, cases):
    sale = Sale()
    if own:
        sale.take_back(1)
        sale.refund(own)
    sale.tell(RequestRefund("ref_direct", 500))
    direct = sale.change
    if not own:
        sale.take_back(1)
        sale.change = direct
    assert sale.cases == []

    sale.refund("failed")

    assert (sale.cases, sale["ord"].due_at is None) == (cases, bool(cases))


def test_an_overturned_chargeback_starts_a_refund_even_after_an_earlier_failure():
    sale = Sale()
    sale.take_back(1)
    sale.refund("failed")
    sale.dispute("lost", 500)
    sale.dispute("overturned", 500)

    assert (sale.cases, sale["ord"].due_at) == ([], sale.now)


def test_a_refund_that_waited_for_a_dispute_starts_even_after_an_earlier_failure():
    sale = Sale()
    sale.take_back(1)
    sale.refund("failed")
    sale.refund_at_provider(500)
    sale.dispute("open", 100)
    sale.take_back(1, "second")
    sale.dispute("won", 100)

    assert (sale.cases, sale["ord"].due_at) == ([], sale.now)


def test_a_failed_refund_is_a_case_even_if_a_chargeback_is_overturned_with_it():
    sale = Sale()
    sale.dispute("lost", 200)
    sale.take_back(1)
    failed = refund("failed", 300, 1, payment_id=None, refund_id=sale.payment.refunds[0].id)
    sale.look_up(failed, dispute("overturned", 200, payment_id=None, provider_dispute_id="dp_1"))

    assert sale.cases == ["order_refund_failed"]
