"""Each commerce invariant can fail: the audit names it in a damaged database."""

from contextlib import closing

import apsw
import pytest

from payonce.db.sqlite import connect
from payonce_spec.invariants import COMMERCE_INVARIANTS
from tests.support.books import audit, forgetting
from tests.support.shopping import cancel, check_out, in_seconds, order, product, promotion, wallet


def record(name, path, value):
    return f"UPDATE records SET record = json_set(record, '$.{path}', {value}) WHERE id = :{name}"


DAMAGE = {
    "no_pool_is_overdrawn": "UPDATE balances SET available = -1 WHERE id = :item",
    "postings_explain_the_balance": "UPDATE balances SET spent = spent + 1 WHERE id = :card",
    "a_promotion_stays_within_its_caps": record("offer", "max_redemptions", 1),
    "expired_money_cannot_be_spent": record("card", "expires_at", 1),
    "a_product_has_one_price_at_a_time": record("item", "price", 1),
    "each_version_is_announced": forgetting("events", "order.checkout_started"),
    "a_record_only_goes_forward": forgetting("entries", "paid"),
    "the_lines_add_up": record("paid", "lines[0].returned", 2),
    "only_what_was_approved_is_paid": record("paid", "revision", 2),
    "the_tenders_add_up": record("paid", "tenders[1].amount", 1),
    "an_order_follows_its_payment": record("waiting", "paid_at", 1),
    "an_order_has_one_live_payment": record("waiting", "card", "NULL"),
    "holds_last_as_long_as_the_payment_is_open": "DELETE FROM postings WHERE cause_id = :waiting",
    "only_a_paid_order_spends": "DELETE FROM postings WHERE movement = 'restore'",
    "repayments_add_up": record("cancellation", "repayments[0].amount", 1),
    "tax_goes_back_with_its_goods": record(
        "paid",
        "adjustments",
        """json('[{"kind": "tax", "amount": 9}]'), """
        "'$.state', 'partially_returned', '$.lines[0].returned', 1",
    ),
    "an_order_refunds_once": record("canceled", "refund_ids[#]", "'ref_other'"),
    "accepted_is_not_refunded": record("cancellation", "repayments[0].amount", 5000),
    "what_is_owed_is_pursued": record("cancellation", "repayments[0].amount", 5000),
    "we_send_back_at_most_what_was_paid": record(
        "cancellation", "repayments[0].wallet_id", "'wal'"
    ),
    "only_a_paid_order_ships": "DELETE FROM records WHERE kind = 'fulfilment'",
    "columns_match": "UPDATE records SET state = 'open' WHERE id = :paid",
    "work_is_due": "UPDATE records SET due_at = NULL WHERE id = :card",
    "no_orphans": "DELETE FROM balances WHERE id = :card",
    "keys_name_objects": "DELETE FROM records WHERE id = :offer",
    "readable": "UPDATE records SET kind = 'unknown' WHERE id = :paid",
}


def test_every_invariant_has_its_damage():
    assert {invariant.name for invariant in COMMERCE_INVARIANTS} <= set(DAMAGE)


@pytest.mark.sqlite
def test_the_audit_names_each_damage(world):
    item, offer = product(world, stock=5), promotion(world, percent_off=10)
    card = wallet(world, 100, expires_at=in_seconds(world, 3600))
    made = {"item": item, "offer": offer, "card": card}
    made["paid"] = check_out(world, order(world, item, promotion=offer), card)
    check_out(world, order(world, item, promotion=offer))
    made["waiting"] = check_out(world, order(world, product(world, 1003, stock=1)))
    made["canceled"] = check_out(world, order(world, item))
    made["cancellation"] = cancel(world, made["canceled"])
    ids = {name: each["id"] for name, each in made.items()}
    assert audit(world)[0] == []

    with (
        closing(connect(world.service.database.path)) as live,
        closing(apsw.Connection(":memory:")) as sound,
    ):
        triggers = live.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'")
        for (name,) in triggers.fetchall():
            live.execute(f"DROP TRIGGER {name}")
        live.execute("PRAGMA ignore_check_constraints = ON")
        with sound.backup("main", live, "main") as saving:
            saving.step()
        for check, statement in DAMAGE.items():
            live.execute(statement, ids)
            assert live.changes() > 0
            assert check in {finding.check for finding in audit(world)[0]}
            with live.backup("main", sound, "main") as restoring:
                restoring.step()
            assert audit(world)[0] == []
