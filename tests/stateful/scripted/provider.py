"""The reference provider, made to say whatever a scene wants of it."""

from dataclasses import replace

from payonce.providers.port import EventUnread, WebhookEvent
from payonce_model.core.calls import Done, OperationKind, Received, Unrecognized
from payonce_spec.provider import Books
from tests.stateful.network import TRAITS, Network

_UNFENCED = replace(TRAITS["one_step"], has_fence=False, is_listed=False)
ALL_TRAITS = TRAITS | {"unfenced": _UNFENCED, "by_webhook": replace(_UNFENCED, can_look_up=False)}


def obscured(seen):
    return Unrecognized(seen.payment_id, seen.charge_id, seen.subject, "it is in a new status")


class ScriptedProvider(Network):
    def __init__(self, name, traits, calls, *arguments):
        """`calls` gains this account's name with each request, or with None for a look-up."""
        super().__init__(replace(ALL_TRAITS[traits], can_hold=lambda _: self.can_hold), *arguments)
        self.name, self._calls = name, calls
        self.can_hold = True
        # Given in turn in place of doing what is asked. None lets a request through.
        self.answers = []
        # By the type of an object: what is said of it instead, or None to leave it out.
        self.distortions = {}
        # Listed besides what its books hold.
        self.further = []
        self.can_be_read = True
        self._webhooks = {}

    def books_of(self, payment_id):
        return self.books.get(payment_id) or Books(payment_id, label=self.name[0])

    async def _send(self, request):
        self._calls.append((self.name, request))
        if self.answers and (answer := self.answers.pop(0)):
            return answer
        answer = await super()._send(request)
        is_told_later = request.kind in (OperationKind.CAPTURE, OperationKind.CANCEL)
        if is_told_later and not self.traits.can_look_up and isinstance(answer, Done):
            return Received()
        return answer

    async def look_up(self, payment_id, charge_ids):
        self._calls.append((self.name, None))
        answer = await super().look_up(payment_id, charge_ids)
        further = [
            s for s in self.further if s.payment_id == payment_id or s.charge_id in charge_ids
        ]
        if not isinstance(answer, Done):
            return answer
        return replace(answer, observations=(*answer.observations, *further))

    async def _reply(self, fate, observations, label):
        said = (self.as_said(seen) for seen in observations if seen)
        return await super()._reply(fate, tuple(filter(None, said)), label)

    def as_said(self, seen):
        return self.distortions.get(type(seen), lambda seen: seen)(seen)

    def write_event(self, event_id, seen):
        self._webhooks[event_id] = seen
        return event_id.encode()

    async def read_webhook(self, body, headers, now):
        return await self.read_event(body)

    async def read_event(self, body):
        event_id = body.decode()
        if not self.can_be_read:
            raise EventUnread(event_id, "its object cannot be read")
        said = self._webhooks[event_id]
        if isinstance(said, list):
            return [WebhookEvent(f"{event_id}_{n}", seen) for n, seen in enumerate(said)]
        return WebhookEvent(event_id, said, created_at=self._clock())
