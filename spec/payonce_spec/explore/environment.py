"""Everything that can happen next: two workers, clients, a network, a provider and a clock.

A worker is idle, holds a call that it has committed, or holds an answer that it has yet to
commit. Load, decide and commit are one move, which is what compare-and-set makes of them.

A world is four numbers. Each part takes far fewer values than the whole, so what a move does to a
part is worked out once, and most moves only look up and combine.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any, NamedTuple, TypeAlias

from payonce_model.core.calls import Call, CaptureMode, NotProcessed, OperationKind, Send, Unknown
from payonce_model.core.cases import CaseKind, Resolution
from payonce_model.core.policy import DEFAULT_ACCOUNT, Policy, ProviderAccount
from payonce_model.core.provenance import Install
from payonce_model.core.time import Duration
from payonce_model.payments.inputs import Answered, Notified
from payonce_spec.explore.abstraction import (
    KEY_LIFETIME,
    TICK,
    TRAITS,
    UNFENCED,
    Numbered,
    Numbering,
    memoized,
    small_policy,
)
from payonce_spec.explore.events import (
    BACKUP,
    BackUp,
    Event,
    FalseWebhook,
    For,
    Happening,
    Pay,
    QuirksEnd,
    Restore,
    Webhook,
)
from payonce_spec.explore.merchant import Database, Decision, Merchant
from payonce_spec.explore.oracle import Breach, Oracle
from payonce_spec.explore.remote import Effect, Provider, Remote
from payonce_spec.explore.restoring import CatchUp
from payonce_spec.explore.scenarios import Scenario
from payonce_spec.provider import Failure, Verdict, can_take_money

WORKERS = 2
FOR_EVER = -1

REFUSED = NotProcessed("the provider refuses")
REJECTED = NotProcessed("the provider refuses for good", rejection="invalid_request")
TOO_LATE = NotProcessed("its deadline passed before it could be sent")
SILENCE = Unknown("no reply")

# Far more calls than any one input leads to while the clock stands still.
_MOST_CALLS = 20
NEVER_IDLE = Breach("everything_settles", "The workers come to rest with everything settled.")
_CANNOT_BEGIN = Breach("scenario_begins", "Without a fault, what a scenario begins with happens.")

Task: TypeAlias = Numbered[Any]  # of a Call or an Answered
Straggler: TypeAlias = tuple[Numbered[Call], Duration]  # and how long it may yet take to arrive
_NeedsNoWorker: TypeAlias = Happening | QuirksEnd | BackUp | Restore


class Traffic(NamedTuple):
    # Sorted, since it does not matter which worker holds which.
    tasks: tuple[Task, ...] = ()
    stragglers: tuple[Straggler, ...] = ()


class Prospects(NamedTuple):
    """What may still happen."""

    events: tuple[Numbered[Any], ...]
    faults: int
    # Delivery removes nothing, so each can come in any order, again, or never.
    webhooks: frozenset[Numbered[Webhook]] = frozenset()
    # Until it is restored. Its deadlines run on like the database's.
    backup: Numbered[Database] | None = None
    # Those that nothing else would tell, and that have yet to come. Their first delivery is free.
    promised: frozenset[Numbered[Webhook]] = frozenset()


class World(NamedTuple):
    database: Numbered[Database]
    remote: Numbered[Remote]
    traffic: Numbered[Traffic]
    prospects: Numbered[Prospects]


@dataclass(slots=True)
class Move:
    text: str  # with {} for the subject
    subject: Numbered[Any] | None
    world: World
    # Needs no fault, webhook, client, person or goodwill at the provider.
    is_routine: bool = False
    decision: Decision | None = None


class Environment:
    def __init__(self, scenario: Scenario, traits: str, *, assumptions_hold: bool) -> None:
        self._scenario = scenario
        self._verdicts = scenario.verdicts
        self._assumptions_hold = assumptions_hold
        self.number = Numbering()
        self._has_restore = Restore() in scenario.events
        self._policy = policy = _policy_for(scenario, traits)
        self.oracle = Oracle(scenario, policy, self.number)
        self.merchant = Merchant(policy, self.oracle, self.number)
        self.provider = Provider(policy, self.number)

    def judge(self, world: World) -> Breach | None:
        promised = world.prospects.value.promised
        return self.oracle.judge_standing(world.database.value.payments, world.remote, promised)

    # Runs without a fault, which a search begins with and ends with.

    def opening(self) -> list[Move]:
        scenario, number = self._scenario, self.number
        events = tuple(map(self._numbered, scenario.events))
        backup = number(Database()) if self._has_restore else None
        prospects = Prospects(events, scenario.faults, backup=backup)
        remote = Remote((), scenario.quirks)
        world = World(number(Database()), number(remote), number(Traffic()), number(prospects))
        if scenario.after is None:
            return list(self._event(world, number(scenario.first)))
        return self.smoothly(world, (scenario.first, *scenario.after), must_happen=True)

    def smoothly(
        self, world: World, events: Iterable[Event | Notified], *, must_happen: bool = False
    ) -> list[Move]:
        """Each event in turn, and then its calls, which the provider approves."""
        path: list[Move] = []
        for event in map(self._numbered, events):
            if move := next(self._event(world, event), None):
                path += [move, *self._finish_calls(move.world)]
                world = path[-1].world
            elif must_happen:
                return [*path, _stopped("{} does not happen", event, world, _CANNOT_BEGIN)]
        return path

    def ask(self, world: World, command: For) -> Iterator[Move]:
        return self._event(world, self.number(command))

    def happened(self, world: World) -> list[Event]:
        events = self._scenario.events
        return [e for e in events if self._numbered(e) not in world.prospects.value.events]

    def _finish_calls(self, world: World) -> Iterator[Move]:
        for _ in range(2 * _MOST_CALLS):
            if world.traffic.value.tasks:
                task, freed = self._releases(world.traffic)[0]
                moves = self._work(world._replace(traffic=freed), task, (Verdict.APPROVE,))
            else:
                moves = self._deliveries(world)
            if not (move := next(iter(moves), None)):
                return
            yield move
            world = move.world
        yield _stopped("the calls go on without end", None, world, NEVER_IDLE)

    def _numbered(self, event: Event | Notified) -> Numbered[Any]:
        if isinstance(event, For | Pay | FalseWebhook | Notified | _NeedsNoWorker):
            return self.number(event)
        return self.number(For(self._scenario.first.id, event))

    # Every move.

    def moves(self, world: World) -> Iterator[Move]:
        database, remote, traffic, prospects = world
        tasks, stragglers = traffic.value
        faulted = self._after_a_fault(prospects)
        for task, freed in self._releases(traffic):
            yield from self._work(World(database, remote, freed, prospects), task, self._verdicts)
            if faulted:
                yield from self._faults(World(database, remote, freed, faulted), task)
        has_worker = len(tasks) < WORKERS
        for event, needs_worker, spent in self._events(prospects):
            if has_worker or not needs_worker:
                yield from self._event(World(database, remote, traffic, spent), event)
        agenda = self.merchant.agenda(database)
        if has_worker:
            if agenda.due:
                yield from self._decide(world, "recovery finds work due", agenda.due, True)
            if agenda.resolutions:
                justified = (each for each in agenda.resolutions if self._may_resolve(world, each))
                yield from self._decide(world, "a person resolves {}", justified)
            if prospects.value.promised:
                yield from self._deliveries(world)
            if faulted:
                told = World(database, remote, traffic, faulted)
                yield from self._decide(told, _WEBHOOK, sorted(prospects.value.webhooks))
        for straggler in stragglers:
            yield from self._late_arrivals(world, straggler)
        if tasks or stragglers or agenda.is_waiting:
            is_stall = bool(tasks or agenda.due)
            if not is_stall:
                yield Move("a tick passes", None, self._later(world, TICK), True)
            if faulted:
                yield from self._stalls(World(database, remote, traffic, faulted), is_stall)

    def _decide(
        self, world: World, text: str, inputs: Iterable[Numbered[Any]], is_routine: bool = False
    ) -> Iterator[Move]:
        database, remote, traffic, prospects = world
        for each in inputs:
            if decision := self.merchant.decide(database, each):
                held = self._holding(traffic, decision.call) if decision.call else traffic
                # Without a restore, a key that nothing holds is never sent again, so forgetting
                # it only merges states.
                kept = remote
                if not self._has_restore:
                    kept = self.provider.keep_keys(remote, self._keys(held, decision.keys))
                after = World(decision.database, kept, held, prospects)
                yield Move(text, each, after, is_routine, decision)

    def _deliveries(self, world: World) -> Iterator[Move]:
        for webhook, left in self._promises(world.prospects):
            yield from self._decide(world._replace(prospects=left), _WEBHOOK, (webhook,))

    def _may_resolve(self, world: World, asked: Numbered[For]) -> bool:
        """Where no look-up can check a person's word, they give it only if it is true."""
        record = world.database.value.payment(asked.value.payment_id)
        resolution = asked.value.input
        assert record
        assert isinstance(resolution, Resolution)
        payment = record.value
        traits = self._policy.at(payment.account.name).traits
        is_checked = traits.has_fence or (traits.can_look_up and payment.provider_charge_id)
        if is_checked or self._scenario.is_careless:
            return True
        case = next(c for c in payment.cases if c.case_id == resolution.case_id)
        books = world.remote.value.of(payment.id, payment.account.name)
        if case.kind is CaseKind.FAILED_FOR_NOW:
            is_final = (case.subject, Failure.FINAL) in books.failures
            return is_final and not world.prospects.value.promised
        if case.kind is not CaseKind.STUCK_OPERATION:
            return True
        if case.subject == payment.id:
            may_pay = any(c.is_captured or can_take_money(books, c, traits) for c in books.charges)
        else:
            may_pay = any(each.refund_id == case.subject for each in books.refunds)
        return not may_pay and world.traffic.value == Traffic()

    def _work(self, world: World, task: Task, verdicts: tuple[Verdict, ...]) -> Iterable[Move]:
        if isinstance(task.value, Answered):
            return self._decide(world, "a worker commits {}", (task,), True)
        return [
            Move("{} reaches the provider", task, self._affected(world, effect, answer), True)
            for effect, answer in self.provider.serve(world.remote, task, verdicts)
        ]

    def _event(self, world: World, event: Numbered[Any]) -> Iterator[Move]:
        match event.value:
            case For() | Pay():
                return self._decide(world, "a client asks for {}", (event,))
            case Happening() | QuirksEnd():
                effects = self.provider.undergo(world.remote, event)
                return (Move("{}", event, self._affected(world, each)) for each in effects)
            case FalseWebhook():
                webhooks = self.provider.falsify(world.remote, event)
                return self._decide(world, "a webhook says falsely that {}", webhooks)
            case BackUp() | Restore() if world.prospects.value.backup is None:
                return iter(())
            case BackUp():
                prospects = self._with_backup(world.prospects, world.database)
                return iter([Move("a backup is taken", None, world._replace(prospects=prospects))])
            case Restore():
                return self._restores(world)
        return self._decide(world, _WEBHOOK, (event,))

    def _restores(self, world: World) -> Iterator[Move]:
        """Catching up outwaits any attempt, so a request on its way has landed, or never will."""
        _, remote, _, prospects = world
        backup, spent = prospects.value.backup, self._with_backup(prospects, None)
        assert backup
        accounts = self._policy.accounts or {DEFAULT_ACCOUNT: self._policy}
        listed = [name for name, each in accounts.items() if each.traits.is_listed]
        is_known = backup.value.payments or any(map(remote.value.listed_charges, listed))
        if len(listed) < len(accounts) and not is_known:
            return  # Nothing would know of the payment. Only `recovery resume` guards against that.
        forgotten = self.provider.keep_keys(remote, frozenset())
        for when, books, elapsed in (
            ("at once", remote, TICK),
            ("once the provider has forgotten its keys", forgotten, KEY_LIFETIME),
        ):
            for order in permutations(accounts):
                decision = self._caught_up(self.merchant.later(backup, elapsed), books, order)
                after = World(decision.database, books, self.number(Traffic()), spent)
                text = f"the backup is restored {when}, and payonce catches up"
                text += f" with {', then '.join(order)}" * (len(order) > 1)
                yield Move(text, None, after, decision=decision)

    @memoized
    def _caught_up(
        self, backup: Numbered[Database], remote: Numbered[Remote], order: tuple[str, ...]
    ) -> Decision:
        accounts = [self._policy.at(name) for name in order]
        catch_up = CatchUp(backup.value, remote.value, accounts, self.number)
        subjects = catch_up.run()
        payments = catch_up.database.payments
        return Decision(
            self.number(catch_up.database),
            remarks=tuple(f"{each.value.id} is {each.value.state}" for each in payments),
            breach=self.oracle.judge_catching_up(subjects, payments),
        )

    def _faults(self, world: World, task: Task) -> Iterator[Move]:
        database, remote, traffic, prospects = world
        for text, after in self._mishaps(traffic, task):
            yield Move(text, task, World(database, remote, after, prospects))
        if isinstance(task.value, Send):
            silence = self.provider.answered(task, SILENCE)
            for effect, _ in self.provider.serve(remote, task, self._verdicts):
                text = "{} reaches the provider, and its reply is lost"
                yield Move(text, task, self._affected(world, effect, silence))

    def _late_arrivals(self, world: World, straggler: Straggler) -> Iterator[Move]:
        database, remote, traffic, prospects = world
        landed = World(database, remote, self._landed(traffic, straggler), prospects)
        for effect, _ in self.provider.serve(remote, straggler[0], self._verdicts):
            yield Move("{} reaches the provider late", straggler[0], self._affected(landed, effect))

    def _stalls(self, world: World, has_work: bool) -> Iterator[Move]:
        if has_work:
            yield Move("the workers stall for a tick", None, self._later(world, TICK))
        forgotten = world._replace(remote=self.provider.keep_keys(world.remote, frozenset()))
        text = "the workers stall until the provider has forgotten its keys"
        yield Move(text, None, self._later(forgotten, KEY_LIFETIME))

    def _affected(self, world: World, effect: Effect, answer: Task | None = None) -> World:
        database, _, traffic, prospects = world
        if answer:
            traffic = self._holding(traffic, answer)
        if effect.webhooks:
            prospects = self._announcing(prospects, effect.webhooks, effect.promised)
        return World(database, effect.remote, traffic, prospects)

    def _later(self, world: World, elapsed: Duration) -> World:
        database, remote, traffic, prospects = world
        database = self.merchant.later(database, elapsed)
        if backup := prospects.value.backup:
            prospects = self._with_backup(prospects, self.merchant.later(backup, elapsed))
        return World(database, remote, self._traffic_later(traffic, elapsed), prospects)

    # What moves do to the traffic.

    @memoized
    def _releases(self, traffic: Numbered[Traffic]) -> list[tuple[Task, Numbered[Traffic]]]:
        """Each task, with the traffic that is left without it."""
        tasks, stragglers = traffic.value
        return [
            (task, self.number(Traffic(_without(tasks, task), stragglers)))
            for task in dict.fromkeys(tasks)
        ]

    @memoized
    def _holding(self, traffic: Numbered[Traffic], task: Task) -> Numbered[Traffic]:
        return self.number(traffic.value._replace(tasks=_with(traffic.value.tasks, task)))

    @memoized
    def _landed(self, traffic: Numbered[Traffic], straggler: Straggler) -> Numbered[Traffic]:
        tasks, stragglers = traffic.value
        return self.number(Traffic(tasks, _without(stragglers, straggler)))

    @memoized
    def _keys(self, traffic: Numbered[Traffic], in_records: frozenset[str]) -> frozenset[str]:
        tasks, stragglers = traffic.value
        calls = (each.value for each in (*tasks, *(call for call, _ in stragglers)))
        keys = in_records.union(call.request.key for call in calls if isinstance(call, Send))
        return self.number(keys).value

    @memoized
    def _mishaps(self, freed: Numbered[Traffic], task: Task) -> list[tuple[str, Numbered[Traffic]]]:
        """The faults that keep a task from its end, and change nothing at the provider yet."""

        def told(traffic: Numbered[Traffic], answer: NotProcessed | Unknown) -> Numbered[Traffic]:
            return self._holding(traffic, self.provider.answered(task, answer))

        mishaps = [("a worker crashes, holding {}", freed)]
        if isinstance(task.value, Answered):
            return mishaps
        mishaps.append(("{} is lost on its way", told(freed, SILENCE)))
        if not isinstance(task.value, Send):
            return mishaps
        is_assumed = self._is_assumed(task.value)
        tasks, stragglers = freed.value
        straggler = task, KEY_LIFETIME if is_assumed else FOR_EVER
        late = self.number(Traffic(tasks, _with(stragglers, straggler)))
        mishaps += [
            ("{} is refused, not processed", told(freed, REFUSED)),
            ("{} is refused for good", told(freed, REJECTED)),
            ("{} times out, still on its way", told(late, SILENCE)),
            ("a worker crashes with {} on its way", late),
        ]
        if not is_assumed:
            mishaps.append(("{} is refused, but a copy is still on its way", told(late, REFUSED)))
        return mishaps

    def _is_assumed(self, send: Send) -> bool:
        """Whether this request neither outlives its key nor arrives after it was refused."""
        request, traits = send.request, self._policy.at(send.account).traits
        if request.kind is OperationKind.REFUND or traits.has_fence:
            needs_them = request.kind is OperationKind.REFUND or not traits.two_step
        else:
            is_capture = request.kind is OperationKind.CAPTURE
            only_holds = request.capture is CaptureMode.MANUAL and not is_capture
            needs_them = not only_holds and request.kind is not OperationKind.CANCEL
        return needs_them and self._assumptions_hold

    @memoized
    def _traffic_later(self, traffic: Numbered[Traffic], elapsed: Duration) -> Numbered[Traffic]:
        # A call's deadline is one tick away, and the kernel sends nothing past it.
        tasks: list[Task] = [
            task if isinstance(task.value, Answered) else self.provider.answered(task, TOO_LATE)
            for task in traffic.value.tasks
        ]
        stragglers = (
            (call, left if left == FOR_EVER else left - elapsed)
            for call, left in traffic.value.stragglers
            if left == FOR_EVER or left > elapsed
        )
        return self.number(Traffic(tuple(sorted(tasks)), tuple(stragglers)))

    # What moves do to the prospects.

    @memoized
    def _events(
        self, prospects: Numbered[Prospects]
    ) -> list[tuple[Numbered[Any], bool, Numbered[Prospects]]]:
        """Each event, whether it needs a worker, and the prospects that are left without it."""
        events = prospects.value.events
        return [
            (
                event,
                not isinstance(event.value, _NeedsNoWorker),
                self.number(prospects.value._replace(events=_without(events, event))),
            )
            for event in dict.fromkeys(events)
        ]

    @memoized
    def _after_a_fault(self, prospects: Numbered[Prospects]) -> Numbered[Prospects] | None:
        """A webhook costs one too, so after the last it does not matter which there are."""
        was = prospects.value
        if not was.faults:
            return None
        webhooks = was.webhooks if was.faults > 1 else frozenset()
        return self.number(was._replace(faults=was.faults - 1, webhooks=webhooks))

    @memoized
    def _promises(
        self, prospects: Numbered[Prospects]
    ) -> list[tuple[Numbered[Webhook], Numbered[Prospects]]]:
        """Each webhook that has yet to come, with the prospects that are left without it."""
        was = prospects.value
        return [
            (each, self.number(was._replace(promised=was.promised - {each})))
            for each in sorted(was.promised)
        ]

    @memoized
    def _with_backup(
        self, prospects: Numbered[Prospects], backup: Numbered[Database] | None
    ) -> Numbered[Prospects]:
        return self.number(prospects.value._replace(backup=backup))

    @memoized
    def _announcing(
        self,
        prospects: Numbered[Prospects],
        news: frozenset[Numbered[Webhook]],
        promised: frozenset[Numbered[Webhook]],
    ) -> Numbered[Prospects]:
        was = prospects.value
        webhooks = was.webhooks | news if was.faults else was.webhooks
        return self.number(was._replace(webhooks=webhooks, promised=was.promised | promised))


_WEBHOOK = "a webhook says that {}"


def _policy_for(scenario: Scenario, traits: str) -> Policy:
    """`traits` names those of the first account and, after a plus sign, those of the second."""
    accounts: dict[str, Policy] = {}
    install = Install("install", "site") if Restore() in scenario.events else Install()
    for name, its in zip((DEFAULT_ACCOUNT, BACKUP), traits.split("+"), strict=False):
        accounts[name] = replace(
            small_policy((TRAITS | UNFENCED)[its]),
            account=ProviderAccount(name=name),
            install=install,
            accounts=accounts if "+" in traits else {},
            **scenario.policy,
        )
    return accounts[DEFAULT_ACCOUNT]


def _stopped(text: str, subject: Numbered[Any] | None, world: World, breach: Breach) -> Move:
    return Move(text, subject, world, decision=Decision(world.database, breach=breach))


def _with(items: tuple[Any, ...], item: object) -> tuple[Any, ...]:
    return tuple(sorted((*items, item)))


def _without(items: tuple[Any, ...], item: object) -> tuple[Any, ...]:
    index = items.index(item)
    return items[:index] + items[index + 1 :]
