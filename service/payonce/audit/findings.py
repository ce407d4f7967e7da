"""What an audit reports."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from msgspec import Struct

from payonce.store.ledger import Equation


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
