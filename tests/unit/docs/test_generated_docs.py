from pathlib import Path

import pytest

from payonce_model.lifecycles import LIFECYCLES
from payonce_spec.diagrams import pages
from payonce_spec.invariants import INVARIANTS

DOCS = Path(__file__).parents[3] / "docs"


@pytest.mark.parametrize("name", ["lifecycles.md", "invariants.md"])
def test_the_page_is_not_stale(name):
    assert (DOCS / name).read_text(encoding="utf-8") == pages()[name], "run `make docs`"


def test_every_edge_is_drawn_and_listed():
    page = pages()["lifecycles.md"]

    for edge in (edge for lifecycle in LIFECYCLES for edge in lifecycle.edges):
        guard = f"`{edge.guard.__name__}`" if edge.guard else ""
        assert f"{edge.source} --> {edge.dest}: {edge.trigger}\n" in page
        assert f"| `{edge.source}` | `{edge.trigger}` | `{edge.dest}` | {guard} |" in page


def test_every_invariant_is_listed_with_a_statement():
    page = pages()["invariants.md"]

    for invariant in INVARIANTS:
        assert invariant.statement
        assert f"| `{invariant.name}` | {invariant.statement} |" in page
