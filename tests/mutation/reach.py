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
        probe = ast.parse(f"_reached({(self.function.name, node.lineno)})").body[0]
        return [ast.increment_lineno(probe, node.lineno - 1), node]


@contextmanager
def probed(functions):
    """Yields the set to which each statement adds its function's name and its line."""
    reached = set()
    originals = [function.live.__code__ for function in functions]
    for function in functions:
        function.live.__globals__["_reached"] = reached.add
        function.become(_Probing(function).generic_visit(copy.deepcopy(function.tree)))
    yield reached
    for function, original in zip(functions, originals, strict=True):
        function.live.__code__ = original
