"""The short fault test, and that its checks can fail."""

import asyncio

import pytest

from tests.faults.campaign import run_campaign
from tests.faults.deployment import FAULTS
from tests.faults.restore import DATABASES, run_restore
from tests.faults.verdict import check_acknowledged, check_money


def test_two_instances_keep_every_guarantee_through_every_kind_of_fault(tmp_path):
    counts, findings = asyncio.run(run_campaign(tmp_path, payments=100, faults=len(FAULTS)))

    assert findings == []
    assert len(counts["faults"]) == len(FAULTS)
    assert counts["at each account"].keys() == {"default", "backup"}
    assert {"succeeded", "failed", "partially_refunded"} <= counts["payments"].keys()
    assert {"no answer", "unavailable", "refund_exceeds_payment"} <= counts["answers"].keys()


@pytest.mark.parametrize("database", DATABASES)
def test_a_restore_under_load_loses_no_money_and_takes_none_twice(tmp_path, database):
    counts, findings = asyncio.run(run_restore(tmp_path, database, payments=60))

    assert findings == []
    assert counts["payments lost"] > 0
    assert counts["refunds lost"] > 0
    assert "no answer" in counts["answers"]


@pytest.mark.parametrize(
    ("state", "charges", "is_right"),
    [
        ("succeeded", [("pay_1", 0)], True),
        ("succeeded", [], False),
        ("succeeded", [("pay_1", 0), ("pay_1", 0)], False),
        ("succeeded", [("pay_1", 5)], False),
        ("succeeded", [("pay_1", 0), ("pay_2", 0)], False),
        ("failed", [("pay_1", 0)], False),
    ],
)
def test_the_verdict_sees_wrong_money(state, charges, is_right):
    payments = {"pay_1": {"state": state, "amount": 10, "amount_refunded": 0}}
    books = {
        number: {"payment_id": object_id, "amount_captured": 10, "amount_refunded": refunded}
        for number, (object_id, refunded) in enumerate(charges)
    }
    assert (list(check_money(payments, {}, books)) == []) == is_right


@pytest.mark.parametrize(
    ("answers", "stored"),
    [
        ({("pay_1", "succeeded")}, {}),
        ({("pay_1", "succeeded")}, {"pay_1": "failed"}),
        ({("pay_1", "failed")}, {"pay_1": "failed", "pay_2": "failed"}),
        ({("pay_1", "failed"), ("pay_2", "failed")}, {"pay_1": "failed", "pay_2": "failed"}),
    ],
)
def test_the_verdict_sees_a_broken_promise(answers, stored):
    objects = {object_id: {"state": state} for object_id, state in stored.items()}
    assert len(list(check_acknowledged({"key": answers}, objects))) == 1
