"""Mutate the model, in a seeded order, carrying on from where the last run stopped."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests.mutation.server import Server

ROOT = Path(__file__).parents[2]
PACKAGES = ("model", "spec", "service")
MEMORY = Path("/dev/shm")
FLAGS = """
    -k not(postgresql) --capture=sys --assert=plain -p no:terminal
    --disable-plugin-autoload -p hypothesis.extra.pytestplugin
"""

# The tests that run the model in this process, on SQLite or on nothing.
TESTS = (
    "unit/model/test_*.py",
    "unit/test_billing_calendar.py",
    "unit/test_lifecycles.py",
    "unit/test_money.py",
    "integration/test_captures.py",
    "integration/test_cases.py",
    "integration/test_charge_failures.py",
    "integration/test_disputes.py",
    "integration/test_payment_commands.py",
    "integration/test_payouts.py",
    "integration/test_provider_webhooks.py",
    "integration/test_refunds.py",
    "integration/test_returned_refunds.py",
    "integration/test_risk_rules.py",
    "integration/commerce/test_aftersales.py",
    "integration/commerce/test_budgets.py",
    "integration/commerce/test_catalog.py",
    "integration/commerce/test_checkout.py",
    "integration/commerce/test_price_catalogs.py",
    "integration/commerce/test_subscriptions.py",
)


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m tests.mutation", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="When to stop.")
    parser.add_argument("--cap", type=float, default=3, help="Seconds of tests for each mutant.")
    parser.add_argument("--only", default="", help="A pattern for names like money:Money.major.")
    parser.add_argument("--tests", nargs="+", default=TESTS, help="Patterns under tests/.")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--state", type=Path, default=ROOT / ".mutation_cache")
    return parser.parse_args()


def main():
    options = parse_options()
    options.state = options.state.resolve()
    options.state.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=MEMORY if MEMORY.exists() else None) as name:
        # A copy, so that the checkout can be edited meanwhile.
        frozen = Path(name)
        for folder in (*PACKAGES, "tests"):
            shutil.copytree(ROOT / folder, frozen / folder)
        shutil.copy(ROOT / "pyproject.toml", frozen)
        os.chdir(frozen)
        sys.path[:0] = [str(frozen / package) for package in PACKAGES]
        sys.modules["tests"].__path__ = [str(frozen / "tests")]
        files = [str(file) for pattern in options.tests for file in Path("tests").glob(pattern)]
        scratch = frozen / "scratch"
        flags = [*FLAGS.split(), f"--basetemp={scratch}"]
        return pytest.main([*flags, *files], plugins=[Server(options, scratch)])


if __name__ == "__main__":
    sys.exit(main())
