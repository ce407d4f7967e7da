"""How the sandbox handles one payment, and how it misbehaves. No I/O.

The provider's rules are `payonce_spec.provider`: pure functions from one payment's `Books` to the
next. A `SandboxCharge` holds those books, and adds what depends on time and the network:

- The first use of an idempotency key fixes its `Behaviour`, by the amount, the payment method or a
  scripted choice. That decides whether each call under the key takes effect, and whether it is
  answered.
- Whatever happens later is a timer: a pending object completes, a hold lapses, a delayed request
  arrives, a webhook is sent. Timers are stored with the books, so they survive a restart.

For each call, simulator.py loads the `SandboxCharge`, runs its overdue timers, changes it through a
`ChargeEditor`, and saves it.
"""

from contextlib import suppress
from dataclasses import replace
from enum import Enum, StrEnum, auto
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from payonce.providers.sandbox.events import without_method, write_event
from payonce_model.core.calls import (
    ChargeSeen,
    ChargeStatus,
    DisputeSeen,
    ListedCharge,
    MethodDetails,
    Observation,
    OperationKind,
    RefundSeen,
    Request,
)
from payonce_model.core.policy import Traits
from payonce_model.core.provenance import Provenance
from payonce_model.core.records import evolve
from payonce_model.core.time import DAY, SECOND, Duration, Instant
from payonce_model.lifecycles.refund import RefundState
from payonce_spec import provider
from payonce_spec.provider import Books, Impossible, Verdict

TRAITS = Traits(key_lifetime=DAY, decline_is_final=True, two_step=False)

PENDING_DURATION = SECOND
HOLD_LIFETIME = 7 * DAY
TIME_FOR_EVIDENCE = 14 * DAY
# Long enough that the reply usually arrives first, as it does at real providers.
WEBHOOK_DELAY = 250
# How long after the caller's timeout a late request or webhook arrives.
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

# What a request says of its customer, once that is forgotten.
_NOBODYS: dict[str, Any] = {
    **dict.fromkeys(("reference", "description", "return_url", "action_result")),
    **dict.fromkeys(("payment_method", "provider_customer_id")),
    "metadata": (),
    "save_method": False,
}


def card_of(token: str | None) -> MethodDetails:
    """Every method is a Visa card, which ends in the digits of its behaviour."""
    behaviour = BY_PAYMENT_METHOD.get(token or "")
    digits = next((n for n, each in BY_LAST_DIGITS.items() if each is behaviour), 4242)
    return MethodDetails("card", "visa", f"{digits:04}", 12, 2099, token or "pm_sandbox_card")


class NoReply(Enum):
    """What the caller gets in place of a reply."""

    UNAVAILABLE = auto()
    SILENCE = auto()
    DROPPED_CONNECTION = auto()


class ProviderKeyUse(Struct):
    kind: OperationKind
    behaviour: Behaviour
    first_used_at: Instant
    calls: int = 0


# The tags are stored in the books.
class Completion(Struct, tag="Settle"):
    at: Instant
    subject: str


class HoldExpiry(Struct, tag="Lapse"):
    at: Instant
    subject: str


class LateRequest(Struct, tag="Arrive"):
    at: Instant
    request: Request


class Webhook(Struct, tag="Notify"):
    at: Instant
    body: str
    tries: int = 0


class Tags(Struct, omit_defaults=True):
    """What a request said beside its money, as a provider keeps it in metadata."""

    provenance: Provenance | None = None
    captured_by: Provenance | None = None
    reference: str | None = None
    payment_method: str | None = None
    provider_customer_id: str | None = None
    saves_method: bool = False


class SandboxCharge(Struct):
    books: Books
    keys: dict[str, ProviderKeyUse] = {}
    # How the next operation of a kind will go, as scripted through /sandbox.
    script: dict[OperationKind, Behaviour] = {}
    timers: list[Completion | HoldExpiry | LateRequest | Webhook] = []
    # When each object reached each status, for the settlement file.
    history: list[tuple[Instant, Observation]] = []
    # By the id of the charge or refund.
    tags: dict[str, Tags] = {}
    payment_method: str | None = None

    def with_details(self, seen: Observation) -> Observation:
        if isinstance(seen, ChargeSeen):
            return evolve(seen, method=card_of(self.payment_method))
        if isinstance(seen, DisputeSeen):
            opened_at = next(at for at, each in self.history if each.subject == seen.subject)
            return evolve(seen, evidence_due_at=opened_at + TIME_FOR_EVIDENCE)
        return seen

    @property
    def created_at(self) -> Instant:
        return self.history[0][0] if self.history else 0

    @property
    def revised_at(self) -> Instant | None:
        """When a refund or a dispute last changed."""
        return max(
            (at for at, seen in self.history if not isinstance(seen, ChargeSeen)), default=None
        )

    @property
    def listing(self) -> tuple[Observation, ...]:
        """The books' objects, with what the books do not hold."""
        # Each time that an object came into a status; a charge's money moved when it was captured.
        times = {(seen.subject, seen.status): at for at, seen in self.history}
        listed = []
        for seen in self.books.listing:
            more: dict[str, object] = {"occurred_at": times.get((seen.subject, seen.status))}
            if isinstance(seen, RefundSeen) and seen.subject in self.tags:
                more["provenance"] = self.tags[seen.subject].provenance
            listed.append(evolve(self.with_details(seen), **more))
        return tuple(listed)

    def listed_charges(self) -> list[ListedCharge]:
        has_history = bool(self.books.refunds or self.books.disputes)
        return [
            ListedCharge(
                seen,
                self.created_at,
                self.books.capture,
                **asdict(self.tags.get(seen.subject, Tags())),
                has_history=has_history,
            )
            for seen in self.listing
            if isinstance(seen, ChargeSeen)
        ]

    @property
    def due_at(self) -> Instant | None:
        return min(timer.at for timer in self.timers) if self.timers else None

    def overdue(self, now: Instant) -> list[Completion | HoldExpiry | LateRequest]:
        return [t for t in self.timers if t.at <= now and not isinstance(t, Webhook)]


class ChargeEditor:
    """Changes one SandboxCharge in place, at one instant."""

    def __init__(self, charge: SandboxCharge, now: Instant, *, sends_webhooks: bool) -> None:
        self.charge = charge
        self.now = now
        self.sends_webhooks = sends_webhooks

    def handle(self, request: Request, timeout: Duration) -> Observation | NoReply:
        use = self._key_use(request)
        use.calls += 1
        behaviour, is_first = use.behaviour, use.calls == 1
        if behaviour is Behaviour.DOWN or (behaviour is Behaviour.FLAKY and use.calls <= 2):
            return NoReply.UNAVAILABLE
        if is_first and behaviour is Behaviour.LATE:
            self.charge.timers.append(LateRequest(self.now + timeout + LATENESS, request))
            return NoReply.SILENCE
        if is_first and behaviour is Behaviour.SILENT:
            self._receive(request, Verdict.APPROVE, webhook_delay=timeout + LATENESS)
            return NoReply.SILENCE
        if is_first and behaviour is Behaviour.DROPPED:
            self._receive(request, Verdict.APPROVE, webhook_delay=None)
            return NoReply.DROPPED_CONNECTION
        return self._receive(request, VERDICTS.get(behaviour, Verdict.APPROVE))

    def run_timers(self) -> None:
        """Runs those that are due, except webhooks, which need the network."""
        due = self.charge.overdue(self.now)
        self.charge.timers = [timer for timer in self.charge.timers if timer not in due]
        for timer in due:
            # A cancel may have got there first.
            with suppress(Impossible):
                if isinstance(timer, LateRequest):
                    self._receive(timer.request, Verdict.APPROVE)
                else:
                    self.update(_after(timer, self.charge.books))

    def record_deliveries(self, results: dict[str, bool]) -> None:
        """`results` says, by body, whether each webhook was accepted."""
        timers = self.charge.timers
        for timer in [t for t in timers if isinstance(t, Webhook) and t.body in results]:
            timer.tries += 1
            timer.at = self.now + (SECOND << timer.tries) // 2
            if results[timer.body] or timer.tries >= WEBHOOK_TRIES:
                timers.remove(timer)

    def forget_customer(self) -> None:
        """Keeps the money, and the digests by which a restored database knows the charge."""
        charge = self.charge
        charge.payment_method = None
        charge.tags = {of: Tags(t.provenance, t.captured_by) for of, t in charge.tags.items()}
        for timer in charge.timers:
            if isinstance(timer, Webhook):
                timer.body = without_method(timer.body)
            elif isinstance(timer, LateRequest):
                timer.request = replace(timer.request, **_NOBODYS)

    def _key_use(self, request: Request) -> ProviderKeyUse:
        charge = self.charge
        use = charge.keys.get(request.key)
        if use and self.now < use.first_used_at + TRAITS.key_lifetime:
            return use
        charge.books = provider.forget(charge.books, request.key)
        behaviour = charge.script.pop(request.kind, Behaviour.NORMAL)
        if request.kind is OperationKind.CHARGE:
            behaviour = BY_LAST_DIGITS.get(request.amount % 100, Behaviour.NORMAL)
            behaviour = BY_PAYMENT_METHOD.get(request.payment_method or "", behaviour)
        use = charge.keys[request.key] = ProviderKeyUse(request.kind, behaviour, self.now)
        return use

    def _receive(
        self, request: Request, verdict: Verdict, webhook_delay: Duration | None = WEBHOOK_DELAY
    ) -> Observation:
        if request.kind is OperationKind.CHARGE:
            self.charge.payment_method = request.payment_method
        books, reply = provider.receive(self.charge.books, request, verdict, TRAITS)
        if self.update(books, webhook_delay):
            self._tag(reply.subject, request)
        return self.charge.with_details(reply) if reply.charge_id else reply

    def _tag(self, subject: str, request: Request) -> None:
        if request.kind is OperationKind.CAPTURE:
            self.charge.tags.setdefault(subject, Tags()).captured_by = request.provenance
        elif request.provenance:
            tags = Tags(request.provenance, None, request.reference, request.payment_method)
            tags.provider_customer_id = request.provider_customer_id
            tags.saves_method = request.save_method
            self.charge.tags.setdefault(subject, tags)

    def update(
        self, books: Books, webhook_delay: Duration | None = WEBHOOK_DELAY
    ) -> tuple[Observation, ...]:
        """Replaces the books, and sets the timers for each object that changed. Returns those."""
        charge = self.charge
        news = provider.news(charge.books, books)
        charge.books = books
        changed = {seen.subject for seen in news}
        charge.timers = [
            t for t in charge.timers if not (isinstance(t, HoldExpiry) and t.subject in changed)
        ]
        for seen in news:
            charge.history.append((self.now, seen))
            if seen.status in (ChargeStatus.PENDING, RefundState.PENDING):
                charge.timers.append(Completion(self.now + PENDING_DURATION, seen.subject))
            elif seen.status is ChargeStatus.AUTHORIZED:
                charge.timers.append(HoldExpiry(self.now + HOLD_LIFETIME, seen.subject))
            if self.sends_webhooks and webhook_delay is not None:
                self._notify(seen, self.now + webhook_delay)
        return news

    def _notify(self, seen: Observation, at: Instant) -> None:
        events = [self.charge.with_details(seen)]
        if seen.status is RefundState.SUCCEEDED:
            refunded = self.charge.books.charge(seen.charge_id)
            if refunded.amount_refunded == refunded.amount_captured:
                events.append(replace(refunded, status=ChargeStatus.REFUNDED))
        for event in events:
            event_id = f"evt_{event.subject}_{len(self.charge.history)}"
            self.charge.timers.append(Webhook(at, write_event(event_id, event, self.now).decode()))


def _after(timer: Completion | HoldExpiry, books: Books) -> Books:
    if isinstance(timer, HoldExpiry):
        return provider.lapse(books, timer.subject)
    if timer.subject.startswith("re_"):
        return provider.move_refund(books, timer.subject, RefundState.SUCCEEDED)
    return provider.conclude_charge(books, timer.subject, Verdict.APPROVE, TRAITS)
