"""A command that makes no call does not wait for the HTTP client to be imported."""

import re

from tests.support.processes import run_in_new_interpreter


def test_commands_that_make_no_call_do_not_import_aiohttp(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    (tmp_path / "day.csv").write_text("charge_id,payment_id,amount,currency,status\n")

    for arguments in (["--help"], ["keys", "create"], ["audit"], ["reconcile", "day.csv"]):
        finished = run_in_new_interpreter(tmp_path, *arguments)
        imported = re.findall(r"^import time:.*\| +(\S+)$", finished.stderr, re.MULTILINE)

        assert finished.returncode in (0, 1), finished.stderr[-500:]
        assert "click" in imported
        assert "aiohttp" not in imported, arguments
