"""Giving back a hold that will never be captured.

The payment does not wait for this, since a hold alone takes no money. Canceling twice is harmless,
so each try has a key of its own, and tries go on until the provider says that the hold has gone.
"""

from payonce_model.core.calls import Call, ChargeSeen, ChargeStatus, OperationKind, Request, Send
from payonce_model.core.cases import CaseKind
from payonce_model.core.records import AuditType, evolve
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.records import Release

_IN_KEY = ":release:"
_ASKING_FOR_A_HOLD = OperationKind.CHARGE, OperationKind.CONFIRM
_GONE = ChargeStatus.CANCELED, ChargeStatus.DECLINED


def is_release(call: Call) -> bool:
    return isinstance(call, Send) and _IN_KEY in call.request.key


def start(editor: PaymentEditor, account: str, charge_id: str, *, is_seen: bool) -> bool:
    """Returns whether that is news."""
    known = editor.payment.release(account, charge_id)
    if known and (known.is_seen or not is_seen):
        return False
    # By then the hold has lapsed by itself, or something is wrong.
    give_up_at = editor.now + editor.policy.hold_timeout
    attempts = known.attempts if known else 0
    _keep(editor, Release(account, charge_id, editor.now, give_up_at, attempts, is_seen))
    what = "the hold" if is_seen else "any hold"
    editor.note(AuditType.RELEASE_STARTED, f"{what} of {charge_id} will not be captured")
    return True


def start_for_own_charge(editor: PaymentEditor) -> None:
    """Where there are look-ups there may be no webhook, so a hold that may come is watched for."""
    payment = editor.payment
    is_seen = payment.charge_status is ChargeStatus.AUTHORIZED
    may_come = payment.charge_status is ChargeStatus.PENDING or any(
        each.kind in _ASKING_FOR_A_HOLD and each.may_take_effect for each in payment.operations
    )
    if payment.provider_charge_id and (is_seen or (may_come and editor.policy.traits.can_look_up)):
        start(editor, payment.account.name, payment.provider_charge_id, is_seen=is_seen)


def send(editor: PaymentEditor, charge_id: str) -> None:
    payment = editor.payment
    due = (each for each in payment.releases if each.due_at is not None)
    release = min((each for each in due if each.charge_id == charge_id), key=_due_at)
    if release.attempts and release.give_up_at is not None and release.give_up_at <= editor.now:
        _give_up(editor, release)
        return
    policy, number = editor.policy.at(release.account), release.attempts + 1
    first = policy.attempt_span if policy.traits.can_look_up else policy.webhook_timeout // 16
    pause = min(
        max(first, policy.attempt_span) << min(release.attempts, 20), policy.slowest_look_up
    )
    _keep(editor, evolve(release, attempts=number, due_at=editor.now + pause))
    key = f"{payment.key_at(release.account)}{_IN_KEY}{payment.releases.index(release)}:{number}"
    request = Request(
        OperationKind.CANCEL, key, payment.id, payment.amount, payment.currency, charge_id
    )
    editor.note(AuditType.ATTEMPT_STARTED, f"cancel, attempt {number}, provider key {key}")
    editor.draft.call = Send(request, number, editor.now + policy.attempt_span, release.account)


def hear(editor: PaymentEditor, seen: ChargeSeen, account: str) -> None:
    release = editor.payment.release(account, seen.charge_id)
    is_bare = not editor.policy.at(account).traits.can_look_up
    if release is None and seen.status is ChargeStatus.CANCELED and is_bare:
        # Word of the hold may yet come, and such a provider would not say twice that it has gone.
        _keep(editor, Release(account, seen.subject, None, None, is_seen=True))
    if release is None or not (seen.is_captured or seen.status in _GONE):
        return
    # A hold that was granted cannot be declined, so that is older news.
    if seen.status is ChargeStatus.DECLINED and release.is_seen:
        return
    editor.close_case(CaseKind.HOLD_STANDING, release.charge_id, f"The {seen}.")
    if release.due_at is not None:
        is_seen = seen.status is not ChargeStatus.DECLINED
        _keep(editor, evolve(release, due_at=None, give_up_at=None, is_seen=is_seen))
        editor.note(AuditType.RELEASE_ENDED, f"the provider says that {seen}")


def _give_up(editor: PaymentEditor, release: Release) -> None:
    _keep(editor, evolve(release, due_at=None, give_up_at=None))
    if release.is_seen:
        summary = (
            f"The hold {release.charge_id} at {editor.policy.at(release.account).account} is "
            f"not wanted, and {release.attempts} requests have not canceled it. Cancel it "
            "there, so that the customer has the use of their money."
        )
        editor.open_case(CaseKind.HOLD_STANDING, release.charge_id, summary)


def _due_at(release: Release) -> int:
    return release.due_at or 0


def _keep(editor: PaymentEditor, release: Release) -> None:
    releases = editor.payment.releases
    known = editor.payment.release(release.account, release.charge_id)
    kept = tuple(release if each is known else each for each in releases)
    editor.update(releases=kept if known else (*releases, release))
