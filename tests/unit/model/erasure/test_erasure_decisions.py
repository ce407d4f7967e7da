"""Erasure's decisions, without a database."""

from dataclasses import replace

import pytest

from payonce_model.core.calls import MethodDetails
from payonce_model.core.cases import CaseKind
from payonce_model.core.records import Record
from payonce_model.erasure import decide
from payonce_model.erasure.decide import Belonging, NotErasable, Progress
from payonce_model.erasure.obstacles import Obstacle, ObstacleReason, obstacle_in
from payonce_model.erasure.records import Erasure
from payonce_model.erasure.rewriting import erased_payment, hidden
from payonce_model.payments.decide import ReferenceHolder
from payonce_model.payments.records import CaseRef, Payment, Release, Suspense
from tests.support.stall import Sale, Stall

ERASURE = Erasure(id="era_1", customer_id="cus", last_position=10)
TOMBSTONE = "payonce:erased:1"


def batch_of(*records, position=10):
    return [Belonging(each.noun, each.id, position) for each in records]


def reason_for(market, record):
    obstacle = market.do(obstacle_in, record)
    return obstacle and obstacle.reason


def test_a_second_charge_is_owed_until_it_is_given_back_or_its_case_is_resolved():
    sale, held = Sale(), Suspense("ch_2", "USD", received=500)
    case = CaseRef("case_1", CaseKind.STRAY_CHARGE, "ch_2")

    def with_(held, case):
        return reason_for(sale, replace(sale.payment, suspense=(held,), cases=(case,)))

    assert with_(held, case) == "owed_to_customer"
    assert with_(replace(held, returned=500), case) is None
    assert with_(held, replace(case, resolved=True)) is None


def test_a_hold_that_an_earlier_attempt_left_stands_until_its_release_is_over():
    sale = Sale()
    for due_at, reason in ((1, "hold_standing"), (None, None)):
        release = Release("backup", "ch_0", due_at, None)
        assert reason_for(sale, replace(sale.payment, releases=(release,))) == reason


def test_a_refusal_names_five_and_counts_the_rest():
    found = [Obstacle(f"wal_{n}", ObstacleReason.WALLET_HAS_BALANCE) for n in range(7)]

    assert "wal_4 has a balance; and 2 more. Nothing" in NotErasable(found).detail
    assert "more" not in NotErasable(found[:5]).detail


def test_a_checkout_in_flight_refuses_the_beginning_and_makes_a_later_batch_wait():
    sale = Sale(status="pending")
    batch = batch_of(sale["ord"], sale[sale.approval_id], sale.payment)

    with pytest.raises(NotErasable):
        sale.do(decide.begin, ERASURE, batch)
    assert sale.do(decide.rewrite, ERASURE, batch) == Progress(False, ("ord", sale.payment.id))


def test_a_later_record_is_theirs_only_once_what_it_came_from_is_erased():
    sale = Sale()
    later = batch_of(sale.payment, position=11)

    assert not sale.do(decide.rewrite, ERASURE, later).has_changed
    assert sale.do(decide.rewrite, ERASURE, batch_of(sale["ord"]) + later).has_changed
    params = sale.stored[Payment, later[0].id].params
    assert (params.customer_id, params.payment_method, params.return_url) == (TOMBSTONE, None, None)
    assert params.metadata == (("order_id", "ord"),)
    assert sale.draft.events == sale.draft.postings == []
    assert not sale.do(decide.rewrite, ERASURE, later).has_changed


def test_a_digest_that_a_rebuilt_payment_holds_is_not_taken_from_it():
    sale = Sale()
    payment = replace(sale.payment, params=replace(sale.payment.params, reference="r"))
    digest = sale.do(hidden, "r")
    assert sale.do(erased_payment, payment, TOMBSTONE).params.reference == digest
    assert sale.do(hidden, digest) == digest

    sale.stored[ReferenceHolder, digest] = ReferenceHolder("pay_rebuilt")
    assert sale.do(erased_payment, payment, TOMBSTONE).params.reference == f"{digest}:{payment.id}"


def test_each_version_of_a_payment_has_its_own_method_until_they_are_erased():
    sale, declined, paid = (
        Sale(),
        MethodDetails("card", last4="1"),
        MethodDetails("sepa", last4="2"),
    )
    payment = replace(sale.payment, method=paid, earlier_methods=((3, declined),))
    erased = sale.do(erased_payment, payment, TOMBSTONE)

    assert [payment.as_of(version).method for version in (3, 4)] == [declined, paid]
    assert [erased.as_of(v).method for v in (3, 4)] == [
        MethodDetails("card"),
        MethodDetails("sepa"),
    ]


def test_it_keeps_the_customers_id_only_while_records_are_left():
    stall = Stall()
    stall.do(decide.begin, ERASURE, [])

    def conclude(records, methods):
        erasure = stall.do(decide.conclude, "era_1", records, methods)
        return erasure.customer_id, erasure.waiting_for, erasure.completed_at, erasure.version

    assert (
        conclude(["pay"], ["mth"]) == conclude(["pay"], ["mth"]) == ("cus", ("pay", "mth"), None, 2)
    )
    assert conclude([], ["mth"]) == (TOMBSTONE, ("mth",), None, 3)
    assert conclude([], []) == conclude(["pay"], []) == (None, (), stall.now, 4)
    assert stall.do(decide.begin, ERASURE, []) == stall.stored[Record, "era_1"]
