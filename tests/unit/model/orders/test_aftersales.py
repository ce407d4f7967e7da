"""Returns and cancellations: who is repaid, how much, and once."""

from dataclasses import replace

import pytest

from payonce_model.core.refusals import Refusal
from payonce_model.orders import aftersales, repaying
from payonce_model.orders.records import Repayment
from payonce_model.payments import commands
from payonce_model.payments.inputs import RequestRefund
from tests.support.changes import NOW
from tests.support.market import refusal
from tests.support.stall import MUG, SALE, Sale, Stall, units
from tests.support.story import refund

ILLEGAL = "illegal_transition"


@pytest.mark.parametrize("restock", [True, False])
def test_each_return_repays_each_tender_its_share(restock):
    sale = Sale(wallet=400)
    for mugs, state in ((1, "partially_returned"), (1, "partially_returned"), (2, "returned")):
        taken = sale.take_back(mugs, f"ret_{len(sale.refunded)}", restock)
        assert taken.repayments == (Repayment("wal", 100 * mugs), Repayment(None, 400 * mugs))
        assert (taken.state, taken.amount, taken.customer_id) == ("pending", 500 * mugs, "cus")
        assert (taken.payment_id, taken.refund_id) == (sale.payment.id, sale.payment.refunds[-1].id)
        assert (sale["ord"].state, sale["ord"].due_at) == (state, None)
        sale.refund("succeeded")
        assert (sale[taken.id].state, sale[taken.id].completed_at) == ("completed", NOW)

    assert (sale.refunded, sale.balance("wal")) == ([400, 400, 800], (400, 0, 0))
    assert sale.balance(MUG)[0] - 6 == sale["ord"].lines[0].restocked == 4 * restock
    assert (sale.fulfilment.state, sale["ord"].waiting_ids) == ("canceled", ())
    assert refusal(sale.take_back, 1) == refusal(sale.ask_to_cancel) == ILLEGAL


def test_only_what_was_bought_and_kept_can_be_returned():
    sale = Sale(wallet=2000)
    assert (sale.take_back(1).state, sale["ret"].amount_owed) == ("completed", 0)

    assert refusal(sale.take_back, 4, "more") == "return_exceeds_order"
    song = (aftersales.take_back, "ord", "more", units(song=1))
    assert refusal(sale.do, *song, restock=True) == "Invalid"
    assert refusal(Sale(status="pending").take_back, 1) == ILLEGAL


def test_a_line_that_is_not_named_is_kept():
    stall = Stall()
    stall.wallet(1100)
    stall.order(mug=2, song=1)
    stall.checkout("wal")
    taken = stall.do(aftersales.take_back, "ord", "ret", units(song=1), restock=True)

    assert (taken.amount, stall["ord"].state) == (100, "partially_returned")


def test_overlapping_returns_each_keep_their_own_refund():
    sale = Sale()
    first, second = sale.take_back(1, "first"), sale.take_back(2, "second")
    sale.refund("pending")

    assert sale.refunded == [500, 1000]
    assert [sale["first"].refund_id, second.refund_id] == [r.id for r in sale.payment.refunds]
    assert (first.amount_owed, second.amount_owed) == (500, 1000)


@pytest.mark.parametrize(("direct", "refunded"), [(499, [499, 1]), (500, [500]), (900, [900])])
def test_a_refund_made_directly_counts_towards_a_return(direct, refunded):
    sale = Sale()
    sale.tell(RequestRefund("ref_direct", direct))
    sale.take_back(1)

    assert sale.refunded == refunded


@pytest.mark.parametrize(("end", "refunded"), [("won", [500]), ("lost", [499])])
def test_a_return_waits_for_a_dispute_and_counts_what_that_paid(end, refunded):
    sale = Sale()
    sale.dispute("open", 1)
    sale.take_back(1)
    assert (sale.refunded, sale["ord"].due_at, sale.cases) == ([], None, [])

    sale.dispute(end, 1)
    assert sale["ord"].due_at == NOW
    sale.tick()
    sale.refund("succeeded")
    assert (sale.refunded, sale["ret"].state) == (refunded, "completed")


@pytest.mark.parametrize("by_retry", [True, False])
def test_a_failed_refund_is_a_case_and_is_not_sent_again_unasked(by_retry):
    sale = Sale()
    assert refusal(sale.do, repaying.retry_refund, "ord") == ILLEGAL
    sale.take_back(1)
    sale.refund("failed")
    sale.tick()
    assert (sale.refunded, sale.cases) == ([500], ["order_refund_failed"])

    if by_retry:
        sale.do(repaying.retry_refund, "ord")
    else:
        sale.tell(RequestRefund("ref_direct", 500))
    assert (sale.refunded, sale.cases, sale["ord"].case_id) == ([500, 500], [], None)


def test_two_failed_refunds_are_one_case():
    sale = Sale()
    sale.take_back(1, "first")
    sale.take_back(1, "second")
    for number, ours in enumerate(sale.payment.refunds):
        sale.look_up(refund("failed", 500, number, payment_id=None, refund_id=ours.id))

    assert (sale.cases, sale["ord"].left_to_refund) == (["order_refund_failed"], 1000)


def test_a_failed_refund_that_the_order_did_not_start_is_made_good_without_a_case():
    sale = Sale()
    sale.tell(RequestRefund("ref_direct", 500))
    sale.take_back(1)
    sale.refund("failed")
    sale.tick()

    assert (sale.refunded, sale.cases) == ([500, 500], [])


def test_a_refund_that_the_payment_refuses_is_a_case(monkeypatch):
    monkeypatch.setattr(commands, "MAX_REFUNDS", 0)
    sale = Sale()
    sale.take_back(1)

    assert (sale.cases, sale["ord"].due_at) == (["order_refund_failed"], None)


def test_a_cancellation_gives_back_all_that_is_kept():
    sale = Sale(wallet=400)
    sale.take_back(1, restock=False)
    canceled = sale.cancel()
    assert canceled.repayments == (Repayment("wal", 300), Repayment(None, 1200))
    assert (canceled.state, canceled.accepted_at, canceled.reason) == ("accepted", NOW, "too slow")
    assert (canceled.payment_id, canceled.customer_id) == (sale.payment.id, "cus")

    assert (sale.refunded, sale.fulfilment.state, sale["ord"].uses) == ([400, 1200], "canceled", ())
    assert [sale.balance(pool) for pool in (MUG, "wal", SALE)] == [
        (9, 0, 1),
        (400, 0, 0),
        (1, 0, 0),
    ]
    assert refusal(sale.do, aftersales.accept_cancellation, "can") == ILLEGAL


@pytest.mark.parametrize(("status", "refunded"), [("canceled", []), ("captured", [1600])])
def test_a_cancellation_waits_for_an_open_payment_and_refunds_it_if_it_won(status, refunded):
    sale = Sale(wallet=400, status="pending")
    assert (sale.cancel().state, sale.balance("wal")) == ("accepted", (0, 400, 0))

    sale.charge(status)
    sale.tick()
    assert (sale.refunded, sale.balance("wal")) == (refunded, (400, 0, 0))
    if refunded:
        assert (sale["can"].state, sale["can"].amount) == ("accepted", 1600)
        sale.refund("succeeded")
    assert (sale["can"].state, sale["ord"].state) == ("completed", "canceled")


def test_a_cancellation_after_a_failed_checkout_names_no_payment():
    canceled = Sale(status="declined").cancel()

    assert (canceled.state, canceled.payment_id) == ("completed", None)


def test_a_request_to_cancel_holds_the_order_until_it_is_answered():
    sale, unpaid = Sale(), Sale(status="declined")
    unpaid.approve()
    unpaid.ask_to_cancel()
    sale.ask_to_cancel()
    for action in (sale.ship, sale.ask_to_cancel, lambda: sale.take_back(1), unpaid.checkout):
        assert refusal(action) == ILLEGAL

    assert sale.do(aftersales.reject_cancellation, "can").rejected_at == NOW
    with pytest.raises(Refusal, match="is rejected already"):
        sale.do(aftersales.accept_cancellation, "can")
    assert (sale.ship().tracking, sale.fulfilment.shipped_at) == ("parcel", NOW)


def test_only_a_paid_order_ships_and_then_it_is_returned_not_canceled():
    assert refusal(Sale(status="pending").ship) == ILLEGAL
    sale = Sale()
    sale.ship()
    assert refusal(sale.ship) == refusal(sale.ask_to_cancel) == ILLEGAL

    assert sale.do(aftersales.deliver, "ord").delivered_at == NOW
    sale.take_back(4)
    assert sale.fulfilment.state == "delivered"


def test_what_an_expired_wallet_paid_comes_back_in_one_that_does_not_expire():
    sale = Sale(wallet=2000, expires_at=NOW + 1, customer_id="cus")
    sale.now += 1
    (heir,) = {sale.take_back(1, name).repayments[0].wallet_id for name in ("first", "second")}

    assert (sale.balance(heir), sale.balance("wal")) == ((1000, 0, 0), (0, 0, 2000))
    assert (sale[heir].parent_id, sale[heir].customer_id, sale[heir].expires_at) == (
        "wal",
        "cus",
        None,
    )


@pytest.mark.parametrize(("status", "spent"), [("captured", 400), ("declined", 0)])
def test_a_hold_outlives_its_wallets_expiry_only_if_the_checkout_succeeds(status, spent):
    sale = Sale(wallet=400, status="pending", expires_at=NOW + 1)
    sale.now += 1
    sale.charge(status)

    assert sale.balance("wal") == (0, 0, spent)


def test_every_posting_for_an_order_versions_its_wallet():
    sale = Sale(wallet=400)

    assert sale["wal"].version == 3


def test_a_stand_in_wallet_is_funded_by_its_order():
    sale = Sale(wallet=2000, expires_at=NOW + 1)
    sale.now += 1
    sale.take_back(1, restock=False)

    assert [(each.movement, each.cause_id) for each in sale.draft.postings] == [("grant", "ord")]


def test_a_return_that_owes_the_card_nothing_does_not_wait_for_an_earlier_refund():
    stall = Stall()
    stall.stock("sticker", 0)
    stall.order(mug=1, sticker=1)
    stall.checkout()
    stall.charge()
    states = [
        stall.do(aftersales.take_back, "ord", sku, units(**{sku: 1}), restock=True).state
        for sku in ("mug", "sticker")
    ]

    assert states == ["pending", "completed"]


def test_a_cancellation_fences_an_open_payment_and_is_answered_once():
    sale = Sale(status="pending")
    sale.cancel()
    assert sale.payment.pending_action == "cancel"

    with pytest.raises(Refusal, match="is accepted already"):
        sale.do(aftersales.accept_cancellation, "can")
    with pytest.raises(Refusal, match="is canceled cannot be canceled"):
        sale.do(aftersales.request_cancellation, "ord", "again", None)


def test_a_failed_refund_is_no_case_if_another_covers_what_is_owed():
    sale = Sale()
    sale.take_back(1)
    (ours,), asked = sale.payment.refunds, sale.change.call
    sale.tell(RequestRefund("ref_direct", 500))
    sale.change = replace(sale.change, call=asked)
    sale.answer(refund("failed", 500, payment_id=None, refund_id=ours.id))

    assert "order.refund_failed" not in sale.events
    assert sale.payment.refunds[0].state == "failed"


def test_a_case_names_the_payment_and_is_in_the_orders_trail():
    sale = Sale()
    sale.take_back(1)
    sale.refund("failed")

    assert sale.draft.cases[0].payment_id == sale.payment.id
    assert ("case_opened", "ord") in [(entry.type, entry.object_id) for entry in sale.draft.audit]


def test_returns_one_by_one_give_each_tender_exactly_what_it_paid():
    sale = Sale(wallet=3)
    for number in range(4):
        sale.take_back(1, f"ret_{number}")

    assert [(t.amount, t.returned) for t in sale["ord"].tenders] == [(3, 3), (1997, 1997)]


def test_an_order_that_had_no_card_is_canceled_at_once():
    sale = Sale(wallet=2000)
    canceled = sale.cancel()

    assert (canceled.state, canceled.payment_id) == ("completed", None)
    assert (sale.balance("wal"), sale["ord"].left_to_refund) == ((2000, 0, 0), 0)


def test_an_order_stays_due_from_when_its_refund_first_could_start():
    sale = Sale()
    sale.dispute("open", 1)
    sale.take_back(1)
    sale.dispute("won", 1)
    sale.now += 1
    sale.look_up()

    assert sale["ord"].due_at == NOW
