"""Stripe's itemized reports: balance change and payout reconciliation."""

from zoneinfo import ZoneInfo

from payonce.providers.stripe.objects import KINDS
from payonce.settlement.readers.files import Reading, in_blocks
from payonce.settlement.readers.stripe_lines import OUR_ID, can_be_matched, stripe_lines
from payonce.settlement.readers.table import Layout, Table

LAYOUT = Layout(
    "stripe_report",
    ("balance_transaction_id", "currency", "gross", "fee", "net", "reporting_category"),
)

_WANTED = (
    "payment_intent_id",
    "charge_id",
    "source_id",
    "customer_facing_amount",
    "customer_facing_currency",
)


def read(table: Table, zone: ZoneInfo | None) -> Reading:
    is_matchable, advice = can_be_matched(table), None
    if absent := [column for column in _WANTED if not table.header.has(column)]:
        purpose = (
            "For exact matching" if is_matchable else "No column names a payment. To reconcile"
        )
        absent += [] if table.header.has(OUR_ID) else [OUR_ID]
        advice = f"{purpose}, export the report again with {', '.join(absent)}."
    return Reading(LAYOUT.format, is_matchable, advice, in_blocks(stripe_lines(table, KINDS, zone)))
