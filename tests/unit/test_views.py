"""A view may hold one of the model's own values, which must then show every field."""

from dataclasses import MISSING, fields, is_dataclass
from typing import get_args

import msgspec

import payonce.server  # noqa: F401  (it imports every view)


def _descendants(kind):
    for each in kind.__subclasses__():
        yield each
        yield from _descendants(each)


def _dataclasses_in(annotation):
    if is_dataclass(annotation):
        yield annotation
        for field in fields(annotation):
            yield from _dataclasses_in(field.type)
    for each in get_args(annotation):
        yield from _dataclasses_in(each)


def test_a_value_in_a_view_keeps_the_fields_that_storage_leaves_out():
    views = [each for each in _descendants(msgspec.Struct) if each.__name__.endswith("View")]
    held = {
        kind
        for view in views
        for field in msgspec.structs.fields(view)
        for kind in _dataclasses_in(field.type)
    }
    optional = [kind for kind in held if any(f.default is not MISSING for f in fields(kind))]

    assert optional
    assert [kind for kind in optional if "__slots__" not in vars(kind)] == []
