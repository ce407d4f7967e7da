"""Stripe's reporting categories, which its API and its reports share."""

from payonce.providers.lines import LineKind

KINDS = {
    "charge": LineKind.CAPTURE,
    "refund": LineKind.REFUND,
    "refund_failure": LineKind.REFUND_RETURN,
    "dispute": LineKind.CHARGEBACK,
    "dispute_reversal": LineKind.CHARGEBACK_REVERSAL,
    "payout": LineKind.PAYOUT,
    "payout_reversal": LineKind.PAYOUT_RETURN,
    **dict.fromkeys(("fee", "tax", "network_cost"), LineKind.FEE),
    **dict.fromkeys(("risk_reserved_funds", "connect_reserved_funds"), LineKind.RESERVE),
    **dict.fromkeys(
        (
            "other_adjustment",
            "partial_capture_reversal",
            "topup",
            "topup_reversal",
            "advance",
            "advance_funding",
            "contribution",
        ),
        LineKind.ADJUSTMENT,
    ),
}
