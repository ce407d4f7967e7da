"""All that the sandbox remembers about one payment, and how it misbehaves. No I/O."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from enum import Enum, StrEnum, auto

from msgspec import Struct

from payonce.providers.sandbox.events import write_event
from payonce_model.core.calls import ChargeStatus, Observation, OperationKind, Request
from payonce_model.core.policy import Traits
from payonce_model.core.time import DAY, SECOND, Duration, Instant
from payonce_model.lifecycles.refund import RefundState
from payonce_spec import provider
from payonce_spec.provider import Books, Impossible, Verdict

TRAITS = Traits(key_lifetime=DAY, decline_is_final=True, two_step=False)

SETTLE_DELAY = SECOND
HOLD_LIFETIME = 7 * DAY
# Long enough that the reply usually arrives first, as it does at real providers.
WEBHOOK_DELAY = 250
LATENESS = 400
WEBHOOK_TRIES = 10


class Behaviour(StrEnum):
    NORMAL = "normal"
    DECLINE = "decline"
    CHALLENGE = "challenge"
    FLAKY = "flaky"
    SILENT = "silent"
    PENDING = "pending"
    DOWN = "down"
    DROPPED = "dropped"
    LATE = "late"


BY_LAST_DIGITS = {
    2: Behaviour.DECLINE,
    3: Behaviour.CHALLENGE,
    4: Behaviour.FLAKY,
    5: Behaviour.SILENT,
    6: Behaviour.PENDING,
    7: Behaviour.DOWN,
    8: Behaviour.DROPPED,
    9: Behaviour.LATE,
}
BY_PAYMENT_METHOD = {f"pm_sandbox_{behaviour}": behaviour for behaviour in Behaviour}
VERDICTS = {
    Behaviour.DECLINE: Verdict.DECLINE,
    Behaviour.CHALLENGE: Verdict.CHALLENGE,
    Behaviour.PENDING: Verdict.DEFER,
}


class Mishap(Enum):
    """What the caller gets in place of a reply."""

    UNAVAILABLE = auto()
    SILENCE = auto()
    DROPPED_CONNECTION = auto()


class ProviderKeyUse(Struct):
    kind: OperationKind
    behaviour: Behaviour
    first_used_at: Instant
    calls: int = 0


class Settle(Struct, tag=True):
    at: Instant
    subject: str


class Lapse(Struct, tag=True):
    at: Instant
    subject: str


class Arrive(Struct, tag=True):
    at: Instant
    request: Request


class Notify(Struct, tag=True):
    at: Instant
    body: str
    tries: int = 0


class SandboxCharge(Struct):
    books: Books
    keys: dict[str, ProviderKeyUse] = {}
    # How the next operation of a kind will go, as ordered through /sandbox.
    script: dict[OperationKind, Behaviour] = {}
    timers: list[Settle | Lapse | Arrive | Notify] = []
    # When each object reached each status, for the settlement file.
    history: list[tuple[Instant, Observation]] = []

    @property
    def due_at(self) -> Instant | None:
        return min(timer.at for timer in self.timers) if self.timers else None


class Clerk:
    """Works on one dossier at one instant."""

    def __init__(self, dossier: SandboxCharge, now: Instant, *, sends_webhooks: bool) -> None:
        self.dossier = dossier
        self.now = now
        self.sends_webhooks = sends_webhooks

    def take(self, request: Request, patience: Duration) -> Observation | Mishap:
        use = self._use_of(request)
        use.calls += 1
        behaviour, is_first = use.behaviour, use.calls == 1
        if behaviour is Behaviour.DOWN or (behaviour is Behaviour.FLAKY and use.calls <= 2):
            return Mishap.UNAVAILABLE
        if is_first and behaviour is Behaviour.LATE:
            self.dossier.timers.append(Arrive(self.now + patience + LATENESS, request))
            return Mishap.SILENCE
        if is_first and behaviour is Behaviour.SILENT:
            self._receive(request, Verdict.APPROVE, webhook_delay=patience + LATENESS)
            return Mishap.SILENCE
        if is_first and behaviour is Behaviour.DROPPED:
            self._receive(request, Verdict.APPROVE, webhook_delay=None)
            return Mishap.DROPPED_CONNECTION
        return self._receive(request, VERDICTS.get(behaviour, Verdict.APPROVE), WEBHOOK_DELAY)

    def play(self, happening: Callable[[Books], Books]) -> tuple[Observation, ...]:
        return self._enter(happening(self.dossier.books), WEBHOOK_DELAY)

    def run_timers(self) -> None:
        """All that is due but the webhooks, which need the network."""
        dossier = self.dossier
        due = [t for t in dossier.timers if t.at <= self.now and not isinstance(t, Notify)]
        dossier.timers = [timer for timer in dossier.timers if timer not in due]
        for timer in due:
            # A cancel may have got there first.
            with suppress(Impossible):
                if isinstance(timer, Arrive):
                    self._receive(timer.request, Verdict.APPROVE, WEBHOOK_DELAY)
                else:
                    self._enter(_after(timer, dossier.books), WEBHOOK_DELAY)

    def webhooks_tried(self, results: dict[str, bool]) -> None:
        timers = self.dossier.timers
        for timer in [t for t in timers if isinstance(t, Notify) and t.body in results]:
            timer.tries += 1
            timer.at = self.now + (SECOND << timer.tries) // 2
            if results[timer.body] or timer.tries >= WEBHOOK_TRIES:
                timers.remove(timer)

    def _use_of(self, request: Request) -> ProviderKeyUse:
        dossier = self.dossier
        use = dossier.keys.get(request.key)
        if use and self.now < use.first_used_at + TRAITS.key_lifetime:
            return use
        dossier.books = provider.forget(dossier.books, request.key)
        behaviour = dossier.script.pop(request.kind, Behaviour.NORMAL)
        if request.kind is OperationKind.CHARGE:
            behaviour = BY_LAST_DIGITS.get(request.amount % 100, Behaviour.NORMAL)
            behaviour = BY_PAYMENT_METHOD.get(request.payment_method or "", behaviour)
        use = dossier.keys[request.key] = ProviderKeyUse(request.kind, behaviour, self.now)
        return use

    def _receive(
        self, request: Request, verdict: Verdict, webhook_delay: Duration | None
    ) -> Observation:
        books, reply = provider.receive(self.dossier.books, request, verdict, TRAITS)
        self._enter(books, webhook_delay)
        return reply

    def _enter(self, books: Books, webhook_delay: Duration | None) -> tuple[Observation, ...]:
        dossier = self.dossier
        news = provider.news(dossier.books, books)
        dossier.books = books
        dossier.timers = [
            timer
            for timer in dossier.timers
            if not isinstance(timer, Lapse) or all(seen.subject != timer.subject for seen in news)
        ]
        for seen in news:
            dossier.history.append((self.now, seen))
            if seen.status in (ChargeStatus.PENDING, RefundState.PENDING):
                dossier.timers.append(Settle(self.now + SETTLE_DELAY, seen.subject))
            elif seen.status is ChargeStatus.AUTHORIZED:
                dossier.timers.append(Lapse(self.now + HOLD_LIFETIME, seen.subject))
            if self.sends_webhooks and webhook_delay is not None:
                self._notify(seen, self.now + webhook_delay)
        return news

    def _notify(self, seen: Observation, at: Instant) -> None:
        events = [seen]
        if seen.status is RefundState.SUCCEEDED:
            charge = self.dossier.books.charge(seen.charge_id)
            if charge.amount_refunded == charge.amount_captured:
                events.append(replace(charge, status=ChargeStatus.REFUNDED))
        for event in events:
            event_id = f"evt_{event.subject}_{len(self.dossier.history)}"
            self.dossier.timers.append(Notify(at, write_event(event_id, event, self.now).decode()))


def _after(timer: Settle | Lapse, books: Books) -> Books:
    if isinstance(timer, Lapse):
        return provider.lapse(books, timer.subject)
    if timer.subject.startswith("re_"):
        return provider.move_refund(books, timer.subject, RefundState.SUCCEEDED)
    return provider.conclude_charge(books, timer.subject, Verdict.APPROVE, TRAITS)
