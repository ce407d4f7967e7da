"""Refunds, failures, disputes and reports. Each story ends with our books against the double's."""

import random

import pytest

from tests.support.adyen_double import faults
from tests.support.adyen_double.double import REPORT_KEY
from tests.support.books import listed, refund, shown
from tests.support.settlements import accept, counts, open_cases

LOGIN = {"adyen_webhook_login": "adyen:s3cret"}
BASIC = {"Authorization": "Basic YWR5ZW46czNjcmV0"}


def assert_books_agree(shop, cases=()):
    run = accept(shop, shop.adyen.books.close_batch())
    balances = shop.balances()
    assert set(counts(run)) == {"matched"}
    assert (balances.get("provider", 0), balances.get("suspense")) == (
        shop.adyen.books.balance,
        None,
    )
    assert open_cases(shop) == list(cases)


def resolve(shop, kind):
    (case,) = shop.items("/cases", state="open", kind=kind)
    shop.post(f"/cases/{case['id']}/resolve", {"name": "Ada", "note": "Asked."}).raise_for_status()


@pytest.mark.parametrize("named_by", ["own", "payment", "none"])
def test_a_refund_is_pending_until_its_webhook_whatever_reference_that_has(shop, adyen, named_by):
    adyen.books.names_modifications_by = named_by
    payment = shop.paid()
    adyen.fail("refunds", faults.dropped, times=4)

    assert refund(shop, payment, 300).json()["state"] == "pending"
    adyen.books.refund(payment["provider_charge_id"], {"currency": "USD", "value": 300})
    shop.deliver()
    shop.advance(20)

    made = [("succeeded", "api"), ("succeeded", "provider")]
    assert listed(shop, "/refunds", payment, "state", "origin") == made
    assert_books_agree(shop)


def test_a_refund_that_adyen_rejects_frees_its_amount(shop, adyen):
    payment = shop.paid()
    adyen.books.refund(payment["provider_charge_id"], {"currency": "USD", "value": 900})

    refund(shop, payment, 300)
    shop.deliver()

    assert sorted(listed(shop, "/refunds", payment, "state")) == [("failed",), ("succeeded",)]
    assert shown(shop, payment, "amount_refundable") == (100,)
    assert_books_agree(shop)


def test_a_failed_refund_stays_reserved_until_a_person_says_that_it_is_final(shop, adyen):
    payment = shop.paid()
    made = refund(shop, payment, 1000).json()
    adyen.books.undo_refund(made["provider_refund_id"])
    shop.deliver()

    assert open_cases(shop) == ["failed_for_now"]
    assert refund(shop, payment, 1).status_code == 409
    resolve(shop, "failed_for_now")

    assert shown(shop, payment, "amount_owed") == (1000,)
    assert_books_agree(shop, ["refund_returned"])


def test_a_reversed_refund_is_owed_and_can_be_reissued(shop, adyen):
    payment = shop.paid()
    made = refund(shop, payment, 300).json()
    adyen.books.undo_refund(made["provider_refund_id"], "REFUNDED_REVERSED")
    shop.deliver()
    assert shown(shop, payment, "amount_owed") == (300,)

    shop.post(f"/refunds/{made['id']}/reissue").raise_for_status()
    shop.deliver()

    assert shown(shop, payment, "amount_owed") == (0,)
    assert_books_agree(shop)


@pytest.mark.parametrize(
    ("shop_settings", "keeps_reference", "cases"),
    [({}, False, []), (LOGIN, True, []), ({}, True, ["failed_for_now"])],
)
def test_a_recapture_closes_its_case_if_it_cannot_be_a_replay(shop, adyen, keeps_reference, cases):
    payment = shop.pay()
    shop.deliver(**BASIC)
    (psp,) = adyen.books.payments
    shop.jump(60)
    adyen.books.fail_capture(psp)
    shop.deliver(**BASIC)
    assert open_cases(shop) == ["failed_for_now"]
    assert refund(shop, payment, 100).status_code == 409

    shop.jump(60)
    adyen.books.recapture(psp, keeps_reference=keeps_reference)
    shop.deliver(**BASIC)

    assert_books_agree(shop, cases)


DISPUTES = [
    ("REQUEST_FOR_INFORMATION", ["inquiry"], 1000),
    ("NOTIFICATION_OF_FRAUD", [], 1000),
    ("NOTIFICATION_OF_CHARGEBACK CHARGEBACK DISPUTE_DEFENSE_PERIOD_ENDED", ["lost"], 600),
    ("CHARGEBACK PREARBITRATION_LOST", ["lost"], 600),
    ("CHARGEBACK CHARGEBACK_REVERSED ISSUER_RESPONSE_TIMEFRAME_EXPIRED", ["won"], 1000),
    ("CHARGEBACK CHARGEBACK_REVERSED PREARBITRATION_LOST SECOND_CHARGEBACK", ["lost", "won"], 600),
]


@pytest.mark.parametrize("order", [list, reversed])
def test_a_dispute_ends_the_same_in_either_order(shop, adyen, order):
    for codes, states, net in DISPUTES:
        payment, (first, *rest) = shop.paid(), codes.split()
        dispute = adyen.books.open_dispute(payment["provider_charge_id"], 400, first)
        for code in rest:
            adyen.books.move_dispute(dispute, code)

        shop.deliver([*order(adyen.new_items())])

        found = [state for (state,) in listed(shop, "/disputes", payment, "state")]
        assert sorted(state.replace("overturned", "won") for state in found) == states, codes
        assert shown(shop, payment, "net") == (net,), codes
    assert_books_agree(shop)


def test_an_event_that_does_not_name_its_dispute_is_left_to_a_person(shop, adyen):
    payment = shop.paid()
    dispute = adyen.books.open_dispute(payment["provider_charge_id"], 400)
    adyen.books.move_dispute(dispute, "CHARGEBACK_REVERSED", names_dispute=False)

    shop.deliver()

    assert listed(shop, "/disputes", payment, "state") == [("open",)]
    assert open_cases(shop) == ["unknown_status"]


@pytest.mark.parametrize("seed", range(2))
def test_webhooks_that_are_late_repeated_and_shuffled_leave_the_books_right(shop, adyen, seed):
    payments = [shop.pay(1000 + number) for number in range(3)]
    first, second, third = (each["provider_charge_id"] for each in payments)
    adyen.books.refund(first, {"currency": "USD", "value": 1000})
    returned = adyen.books.refund(second, {"currency": "USD", "value": 200})
    adyen.books.undo_refund(returned, "REFUNDED_REVERSED")
    adyen.books.move_dispute(adyen.books.open_dispute(third, 500), "CHARGEBACK_REVERSED")
    items = adyen.new_items() * 2
    random.Random(seed).shuffle(items)

    shop.jump(3600)
    while items:
        shop.send_webhook(adyen.signed(*items[:6])).raise_for_status()
        del items[:6]

    states = [shop.reload(each)["state"] for each in payments]
    assert states == ["refunded", "partially_refunded", "succeeded"]
    assert_books_agree(shop, ["refund_returned"])


REPORTS = {"adyen_report_key": REPORT_KEY}


@pytest.mark.parametrize("shop_settings", [REPORTS])
def test_an_announced_report_is_fetched_by_its_signed_name_and_reconciled_once(shop, adyen):
    shop.paid()
    adyen.books.close_batch()
    (item,) = adyen.new_items()
    adyen.fail("report", faults.bad_gateway)

    shop.deliver([item | {"reason": f"{adyen.server.url}/elsewhere"}])
    for name in ("../secrets.csv", "payments_accounting_report_2027_01_01.csv"):
        adyen.books.announce_report(name)
    shop.deliver()
    for _ in range(3):
        shop.jump(100)

    assert shop.deliver([item]) == ["duplicate"]
    assert [counts(run)["matched"] for run in shop.items("/reconciliation")] == [1]
    assert (shop.balances()["provider"], len(adyen.received("report"))) == (980, 2)


@pytest.mark.parametrize("shop_settings", [{"adyen_report_key": "wrong"}])
def test_a_report_that_cannot_be_fetched_becomes_a_case(shop, adyen):
    shop.paid()
    adyen.books.close_batch()
    shop.deliver()

    shop.jump(2 * 3600)

    (case,) = shop.items("/cases")
    assert "settlement_detail_report_batch_1.csv" in case["summary"]
