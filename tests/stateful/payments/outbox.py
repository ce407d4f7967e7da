"""Merchants' endpoints, in place of the dispatcher's sender, and what merchants do with them."""

import asyncio
import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from payonce.events.deliveries import Result
from payonce_spec.invariants.clients import ACCEPTED
from payonce_spec.invariants.outbox import DeliveryShown, Owed, Post
from payonce_spec.invariants.responses import Answer, Effect

HOST = "shop.invalid"
STATUSES = (200, 500, 410, 429)
TIMEOUT_SECONDS = 10
# Past a claim, and past the longest wait for a retry.
PAUSES = (30, 27 * 3600)


@dataclass
class Endpoint:
    id: str
    secret: str
    oracle: object
    event_types: list | None
    # How many events its merchant had when it was registered, and when it was deleted.
    first_event: int
    last_event: int | None = None
    status: int = 200
    is_disabled: bool = False
    is_gone: bool = False
    is_switched_off: bool = False
    # By the id of an event.
    statuses: dict = field(default_factory=lambda: defaultdict(list))
    resends: Counter = field(default_factory=Counter)

    @property
    def is_deleted(self):
        return self.last_event is not None

    def owed(self):
        return {
            (event.data["id"], event.data["version"]): event
            for event in self.oracle.events[self.first_event : self.last_event]
            if self.event_types is None or event.type in self.event_types
        }


class Receivers:
    def __init__(self, simulation):
        self._simulation = simulation
        self.endpoints = {}

    def own(self):
        return [each for each in self.endpoints.values() if each.oracle is self._simulation.witness]

    async def send(self, url, secret, event_id, body):
        endpoint, event = self.endpoints[url], json.loads(body)
        name, status = (event["object_id"], event["version"]), endpoint.status
        owed = endpoint.owed().get(name)
        shown = event["id"], event["type"], event["payment_id"], event["data"]
        is_the_same = bool(owed) and shown == (event_id, owed.type, owed.payment_id, owed.data)
        facts = bool(owed), is_the_same, secret == endpoint.secret, endpoint.is_switched_off
        endpoint.oracle.check(Post(f"{event['type']} {name} to {endpoint.id}", *facts))
        endpoint.statuses[event_id].append(status)
        endpoint.oracle.count("endpoint", status)
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await self._simulation.gates.wait("post", endpoint.id)
        except TimeoutError:
            endpoint.oracle.count("endpoint", "timeout")
            return Result(None, "timeout")
        endpoint.is_gone |= status == 410
        return Result(status, None if status == 200 else "bad_status")

    def may_have_been_forgotten(self):
        """A crash or a failed commit can lose a 410 before it is recorded."""
        for endpoint in self.endpoints.values():
            endpoint.is_gone = False

    def workers_are_idle(self):
        for endpoint in self.endpoints.values():
            endpoint.is_switched_off |= endpoint.is_disabled or endpoint.is_gone

    # What merchants do.

    def register(self, via, event_types=None, status=200):
        simulation = self._simulation
        url = f"https://{HOST}/{simulation.new_id('hook')}"
        shown = self._ask(via, "POST", "/endpoints", None, {"url": url, "event_types": event_types})
        oracle = simulation.witness
        endpoint = Endpoint(shown["id"], shown["secret"], oracle, event_types, len(oracle.events))
        self.endpoints[url], endpoint.status = endpoint, status
        return endpoint

    def switch(self, via, endpoint, verb):
        path = f"/endpoints/{endpoint.id}"
        request = ("DELETE", path) if verb == "delete" else ("POST", f"{path}/{verb}")
        refusal = "not_found" if endpoint.is_deleted and verb != "delete" else None
        if shown := self._ask(via, *request, refusal):
            endpoint.oracle.check(Effect(path, {"state": f"{verb}d"}, shown))
            endpoint.oracle.count("endpoint", verb)
            endpoint.is_disabled = verb != "enable"
            if verb == "enable":
                endpoint.is_gone = endpoint.is_switched_off = False
            if verb == "delete" and not endpoint.is_deleted:
                endpoint.last_event = len(endpoint.oracle.events)

    def resend(self, via, endpoint, index):
        if deliveries := self._simulation.items(f"/deliveries?endpoint_id={endpoint.id}"):
            old = deliveries[index % len(deliveries)]
            refusal = "endpoint_deleted" if endpoint.is_deleted else None
            if shown := self._ask(via, "POST", f"/deliveries/{old['id']}/resend", refusal):
                wanted = {"event_id": old["event_id"], "state": "pending", "attempts": 0}
                endpoint.oracle.check(Effect("a resend", wanted, shown))
                endpoint.oracle.count("endpoint", "resend")
                endpoint.resends[old["event_id"]] += 1

    def _ask(self, via, method, path, refusal, body=None):
        told, _ = self._simulation.fetch(via, method, path, body)
        allowed = frozenset({refusal}) if refusal else ACCEPTED
        self._simulation.witness.check(Answer(f"{method} {path}", told.code, allowed))
        self._simulation.settle()
        return None if refusal else json.loads(told.body)

    # The end of a run.

    def recover(self):
        for endpoint in self.endpoints.values():
            endpoint.status = 200

    def deliver_the_rest(self):
        simulation = self._simulation
        for seconds in PAUSES if self.endpoints else ():
            for _ in simulation.each_merchant():
                for endpoint in self.own():
                    if not endpoint.is_deleted:
                        self.switch("A", endpoint, "enable")
            simulation.advance(seconds)
            simulation.dispatch("A")
            simulation.open_all()

    def check(self, feed):
        """`feed` is the merchant's `GET /events`."""
        ids = {(event["object_id"], event["version"]): event["id"] for event in feed}
        for endpoint in self.own():
            deliveries = defaultdict(list)
            for each in self._simulation.items(f"/deliveries?endpoint_id={endpoint.id}"):
                shown = DeliveryShown(each["state"], each["attempts"], each["last_error"])
                deliveries[each["event_id"]].append(shown)
                endpoint.oracle.count("delivery", (shown.state, shown.last_error))
            for name in endpoint.owed():
                event_id = ids[name]
                made = tuple(endpoint.statuses[event_id]), tuple(deliveries[event_id])
                label = f"{name} to {endpoint.id}"
                endpoint.oracle.check(
                    Owed(label, *made, endpoint.resends[event_id], endpoint.is_deleted)
                )
