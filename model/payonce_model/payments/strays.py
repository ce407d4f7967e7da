"""Word of a charge that can no longer be the payment's own.

It is at an account that the payment has left, or it is a request that reached a provider without a
fence after we had given up on it. A hold is released. A capture there should be impossible, so it
is a case, with its money in suspense at that account.
"""

from payonce_model.core.calls import ChargeSeen, ChargeStatus, Observation, Outcome
from payonce_model.core.cases import CaseKind
from payonce_model.core.records import AuditType
from payonce_model.payments import charges, failover, releases, suspense
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.records import Mismatch, Payment


def is_current(payment: Payment, account: str) -> bool:
    return account == payment.account.name and not payment.is_between_attempts


def is_aside(editor: PaymentEditor, seen: Observation, account: str) -> bool:
    payment = editor.payment
    if not is_current(payment, account):
        return True
    if editor.policy.traits.has_fence or not isinstance(seen, ChargeSeen) or seen.is_captured:
        return False
    return payment.is_ended or not charges.is_ours(payment, seen)


def hear(editor: PaymentEditor, seen: Observation, account: str) -> Outcome:
    if isinstance(seen, ChargeSeen) and seen.is_captured:
        return _captured(editor, seen, account)
    if isinstance(seen, ChargeSeen) and seen.status is ChargeStatus.DECLINED:
        failover.heed_decline(editor, seen)
    if seen.status is ChargeStatus.AUTHORIZED and seen.charge_id:
        # Old news of a hold that has gone costs one cancel, which is harmless.
        is_news = releases.start(editor, account, seen.subject, is_seen=True)
        return Outcome.APPLIED if is_news else Outcome.NO_OP
    reason = f"{editor.policy.at(account).account} says that {seen}, which can take no money"
    editor.note(AuditType.TRANSITION_IGNORED, reason, from_state=editor.payment.state)
    return Outcome.NO_OP if seen.status in charges.IDLE else Outcome.IGNORED_OUT_OF_ORDER


def _captured(editor: PaymentEditor, seen: ChargeSeen, account: str) -> Outcome:
    taken = seen.amount_captured or seen.amount
    given_back = taken if seen.status is ChargeStatus.REFUNDED else seen.amount_refunded
    reason = f"the payment has no live attempt at {editor.policy.at(account).account}"
    editor.open_case(CaseKind.STRAY_CHARGE, seen.subject, f"The provider says {seen}; {reason}.")
    mismatch = Mismatch(CaseKind.STRAY_CHARGE, reason, taken, given_back)
    suspense.book(editor, seen, mismatch, listed=True, account=account)
    failover.rule_out(editor)
    return Outcome.CONFLICT
