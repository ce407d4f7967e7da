"""Which statements of the model a test executes. Probes cost far less than tracing would."""

import ast
import copy
from contextlib import contextmanager


class _Probing(ast.NodeTransformer):
    def __init__(self, function):
        self.function = function

    def visit(self, node):
        self.generic_visit(node)
        if not isinstance(node, ast.stmt):
            return node
        place = (self.function.name, self.function.digest, node.lineno - self.function.tree.lineno)
        probe = ast.parse(f"_reached({place!r})").body[0]
        return [ast.increment_lineno(probe, node.lineno - 1), node]


@contextmanager
def probed(functions):
    """Yields the set to which each statement adds its function, digest and line in it."""
    reached = set()
    originals = [function.live.__code__ for function in functions]
    for function in functions:
        function.live.__globals__["_reached"] = reached.add
        function.become(_Probing(function).generic_visit(copy.deepcopy(function.tree)))
    yield reached
    for function, original in zip(functions, originals, strict=True):
        function.live.__code__ = original


def by_function(reached):
    reach = {}
    for name, digest, line in reached:
        reach.setdefault(name, {"digest": digest, "lines": []})["lines"].append(line)
    return reach


def reaches(reach, mutant):
    function = mutant.function
    if (seen := reach.get(function.name)) is None:
        return False
    # Once a function has been edited, every test that entered it may reach any of its lines.
    return seen["digest"] != function.digest or mutant.line - function.tree.lineno in seen["lines"]
