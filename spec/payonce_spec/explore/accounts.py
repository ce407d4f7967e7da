"""What the invariants about accounts, attempts and holds read of a state and of a commit."""

from collections.abc import Collection, Iterator

from payonce_model.core.calls import ChargeSeen, ChargeStatus, Done, LookUp, Notice
from payonce_model.core.cases import CaseKind, Resolution
from payonce_model.core.draft import Change
from payonce_model.core.policy import DEFAULT_ACCOUNT, Policy, Traits
from payonce_model.payments.inputs import Answered, Cancel, Notified
from payonce_model.payments.records import Payment
from payonce_spec.explore.events import BACKUP, For
from payonce_spec.explore.remote import Remote, account_of
from payonce_spec.invariants.attempts import (
    BREAKDOWNS,
    AcrossAccounts,
    AtAccount,
    FailoverChoice,
    Hold,
    PassingFailure,
    Routed,
)
from payonce_spec.provider import Books, Failure, can_take_money


def of_state(
    payment: Payment, remote: Remote, untold: Collection[str], policy: Policy
) -> Iterator[object]:
    """`untold` are the provider's ids of the objects that have a webhook still to come."""
    accounts = []
    for books in remote.everywhere(payment.id):
        traits = policy.at(account_of(books)).traits
        captures = sum(charge.is_captured for charge in books.charges)
        # The first of two steps is nobody's to pay until we have named it in the second.
        tried = (each for each in books.charges if each.status is not ChargeStatus.CREATED)
        is_live = any(can_take_money(books, each, traits) for each in tried)
        accounts.append(AtAccount(account_of(books), captures, is_live))
        if not traits.has_fence:
            yield from _holds(payment, books, untold, traits)
            yield from _failures(payment, books, untold)
    attempts = tuple((each.account.name, each.state.value) for each in payment.attempts)
    yield AcrossAccounts(payment.state.value, attempts, tuple(accounts))


def _holds(
    payment: Payment, books: Books, untold: Collection[str], traits: Traits
) -> Iterator[Hold]:
    in_use = {each.seen.subject for each in payment.unverified}
    in_use |= {each.charge_id or "" for each in payment.attempts if each.state == "open"}
    for charge in books.charges:
        is_standing = charge.status is ChargeStatus.AUTHORIZED
        # Only a provider that cannot be looked up promises to say that a hold has gone.
        has_gone = charge.status is ChargeStatus.CANCELED and not traits.can_look_up
        if charge.subject not in untold and (is_standing or has_gone):
            release = payment.release(account_of(books), charge.subject)
            case = payment.case(CaseKind.HOLD_STANDING, charge.subject)
            yield Hold(
                is_standing,
                charge.subject in in_use,
                has_release_due=bool(release and release.due_at is not None),
                has_open_case=bool(case and not case.resolved),
                has_resolved_case=bool(case and case.resolved),
            )


def _failures(payment: Payment, books: Books, untold: Collection[str]) -> Iterator[PassingFailure]:
    for subject, failure in books.failures:
        if subject not in untold and failure is not Failure.FINAL:
            case = payment.case(CaseKind.FAILED_FOR_NOW, subject)
            refunds = (each for each in payment.refunds if each.provider_refund_id == subject)
            is_freed = any(each.state in ("failed", "returned") for each in refunds)
            is_open = bool(case and not case.resolved)
            yield PassingFailure(failure is Failure.REPAIRED, is_open, is_freed)


def of_commit(input: object, before: Payment | None, change: Change[Payment]) -> Iterator[object]:
    after, call = change.result, change.call
    if call:
        named = call.charge_ids if isinstance(call, LookUp) else (call.request.charge_id,)
        yield from (Routed(call.account, _charged_at(each)) for each in named if each)
    for posting in change.postings:
        is_stray = posting.movement.startswith("suspense")
        charge_id = posting.cause_id if is_stray else after.provider_charge_id
        yield Routed(posting.provider_account, _charged_at(charge_id or ""))
    if before and _can_fall_back(before):
        has_moved = len(after.attempts) > len(before.attempts)
        has_objection = _objects(input, before) or (after.is_ended and _is_given_up(input, before))
        if has_moved or after.is_ended or has_objection:
            reason = after.attempts[len(before.attempts) - 1].failure_reason or after.failure_reason
            yield FailoverChoice(reason, has_objection, has_moved or _can_fall_back(after))


def _can_fall_back(payment: Payment) -> bool:
    return any(not way.is_lost for way in payment.params.fallbacks)


def _charged_at(provider_id: str) -> str:
    return BACKUP if provider_id.endswith(BACKUP) else DEFAULT_ACCOUNT


def _objects(input: object, before: Payment) -> bool:
    """A webhook that must wait for a look-up has said nothing yet, so only answers count."""
    said: tuple[Notice, ...] = ()
    match input:
        case For(_, Cancel()):
            return True
        case Answered(_, Done(said)):
            pass
        case Notified(seen) if seen.charge_id == before.provider_charge_id:
            said = (seen,)
    return not before.is_between_attempts and any(map(_is_a_say, said))


def _is_given_up(input: object, before: Payment) -> bool:
    """By a person, who has resolved the case of a charge with no known outcome."""
    match input:
        case For(_, Resolution()) | Answered(LookUp(write_offs=(_, *_))):
            return True
    return any(case.resolved for case in before.cases)


def _is_a_say(seen: Notice) -> bool:
    if not isinstance(seen, ChargeSeen):
        return False
    if seen.status is ChargeStatus.DECLINED:
        return seen.failure_reason not in BREAKDOWNS
    return seen.status in (ChargeStatus.REQUIRES_ACTION, ChargeStatus.AUTHORIZED)
