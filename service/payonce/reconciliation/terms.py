"""Phrases of SQL about the worksheet, in which `l` is a line and `t` is what it is tied to."""

from payonce.reconciliation.settlement import OF_PAYMENTS
from payonce.store.settlements import CAPTURES

IS_CAPTURE = f"l.kind IN {CAPTURES}"
IS_PART = f"l.kind IN {tuple(kind.value for kind in OF_PAYMENTS if kind not in CAPTURES)}"
IS_OF_PAYMENT = f"({IS_CAPTURE} OR {IS_PART})"
IS_REPEAT = "l.line IN (SELECT line FROM repeats WHERE copy > 1)"
# Of the lines that share an id, one is stored and counted in sums.
IS_KEPT = "l.line NOT IN (SELECT line FROM repeats WHERE NOT is_kept)"
IS_UNTIED = "l.line NOT IN (SELECT line FROM ties)"
# A payment posts the fees on its own capture and disputes. Nothing else posts these.
HAS_POSTINGS = """(l.kind IN ('fee', 'reserve', 'payout', 'payout_return')
    OR l.kind IN ('refund', 'refund_return') AND l.fee <> 0)"""
# By its gross: the net of a small capture is a debit when the fees exceed it.
_GOES_BACKWARDS = "iif(l.kind IN ('refund', 'chargeback'), l.gross > 0, l.gross < 0)"
# Negative where the money went the other way than the line's kind says.
AMOUNT = f"(coalesce(l.amount, abs(l.gross)) * iif({_GOES_BACKWARDS}, -1, 1))"
CURRENCY = "coalesce(l.amount_currency, l.currency)"
CHARGE = "coalesce(l.charge_id, l.settlement_charge_id)"
# True too where the line gives no provider's id for its payment.
NAMES_OUR_CHARGE = f"""({CHARGE} IS NULL OR coalesce(
    l.charge_id = t.charge_id OR {CHARGE} = t.settlement_id
    OR l.settlement_charge_id IN (t.charge_id, t.settlement_id), false))"""
ALONE = """WHEN l.kind = 'unknown' THEN 'unknown_type'
    WHEN NOT l.adds_up THEN 'does_not_add_up'"""
