"""Weighing what the provider says.

An observation that fits is applied, by the same code however it arrived. One that contradicts
the record, and a webhook with anything in it that we cannot check, are kept as *unverified*. A
look-up begun after that decides: the observation is dropped or applied, or it becomes a case and
any money goes to suspense. Nothing surprising is believed at first sight.

The exception is a provider that cannot be looked up. Its verified webhooks are all the evidence
that there is, so they are believed, and only those wait that come before their charge's capture,
or before the answer to a refund that they may be about.
"""

from collections.abc import Iterator
from typing import Any, Protocol

from payonce_model.core.calls import (
    ChargeSeen,
    ChargeStatus,
    DisputeSeen,
    FailedForNow,
    LookUp,
    Notice,
    Observation,
    Outcome,
    RefundSeen,
    Report,
    Unrecognized,
)
from payonce_model.core.cases import CaseKind
from payonce_model.core.records import AuditType, evolve
from payonce_model.lifecycles.refund import FAILED, RETURNED
from payonce_model.payments import (
    charges,
    disputes,
    failover,
    failures,
    polling,
    refunds,
    releases,
    strays,
    suspense,
    unrecognized,
)
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.records import Mismatch, Payment, UnverifiedObservation


class Rules(Protocol):
    def mismatch(self, editor: PaymentEditor, seen: Any) -> Mismatch | None: ...
    def is_checkable(self, payment: Payment, seen: Any) -> bool: ...
    def apply(self, editor: PaymentEditor, seen: Any, because: str) -> Outcome: ...


RULES: dict[type[Observation], Rules] = {
    ChargeSeen: charges,
    RefundSeen: refunds,
    DisputeSeen: disputes,
}


def hear_webhook(editor: PaymentEditor, seen: Notice, account: str) -> Outcome:
    if isinstance(seen, ChargeSeen) and not seen.amount:
        seen = evolve(seen, amount=editor.payment.amount)
    editor.note(AuditType.WEBHOOK_RECEIVED, str(seen))
    if isinstance(seen, FailedForNow):
        return failures.hear(editor, seen)
    if isinstance(seen, Unrecognized):
        unrecognized.report(editor, seen)
        return Outcome.CONFLICT
    if outcome := _hear_aside(editor, seen, account):
        return outcome
    if not editor.policy.traits.can_look_up:
        return _believe(editor, seen)
    mismatch = _mismatch(editor, seen)
    if mismatch is None and _is_checkable(editor.payment, seen):
        return _apply(editor, seen, f"a webhook says that {seen}")
    _verify_later(editor, seen, mismatch)
    return _outcome_if_wrong(mismatch) or Outcome.NO_OP


def _believe(editor: PaymentEditor, seen: Observation) -> Outcome:
    if _is_early(editor, seen):
        _verify_later(editor, seen, None)
        return Outcome.NO_OP
    before, mismatch = editor.payment, _mismatch(editor, seen)
    if _hear(editor, seen, f"a webhook says that {seen}", confirms=True):
        return _outcome_if_wrong(mismatch) or Outcome.CONFLICT
    _hear_early(editor)
    return Outcome.NO_OP if editor.payment == before else Outcome.APPLIED


def _is_early(editor: PaymentEditor, seen: Observation) -> bool:
    if not _has_its_charge(editor.payment, seen):
        return True
    return isinstance(seen, RefundSeen) and refunds.may_be_unanswered(editor, seen)


def _hear_early(editor: PaymentEditor) -> None:
    for early in editor.payment.unverified:
        if not _is_early(editor, early.seen):
            editor.update(unverified=tuple(e for e in editor.payment.unverified if e is not early))
            editor.close_case(CaseKind.UNVERIFIED_EVENT, early.seen.subject, "It has been applied.")
            _hear(editor, early.seen, f"a webhook said that {early.seen}", confirms=True)


def _hear_aside(editor: PaymentEditor, seen: Observation, account: str) -> Outcome | None:
    """None if it is for the rules of the payment's own attempt."""
    if seen.payment_id not in (None, editor.payment.id):
        return None
    if isinstance(seen, ChargeSeen):
        releases.hear(editor, seen, account)
        failover.follow_capture(editor, seen, account)
    return strays.hear(editor, seen, account) if strays.is_aside(editor, seen, account) else None


def hear_reply(editor: PaymentEditor, seen: Report, account: str) -> None:
    if isinstance(seen, Unrecognized):
        unrecognized.report(editor, seen)
    elif not _hear_aside(editor, seen, account):
        confirms = not editor.policy.traits.can_look_up
        _hear(editor, seen, f"the provider replied that {seen}", confirms=confirms)
        if confirms:
            _hear_early(editor)


def hear_listed(editor: PaymentEditor, seen: Report, account: str) -> None:
    """A refund or a dispute means little without the others, so a look-up fetches them all."""
    if isinstance(seen, Unrecognized):
        unrecognized.report(editor, seen)
    elif _hear_aside(editor, seen, account):
        pass
    elif isinstance(seen, ChargeSeen):
        _hear(editor, seen, f"the provider lists that {seen}", confirms=False)
    else:
        _verify_later(editor, seen, _mismatch(editor, seen))


def hear_in_order(editor: PaymentEditor, reports: tuple[Report, ...]) -> None:
    """All that the provider has of a payment that is new here."""
    for seen in _in_causal_order(unrecognized.sift(editor, reports)):
        _hear(editor, seen, f"a look-up shows that {seen}", confirms=True)


def hear_listing(editor: PaymentEditor, listing: tuple[Observation, ...], call: LookUp) -> None:
    asked = call.unverified
    if asked and call.states != editor.payment.states:
        # The payment moved while we were asking, so these observations wait for a newer answer.
        asked = ()
        if editor.payment.unverified:
            polling.look_now(editor)
    still_unverified = {each.seen for each in editor.payment.unverified}
    first_mismatches = {seen: _mismatch(editor, seen) for seen in asked if seen in still_unverified}
    editor.update(
        unverified=tuple(d for d in editor.payment.unverified if d.seen not in first_mismatches)
    )
    subjects = {seen.subject for seen in asked}
    events_before = len(editor.draft.events)
    upheld = {
        seen.subject
        for seen in _in_causal_order(listing)
        if not _hear_aside(editor, seen, call.account)
        and _hear(editor, seen, f"a look-up shows that {seen}", confirms=seen.subject in subjects)
    }
    for seen, mismatch in first_mismatches.items():
        editor.close_case(CaseKind.UNVERIFIED_EVENT, seen.subject, "The provider has answered.")
        if seen.subject in upheld or not _clear(editor, seen, listing):
            outcome = Outcome.CONFLICT
        elif len(editor.draft.events) > events_before:
            outcome = _outcome_if_wrong(mismatch) or Outcome.APPLIED
        else:
            is_stale = mismatch or charges.denies_hold(editor.payment, seen)
            stale = Outcome.IGNORED_OUT_OF_ORDER if is_stale else Outcome.NO_OP
            outcome = _outcome_if_wrong(mismatch) or stale
        editor.draft.outcomes[seen] = outcome


def escalate(editor: PaymentEditor, subject: str) -> None:
    """The look-ups keep failing, so a person should know what is waiting on them."""
    unverified = editor.payment.unverified
    seen = next(each.seen for each in unverified if each.seen.subject == subject)
    editor.update(
        unverified=tuple(
            evolve(d, overdue_at=None) if d.seen.subject == subject else d for d in unverified
        )
    )
    summary = f"The provider said that {seen}, and has answered no look-up since."
    if not editor.policy.traits.can_look_up:
        if _has_its_charge(editor.payment, seen):
            # The refund that it waited for was never answered. Its money has moved all the same.
            editor.update(unverified=tuple(e for e in editor.payment.unverified if e.seen != seen))
            _hear(editor, seen, f"a webhook said that {seen}", confirms=True)
            return
        summary = f"The provider said that {seen}, and has not said that its charge was captured."
    editor.open_case(CaseKind.UNVERIFIED_EVENT, subject, summary)


def _in_causal_order(listing: tuple[Observation, ...]) -> Iterator[Observation]:
    """A charge comes before its refunds, and a refund that came back makes room for the next."""
    yield from (seen for seen in listing if isinstance(seen, ChargeSeen))
    yield from sorted(
        (seen for seen in listing if isinstance(seen, RefundSeen)),
        key=lambda seen: (seen.sequence, seen.status not in (FAILED, RETURNED)),
    )
    yield from (seen for seen in listing if isinstance(seen, DisputeSeen))


def _hear(editor: PaymentEditor, seen: Observation, because: str, *, confirms: bool) -> bool:
    """Returns whether it is confirmed to contradict the payment."""
    payment = editor.payment
    if seen.payment_id not in (None, payment.id) or not _has_its_charge(payment, seen):
        # Another payment's object, or the refund of a stray charge, which that charge reports.
        return False
    mismatch = _mismatch(editor, seen)
    if mismatch is None:
        if _apply(editor, seen, because) is Outcome.APPLIED:
            suspense.release(editor, seen.subject)
        return False
    if not confirms and not payment.case(mismatch.kind, seen.subject):
        _verify_later(editor, seen, mismatch)
        return False
    editor.open_case(mismatch.kind, seen.subject, f"The provider says {seen}; {mismatch.reason}.")
    suspense.book(editor, seen, mismatch, listed=True)
    if isinstance(seen, ChargeSeen) and payment.is_open and charges.is_ours(payment, seen):
        charges.disown(editor, seen, because)
    return True


def _clear(editor: PaymentEditor, seen: Observation, listing: tuple[Observation, ...]) -> bool:
    """The listing has been applied and raised nothing. Does it explain what was unverified?"""
    mismatch = _mismatch(editor, seen)
    listed = next((other for other in listing if other.subject == seen.subject), None)
    if not _accounts_for(editor.payment, seen, listed):
        kind = mismatch.kind if mismatch else CaseKind.CONTRADICTION
        shown = f"lists it as {listed.status}" if listed else "does not list it"
        summary = f"The provider said that {seen}, but {shown}."
        editor.open_case(kind, seen.subject, summary)
        if mismatch and isinstance(seen, ChargeSeen):
            suspense.book(editor, seen, mismatch, listed=False)
        return False
    if mismatch and mismatch.kind is not CaseKind.AMOUNT_MISMATCH:
        reason = f"a look-up does not bear out that {seen}"
        editor.note(AuditType.TRANSITION_IGNORED, reason, from_state=editor.payment.state)
    editor.note(AuditType.DOUBT_CLEARED, f"the provider lists: {listed or 'nothing'}")
    is_believed = listed is not None and not mismatch and _is_live(editor.payment, listed)
    if is_believed and seen.status is ChargeStatus.REFUNDED:
        _take_at_its_word(editor, seen)
    return True


def _accounts_for(payment: Payment, seen: Observation, listed: Observation | None) -> bool:
    if not isinstance(seen, ChargeSeen):
        return listed is not None
    if listed is None:
        return seen.status in charges.IDLE
    # A charge that can still pay does not explain away word that it has, once we have given up.
    return not (payment.is_ended and seen.is_captured and _is_live(payment, listed))


def _is_live(payment: Payment, listed: Observation) -> bool:
    return listed.status not in charges.IDLE and listed.payment_id in (None, payment.id)


def _take_at_its_word(editor: PaymentEditor, seen: Observation) -> None:
    """The event is ahead of the listing, and all that it says of the charge checks out."""
    because = f"a webhook says that {seen}"
    _apply(editor, seen, because)
    refunds.book_unnamed(editor, because)


def _verify_later(editor: PaymentEditor, seen: Observation, mismatch: Mismatch | None) -> None:
    unverified = editor.payment.unverified
    if all(each.seen != seen for each in unverified):
        editor.update(
            unverified=(
                *unverified,
                UnverifiedObservation(seen, editor.now + editor.policy.resend_window),
            )
        )
    reason = mismatch.reason if mismatch else "we cannot check it against what we hold"
    editor.note(AuditType.DOUBT_RAISED, f"the provider says that {seen}; {reason}")
    polling.look_now(editor)


def _outcome_if_wrong(mismatch: Mismatch | None) -> Outcome | None:
    is_mismatch = mismatch is not None and mismatch.kind is CaseKind.AMOUNT_MISMATCH
    return Outcome.AMOUNT_MISMATCH if is_mismatch else None


def _has_its_charge(payment: Payment, seen: Observation) -> bool:
    if isinstance(seen, ChargeSeen):
        return True
    return payment.is_paid and seen.charge_id == payment.provider_charge_id


def _mismatch(editor: PaymentEditor, seen: Observation) -> Mismatch | None:
    if not _has_its_charge(editor.payment, seen):
        return None
    return RULES[type(seen)].mismatch(editor, seen)


def _is_checkable(payment: Payment, seen: Observation) -> bool:
    return _has_its_charge(payment, seen) and RULES[type(seen)].is_checkable(payment, seen)


def _apply(editor: PaymentEditor, seen: Observation, because: str) -> Outcome:
    editor.occurred_at = seen.occurred_at
    outcome = RULES[type(seen)].apply(editor, seen, because)
    editor.occurred_at = None
    failures.notice_repair(editor, seen)
    return outcome
