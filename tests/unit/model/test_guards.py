"""The guards on a payment's edges, which a correct decision never trips."""

from types import SimpleNamespace

import pytest

from payonce_model.lifecycles import payment as lifecycle

GUARDS = [
    "nothing_captured",
    "no_money_can_move",
    "captured_within_amount",
    "part_refunded",
    "all_refunded",
]


@pytest.mark.parametrize(
    ("captured", "refunded", "may_move_money", "holding"),
    [
        (0, 0, False, ["nothing_captured", "no_money_can_move"]),
        (0, 0, True, ["nothing_captured"]),
        (0, 1, False, []),
        (1, 0, False, ["captured_within_amount"]),
        (1, 1, False, ["all_refunded"]),
        (3, 0, False, ["captured_within_amount"]),
        (3, 1, False, ["part_refunded"]),
        (3, 3, False, ["all_refunded"]),
        (4, 0, False, []),
    ],
)
def test_the_guards_that_hold_for_a_payment_of_three(captured, refunded, may_move_money, holding):
    facts = SimpleNamespace(
        amount=3, amount_captured=captured, amount_refunded=refunded, may_move_money=may_move_money
    )

    assert [name for name in GUARDS if getattr(lifecycle, name)(facts)] == holding
