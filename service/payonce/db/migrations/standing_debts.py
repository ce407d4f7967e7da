"""A repair for format 1, where a debt could outlive its case or outgrow the amount in it.

The owner of each such debt is made due. The worker then has it open a further case, with the
usual events and trail. This reads format 1 only, whatever the service has become.
"""

import json
import re
from typing import Any

from sqlalchemy import Row

from payonce.db.migrations.batches import Batches, Values

# Long past on any clock, and not zero, which reads as "never".
_DUE_AT = 1
# An amount has all of its currency's decimals, so its digits are the minor units.
_STATED = re.compile(r"([0-9.]+) [A-Z]{3} is owed")

_RECORDS_WITH_CASES = """
    SELECT c.id, r.id AS record_id, r.kind, r.record, c.state, c.summary
    FROM cases c JOIN records r ON r.merchant_id = c.merchant_id AND r.id = c.subject
    WHERE c.merchant_id = :merchant AND c.id BETWEEN :first AND :last AND (
        c.kind = 'order_refund_failed'
        OR (c.kind = 'renewal_missed' AND c.state = 'resolved' AND r.state = 'unpaid')
    )
"""
_OWING_PAYMENTS = """
    SELECT id, record, amount_owed, amount_captured - amount_refunded - amount_charged_back AS net
    FROM payments
    WHERE merchant_id = :merchant AND id BETWEEN :first AND :last AND amount_owed > 0
"""
_THIS = "WHERE merchant_id = :merchant AND id = :id"


def pursue_standing_debts(batches: Batches) -> None:
    rewrite = f"UPDATE records SET record = :record, due_at = :due_at {_THIS}"
    batches.convert("debts in cases", "cases", "id", _RECORDS_WITH_CASES, _owing_record, rewrite)
    make_due = f"UPDATE payments SET due_at = {_DUE_AT} {_THIS}"
    batches.convert("debts in payments", "payments", "id", _OWING_PAYMENTS, _unpursued, make_due)


def _owing_record(row: Row[Any]) -> Values | None:
    record = json.loads(row.record)
    if record["case_id"] != row.id:
        return None
    is_pursued = False
    if row.kind == "order" and row.state == "open" and (stated := _STATED.match(row.summary)):
        due = sum(tender["returned"] for tender in record["tenders"] if not tender["wallet_id"])
        owed = due - record["card"]["covered"]
        is_pursued = int(stated[1].replace(".", "")) == owed
    record |= {"case_amount": owed} if is_pursued else {"due_at": _DUE_AT}
    stored = json.dumps(record, separators=(",", ":"))
    return {"id": row.record_id, "record": stored, "due_at": record["due_at"]}


def _unpursued(payment: Row[Any]) -> Values | None:
    record = json.loads(payment.record)
    amounts = {refund["id"]: refund["amount"] for refund in record["refunds"]}
    stated = sum(
        amounts[concern["subject"]]
        for concern in record["concerns"]
        if concern["kind"] == "refund_returned" and not concern["resolved"]
    )
    # Refunds and chargebacks beyond the capture have paid that much of the debt.
    owed = max(0, payment.amount_owed + min(0, payment.net))
    return None if stated == owed == payment.amount_owed else {"id": payment.id}
