"""What the guard on `failed` and `canceled` is told, by the real payment record."""

from payonce_model.core.calls import ChargeStatus, OperationKind, Request
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.payments.records import Operation, Payment, PaymentParams, Phase


def only_a_fence_rules_out_a_charge_that_may_exist(
    status: ChargeStatus | None, has_charge_id: bool, phase: Phase, unknown: bool
) -> bool:
    """While the provider has named a charge, or a charge attempt is out or unknown, a payment says
    that no money can move only if the provider has canceled the charge.

    pre: has_charge_id or phase.value == "sent" or unknown
    post: _
    """
    request = Request(OperationKind.CHARGE, "key", "payment", 1, "USD")
    payment = Payment(
        "payment",
        PaymentParams(1, "USD", "customer"),
        PaymentState.PROCESSING,
        created_at=0,
        updated_at=0,
        provider_charge_id="charge" if has_charge_id else None,
        charge_status=status,
        operations=(Operation(request, phase, None, 0, 0, unknown=unknown),),
    )
    return payment.may_move_money or status is ChargeStatus.CANCELED
