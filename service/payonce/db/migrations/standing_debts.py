"""A repair for format 1, where a debt could outlive its case or outgrow the amount in it.

The owner of each such debt is made due. The worker then has it open a further case, with the
usual events and trail. This reads format 1's columns only, whatever the service has become.
"""

import json

from sqlalchemy import Connection, text

from payonce_model.core.money import Money

# Long past on any clock, and not zero, which reads as "never".
_DUE_AT = 1

_RECORDS_WITH_CASES = text("""
    SELECT r.merchant_id, r.id, r.kind, r.record, c.id AS case_id, c.state, c.summary
    FROM cases c JOIN records r ON r.merchant_id = c.merchant_id AND r.id = c.subject
    WHERE c.kind = 'order_refund_failed'
       OR (c.kind = 'renewal_missed' AND c.state = 'resolved' AND r.state = 'unpaid')
""")
_REWRITE_RECORD = text("""
    UPDATE records SET record = :record, due_at = :due_at
    WHERE merchant_id = :merchant_id AND id = :id
""")
_OWING_PAYMENTS = text("""
    SELECT merchant_id, id, record,
           amount_owed, amount_captured - amount_refunded - amount_charged_back AS net
    FROM payments WHERE amount_owed > 0
""")
_MAKE_PAYMENT_DUE = text("""
    UPDATE payments SET due_at = :due_at WHERE merchant_id = :merchant_id AND id = :id
""")


def pursue_standing_debts(connection: Connection) -> None:
    _orders_and_renewals(connection)
    _payments(connection)


def _orders_and_renewals(connection: Connection) -> None:
    for row in connection.execute(_RECORDS_WITH_CASES).all():
        record = json.loads(row.record)
        if record["case_id"] != row.case_id:
            continue
        is_pursued = False
        if row.kind == "order" and row.state == "open":
            due = sum(tender["returned"] for tender in record["tenders"] if not tender["wallet_id"])
            owed = due - record["card"]["covered"]
            is_pursued = row.summary.startswith(f"{Money(owed, record['currency'])} is owed")
        record |= {"case_amount": owed} if is_pursued else {"due_at": _DUE_AT}
        values = {"record": json.dumps(record, separators=(",", ":")), "due_at": record["due_at"]}
        connection.execute(_REWRITE_RECORD, {"merchant_id": row.merchant_id, "id": row.id} | values)


def _payments(connection: Connection) -> None:
    for row in connection.execute(_OWING_PAYMENTS).all():
        record = json.loads(row.record)
        amounts = {refund["id"]: refund["amount"] for refund in record["refunds"]}
        stated = sum(
            amounts[concern["subject"]]
            for concern in record["concerns"]
            if concern["kind"] == "refund_returned" and not concern["resolved"]
        )
        # Refunds and chargebacks beyond the capture have paid that much of the debt.
        if stated != max(0, row.amount_owed + min(0, row.net)):
            values = {"merchant_id": row.merchant_id, "id": row.id, "due_at": _DUE_AT}
            connection.execute(_MAKE_PAYMENT_DUE, values)
