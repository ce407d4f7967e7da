"""Faults that reconciliation systems really have, each as a small edit to ours."""

from tests.stateful.planted import plant

PLANTED = [
    plant(
        "payout_posted_twice",
        "a_payout_is_posted_once",
        (
            "payonce_model.settlement.payouts:tie_to_bank",
            '"payout.updated")',
            '"payout.updated", _moving(Movement.PAYOUT, payout))',
        ),
    ),
    plant(
        "return_is_not_posted",
        "a_payout_is_posted_once",
        (
            "payonce_model.settlement.payouts:observe",
            "_moving(Movement.PAYOUT_RETURNED, payout)",
            "()",
        ),
    ),
    plant(
        "racing_runs_both_post",
        "a_lines_fee_is_posted_once a_reserve_is_posted_once",
        (
            "payonce.settlement.lines:claiming",
            "return _CLAIM,",
            "return Statement(_CLAIM.clause),",
        ),
    ),
    plant(
        "matching_by_amount",
        "a_stranger_is_never_matched",
        (
            "payonce.settlement.matching:tie",
            'if await sheet.query(f"SELECT 1',
            'await sheet.query(f"""INSERT OR IGNORE INTO ties (line, {OURS}) SELECT l.line,\n'
            "    t.payment_id, coalesce(l.charge_id, l.settlement_charge_id), NULL,\n"
            "    t.state, t.currency, t.amount\n"
            '    FROM lines l JOIN ties t ON t.amount = l.gross WHERE {IS_CAPTURE}""")\n'
            'if await sheet.query(f"SELECT 1',
        ),
    ),
    plant(
        "bank_amount_is_proof",
        "only_a_reference_proves_a_credit",
        ("payonce.settlement.proofs:bank_proof", '"suggested"', '"proven"'),
    ),
    plant(
        "each_run_raises_its_own_case",
        "a_case_is_raised_once",
        ("payonce.settlement.cases:raise_cases", '"case", merchant_id,', '"case", run.id,'),
    ),
    plant(
        "fees_are_not_posted",
        "a_lines_fee_is_posted_once",
        ("payonce.settlement.posting:_charging", "charges(fee,", "charges(0,"),
    ),
    plant(
        "fee_difference_posted_again",
        "a_fee_difference_is_posted_once",
        ("payonce.settlement.fees:Charge.corrections", "amount - posted", "amount"),
    ),
    plant(
        "late_fee_is_added_to_its_lines",
        "a_fee_is_counted_once",
        ("payonce.settlement.fees:following", ", *charge.corrections(now)", ""),
    ),
    plant(
        "late_fee_takes_no_turn",
        "a_fee_is_counted_once",
        ("payonce.settlement.fees:following", "charge.taking_turn(), ", ""),
    ),
]
