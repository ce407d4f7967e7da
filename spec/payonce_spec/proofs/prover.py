"""The process in which CrossHair runs: `python -m ... SECONDS MODULE:FUNCTION ...`.

It prints one line of JSON for each contract, in order, as soon as it has the verdict.
"""

import json
import logging
import sys
from pkgutil import resolve_name

from crosshair.core_and_libs import AnalysisKind, MessageType, analyze_function, run_checkables
from crosshair.options import AnalysisOptionSet


def verdict(target: str, seconds: float) -> tuple[bool, str]:
    options = AnalysisOptionSet(
        analysis_kind=[AnalysisKind.PEP316],
        per_condition_timeout=seconds,
        per_path_timeout=seconds,
        max_uninteresting_iterations=sys.maxsize,
    )
    messages = run_checkables(analyze_function(resolve_name(target), options))
    # Finding no counter-example is not enough, and neither is having nothing to check.
    confirmed = {message.state for message in messages} == {MessageType.CONFIRMED}
    return confirmed, " ".join(message.message for message in messages) or "No postcondition."


def main(seconds: str, *targets: str) -> None:
    # Each refused trigger logs a warning, and a log record reads the clock, which never exhausts.
    logging.getLogger("transitions").setLevel(logging.ERROR)
    for target in targets:
        print(json.dumps(verdict(target, float(seconds))), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
