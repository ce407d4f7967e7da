"""Format 1's settlement lines, as format 2 keeps them.

Format 1 posted nothing for a conversion, a stranger's line, an adjustment or a disagreement, so its
`provider` could be wrong. Each line that may have more to post is made due, and the worker then
corrects the books by further postings. No posting is changed.
"""

import json
from collections import Counter
from typing import Any

from alembic import op
from sqlalchemy import Row, text

from payonce.db.migrations.batches import Batches, Values

_IN_BATCH = "merchant_id = :merchant AND id BETWEEN :first AND :last"
_SAME = "merchant_id = settlement_lines.merchant_id"

# Format 1 did not say which runs listed a line. It is taken to be only the one that stored it.
_NAME_RUNS = f"""
    UPDATE settlement_lines SET runs = '#' || coalesce((
        SELECT position FROM reconciliation_runs
        WHERE {_SAME} AND created_at <= settlement_lines.created_at
        ORDER BY created_at DESC, position LIMIT 1
    ), 0) || ','
    WHERE {_IN_BATCH}
"""
# It took a negative payout for a line of an unknown type. Only Stripe's word says what it was.
# It stays an exception until it is posted, so that its case is closed then.
_READ_AGAIN = f"""
    UPDATE settlement_lines SET kind = 'payout', verdict = 'amount_mismatch'
    WHERE {_IN_BATCH} AND kind = 'unknown' AND type = 'payout' AND net + fee > 0
        AND source_id IS NOT NULL
"""
_MARK_DUE = f"""
    UPDATE settlement_lines SET posting = 'due' WHERE {_IN_BATCH} AND is_itemized = 1 AND NOT (
        kind = 'capture' AND verdict = 'matched' AND fee = coalesce((
            SELECT sum(amount) FROM postings
            WHERE {_SAME} AND cause_id = payment_id AND movement = 'fee' AND position IN (
                SELECT position FROM postings WHERE {_SAME} AND payment_id = (
                    SELECT min(id || '') FROM payments
                    WHERE {_SAME} AND provider_charge_id = settlement_lines.charge_id
                )
            )
        ), 0) AND EXISTS (
            SELECT 1 FROM payments
            WHERE {_SAME} AND provider_charge_id = settlement_lines.charge_id
                AND currency = settlement_lines.currency
                AND amount_captured = settlement_lines.net + settlement_lines.fee
        ) AND NOT EXISTS (
            SELECT 1 FROM settlement_lines other
            WHERE other.{_SAME} AND other.charge_id = settlement_lines.charge_id
                AND other.kind = 'capture' AND other.is_itemized = 1
                AND other.id <> settlement_lines.id
        )
    )
"""
_WITH_POSTINGS = """
    SELECT line.id, kind, line.currency, fee, net, posting,
        difference.amount AS difference, difference.currency AS difference_currency
    FROM settlement_lines line LEFT JOIN fee_differences difference
        ON difference.merchant_id = line.merchant_id AND difference.id = line.id
    WHERE line.merchant_id = :merchant AND line.id BETWEEN :first AND :last
        AND (posting = 'done' OR difference.amount <> 0)
"""
_NOTE_POSTED = """
    UPDATE settlement_lines SET posted = :posted, posting = 'due'
    WHERE merchant_id = :merchant AND id = :id
"""


def complete_lines(batches: Batches) -> None:
    lines = "settlement_lines", "id"
    op.create_index(
        "runs_by_time", "reconciliation_runs", ["merchant_id", "created_at", "position"]
    )
    batches.run("runs of lines", *lines, _NAME_RUNS)
    op.drop_index("runs_by_time")
    batches.convert("postings of lines", *lines, _WITH_POSTINGS, _posted, _NOTE_POSTED)
    batches.run("negative payouts", *lines, _READ_AGAIN)
    batches.run("lines to post", *lines, _MARK_DUE)
    # Nothing shows which run stored an entry, so no withdrawal removes it.
    batches.connection.execute(text("UPDATE bank_entries SET runs = '#0,'"))


def _posted(line: Row[Any]) -> Values:
    """What each account has given to `provider` for the line."""
    given: Counter[tuple[str, str]] = Counter()
    if line.posting == "done":
        given["fees", line.currency] = line.net if line.kind == "fee" else -line.fee
        given["reserve", line.currency] = line.net + line.fee if line.kind == "reserve" else 0
    if line.difference:
        given["fees", line.difference_currency] -= line.difference
    posted = sorted([*key, amount] for key, amount in given.items() if amount)
    return {"id": line.id, "posted": json.dumps(posted) if posted else None}
