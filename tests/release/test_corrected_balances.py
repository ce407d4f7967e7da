"""The release left some lines' money unposted. Further postings put that right."""

import pytest

from tests.support.books import audit
from tests.support.settlements import act_on, held

_ADD = """INSERT INTO settlement_lines (merchant_id, id, kind, type, currency, fee, net, source_id,
    occurred_at, is_itemized, verdict, created_at) VALUES"""
# As the release stored them: a sale in euros that settled in dollars, an adjustment, and a debit
# of the bank. It posted nothing for any of them.
LEFT_UNPOSTED = f"""
    UPDATE settlement_lines SET currency = 'USD', fee = 0, net = 2200
    WHERE merchant_id = 'default' AND currency = 'EUR' AND kind = 'capture';
    {_ADD} ('default', 'txn_a', 'adjustment', 'topup', 'USD', 0, 500, NULL, 1740992400000, 1,
        'matched', 1741082420000),
    ('default', 'txn_b', 'unknown', 'payout', 'USD', 0, 900, 'po_debit', 1740992400000, 1,
        'unknown_type', 1741082420000);
"""


def changes(before, after):
    moved = {key: after.get(key, 0) - before.get(key, 0) for key in before | after}
    return {key: amount for key, amount in moved.items() if amount}


def start_working(shop):
    shop._background = True
    shop.stop()
    shop.start()
    # The release was killed during a run, which is taken for dead after ten minutes.
    shop.advance(1)
    shop.jump(601)


@pytest.mark.each_database
def test_what_the_release_left_unposted_is_posted_once_it_is_upgraded(upgrade):
    shop = upgrade(edit=LEFT_UNPOSTED)
    postings = shop.items("/ledger/postings")

    start_working(shop)

    of_lines = [each for each in shop.items("/ledger/postings") if each not in postings]
    moved = [(e["movement"], e["amount"], e["currency"]) for e in of_lines if not e["payment_id"]]
    assert sorted(moved) == [
        ("adjustment_in", 500, "USD"),
        ("bank_debit", 900, "USD"),
        ("conversion_in", 2200, "USD"),
        ("conversion_out", 2000, "EUR"),
        ("fee_returned", 60, "EUR"),
    ]
    assert shop.items("/ledger/postings")[-len(postings) :] == postings
    assert audit(shop)[0] == []


def test_strangers_lines_go_to_external_and_their_run_can_be_withdrawn(upgrade):
    shop = upgrade()
    shop.key = shop.old.keys["second"]
    before = held(shop)

    start_working(shop)

    assert changes(before, held(shop)) == {("external", "USD"): -1500, ("provider", "USD"): 1500}
    for run in shop.items("/reconciliation"):
        act_on(shop, run, "withdraw")
    left = {account for account, _ in held(shop)}
    assert (left & {"external", "bank"}, audit(shop)[0]) == (set(), [])
    assert shop.items("/cases", state="open", kind="settlement_mismatch") == []
