"""Contracts about one step of each real lifecycle, from any state, on any trigger, with any facts.

That the lifecycle takes the step is a precondition, so one that refuses everything fails.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from payonce_model.core.calls import ChargeStatus, OperationKind, Request
from payonce_model.core.policy import ProviderAccount
from payonce_model.lifecycles import LIFECYCLES, PAYMENT, REFUND  # noqa: F401 (a `pre:` uses it)
from payonce_model.lifecycles.lifecycle import IllegalTransition, Lifecycle
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.lifecycles.provider_call import Phase
from payonce_model.lifecycles.refund import RefundState
from payonce_model.payments.records import ChargeAttempt, Operation, Payment, PaymentParams
from payonce_spec.invariants.stages import STAGES, is_move


@dataclass
class PaymentFacts:
    """The payment as it would be after the step, which is what guards are asked about."""

    amount: int
    amount_captured: int
    amount_refunded: int
    may_move_money: bool


@dataclass
class MoneyFacts:
    may_move_money: bool


# The fields that a lifecycle's guards read. One without guards needs no entry.
FACTS = {"payment": PaymentFacts, "refund": MoneyFacts, "charge_attempt": MoneyFacts}


def _after(lifecycle: Lifecycle[Any], state: StrEnum, trigger: int, facts: object) -> Any:
    """Where the trigger with that number leads, or None if the machine does not move."""
    # A free string would never be exhausted; a number chooses among the machine's own triggers.
    for number, name in enumerate(dict.fromkeys(t["trigger"] for t in lifecycle.transitions)):
        if trigger == number:
            try:
                return lifecycle.fire(name, state, facts)
            except IllegalTransition:
                return None
    return None


def _steps_go_forward(lifecycle: Lifecycle[Any]) -> Callable[..., bool]:
    def contract(state: Any, trigger: int, facts: Any) -> bool:
        """
        pre: _after(lifecycle, state, trigger, facts)
        post: _
        """
        source, dest = state.value, _after(lifecycle, state, trigger, facts).value
        stages = STAGES[lifecycle.name]
        return stages[dest] >= stages[source] and is_move(lifecycle.name, source, dest)

    # CrossHair takes its inputs' types from the annotations, and the conditions from the source.
    name = lifecycle.name
    contract.__annotations__ |= {"state": type(lifecycle.entries[0]), "facts": FACTS.get(name)}
    contract.__name__ = f"{name}_steps_go_forward"
    one = f"an {name}" if name[0] in "aeiou" else f"a {name}"
    contract.__doc__ = f"Any step of {one} is a legal move, and keeps or raises its stage."
    return contract


# One contract for each lifecycle. The prover finds them in this module by name.
globals().update({each.__name__: each for each in map(_steps_go_forward, LIFECYCLES)})


def payment_steps_fit_the_amounts(state: PaymentState, trigger: int, facts: PaymentFacts) -> bool:
    """After any step, a paid payment has 0 <= refunded <= captured <= amount and the state that
    those amounts imply, and any other has captured and refunded nothing.

    pre: _after(PAYMENT, state, trigger, facts)
    post: _
    """
    after = _after(PAYMENT, state, trigger, facts).value
    captured, refunded = facts.amount_captured, facts.amount_refunded
    if after == "succeeded":
        return 0 == refunded < captured <= facts.amount
    if after == "partially_refunded":
        return 0 < refunded < captured <= facts.amount
    if after == "refunded":
        return 0 < refunded == captured <= facts.amount
    return captured == refunded == 0


def payments_end_only_without_money(state: PaymentState, trigger: int, facts: PaymentFacts) -> bool:
    """A payment fails or is canceled only if it captured nothing and says that no money can move.

    pre: _after(PAYMENT, state, trigger, facts) in ("failed", "canceled")
    post: _
    """
    return facts.amount_captured == 0 and not facts.may_move_money


def refunds_fail_only_without_money(state: RefundState, trigger: int, facts: MoneyFacts) -> bool:
    """A refund fails only if it says that no money can move.

    pre: _after(REFUND, state, trigger, facts) == "failed"
    post: _
    """
    return not facts.may_move_money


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
