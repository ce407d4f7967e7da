"""Everything that can happen next: two workers, clients, a network, a provider and a clock.

A worker is idle, holds a call that it has committed, or holds an answer that it has yet to
commit. Load, decide and commit are one move, which is what compare-and-set makes of them.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from payonce_model.core.calls import Call, NotProcessed, OperationKind, Send, Unknown
from payonce_model.core.policy import Traits
from payonce_model.core.time import Duration
from payonce_model.payments.inputs import Answered, Notified, Tick
from payonce_spec.explore.abstraction import KEY_LIFETIME, NOW, TICK, Numbered, Numbering
from payonce_spec.explore.oracle import Oracle
from payonce_spec.explore.parties import Decision, Effect, Merchant, Provider, Record
from payonce_spec.explore.scenarios import PAYMENT_ID, Happening, Scenario
from payonce_spec.provider import Books, Verdict

WORKERS = 2
FOR_EVER = -1

REFUSED = NotProcessed("the provider refuses")
TOO_LATE = NotProcessed("its deadline passed before it could be sent")
SILENCE = Unknown("no reply")

Task: TypeAlias = Numbered[Any]  # of a Call or an Answered
Straggler: TypeAlias = tuple[Numbered[Call], Duration]  # and how long it may yet take to arrive


class World(NamedTuple):
    record: Numbered[Record]
    books: Numbered[Books]
    # Sorted, since it does not matter which worker holds which.
    tasks: tuple[Task, ...]
    stragglers: tuple[Straggler, ...]
    # Delivery removes nothing, so each can come in any order, again, or never.
    webhooks: frozenset[Numbered[Notified]]
    events_left: tuple[Numbered[Any], ...]
    faults_left: int


class Move(NamedTuple):
    text: str  # with {} for the subject
    subject: Numbered[Any] | None
    world: World
    # Needs no fault, webhook, client, person or goodwill at the provider.
    is_routine: bool = False
    decision: Decision | None = None


class Environment:
    def __init__(
        self, scenario: Scenario, traits: Traits, oracle: Oracle, *, assumptions_hold: bool
    ) -> None:
        self._scenario = scenario
        self._traits = traits
        self._assumptions_hold = assumptions_hold
        self._number = Numbering()
        self._merchant = Merchant(traits, oracle, self._number)
        self._provider = Provider(traits, scenario, self._number)
        self._tick = self._number(Tick())

    def opening(self) -> Move:
        scenario, decision = self._scenario, self._merchant.open(self._scenario)
        books = self._number(Books(PAYMENT_ID))
        events = tuple(map(self._number, scenario.events))
        world = World(decision.record, books, (), (), frozenset(), events, scenario.faults)
        world = self._committed(world, decision)
        if scenario.after is None:
            return Move("a client asks for a payment", None, world, decision=decision)
        world = self._approved(world)
        for command in scenario.after:
            move = next(self._decide(world, "", self._number(command)), None)
            if move is None:
                raise ValueError(f"{scenario.name} cannot begin: the model refuses {command}")
            world = self._approved(move.world)
        payment = world.record.value.payment
        return Move(f"{payment.id} is {payment.state}", None, world)

    def _approved(self, world: World) -> World:
        while world.tasks:
            (task,) = world.tasks
            effect, answered = self._provider.serve(world.books, task, (Verdict.APPROVE,))[0]
            (move,) = self._decide(_affected(world._replace(tasks=()), effect), "", answered)
            world = move.world
        return world

    def moves(self, world: World) -> Iterator[Move]:
        for task in dict.fromkeys(world.tasks):
            freed = world._replace(tasks=_without(world.tasks, task))
            if isinstance(task.value, Answered):
                yield from self._decide(freed, "a worker commits {}", task, is_routine=True)
            else:
                yield from self._arrivals(freed, task)
            if world.faults_left:
                yield from self._faults(_charged_a_fault(freed), task)
        if len(world.tasks) < WORKERS:
            yield from self._new_work(world)
        yield from self._at_the_provider(world)
        yield from self._time(world)

    def _decide(
        self, world: World, text: str, input: Numbered[Any], *, is_routine: bool = False
    ) -> Iterator[Move]:
        if decision := self._merchant.decide(world.record, input):
            yield Move(text, input, self._committed(world, decision), is_routine, decision)

    def _committed(self, world: World, decision: Decision) -> World:
        tasks = _with(world.tasks, decision.call) if decision.call else world.tasks
        books = world.books
        if not world.stragglers and not any(isinstance(task.value, Send) for task in world.tasks):
            # Forgetting early can only add behaviour, and it merges states with different pasts.
            books = self._provider.keep_keys(books, self._merchant.keys(decision.record))
        return world._replace(record=decision.record, books=books, tasks=tasks)

    def _arrivals(self, world: World, call: Numbered[Call]) -> Iterator[Move]:
        for effect, answered in self._provider.serve(world.books, call):
            after = _holding(_affected(world, effect), answered)
            yield Move("{} reaches the provider", call, after, is_routine=True)

    def _faults(self, world: World, task: Task) -> Iterator[Move]:
        yield Move("a worker crashes, holding {}", task, world)
        if isinstance(task.value, Answered):
            return
        unanswered = _holding(world, self._provider.answered(task, SILENCE))
        yield Move("{} is lost on its way", task, unanswered)
        if not isinstance(task.value, Send):
            return
        refused = _holding(world, self._provider.answered(task, REFUSED))
        yield Move("{} is refused, not processed", task, refused)
        for effect, _ in self._provider.serve(world.books, task):
            text = "{} reaches the provider, and its reply is lost"
            yield Move(text, task, _affected(unanswered, effect))
        is_assumed = self._is_assumed(task.value)
        late = _with(world.stragglers, (task, KEY_LIFETIME if is_assumed else FOR_EVER))
        yield Move("{} times out, still on its way", task, unanswered._replace(stragglers=late))
        yield Move("a worker crashes with {} on its way", task, world._replace(stragglers=late))
        if not is_assumed:
            text = "{} is refused, but a copy is still on its way"
            yield Move(text, task, refused._replace(stragglers=late))

    def _is_assumed(self, send: Send) -> bool:
        """Whether this request neither outlives its key nor arrives after it was refused."""
        needs_them = send.request.kind is OperationKind.REFUND or not self._traits.two_step
        return needs_them and self._assumptions_hold

    def _new_work(self, world: World) -> Iterator[Move]:
        if self._merchant.due_at(world.record) == NOW:
            yield from self._decide(world, "recovery finds work due", self._tick, is_routine=True)
        for event in world.events_left:
            if not isinstance(event.value, Happening):
                asked = world._replace(events_left=_without(world.events_left, event))
                yield from self._decide(asked, "a client asks for {}", event)
        for resolution in self._merchant.resolutions(world.record):
            yield from self._decide(world, "a person resolves {}", resolution)
        if world.faults_left:
            told = _charged_a_fault(world)
            for webhook in sorted(world.webhooks):
                yield from self._decide(told, "a webhook says that {}", webhook)

    def _at_the_provider(self, world: World) -> Iterator[Move]:
        for straggler in world.stragglers:
            landed = world._replace(stragglers=_without(world.stragglers, straggler))
            for effect, _ in self._provider.serve(world.books, straggler[0]):
                yield Move("{} reaches the provider late", straggler[0], _affected(landed, effect))
        for event in world.events_left:
            if isinstance(event.value, Happening):
                for effect in self._provider.undergo(world.books, event):
                    spent = world._replace(events_left=_without(world.events_left, event))
                    yield Move("{}", event, _affected(spent, effect))

    def _time(self, world: World) -> Iterator[Move]:
        due_at = self._merchant.due_at(world.record)
        if due_at is None and not world.tasks and not world.stragglers:
            return
        is_stall = bool(world.tasks) or due_at == NOW
        if not is_stall:
            yield Move("a tick passes", None, self._later(world, TICK), is_routine=True)
        if not world.faults_left:
            return
        world = _charged_a_fault(world)
        if is_stall:
            yield Move("the workers stall for a tick", None, self._later(world, TICK))
        forgotten = world._replace(books=self._provider.keep_keys(world.books, ()))
        text = "the workers stall until the provider has forgotten its keys"
        yield Move(text, None, self._later(forgotten, KEY_LIFETIME))

    def _later(self, world: World, elapsed: Duration) -> World:
        # A call's deadline is one tick away, and the kernel sends nothing past it.
        tasks: list[Task] = [
            task if isinstance(task.value, Answered) else self._provider.answered(task, TOO_LATE)
            for task in world.tasks
        ]
        stragglers = (
            (call, left if left == FOR_EVER else left - elapsed)
            for call, left in world.stragglers
            if left == FOR_EVER or left > elapsed
        )
        return world._replace(
            record=self._merchant.later(world.record, elapsed),
            tasks=tuple(sorted(tasks)),
            stragglers=tuple(stragglers),
        )


def _charged_a_fault(world: World) -> World:
    """A webhook costs one too, so after the last it does not matter which there are."""
    left = world.faults_left - 1
    return world._replace(faults_left=left, webhooks=world.webhooks if left else frozenset())


def _holding(world: World, task: Task) -> World:
    return world._replace(tasks=_with(world.tasks, task))


def _affected(world: World, effect: Effect) -> World:
    if effect.books == world.books:
        return world
    webhooks = world.webhooks | effect.webhooks if world.faults_left else world.webhooks
    return world._replace(books=effect.books, webhooks=webhooks)


def _with(items: tuple[Any, ...], item: object) -> tuple[Any, ...]:
    return tuple(sorted((*items, item)))


def _without(items: tuple[Any, ...], item: object) -> tuple[Any, ...]:
    index = items.index(item)
    return items[:index] + items[index + 1 :]
