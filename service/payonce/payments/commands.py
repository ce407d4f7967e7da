"""A merchant's requests, each a way into the loop."""

from payonce.errors import Problem
from payonce.kernel.execute import CommandContext, ConflictRetry, Contended, Kernel
from payonce.kernel.idempotency import Caller, Reply, RequestContext, earlier_reply, refuse
from payonce.kernel.merchants import Merchant
from payonce.payments.queries import load_customer, reference_holder
from payonce_model.core.calls import OperationKind
from payonce_model.core.money import Money
from payonce_model.core.refusals import Refusal
from payonce_model.payments.decide import decide, open_payment
from payonce_model.payments.inputs import Capture, Command, Reissue, RequestRefund, Sync
from payonce_model.payments.records import PROVIDER_UNAVAILABLE, PaymentParams
from payonce_model.payments.risk import Customer


async def create_payment(kernel: Kernel, caller: Caller, terms: PaymentParams) -> Reply:
    merchant = caller.merchant
    check_terms(merchant, terms)
    async for _ in ConflictRetry():
        # Read before the key: if a twin of this request holds the reference, its key is there too.
        holder = terms.reference and await reference_holder(
            kernel.database, merchant.id, terms.reference
        )
        if reply := await earlier_reply(kernel, caller):
            return reply
        if holder:
            detail = f"{holder} has this reference, and has not failed or been canceled."
            raise Problem(409, "reference_in_use", detail, payment_id=holder)
        customer = await customer_to_charge(kernel, merchant, terms.customer_id)
        now, payment_id = kernel.clock(), kernel.new_id("pay")
        change = open_payment(payment_id, terms, customer, merchant.risk, now, merchant.policy)
        context = RequestContext(
            caller, now, status=201, awaited_id=payment_id, shown_id=payment_id
        )
        if await kernel.commit(context, change, now):
            await kernel.follow(context, change)
            return context.reply
    raise Contended


def check_terms(merchant: Merchant, terms: PaymentParams) -> None:
    if merchant.limits:
        merchant.limits.check_amount(OperationKind.CHARGE, Money(terms.amount, terms.currency))
        merchant.limits.check_payment_method(terms.payment_method)


async def customer_to_charge(kernel: Kernel, merchant: Merchant, customer_id: str) -> Customer:
    customer = await load_customer(kernel.database, merchant.id, customer_id)
    now = kernel.clock()
    if not customer.is_at_limit(merchant.risk, now):
        return customer
    # Only now is it worth asking which attempts failed through no fault of the customer's.
    attempts = customer.recent_attempts(merchant.risk, now)
    payments = [await kernel.load(merchant, attempt.payment_id) for attempt in attempts]
    outages = frozenset(p.id for p in payments if p.failure_reason == PROVIDER_UNAVAILABLE)
    return customer.without(outages)


def _check_amount(merchant: Merchant, command: Command, currency: str) -> None:
    if merchant.limits and isinstance(command, Capture | RequestRefund) and command.amount:
        kind = OperationKind.CAPTURE if isinstance(command, Capture) else OperationKind.REFUND
        merchant.limits.check_amount(kind, Money(command.amount, currency))


async def run_command(
    kernel: Kernel, caller: Caller, payment_id: str, command: Command, *, shows_refund: bool = False
) -> Reply:
    """Answers 200 with the payment, or 201 with the refund that the command makes."""
    awaited_id = getattr(command, "refund_id", payment_id)
    status, shown_id = (201, awaited_id) if shows_refund else (200, payment_id)
    async for _ in ConflictRetry():
        if reply := await earlier_reply(kernel, caller):
            return reply
        if isinstance(command, Reissue):
            # Somebody may have paid the debt in the provider's dashboard.
            looking = CommandContext(caller.merchant, caller.actor)
            await kernel.follow(looking, await kernel.apply(looking, payment_id, Sync()))
        payment = await kernel.load(caller.merchant, payment_id)
        _check_amount(caller.merchant, command, payment.currency)
        now = kernel.clock()
        try:
            change = decide(payment, command, now, caller.merchant.policy)
        except Refusal as refusal:
            about = {"payment_id": payment.id, "state": payment.state}
            if reply := await refuse(kernel, caller, refusal, **about):
                return reply
            continue
        context = RequestContext(
            caller, now, status=status, awaited_id=awaited_id, shown_id=shown_id
        )
        if await kernel.commit(context, change, now):
            await kernel.follow(context, change)
            return context.reply
    raise Contended
