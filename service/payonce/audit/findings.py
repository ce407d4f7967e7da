"""What an audit reports."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from msgspec import MsgspecError, Struct

from payonce.store.ledger import Equation
from payonce_spec.invariants import broken_by

# SQLite lets any column hold any type, so damage also shows as arithmetic that fails.
UNREADABLE = (MsgspecError, TypeError, ValueError, OverflowError)
MAX_SHOWN = 500


@dataclass(frozen=True, slots=True)
class Finding:
    """One object that disagrees: what is stored, and what the rest of the database implies."""

    check: str
    object_id: str
    about: str
    stored: object
    expected: object


class Closing(Struct):
    currency: str
    from_payments: Equation
    from_ledger: Equation
    closes: bool


class Summary(Struct):
    merchant_id: str
    checked: dict[str, int]
    findings: int
    equations: list[Closing]


def differences(
    check: str, object_id: str, stored: Mapping[str, object], expected: Mapping[str, object]
) -> Iterator[Finding]:
    for name, value in expected.items():
        if stored[name] != value:
            yield Finding(check, object_id, name, stored[name], value)


def violations(object_id: str, subject: object, shown: str | None = None) -> Iterator[Finding]:
    for invariant in broken_by(subject):
        stored = shown or str(subject)[:MAX_SHOWN]
        yield Finding(invariant.name, object_id, "invariant", stored, invariant.statement)


def unreadable(object_id: str, error: Exception, about: str = "its record") -> Finding:
    return Finding("readable", object_id, about, str(error), "well-formed data")
