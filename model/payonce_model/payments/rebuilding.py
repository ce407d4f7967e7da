"""Making a payment from the provider's charge: one that a restore lost, or one that is imported."""

from payonce_model.core.calls import CaptureMode, ChargeStatus, ListedCharge, Report
from payonce_model.core.draft import Draft
from payonce_model.core.money import Money
from payonce_model.core.records import AuditType, evolve
from payonce_model.lifecycles.payment import CREATED
from payonce_model.payments import evidence, failover, fencing
from payonce_model.payments.decide import proceed
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.records import (
    PROVIDER_UNAVAILABLE,
    ChargeAttempt,
    Payment,
    PaymentOrigin,
    PaymentParams,
    Stop,
)


def params_of(listed: ListedCharge, customer_id: str) -> PaymentParams:
    return PaymentParams(
        listed.seen.amount,
        listed.seen.currency,
        customer_id,
        listed.reference,
        listed.description,
        payment_method=listed.payment_method,
        capture=listed.capture,
        provider_customer_id=listed.provider_customer_id,
        save_method=listed.saves_method,
    )


def rebuild(draft: Draft, id: str, params: PaymentParams, listed: ListedCharge) -> Payment:
    return _carry_on(_begin(draft, id, params, listed, None), listed)


def rebuild_attempt(draft: Draft, id: str, listed: ListedCharge, later: list[str]) -> Payment:
    """For a payment that the database holds as it was before it failed over."""
    editor = PaymentEditor(draft, draft.read(Payment, id))
    failover.catch_up(editor, draft.policy.account.name, later)
    evidence.hear_listed(editor, listed.seen, draft.policy.account.name)
    return _carry_on(editor, listed)


def _carry_on(editor: PaymentEditor, listed: ListedCharge) -> Payment:
    if editor.payment.is_open and listed.seen.status is ChargeStatus.CREATED:
        # Its second step may be on its way, and its customer has long stopped waiting.
        editor.update_attempt(status=ChargeStatus.CREATED)
        fencing.stop(editor, Stop("fail", PROVIDER_UNAVAILABLE))
    return proceed(editor)


def adopt(
    draft: Draft, id: str, params: PaymentParams, listed: ListedCharge, since: tuple[Report, ...]
) -> Payment:
    """`since` holds the charge's refunds and disputes."""
    editor = _begin(draft, id, params, listed, PaymentOrigin.IMPORTED)
    evidence.hear_in_order(editor, since)
    return proceed(editor)


def _begin(
    draft: Draft, id: str, params: PaymentParams, listed: ListedCharge, origin: PaymentOrigin | None
) -> PaymentEditor:
    made_at, attempts = min(listed.created_at, draft.now), (ChargeAttempt(draft.policy.account),)
    payment = Payment(id, params, CREATED, made_at, draft.now, attempts, origin=origin)
    is_imported = origin is PaymentOrigin.IMPORTED
    editor = PaymentEditor(draft, payment, one_event="imported" if is_imported else None)
    how = "imported" if is_imported else "lost in a restore, and rebuilt"
    reason = f"a payment of {Money(params.amount, params.currency)} was {how}"
    editor.note(AuditType.CREATED, f"{reason} from the provider's listing", to_state=CREATED)
    editor.announce("created")
    editor.fire("submit", "the provider has its charge")
    if listed.seen.status is ChargeStatus.AUTHORIZED and params.capture is CaptureMode.AUTOMATIC:
        # It may have come after its payment had failed, so it is released and never captured.
        editor.update(stop=Stop("fail", PROVIDER_UNAVAILABLE))
    evidence.hear_listed(editor, listed.seen, draft.policy.account.name)
    return editor


def restore_details(draft: Draft, id: str, params: PaymentParams) -> None:
    """The request that made a rebuilt payment has come again, with what the provider never had."""
    editor = PaymentEditor(draft, draft.read(Payment, id))
    known, is_erased = editor.payment.params, editor.payment.is_erased
    details = params.customer_id, params.description, params.metadata
    if details != (known.customer_id, known.description, known.metadata) and not is_erased:
        restored = evolve(
            known,
            customer_id=params.customer_id,
            description=params.description,
            metadata=params.metadata,
        )
        editor.update(params=restored)
        editor.note(AuditType.UPDATED, "its request came again, with the details that were lost")
        editor.announce("updated")
    editor.finish()
