"""Changing a few characters of the running code, so that production code needs no switch."""

import inspect
import textwrap
from contextlib import contextmanager
from pkgutil import resolve_name


@contextmanager
def edited(target, old, new):
    """In the function `module:name`, replace the one place that reads `old`."""
    function = resolve_name(target)
    function = getattr(function, "fget", function)
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(old) == 1, f"{target} does not have exactly one {old!r}"
    indent = source[: source.index(old)].rpartition("\n")[2]
    indent = indent[: len(indent) - len(indent.lstrip())]
    defined = {}
    exec(source.replace(old, new.replace("\n", "\n" + indent)), function.__globals__, defined)
    replacement = defined[function.__name__]
    original = function.__code__
    function.__code__ = getattr(replacement, "fget", replacement).__code__
    try:
        yield
    finally:
        function.__code__ = original
