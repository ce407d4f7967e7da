"""A `transitions` machine whose states are ranked in stages.

One machine serves every record of its kind. Records are immutable, so a trigger is fired on a
throwaway carrier, and guards are asked about the record as it would be afterwards.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Generic, NotRequired, TypedDict, TypeVar

from transitions import Machine

State = TypeVar("State", bound=StrEnum)


class Transition(TypedDict):
    trigger: str
    source: StrEnum | list[Any]
    dest: StrEnum
    conditions: NotRequired[Callable[[Any], bool]]


@dataclass(frozen=True, slots=True)
class Edge(Generic[State]):
    trigger: str
    source: State
    dest: State
    guard: Callable[[Any], bool] | None


class IllegalTransition(Exception):
    """The model fired a trigger that its own lifecycle refuses. Nothing is committed."""


@dataclass(slots=True)
class _Carrier:
    state: str


class Lifecycle(Generic[State]):
    def __init__(
        self,
        name: str,
        *,
        stages: Sequence[Sequence[State]],
        entries: Sequence[State],
        transitions: Sequence[Transition],
    ) -> None:
        self.name = name
        self.stages = stages
        self.entries = entries
        self.transitions = transitions
        self._named: dict[str, State] = {state.value: state for state in type(entries[0])}
        # `transitions` fires in two thirds of the time with plain strings as with an Enum.
        self._machine = Machine(
            model=None,
            states=list(self._named),
            initial=entries[0].value,
            transitions=[_in_plain_strings(transition) for transition in transitions],
            auto_transitions=False,
            ignore_invalid_triggers=True,
        )

    @property
    def states(self) -> list[State]:
        return [state for stage in self.stages for state in stage]

    @property
    def edges(self) -> list[Edge[State]]:
        """Read back from the machine, so that what is drawn is what runs."""
        named = self._named
        return [
            Edge(trigger, named[source], named[str(step.dest)], _guard_of(step))
            for trigger, event in self._machine.events.items()
            for source, steps in event.transitions.items()
            for step in steps
        ]

    def stage(self, state: State) -> int:
        return next(rank for rank, stage in enumerate(self.stages) if state in stage)

    def allows(self, trigger: str, state: State) -> bool:
        """Whether an edge leaves `state` on `trigger`, whatever its guard would say."""
        return state in self._machine.events[trigger].transitions

    def fire(self, trigger: str, state: State, record: object) -> State:
        carrier = _Carrier(str(state))
        if not self._machine.events[trigger].trigger(carrier, record):
            raise IllegalTransition(f"a {self.name} that is {state} cannot {trigger}")
        return self._named[carrier.state]


def _in_plain_strings(transition: Transition) -> dict[str, Any]:
    source = transition["source"]
    sources = [str(each) for each in (source if isinstance(source, list) else [source])]
    return {**transition, "source": sources, "dest": str(transition["dest"])}


def _guard_of(step: Any) -> Callable[[Any], bool] | None:
    return step.conditions[0].func if step.conditions else None
