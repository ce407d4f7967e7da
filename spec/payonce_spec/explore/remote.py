"""The reference provider, as its adapter reports it. It is pure, so each question is put once."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from payonce_model.core.calls import (
    Answer,
    Call,
    ChargeSeen,
    ChargeStatus,
    DisputeSeen,
    Done,
    ListedCharge,
    Observation,
    OperationKind,
    RefundSeen,
    Report,
    Request,
    Send,
    Unrecognized,
)
from payonce_model.core.policy import Traits
from payonce_model.core.provenance import Provenance
from payonce_model.core.records import evolve
from payonce_model.payments.inputs import Answered, Notified
from payonce_spec import provider
from payonce_spec.explore.abstraction import NOW, Numbered, Numbering, memoized
from payonce_spec.explore.events import FalseWebhook, Happening, Quirks, QuirksEnd
from payonce_spec.provider import Books, Impossible, Verdict


@dataclass(frozen=True, slots=True)
class Remote:
    """All that the provider holds."""

    books: tuple[Books, ...]  # by payment id
    quirks: Quirks
    # What requests wrote on it, by our id for the payment or refund. Only a restore reads these.
    tags: frozenset[tuple[str, Provenance]] = frozenset()

    def of(self, payment_id: str) -> Books:
        return next((b for b in self.books if b.payment_id == payment_id), None) or Books(
            payment_id
        )

    def having(self, books: Books) -> "Remote":
        others = (each for each in self.books if each.payment_id != books.payment_id)
        return replace(self, books=tuple(sorted((*others, books), key=lambda b: b.payment_id)))

    def tagged(self, request: Request) -> "Remote":
        provenance = request.provenance
        if provenance is None or provenance.cause is None:
            return self
        tag = request.refund_id or request.payment_id, provenance
        return replace(self, tags=self.tags | {tag})

    @property
    def listed_charges(self) -> list[ListedCharge]:
        return [
            ListedCharge(seen, NOW, books.capture, dict(self.tags).get(books.payment_id))
            for books in self.books
            for seen in books.charges
        ]

    @property
    def listing(self) -> tuple[Observation, ...]:
        return tuple(seen for books in self.books for seen in books.listing)

    @property
    def is_readable(self) -> bool:
        return not any(seen.status in self.quirks.unknown_statuses for seen in self.listing)

    def report(self, seen: Observation) -> Report:
        if self.tags and isinstance(seen, RefundSeen) and seen.refund_id:
            # Comparisons leave this out, which is safe since it follows from the refund's id.
            seen = evolve(seen, provenance=dict(self.tags)[seen.refund_id])
        if seen.status in self.quirks.unknown_statuses and seen.charge_id:
            saying = f"{seen.subject} has an unknown status"
            return Unrecognized(seen.payment_id, seen.charge_id, seen.subject, saying)
        if status := dict(self.quirks.merged_statuses).get(seen.status):
            return evolve(seen, status=status)
        if self.quirks.withholds_fee and isinstance(seen, ChargeSeen):
            return evolve(seen, fee=None)
        return seen


class Effect(NamedTuple):
    remote: Numbered[Remote]
    webhooks: frozenset[Numbered[Notified]]


class Provider:
    def __init__(self, traits: Traits, number: Numbering) -> None:
        self._traits = traits
        self._number = number

    @memoized
    def serve(
        self, remote: Numbered[Remote], call: Numbered[Call], verdicts: tuple[Verdict, ...]
    ) -> list[tuple[Effect, Numbered[Answered]]]:
        """Each thing that the call can do on arrival, with its true answer."""
        before = remote.value
        books = before.of(call.value.payment_id)
        if not isinstance(call.value, Send):
            listing = Done(tuple(map(before.report, books.listing)))
            return [(Effect(remote, frozenset()), self.answered(call, listing))]
        request = _as_taken(call.value.request, before.quirks)
        before = before.tagged(request)
        outcomes = (provider.receive(books, request, each, self._traits) for each in verdicts)
        return [
            (
                self._effect(before, before.having(after)),
                self.answered(call, Done((before.report(seen),))),
            )
            for after, seen in dict.fromkeys(outcomes)
        ]

    @memoized
    def answered(self, call: Numbered[Call], answer: Answer) -> Numbered[Answered]:
        return self._number(Answered(call.value, answer))

    @memoized
    def undergo(
        self, remote: Numbered[Remote], event: Numbered[Happening | QuirksEnd]
    ) -> list[Effect]:
        before, happening = remote.value, event.value
        if isinstance(happening, QuirksEnd):
            return [self._effect(before, replace(before, quirks=Quirks()))]
        effects = []
        for books in before.books:
            for seen in books.listing:
                if isinstance(seen, happening.kind):
                    try:
                        after = happening.change(books, seen.subject, self._traits)
                    except Impossible:
                        continue
                    effects.append(self._effect(before, before.having(after)))
        return effects

    @memoized
    def falsify(
        self, remote: Numbered[Remote], event: Numbered[FalseWebhook]
    ) -> list[Numbered[Notified]]:
        objects = (seen for seen in remote.value.listing if isinstance(seen, event.value.kind))
        return [self._webhook(evolve(seen, **dict(event.value.wrong))) for seen in objects]

    def latest_webhooks(self, remote: Numbered[Remote]) -> list[Numbered[Notified]]:
        return [self._webhook(remote.value.report(seen)) for seen in remote.value.listing]

    @memoized
    def keep_keys(self, remote: Numbered[Remote], keys: frozenset[str]) -> Numbered[Remote]:
        books = tuple(
            evolve(each, replies=tuple(stored for stored in each.replies if stored[0] in keys))
            for each in remote.value.books
        )
        return self._number(replace(remote.value, books=books))

    def _effect(self, before: Remote, after: Remote) -> Effect:
        known = {_gist(before.report(seen)) for seen in before.listing}
        news = [seen for seen in after.listing if _gist(after.report(seen)) not in known]
        if any(seen.status == "succeeded" for seen in news):
            charges = (charge for books in after.books for charge in books.charges)
            in_full = (c for c in charges if 0 < c.amount_refunded == c.amount_captured)
            news += [evolve(charge, status=ChargeStatus.REFUNDED) for charge in in_full]
        webhooks = frozenset(self._webhook(after.report(seen)) for seen in news)
        return Effect(self._number(after), webhooks)

    def _webhook(self, seen: Report) -> Numbered[Notified]:
        # As at Stripe, the event of a dispute names only its charge.
        is_dispute = isinstance(seen, DisputeSeen)
        return self._number(Notified(evolve(seen, payment_id=None) if is_dispute else seen))


def _as_taken(request: Request, quirks: Quirks) -> Request:
    if quirks.charges_instead and request.kind in (OperationKind.CREATE, OperationKind.CHARGE):
        return replace(request, amount=quirks.charges_instead)
    return request


def _gist(seen: Report) -> tuple[object, ...]:
    """A change in any of these makes a webhook."""
    return seen.subject, getattr(seen, "status", None), getattr(seen, "fee", None)
