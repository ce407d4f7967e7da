"""Make each small wrong edit of the model in turn, and fail unless the model's tests notice."""

import argparse
import os
import re
import sys
from pathlib import Path

import pytest

from tests.mutation.mutants import functions
from tests.mutation.runner import Runner
from tests.mutation.verdict import read_equivalents, report

ROOT = Path(__file__).parents[2]
FLAGS = """
    --capture=sys --assert=plain -p no:terminal -p no:cacheprovider
    --disable-plugin-autoload -p hypothesis.extra.pytestplugin -p xdist.plugin
"""
# Those that run the model alone, with no database and no service.
TESTS = "model test_backoff.py test_lifecycles.py test_money.py"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.mutation", description=__doc__)
    parser.add_argument(
        "only", nargs="?", default="", type=re.compile, help="A pattern, such as payments.refunds"
    )
    only = parser.parse_args().only
    model = [function for function in functions() if only.search(function.name)]
    if not model:
        parser.error("no function matches; their names are like money:Money.major")
    listed = {name for name in read_equivalents() if only.search(name[0])}

    os.chdir(ROOT)
    runner = Runner(model)
    status = pytest.main([*FLAGS.split(), *(f"tests/unit/{t}" for t in TESTS.split())], [runner])
    if status or runner.failures:
        print(*runner.failures, "The tests must pass before any edit is made.", sep="\n")
        return 2
    return 0 if report(runner.fates, listed) else 1


if __name__ == "__main__":
    sys.exit(main())
