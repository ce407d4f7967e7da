from typing import Any, TypeVar

Record = TypeVar("Record")


def evolve(record: Record, **fields: Any) -> Record:
    """`dataclasses.replace` for a record without slots or checks, at a tenth of the cost.

    A decision copies its payment a dozen times, and `replace` would be most of its work.
    """
    values = record.__dict__ | fields
    if len(values) != len(record.__dict__):
        raise TypeError(f"{type(record).__name__} lacks one of {sorted(fields)}")
    copy = object.__new__(type(record))
    object.__setattr__(copy, "__dict__", values)
    return copy
