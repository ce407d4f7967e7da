"""Taking a payment from one provider account to the next, without ever charging at both.

A timeout is no reason to move on, since the request may yet pay. An attempt ends only as a whole
payment would: when no money can move, which the guard of its lifecycle checks. `fencing.end` then
leaves the payment *between attempts*, and `move_on` begins the next one or ends the payment.
"""

from collections.abc import Collection

from payonce_model.core.calls import ChargeSeen, ChargeStatus, RetryAdvice
from payonce_model.core.cases import CaseKind
from payonce_model.core.draft import Draft
from payonce_model.core.provenance import Cause
from payonce_model.core.records import AuditType, evolve
from payonce_model.core.refusals import Invalid
from payonce_model.lifecycles.payment import AUTHORIZED, REQUIRES_ACTION
from payonce_model.payments import fencing, methods, operations, releases
from payonce_model.payments.declines import METHOD_REMOVED, TECHNICAL_REASONS, advice_on
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.records import PROVIDER_UNAVAILABLE, Fallback, PaymentParams, Stop

LOST_IN_RESTORE = "lost_in_restore"


def first_way(draft: Draft, params: PaymentParams) -> tuple[PaymentParams, str | None]:
    """With the provider's ids filled in; or as it was, with why nothing can be charged."""
    own = methods.for_charging(draft, params)
    is_removed = own is None and methods.is_saved_id(params.payment_method)
    if is_removed or not params.fallbacks:
        trouble = METHOD_REMOVED if is_removed else PROVIDER_UNAVAILABLE
        return (own, None) if own else (params, trouble)
    account = methods.account_of(draft, params)
    ways = [Fallback(account, params.payment_method, params.provider_customer_id)]
    ways += params.fallbacks
    if len({way.provider_account for way in ways}) < len(ways):
        raise Invalid("A payment tries each account once - at `$.fallbacks`")
    chosen = _next_way(draft, evolve(params, fallbacks=tuple(ways)))
    return (chosen, None) if chosen else (params, PROVIDER_UNAVAILABLE)


def _next_way(draft: Draft, params: PaymentParams) -> PaymentParams | None:
    """The first fallback that can be charged. An account that is down is tried last."""
    ways = sorted(params.fallbacks, key=lambda way: way.provider_account in draft.down)
    for place, way in enumerate(ways):
        if not way.is_lost and (chosen := methods.for_charging(draft, params.by(way))):
            return evolve(chosen, fallbacks=tuple(ways[place + 1 :]))
    return None


def begin_attempt(editor: PaymentEditor, terms: tuple[str, ...], cause: Cause | None) -> None:
    """`terms` and `cause` go into the provenance of this charge, and of any after it."""
    editor.update(terms=terms, cause=cause)
    operations.begin_charge(editor)
    if not editor.payment.params.fallbacks:
        editor.update(terms=(), cause=None)


def rule_out(editor: PaymentEditor) -> None:
    """The bank or the customer has had a say, or the merchant wants no more.

    That cannot undo a failover that a restore has lost, so such a fallback is kept.
    """
    _keep_only(editor, tuple(way for way in editor.payment.params.fallbacks if way.is_lost))


def heed_decline(editor: PaymentEditor, seen: ChargeSeen) -> None:
    """It counts even if we had given up on that attempt for another reason."""
    # Adyen's webhook repeats a refusal without its reason, which the answer has given.
    is_explained = seen.failure_reason == "declined" and any(
        each.charge_id == seen.charge_id
        and each.failure_reason in TECHNICAL_REASONS
        and each.failure_reason != PROVIDER_UNAVAILABLE
        for each in editor.payment.attempts
    )
    if seen.failure_reason not in TECHNICAL_REASONS and not is_explained:
        rule_out(editor)


def forget_fallbacks(editor: PaymentEditor) -> None:
    """None will be used, and none can have been."""
    _keep_only(editor, ())


def _keep_only(editor: PaymentEditor, ways: tuple[Fallback, ...]) -> None:
    if (params := editor.payment.params).fallbacks:
        editor.update(params=evolve(params, fallbacks=ways), terms=(), cause=None)


def move_on(editor: PaymentEditor) -> None:
    payment, stop = editor.payment, editor.payment.stop
    assert stop
    if _hold_if_lost(editor):
        return
    # A customer who has left would be surprised by a charge.
    is_in_time = editor.now < payment.created_at + editor.policy.longest_resend
    is_technical = stop.reason in TECHNICAL_REASONS and advice_on(payment) == RetryAdvice()
    # A signed webhook says that money has moved, and no look-up has yet said otherwise.
    heard = (each.seen for each in payment.unverified)
    is_in_doubt = any(not isinstance(seen, ChargeSeen) or seen.is_captured for seen in heard)
    is_in_doubt = is_in_doubt or bool(payment.suspense)
    may_go_on = is_technical and (is_in_time or payment.params.off_session) and not is_in_doubt
    if may_go_on and (params := _next_way(editor.draft, payment.params)):
        _switch(editor, params, stop.reason)
        begin_attempt(editor, payment.terms, payment.cause)
    else:
        forget_fallbacks(editor)
        fencing.end(editor, stop, "no money can move, and no other account is to be tried")


def _switch(editor: PaymentEditor, params: PaymentParams, why: str) -> None:
    assert params.provider_account
    earlier = editor.payment.account
    # Look-ups go to the next account from here on, so nothing will bear these out.
    for seen in (each.seen for each in editor.payment.unverified):
        editor.close_case(CaseKind.UNVERIFIED_EVENT, seen.subject, "Its attempt has ended.")
        if seen.status is ChargeStatus.AUTHORIZED:
            releases.start(editor, earlier.name, seen.subject, is_seen=True)
    editor.add_attempt(params.provider_account)
    editor.update(
        params=evolve(params, provider_account=None),
        keys_issued=0,
        stop=None,
        fence_at=None,
        look_up_at=None,
        look_up_interval=0,
        method=None,
        advice=None,
        unverified=(),
        suspense=tuple(
            evolve(held, account=held.account or earlier.name) for held in editor.payment.suspense
        ),
    )
    reason = f"{earlier} can take no money ({why}), so {editor.payment.account} is tried"
    editor.note(AuditType.FAILED_OVER, reason)
    if editor.payment.state is REQUIRES_ACTION:
        editor.fire("resume", reason, next_action=None, awaits_return=False)


# After a restore, when the database may not know how far a payment got.


def after_restore(editor: PaymentEditor) -> None:
    """For an account without listings. What it cannot show is held for a person, never resent."""
    payment, account = editor.payment, editor.draft.policy.account.name
    ways = payment.params.fallbacks
    named = payment.account.name, *(way.provider_account for way in ways)
    if not payment.is_open or account not in named:
        return
    _keep_only(editor, tuple(evolve(way, is_lost=True) for way in ways))
    if payment.is_between_attempts:
        return
    if editor.policy.traits.is_listed:
        # It may have failed over and paid, so this attempt must go no further.
        _stop_as_lost(editor)
    else:
        _hold_for_a_person(editor)


def _stop_as_lost(editor: PaymentEditor) -> None:
    for operation in editor.payment.operations:
        operations.amend(editor, operation, unknown=True)
    if editor.payment.state is not AUTHORIZED:
        fencing.stop(editor, Stop("fail", LOST_IN_RESTORE))


def _hold_for_a_person(editor: PaymentEditor) -> None:
    # A capture may have been sent, so never capturing is no fence any more.
    status = editor.payment.charge_status or ChargeStatus.PENDING
    editor.update_attempt(holds_first=False, status=status)
    _stop_as_lost(editor)
    if editor.payment.stop:
        editor.update(fence_at=editor.now)


def _hold_if_lost(editor: PaymentEditor) -> bool:
    """A fallback that may have been charged, at an account that cannot say whether it was."""
    params = editor.payment.params
    for way in params.fallbacks:
        if way.is_lost and not editor.policy.at(way.provider_account).traits.is_listed:
            _take_up(editor, way.provider_account, LOST_IN_RESTORE)
            _hold_for_a_person(editor)
            return True
    return False


def catch_up(editor: PaymentEditor, account: str, later: Collection[str]) -> None:
    """We have charged at a fallback, so the attempt before it had ended by then.

    `later` are the accounts that were still untried. The others can have no later attempt.
    """
    if not editor.payment.is_between_attempts:
        editor.update_attempt(status=ChargeStatus.CANCELED)
        fencing.end(editor, Stop("fail", PROVIDER_UNAVAILABLE), "a later attempt was made")
    _take_up(editor, account, "as the provider's records show")
    ways = editor.payment.params.fallbacks
    _keep_only(editor, tuple(way for way in ways if way.provider_account in later))


def follow_capture(editor: PaymentEditor, seen: ChargeSeen, account: str) -> None:
    """Word of a capture at a fallback that may have been used shows where the payment went."""
    ways = editor.payment.params.fallbacks
    if seen.is_captured and any(way.is_lost and way.provider_account == account for way in ways):
        catch_up(editor, account, ())
        _hold_for_a_person(editor)


def _take_up(editor: PaymentEditor, account: str, why: str) -> None:
    params = editor.payment.params
    way = next(way for way in params.fallbacks if way.provider_account == account)
    rest = tuple(evolve(each, is_lost=True) for each in params.fallbacks if each is not way)
    taken = evolve(params.by(way), fallbacks=rest)
    _switch(editor, methods.for_charging(editor.draft, taken) or taken, why)
