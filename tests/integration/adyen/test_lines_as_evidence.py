"""Adyen cannot be looked up, so its settlement report stands in for a webhook that never came."""

import pytest

from tests.support.adyen_double import faults
from tests.support.adyen_double.double import REPORT_KEY
from tests.support.books import listed, refund, shown
from tests.support.closing import command
from tests.support.settlements import act_on, counts, open_cases, upload


def assert_settled(shop, run, lines, cases=()):
    balances = shop.balances()
    assert (counts(run), open_cases(shop)) == ({"matched": lines}, list(cases))
    assert (balances["provider"], balances.get("suspense", 0)) == (shop.adyen.books.balance, 0)


def test_lines_settle_all_that_no_webhook_told_of_and_late_webhooks_change_nothing(shop, adyen):
    books, (refunded, returned, disputed, won) = adyen.books, (shop.paid() for _ in range(4))
    captured = shop.pay()
    refund(shop, refunded, 300)
    books.undo_refund(refund(shop, returned, 400).json()["provider_refund_id"], "REFUNDED_REVERSED")
    books.refund(captured["provider_charge_id"], {"currency": "USD", "value": 1000})
    books.open_dispute(disputed["provider_charge_id"], 1000)
    books.move_dispute(books.open_dispute(won["provider_charge_id"], 600), "CHARGEBACK_REVERSED")
    assert shown(shop, captured, "state") == ("processing",)

    run = upload(shop, books.close_batch())

    assert_settled(shop, run, 12, ["refund_returned"])
    assert shown(shop, captured, "state", "amount_captured") == ("refunded", 1000)
    assert listed(shop, "/refunds", refunded, "state") == [("succeeded",)]
    assert listed(shop, "/refunds", returned, "state") == [("returned",)]
    assert listed(shop, "/disputes", disputed, "state") == [("open",)]
    assert listed(shop, "/disputes", won, "state") == [("won",)]
    before = shop.balances()
    shop.deliver()
    assert (shop.balances(), open_cases(shop)) == (before, ["refund_returned"])


def test_a_second_chargeback_is_lost(shop, adyen):
    payment = shop.paid()
    dispute = adyen.books.open_dispute(payment["provider_charge_id"], 1000)
    for code in ("CHARGEBACK_REVERSED", "SECOND_CHARGEBACK"):
        adyen.books.move_dispute(dispute, code)

    assert_settled(shop, upload(shop, adyen.books.close_batch()), 4)
    assert sorted(listed(shop, "/disputes", payment, "state")) == [("lost",), ("won",)]


def test_a_refund_whose_answer_was_lost_is_not_booked_twice(shop, adyen):
    payment = shop.paid()
    adyen.fail("refunds", faults.dropped, times=4)
    assert refund(shop, payment, 300).json()["provider_refund_id"] is None

    run = upload(shop, adyen.books.close_batch())
    assert counts(run) == {"matched": 1, "unknown_to_us": 1}
    shop.deliver()

    assert listed(shop, "/refunds", payment, "state") == [("succeeded",)]
    assert (shop.balances()["provider"], open_cases(shop)) == (adyen.books.balance, [])


def test_a_second_charge_for_a_payment_is_a_stray_and_nobody_elses(shop, adyen):
    payment = shop.paid()
    header, row = adyen.books.close_batch().splitlines()
    second = row.replace(payment["provider_charge_id"].encode(), b"SECOND0000000001")

    run = upload(shop, b"\n".join([header, row, second]))

    assert counts(run) == {"matched": 1, "unknown_to_us": 1}
    assert open_cases(shop) == ["settlement_mismatch", "stray_charge"]
    assert (shop.balances()["provider"], shop.balances().get("external", 0)) == (1960, 0)


def test_a_file_that_may_be_somebody_elses_settles_nothing_until_it_is_confirmed(shop, adyen):
    payment = shop.pay()
    file = adyen.books.close_batch().replace(adyen.account.encode(), b"OtherShop")

    held = upload(shop, file)
    assert (held["state"], shown(shop, payment, "state")) == ("needs_confirmation", ("processing",))

    assert_settled(shop, act_on(shop, held, "confirm"), 1)
    assert shown(shop, payment, "state") == ("succeeded",)


def test_a_line_whose_figures_disagree_is_no_evidence(shop, adyen):
    payment = shop.pay()

    run = upload(shop, adyen.books.close_batch().replace(b"9.80", b"9.00"))

    assert (counts(run), shown(shop, payment, "state")) == ({"status_mismatch": 1}, ("processing",))


@pytest.mark.parametrize("shop_settings", [{"adyen_report_key": REPORT_KEY}])
def test_an_announced_report_settles_a_payment(shop, adyen):
    payment = shop.pay()
    adyen.books.close_batch()

    shop.deliver(adyen.new_items()[-1:])
    shop.jump(100)

    assert shown(shop, payment, "state") == ("succeeded",)


def test_the_command_settles_a_payment(shop, adyen, tmp_path):
    payment = shop.pay()
    (tmp_path / "batch.csv").write_bytes(adyen.books.close_batch())

    assert command(shop, "reconcile", "batch.csv").exit_code == 0
    assert shown(shop, payment, "state") == ("succeeded",)
