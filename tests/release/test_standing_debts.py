"""In format 1 a debt could outlive its case, or outgrow the amount in it."""

import pytest

pytestmark = pytest.mark.each_database


def open_cases(shop, subject):
    return [case for case in shop.items("/cases", state="open") if case["subject"] == subject]


def old_cases(shop, subject):
    return [case for case in shop.old_items("/cases") if case["subject"] == subject]


def test_a_debt_whose_case_was_resolved_gets_a_further_one_and_no_money_moves(upgrade):
    shop = upgrade()
    old = shop.ids
    shop.settle()

    for subject in (
        old.order_owing_resolved,
        old.returned_refund_resolved,
        old.unpaid_renewal_resolved,
    ):
        (resolved,), (further,) = old_cases(shop, subject), open_cases(shop, subject)
        assert further["kind"] == resolved["kind"]
        assert shop.read(f"/cases/{resolved['id']}")["note"] == resolved["note"]
    assert len(shop.items("/refunds")) == len(shop.old_items("/refunds"))
    assert shop.read(f"/renewals/{old.unpaid_renewal_resolved}")["state"] == "unpaid"
    for subject in (old.order_owing, old.returned_refund, old.unpaid_renewal):
        (standing,), (before,) = open_cases(shop, subject), old_cases(shop, subject)
        assert (standing["id"], standing["summary"]) == (before["id"], before["summary"])


def test_a_case_whose_amount_is_out_of_date_is_replaced(upgrade):
    shop = upgrade(
        edit="UPDATE cases SET summary = '1' || summary WHERE kind = 'order_refund_failed';"
    )
    shop.settle()

    order_id = shop.ids.order_owing
    (before,), (further,) = old_cases(shop, order_id), open_cases(shop, order_id)
    assert further["id"] != before["id"]
    assert further["summary"].split()[:2] == before["summary"].split()[:2]
    shop.assert_audited()
