"""Writes the console's advice for each kind of case into docs/cases.md. `make docs` runs it."""

import re
from pathlib import Path

from payonce.cases.advice import ADVICE

PAGE = Path(__file__).parents[2] / "docs" / "cases.md"
HEADING = "| Kind | Means | What to do | Closes itself when |\n|---|---|---|---|\n"


def with_table(text):
    rows = "".join(
        f"| `{kind}` | {means} | {to_do} | {when[0].upper() + when[1:] if when else 'Never'} |\n"
        for kind, (means, to_do, when) in ADVICE.items()
    )
    before, after = re.split(rf"{re.escape(HEADING)}(?:\|.*\n)*", text)
    return before + HEADING + rows + after


if __name__ == "__main__":
    PAGE.write_text(with_table(PAGE.read_text()))
