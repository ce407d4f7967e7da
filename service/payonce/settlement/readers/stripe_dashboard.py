"""The balance history that Stripe's Dashboard exports. Its types are those of the API."""

from zoneinfo import ZoneInfo

from payonce.providers.port import LineKind
from payonce.providers.stripe.objects import PAYMENT_ID
from payonce.settlement.readers.files import Reading, in_blocks
from payonce.settlement.readers.stripe_lines import OUR_ID, can_be_matched, stripe_lines
from payonce.settlement.readers.table import Layout, Table

LAYOUT = Layout(
    "stripe_dashboard",
    ("id", "type", "source", "amount", "fee", "net", "currency"),
    {
        "balance_transaction_id": ("id",),
        "reporting_category": ("type",),
        "source_id": ("source",),
        "gross": ("amount",),
        "automatic_payout_id": ("transfer",),
        OUR_ID: (f"{PAYMENT_ID} (metadata)",),
    },
)

KINDS = {
    **dict.fromkeys(("charge", "payment"), LineKind.CAPTURE),
    **dict.fromkeys(("refund", "payment_refund"), LineKind.REFUND),
    "refund_failure": LineKind.REFUND_RETURN,
    "payout": LineKind.PAYOUT,
    **dict.fromkeys(("payout_failure", "payout_cancel"), LineKind.PAYOUT_RETURN),
    **dict.fromkeys(("stripe_fee", "stripe_fx_fee", "tax_fee"), LineKind.FEE),
    **dict.fromkeys(
        (
            "reserved_funds",
            "reserve_transaction",
            "payout_minimum_balance_hold",
            "payout_minimum_balance_release",
        ),
        LineKind.RESERVE,
    ),
    **dict.fromkeys(
        ("topup", "topup_reversal", "advance", "advance_funding", "contribution"),
        LineKind.ADJUSTMENT,
    ),
}


def read(table: Table, zone: ZoneInfo | None) -> Reading:
    shows_payouts = table.header.has("transfer")
    advice = None if shows_payouts else "To check payouts, export again with the Transfer column."
    lines = stripe_lines(table, KINDS, zone)
    return Reading(LAYOUT.format, can_be_matched(table), advice, in_blocks(lines), shows_payouts)
