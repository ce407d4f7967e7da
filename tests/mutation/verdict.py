"""Whether a run passes: its survivors must be exactly the mutants listed as equivalent."""

import tomllib
from collections import Counter
from enum import Enum
from pathlib import Path

EQUIVALENTS = Path(__file__).with_name("equivalents.toml")


class Fate(Enum):
    KILLED = "killed by a failing test"
    HUNG = "killed by never finishing"
    SURVIVED = "survived"
    UNREACHED = "in a statement that no test executes"


def read_equivalents():
    """The reason for each, by its function and its edit."""
    listed = tomllib.loads(EQUIVALENTS.read_text())
    return {(function, edit): why for function in listed for edit, why in listed[function].items()}


def report(fates, listed):
    """Prints every survivor and every stale entry. True if all is as listed."""
    alive = {m.name: m for m, fate in fates.items() if fate in (Fate.SURVIVED, Fate.UNREACHED)}
    unlisted = [name for name in alive if name not in listed]
    stale = sorted(listed - alive.keys())
    for name, mutant in alive.items():
        print(f"{'equivalent' if name in listed else fates[mutant].name:11} {mutant}")
    for function, edit in stale:
        print(f"{'STALE':11} {function}  {edit}")
    print(f"\n{len(fates)} mutants")
    for fate, count in Counter(fates.values()).most_common():
        print(f"{count:6} {fate.value}")
    if unlisted:
        print(f"{len(unlisted)} alive need a test, or a reason in {EQUIVALENTS.name}.")
    if stale:
        print(f"{len(stale)} listed in {EQUIVALENTS.name} are killed or gone, so remove them.")
    return not unlisted and not stale
