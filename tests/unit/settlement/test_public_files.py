"""Other projects' files, in more formats, against figures that were computed without payonce."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from payonce.cli import main

ROOT = Path(__file__).parents[3]
SAMPLES = ROOT.parent / "shared" / "samples" / "more"
FIGURES = json.loads((SAMPLES / "figures.json").read_text()) if SAMPLES.is_dir() else {"": None}
LAYOUTS = {
    "bank_csv/gls_latin1.csv": "gls",
    "bank_csv/n26.csv": "n26",
    "bank_csv/schwab.csv": "schwab",
    "bank_csv/ubs_fr.csv": "ubs",
    "braintree/fee_report.csv": "braintree",
    "square/transactions_2018.csv": "square",
}
REFUSALS = {"ofx": "an OFX or QFX file", "adyen_accounting": "Settlement details report"}


@pytest.mark.skipif(
    not SAMPLES.is_dir(), reason="other projects' files are not in ../shared/samples"
)
@pytest.mark.parametrize("name", FIGURES)
def test_a_public_file_gives_its_figures_or_is_named(name):
    layout = [f"--layout={ROOT}/docs/layouts/{LAYOUTS[name]}.toml"] if name in LAYOUTS else []
    result = CliRunner().invoke(main, ["inspect", str(SAMPLES / name), "--json", *layout])
    if refusal := REFUSALS.get(name.partition("/")[0]):
        assert result.exit_code == 2
        assert refusal in result.stderr
        return
    assert result.stdout, (result.stderr, result.exception)
    found, right = json.loads(result.stdout), FIGURES[name]
    assert (found["rows"], found["closes"]) == (right["rows"], right["closes"])
    assert {code: sums["net"] for code, sums in found["totals"].items()} == right["net"]
    fees = {code: sums["fee"] for code, sums in found["totals"].items()}
    assert fees == (right["fee"] or dict.fromkeys(fees, 0))
    assert found["unknown_types"] == []
