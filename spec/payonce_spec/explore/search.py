"""Breadth first, so the first violation found is at the end of a shortest path."""

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from payonce_spec.explore import probes
from payonce_spec.explore.environment import NEVER_IDLE, WORKERS, Environment, Move, World
from payonce_spec.explore.oracle import Breach
from payonce_spec.explore.scenarios import SCENARIOS, Scenario
from payonce_spec.explore.story import tell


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


def scope(faults: int | None = None, *, deep: bool = False) -> Iterator[tuple[Scenario, str]]:
    """Every scenario under each of its traits, with its own bound on faults unless told one."""
    for scenario in SCENARIOS:
        allowed = scenario.faults if faults is None else faults
        for traits in scenario.traits:
            yield replace(scenario, faults=allowed + 1 if deep else allowed), traits


def search(scenario: Scenario, traits: str, *, assumptions_hold: bool = True) -> Report:
    # All that a search makes lives until it ends, so looking for garbage would only cost time.
    gc.disable()
    try:
        return _search(scenario, traits, assumptions_hold)
    finally:
        gc.enable()


def _search(scenario: Scenario, traits: str, assumptions_hold: bool) -> Report:
    environment = Environment(scenario, traits, assumptions_hold=assumptions_hold)
    walk = _Walk(environment)
    violation = walk.find_unsafe() or walk.find_stuck() or walk.find_by_probing()
    return Report(
        scenario.name,
        scenario.summary,
        traits,
        Bounds(WORKERS, scenario.faults),
        len(walk.parents),
        walk.transitions,
        tuple(sorted(environment.oracle.edges)),
        tuple(sorted(environment.oracle.premises)),
        violation,
    )


class _Walk:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._oracle = environment.oracle
        self._opening = environment.opening()
        self.parents: dict[World, World | None] = {self._opening[-1].world: None}
        self.transitions = 0
        self._routine_sources: dict[World, list[World]] = {}

    def find_unsafe(self) -> CounterExample | None:
        if found := self._find_along([], self._opening):
            return found
        parents, sources = self.parents, self._routine_sources
        judge = self._environment.judge
        queue = list(parents)
        for world in queue:
            for move in self._environment.moves(world):
                self.transitions += 1
                after, decision = move.world, move.decision
                breach = decision.breach if decision else None
                if after not in parents:
                    parents[after] = world
                    queue.append(after)
                    breach = breach or judge(after)
                if breach:
                    return _counter_example(breach, [*self._path_to(world), move])
                if move.is_routine:
                    sources.setdefault(after, []).append(world)
        return None

    def find_stuck(self) -> CounterExample | None:
        """Walks the routine moves backwards from every state of rest. What they miss is stuck."""
        queue = list(self._at_rest())
        settles = set(queue)
        for world in queue:
            for source in self._routine_sources.get(world, ()):
                if source not in settles:
                    settles.add(source)
                    queue.append(source)
        if len(settles) == len(self.parents):
            return None
        stuck = [world for world in self.parents if world not in settles]
        # The last is deepest, so it shows what is still wrong once all else has run its course.
        breach = self._judge_rest(stuck[-1]) or NEVER_IDLE
        example = _counter_example(breach, self._path_to(stuck[0]))
        return replace(example, story=(*example.story, _NO_WAY_OUT))

    def find_by_probing(self) -> CounterExample | None:
        """Of the states that the invariants cannot tell apart, only the first is probed."""
        environment = self._environment
        by_database: dict[object, World] = {}
        for world in self.parents:
            by_database.setdefault(world.database, world)
        for world in self._unlike(by_database.values(), lambda world: ()):
            for move in probes.every_command(environment, world):
                if breach := self._breach(move):
                    return _counter_example(breach, [*self._path_to(world), move])
        for world in self._unlike(
            self._at_rest(),
            lambda w: (w.remote, w.prospects.value.events, w.prospects.value.promised),
        ):
            for path, breach in probes.catching_up(environment, world):
                if any(map(self._breach, path)):
                    return self._find_along(self._path_to(world), path)
                if breach:
                    return _counter_example(breach, [*self._path_to(world), *path])
        return None

    def _unlike(self, worlds: Iterable[World], rest: Callable[[World], object]) -> Iterable[World]:
        firsts: dict[object, World] = {}
        for world in worlds:
            described = map(self._oracle.describe, world.database.value.payments)
            firsts.setdefault((*described, rest(world)), world)
        return firsts.values()

    def _at_rest(self) -> Iterator[World]:
        idle = (world for world in self.parents if not world.traffic.value.tasks)
        return (world for world in idle if not self._judge_rest(world))

    def _judge_rest(self, world: World) -> Breach | None:
        return self._oracle.judge_rest(world.database.value.payments)

    def _find_along(self, start: Sequence[Move], path: Sequence[Move]) -> CounterExample | None:
        for length, move in enumerate(path, start=1):
            if breach := self._breach(move):
                return _counter_example(breach, [*start, *path[:length]])
        return None

    def _breach(self, move: Move) -> Breach | None:
        if move.decision and move.decision.breach:
            return move.decision.breach
        return self._environment.judge(move.world)

    def _path_to(self, world: World) -> list[Move]:
        path = []
        while parent := self.parents[world]:
            path.append(next(m for m in self._environment.moves(parent) if m.world == world))
            world = parent
        return [*self._opening, *reversed(path)]


_NO_WAY_OUT = "from here, no run without faults or webhooks settles everything or makes it a case"


def _counter_example(breach: Breach, path: list[Move]) -> CounterExample:
    return CounterExample(breach.name, breach.statement, tell(path))
