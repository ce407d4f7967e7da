"""Breadth first, so the first violation found is at the end of a shortest path."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

from payonce_spec.explore.abstraction import TRAITS, Numbered
from payonce_spec.explore.environment import WORKERS, Environment, Move, World
from payonce_spec.explore.oracle import Breach, Oracle
from payonce_spec.explore.parties import Record
from payonce_spec.explore.scenarios import SCENARIOS, Scenario
from payonce_spec.explore.story import tell
from payonce_spec.provider import Books


@dataclass(frozen=True, slots=True)
class CounterExample:
    invariant: str
    statement: str
    story: tuple[str, ...]

    def __str__(self) -> str:
        steps = (f"{number:>3}. {line}" for number, line in enumerate(self.story, start=1))
        return "\n".join((f"{self.invariant}: {self.statement}", *steps))


@dataclass(frozen=True, slots=True)
class Bounds:
    workers: int
    faults: int


@dataclass(frozen=True, slots=True)
class Report:
    scenario: str
    summary: str
    traits: str
    bounds: Bounds
    states: int
    transitions: int
    edges: tuple[tuple[str, str, str], ...]  # lifecycle, source, destination
    premises: tuple[str, ...]
    # The search stops at the first, so the counts above are then only of what came before.
    violation: CounterExample | None


def scope(faults: int | None = None) -> Iterator[tuple[Scenario, str]]:
    """Every scenario under every set of traits, with its own bound on faults unless told one."""
    for scenario in SCENARIOS:
        for traits in TRAITS:
            yield scenario if faults is None else replace(scenario, faults=faults), traits


def search(scenario: Scenario, traits: str, *, assumptions_hold: bool = True) -> Report:
    oracle = Oracle(TRAITS[traits])
    environment = Environment(scenario, TRAITS[traits], oracle, assumptions_hold=assumptions_hold)
    walk = _Walk(environment, oracle)
    violation = walk.find_unsafe() or walk.find_stuck()
    return Report(
        scenario.name,
        scenario.summary,
        traits,
        Bounds(WORKERS, scenario.faults),
        len(walk.parents),
        walk.transitions,
        tuple(sorted(oracle.edges)),
        tuple(sorted(oracle.premises)),
        violation,
    )


class _Walk:
    def __init__(self, environment: Environment, oracle: Oracle) -> None:
        self._environment = environment
        self._opening = environment.opening()
        self.parents: dict[World, World | None] = {self._opening.world: None}
        self.transitions = 0
        self._routine_sources: defaultdict[World, list[World]] = defaultdict(list)

        @cache
        def judge_standing(record: Numbered[Record], books: Numbered[Books]) -> Breach | None:
            return oracle.judge_standing(record.value.payment, books.value)

        @cache
        def judge_rest(record: Numbered[Record]) -> Breach | None:
            return oracle.judge_rest(record.value.payment)

        self._judge_standing, self._judge_rest = judge_standing, judge_rest

    def find_unsafe(self) -> CounterExample | None:
        if breach := self._breach(self._opening):
            return _counter_example(breach, [self._opening])
        frontier = deque(self.parents)
        while frontier:
            world = frontier.popleft()
            for move in self._environment.moves(world):
                self.transitions += 1
                if breach := self._breach(move):
                    return _counter_example(breach, [*self._path_to(world), move])
                if move.is_routine:
                    self._routine_sources[move.world].append(world)
                if move.world not in self.parents:
                    self.parents[move.world] = world
                    frontier.append(move.world)
        return None

    def _breach(self, move: Move) -> Breach | None:
        if move.decision and move.decision.breach:
            return move.decision.breach
        return self._judge_standing(move.world.record, move.world.books)

    def find_stuck(self) -> CounterExample | None:
        """Walks the routine moves backwards from every state of rest. What they miss is stuck."""
        frontier = [w for w in self.parents if not w.tasks and not self._judge_rest(w.record)]
        settles = set(frontier)
        while frontier:
            fresh = set(self._routine_sources.get(frontier.pop(), ())) - settles
            settles |= fresh
            frontier += fresh
        for world in self.parents:
            if world not in settles:
                breach = self._judge_rest(world.record) or _NEVER_IDLE
                example = _counter_example(breach, self._path_to(world))
                return replace(example, story=(*example.story, _NO_WAY_OUT))
        return None

    def _path_to(self, world: World) -> list[Move]:
        path = []
        while parent := self.parents[world]:
            path.append(next(m for m in self._environment.moves(parent) if m.world == world))
            world = parent
        return [self._opening, *reversed(path)]


_NEVER_IDLE = Breach("everything_settles", "The workers come to rest with everything settled.")
_NO_WAY_OUT = "from here, no run without faults or webhooks settles everything or makes it a case"


def _counter_example(breach: Breach, path: list[Move]) -> CounterExample:
    return CounterExample(breach.name, breach.statement, tell(path))
