"""The reference provider, as its adapter reports it. It is pure, so each question is put once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from payonce_model.core.calls import (
    Answer,
    Call,
    CaptureMode,
    ChargeSeen,
    ChargeStatus,
    DisputeSeen,
    Done,
    FailedForNow,
    ListedCharge,
    LookUp,
    Notice,
    Observation,
    OperationKind,
    Received,
    RefundSeen,
    Report,
    Request,
    Send,
    Unrecognized,
)
from payonce_model.core.policy import DEFAULT_ACCOUNT, Policy, Traits
from payonce_model.core.provenance import Provenance
from payonce_model.core.records import evolve
from payonce_model.lifecycles.refund import RefundState
from payonce_model.payments.inputs import Answered
from payonce_spec import provider
from payonce_spec.explore.abstraction import NOW, Numbered, Numbering, memoized
from payonce_spec.explore.events import FalseWebhook, Happening, Quirks, QuirksEnd, Webhook
from payonce_spec.provider import Books, Failure, Impossible, Verdict

CAPTURE_REFUSED = "capture_refused"
# The provider's dates for a capture or refund, for its failure, and for its repair.
_MADE, _FAILED, _REPAIRED = 1, 2, 3


def account_of(books: Books) -> str:
    return books.label or DEFAULT_ACCOUNT


@dataclass(frozen=True, slots=True)
class Remote:
    """All that the providers hold."""

    books: tuple[Books, ...]  # by payment id and account
    quirks: Quirks
    # What requests wrote on it, by account and our id. Only a restore reads these.
    tags: frozenset[tuple[tuple[str, str], Provenance]] = frozenset()

    def everywhere(self, payment_id: str) -> list[Books]:
        return [each for each in self.books if each.payment_id == payment_id]

    def of(self, payment_id: str, account: str) -> Books:
        found = (each for each in self.everywhere(payment_id) if account_of(each) == account)
        label = "" if account == DEFAULT_ACCOUNT else account
        return next(found, None) or Books(payment_id, label=label)

    def having(self, books: Books) -> "Remote":
        by_place = {(each.payment_id, each.label): each for each in (*self.books, books)}
        return replace(self, books=tuple(by_place[place] for place in sorted(by_place)))

    def tagged(self, request: Request, account: str) -> "Remote":
        provenance = request.provenance
        if provenance is None or provenance.cause is None:
            return self
        tag = (account, request.refund_id or request.payment_id), provenance
        return replace(self, tags=self.tags | {tag})

    def listed_charges(self, account: str) -> list[ListedCharge]:
        return [
            ListedCharge(seen, NOW, books.capture, dict(self.tags).get((account, books.payment_id)))
            for books in self.books
            if account_of(books) == account
            for seen in books.charges
        ]

    @property
    def listing(self) -> tuple[Observation, ...]:
        return tuple(seen for books in self.books for seen in books.listing)

    @property
    def is_readable(self) -> bool:
        return not any(seen.status in self.quirks.unknown_statuses for seen in self.listing)

    def look_up(self, call: LookUp, traits: Traits) -> Done:
        """Without a fence there is no search either, so only named charges are found."""
        books = self.of(call.payment_id, call.account)
        found = (s for s in books.listing if traits.has_fence or s.charge_id in call.charge_ids)
        return Done(tuple(self.report(seen, books) for seen in found))

    def report(self, seen: Observation, books: Books) -> Report:
        if self.tags and isinstance(seen, RefundSeen) and seen.refund_id:
            # Comparisons leave this out, which is safe since it follows from the refund's id.
            seen = evolve(seen, provenance=dict(self.tags)[account_of(books), seen.refund_id])
        if isinstance(seen, ChargeSeen) and seen.status is ChargeStatus.AUTHORIZED:
            if seen.subject in dict(books.capturing):
                return evolve(seen, status=ChargeStatus.PENDING)
            if seen.subject in books.refused_captures:
                return evolve(seen, failure_reason=CAPTURE_REFUSED)
        if self.quirks.declines_with and seen.status is ChargeStatus.DECLINED:
            return evolve(seen, failure_reason=self.quirks.declines_with)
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
    webhooks: frozenset[Numbered[Webhook]]
    # Those that tell what no look-up could, and that the provider sends until they are taken.
    promised: frozenset[Numbered[Webhook]]


class Provider:
    def __init__(self, policy: Policy, number: Numbering) -> None:
        self._policy = policy
        self._number = number

    @memoized
    def serve(
        self, remote: Numbered[Remote], call: Numbered[Call], verdicts: tuple[Verdict, ...]
    ) -> list[tuple[Effect, Numbered[Answered]]]:
        """Each thing that the call can do on arrival, with its true answer."""
        before, account = remote.value, call.value.account
        books, traits = before.of(call.value.payment_id, account), self._policy.at(account).traits
        if not isinstance(call.value, Send):
            nothing = Effect(remote, frozenset(), frozenset())
            return [(nothing, self.answered(call, before.look_up(call.value, traits)))]
        request = _as_taken(call.value.request, before.quirks)
        before = before.tagged(request, account)
        outcomes = (provider.receive(books, request, each, traits) for each in verdicts)
        return [
            (
                self._effect(before, before.having(after)),
                self.answered(call, _answer(before, after, request, seen, traits)),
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
                        after = happening.change(books, seen.subject, self._traits(books))
                    except Impossible:
                        continue
                    effects.append(self._effect(before, before.having(after)))
        return effects

    @memoized
    def falsify(
        self, remote: Numbered[Remote], event: Numbered[FalseWebhook]
    ) -> list[Numbered[Webhook]]:
        return [
            self._webhook(evolve(seen, **dict(event.value.wrong)), books)
            for books in remote.value.books
            for seen in books.listing
            if isinstance(seen, event.value.kind)
        ]

    def latest_webhooks(self, remote: Numbered[Remote]) -> list[Numbered[Webhook]]:
        return [self._webhook(seen, books) for seen, books in self._latest(remote.value)]

    @memoized
    def keep_keys(self, remote: Numbered[Remote], keys: frozenset[str]) -> Numbered[Remote]:
        books = tuple(
            evolve(each, replies=tuple(stored for stored in each.replies if stored[0] in keys))
            for each in remote.value.books
        )
        return self._number(replace(remote.value, books=books))

    def _traits(self, books: Books) -> Traits:
        return self._policy.at(account_of(books)).traits

    def _latest(self, remote: Remote) -> Iterator[tuple[Notice, Books]]:
        for books in remote.books:
            if self._traits(books).can_look_up:
                yield from ((remote.report(seen, books), books) for seen in books.listing)
            else:
                yield from ((seen, books) for seen in _outcomes(remote, books))

    def _effect(self, before: Remote, after: Remote) -> Effect:
        known = {_gist(seen) for seen, _ in self._latest(before)}
        news = [(seen, books) for seen, books in self._latest(after) if _gist(seen) not in known]
        for books in [b for seen, b in news if getattr(seen, "status", None) == "succeeded"]:
            in_full = (c for c in books.charges if 0 < c.amount_refunded == c.amount_captured)
            if self._traits(books).has_fence:
                refunded = (evolve(each, status=ChargeStatus.REFUNDED) for each in in_full)
                news += [(after.report(each, books), books) for each in refunded]
        promised = (each for each in news if _is_only_word(*each, self._traits(each[1])))
        return Effect(
            self._number(after),
            frozenset(self._webhook(*each) for each in news),
            frozenset(self._webhook(*each) for each in promised),
        )

    def _webhook(self, seen: Notice, books: Books) -> Numbered[Webhook]:
        # As at Stripe, the event of a dispute names only its charge.
        if isinstance(seen, DisputeSeen):
            seen = evolve(seen, payment_id=None)
        return self._number(Webhook(seen, account_of(books), getattr(seen, "occurred_at", None)))


def _answer(
    remote: Remote, books: Books, request: Request, seen: Observation, traits: Traits
) -> Answer:
    if traits.has_fence:
        return Done((remote.report(seen, books),))
    if traits.can_look_up:
        # Even a replay gives the latest status.
        seen = next(each for each in books.listing if each.subject == seen.subject)
        if request.kind is OperationKind.CAPTURE and seen.subject in dict(books.capturing):
            return Received()
        return Done((remote.report(seen, books),))
    if request.kind in (OperationKind.CAPTURE, OperationKind.CANCEL):
        return Received()
    if isinstance(seen, RefundSeen):
        return Done((evolve(seen, status=RefundState.PENDING, failure_reason=None),))
    if seen.status is ChargeStatus.REQUIRES_ACTION:
        return Done((evolve(seen, charge_id=None),))
    return Done((_bare(remote, seen, books),))


def _bare(remote: Remote, seen: Observation, books: Books) -> Report:
    """Where nothing can be looked up, a report tells of one event, and of nothing around it."""
    if isinstance(seen, ChargeSeen):
        seen = evolve(seen, fee=None, amount_refunded=0)
    books = evolve(books, capturing=(), refused_captures=())
    return remote.report(evolve(seen, occurred_at=_MADE), books)


def _outcomes(remote: Remote, books: Books) -> Iterator[Notice]:
    """All the webhooks of a provider that cannot be looked up. It sends none for what is open."""
    failures = dict(books.failures)
    for seen in books.listing:
        failure, bare = failures.get(seen.subject), _bare(remote, seen, books)
        if seen.subject in books.refused_captures:
            refused = {"status": ChargeStatus.AUTHORIZED, "failure_reason": CAPTURE_REFUSED}
            yield evolve(bare, **refused, amount_captured=0)
        if failure is Failure.REPAIRED:
            yield evolve(bare, occurred_at=_REPAIRED)
        elif failure:
            refund_id = seen.subject if isinstance(seen, RefundSeen) else None
            yield FailedForNow(seen.payment_id, str(seen.charge_id), refund_id, "error", _FAILED)
        elif seen.status not in ("pending", "requires_action"):
            yield bare


def _is_only_word(seen: Notice, books: Books, traits: Traits) -> bool:
    """A look-up by id cannot find a charge whose answer was lost."""
    if traits.has_fence or not traits.can_look_up:
        return not traits.has_fence
    is_hold = books.capture is CaptureMode.MANUAL
    first = ChargeStatus.AUTHORIZED if is_hold else ChargeStatus.CAPTURED
    return isinstance(seen, ChargeSeen) and seen.status is first and not seen.failure_reason


def _as_taken(request: Request, quirks: Quirks) -> Request:
    if quirks.charges_instead and request.kind in (OperationKind.CREATE, OperationKind.CHARGE):
        return replace(request, amount=quirks.charges_instead)
    return request


def _gist(seen: Notice) -> tuple[object, ...]:
    """A change in any of these makes a webhook."""
    names = "status", "fee", "failure_reason", "is_approved", "occurred_at"
    return seen.subject, *(getattr(seen, name, None) for name in names)
