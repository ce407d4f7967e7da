"""Work grows with a file and not with its square, whatever indexes the payments have."""

import json
from collections import Counter

import apsw
import pytest
from click.testing import CliRunner

from payonce.cli import main
from tests.benchmarks.reconciliation import itemized, plain, prepare


@pytest.mark.parametrize("layout", [plain, itemized])
def test_four_times_the_lines_take_about_four_times_the_steps(tmp_path, monkeypatch, layout):
    """It counts the instructions of SQLite's virtual machine."""
    steps = Counter()

    def count_for(size):
        def hook(connection):
            connection.set_progress_handler(lambda: bool(steps.update([size])), 1000, id=hook)

        return hook

    for size in (200, 800):
        (folder := tmp_path / str(size)).mkdir()
        prepare(folder, size, layout)
        monkeypatch.chdir(folder)
        monkeypatch.setattr(apsw, "connection_hooks", [count_for(size)])
        result = CliRunner().invoke(main, ["reconcile", "day.csv", "--json"])
        assert json.loads(result.stdout)["summary"]["matched"] == size - 1

    assert steps[200] < steps[800] < 5 * steps[200]
