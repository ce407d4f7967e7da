"""The first example in the README and in the client's guide does what it says."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("page", ["README.md", "docs/client.md"])
def test_the_example_charges_once_however_often_it_runs(page, front, pauses, monkeypatch):
    text = (ROOT / page).read_text(encoding="utf-8")
    example = re.search(r"```python\n(.*?)```", text, flags=re.DOTALL)[1]
    monkeypatch.setenv("KEY", front.world.key)

    for _ in range(2):
        printed = []
        names = {"print": printed.append}
        exec(example.replace("http://127.0.0.1:3000", front.url), names)
        names["client"].close()
        assert printed == re.findall(r"print.*  # (.*)", example)

    assert len(front.world.items("/sandbox/charges")) == 1
