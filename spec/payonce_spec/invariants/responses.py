"""What the API answers, does and shows, against what the manual predicts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from payonce_spec.invariants.checking import invariant
from payonce_spec.invariants.clients import Codes, Told
from payonce_spec.invariants.predictions import Prediction
from payonce_spec.invariants.records import Ours, Theirs

View = Mapping[str, Any]

REFUSAL_LIFETIME = 24 * 3600 * 1000
STORED_REFUSALS = (
    "illegal_transition",
    "capture_exceeds_authorization",
    "refund_exceeds_payment",
    "payment_disputed",
)


@dataclass(frozen=True, slots=True)
class Answer:
    request: str
    code: str | None
    allowed: Codes


@dataclass(frozen=True, slots=True)
class Effect:
    """What a request did, beside the fields that were predicted of it."""

    request: str
    predicted: View
    found: View


@dataclass(frozen=True, slots=True)
class Shown:
    """A payment's latest event, after a commit."""

    payment: View
    latest_refund: View | None
    prediction: Prediction
    # The record's, which `amounts_add_up` derives from the amounts that are predicted.
    net: int


@dataclass(frozen=True, slots=True)
class Event:
    type: str
    data: View
    # The same object, in the event before.
    previous: View | None


@dataclass(frozen=True, slots=True)
class Response:
    body: View
    # The object in each of its events, from the latest one when the request was sent.
    versions: tuple[View, ...]


@dataclass(frozen=True, slots=True)
class Undisturbed:
    """A request that ran alone and in no time, and heard the truth from the provider."""

    command: str
    state: str
    # Of the charge or the refund. None if the provider has no such thing.
    at_provider: str | None


@dataclass(frozen=True, slots=True)
class News:
    """A webhook that was just as undisturbed, and says what is still so at the provider."""

    subject: str
    status: str
    # Our state for the same capture, hold, refund or dispute, once it has been answered.
    state: str | None


@dataclass(frozen=True, slots=True)
class Captured:
    ours: Ours
    theirs: Theirs
    # The payment's amount if it is captured automatically; otherwise each capture accepted.
    amounts_requested: frozenset[int]


@dataclass(frozen=True, slots=True)
class KeyUse:
    """Another request with the same key and path. Times are in milliseconds."""

    has_same_body: bool
    # Its answer, if that had come when this request was sent.
    told: Told | None
    # Bounds on the age of that answer, while this request ran.
    least_age: int = 0
    greatest_age: int = 0

    @property
    def may_hold_key(self) -> bool:
        if self.told is None or self.told.status == 503:
            return True
        if self.told.code in STORED_REFUSALS:
            return self.least_age < REFUSAL_LIFETIME
        return self.told.status < 300


@dataclass(frozen=True, slots=True)
class Keyed:
    told: Told
    others: tuple[KeyUse, ...]

    @property
    def stored_refusals(self) -> list[tuple[bool, Told]]:
        return [
            (use.has_same_body, use.told)
            for use in self.others
            if use.told and use.told.code in STORED_REFUSALS and not use.told.replayed
            if use.greatest_age < REFUSAL_LIFETIME
        ]


@invariant(Answer, when=lambda answer: True)
def the_answer_was_predicted(answer: Answer) -> bool:
    """A request is accepted only if that was right when it committed, and is refused only with a
    code that was right while it ran. Only a fault of the database excuses a 503."""
    return answer.code in answer.allowed


@invariant(Effect, when=lambda effect: True)
def the_effect_was_predicted(effect: Effect) -> bool:
    """An accepted request does what it asked for, to the unit. A refused one changes nothing."""
    return all(effect.found.get(name) == value for name, value in effect.predicted.items())


@invariant(Shown, when=lambda shown: shown.prediction.captured)
def the_amounts_were_predicted(shown: Shown) -> bool:
    """After each commit, a payment's latest event has the amounts and the latest refund that
    follow from its captures, refunds and disputes."""
    refund, fields = shown.latest_refund, ("id", "state", "amount", "failure_reason")
    summary = refund and {name: refund[name] for name in fields}
    predicted = {**shown.prediction.amounts(), "latest_refund": summary, "net": shown.net}
    return all(shown.payment[name] == value for name, value in predicted.items())


@invariant(Event, when=lambda event: True)
def an_event_names_its_change(event: Event) -> bool:
    """An event is `created`, or the state that was reached, or `updated` if only something else
    changed. It holds no client secret."""
    data, previous, what = event.data, event.previous, event.type.partition(".")[2]
    if (data.get("next_action") or {}).get("client_secret"):
        return False
    if previous is None:
        return what == "created"
    if data["state"] != previous["state"]:
        return bool(what == data["state"])
    # A dispute that begins as open is `created`, and then `open` all the same.
    if (event.type, data["state"]) == ("dispute.open", "open"):
        return bool(previous["version"] == 1)
    return what == "updated"


@invariant(Response, when=lambda response: True)
def a_response_is_a_recent_version(response: Response) -> bool:
    """An answer shows its object as one of its events does, and is no older than its request."""
    return response.body in response.versions


_PAYMENT_STATES = {
    "pending": ("processing",),
    "requires_action": ("requires_action",),
    "authorized": ("authorized",),
    "captured": ("succeeded", "partially_refunded", "refunded"),
    "declined": ("failed",),
    "canceled": ("failed", "canceled"),
}


@invariant(Undisturbed, when=lambda request: True)
def an_undisturbed_request_gets_its_outcome(request: Undisturbed) -> bool:
    """If nothing goes wrong, a charge, capture, cancel or refund is answered with its outcome."""
    if request.command in ("refund", "reissue"):
        return request.state == (request.at_provider or "failed")
    if request.command == "capture" and request.state == "authorized":
        return False
    if request.command == "cancel" and request.at_provider in (None, "created"):
        return request.state == "canceled"
    if request.command == "cancel" and request.state in ("authorized", "requires_action"):
        return False
    return request.state in _PAYMENT_STATES.get(request.at_provider or "", ())


@invariant(News, when=lambda news: True)
def a_true_webhook_is_applied(news: News) -> bool:
    """If nothing goes wrong, what a webhook truly says is booked by the time it is answered."""
    if news.status in ("authorized", "captured"):
        return news.state in _PAYMENT_STATES[news.status]
    return news.state == news.status


@invariant(Captured, when=lambda captured: captured.theirs.captured)
def only_what_was_requested_is_captured(captured: Captured) -> bool:
    """The provider takes the amount that the merchant asked it to, and not before they ask."""
    return captured.theirs.captured in captured.amounts_requested


def _is_about_the_key(keyed: Keyed) -> bool:
    codes = ("request_in_progress", "idempotency_key_reused")
    return keyed.told.replayed or keyed.told.code in codes


@invariant(Keyed, when=_is_about_the_key)
def a_key_is_held_by_a_request(keyed: Keyed) -> bool:
    """A replay, `request_in_progress` or `idempotency_key_reused` has an earlier request of the
    same merchant behind it, whose answer is one that is stored."""
    told = keyed.told
    needs_same_body = told.code != "idempotency_key_reused"
    holders = [u for u in keyed.others if u.may_hold_key and u.has_same_body == needs_same_body]
    if told.code == "request_in_progress":
        return any(use.told is None or use.told.status == 503 for use in holders)
    return bool(holders) and told.code != "reference_in_use"


@invariant(Keyed, when=lambda keyed: keyed.stored_refusals and keyed.told.status != 503)
def a_refusal_is_kept_for_a_day(keyed: Keyed) -> bool:
    """For 24 hours, a key that met a refusal such as `illegal_transition` replays it."""
    return all(
        keyed.told.replayed and keyed.told.body == first.body
        if has_same_body
        else keyed.told.code == "idempotency_key_reused"
        for has_same_body, first in keyed.stored_refusals
    )
