from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeVar

Subject = TypeVar("Subject")


@dataclass(frozen=True, slots=True)
class Invariant:
    name: str
    statement: str
    subject: type
    # Where the premise is false the invariant says nothing, so a check must show that it was met.
    premise: Callable[[Any], object]
    holds: Callable[[Any], bool]


class Violation(AssertionError):
    def __init__(self, invariant: Invariant, subject: object) -> None:
        super().__init__(f"{invariant.name}: {invariant.statement}\n{subject}")
        self.invariant = invariant


def invariant(
    subject: type[Subject], *, when: Callable[[Subject], object]
) -> Callable[[Callable[[Subject], bool]], Invariant]:
    def define(holds: Callable[[Subject], bool]) -> Invariant:
        statement = " ".join((holds.__doc__ or "").split())
        return Invariant(holds.__name__, statement, subject, when, holds)

    return define


def defined_in(*modules: ModuleType) -> tuple[Invariant, ...]:
    values = (value for module in modules for value in vars(module).values())
    return tuple(value for value in values if isinstance(value, Invariant))
