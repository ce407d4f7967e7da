"""The mutation check's own parts. `make mutate` is the check itself."""

import ast
from types import SimpleNamespace

import pytest

from tests.mutation.mutants import Function, functions
from tests.mutation.verdict import Fate, read_equivalents, report

SOURCE = "def f(a, b):\n    {}\n    return g(a and b in (A, B), key=0, strict=True)"


def mutants_of(statement):
    module = SimpleNamespace(__name__="model.sample", f=None)
    return list(Function(module, ("f",), ast.parse(SOURCE.format(statement)).body[0]).mutants())


def test_each_edit_has_a_name_of_its_own_that_outlasts_other_edits():
    names = [mutant.words for mutant in mutants_of("assert a > 0")]

    assert names == [
        "g without key=0",
        "a and b in (A, B) -> a or b in (A, B)",
        "drop a",
        "drop b in (A, B)",
        "b in (A, B) -> b not in (A, B)",
        "b in (A, B) -> b in (B,)",
        "b in (A, B) -> b in (A,)",
        "key=0 -> key=1",
    ]
    assert [mutant.words for mutant in mutants_of("h(); h()")] == [
        "h() -> pass",
        "h() -> pass (2)",
        *names,
    ]


@pytest.mark.parametrize("is_listed", [True, False])
@pytest.mark.parametrize("fate", Fate)
def test_a_run_passes_only_if_exactly_the_listed_mutants_are_alive(fate, is_listed, capsys):
    mutant = mutants_of("pass")[0]
    is_alive = fate in (Fate.SURVIVED, Fate.UNREACHED)

    assert report({mutant: fate}, {mutant.name} if is_listed else set()) == (is_alive == is_listed)
    assert (mutant.words in capsys.readouterr().out) == (is_alive or is_listed)


def test_every_listed_equivalent_is_a_mutant_of_the_model_and_has_a_reason():
    listed = read_equivalents()
    named = {function for function, _ in listed}
    mutants = {m.name for each in functions() if each.name in named for m in each.mutants()}

    assert listed.keys() - mutants == set()
    assert all(listed.values())
