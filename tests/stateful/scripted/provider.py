"""The reference provider, made to say whatever a scene wants of it."""

from dataclasses import replace

from payonce.providers.port import EventUnread, WebhookEvent
from payonce_model.core.calls import Unrecognized
from tests.stateful.network import Network


def obscured(seen):
    return Unrecognized(seen.payment_id, seen.charge_id, seen.subject, "it is in a new status")


class ScriptedProvider(Network):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        # Each request as it is sent, and None for each look-up.
        self.calls = []
        # Given in turn in place of doing what is asked.
        self.answers = []
        # By the type of an object: what is said of it instead, or None to leave it out.
        self.distortions = {}
        # Listed besides what its books hold.
        self.further = []
        self.can_be_read = True
        self._webhooks = {}

    async def _send(self, request):
        self.calls.append(request)
        return self.answers.pop(0) if self.answers else await super()._send(request)

    async def look_up(self, payment_id, charge_ids):
        self.calls.append(None)
        answer = await super().look_up(payment_id, charge_ids)
        further = [
            s for s in self.further if s.payment_id == payment_id or s.charge_id in charge_ids
        ]
        if not hasattr(answer, "observations"):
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
        return WebhookEvent(event_id, self._webhooks[event_id], created_at=self._clock())
