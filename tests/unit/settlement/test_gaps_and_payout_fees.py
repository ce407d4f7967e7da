"""`inspect` shows what a file leaves out, and leaves out no money itself."""

from io import BytesIO

import pytest

from payonce.settlement.inspection import Totals, inspect_reading
from payonce.settlement.readers import open_reading
from tests.support.export_files import camt, mt940


def inspected(text):
    return inspect_reading(open_reading(BytesIO(text.encode())))


@pytest.mark.parametrize("write", [camt, mt940])
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("day", ["2027-01-15", "2027-01-18"])
def test_a_gap_between_two_statements_is_named(write, step, day):
    def with_second_at(opening):
        both = write((10000, "a")), write((500, "b"), opening=opening, day=day)
        return inspected("".join(both[::step]))

    whole, broken = with_second_at(10000), with_second_at(50000)
    assert (whole.closes, whole.advice, broken.closes) == (True, [], None)
    (advice,) = broken.advice
    assert "Download the statements between them." in advice


def test_other_accounts_and_a_fuller_report_of_one_day_leave_no_gap():
    first = camt((100, "a"))
    for second in (camt((5, "b"), opening=7, account="DE00"), camt((100, "a"), (5, "b"))):
        assert inspected(first + second).closes is True


def test_a_payouts_fee_is_in_the_totals():
    found = inspected(
        "id,Type,Source,Amount,Fee,Net,Currency\ntxn_1,payout,po_1,-100.00,1.50,-101.50,eur\n"
    )
    assert (found.totals, found.paid_out) == ({"EUR": Totals(-150, 150)}, {"EUR": 10000})
