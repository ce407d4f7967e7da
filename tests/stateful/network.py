"""The provider and the network in front of it. What a request does and what its sender hears are
chosen apart."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, replace

from payonce.providers import signatures
from payonce.providers.sandbox.events import SIGNATURE_HEADER, read_event, write_event
from payonce_model.core.calls import (
    ChargeSeen,
    ChargeStatus,
    Done,
    NotProcessed,
    OperationKind,
    Unknown,
)
from payonce_model.core.policy import Traits
from payonce_model.core.time import DAY
from payonce_spec import provider
from payonce_spec.provider import Books, Verdict

SECRET = "whsec_simulated"

TRAITS = {
    "one_step": Traits(key_lifetime=DAY, decline_is_final=True, two_step=False),
    "two_step": Traits(key_lifetime=DAY, decline_is_final=False, two_step=True),
}


@dataclass(frozen=True)
class Fate:
    effect: str  # now, late or never
    reply: str  # true, garbled, refusal, error or silence
    verdict: Verdict = Verdict.APPROVE


FATES = {
    "ok": Fate("now", "true"),
    "declined": Fate("now", "true", Verdict.DECLINE),
    "challenged": Fate("now", "true", Verdict.CHALLENGE),
    "deferred": Fate("now", "true", Verdict.DEFER),
    "not_processed": Fate("never", "refusal"),
    "request_lost": Fate("never", "silence"),
    "reply_lost": Fate("now", "silence"),
    "reply_garbled": Fate("now", "garbled"),
    "error_before_effect": Fate("never", "error"),
    "error_after_effect": Fate("now", "error"),
    "lands_late": Fate("late", "error"),
}


class Network:
    """Also the Provider port of every instance."""

    secret = SECRET
    signature_header = SIGNATURE_HEADER

    def __init__(self, traits, gates, clock, witness):
        self.traits = traits
        self.books = {}
        self.late = []  # (request, when it was sent)
        self.events = []  # every webhook that the provider would send, as an observation
        self._gates = gates
        self._clock = clock
        self._witness = witness
        self._keys_stored_at = defaultdict(dict)

    def books_of(self, payment_id):
        return self.books.get(payment_id) or Books(payment_id)

    def enter(self, books):
        news = provider.news(self.books_of(books.payment_id), books)
        self.books[books.payment_id] = books
        self.events += news
        for charge in books.charges:
            is_refunded = 0 < charge.amount_refunded == charge.amount_captured
            if is_refunded and any(seen.status == "succeeded" for seen in news):
                self.events.append(replace(charge, status=ChargeStatus.REFUNDED))
        for seen in news:
            self._witness.say(f"at the provider, {seen}")
        self._witness.books_changed(books.payment_id)

    async def send(self, request):
        with self._witness.sending(request.key):
            return await self._send(request)

    async def _send(self, request):
        sent_at = self._clock()
        try:
            fate = FATES[await self._gates.wait("send", f"{request.kind} {request.key}")]
        except asyncio.CancelledError:
            # Its sender has timed out or died, but the request is on its way.
            self.late.append((request, sent_at))
            raise
        seen = self._receive(request, fate.verdict) if fate.effect == "now" else None
        if fate.effect == "late":
            self.late.append((request, sent_at))
        if fate.reply == "garbled":
            self._witness.was_lied_to = True
            seen = replace(seen, amount=seen.amount + 1)
        return await self._reply(fate, (seen,), request.key)

    async def look_up(self, payment_id, charge_ids):
        fate = FATES[await self._gates.wait("look_up", payment_id)]
        listing = [
            seen
            for books in self.books.values()
            for seen in books.listing
            if books.payment_id == payment_id or seen.charge_id in charge_ids
        ]
        return await self._reply(fate, tuple(listing), f"the look-up of {payment_id}")

    async def read_webhook(self, body, headers, now):
        signatures.verify(body, headers.get(SIGNATURE_HEADER), [self.secret], now)
        return read_event(body)

    def names_payment(self, seen):
        """Whether the provider's event about this has our payment's id."""
        return True

    def write_event(self, event_id, seen, index=None, *, thin=False):
        """`index` is the place in `events` of the true one."""
        return write_event(event_id, seen, self._clock())

    async def _reply(self, fate, observations, label):
        match fate.reply:
            case "refusal":
                return NotProcessed("503")
            case "error":
                raise ConnectionResetError
            case "silence":
                await asyncio.sleep(3600)
                return Unknown("silence")
        await self._gates.wait("reply", label)
        return Done(observations)

    def land(self, index):
        request, _ = self.late.pop(index)
        self._witness.say(f"{request.kind} {request.key} reaches the provider late")
        self._witness.count("fault", "late_request_landed")
        self._receive(request, Verdict.APPROVE)

    def expire(self):
        """The assumption: a request does not outlive its key. A two-step charge needs none."""
        now, lifetime = self._clock(), self.traits.key_lifetime
        self.late = [
            (request, sent_at)
            for request, sent_at in self.late
            if now < sent_at + lifetime // 2
            or (self.traits.two_step and request.kind is not OperationKind.REFUND)
        ]
        for payment_id, stored in self._keys_stored_at.items():
            for key in [key for key, at in stored.items() if at + lifetime <= now]:
                del stored[key]
                self.books[payment_id] = provider.forget(self.books[payment_id], key)
                self._witness.count("fault", "provider_key_expired")

    def _receive(self, request, verdict):
        books = self.books_of(request.payment_id)
        books, seen = provider.receive(books, request, verdict, self.traits)
        self._keys_stored_at[request.payment_id].setdefault(request.key, self._clock())
        self.enter(books)
        return seen

    def objects(self, kind, *statuses):
        listed = (seen for books in self.books.values() for seen in books.listing)
        return [seen for seen in listed if isinstance(seen, kind) and seen.status in statuses]

    def change(self, seen, happening, *arguments, **options):
        self.enter(happening(self.books[seen.payment_id], seen.subject, *arguments, **options))

    def captured_charges(self):
        return self.objects(ChargeSeen, "captured")
