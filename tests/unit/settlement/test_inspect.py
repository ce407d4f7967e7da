import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from payonce.cli import main
from tests.support.reader_files import ADYEN, DASHBOARD, STRIPE, entry, statement

SAMPLES = Path(__file__).parents[4] / "shared" / "samples"
FIGURES = [
    ("stripe/payout_reconciliation.csv", 2, None, {"CHF": (49155, 1645)}),
    ("stripe/balance_change_reserves.csv", 12, None, {"CHF": (69119, 2138)}),
    ("stripe/dashboard_balance_history.csv", 18, True, {"CHF": (38488, 1775)}),
    ("stripe/balance_change_dispute.csv", 2, None, {"USD": (-1620, 1620)}),
    ("stripe/payout_reconciliation_invented.csv", 10, None, {"USD": (66924, 4186)}),
    ("adyen/batch_380.csv", 228, True, {"USD": (5530807, 38963)}),
    ("adyen/batch_8.xlsx", 40, True, {"USD": (1050669, 19678)}),
    ("adyen/batch_1128.csv", 15, True, {"USD": (5975, 1225), "CAD": (954, 46)}),
    ("adyen/chargeback_reversed.csv", 3, False, {"USD": (-587, 1087)}),
    ("adyen/settled_net_debit.csv", 1, False, {"USD": (-3, 14)}),
    ("camt053/ing_v02.xml", 9, True, {"EUR": (60500, 0)}),
    ("camt053/nordea_v02.xml", 6, True, {"EUR": (860000, 0)}),
    ("camt053/ubs_v08.xml", 1, True, {"CHF": (-8000, 0)}),
]


@pytest.fixture
def inspect(tmp_path):
    def run(text, *options):
        path = tmp_path / "file"
        path.write_text(text, encoding="utf-8")
        return CliRunner().invoke(main, ["inspect", str(path), *options], color=True)

    return run


@pytest.mark.skipif(
    not SAMPLES.is_dir(), reason="other projects' files are not in ../shared/samples"
)
@pytest.mark.parametrize(("name", "rows", "closes", "totals"), FIGURES)
def test_public_files_give_their_figures(name, rows, closes, totals):
    found = json.loads(CliRunner().invoke(main, ["inspect", str(SAMPLES / name), "--json"]).stdout)
    assert (found["rows"], found["closes"]) == (rows, closes)
    assert {code: (sums["net"], sums["fee"]) for code, sums in found["totals"].items()} == totals
    assert found["lines_not_adding_up"] == ([2, 3, 12] if "1128" in name else [])


@pytest.mark.parametrize(
    ("text", "closes", "left_over", "lines", "status"),
    [
        pytest.param(ADYEN, True, [], [], 0, id="a whole batch"),
        pytest.param(ADYEN.replace("26.45", "27.45"), True, [], [2], 1, id="a row is off"),
        pytest.param(ADYEN.replace("26.45", ""), True, [], [2], 1, id="a capture has no gross"),
        pytest.param(ADYEN.replace("23.17", "23"), False, [17], [], 1, id="a batch is off"),
        pytest.param(
            ADYEN.replace("MerchantPayout", "Balancetransfer"), True, [], [], 0, id="carried on"
        ),
        pytest.param(DASHBOARD, True, [], [], 0, id="a whole payout"),
        pytest.param(
            DASHBOARD.replace("-19,00", "-18,00"), False, [100], [], 1, id="a payout is off"
        ),
        pytest.param(DASHBOARD.replace("30,,", "30,po_2,"), None, [], [], 0, id="a later payout"),
        pytest.param(STRIPE, None, [], [5], 1, id="a report"),
        pytest.param(statement("0"), True, [], [], 0, id="an empty statement"),
        pytest.param(statement("9", entry("10")), False, [100], [], 1, id="a statement is off"),
        pytest.param(statement("9").replace("CLBD", "CLAV"), None, [], [], 0, id="no closing"),
    ],
)
def test_rows_and_batches_are_judged_apart(inspect, text, closes, left_over, lines, status):
    result = inspect(text, "--json")
    found = json.loads(result.stdout)
    assert (found["closes"], found["lines_not_adding_up"], result.exit_code) == (
        closes,
        lines,
        status,
    )
    assert [batch["difference"] for batch in found["batches_not_closing"]] == left_over


def test_an_unknown_type_is_counted_and_shown(inspect):
    output = inspect(STRIPE).stdout
    assert "1 novelty (unknown type)" in output
    assert "net -13.59 USD, fees 15.59 USD" in output


def test_a_report_without_ids_names_the_columns_to_add(inspect):
    found = json.loads(
        inspect("balance_transaction_id,currency,gross,fee,net,reporting_category", "--json").stdout
    )
    assert not found["can_be_matched"]
    assert "payment_intent_id" in found["advice"][0]


def test_the_zone_narrows_the_period(inspect):
    found = inspect(DASHBOARD.replace(" (UTC)", ""), "--timezone", "Asia/Tokyo").stdout
    assert "2027-01-14 00:30 to 2027-01-17 17:00 UTC" in found


def test_it_exits_2_when_it_cannot_read(inspect):
    result = inspect(STRIPE.replace("9.41", "n/a"))
    assert (result.exit_code, result.stdout) == (2, "")
    assert "line 2, column net" in result.stderr
    assert inspect(STRIPE, "--timezone", "Mars").exit_code == 2


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_a_file_cannot_drive_the_terminal(inspect, options):
    for text in (statement("1").replace("CH01", "CH\x9b2J"), STRIPE.replace("novelty", "\x1b[2J")):
        output = inspect(text, *options).output
        assert "2J" in output
        assert output.replace("\n", "").isprintable()
