"""Reads a form as the SDK's own TypedDict for that endpoint, or says why it cannot."""

import re
import sys
from types import UnionType
from typing import ForwardRef, Literal, NotRequired, Union, get_args, get_origin
from urllib.parse import parse_qsl

from stripe import RequestOptions
from typing_extensions import is_typeddict


class Mismatch(Exception):
    pass


def read_form(text, kind):
    nested = {}
    for name, value in parse_qsl(text, keep_blank_values=True):
        if not re.fullmatch(r"[^\[\]]+(\[[^\[\]]+\])*", name):
            raise Mismatch(f"{name!r} is not the name of a parameter")
        *parents, last = re.findall(r"[^\[\]]+", name)
        place = nested
        for parent in parents:
            place = place.setdefault(parent, {})
        place[last] = value
    # The SDK's types inherit its own options, which are not parameters of the API.
    if options := nested.keys() & RequestOptions.__annotations__.keys():
        raise Mismatch(f"unknown parameter {min(options)}")
    return _read(nested, kind, vars(sys.modules[kind.__module__]), "")


def _read(value, kind, names, place):
    if isinstance(kind, ForwardRef):
        kind = eval(kind.__forward_arg__, names)
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is NotRequired:
        return _read(value, arguments[0], names, place)
    if origin in (Union, UnionType):
        return _read_any_of(value, arguments, names, place)
    if isinstance(value, dict):
        if is_typeddict(kind):
            return _read_fields(value, kind, names, place)
        if origin is list and all(map(str.isdecimal, value)):
            return [_read(item, arguments[0], names, place) for item in value.values()]
        if origin is dict:
            return {key: _read(item, arguments[1], names, place) for key, item in value.items()}
    elif kind is str or (origin is Literal and value in arguments):
        return value
    elif kind is int and re.fullmatch(r"-?[0-9]+", value):
        return int(value)
    elif kind is bool and value in ("true", "false"):
        return value == "true"
    raise Mismatch(f"{place} cannot be {value!r}")


def _read_any_of(value, kinds, names, place):
    # `Literal[…] | str` leaves room for words that Stripe adds. We should send only known ones.
    if any(get_origin(kind) is Literal and get_args(kind) != ("",) for kind in kinds):
        kinds = [kind for kind in kinds if kind is not str]
    for kind in kinds:
        try:
            return _read(value, kind, names, place)
        except Mismatch:
            continue
    raise Mismatch(f"{place} cannot be {value!r}")


def _read_fields(value, kind, names, place):
    fields = kind.__annotations__
    if unknown := value.keys() - fields.keys():
        raise Mismatch(f"unknown parameter {place}{min(unknown)}")
    if missing := kind.__required_keys__ - value.keys():
        raise Mismatch(f"missing parameter {place}{min(missing)}")
    return {
        name: _read(item, fields[name], names, place + name + "." * isinstance(item, dict))
        for name, item in value.items()
    }
