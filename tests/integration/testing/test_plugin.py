"""pytest as a user starts it, in a project of their own that has payonce installed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[3] / "docs"
# It runs first, so the tests after it show that a server which has died is replaced.
KILLS_THE_SERVER = """
import psutil

def test_killing(payonce_server):
    payonce_server.client.payments.create(amount=100, currency="USD", customer_id="c")
    (child,) = psutil.Process().children()
    child.kill()
    payonce_server.lose_reply()
"""


def run_pytest(folder, *arguments, **variables):
    # The other plugins of this project's environment take longer to load than the tests to run.
    environ = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **variables}
    command = [sys.executable, "-m", "pytest", "-p", "payonce", "-q", "-W", "error", *arguments]
    command += ["--basetemp", str(folder / "scratch")]
    options = {"capture_output": True, "text": True, "timeout": 300}
    return subprocess.run(command, cwd=folder, env=environ, **options).stdout


def test_a_suite_that_does_not_use_it_loads_nothing_and_starts_nothing(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_other(request):\n"
        "    ours = {name for name in sys.modules if name.startswith('payonce')}\n"
        "    assert ours == {'payonce', 'payonce.pytest_plugin'}\n"
        "    assert not {'msgspec', 'urllib3', 'httpx', 'sqlalchemy'} & set(sys.modules)\n"
        "    assert not [name for name in request.fixturenames if 'payonce' in name]\n"
    )

    assert "1 passed" in run_pytest(tmp_path)


def test_the_shop_and_the_guide_pass_beside_a_developers_own_settings(tmp_path):
    shutil.copytree(DOCS / "shop", tmp_path, dirs_exist_ok=True)
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "testing.md").read_text("utf-8"), re.S)
    (tmp_path / "test_guide.py").write_text("\n".join(blocks))
    (tmp_path / "test_a_failure.py").write_text(KILLS_THE_SERVER)
    (tmp_path / "payonce.toml").write_text("[not even TOML")
    theirs = tmp_path / "theirs.db"

    output = run_pytest(
        tmp_path,
        PAYONCE_DATABASE_URL=f"sqlite:///{theirs}",
        PAYONCE_PROVIDER="stripe",
        PAYONCE_RISK_AMOUNT_LIMITS="USD=0.01",
    )

    tests = sum(path.read_text().count("def test_") for path in tmp_path.glob("test_*.py"))
    assert f"\n1 failed, {tests - 1} passed in " in output, output
    assert "payonce's server has stopped" in output
    assert '"route":"/payments"' in output.partition("Captured payonce log")[2]
    assert not theirs.exists()
