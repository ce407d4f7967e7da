"""What the guard on `failed` and `canceled` is told, by the real payment record."""

from payonce_model.core.calls import ChargeStatus, OperationKind, Request
from payonce_model.core.policy import ProviderAccount
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.lifecycles.provider_call import Phase
from payonce_model.payments.records import ChargeAttempt, Operation, Payment, PaymentParams


def only_a_fence_rules_out_a_charge_that_may_exist(
    status: ChargeStatus | None, has_charge_id: bool, phase: Phase, unknown: bool
) -> bool:
    """While the provider has named a charge, or a charge attempt is out or unknown, a payment says
    that no money can move only if the provider has canceled the charge.

    pre: has_charge_id or phase.value == "sent" or unknown
    post: _
    """
    request = Request(OperationKind.CHARGE, "key", "payment", 1, "USD")
    charge_id = "charge" if has_charge_id else None
    payment = Payment(
        "payment",
        PaymentParams(1, "USD", "customer"),
        PaymentState.PROCESSING,
        created_at=0,
        updated_at=0,
        attempts=(ChargeAttempt(ProviderAccount(), charge_id=charge_id, status=status),),
        operations=(Operation(request, phase, None, 0, 0, unknown=unknown),),
    )
    return payment.may_move_money or status is ChargeStatus.CANCELED
