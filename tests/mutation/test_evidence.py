"""The parts of the command that measures the evidence."""

import ast
from types import SimpleNamespace

from tests.mutation.evidence import first_failure, targets
from tests.mutation.mutants import Function
from tests.mutation.runs import Run, worth_making


def test_the_kernels_coroutines_are_mutated_and_rebuilding_is_not():
    names = {function.name for function in targets()}

    assert {"kernel.execute:Kernel.execute", "payments.fencing:stop"} <= names
    assert not any(name.startswith("payments.rebuilding") for name in names)


def test_an_awaited_statement_can_be_dropped():
    module = SimpleNamespace(__name__="service.sample", f=None)
    function = Function(module, ("f",), ast.parse("async def f():\n    await g()").body[0])

    assert [mutant.words for mutant in function.mutants()] == ["await g() -> pass"]


def test_runs_that_execute_something_new_come_first_and_the_time_is_capped():
    cheap, same, novel, elsewhere = (
        Run(seconds, frozenset(statements))
        for seconds, statements in ((1, "a"), (2, "a"), (3, "ab"), (0.5, "c"))
    )
    runs = [novel, elsewhere, same, cheap]

    assert worth_making(runs, "a", 100) == [cheap, novel, same]
    assert worth_making(runs, "a", 4) == [cheap, novel]


def test_the_first_run_that_fails_is_reported_and_the_mutant_stays_in_the_child(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    divisor = [1]
    passing = SimpleNamespace(seconds=1, make=lambda store: None)
    dividing = SimpleNamespace(seconds=1, make=lambda store: 1 / divisor[-1])
    mutant = SimpleNamespace(apply=lambda: divisor.append(0))

    failure = first_failure([passing, dividing], None, mutant)

    assert failure == (dividing, "ZeroDivisionError: division by zero")
    assert first_failure([passing, dividing], None) is None
